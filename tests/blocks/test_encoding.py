import math

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from fastflex_jax.learners.ensemble import encoding
from fastflex_jax.sessions.utterances import split_words

piles = st.lists(st.integers(0, 3), max_size=6).map(tuple)


@hypothesis.given(st.lists(st.tuples(piles, piles), min_size=1, max_size=8))
def test_a_target_survives_encoding_exactly_when_it_can_be_expressed(pairs):
    state, target = zip(*pairs, strict=True)
    labels = encoding.encode_target(state, target)
    assert len(labels) == len(encoding.encode_state(state))
    decoded = encoding.decode_state(state, (labels - 1).tolist())
    assert (decoded == target) == encoding.can_express(state, target)


def test_a_floating_block_is_no_state():
    assert encoding.decode_state(((1,),), [3, encoding.EMPTY]) is None


def test_the_loss_sums_real_cells_by_hand():
    logits = np.log([[0.5, 0.2, 0.1, 0.1, 0.1], [0.2] * 5, [0.9, 0.025, 0.025, 0.025, 0.025]])
    assert encoding.cell_loss(logits, np.array([1, 4, 0])) == pytest.approx(-math.log(0.5 * 0.2))


@pytest.mark.parametrize(
    ("utterance", "words"),
    [
        ("?!", ["?", "!"]),
        ("लाल हटाओ", ["लाल", "हटाओ"]),
        ("УБЕРИ Красный", ["убери", "красный"]),
        ("cafe\u0301\u00a0Ａ", ["café", "a"]),
        ("-r 👍🏽", ["-", "r", "👍🏽"]),
    ],
)
def test_words_in_any_script(utterance, words):
    assert split_words(utterance) == words
