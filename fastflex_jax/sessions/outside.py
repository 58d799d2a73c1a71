"""Learners from outside: a user's own class, and another system's finished outputs."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fastflex_jax.engine.learners import Prediction, ReplayingLearner
from fastflex_jax.errors import InputError
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Guess, Meaning, Request, Session, State, Turn
from fastflex_jax.storage import files, tables
from fastflex_jax.storage.schemas import Schema

_NAMES = ("predicted", "prediction")


class OutsideLearner(ReplayingLearner):
    """Wraps any object with `predict(state, utterance)` and `learn(state, utterance, target)`."""

    def __init__(self, domain: Domain, learner: Any) -> None:
        if missing := [n for n in ("predict", "learn") if not callable(getattr(learner, n, None))]:
            raise InputError(f"a learner needs a method {missing[0]}, and {learner!r:.60} has none")
        self._domain, self._learner = domain, learner

    def predict(self, request: Request) -> Prediction:
        return as_prediction(self._domain, self._learner.predict(*request))

    def learn(self, request: Request, target: State) -> None:
        self._learner.learn(*request, target)

    def rank(self, request: Request, limit: int) -> list[Guess]:
        return [] if (state := self.predict(request).output) is None else [Guess(state, 1.0)]

    def meanings(self) -> dict[str, Meaning]:
        return {}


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
    rows = _rows(domain, path)
    places = [(session, n) for session in sessions for n in range(len(session.turns))]
    if len(rows) != len(places):
        raise InputError(f"{path}: {len(rows):,} predictions for {len(places):,} turns")
    by_name = {session.name: session for session in sessions}
    found: dict[str, dict[int, Prediction]] = {name: {} for name in by_name}
    for (line, fields), (session, _) in zip(rows, places, strict=True):
        try:
            given = (fields.get(column) for column in ("speaker", "session"))
            name = "/".join(str(part) for part in given if part not in (None, ""))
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


def _rows(domain: Domain, path: Path) -> list[tuple[Any, Mapping[str, Any]]]:
    text, optional = files.read_text(path), ("session", "speaker", "turn", *Turn._fields)
    schema = Schema(tuple((name,) for name in _NAMES), domain.count_states, optional)
    if any(name in text[:4096].lower() for name in _NAMES) or text.lstrip().startswith("{"):
        return [(n, row) for n, row in tables.read_records(path, schema, text) if row is not None]
    outputs: Any = text.rstrip("\n").split("\n")
    if path.suffix.lower() == ".json":
        with contextlib.suppress(ValueError, RecursionError):
            outputs = list(json.loads(text))
    outputs = (each.strip('"') if isinstance(each, str) else each for each in outputs)
    return [(n, {_NAMES[0]: output}) for n, output in enumerate(outputs, start=1)]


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
