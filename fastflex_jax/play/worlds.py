"""What differs between a game of blocks and a game of text: its states, learners and guesses."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fastflex_jax import catalog
from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.domains.text import texts
from fastflex_jax.errors import InputError
from fastflex_jax.play import glossary, levels
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Guess, Request, State, Turn
from fastflex_jax.sessions.utterances import differences
from fastflex_jax.storage import files

Rank = Callable[[Request], Sequence[Guess]]
_EXAMPLES = {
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

    def shown(self, state: State, guess: Guess) -> dict[str, Any]:
        return guess._asdict()

    def describe(self, puzzle: int, turns: Sequence[Turn], rank: Rank) -> dict[str, Any]:
        level = levels.level_of(puzzle)
        return {
            "level": level,
            "levels": [title for title, _ in levels.LEVELS],
            "moves": levels.LEVELS[level][1],
            "puzzles_in_a_level": levels.PUZZLES_IN_A_LEVEL,
            "meanings": [entry._asdict() for entry in glossary.entries(turns, rank)],
        }


class Texts:
    """States with no goal. A puzzle is one of `states`, from which the player goes on freely."""

    task, guesses = texts.TASK, 5

    def __init__(self, domain: Domain, learner: str, states: Sequence[str] = ()) -> None:
        self.domain, self.learners = domain, tuple(dict.fromkeys([learner, "memory"]))
        self._states = states or _EXAMPLES[domain.record["tokens"]]
        # Nothing that is shorter, in tokens or in characters, needs more padding than this.
        tokens = max(self._states, key=lambda state: len(self._split(state, "")))
        self.largest_request = Request(tokens, "Word, " * 12)

    def puzzle(self, seed: int, number: int) -> tuple[State, None]:
        return self._states[number % len(self._states)], None

    def shown(self, state: str, guess: Guess) -> dict[str, Any]:
        """`difference` has the pieces of the guess that stay, are deleted and are inserted."""
        old, new = self._split(state, guess.state), self._split(guess.state, state)
        space, parts = " " * self._has_words(state + guess.state), []
        for kind, start, end, first, last in differences(old, new):
            if kind != "equal" and start < end:
                parts.append(["del", space.join(old[start:end])])
            if first < last:
                parts.append(["span" if kind == "equal" else "ins", space.join(new[first:last])])
        return {**guess._asdict(), "difference": parts, "space": space}

    def describe(self, puzzle: int, turns: Sequence[Turn], rank: Rank) -> dict[str, Any]:
        return {"states": len(self._states), "meanings": []}

    def _has_words(self, text: str) -> bool:
        return self.domain.record["tokens"] == "words" and " " in text

    def _split(self, state: str, other: str) -> list[str]:
        return state.split() if self._has_words(state + other) else list(state)


World = Blocks | Texts


def read_states(path: Path, domain: Domain) -> list[str]:
    """One on each line that is not blank."""
    states = []
    for number, line in enumerate(re.split(r"\r\n?|\n", files.read_text(path)), start=1):
        try:
            states += [domain.parse_state(line)] if line.strip() else []
        except InputError as error:
            raise InputError(f"{path}:{number}: {error}") from None
    return states
