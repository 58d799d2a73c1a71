"""A row of RegSet, and its labels."""

import hashlib
import json
import operator
from collections.abc import Iterable
from typing import NamedTuple

SPLITS = ("train", "dev", "test")
_LABELS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


class Example(NamedTuple):
    regex: str
    string: str
    answer: bool

    @property
    def context(self) -> str:
        """What a model reads."""
        return f"{self.regex} {self.string}"

    def row(self) -> dict[str, str]:
        """As the published files have it."""
        return {"context": self.context, "answer": str(self.answer)}


def parse_label(value: object) -> bool | None:
    """True or False in any case, or 1 or 0. Anything else gives None."""
    return _LABELS.get(str(value).strip().lower())


def digest(rows: Iterable[object]) -> str:
    """Names a list of examples or outputs in a run's configuration."""
    text = json.dumps(list(rows), default=operator.index)  # A plan may hold NumPy's integers.
    return hashlib.sha256(text.encode()).hexdigest()[:16]
