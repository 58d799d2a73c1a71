"""Runs many games at once. Each request reads its game from disk, and writes any change."""

import collections
import contextlib
import dataclasses
import logging
import secrets
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fastflex_jax import catalog
from fastflex_jax.errors import FastflexError, InputError, require_choice
from fastflex_jax.play import levels, verdicts
from fastflex_jax.play.games import Game, GameStore
from fastflex_jax.play.learner_cache import LearnerCache
from fastflex_jax.sessions.turns import Guess, Request, Turn
from fastflex_jax.storage import files

MAX_GAMES = 100_000
_SHOWN_TURNS, _LATELY = 30, 10
# No player of the original game used more distinct words.
_VOCABULARY = 80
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
        store.prepare()
        self._store, self._world, self._default = store, store.world, learner
        self._learners = LearnerCache(
            store.folder / "learners", max_learners, models, store.world.domain
        )
        self._locks: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._guard = threading.Lock()
        self._games = store.count()

    def warm_up(self) -> None:
        """Compiles every learner's programs, so that no player waits for them."""
        for kind in self._world.learners:
            self._learners.fresh(kind).warm_up(self._world.largest_request, _VOCABULARY)

    def create(self, learner: str | None) -> dict[str, Any]:
        require_choice("learner", learner := learner or self._default, self._world.learners)
        with self._guard:
            if self._games >= MAX_GAMES:
                raise InputError(f"this server holds its limit of {MAX_GAMES:,} games")
            self._games += 1
        name = secrets.token_hex(16)
        self._save(name, Game.new(learner, secrets.randbelow(10**9), self._world))
        return self.view(name)

    def view(self, name: str) -> dict[str, Any]:
        with self._held(name) as game:
            return self._describe(name, game)

    def guesses(self, name: str, utterance: Any, revision: Any) -> dict[str, Any]:
        with self._held(name, revision) as game:
            request = game.request(self._turn(game, utterance, game.state).utterance)
            learner = self._learners.of(name, game)
            return {
                "guesses": self._world.shown(
                    request, learner.rank(request, self._world.guesses), learner
                )
            }

    def confirm(self, name: str, utterance: Any, target: Any, revision: Any) -> dict[str, Any]:
        """The answer's `recalled` is the turn's place among the guesses, now that it is learned."""
        with self._held(name, revision) as game:
            turn = self._turn(game, utterance, target)
            prediction = self._learners.of(name, game).predict(game.request(turn.utterance))
            details = prediction.recorded(turn.target).details or {}
            self._save(name, game := game.after(turn, prediction.output, details.get("confidence")))
            states = [guess.state for guess in self._rank(name, game, turn.request)]
            recalled = states.index(turn.target) + 1 if turn.target in states else None
            verdict = {"recalled": recalled, "expressible": details.get("expressible")}
            return {**self._describe(name, game), **verdict, **verdicts.evidence(game.played)}

    def reject(self, name: str, utterance: Any, target: Any, revision: Any) -> dict[str, Any]:
        def rejected(game: Game) -> Game:
            if not self._learners.method(game.learner).is_conversational:
                raise InputError(f"the {game.learner} learner cannot learn from a rejection")
            turn = self._turn(game, utterance, target)
            return game.after(turn, turn.target, rejected=True)

        return self._change(name, revision, rejected)

    def undo(self, name: str, revision: Any) -> dict[str, Any]:
        return self._change(name, revision, Game.undo)

    def redo(self, name: str, revision: Any) -> dict[str, Any]:
        return self._change(name, revision, Game.redo)

    def go_to(self, name: str, puzzle: Any, revision: Any, state: Any = None) -> dict[str, Any]:
        if state is not None:
            return self._change(name, revision, lambda game: game.at_state(state))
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

    def _turn(self, game: Game, utterance: Any, target: Any) -> Turn:
        return self._learners.method(game.learner).domain.parse_turn(game.state, utterance, target)

    def _model_of(self, game: Game) -> str:
        return self._learners.model_name(game.learner)

    def _save(self, name: str, game: Game) -> None:
        if not game.played:
            game = dataclasses.replace(game, model=self._model_of(game))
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
        return self._learners.of(name, game).rank(request, self._world.guesses)

    def _describe(self, name: str, game: Game) -> dict[str, Any]:
        rows, world = [played.row() for played in game.played], self._world
        correct = [use.is_right for use in verdicts.uses(game.played)]
        for row, is_right in zip(
            (row for row in rows if not row.get("rejected")), correct, strict=True
        ):
            row["correct"] = is_right
        learner = self._learners.of(name, game)
        solved = {row["puzzle"] for row in rows if row["target"] == row["goal"]}
        kinds = catalog.TASKS[world.task].learners
        return {
            "id": name,
            "task": world.task,
            **{n: getattr(game, n) for n in ("learner", "revision", "puzzle", "state", "goal")},
            "learners": world.learners,
            "descriptions": {kind: kinds[kind].description for kind in world.learners},
            **world.describe(game, learner),
            "has_another_model": bool(rows) and game.model not in (None, self._model_of(game)),
            "takes_rejections": self._learners.method(game.learner).is_conversational,
            "knows_no_change": any(turn.state == turn.target for turn in game.turns),
            "finished": game.is_finished,
            "solved": len(solved),
            "solved_by_level": collections.Counter(map(levels.level_of, solved)),
            "turns": len(correct),
            "undone": len(game.undone),
            "right": sum(correct),
            "correct": correct,
            "lately": correct[-_LATELY:],
            "history": list(map(world.shown_turn, rows[-_SHOWN_TURNS:])),
        }


@contextlib.contextmanager
def _without_paths(kind: type[FastflexError], message: str) -> Iterator[None]:
    """An error about a file goes to the server's log. The player gets `message`, with its cause."""
    try:
        yield
    except FastflexError as error:
        _LOG.warning("%s", error)
        raise kind(message.format(str(error).rpartition(": ")[2])) from None
