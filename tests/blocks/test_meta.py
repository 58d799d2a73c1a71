"""The bundled meta-learner."""

import itertools
import random

import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.learners.in_context.blocks import pile_edits

SESSION = next(ff.simulate("blocks", 0, 12))
PHRASE = "do the usual thing"


def with_a_habit(habit, number):
    """Ordinary turns, among which a phrase moves or swaps the tops of two fixed piles."""
    rng, turns = random.Random(f"{habit} {number}"), []
    source, goal = rng.choice([(0, -1), (-1, 0), (0, 1), (1, 3), (-2, 0), (2, -1)])
    for ordinary in next(ff.simulate("blocks", number, 10)).turns:
        state = [rng.choices(range(4), k=rng.randint(1, 3)) for _ in range(rng.randint(4, 7))]
        target = [list(pile) for pile in state]
        if habit == "move":
            target[goal].append(target[source].pop())
        else:
            target[source][-1], target[goal][-1] = state[goal][-1], state[source][-1]
        before, after = (tuple(map(tuple, each)) for each in (state, target))
        turns += [ordinary] * (number % 2) + [ff.Turn(before, PHRASE, after)]
    return ff.Session(f"{habit} {number}", tuple(turns))


def on_the_phrase(played):
    pairs = zip(played.session.turns, played.correct, strict=True)
    return [right for turn, right in pairs if turn.utterance == PHRASE][3:]


@pytest.mark.slow
@pytest.mark.parametrize("habit", ["move", "swap"])
def test_a_move_or_a_swap_under_an_unknown_phrase_is_learned(habit):
    played = ff.run_sessions([with_a_habit(habit, number) for number in range(4)])
    assert np.mean(list(map(on_the_phrase, played))) >= 0.8


def test_a_change_that_no_simulated_speaker_makes_is_learned_for_other_board_sizes():
    """Simulated changes have at most three parts, and this has four."""
    rng, learner = random.Random(0), ff.make_learner("meta")

    def turn(piles):
        state = [rng.choices(range(4), k=rng.randint(1, 2)) for _ in range(piles)]
        target = [[*state[0], 2], [*state[1], 0], *state[2:-2], [*state[-2], 3], state[-1][:-1]]
        return state, "do the shuffle", tuple(map(tuple, target))

    for earlier in SESSION.turns:
        learner.learn(*earlier)
    for piles in (7, 5, 7, 6):
        learner.learn(*turn(piles))
    for state, utterance, target in map(turn, (4, 5, 6, 7, 8)):
        assert target in dict(learner.rank(state, utterance, 3))


@pytest.mark.slow
def test_a_larger_board_changes_nothing_that_was_learned():
    learner, turn = ff.make_learner("meta"), SESSION.turns[-1]
    for earlier in SESSION.turns[:-1]:
        learner.learn(*earlier)
    before = learner.rank(*turn.request)
    assert len(learner.predict([[1]] * 11, "word " * 30)) == 11
    assert learner.rank(*turn.request) == before


@pytest.mark.slow
def test_the_simulator_has_each_wider_kind_of_turn():
    sessions = list(itertools.islice(ff.simulate("blocks", 0, 40), 400))
    kinds = {
        frozenset(pile_edits.labels_of(turn.state, turn.target).tolist()) - {1}
        for session in sessions
        for turn in session.turns
    }
    nothing, red_and_remove, two_colours = frozenset(), frozenset({4, 6}), frozenset({2, 5})
    assert {nothing, red_and_remove, two_colours} <= kinds


def test_the_all_words_recovery_session(public_data):
    sessions = ff.read_sessions(public_data / "blocks" / "word-recovery" / "all.txt")
    assert ff.run_sessions(sessions, ff.make_learner("meta"))[0].accuracy >= 0.9


@pytest.mark.slow
def test_it_reads_the_last_word_of_the_longest_utterance():
    learner, filler, state = ff.make_learner("meta"), "please " * 254, ((2,), (0,), (2,), (1,))
    first, second = (learner.rank(state, f"{filler}remove {colour}") for colour in ("red", "cyan"))
    assert first != second
