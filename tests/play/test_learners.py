"""What the game keeps of its learners, and what it shows of their words."""

import dataclasses
import functools
import random

import pytest

import fastflex_jax as ff
from fastflex_jax import catalog
from fastflex_jax.domains.blocks.codes import Selector
from fastflex_jax.domains.blocks.simulation import moves
from fastflex_jax.domains.blocks.world import COLOURS
from fastflex_jax.play import glossary, learner_cache
from fastflex_jax.play.games import Game
from fastflex_jax.play.learner_cache import LearnerCache
from fastflex_jax.sessions.turns import Guess, Turn
from tests import helpers

WORDS = {
    "Zanka": "remove",
    "ponu": "add",
    **dict(zip(("vizu", "mok", "tarri", "pelu"), COLOURS, strict=True)),
    "LINKS": "the leftmost",
    "Rechts": "the rightmost",
    "außer": "all but",
}
SAID = {meaning: word for word, meaning in WORDS.items()}
MOVES = {
    f"{doing} {where} bitte": (verb, selector)
    for verb, doing in enumerate(["Zanka", *(f"ponu {SAID[colour]}" for colour in COLOURS)])
    for where, selector in [
        *((SAID[colour], Selector(colour)) for colour in COLOURS),
        *(
            (f"{'außer ' * others}{SAID[f'the {end}']}", Selector("occupied", end, others))
            for others in (False, True)
            for end in ("leftmost", "rightmost")
        ),
    ]
}


def carried_out(state, utterance):
    return moves.carry_out(*MOVES[utterance], state).decode(state)


@functools.cache
def whole_game(seed):
    """The first five levels, in an invented language."""
    rng, turns = random.Random(seed), []
    for level in range(5):
        while len(turns) < 12 * (level + 1):
            state = moves.level_state(rng, level)
            target = moves.level_change(rng, level, state, plain=True).decode(state)
            if fitting := [said for said in MOVES if carried_out(state, said) == target]:
                plain = [said for said in fitting if ("außer" in said) == (level == 3)] or fitting
                turns.append(Turn(state, plain[-1 if level else 0], target))
    return tuple(turns)


def oracle(request):
    return [Guess(carried_out(*request), 1.0)]


@pytest.mark.slow
def test_meanings_are_right_throughout_whole_games():
    shown = [
        (word, entry.text)
        for seed in range(30)
        for turns in range(5, 61, 5)
        for entry in glossary.entries(whole_game(seed)[:turns], oracle)
        for word in entry.word.split()[:1]
    ]
    wrong = [(word, text) for word, text in shown if WORDS.get(word) != text]
    assert len(wrong) < len(shown) / 100, wrong
    assert set(WORDS.items()) <= set(shown)


@pytest.mark.parametrize("seed", range(12))
def test_a_word_of_every_kind_of_turn_is_not_listed_and_examples_are_confirmed_turns(seed):
    meant = {
        "remove red blocks": (0, Selector("red")),
        "remove the leftmost block": (0, Selector("occupied", "leftmost")),
        "add red on brown blocks": (3, Selector("brown")),
    }

    def result(state, utterance):
        return moves.carry_out(*meant[utterance], state).decode(state)

    rng, turns = random.Random(seed), []
    while len(turns) < 25:
        state, (said,) = moves.level_state(rng, 0), rng.choices(list(meant), [6, 3, 1 + seed % 4])
        turns += [Turn(state, said, result(state, said))] * (result(state, said) != state)
    found = glossary.entries(turns, lambda request: [Guess(result(*request), 1.0)])
    assert found
    assert not {"block", "blocks"} & {word for entry in found for word in entry.word.split()}
    assert all(Turn(entry.state, entry.utterance, entry.result) in turns for entry in found)


def test_nothing_is_shown_where_the_learner_is_unsure_or_wrong():
    def unsure(request):
        return [Guess(carried_out(*request), 0.4), Guess(request.state, 0.3)]

    assert glossary.entries(whole_game(0), oracle)
    assert not glossary.entries(whole_game(0), unsure)
    assert not glossary.entries(whole_game(0), lambda request: [Guess(request.state, 1.0)])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, helpers.thorough(1), helpers.thorough(2)])
@pytest.mark.parametrize("kind", ["meta", "prior"])
def test_real_learners_show_the_two_ends_in_the_players_spelling(kind, seed):
    learner = ff.make_learner(kind)
    for turn in whole_game(seed):
        learner.learn(*turn)
    found = glossary.entries(learner.turns, lambda request: learner.rank(*request, 50))
    assert {entry.word: entry.text for entry in found}.items() <= WORDS.items()
    assert {"LINKS", "Rechts"} <= {entry.word for entry in found}
    if kind == "prior":
        assert "left" in learner.meanings()["links"].text
        assert "right" in learner.meanings()["rechts"].text


def game_of(kind, turns):
    game = Game.new(kind, 0)
    for turn in turns:
        game = dataclasses.replace(game, state=turn.state).after(turn, None)
    return game


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["meta", "prior", "parser", "ensemble"])
def test_undoing_and_reopening_learn_no_turn_again_and_change_no_guess(
    kind, tiny_model, tmp_path, monkeypatch
):
    is_ensemble = kind == "ensemble"
    session = helpers.small_session(0, 4) if is_ensemble else next(ff.simulate("blocks", 0, 20))
    *turns, last = session.turns
    if is_ensemble:
        quick = catalog.method_of(kind, tiny_model, {"copies": 2, "steps": 2})
        monkeypatch.setattr(catalog, "method_of", lambda *_: quick)
    cache, guesses = LearnerCache(tmp_path, 1, {}), []
    for count in range(len(turns) + 1):
        learner = cache.of("a", game_of(kind, turns[:count]))
        guesses.append(learner.rank(last.request, 5))
    with monkeypatch.context() as patched:
        patched.setattr(type(learner), "learn", lambda *_: pytest.fail("it learned a turn again"))
        reopened = LearnerCache(tmp_path, 1, {})
        for count in range(len(turns), len(turns) - 3, -1):
            found = reopened.of("a", game_of(kind, turns[:count])).rank(last.request, 5)
            assert found == guesses[count]
    assert reopened.of("a", game_of(kind, turns)).rank(last.request, 5) == guesses[-1]


def test_snapshots_are_bounded_and_a_damaged_or_outdated_one_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(learner_cache, "MAX_SNAPSHOTS", 10)
    turns, request = whole_game(0)[:20], whole_game(0)[20].request

    def guesses(folder, name, turns):
        return LearnerCache(folder, 1, {}).of(name, game_of("parser", turns)).rank(request, 5)

    for name in "cba":
        expected = guesses(tmp_path, name, turns)
    assert len(list(tmp_path.iterdir())) < 10 + learner_cache.RECENT_TURNS
    (tmp_path / "a-4.safetensors").write_bytes(b"half a fi")
    assert guesses(tmp_path, "a", turns) == expected
    other = whole_game(1)[:20]
    assert guesses(tmp_path, "a", other) == guesses(tmp_path / "empty", "a", other) != expected
