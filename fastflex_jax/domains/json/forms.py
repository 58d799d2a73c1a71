"""Schema-Guided Dialogue and SLURP, as sessions in which people fill in forms.

>>> _slots("wake me at [time : five am] [date : today]")
[('time', 'five am'), ('date', 'today')]
"""

import collections
import functools
import json
import lzma
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastflex_jax.errors import InputError
from fastflex_jax.sessions.domains import SessionFile
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.storage import files

# By split, a folder and the numbers of its files whose dialogues are about one service.
_SGD = {
    "train": ("train", [n for n in range(1, 44) if n != 37]),
    "validation": ("dev", range(1, 8)),
    "test": ("test", range(1, 12)),
}
SGD_FILES = {
    split: (f"{folder}/schema.json", *(f"{folder}/dialogues_{n:03}.json" for n in numbers))
    for split, (folder, numbers) in _SGD.items()
}
SLURP_FILES = {"validation": ("devel.jsonl",), "test": ("test.jsonl",)}
# Of each session of the validation and test data.
_TURNS = 100
_Conversation = list[tuple[Any, str, Any]]
_Reader = Callable[[Sequence[Path], int | None], Mapping[str, list[_Conversation]]]


def files_of(path: Path, split: str, parse_turn: Callable[..., Turn]) -> list[SessionFile] | None:
    """For a published folder. The split "all" is validation and test, which share a protocol."""
    for names, reader in ((SGD_FILES, _sgd), (SLURP_FILES, _slurp)):
        if _stored(path / names["validation"][0]).is_file():
            if split not in (*names, "all"):
                raise InputError(f"{path}: this data set has no {split} split")
            found = []
            for name in ("validation", "test") if split == "all" else (split,):
                paths = [path / file for file in names[name]]
                prefix, turns = f"{name}/" * (split == "all"), None if name == "train" else _TURNS
                read = functools.partial(_sessions, reader, paths, turns, prefix, parse_turn)
                found.append(SessionFile(name, _stored(paths[0]), read))
            return found
    return None


def sgd_schema(path: Path, split: str) -> dict[str, Any]:
    """One alternative for each service. A user may also say that any value will do."""

    def field(slot: Any) -> dict[str, Any]:
        values = [*slot["possible_values"], "dontcare", None]
        allowed = {"enum": values} if slot["is_categorical"] else {"type": ["string", "null"]}
        return {**allowed, "description": slot["description"]}

    services = [
        {name: field(slot) for name, slot in _taken_slots(service).items()}
        for each in (("validation", "test") if split == "all" else (split,))
        for service in json.loads(content(path / SGD_FILES[each][0]))
    ]
    forms = (
        {"required": [*each], "maxProperties": len(each), "properties": each} for each in services
    )
    return {"anyOf": list(forms)}


def content(path: Path) -> bytes:
    """A file may have been compressed with xz, to save room."""
    data = files.read_bytes(stored := _stored(path))
    try:
        return data if stored == path else lzma.decompress(data)
    except lzma.LZMAError as error:
        raise InputError(f"{stored}: damaged: {error}") from None


def _stored(path: Path) -> Path:
    return packed if (packed := path.with_name(f"{path.name}.xz")).is_file() else path


def _sessions(
    reader: _Reader,
    paths: Sequence[Path],
    most: int | None,
    prefix: str,
    parse_turn: Callable[..., Turn],
) -> list[Session]:
    try:
        found = reader(paths, most)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{paths[0].parent}: not in the published form: {error!r}") from None
    sessions = []
    for name, conversations in found.items():
        rows = [(n == 0, row) for each in conversations for n, row in enumerate(each)][:most]
        turns = tuple(parse_turn(*row) for _, row in rows)
        starts = tuple(n for n, (opens, _) in enumerate(rows) if opens)
        sessions.append(Session(prefix + name, turns, conversations=starts))
    return sessions


def _sgd(paths: Sequence[Path], most: int | None) -> dict[str, list[_Conversation]]:
    schemas = {each["service_name"]: each for each in json.loads(content(paths[0]))}
    found = collections.defaultdict(list)
    for path in paths[1:]:
        for dialogue in json.loads(content(path)):
            service, *others = dialogue["services"]
            if not others:
                found[service].append(list(_dialogue(dialogue, schemas[service])))
    return found


def _taken_slots(schema: Any) -> dict[str, Any]:
    """Those that some intent takes."""
    taken = {s for i in schema["intents"] for s in (*i["required_slots"], *i["optional_slots"])}
    return {slot["name"]: slot for slot in schema["slots"] if slot["name"] in taken}


def _dialogue(dialogue: Any, schema: Any) -> Iterator[tuple[Any, str, Any]]:
    """Only the user's turns are read."""
    state = dict.fromkeys(slots := _taken_slots(schema))
    for turn in (turn for turn in dialogue["turns"] if turn["speaker"] == "USER"):
        target = dict(state)
        for action in (action for frame in turn["frames"] for action in frame["actions"]):
            if action["act"] == "INFORM" and (slot := slots.get(action["slot"])):
                values = action["canonical_values" if slot["is_categorical"] else "values"]
                target[slot["name"]] = values[0]
        yield state, turn["utterance"], (state := target)


def _slurp(paths: Sequence[Path], most: int | None) -> dict[str, list[_Conversation]]:
    """A session is a scenario, without the rows that give a slot twice."""
    scenarios = collections.defaultdict(list)
    for row in map(json.loads, filter(bytes.strip, content(paths[0]).splitlines())):
        if len(filled := dict(slots := _slots(row["sentence_annotation"]))) == len(slots):
            scenarios[row["scenario"]].append((row["sentence"], filled))
    found = {}
    for name, rows in scenarios.items():
        empty = dict.fromkeys(sorted({slot for _, filled in rows[:most] for slot in filled}))
        found[name] = [[(empty, said, empty | filled)] for said, filled in rows[:most]]
    return found


def _slots(annotation: str) -> list[tuple[str, str]]:
    return re.findall(r"\[(\w+) : ([^\]]+)\]", annotation)
