"""A head start from rows."""

import json
import random

import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax import trainings
from fastflex_jax.learners.edits.model import EditsModel
from tests import helpers
from tests.edits.speakers import first_guesses

pytestmark = pytest.mark.slow


def counting(count, seed, up="nudge the left one", down="shrink the right one"):
    rng, turns = random.Random(seed), []
    for number in range(count):
        a, b, c = rng.sample(range(10, 99), 3)
        turns.append(ff.Turn([a, b, c], *((up, [a + 1, b, c]), (down, [a, b, c - 1]))[number % 2]))
    return turns


@pytest.fixture(scope="module")
def model():
    return ff.pretrain(task="json", data=[ff.Session("rows", tuple(counting(20, 0)))])


def test_twenty_rows_give_a_head_start_that_undo_cannot_remove(model, tmp_path):
    model.save(tmp_path)
    learner, turns = ff.make_learner(model=ff.load_model(tmp_path)), counting(4, 1)
    assert not all(first_guesses(ff.make_learner(task="json"), turns)[:2])
    assert all(first_guesses(learner, turns))
    for _ in turns:
        learner.undo()
    assert learner.predict(*turns[0].request) == turns[0].target


def test_it_still_learns_a_users_own_words_and_keeps_those_of_the_rows(model):
    turns, learner = counting(20, 2, "zorp", "blick"), ff.make_learner(model=model)
    trained, untrained = (
        first_guesses(each, turns) for each in (learner, ff.make_learner(task="json"))
    )
    assert sum(trained) >= sum(untrained) - 1
    assert all(first_guesses(learner, counting(2, 3)))


def test_with_many_rows_it_tells_from_and_to_apart(fastflex, tmp_path):
    rng, names, turns = random.Random(0), ["first", "second", "third"], []
    for _ in range(1300):
        state = [rng.choices("abcdefg", k=2) for _ in names]
        source, goal = rng.sample(range(3), 2)
        target = [[] if n == source else each for n, each in enumerate(state)]
        target[goal] = state[goal] + state[source]
        said = rng.choice(["from {0} to {1}", "to {1} from {0}"]).format(names[source], names[goal])
        turns.append(ff.Turn(state, said, target))
    helpers.write_session(tmp_path / "rows", ff.Session("rows", tuple(turns[:-20])))
    fastflex("pretrain --task json --data rows --steps 80 --out model")
    learner = ff.make_learner(model=ff.load_model(tmp_path / "model"))
    assert np.mean([learner.predict(*turn.request) == turn.target for turn in turns[-20:]]) > 0.9
    # A nickname that the rows lack is learned as quickly as it is with no model.
    own = [(state, "party time", [["x"], state[1], ["y", "z"]]) for state, _, _ in turns[:5]]
    untrained = first_guesses(ff.make_learner(task="json"), own)
    assert first_guesses(learner, own) == untrained
    assert all(untrained[2:])  # One use cannot show that it replaces whole lists.


def test_text_trains_the_edits_model_even_if_no_edit_gives_its_targets():
    rng = random.Random(0)
    states = (rng.sample("abcdefghijkl", 8) for _ in range(120))
    woven = [ff.Turn(" ".join(s), "weave", " ".join(s[1::2] + s[::2])) for s in states]
    chosen = trainings.choose(task="text", data=[ff.Session("", tuple(woven))])
    assert isinstance(chosen.start, EditsModel)
    with pytest.raises(ff.InputError, match=r"no edit gives.*--arch meta"):
        chosen.problem()


def test_a_model_holds_no_rows_state(tmp_path):
    turns = [
        ff.Turn({"secret": f"pin{n}", "n": n}, "one up", {"secret": f"pin{n}", "n": n + 1})
        for n in range(20)
    ]
    ff.pretrain(task="json", data=[ff.Session("", tuple(turns))], steps=2).save(tmp_path)
    assert "pin1" not in json.dumps(helpers.read_json(tmp_path / "config.json")["memory"])


def test_a_figure_comes_with_its_count_and_never_from_a_handful(fastflex, tmp_path):
    for name, count in (("few", 20), ("more", 30)):
        helpers.write_session(tmp_path / name, ff.Session("rows", tuple(counting(count, count))))
    assert "%" not in fastflex("pretrain --task json --data few --steps 2 --out a")
    assert "no figure from 1 test row," in (tmp_path / "a/report.html").read_text("utf-8")
    printed = fastflex("pretrain --task json --data few --validation more --steps 2 --out b")
    assert "% of 30 validation rows" in printed
