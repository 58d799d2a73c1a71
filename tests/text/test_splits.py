import itertools

import pytest

import fastflex_jax as ff
from fastflex_jax.sessions import training_data
from fastflex_jax.tasks.text.splits import hold_out
from tests import helpers

pytestmark = pytest.mark.filterwarnings("ignore::fastflex_jax.errors.DataWarning")


def speaker(name, turns=20):
    return tuple(ff.Turn(f"{name} {n}", "add s", f"{name} {n}s") for n in range(turns))


def rows(sessions):
    return set(itertools.chain(*sessions))


@pytest.mark.parametrize("count", [3, 60])
def test_no_held_out_row_is_trained_on(count):
    sessions = [speaker(n) for n in range(count)]
    for data, validation in (
        (sessions * 2, []),
        (sessions, sessions[:1]),
        (sessions, [sessions[0][5:9] + sessions[1][:2]]),
    ):
        train, held_out, test, _ = hold_out(data, validation, 0)
        assert rows(held_out)
        assert not rows(train) & (rows(held_out) | rows(test))
        assert not rows(held_out) & rows(test)
    with pytest.raises(ff.InputError, match="nothing is left to train on"):
        hold_out(sessions, sessions, 0)


def test_a_domain_whose_rows_recur_still_trains():
    splits = hold_out([speaker("a") * 50], [speaker("a")], 0)
    assert sum(map(len, splits.train)) >= 900


def test_one_long_session_does_not_stop_speakers_from_being_held_out():
    sessions = [*(speaker(n) for n in range(45)), speaker("long", 3000)]
    splits = hold_out(sessions, [], 0)
    assert splits.by_speaker
    assert sessions[-1] in splits.train
    assert sorted([*splits.train, *splits.validation, *splits.test]) == sorted(sessions)


def test_the_limit_of_rows_is_on_all_speakers_together(tmp_path, monkeypatch):
    monkeypatch.setattr(training_data, "MAX_ROWS", 30)
    for name in "ab":
        helpers.write_session(tmp_path, ff.Session(name, speaker(name)))
    with pytest.raises(ff.InputError, match="40 rows, over the limit of 30"):
        ff.pretrain(task="text", data=tmp_path, tokens="words")
