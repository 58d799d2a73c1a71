import dataclasses
import itertools

import pytest

import fastflex_jax as ff
from fastflex_jax.sessions import speakers, splits, training_data
from fastflex_jax.sessions.splits import hold_out
from tests import helpers

pytestmark = pytest.mark.filterwarnings("ignore::fastflex_jax.errors.DataWarning")


def speaker(name, turns=20):
    rows = (ff.Turn(f"{name} {n}", "add s", f"{name} {n}s") for n in range(turns))
    return ff.Session(str(name), tuple(rows))


def rows(sessions):
    return set(splits.rows_of(sessions))


@pytest.mark.parametrize("count", [3, 60])
def test_no_held_out_row_is_trained_on(count):
    sessions = [speaker(n) for n in range(count)]
    for data, validation in (
        (sessions * 2, []),
        (sessions, sessions[:1]),
        (sessions, [ff.Session("mixed", sessions[0].turns[5:9] + sessions[1].turns[:2])]),
    ):
        train, held_out, test, _ = hold_out(data, validation, 0)
        assert rows(held_out)
        assert not rows(train) & (rows(held_out) | rows(test))
        assert not rows(held_out) & rows(test)
    with pytest.raises(ff.InputError, match="nothing is left to train on"):
        hold_out(sessions, sessions, 0)


@pytest.mark.parametrize("seed", range(5))
def test_a_person_with_two_sessions_is_on_one_side(tmp_path, seed):
    lines = [
        f"p{person},s{visit},{person} {visit} {n},add s,{person} {visit} {n}s"
        for person, visit, n in itertools.product(range(24), range(2), range(5))
    ]
    (path := tmp_path / "rows.csv").write_text(
        "\n".join(["speaker,session,state,utterance,target", *lines])
    )
    sessions = ff.read_sessions(path, task="text")
    assert len(sessions) == 48
    split = hold_out(sessions, [], seed)
    assert split.by_speaker
    for parts in (split[:3], speakers.held_out(sessions, [], seed)[:2]):
        people = [{turn.state.split()[0] for turn in rows(part)} for part in parts]
        assert all(people)
        assert sum(map(len, people)) == 24


@pytest.mark.parametrize("seed", range(5))
def test_a_near_copy_goes_with_its_original(seed):
    originals = [speaker(n) for n in range(24)]
    copies = [dataclasses.replace(s, name=f"{s.name} again", turns=s.turns[2:]) for s in originals]
    train, validation, test, by_speaker = hold_out([*originals, *copies], [], seed)
    assert by_speaker
    assert len(validation) == len(test) == 2
    assert not rows(train) & rows([*validation, *test])


def test_only_rows_that_training_lacks_are_scored_where_there_are_enough():
    train = [speaker("a", 100)]
    mixed = [ff.Session("v", train[0].turns[:60] + speaker("b", 30).turns)]
    (scored, recalled), note = splits.unseen(train, mixed, train)
    assert (rows(scored), rows(recalled)) == (rows([speaker("b", 30)]), rows(train))
    assert "Only the other 30 are scored" in note
    assert "partly measures recall" in note


def test_a_domain_whose_rows_recur_still_trains():
    split = hold_out([ff.Session("long", speaker("a").turns * 50)], [speaker("a")], 0)
    assert len(list(splits.rows_of(split.train))) >= 900


def test_one_long_session_does_not_stop_speakers_from_being_held_out():
    sessions = [*(speaker(n) for n in range(45)), speaker("long", 3000)]
    split = hold_out(sessions, [], 0)
    assert split.by_speaker
    assert sessions[-1] in split.train
    assert sorted(s.name for s in itertools.chain(*split[:3])) == sorted(s.name for s in sessions)


def test_the_limit_of_rows_is_on_all_speakers_together(tmp_path, monkeypatch):
    monkeypatch.setattr(training_data, "MAX_ROWS", 30)
    for name in "ab":
        helpers.write_session(tmp_path, speaker(name))
    with pytest.raises(ff.InputError, match="40 rows, over the limit of 30"):
        ff.pretrain(task="text", data=tmp_path, tokens="words")
