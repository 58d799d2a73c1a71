"""What differs between games of blocks and of text or JSON: states, learners and guesses."""

import collections
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax import catalog
from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.domains.text import texts
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation.protocols import is_conversational
from fastflex_jax.learners.edits import explanations, text_trees, trees, wording
from fastflex_jax.play import glossary, levels
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Guess, Request, State
from fastflex_jax.sessions.utterances import split_words
from fastflex_jax.storage import files


class Example(NamedTuple):
    state: Any
    about: str = ""
    instruction: str = ""


_EXAMPLES = {
    "text": (
        Example("milk, eggs, bread", "A shopping list, with commas.", "add green tea"),
        Example(
            "- [ ] call Ann\n- [ ] pay rent\n- [x] book train",
            "A checklist, with a task on each line.",
            "rent is done",
        ),
        Example(
            "kitchen off 19 | bedroom off 18 | hall on 20",
            "Each room's light and heating.",
            "kitchen to 21",
        ),
    ),
    "json": (
        Example(
            {"milk": 1, "eggs": 6, "apples": 4},
            "A cart, with a count of each thing.",
            "2 more milk",
        ),
        Example(
            {"todo": ["fix login", "write docs"], "doing": ["plan launch"], "done": []},
            "A board of tasks, in three columns.",
            "finished fix login",
        ),
        Example(
            {"lamp": {"on": False, "level": 40}, "fan": {"on": True, "level": 10}},
            "Two devices and their settings.",
            "switch the lamp on",
        ),
    ),
}
# A guess is shown if it has this share of the best one's probability. Below the least, none is.
_LEAST_SHARE, _LEAST_PROBABILITY = 0.005, 1e-4
_SHOWN_MEANINGS, _WIDEST_LINE = 12, 44
# A difference of JSON never splits a string, so that the page can isolate each.
_JSON_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"|[\w.+-]+|\s+|.')
# For models that write a state token by token.
_STATES = {
    "words": (
        "kitchen off 19 | bedroom off 18 | hall on 20",
        "kitchen on 21 | bedroom off 17 | hall off 18",
        "kitchen off 18 | bedroom on 22 | hall on 19",
        "kitchen on 20 | bedroom on 19 | hall off 21",
    ),
    "characters": ("table", "garden", "river", "stone", "cloud", "lantern", "bridge", "orange"),
}


class Blocks:
    """Puzzles in six levels."""

    task, domain, guesses = "blocks", BLOCKS, 50
    learners = tuple(catalog.LEARNERS)
    # No player of the original game had a larger board or a longer utterance.
    largest_request = Request(((0,) * 3,) * 8, "x " * 48)

    def puzzle(self, seed: int, number: int) -> tuple[State, State]:
        return levels.puzzle(seed, number)

    def shown(
        self, request: Request, guesses: Sequence[Guess], learner: Any
    ) -> list[dict[str, Any]]:
        return [guess._asdict() for guess in guesses]

    def is_own(self, state: State) -> bool:
        return False

    def shown_turn(self, row: dict[str, Any]) -> dict[str, Any]:
        return row

    def describe(self, game: Any, learner: Any) -> dict[str, Any]:
        entries = glossary.entries(game.turns, lambda request: learner.rank(request, self.guesses))
        level = levels.level_of(game.puzzle)
        return {
            "level": level,
            "levels": [title for title, _ in levels.LEVELS],
            "moves": levels.LEVELS[level][1],
            "is_out_of_reach": levels.is_out_of_reach(game.seed, game.puzzle, game.state),
            "puzzles_in_a_level": levels.PUZZLES_IN_A_LEVEL,
            "meanings": [entry._asdict() for entry in entries],
        }


class Texts:
    """States of text or JSON, with no goal. A puzzle is only a state to start from.

    The page gets each state as `text` too, since JavaScript would turn 1.0 into 1.
    """

    guesses = 5

    def __init__(self, domain: Domain, learner: str, states: Sequence[State] = ()) -> None:
        self.domain, self.task = domain, domain.task
        self.learners = tuple(dict.fromkeys([learner, "memory"]))
        if learner in ("meta", "ensemble"):
            states = states or _STATES[domain.record["tokens"]]
        self._examples = [] if states else list(_EXAMPLES[self.task])
        self._states = [
            domain.parse_state(each) for each in states or (e.state for e in self._examples)
        ]
        largest = max(
            self._states, key=lambda state: len(str(state).split()) * 10**6 + len(str(state))
        )
        self.largest_request = Request(largest, "Word, " * 12)

    def puzzle(self, seed: int, number: int) -> tuple[State, None]:
        return self._states[number % len(self._states)], None

    def shown(
        self, request: Request, guesses: Sequence[Guess], learner: Any
    ) -> list[dict[str, Any]]:
        """`difference` has the pieces of a guess that stay, are deleted and are inserted."""
        found = []
        least = max((_LEAST_SHARE * each.probability for each in guesses), default=0)
        for guess in (
            each for each in guesses if each.probability >= max(least, _LEAST_PROBABILITY)
        ):
            found.append({**guess._asdict(), **_compared(request.state, guess.state)})
            if is_conversational(learner):
                why = learner.explain(request, guess.state)
                found[-1]["why"] = {
                    "edit": why.edit,
                    "words": [word for word, _ in why.words],
                    "turns": [turn.utterance for turn, _ in why.turns],
                    "reasons": why.reasons,
                }
        return found

    def is_own(self, state: State) -> bool:
        return state not in self._states

    def shown_turn(self, row: dict[str, Any]) -> dict[str, Any]:
        return {**row, **_compared(row["state"], row["target"])}

    def describe(self, game: Any, learner: Any) -> dict[str, Any]:
        heard = collections.Counter(
            word for turn in game.turns for word in {*split_words(turn.utterance)}
        )
        known = learner.meanings() if is_conversational(learner) else {}
        by_meaning = collections.defaultdict(list)
        for word, meaning in known.items():
            if heard[word.casefold()] > 1 and meaning.strength >= explanations.CLEAR:
                by_meaning[meaning.text].append(word)
        clear: list[dict[str, Any]] = [
            {
                "word": ", ".join(words),
                "text": text,
                "strength": max(known[w].strength for w in words),
            }
            for text, words in by_meaning.items()
        ]
        return {
            "text": _as_text(game.state),
            "states": len(self._states),
            "examples": [
                {"about": each.about, "instruction": each.instruction} for each in self._examples
            ],
            "meanings": sorted(clear, key=lambda each: -each["strength"])[:_SHOWN_MEANINGS],
            "own_states": list(map(_as_text, game.own_states)),
        }


World = Blocks | Texts


def read_states(path: Path, domain: Domain) -> list[State]:
    """A file of JSON holds states one after another. In text, blank lines may set them apart.

    Text with no blank line between two others has a state on each line.
    """
    text, states = re.sub(r"\r\n?", "\n", files.read_text(path)), []
    if domain.task == "json":
        pieces = list(_json_documents(path, text))
    else:
        is_divided = (
            len(blocks := list(re.finditer(r"(?:^.*\S.*(?:\n|\Z))+", text, re.MULTILINE))) > 1
        )
        found = blocks if is_divided else re.finditer(r"^.*\S.*$", text, re.MULTILINE)
        pieces = [(each.start(), each[0].removesuffix("\n")) for each in found]
    for start, piece in pieces:
        try:
            states.append(domain.parse_state(piece))
        except InputError as error:
            raise InputError(f"{path}:{text.count(chr(10), 0, start) + 1}: {error}") from None
    return states


def _json_documents(path: Path, text: str) -> Iterator[tuple[int, str]]:
    end = 0
    while start := re.compile(r"\S").search(text, end):
        try:
            end = json.JSONDecoder().raw_decode(text, start.start())[1]
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}:{error.lineno}: not valid JSON: {error.msg} (column {error.colno})"
            ) from None
        except (RecursionError, ValueError):
            end = len(text)  # Parsing it as a state will name the cause.
        yield start.start(), text[start.start() : end]


def _compared(before: State, after: State) -> dict[str, Any]:
    old, new = (
        text_trees.read(s) if isinstance(s, str) else trees.from_json(s) for s in (before, after)
    )
    pieces = [_JSON_PIECE] * (old.is_json and new.is_json)
    return {
        "text": (text := _as_text(after)),
        "difference": texts.difference(_as_text(before), text, *pieces),
        "summary": wording.described(old, new),
    }


def _as_text(state: State) -> str:
    return state if isinstance(state, str) else _indented(state, "")


def _indented(value: Any, margin: str) -> str:
    """Short lists and objects inside the state stay on one line."""
    flat = json.dumps(value, ensure_ascii=False)
    if not (value and isinstance(value, dict | list)) or (margin and len(flat) <= _WIDEST_LINE):
        return flat
    keys = (
        [f"{json.dumps(key, ensure_ascii=False)}: " for key in value]
        if isinstance(value, dict)
        else [""] * len(value)
    )
    items = value.values() if isinstance(value, dict) else value
    lines = (
        f"{margin}  {key}{_indented(item, margin + '  ')}"
        for key, item in zip(keys, items, strict=True)
    )
    return flat[0] + "\n" + ",\n".join(lines) + f"\n{margin}{flat[-1]}"
