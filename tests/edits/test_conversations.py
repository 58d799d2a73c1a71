"""Referring back, learning from "no", and the protocols that hide targets."""

import json

import numpy as np
import pytest

import fastflex_jax as ff
from tests import helpers
from tests.edits.speakers import first_guesses, referring, switches, taught

PHRASES = "noch mal", "nimm das zurück", "{} auch"
ROOMS = {"kitchen": 10, "hall": 20, "attic": 30}
OFF = {"wifi": False, "fan": True, "lamp": False}


@pytest.fixture(scope="module")
def turns():
    return referring(5, *PHRASES, rounds=18)[0]


@pytest.mark.slow
@pytest.mark.parametrize("phrases", [PHRASES, ("再来一次", "撤销", "{}也一样")])
def test_again_undo_and_same_are_learned_by_their_fifth_use(phrases):
    turns, said = referring(3, *phrases, rounds=27)
    right = first_guesses(ff.make_learner(task="json"), turns)
    for phrase in phrases:
        uses = [each for each, used in zip(right, said, strict=True) if used == phrase]
        assert np.mean(uses[4:]) >= 0.8, phrase


def test_act_carries_the_conversation_and_learns_nothing(turns, tmp_path):
    learner = taught(turns)
    learner.start_conversation()
    fresh = learner.rank(ROOMS, "lower attic by 2")
    state = learner.act(ROOMS, "raise hall by 17")
    assert state == {**ROOMS, "hall": 37}
    learner.save(tmp_path)
    for one in (learner, ff.load_learner(tmp_path)):
        assert one.predict(state, PHRASES[1]) == ROOMS
        assert one.act(state, PHRASES[0]) == {**ROOMS, "hall": 54}
        one.undo()
        assert one.predict(state, "attic auch") == {**state, "attic": 47}
        one.start_conversation()
        assert one.predict(state, PHRASES[1]) != ROOMS
        assert one.rank(ROOMS, "lower attic by 2") == fresh
        assert one.turns == tuple(turns)


def test_an_answer_that_is_withheld_is_no_turn(turns):
    learner = taught(turns)
    before = learner.rank(turns[-1].target, PHRASES[0])
    assert learner.act(ROOMS, "zorp the hall", min_confidence=0.99) is None
    assert learner.rank(turns[-1].target, PHRASES[0]) == before


def test_after_a_rejection_the_guess_differs_until_it_is_undone(tmp_path):
    learner = taught(switches(10))
    before = learner.rank(OFF, "turn wifi on")
    learner.reject(OFF, "turn wifi on", before[0].state)
    learner.save(tmp_path)
    for one in (learner, ff.load_learner(tmp_path)):
        assert before[0].state not in [guess.state for guess in one.rank(OFF, "turn wifi on", 50)]
        one.undo()
        assert one.rank(OFF, "turn wifi on") == before


@pytest.mark.parametrize("restarts", [False, True])
def test_a_rejection_takes_back_its_act_and_no_lesson(turns, tmp_path, restarts):
    learner, expected = taught(turns), taught(turns)
    for one in (learner, expected):
        one.start_conversation()
    wrong = learner.act(ROOMS, "raise hall by 17")
    assert learner.act(wrong, "what is all this", min_confidence=1) is None
    if restarts:
        learner.save(tmp_path)
        learner = ff.load_learner(tmp_path)
    acted = learner.rank(wrong, PHRASES[0])
    for one in (learner, expected):
        one.reject(ROOMS, "raise hall by 17", wrong)
    assert learner.rank(wrong, PHRASES[0]) == expected.rank(wrong, PHRASES[0]) != acted
    for _ in ("the rejection", "the act that gave None"):
        learner.undo()
        assert learner.rank(wrong, PHRASES[0]) == acted
    learner.undo()
    expected.undo()
    assert learner.rank(ROOMS, PHRASES[0]) == expected.rank(ROOMS, PHRASES[0])
    assert learner.turns == tuple(turns)


def test_by_default_it_acts_only_when_it_is_sure():
    learner = ff.make_learner(task="json")
    assert learner.rank(OFF, "zorp")[0].probability < 0.8
    assert learner.act(OFF, "zorp") is None
    assert learner.act(OFF, "zorp", min_confidence=0) is not None


def played(turns, protocol, kind="edits", starts=()):
    session = ff.Session("", tuple(turns), conversations=starts, protocol=protocol)
    (outcome,) = ff.run_sessions([session], ff.make_learner(kind, task="json"))
    return outcome


def seen(*arguments):
    return [(row["predicted"], row["confidence"]) for row in played(*arguments).records()]


@pytest.mark.slow
def test_yes_and_no_are_enough_to_learn_a_word_for_a_place():
    turns = [ff.Turn({"a": n, "b": n + 9}, "zorp", {"a": n, "b": n + 10}) for n in range(20, 60)]
    assert all(played(turns, "yes_no").correct[-10:])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["edits", "memory"])
@pytest.mark.filterwarnings("ignore::fastflex_jax.errors.DataWarning")
def test_yes_and_no_never_show_the_target_of_a_wrong_guess(kind, turns):
    right = played(turns := turns[:16], "yes_no", kind).correct
    assert not all(right)
    hidden = [t if ok else t._replace(target={"x": 0}) for t, ok in zip(turns, right, strict=True)]
    assert seen(hidden, "yes_no", kind) == seen(turns, "yes_no", kind) != seen(turns, None, kind)


@pytest.mark.parametrize("kind", ["edits", "memory"])
def test_running_free_reads_no_target_and_only_each_conversations_first_state(kind, turns):
    starts, turns = (0, 4), turns[:8]
    hidden = [
        ff.Turn(turn.state if n in starts else {"x": n}, turn.utterance, {"y": n})
        for n, turn in enumerate(turns)
    ]
    expected = seen(turns, "free_running", kind, starts)
    assert seen(hidden, "free_running", kind, starts) == expected
    hidden[4] = hidden[4]._replace(state=ROOMS)
    other = seen(hidden, "free_running", kind, starts)
    assert (other[:4] == expected[:4], other[4] == expected[4]) == (True, False)


def test_the_flags_and_the_conversation_column_reach_the_report(fastflex, tmp_path):
    rows = [{**turn._asdict(), "conversation": n // 2} for n, turn in enumerate(switches(6))]
    (tmp_path / "s.jsonl").write_text("\n".join(map(json.dumps, rows)))
    adapt = "adapt --task json --sessions s.jsonl"
    fastflex(f"{adapt} --free_running --out free")
    positions = helpers.read_json(tmp_path / "free/results.json")["by_position"]
    assert [each["turns"] for each in positions] == [3, 3]
    fastflex(f"{adapt} --feedback yes_no --out yes")
    assert "was yes_no" in fastflex(f"{adapt} --out yes", status=2)
