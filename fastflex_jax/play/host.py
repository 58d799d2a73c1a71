"""Runs many games at once. The files are the truth, and learners in memory only save replaying."""

import collections
import contextlib
import secrets
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fastflex_jax import api
from fastflex_jax.errors import FastflexError, InputError, require_choice
from fastflex_jax.play import levels
from fastflex_jax.play.games import Game, GameStore
from fastflex_jax.tasks.blocks.learners.prior.learner import WORD_LENGTHS
from fastflex_jax.tasks.blocks.readers.turns import parse_turn

GUESSES = 50
MAX_GAMES = 100_000
_SHOWN_TURNS, _SHOWN_WORDS, _LATELY = 30, 200, 10


class NoSuchGameError(FastflexError):
    """The name is not that of a stored game."""


class StaleError(FastflexError):
    """The request was made for an earlier revision of the game."""


class Host:
    """Every method may be called from any thread.

    Args:
      models: by kind of learner, any to use in place of the bundled ones.
    """

    def __init__(
        self, store: GameStore, learner: str, max_learners: int, models: Mapping[str, api.Model]
    ) -> None:
        self._store, self._default, self._max_learners = store, learner, max_learners
        self._models = models
        self._learners: collections.OrderedDict[str, api.Learner] = collections.OrderedDict()
        self._locks: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._guard = threading.Lock()
        self._games = store.count()

    def warm_up(self) -> None:
        """Compiles the default learner's programs, so that no player waits for them."""
        learner = self._fresh(self._default)
        for piles, words in zip((2, 6, 6), WORD_LENGTHS, strict=True):
            learner.rank([[0]] * piles, "x " * words)
        learner.learn([[0]], "x", [[]])

    def create(self, learner: str | None) -> dict[str, Any]:
        require_choice("learner", learner := learner or self._default, api.KINDS)
        with self._guard:
            if self._games >= MAX_GAMES:
                raise InputError(f"this server holds its limit of {MAX_GAMES:,} games")
            self._games += 1
        name = secrets.token_hex(16)
        self._store.save(name, Game.new(learner, secrets.randbelow(10**9)))
        return self.view(name)

    def view(self, name: str) -> dict[str, Any]:
        with self._held(name) as game:
            return self._describe(name, game)

    def guesses(self, name: str, utterance: Any, revision: Any) -> dict[str, Any]:
        with self._held(name, revision) as game:
            ranked = self._learner(name, game).rank(game.state, utterance, GUESSES)
        return {"guesses": [guess._asdict() for guess in ranked]}

    def confirm(self, name: str, utterance: Any, target: Any, revision: Any) -> dict[str, Any]:
        def change(game: Game) -> Game:
            turn = parse_turn(game.state, utterance, target)
            return game.after(turn, self._learner(name, game).predict(game.state, turn.utterance))

        return self._change(name, revision, change)

    def undo(self, name: str, revision: Any) -> dict[str, Any]:
        return self._change(name, revision, Game.undone)

    def go_to(self, name: str, puzzle: Any, revision: Any) -> dict[str, Any]:
        return self._change(name, revision, lambda game: game.at_puzzle(puzzle))

    def rows(self, name: str) -> list[dict[str, Any]]:
        with self._held(name) as game:
            return [played.row() for played in game.played]

    def _change(self, name: str, revision: Any, change: Callable[[Game], Game]) -> dict[str, Any]:
        with self._held(name, revision) as game:
            self._store.save(name, changed := change(game))
            return self._describe(name, changed)

    @contextlib.contextmanager
    def _held(self, name: str, *revision: Any) -> Iterator[Game]:
        if not self._store.has(name):
            raise NoSuchGameError("there is no such game on this server")
        with self._guard:
            lock = self._locks.setdefault(name, threading.RLock())
        with lock:
            game = self._store.load(name)
            if revision and revision[0] != game.revision:
                raise StaleError("the game has moved on since this page last saw it")
            yield game

    def _learner(self, name: str, game: Game) -> api.Learner:
        """One that has learned exactly the game's turns."""
        turns = tuple(played.turn for played in game.played)
        with self._guard:
            learner = self._learners.pop(name, None)
        if learner is None or learner.turns != turns[: len(learner.turns)]:
            learner = self._fresh(game.learner)
        for turn in turns[len(learner.turns) :]:
            learner.learn(*turn)
        with self._guard:
            self._learners[name] = learner
            while len(self._learners) > self._max_learners:
                self._learners.popitem(last=False)
        return learner

    def _fresh(self, kind: str) -> api.Learner:
        return api.make_learner(kind, model=self._models.get(kind))

    def _describe(self, name: str, game: Game) -> dict[str, Any]:
        rows = [played.row() for played in game.played]
        meanings = list(self._learner(name, game).meanings().items())[-_SHOWN_WORDS:]
        return {
            "id": name,
            **{
                key: getattr(game, key)
                for key in ("learner", "revision", "puzzle", "state", "goal")
            },
            "learners": api.KINDS,
            "level": levels.level_of(game.puzzle),
            "levels": [title for title, _ in levels.LEVELS],
            "puzzles_in_a_level": levels.PUZZLES_IN_A_LEVEL,
            "turns": len(rows),
            "right": sum(row["correct"] for row in rows),
            "lately": [row["correct"] for row in rows[-_LATELY:]],
            "history": rows[-_SHOWN_TURNS:],
            "meanings": [{"word": word, **meaning._asdict()} for word, meaning in meanings],
        }
