"""Traits and memories as JSON, where a list is a tuple and an object's key names its type."""

from collections.abc import Callable, Mapping
from typing import Any

from fastflex_jax.learners.edits import memory, routines, text_trees, trees

RECORDS: dict[str, Callable[..., Any]] = {
    record.__name__: record
    for record in (
        *(memory.Memory, memory.Value, memory.Template, routines.Routine, routines.Usage),
        *(trees.Leaf, trees.Group, trees.Layout, trees.Change, text_trees.Style),
    )
}


def to_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {"dict": [[to_json(key), to_json(each)] for key, each in value.items()]}
    if isinstance(value, memory.Memory) and value.copied is None:
        return {"Memory": list(map(to_json, value[:-1]))}  # Only version 1 has that last field.
    if type(value) in RECORDS.values():
        return {type(value).__name__: list(map(to_json, value))}
    return list(map(to_json, value)) if isinstance(value, tuple | list) else value


def from_json(stored: Any, records: Mapping[str, Callable[..., Any]] = RECORDS) -> Any:
    if isinstance(stored, list):
        return tuple(from_json(each, records) for each in stored)
    if not isinstance(stored, dict):
        return stored
    ((name, items),) = stored.items()
    return (
        dict(from_json(items, records))
        if name == "dict"
        else records[name](*from_json(items, records))
    )
