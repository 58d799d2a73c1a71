"""SCONE's three worlds and WOZ, as sessions of JSON states. A file is a session of conversations.

>>> _scene("1:ry 2:__ 3:g_")
[{'shirt': 'red', 'hat': 'yellow'}, None, {'shirt': 'green', 'hat': None}]
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fastflex_jax.errors import InputError
from fastflex_jax.sessions.domains import SessionFile
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.storage import files

# By split.
SCONE_FILES = {
    "train": "train_sequences.json",
    "validation": "dev_sequences.json",
    "test": "test_sequences.json",
}
WOZ_FILES = {
    "train": "woz_train_en.json",
    "validation": "woz_validate_en.json",
    "test": "woz_test_en.json",
}
_COLOURS = {"b": "blue", "g": "green", "o": "orange", "p": "purple", "r": "red", "y": "yellow"}
_Rows = Iterator[tuple[Any, str, Any]]


def files_of(path: Path, split: str, parse_turn: Callable[..., Turn]) -> list[SessionFile] | None:
    """For a published folder, or for one file of it."""
    for names, rows_of in ((SCONE_FILES, _scone), (WOZ_FILES, _woz)):
        found = {name: path / file for name, file in names.items() if (path / file).is_file()}
        found |= {name: path for name, file in names.items() if path.name == file}
        if found:
            if split != "all" and split not in found:
                raise InputError(f"{path}: there is no {names[split]}, which is the {split} split")
            return [
                SessionFile(name, file, functools.partial(_read, name, file, rows_of, parse_turn))
                for name, file in found.items()
                if split in ("all", name)
            ]
    return None


def _read(
    name: str, path: Path, rows_of: Callable[[Any], _Rows], parse_turn: Callable[..., Turn]
) -> list[Session]:
    try:
        conversations = [
            [parse_turn(*row) for row in rows_of(each)] for each in files.read_json(path)
        ]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: this is not in the published form: {error}") from None
    if not any(conversations):
        raise InputError(f"{path}: the file holds no conversations")
    starts = [0, *itertools.accumulate(map(len, conversations))][:-1]
    return [Session(name, tuple(itertools.chain(*conversations)), conversations=tuple(starts))]


def _scone(interaction: Any) -> _Rows:
    """The three worlds have 7 beakers, 10 places and at most 5 figures."""
    first = interaction["initial_env"]
    world: Any = {7: _alchemy, 10: _scene}.get(len(first.split()), _places)
    states = [
        world(each) for each in (first, *(said["after_env"] for said in interaction["utterances"]))
    ]
    # A few instructions were left blank.
    utterances = (said["instruction"].strip() or "…" for said in interaction["utterances"])
    return zip(states, utterances, states[1:], strict=False)


def _places(world: str) -> list[str]:
    return [place.partition(":")[2] for place in world.split()]


def _alchemy(world: str) -> list[list[str]]:
    colours = {**_COLOURS, "b": "brown"}
    return [[colours[unit] for unit in beaker.strip("_")] for beaker in _places(world)]


def _scene(world: str) -> list[Any]:
    return [
        None if shirt == hat == "_" else {"shirt": _COLOURS.get(shirt), "hat": _COLOURS.get(hat)}
        for shirt, hat in map(tuple, _places(world))
    ]


def _woz(dialogue: Any) -> _Rows:
    state: dict[str, str] = {}
    for turn in dialogue["dialogue"]:
        informed = (each["slots"] for each in turn["belief_state"] if each["act"] == "inform")
        yield state, turn["transcript"].strip() or "…", (state := dict(itertools.chain(*informed)))
