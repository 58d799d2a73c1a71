"""A game, as a value, and its files."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax import api
from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.play import levels
from fastflex_jax.storage import files
from fastflex_jax.tasks.blocks.readers.turns import parse_state, parse_turn
from fastflex_jax.tasks.blocks.world import State, Turn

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


@dataclasses.dataclass(frozen=True)
class Game:
    """
    Attributes:
      revision: counts changes, so that a stale tab or a repeated request changes nothing.
    """

    learner: str
    seed: int
    puzzle: int
    state: State
    goal: State
    played: tuple[Played, ...] = ()
    revision: int = 0

    def __post_init__(self) -> None:
        require_choice("learner", self.learner, api.KINDS)
        for name in ("seed", "puzzle", "revision"):
            require_range(name, getattr(self, name), 0, _MAX_NUMBER)

    @classmethod
    def new(cls, learner: str, seed: int) -> "Game":
        return cls(learner, seed, 0, *levels.puzzle(seed, 0))

    def at_puzzle(self, number: int) -> "Game":
        require_range("puzzle", number, 0, _MAX_NUMBER)
        start, goal = levels.puzzle(self.seed, number)
        return self._changed(puzzle=number, state=start, goal=goal)

    def after(self, turn: Turn, predicted: State | None) -> "Game":
        if len(self.played) >= MAX_TURNS:
            raise InputError(f"this game has reached its limit of {MAX_TURNS:,} turns")
        played = (*self.played, Played(turn, predicted, self.puzzle, self.goal))
        if turn.target == self.goal:
            return dataclasses.replace(self.at_puzzle(self.puzzle + 1), played=played)
        return self._changed(state=turn.target, played=played)

    def undone(self) -> "Game":
        if not self.played:
            raise InputError("there is no turn to undo")
        *kept, (turn, _, puzzle, goal) = self.played
        return self._changed(puzzle=puzzle, state=turn.state, goal=goal, played=tuple(kept))

    def _changed(self, **changes: Any) -> "Game":
        return dataclasses.replace(self, revision=self.revision + 1, **changes)


@dataclasses.dataclass(frozen=True)
class GameStore:
    """`games/ID.json` is a whole game. `sessions/ID.jsonl` repeats its turns, for `adapt`."""

    folder: Path

    def has(self, name: str) -> bool:
        return bool(re.fullmatch("[0-9a-f]{32}", name)) and self._path(name).is_file()

    def count(self) -> int:
        return sum(1 for _ in self.folder.glob("games/*.json"))

    def save(self, name: str, game: Game) -> None:
        """The game is written last, so a failure leaves it as it was."""
        rows = [played.row() for played in game.played]
        session = self.folder / "sessions" / f"{name}.jsonl"
        if rows:
            files.write_json_lines(session, rows)
        else:
            session.unlink(missing_ok=True)
        stored = {"format_version": FORMAT_VERSION, **vars(game), "played": rows}
        files.write_whole(self._path(name), json.dumps(stored))

    def load(self, name: str) -> Game:
        stored = files.read_stored(path := self._path(name), FORMAT_VERSION)
        try:
            played = tuple(
                Played(
                    parse_turn(*(row[field] for field in Turn._fields)),
                    row["predicted"] and tuple(map(tuple, row["predicted"])),
                    row["puzzle"],
                    parse_state(row["goal"]),
                )
                for row in stored["played"]
            )
            state, goal = parse_state(stored["state"]), parse_state(stored["goal"])
            learner, seed, puzzle = stored["learner"], stored["seed"], stored["puzzle"]
            return Game(learner, seed, puzzle, state, goal, played, stored["revision"])
        except (InputError, KeyError, TypeError) as error:
            raise InputError(f"{path}: this game is damaged: {error}") from None

    def _path(self, name: str) -> Path:
        return self.folder / "games" / f"{name}.json"
