"""Configuration as JSON, in a form that stays the same from one release to the next.

Models, runs and journal entries are named by digests of their configuration. If a new field
changed those digests, what users had stored would no longer be recognised.
"""

import dataclasses
import hashlib
import json
import operator
from collections.abc import Collection
from typing import Any


def stored_fields(config: Any, always: Collection[str]) -> dict[str, Any]:
    """A dataclass's fields. Those outside `always` are left out while they have their defaults."""
    values = {field: getattr(config, field.name) for field in dataclasses.fields(config)}
    return {f.name: v for f, v in values.items() if f.name in always or v != f.default}


def describe(config: Any) -> Any:
    """Like `dataclasses.asdict`, but a part that has a `describe` method describes itself."""
    if hasattr(config, "describe"):
        return config.describe()
    if dataclasses.is_dataclass(config):
        return {f.name: describe(getattr(config, f.name)) for f in dataclasses.fields(config)}
    return type(config)(map(describe, config)) if type(config) in (list, tuple) else config


def digest(value: Any, *, sort_keys: bool = False) -> str:
    """A short name for anything that JSON can hold, and for NumPy's integers."""
    text = json.dumps(value, sort_keys=sort_keys, default=operator.index)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
