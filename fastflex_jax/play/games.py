"""A game, as a value, and its files."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax import catalog
from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.play import levels
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.storage import files
from fastflex_jax.tasks.blocks.readers.states import parse_state, parse_turn
from fastflex_jax.tasks.blocks.world import State

FORMAT_VERSION = 1
MAX_TURNS = 2_000
_MAX_NUMBER = 10**9


class Played(NamedTuple):
    """A confirmed turn, what the learner had predicted, and the puzzle that it was part of."""

    turn: Turn
    predicted: State | None
    puzzle: int
    goal: State

    def row(self) -> dict[str, Any]:
        fields = {"predicted": self.predicted, "correct": self.predicted == self.turn.target}
        return {**self.turn._asdict(), **fields, "puzzle": self.puzzle, "goal": self.goal}

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Played":
        require_range("puzzle", row["puzzle"], 0, _MAX_NUMBER)
        turn = parse_turn(*(row[field] for field in Turn._fields))
        predicted = row["predicted"] and tuple(map(tuple, row["predicted"]))
        return cls(turn, predicted, row["puzzle"], parse_state(row["goal"]))


@dataclasses.dataclass(frozen=True)
class Game:
    """
    Attributes:
      revision: counts changes, so that a stale tab or a repeated request changes nothing.
      undone: the turns that can be redone, the next one last. A new turn clears them.
    """

    learner: str
    seed: int
    puzzle: int
    state: State
    goal: State
    played: tuple[Played, ...] = ()
    revision: int = 0
    undone: tuple[Played, ...] = ()

    def __post_init__(self) -> None:
        require_choice("learner", self.learner, catalog.LEARNERS)
        for name in ("seed", "puzzle", "revision"):
            require_range(name, getattr(self, name), 0, _MAX_NUMBER)

    @classmethod
    def new(cls, learner: str, seed: int) -> "Game":
        return cls(learner, seed, 0, *levels.puzzle(seed, 0))

    def at_puzzle(self, number: int) -> "Game":
        require_range("puzzle", number, 0, _MAX_NUMBER)
        start, goal = levels.puzzle(self.seed, number)
        return self._changed(puzzle=number, state=start, goal=goal)

    @property
    def turns(self) -> tuple[Turn, ...]:
        return tuple(played.turn for played in self.played)

    @property
    def is_finished(self) -> bool:
        """Whether it is just past the last puzzle, and the player has not played on."""
        in_extra_puzzles = bool(self.played) and self.played[-1].puzzle >= levels.PUZZLES
        return self.puzzle == levels.PUZZLES and not in_extra_puzzles

    def after(self, turn: Turn, predicted: State | None) -> "Game":
        if len(self.played) >= MAX_TURNS:
            raise InputError(f"this game has reached its limit of {MAX_TURNS:,} turns")
        return self._after(Played(turn, predicted, self.puzzle, self.goal), undone=())

    def undo(self) -> "Game":
        if not self.played:
            raise InputError("there is no turn to undo")
        last = self.played[-1]
        place = {"puzzle": last.puzzle, "state": last.turn.state, "goal": last.goal}
        return self._changed(**place, played=self.played[:-1], undone=(*self.undone, last))

    def redo(self) -> "Game":
        if not self.undone:
            raise InputError("there is no turn to redo")
        return self._after(self.undone[-1], self.undone[:-1])

    def _after(self, last: Played, undone: tuple[Played, ...]) -> "Game":
        if last.turn.target == last.goal:
            moved = self.at_puzzle(last.puzzle + 1)
        else:
            moved = self._changed(puzzle=last.puzzle, state=last.turn.target, goal=last.goal)
        return dataclasses.replace(moved, played=(*self.played, last), undone=undone)

    def _changed(self, **changes: Any) -> "Game":
        return dataclasses.replace(self, revision=self.revision + 1, **changes)


@dataclasses.dataclass(frozen=True)
class GameStore:
    """`games/ID.json` is a whole game. `sessions/ID.jsonl` repeats its turns, for `adapt`."""

    folder: Path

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
        stored = {"format_version": FORMAT_VERSION, **vars(game), "played": rows, "undone": undone}
        files.write_whole(self._path(name), json.dumps(stored))

    def load(self, name: str) -> Game:
        stored = files.read_stored(path := self._path(name), FORMAT_VERSION)
        try:
            played = tuple(map(Played.from_row, stored["played"]))
            undone = tuple(map(Played.from_row, stored.get("undone", ())))
            state, goal = parse_state(stored["state"]), parse_state(stored["goal"])
            learner, seed, puzzle = stored["learner"], stored["seed"], stored["puzzle"]
            return Game(learner, seed, puzzle, state, goal, played, stored["revision"], undone)
        except (InputError, KeyError, TypeError) as error:
            raise InputError(f"{path}: this game is damaged: {error}") from None

    def session_file(self, name: str) -> Path:
        return self.folder / "sessions" / f"{name}.jsonl"

    def _path(self, name: str) -> Path:
        return self.folder / "games" / f"{name}.json"
