"""A game, as a value, and its files."""

import contextlib
import dataclasses
import itertools
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax import catalog
from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.play import levels
from fastflex_jax.play.worlds import Blocks, World
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import State, Turn
from fastflex_jax.storage import files

# A game of text is of version 2, so that earlier releases say why they cannot open it.
FORMAT_VERSIONS = {"blocks": 1, "text": 2}
MAX_TURNS = 2_000
_MAX_NUMBER = 10**9
_BLOCKS = Blocks()


class Place(NamedTuple):
    """Where a player is. A game of text has no goal."""

    puzzle: int
    state: State
    goal: State | None

    @classmethod
    def parsed(cls, domain: Domain, puzzle: Any, state: Any, goal: Any) -> "Place":
        require_range("puzzle", puzzle, 0, _MAX_NUMBER)
        return cls(puzzle, domain.parse_state(state), goal and domain.parse_state(goal))


class Played(NamedTuple):
    """A confirmed turn, what the learner had predicted, and the puzzle that it was part of."""

    turn: Turn
    predicted: State | None
    puzzle: int
    goal: State | None

    def row(self) -> dict[str, Any]:
        fields = {"predicted": self.predicted, "correct": self.predicted == self.turn.target}
        return {**self.turn._asdict(), **fields, "puzzle": self.puzzle, "goal": self.goal}

    @classmethod
    def from_row(cls, domain: Domain, row: dict[str, Any]) -> "Played":
        turn, predicted = domain.parse_turn(*(row[n] for n in Turn._fields)), row["predicted"]
        puzzle, _, goal = Place.parsed(domain, row["puzzle"], turn.state, row["goal"])
        is_piles = isinstance(predicted, list)
        return cls(turn, tuple(map(tuple, predicted)) if is_piles else predicted, puzzle, goal)


@dataclasses.dataclass(frozen=True)
class Game:
    """
    Attributes:
      revision: counts changes, so that a stale tab or a repeated request changes nothing.
      undone: the turns that can be redone, the next one last. A new turn clears them.
      left: where the player was before each of the latest undos, which is where Redo returns to.
    """

    learner: str
    seed: int
    puzzle: int
    state: State
    goal: State | None
    played: tuple[Played, ...] = ()
    revision: int = 0
    undone: tuple[Played, ...] = ()
    left: tuple[Place, ...] = ()
    world: World = dataclasses.field(default=_BLOCKS, compare=False)

    def __post_init__(self) -> None:
        require_choice("learner", self.learner, catalog.TASKS[self.world.task].learners)
        for name in ("seed", "puzzle", "revision"):
            require_range(name, getattr(self, name), 0, _MAX_NUMBER)

    @classmethod
    def new(cls, learner: str, seed: int, world: World = _BLOCKS) -> "Game":
        start, goal = world.puzzle(seed, 0)
        return cls(learner, seed, 0, start, goal, world=world)

    def at_puzzle(self, number: int) -> "Game":
        require_range("puzzle", number, 0, _MAX_NUMBER)
        start, goal = self.world.puzzle(self.seed, number)
        return self._changed(puzzle=number, state=start, goal=goal)

    def at_state(self, state: Any) -> "Game":
        if self.goal is not None:
            raise InputError("only a game of text takes a state of your own")
        return self._changed(state=self.world.domain.parse_state(state))

    @property
    def turns(self) -> tuple[Turn, ...]:
        return tuple(played.turn for played in self.played)

    @property
    def is_finished(self) -> bool:
        """Whether it is just past the last puzzle, and the player has not played on."""
        in_extra_puzzles = bool(self.played) and self.played[-1].puzzle >= levels.PUZZLES
        return self.goal is not None and self.puzzle == levels.PUZZLES and not in_extra_puzzles

    def after(self, turn: Turn, predicted: State | None) -> "Game":
        if len(self.played) >= MAX_TURNS:
            raise InputError(f"this game has reached its limit of {MAX_TURNS:,} turns")
        return self._after(Played(turn, predicted, self.puzzle, self.goal), undone=(), left=())

    def undo(self) -> "Game":
        if not self.played:
            raise InputError("there is no turn to undo")
        last, here = self.played[-1], Place(self.puzzle, self.state, self.goal)
        kept = {"undone": (*self.undone, last), "left": (*self.left, here)}
        place = Place(last.puzzle, last.turn.state, last.goal)
        return self._changed(**place._asdict(), **kept, played=self.played[:-1])

    def redo(self) -> "Game":
        if not self.undone:
            raise InputError("there is no turn to redo")
        game = self._after(self.undone[-1], undone=self.undone[:-1], left=self.left[:-1])
        return dataclasses.replace(game, **self.left[-1]._asdict()) if self.left else game

    def _after(self, last: Played, **changes: Any) -> "Game":
        if last.turn.target == last.goal:
            moved = self.at_puzzle(last.puzzle + 1)
        else:
            moved = self._changed(puzzle=last.puzzle, state=last.turn.target, goal=last.goal)
        return dataclasses.replace(moved, played=(*self.played, last), **changes)

    def _changed(self, **changes: Any) -> "Game":
        return dataclasses.replace(self, revision=self.revision + 1, **changes)


@dataclasses.dataclass(frozen=True)
class GameStore:
    """`games/ID.json` is a whole game. `sessions/ID.jsonl` repeats its turns, for `adapt`."""

    folder: Path
    world: World = _BLOCKS

    def has(self, name: str) -> bool:
        is_name = bool(re.fullmatch("[0-9a-f]{32}", name))
        return is_name and (self._path(name).is_file() or self.session_file(name).is_file())

    def count(self) -> int:
        return sum(1 for _ in self.folder.glob("games/*.json"))

    def save(self, name: str, game: Game) -> None:
        """The game is written last, so a failure leaves it as it was."""
        rows, undone = ([each.row() for each in part] for part in (game.played, game.undone))
        if rows:
            files.write_json_lines(self.session_file(name), rows)
        else:
            self.session_file(name).unlink(missing_ok=True)
        stored = {"format_version": FORMAT_VERSIONS[self.world.task], **vars(game)}
        stored |= {"played": rows, "undone": undone, "world": self.world.task}
        files.write_whole(self._path(name), json.dumps(stored))

    def load(self, name: str) -> Game:
        stored, domain = self._read(path := self._path(name)), self.world.domain
        try:
            played, undone = (
                tuple(Played.from_row(domain, row) for row in rows)
                for rows in (stored["played"], stored.get("undone", ()))
            )
            puzzle, state, goal = Place.parsed(domain, *(stored[name] for name in Place._fields))
            left = tuple(Place.parsed(domain, *each) for each in stored.get("left", ()))
            learner, seed, revision = stored["learner"], stored["seed"], stored["revision"]
            return Game(
                learner, seed, puzzle, state, goal, played, revision, undone, left, self.world
            )
        except (InputError, KeyError, TypeError) as error:
            raise InputError(f"{path}: this game is damaged: {error}") from None

    def require_one_task(self) -> None:
        """`adapt` could not read a folder whose sessions were of two tasks."""
        for path in itertools.islice(self.folder.glob("games/*.json"), 20):
            with contextlib.suppress(InputError):
                if (task := self._read(path).get("world", "blocks")) != self.world.task:
                    break
        else:
            return
        raise InputError(f"{self.folder} holds games of the {task} task; choose another --out")

    def _read(self, path: Path) -> dict[str, Any]:
        return files.read_stored(path, max(FORMAT_VERSIONS.values()))

    def session_file(self, name: str) -> Path:
        return self.folder / "sessions" / f"{name}.jsonl"

    def _path(self, name: str) -> Path:
        return self.folder / "games" / f"{name}.json"
