"""The bundled general model, on small domains that no simulator has."""

import collections
import itertools
import random

import pytest

import fastflex_jax as ff
from fastflex_jax.domains.text.simulation import random_speakers, worlds

pytestmark = pytest.mark.slow
ROOMS = {"küche": "מטבח", "flur": "廊下", "bad": "ванная"}
MODES = {"hell": "☀", "dunkel": "🌙", "aus": "off"}


def lamps(turns, separator="|"):
    rng = random.Random(0)
    for _ in range(turns):
        state = {room: rng.choice(list(MODES)) for room in ROOMS}
        room = rng.choice(list(ROOMS))
        mode = rng.choice([mode for mode in MODES if mode != state[room]])
        before, after = (
            f" {separator} ".join(f"{ROOMS[r]} {MODES[m]}" for r, m in each.items())
            for each in (state, state | {room: mode})
        )
        yield ff.Turn(before, f"mach {room} {mode}", after)


def played(turns, kind="meta"):
    return ff.run_sessions([ff.Session("", tuple(turns))], ff.make_learner(kind, task="text"))[0]


def test_it_learns_a_domain_in_any_script_and_is_unsure_at_first():
    outcome = played(lamps(30))
    assert outcome.guesses[0][0].probability < 0.3
    assert all(outcome.correct[20:])
    assert outcome.accuracy > played(lamps(30), "memory").accuracy
    assert played(lamps(30, ";")).correct == outcome.correct


def test_it_copies_from_the_utterance_in_a_session_of_a_hundred_tokens():
    items = [f"item{n}" for n in range(100)]
    turns = [
        ff.Turn(" ".join(items[n : n + 4]), f"bitte {new}.", " ".join([*items[n : n + 4], new]))
        for n, new in zip(range(0, 100, 5), ["-71", "$20", "C++", *items[19::5]][::-1], strict=True)
    ]
    assert all(played(turns).correct[-8:])


@pytest.mark.parametrize(
    ("said", "written"),
    [("{}%", "{}"), ("{}%.", "{}%"), ("${}.", "{}"), ('"#{}"', "#{}"), ("{}++.", "{}++")],
)
def test_it_learns_which_of_a_values_signs_to_keep(said, written):
    turns = [
        ff.Turn(
            f"hall {n + 3} | den 5", f"hall {said.format(n)}", f"hall {written.format(n)} | den 5"
        )
        for n in range(11, 83, 9)
    ]
    assert all(played(turns).correct[2:])


def test_it_takes_characters_where_no_state_has_a_space():
    turns = [ff.Turn(word, "zorp", word[1:]) for word in ("pile", "stone", "garden", "milk")]
    assert played(turns).correct[2:] == [True, True]
    with pytest.raises(ff.InputError, match="a model of its domain"):
        ff.make_learner("ensemble", task="text")


def test_no_training_session_is_of_a_held_out_family():
    def families(seed):
        stream = random_speakers.sessions(seed, 1)
        return {next(stream).name for _ in range(200)}

    held_out = {family.__name__ for family in worlds.HELD_OUT}
    assert families("train 0 0") == {family.__name__ for family in worlds.FAMILIES}
    assert held_out < families("validation")


def test_a_speaker_whose_routines_overflow_every_state_still_finishes(monkeypatch):
    usual, made = random_speakers._Habits.routine, collections.Counter()

    def routine(habits):
        made[habits] += 1
        return usual(habits) if made[habits] > 8 else lambda state: [["x"] * 99]

    monkeypatch.setattr(random_speakers._Habits, "routine", routine)
    assert {len(each.turns) for each in itertools.islice(ff.simulate("general", 0, 5), 80)} == {5}
    assert max(made.values()) > 8


@pytest.mark.parametrize("state", ["hall on\nden off", "a  b", "x " * 200 + "x"])
def test_a_state_that_it_would_cut_with_loss_is_refused(state):
    with pytest.raises(ff.InputError, match="the default learner for text"):
        ff.make_learner("meta", task="text").predict(state, "hall off")


def test_a_part_can_be_switched_off():
    turns = tuple(lamps(6))
    whole, without = (
        ff.run_sessions([ff.Session("", turns * 2)], ff.make_learner(task="text", **options))[0]
        for options in ({"kind": "meta"}, {"without": ["proposals"]})
    )
    assert whole.guesses[0] == without.guesses[0]
    assert whole.guesses[-1] != without.guesses[-1]
