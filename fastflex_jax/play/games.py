"""A game, as a value, and its files."""

import contextlib
import dataclasses
import itertools
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax import catalog
from fastflex_jax.engine.learners import Example
from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.evaluation.outcomes import stored_state
from fastflex_jax.play import levels
from fastflex_jax.play.worlds import Blocks, World
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Opening, Rejected, Request, State, Turn
from fastflex_jax.storage import files

# Games that earlier releases cannot open have later versions, so that those releases say why.
FORMAT_VERSIONS = {"blocks": 1, "text": 3, "json": 3}
MAX_TURNS = 2_000
_MAX_NUMBER, _OWN_STATES = 10**9, 5
_BLOCKS = Blocks()


class Place(NamedTuple):
    """Where a player is. Only a game of blocks has a goal."""

    puzzle: int
    state: State
    goal: State | None

    @classmethod
    def parsed(cls, domain: Domain, puzzle: Any, state: Any, goal: Any) -> "Place":
        require_range("puzzle", puzzle, 0, _MAX_NUMBER)
        return cls(puzzle, domain.parse_state(state), goal and domain.parse_state(goal))


class Played(NamedTuple):
    """A turn, what the learner had predicted, and the puzzle that it was part of.

    Attributes:
      conversation: its number, for a learner that follows conversations.
      rejected: whether the player called the turn's target wrong, and did not confirm it.
    """

    turn: Turn
    predicted: State | None
    puzzle: int
    goal: State | None
    confidence: float | None = None
    conversation: int | None = None
    rejected: bool | None = None

    def row(self) -> dict[str, Any]:
        is_right = self.predicted == self.turn.target and not self.rejected
        fields = {"predicted": self.predicted, "correct": is_right, "puzzle": self.puzzle}
        more = {
            name: value
            for name in self._field_defaults
            if (value := getattr(self, name)) is not None
        }
        return {**self.turn._asdict(), **fields, "goal": self.goal, **more}

    @classmethod
    def from_row(cls, domain: Domain, row: dict[str, Any]) -> "Played":
        turn, predicted = domain.parse_turn(*(row[n] for n in Turn._fields)), row["predicted"]
        puzzle, _, goal = Place.parsed(domain, row["puzzle"], turn.state, row["goal"])
        return cls(
            turn,
            stored_state(predicted, turn.state),
            puzzle,
            goal,
            *map(row.get, cls._field_defaults),
        )


@dataclasses.dataclass(frozen=True)
class Game:
    """
    Attributes:
      revision: counts changes, so that a stale tab or a repeated request changes nothing.
      undone: the turns that can be redone, the next one last. A new turn clears them.
      left: where the player was before each of the latest undos, which is where Redo returns to.
      pasted: a state of the player's own, which takes the place of this puzzle's.
      conversation: a new one starts whenever the state changes other than by a turn.
      own_states: the player's own that were replaced other than by a turn, the latest first.
      model: names the model that has played its turns, if that is known.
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
    pasted: State | None = None
    conversation: int = 0
    model: str | None = dataclasses.field(default=None, compare=False)
    own_states: tuple[State, ...] = ()

    def __post_init__(self) -> None:
        require_choice("learner", self.learner, catalog.TASKS[self.world.task].learners)
        for name in ("seed", "puzzle", "revision", "conversation"):
            require_range(name, getattr(self, name), 0, _MAX_NUMBER)

    @classmethod
    def new(cls, learner: str, seed: int, world: World = _BLOCKS) -> "Game":
        start, goal = world.puzzle(seed, 0)
        return cls(learner, seed, 0, start, goal, world=world)

    def at_puzzle(self, number: int) -> "Game":
        require_range("puzzle", number, 0, _MAX_NUMBER)
        start, goal = self.world.puzzle(self.seed, number)
        if number == self.puzzle and self.pasted is not None:
            return self.at_state(self.pasted)
        return self._replaced(start, puzzle=number, goal=goal, pasted=None)

    def at_state(self, state: Any) -> "Game":
        if self.goal is not None:
            raise InputError("only a game of text or JSON takes a state of your own")
        state = self.world.domain.parse_state(state)
        return self._replaced(state, pasted=state)

    def _replaced(self, state: State, **changes: Any) -> "Game":
        known = dict.fromkeys([self.state, self.pasted, *self.own_states])
        own = (each for each in known if each not in (None, state) and self.world.is_own(each))
        kept = tuple(itertools.islice(own, _OWN_STATES))
        return self._changed(
            state=state, own_states=kept, conversation=self.revision + 1, **changes
        )

    @property
    def turns(self) -> tuple[Turn, ...]:
        return tuple(played.turn for played in self.played if not played.rejected)

    @property
    def examples(self) -> tuple[Example, ...]:
        """All that its learner is told."""
        found, last = [], None
        for each in self.played:
            request = (Request if each.conversation in (None, last) else Opening)(
                *each.turn.request
            )
            found.append(
                (request, Rejected(each.turn.target) if each.rejected else each.turn.target)
            )
            last = last if each.rejected else each.conversation
        return tuple(found)

    def request(self, utterance: str) -> Request:
        last = next((each.conversation for each in self.played[::-1] if not each.rejected), None)
        opens = self.learner == "edits" and last != self.conversation
        return (Opening if opens else Request)(self.state, utterance)

    @property
    def is_finished(self) -> bool:
        """Whether it is just past the last puzzle, and the player has not played on."""
        in_extra_puzzles = bool(self.played) and self.played[-1].puzzle >= levels.PUZZLES
        return self.goal is not None and self.puzzle == levels.PUZZLES and not in_extra_puzzles

    def after(
        self,
        turn: Turn,
        predicted: State | None,
        confidence: float | None = None,
        rejected: bool = False,
    ) -> "Game":
        if len(self.played) >= MAX_TURNS:
            raise InputError(f"this game has reached its limit of {MAX_TURNS:,} turns")
        conversation = self.conversation if self.learner == "edits" else None
        last = Played(
            turn, predicted, self.puzzle, self.goal, confidence, conversation, rejected or None
        )
        return self._after(last, undone=(), left=())

    def undo(self) -> "Game":
        if not self.played:
            raise InputError("there is no turn to undo")
        last, here = self.played[-1], Place(self.puzzle, self.state, self.goal)
        kept = {"undone": (*self.undone, last), "left": (*self.left, here)}
        place = Place(last.puzzle, last.turn.state, last.goal)
        return self._changed(
            **place._asdict(), **kept, played=self.played[:-1], conversation=last.conversation or 0
        )

    def redo(self) -> "Game":
        if not self.undone:
            raise InputError("there is no turn to redo")
        game = self._after(self.undone[-1], undone=self.undone[:-1], left=self.left[:-1])
        if not self.left or self.left[-1] == (game.puzzle, game.state, game.goal):
            return game
        return dataclasses.replace(game, **self.left[-1]._asdict(), conversation=game.revision)

    def _after(self, last: Played, **changes: Any) -> "Game":
        if last.turn.target == last.goal:
            moved = self.at_puzzle(last.puzzle + 1)
        else:
            state, conversation = (
                last.turn.state if last.rejected else last.turn.target,
                last.conversation or 0,
            )
            moved = self._changed(
                puzzle=last.puzzle, state=state, goal=last.goal, conversation=conversation
            )
        return dataclasses.replace(moved, played=(*self.played, last), **changes)

    def _changed(self, **changes: Any) -> "Game":
        return dataclasses.replace(self, revision=self.revision + 1, **changes)


@dataclasses.dataclass(frozen=True)
class GameStore:
    """`games/ID.json` is a whole game. `sessions/ID.jsonl` repeats its turns, for `adapt`."""

    folder: Path
    world: World = _BLOCKS

    def prepare(self) -> None:
        """Clears what a killed server left, and hides the files, since a game's name opens it."""
        for name in ("games", "sessions", "learners"):
            (folder := self.folder / name).mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)
            files.remove_partial_files(folder)

    def has(self, name: str) -> bool:
        is_name = bool(re.fullmatch("[0-9a-f]{32}", name))
        return is_name and (self._path(name).is_file() or self.session_file(name).is_file())

    def count(self) -> int:
        return sum(1 for _ in self.folder.glob("games/*.json"))

    def save(self, name: str, game: Game) -> None:
        """The game is written last, so a failure leaves it as it was."""
        rows, undone = ([each.row() for each in part] for part in (game.played, game.undone))
        if game.turns:
            files.write_whole(self.session_file(name), files.json_lines(rows), private=True)
        else:
            self.session_file(name).unlink(missing_ok=True)
        stored = {"format_version": FORMAT_VERSIONS[self.world.task], **vars(game)}
        stored |= {"played": rows, "undone": undone, "world": self.world.task}
        files.write_whole(self._path(name), json.dumps(stored), private=True)

    def load(self, name: str) -> Game:
        stored, domain = (
            self._read(path := self._path(name)),
            catalog.domain_of({"task": self.world.task}),
        )
        try:
            played, undone = (
                tuple(Played.from_row(domain, row) for row in rows)
                for rows in (stored["played"], stored.get("undone", ()))
            )
            puzzle, state, goal = Place.parsed(domain, *(stored[name] for name in Place._fields))
            left = tuple(Place.parsed(domain, *each) for each in stored.get("left", ()))
            learner, seed, revision = stored["learner"], stored["seed"], stored["revision"]
            pasted = None if stored.get("pasted") is None else domain.parse_state(stored["pasted"])
            more = self.world, pasted, stored.get("conversation", 0), stored.get("model")
            own = tuple(map(domain.parse_state, stored.get("own_states", ())))
            return Game(
                learner, seed, puzzle, state, goal, played, revision, undone, left, *more, own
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
