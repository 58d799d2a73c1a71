"""Learners from outside: a user's own class, and another system's finished outputs."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fastflex_jax.engine.learners import Prediction, ReplayingLearner
from fastflex_jax.errors import InputError
from fastflex_jax.sessions import session_files
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Guess, Meaning, Request, Session, State, Turn
from fastflex_jax.storage import files, tables
from fastflex_jax.storage.rows import QUOTED
from fastflex_jax.storage.schemas import Schema

_NAMES = ("predicted", "prediction")


class OutsideLearner(ReplayingLearner):
    """Wraps any object with `predict(state, utterance)` and `learn(state, utterance, target)`."""

    def __init__(self, domain: Domain, learner: Any) -> None:
        if missing := [n for n in ("predict", "learn") if not callable(getattr(learner, n, None))]:
            raise InputError(f"a learner needs a method {missing[0]}, and {learner!r:.60} has none")
        self._domain, self._learner = domain, learner

    def predict(self, request: Request) -> Prediction:
        return as_prediction(
            self._domain,
            self._learner.predict(self._domain.exported(request.state), request.utterance),
        )

    def learn(self, request: Request, target: State) -> None:
        exported = self._domain.exported
        self._learner.learn(exported(request.state), request.utterance, exported(target))

    def rank(self, request: Request, limit: int) -> list[Guess]:
        return [] if (state := self.predict(request).output) is None else [Guess(state, 1.0)]

    def meanings(self) -> dict[str, Meaning]:
        return {}

    def copy(self) -> None:
        """A user's learner may hold a whole language model, which is too large to copy."""


def as_prediction(domain: Domain, output: Any) -> Prediction:
    """A state in any spelling. Anything else is recorded as text, and counts as wrong."""
    with contextlib.suppress(InputError):
        return Prediction(
            domain.parse_state(output.tolist() if hasattr(output, "tolist") else output)
        )
    return Prediction(None, details=None if output is None else {"output": str(output)[:200]})


def read_predictions(
    domain: Domain, path: Path, sessions: Sequence[Session]
) -> list[list[Prediction]]:
    """One for each turn. Rows are in order, unless they name their session or turn."""
    places = [(session, n) for session in sessions for n in range(len(session.turns))]
    rows = _rows(domain, path, len(places))
    if len(rows) != len(places):
        raise InputError(f"{path}: {len(rows):,} predictions for {len(places):,} turns")
    by_name = {session.name: session for session in sessions}
    found: dict[str, dict[int, Prediction]] = {name: {} for name in by_name}
    for (line, fields), (session, _) in zip(rows, places, strict=True):
        try:
            name = session_files.speaker_of(fields)
            if name and len(sessions) > 1:
                if name not in by_name:
                    raise InputError(f"there is no session named {name!r:.60}")
                session = by_name[name]
            index = _turn_index(domain, fields, session, found[session.name])
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        output = next(fields[name] for name in _NAMES if name in fields)
        found[session.name][index] = as_prediction(domain, output)
    return [[found[name][n] for n in range(len(s.turns))] for name, s in by_name.items()]


def _rows(domain: Domain, path: Path, turns: int) -> list[tuple[Any, Mapping[str, Any]]]:
    """Records with a `predicted` field, or else each line as one output, as it stands."""
    text, suffix = files.read_text(path, mixed_endings=True), path.suffix.lower()
    schema = dataclasses.replace(
        domain.schema,
        layouts=tuple((name,) for name in _NAMES),
        optional=(*session_files.OPTIONAL_FIELDS, *Turn._fields),
    )
    lines = _lines(text, turns)

    def is_record(item: Any) -> bool:
        """In the json task an object may also be a state."""
        return _is_record(item, schema) if domain.task == "json" else isinstance(item, dict)

    if suffix == ".json" and isinstance(listed := _json(text), list):
        lines, has_records = listed, any(is_record(item) for item in listed)
    elif suffix in tables.JSON_SUFFIXES:
        has_records = any(
            is_record(_json(line) or {}) for line in lines if line.lstrip()[:1] == "{"
        )
        lines = [line if _json(line) is None else _json(line) for line in lines]
    else:
        is_table = suffix in (".csv", ".tsv")
        first = _json(lines[0]) if lines else None
        has_records = _is_record(first, schema)
        has_records |= (is_table or len(lines) != turns) and tables.has_header(path, text, schema)
        if is_table:
            lines = [s[1:-1].replace('""', '"') if re.fullmatch(QUOTED, s) else s for s in lines]
    if has_records:
        return [(n, row) for n, row in tables.read_records(path, schema, text) if row is not None]
    return [(n, {_NAMES[0]: output}) for n, output in enumerate(lines, start=1)]


def _is_record(item: Any, schema: Schema) -> bool:
    return isinstance(item, dict) and not schema.missing([*map(schema.name, item)])


def _lines(text: str, turns: int) -> list[Any]:
    """An empty line is an output, unless there are too many lines with it."""
    lines = re.split(r"\r\n?|\n", re.sub(r"(\r\n?|\n)\Z", "", text))
    filled = [line for line in lines if line.strip()]
    if len(filled) == turns:
        return filled
    return lines if any(lines[turns:]) else lines[:turns]


def _json(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def _turn_index(
    domain: Domain, fields: Mapping[str, Any], session: Session, taken: Mapping[int, Any]
) -> int:
    """Whatever else the row says about its turn must agree with the session."""
    number = re.sub(r"\.0*$", "", str(fields.get("turn", len(taken) + 1)))
    if not (number.isdecimal() and 1 <= int(number) <= len(session.turns)):
        raise InputError(f"{session.name} has no turn {number:.20}; turns count from 1")
    if (index := int(number) - 1) in taken:
        raise InputError(f"turn {number} of {session.name} has a prediction already")
    turn = session.turns[index]
    if domain.parse_turn(*(fields.get(*pair) for pair in turn._asdict().items())) != turn:
        raise InputError(f"this row is not about turn {number} of {session.name}")
    return index
