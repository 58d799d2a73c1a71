"""One file as sessions: one for each speaker that it names, or else one for the whole file."""

import collections
import dataclasses
import math
import os
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax.errors import InputError
from fastflex_jax.sessions.domains import LIVE_RANK, Domain
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.storage import files, tables

_TABLE_SUFFIXES = (".txt", ".tsv", ".csv", *tables.JSON_SUFFIXES)
_PEOPLE = ("speaker", "user", "participant", "worker", "subject")
_PERSON_FIELDS = tuple(f"{name}{ending}" for name in _PEOPLE for ending in ("", "_id"))
_SPEAKER_FIELDS = (*_PERSON_FIELDS, "session", "session_id")
_CONVERSATION_FIELDS = ("conversation", "conversation_id")
OPTIONAL_FIELDS = (*_SPEAKER_FIELDS, "turn", *_CONVERSATION_FIELDS, "rejected")
_FEWEST_SUSPICIOUS_TURNS = 8
# What fastflex and pandas write beside the turns.
_EXPECTED = {"turn", "predicted", "correct", "candidates", "puzzle", "goal", "index", LIVE_RANK}
_EXPECTED |= {"confidence", "copy_weights", "copy_diverged", "copy_losses", "copy_correct"}
_EXPECTED |= {*_CONVERSATION_FIELDS, "rejected", "expressible", "position", "given_state"}
_YES, _NO = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0", "", "none")


class _Row(NamedTuple):
    turn: Turn
    conversation: str
    is_rejected: bool


def suffixes(domain: Domain) -> tuple[str, ...]:
    return (*domain.log_readers, *_TABLE_SUFFIXES)


def read_file(path: Path, name: str, domain: Domain, max_turns: int) -> list[Session]:
    """Reads and checks a whole file. A lone session gets `name`."""
    if path.suffix.lower() not in suffixes(domain):
        raise InputError(f"{path}: a session file must end in {', '.join(suffixes(domain))}")
    read_log = domain.log_readers.get(path.suffix.lower())
    schema = dataclasses.replace(domain.schema, optional=OPTIONAL_FIELDS)
    read: dict[str, list[_Row]] = collections.defaultdict(list)
    numbers: dict[str, list[tuple[Any, Any]]] = collections.defaultdict(list)
    ignored: dict[str, int | str] = {}
    people: dict[str, str] = {}
    ranks, skipped, nameless = [], [], None
    for line, fields in read_log(path) if read_log else tables.read_records(path, schema):
        if fields is None:
            what = "a logger error" if read_log else "a title line"
            skipped.append(f"{as_text(path.name)}:{line}: skipped {what}")
            continue
        try:
            if len(session := read[speaker := speaker_of(fields)]) == max_turns:
                raise InputError(f"the session is over the limit of {max_turns:,} turns")
            turn = domain.parse_turn(*(fields[field] for field in Turn._fields))
            session.append(
                _Row(turn, speaker_of(fields, _CONVERSATION_FIELDS), _is_rejected(fields))
            )
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        people[speaker] = people.get(speaker) or speaker_of(fields, _PERSON_FIELDS)
        numbers[speaker].append((fields.get("turn"), line))
        nameless = nameless or (not speaker and line)
        ranks.append(fields.get(LIVE_RANK))
        ignored |= {field: line for field in _ignored(fields) if field not in ignored}
    if not read:
        raise InputError(f"{path}:1: the file holds no turns (state, utterance, target)")
    if nameless and len(read) > 1:
        raise InputError(f"{path}:{nameless}: this row names no speaker, and other rows do")
    _require_one_spelling(path, list(read))
    _warn_of_odd_turns(path, [row.turn for rows in read.values() for row in rows])
    read = {name: _in_order(path, turns, numbers[name]) for name, turns in read.items()}
    if ignored:
        listed = ", ".join(map(repr, ignored))
        files.warn(f"{path}:{next(iter(ignored.values()))}: ignored the column {listed:.200}")
    live_ranks: Any = None if None in ranks else tuple(ranks)
    return [
        Session(
            as_text(speaker if len(read) > 1 else name),
            tuple(row.turn for row in rows if not row.is_rejected),
            live_ranks,
            tuple(skipped) * (number == 0),
            speaker=people[speaker] or None,
            **_context_of(path, rows),
        )
        for number, (speaker, rows) in enumerate(read.items())
    ]


def _context_of(path: Path, rows: Sequence[_Row]) -> dict[str, Any]:
    """A row that names no conversation goes on with the last one."""
    starts, rejected, turns, last = [], [], 0, ""
    for turn, conversation, is_rejected in rows:
        opens = conversation not in ("", last)
        if is_rejected:
            rejected.append((turns, turn, opens))
        else:
            starts += [turns] * opens
            turns, last = turns + 1, conversation or last
    if not turns:
        raise InputError(
            f"{path}: every row of a session is rejected, so it has no turn to predict"
        )
    return {
        "conversations": tuple(starts),
        "rejected": tuple(rejected),
    }


def _is_rejected(fields: Mapping[str, Any]) -> bool:
    if (cell := str(fields.get("rejected")).strip().lower()) not in (*_YES, *_NO):
        raise InputError(f"rejected must be true or false, not {fields['rejected']!r:.40}")
    return cell in _YES


def speaker_of(fields: Mapping[str, Any], columns: Sequence[str] = _SPEAKER_FIELDS) -> str:
    """Its columns that name a person or a session, joined by slashes."""
    values = (fields[name] for name in columns if name in fields)
    return "/".join(text for v in values if v is not None and (text := str(v).strip()))


def as_text(name: str) -> str:
    """A file's name need not be valid text, but the results that quote it must be."""
    try:
        return os.fsencode(name).decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return name.encode(errors="backslashreplace").decode()


def _require_one_spelling(path: Path, speakers: Sequence[str]) -> None:
    first: dict[str, str] = {}
    for name in speakers:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        if (other := first.setdefault(plain, name)) != name:
            raise InputError(
                f"{path}: {other!a:.60} and {name!a:.60} may be one speaker; spell them alike, or "
                "give them different names"
            )


def _warn_of_odd_turns(path: Path, turns: Sequence[Turn]) -> None:
    states, _, targets = map(set, zip(*turns, strict=True))
    if len(states) >= _FEWEST_SUSPICIOUS_TURNS and len(targets) == 1:
        files.warn(
            f"{path}: every target is the same, {turns[0].target!r:.60}; check that the columns "
            "are state, utterance and target"
        )
    if spaced := [s for s in states | targets if isinstance(s, str) and s != s.strip(" ")]:
        files.warn(f"{path}: kept the spaces at the ends of states such as {min(spaced)!r:.60}")


def _in_order(path: Path, turns: list[_Row], numbers: Sequence[tuple[Any, Any]]) -> list[_Row]:
    """By their `turn` column, if they have one. `numbers` has its cell, and the line, for each."""
    if all(number in (None, "") for number, _ in numbers):
        return turns
    places = []
    for number, line in numbers:
        try:
            places.append(place := float(number))
        except (TypeError, ValueError):
            place = math.nan
        if not math.isfinite(place):
            raise InputError(f"{path}:{line}: the turn must be a number, not {number!r:.40}")
    if places != sorted(places) and len(set(places)) < len(places):
        twice = collections.Counter(places).most_common(1)[0][0]
        raise InputError(
            f"{path}: one speaker has turn {twice:g} twice, so the order is unclear; number each "
            "speaker's turns once, or add a session column"
        )
    return [turn for _, turn in sorted(zip(places, turns, strict=True), key=lambda pair: pair[0])]


def _ignored(fields: Mapping[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        is_known = name in _EXPECTED or name in Turn._fields or name in _SPEAKER_FIELDS
        if not (is_known or value in ("", None) or name.startswith("Unnamed: ")):
            yield name
