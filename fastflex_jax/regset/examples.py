"""A row of RegSet, and its labels."""

import hashlib
import json
import operator
import re
from collections.abc import Iterable
from typing import NamedTuple

SPLITS = ("train", "dev", "test")
_LABELS = {
    "true": True,
    "1": True,
    "np.true_": True,
    "false": False,
    "0": False,
    "np.false_": False,
}
_NUMBER = re.compile(r"([01])[.,]0*(e[+-]0+)?")  # As NumPy and spreadsheets write 1 and 0.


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
    if (label := _LABELS.get(text := str(value).strip().lower())) is not None:
        return label
    return _LABELS[number[1]] if (number := _NUMBER.fullmatch(text)) else None


def digest(rows: Iterable[object]) -> str:
    """Names a list of examples or outputs in a run's configuration."""
    text = json.dumps(list(rows), default=operator.index)  # A plan may hold NumPy's integers.
    return hashlib.sha256(text.encode()).hexdigest()[:16]
