"""What the host tells the meta-learner of a state's characters."""

import random

import numpy as np

import fastflex_jax as ff
from fastflex_jax.learners.in_context.text import keys
from fastflex_jax.learners.in_context.training import encoded_run


def encoded(*turns):
    model = ff.load_model("general")
    return encoded_run(model, ff.Session("", tuple(ff.Turn(*turn) for turn in turns)))


def test_two_classes_that_alternate_are_found_in_any_script():
    rng, classes = random.Random(0), ("אבגדהוזחטי", "αβγ")
    words = [
        "".join(rng.choice(classes[place % 2]) for place in range(start, start + 7))
        for start in rng.choices([0, 1], k=15)
    ]
    last = encoded(*((word, "x", word) for word in [*words, "אαβגדγ"]))[-1]
    assert last["cell_keys"][1:-1, -keys.CELL_CLASSES].tolist() == [2, 3, 3, 2, 2, 3]


def test_words_have_no_classes():
    (turn,) = encoded(("a b a b", "x", "a"))
    assert not turn["cell_keys"][:, -keys.CELL_CLASSES :].any()


def test_only_a_word_that_the_state_holds_mentions_its_cells_and_any_can_be_copied():
    (turn,) = encoded(("planet", "replace AN with tide", "pltideet"))
    assert np.flatnonzero(turn["cells"][:, 2]).tolist() == [3, 4]
    assert set(turn["target"][:-1]) <= {*turn["pieces"][:, -1], *turn["cell_tokens"][:, -1]}
