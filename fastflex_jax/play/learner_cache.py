"""Each game's learner, kept so that undoing and reopening need not learn its turns again.

A learner that is neither in memory nor in a snapshot learns its game's
turns again, so any of the snapshots may be deleted.
"""

import collections
import contextlib
import functools
import threading
from collections.abc import Mapping
from pathlib import Path

from fastflex_jax import __version__, catalog
from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.engine.learners import Example
from fastflex_jax.errors import FastflexError, InputError
from fastflex_jax.evaluation.methods import Method, SessionLearner
from fastflex_jax.play.games import Game
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Opening, Rejected
from fastflex_jax.storage import records, snapshots

_FORMAT_VERSION = 1
# Snapshots of each game's last turns, and in all. One takes a megabyte or two.
RECENT_TURNS, MAX_SNAPSHOTS = 8, 400

_Turns = tuple[Example, ...]


class LearnerCache:
    """Different games may call it from different threads."""

    def __init__(
        self, folder: Path, limit: int, models: Mapping[str, catalog.Model], domain: Domain = BLOCKS
    ) -> None:
        self._folder, self._limit, self._guard = folder, limit, threading.Lock()
        self._held = collections.OrderedDict[str, tuple[SessionLearner, _Turns]]()
        self._written = 0

        @functools.cache
        def method(kind: str) -> tuple[Method, str, str]:
            model, task = models.get(kind), domain.task
            tokens = None if model or kind != "memory" else domain.record.get("tokens")
            made = catalog.method_of(kind, model, {}, task, tokens)
            described = made.describe()
            return made, records.digest([__version__, described]), described.get("model", "")

        self._method = method

    def __len__(self) -> int:
        return len(self._held)

    def method(self, kind: str) -> Method:
        return self._method(kind)[0]

    def model_name(self, kind: str) -> str:
        return self._method(kind)[2]

    def fresh(self, kind: str) -> SessionLearner:
        return self.method(kind).learner()

    def of(self, name: str, game: Game) -> SessionLearner:
        """One that has learned exactly the game's turns."""
        turns = game.examples
        with self._guard:
            learner, learned = self._held.pop(name, (None, ()))
        if learner is None or learned != turns[: len(learned)]:
            learner, learned = self._restored(name, game.learner, turns)
        for count, turn in enumerate(turns[len(learned) :], start=len(learned) + 1):
            learner.learn(*turn)
            if count > len(turns) - RECENT_TURNS:
                self._keep(name, game.learner, turns[:count], learner)
        with self._guard:
            self._held[name] = learner, turns
            while len(self._held) > self._limit:
                self._held.popitem(last=False)
        return learner

    def _restored(self, name: str, kind: str, turns: _Turns) -> tuple[SessionLearner, _Turns]:
        """From the snapshot of the longest prefix of these turns, if there is one."""
        for count in range(len(turns), max(len(turns) - RECENT_TURNS, 0), -1):
            with contextlib.suppress(InputError):
                snapshot, entry = snapshots.read(self._path(name, count), _FORMAT_VERSION)
                if entry.get("digest") == self._digest(kind, start := turns[:count]):
                    learner = self.fresh(kind)
                    learner.restore(start, snapshot)
                    return learner, start
        return self.fresh(kind), ()

    def _keep(self, name: str, kind: str, turns: _Turns, learner: SessionLearner) -> None:
        entry = {"format_version": _FORMAT_VERSION, "digest": self._digest(kind, turns)}
        with contextlib.suppress(FastflexError, OSError):  # The turn itself is already saved.
            if snapshot := learner.snapshot():
                snapshots.write(self._path(name, len(turns)), snapshot, entry)
                if self._written % RECENT_TURNS == 0:
                    self._remove_oldest()
                self._written += 1

    def _remove_oldest(self) -> None:
        if len(kept := list(self._folder.glob("*.safetensors"))) > MAX_SNAPSHOTS:
            for path in sorted(kept, key=lambda path: path.stat().st_mtime)[:-MAX_SNAPSHOTS]:
                path.unlink(missing_ok=True)

    def _digest(self, kind: str, turns: _Turns) -> str:
        marked = [
            (
                isinstance(asked, Opening),
                asked,
                vars(answer) if isinstance(answer, Rejected) else [answer],
            )
            for asked, answer in turns
        ]
        return records.digest([self._method(kind)[1], marked])

    def _path(self, name: str, turns: int) -> Path:
        return self._folder / f"{name}-{turns % RECENT_TURNS}.safetensors"
