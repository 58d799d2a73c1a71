"""Runs many games at once. Each request reads its game from disk, and writes any change."""

import contextlib
import logging
import secrets
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fastflex_jax import catalog
from fastflex_jax.errors import FastflexError, InputError, require_choice
from fastflex_jax.play import glossary, levels
from fastflex_jax.play.games import Game, GameStore
from fastflex_jax.play.learner_cache import LearnerCache
from fastflex_jax.sessions.turns import Guess, Request
from fastflex_jax.sessions.utterances import parse_utterance
from fastflex_jax.storage import files
from fastflex_jax.tasks.blocks.readers.states import parse_turn

GUESSES = 50
MAX_GAMES = 100_000
_SHOWN_TURNS, _LATELY = 30, 10
# No player of the original game had a larger board, a longer utterance or more distinct words.
_LARGE_REQUEST, _VOCABULARY = Request(((0,) * 3,) * 8, "x " * 48), 80
_LOG = logging.getLogger(__name__)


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
        self, store: GameStore, learner: str, max_learners: int, models: Mapping[str, catalog.Model]
    ) -> None:
        self._store, self._default = store, learner
        self._learners = LearnerCache(store.folder / "learners", max_learners, models)
        self._locks: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._guard = threading.Lock()
        self._games = store.count()

    def warm_up(self) -> None:
        """Compiles every learner's programs, so that no player waits for them."""
        for kind in catalog.LEARNERS:
            self._learners.fresh(kind).warm_up(_LARGE_REQUEST, _VOCABULARY)

    def create(self, learner: str | None) -> dict[str, Any]:
        require_choice("learner", learner := learner or self._default, catalog.LEARNERS)
        with self._guard:
            if self._games >= MAX_GAMES:
                raise InputError(f"this server holds its limit of {MAX_GAMES:,} games")
            self._games += 1
        name = secrets.token_hex(16)
        self._save(name, Game.new(learner, secrets.randbelow(10**9)))
        return self.view(name)

    def view(self, name: str) -> dict[str, Any]:
        with self._held(name) as game:
            return self._describe(name, game)

    def guesses(self, name: str, utterance: Any, revision: Any) -> dict[str, Any]:
        with self._held(name, revision) as game:
            ranked = self._rank(name, game, Request(game.state, parse_utterance(utterance)))
        return {"guesses": [guess._asdict() for guess in ranked]}

    def confirm(self, name: str, utterance: Any, target: Any, revision: Any) -> dict[str, Any]:
        """The answer's `recalled` is the turn's place among the guesses, now that it is learned."""
        with self._held(name, revision) as game:
            turn = parse_turn(game.state, utterance, target)
            predicted = self._learners.of(name, game).predict(turn.request).output
            self._save(name, game := game.after(turn, predicted))
            states = [guess.state for guess in self._rank(name, game, turn.request)]
            recalled = states.index(turn.target) + 1 if turn.target in states else None
            return {**self._describe(name, game), "recalled": recalled}

    def undo(self, name: str, revision: Any) -> dict[str, Any]:
        return self._change(name, revision, Game.undo)

    def redo(self, name: str, revision: Any) -> dict[str, Any]:
        return self._change(name, revision, Game.redo)

    def go_to(self, name: str, puzzle: Any, revision: Any) -> dict[str, Any]:
        return self._change(name, revision, lambda game: game.at_puzzle(puzzle))

    def session(self, name: str) -> bytes:
        """The game's turns as a session file. A damaged game gives the one last written."""
        try:
            with self._held(name) as game:
                return files.json_lines(played.row() for played in game.played).encode()
        except InputError:
            with _without_paths(NoSuchGameError, "this game's turns cannot be read"):
                return files.read_bytes(self._store.session_file(name))

    def _change(self, name: str, revision: Any, change: Callable[[Game], Game]) -> dict[str, Any]:
        with self._held(name, revision) as game:
            self._save(name, changed := change(game))
            return self._describe(name, changed)

    def _save(self, name: str, game: Game) -> None:
        with _without_paths(FastflexError, "nothing was saved, since the server's disk failed: {}"):
            self._store.save(name, game)

    @contextlib.contextmanager
    def _held(self, name: str, *revision: Any) -> Iterator[Game]:
        if not self._store.has(name):
            raise NoSuchGameError("there is no such game on this server")
        with self._guard:
            lock = self._locks.setdefault(name, threading.RLock())
        with lock:
            with _without_paths(InputError, "this game is damaged, or is from a newer release"):
                game = self._store.load(name)
            if revision and revision[0] != game.revision:
                raise StaleError("the game has moved on, so this request changed nothing")
            yield game

    def _rank(self, name: str, game: Game, request: Request) -> list[Guess]:
        return self._learners.of(name, game).rank(request, GUESSES)

    def _describe(self, name: str, game: Game) -> dict[str, Any]:
        rows, level = [played.row() for played in game.played], levels.level_of(game.puzzle)
        correct, learner = [row["correct"] for row in rows], self._learners.of(name, game)
        meanings = glossary.entries(game.turns, lambda request: learner.rank(request, GUESSES))
        return {
            "id": name,
            **{n: getattr(game, n) for n in ("learner", "revision", "puzzle", "state", "goal")},
            "learners": tuple(catalog.LEARNERS),
            "descriptions": {kind: each.description for kind, each in catalog.LEARNERS.items()},
            "level": level,
            "levels": [title for title, _ in levels.LEVELS],
            "moves": levels.LEVELS[level][1],
            "puzzles_in_a_level": levels.PUZZLES_IN_A_LEVEL,
            "finished": game.is_finished,
            "solved": len({row["puzzle"] for row in rows if row["target"] == row["goal"]}),
            "turns": len(rows),
            "undone": len(game.undone),
            "right": sum(correct),
            "correct": correct,
            "lately": correct[-_LATELY:],
            "history": rows[-_SHOWN_TURNS:],
            "meanings": [entry._asdict() for entry in meanings],
        }


@contextlib.contextmanager
def _without_paths(kind: type[FastflexError], message: str) -> Iterator[None]:
    """An error about a file goes to the server's log. The player gets `message`, with its cause."""
    try:
        yield
    except FastflexError as error:
        _LOG.warning("%s", error)
        raise kind(message.format(str(error).rpartition(": ")[2])) from None
