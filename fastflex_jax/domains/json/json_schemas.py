"""A program's JSON Schema: which states it allows, and what it says of each place in a state.

>>> schema = JsonSchema({"properties": {"fan": {"enum": ["low", "high"], "title": "Blower"}}})
>>> facts = schema.facts({"fan": "low"}).inside("fan", "low")
>>> facts.values, facts.names, schema.allows({"fan": "off"})
(['low', 'high'], ['Blower'], False)
"""

import dataclasses
import datetime as dt
import functools
import json
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastflex_jax.domains.json import states
from fastflex_jax.errors import InputError
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.sessions.utterances import parse_utterance
from fastflex_jax.storage import files

_TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
_TYPE_OF = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
# For each format that is checked, its parser and a value that shows how it is written.
_FORMATS: dict[str, tuple[Any, str]] = {
    "date": (dt.date.fromisoformat, "2000-01-01"),
    "time": (dt.time.fromisoformat, "00:00:00"),
    "date-time": (dt.datetime.fromisoformat, "2000-01-01T00:00:00"),
}
_PLAINEST: dict[str, Any] = {
    "null": None,
    "string": "",
    "boolean": False,
    "integer": 0,
    "number": 0,
    "array": [],
}
# These keywords hold data, in which "$ref" is only a key.
_DATA = ("const", "default", "enum", "examples")
_DEEPEST = 16


class JsonSchema:
    """`content` is a copy of it. The library is imported only when there is a schema."""

    def __init__(self, schema: Any) -> None:
        import jsonschema
        import referencing.jsonschema

        if not isinstance(schema, dict):
            raise InputError(f"the schema must be a JSON object, not {reprlib.repr(schema)}")
        try:
            self.content = json.loads(json.dumps(schema, allow_nan=False))
            kind = jsonschema.validators.validator_for(
                self.content, jsonschema.Draft202012Validator
            )
            kind.check_schema(self.content)
        except jsonschema.SchemaError as error:
            raise InputError(
                f"the schema is not valid at {error.json_path}: {error.message:.300}"
            ) from None
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"the schema is not JSON: {error}") from None
        formats = jsonschema.FormatChecker(())
        for name, (parse, _) in _FORMATS.items():
            formats.checks(name, ValueError)(functools.partial(_parses, parse))
        # A registry with no way to retrieve anything keeps the library off the network.
        self._validator = kind(
            self.content, registry=referencing.Registry(), format_checker=formats
        )
        resource = referencing.jsonschema.DRAFT202012.create_resource(self.content)
        self._resolver = referencing.Registry().resolver_with_root(resource)
        for reference in _references(self.content):
            self.resolved(reference)

    def __reduce__(self) -> tuple[Any, ...]:
        return JsonSchema, (self.content,)

    def allows(self, value: Any, part: Any = None) -> bool:
        """By the whole schema, or by one `part` of it."""
        validator = self._validator if part is None else self._validator.evolve(schema=part)
        try:
            return validator.is_valid(value)
        except RecursionError:
            raise InputError("the schema refers to itself without end") from None

    @functools.cached_property
    def domain(self) -> Domain:
        """JSON, in which a state that breaks this schema is an error."""
        return dataclasses.replace(
            states.JSON, parse_state=self._parse_state, parse_turn=self._parse_turn
        )

    def _parse_state(self, value: Any, name: str = "state") -> Any:
        from jsonschema.exceptions import best_match

        if not self.allows(state := states.parse_state(value, name)):
            error = best_match(self._validator.iter_errors(state))
            raise InputError(
                f"the {name} breaks the schema at {error.json_path}: {error.message:.300}"
            )
        return state

    def _parse_turn(self, state: Any, utterance: Any, target: Any) -> Turn:
        parsed = self._parse_state(state), parse_utterance(utterance)
        return Turn(*parsed, self._parse_state(target, "target"))

    def resolved(self, reference: str) -> Any:
        from referencing.exceptions import Unresolvable

        if not reference.startswith("#"):
            raise InputError(f"the schema's $ref {reference!r:.200} is remote; copy it into $defs")
        try:
            found = self._resolver.lookup(reference).contents
        except (Unresolvable, TypeError, ValueError):
            found = None
        if not isinstance(found, dict | bool):
            raise InputError(f"the schema's $ref {reference!r:.200} leads to no schema")
        return found

    def facts(self, state: Any) -> "Facts":
        return Facts(self, [self.content], state)


def read(path: Path) -> dict[str, Any]:
    try:
        return JsonSchema(files.read_json(path)).content
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


class Facts:
    """What a schema says of one place. It may allow too much, as answers are checked anyway."""

    def __init__(self, schema: JsonSchema, parts: Sequence[Any], value: Any = None) -> None:
        self._schema, self._inside = schema, dict[Any, Facts]()
        # Each way is some parts that hold together, and a value needs only one way.
        self._ways = self._expanded([each for each in parts if isinstance(each, dict)], value, 0)
        self._parts = [part for way in self._ways for part in way]

    def inside(self, step: str | int, value: Any = None) -> "Facts":
        """Of a key or an item. An object's `value` picks among the alternatives of a union."""
        is_shared = isinstance(step, int) and not self._all("prefixItems")
        if isinstance(value, dict) or (key := 0 if is_shared else step) not in self._inside:
            ways = [[each for part in way for each in _parts_at(part, step)] for way in self._ways]
            union = {"anyOf": [{"allOf": way} for way in ways if way]}
            parts = ways[0] if len(ways) == 1 else [union] * bool(union["anyOf"])
            if isinstance(value, dict):
                return Facts(self._schema, parts, value)
            self._inside[key] = Facts(self._schema, parts)
        return self._inside[key]

    @functools.cached_property
    def types(self) -> frozenset[str]:
        """Those of which it takes values other than its listed `values`."""
        ways = (way for way in self._ways if not any("enum" in p or "const" in p for p in way))
        return frozenset().union(*(_TYPES.intersection(*map(_types_of, way)) for way in ways))

    @functools.cached_property
    def values(self) -> list[Any]:
        found = [value for each in self._all("enum") for value in each]
        found += [
            each for name in ("const", "default", "minimum", "maximum") for each in self._all(name)
        ]
        stated = {name for part in self._parts if "type" in part for name in _types_of(part)}
        return [*found, *[True, False] * ("boolean" in stated), *[None] * ("null" in stated)]

    @property
    def names(self) -> list[str]:
        return [*dict.fromkeys([*self._all("title"), *self._all("description")])]

    @property
    def keys(self) -> list[str]:
        return [*dict.fromkeys(key for each in self._all("properties") for key in each)]

    @property
    def formatted(self) -> str | None:
        """A date or a time in the format that it asks for."""
        return next((_FORMATS[each][1] for each in self._all("format") if each in _FORMATS), None)

    def takes(self, value: Any) -> bool:
        name = _TYPE_OF.get(type(value), "array" if isinstance(value, list) else "object")
        is_listed = any(type(each) is type(value) and each == value for each in self.values)
        return is_listed or name in self.types or (name == "integer" and "number" in self.types)

    def example(self, depth: int = 0) -> Any:
        """Its default, or else the plainest value that it may take."""
        if given := self._all("default") or self.values[:1] * (not self.types):
            return given[0]
        if self.keys and depth < 3:
            return {key: self.inside(key).example(depth + 1) for key in self.keys}
        plain = [value for name, value in _PLAINEST.items() if name in self.types]
        plain = [""] if self.types == _TYPES else plain
        return self.formatted or next(iter(self._all("minimum") or plain), {})

    def _all(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self._parts if keyword in part]

    def _expanded(self, parts: Sequence[Any], value: Any, depth: int) -> list[list[Mapping]]:
        ways: list[list[Mapping]] = [[]]
        for part in (each for each in parts if isinstance(each, dict) and depth < _DEEPEST):
            inner = [
                *part.get("allOf", ()),
                *map(self._schema.resolved, filter(None, [part.get("$ref")])),
            ]
            own = [[part, *way] for way in self._expanded(inner, value, depth + 1)]
            if union := [*part.get("anyOf", ()), *part.get("oneOf", ())]:
                fitting = [
                    each
                    for each in union
                    if isinstance(value, dict) and self._schema.allows(value, each)
                ]
                others = [
                    way
                    for each in fitting or union
                    for way in self._expanded([each], value, depth + 1)
                ]
                own = [way + other for way in own for other in others]
            ways = [way + more for way in ways for more in own][:64]
        return ways


def _parts_at(part: Mapping[str, Any], step: str | int) -> list[Any]:
    if isinstance(step, int):
        return [*part.get("prefixItems", ())][step : step + 1] or [part.get("items")] * (
            "items" in part
        )
    found = [
        each
        for pattern, each in part.get("patternProperties", {}).items()
        if re.search(pattern, step)
    ]
    found += [part["properties"][step]] if step in part.get("properties", ()) else []
    return found or [each for each in [part.get("additionalProperties")] if isinstance(each, dict)]


def _types_of(part: Mapping[str, Any]) -> frozenset[str]:
    named = part.get("type", _TYPES)
    found = frozenset([named] if isinstance(named, str) else named)
    return found | {"integer"} if "number" in found else found


def _references(part: Any, is_by_name: bool = False) -> Iterator[str]:
    """The keys of `properties` and its like are names, and not keywords."""
    for key, each in part.items() if isinstance(part, dict) else enumerate(part):
        if (
            not is_by_name
            and key in ("$ref", "$dynamicRef", "$recursiveRef")
            and isinstance(each, str)
        ):
            yield each
        elif isinstance(each, dict | list) and (is_by_name or key not in _DATA):
            holds_names = key in (
                "properties",
                "patternProperties",
                "$defs",
                "definitions",
                "dependentSchemas",
            )
            yield from _references(each, holds_names and not is_by_name)


def _parses(parse: Any, value: Any) -> bool:
    return not isinstance(value, str) or parse(value) is not None
