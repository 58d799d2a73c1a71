"""The typed fields of a random program, and the ways to change each."""

import functools
import random
from collections.abc import Callable
from typing import Any

from fastflex_jax.domains.json.simulation import english
from fastflex_jax.domains.json.simulation.calendars import Calendar
from fastflex_jax.domains.json.simulation.language import Idea, Language, Name

Slots = dict[str, Any]
# A verb, its slots, and a function from the old value to the new one and what fills those slots.
Change = tuple[str, str, Callable[[Any, random.Random], tuple[Any, Slots]]]
_KINDS = ["number"] * 3 + ["bool", "choice"] * 2 + ["switch", "text", "code"]
_SIGNS = ("increase", 1), ("decrease", -1)


def names(rng: random.Random, language: Language, count: int) -> list[str]:
    """Some share a word, or differ only by a number."""
    style, shared = rng.random(), [language.noun() for _ in range(3)]
    kinds = [
        rng.choice(english.ADJECTIVES) if language.is_english else language.word() for _ in range(4)
    ]

    def name(number: int) -> str:
        if style < 0.04:
            return f"{shared[0]}{' ' * (style < 0.03)}{number + 1}"
        if style < 0.45 or rng.random() < 0.45:
            return language.noun()
        first = rng.choice(kinds) if rng.random() < 0.4 else language.noun()
        return language.joined(first, rng.choice(shared) if rng.random() < 0.5 else language.noun())

    case: Any = rng.choice([str] * 7 + [str.title, str.capitalize, lambda n: n.replace(" ", "_")])
    return list(dict.fromkeys(case(name(number)) for number in range(count + 3)))[:count]


class Field:
    """A "counter" is a number that commands only add to and take from. A "check" marks a task."""

    def __init__(self, rng: random.Random, language: Language, name: str, kind: str | None) -> None:
        self.name, self._rng, self._language = name, rng, language
        self._is_counter = kind == "counter"
        kind = kind or rng.choice(_KINDS + ["date", "time"] * language.is_english)
        self.kind = "number" if self._is_counter else kind
        self._top = rng.choice([6, 10, 30, 100, 100, 100, 1000])
        self._unit, self._bottom = rng.choice([1] * 8 + [5, 0.5, 50]), rng.choice([0, 0, 1])
        # How often a user asks for an end of its range, and what they may say after a number.
        self._extremes = rng.choice([0, 0, 0, 0.3, 0.6])
        self._suffixes = rng.choice(
            [[""], [""], ["", "%"], ["%", "%", f" {language.small_word('%')}"]]
        )
        # Whether its users say its values in words that the state does not spell.
        self._is_translated = not language.is_english and rng.random() < 0.3
        self._calendar: Calendar | None = None
        self.values: list[Any] = [True, False]
        if self.kind == "switch":
            self.values = ["on", "off"] if language.is_english else names(rng, language, 2)
        elif self.kind in ("date", "time"):
            self._calendar = Calendar(rng, self.kind == "date")
            self.values = [self._calendar.value(rng) for _ in range(30)]
        elif self.kind == "code":
            form = rng.choice(["{:02}:{:02}", "{}.{}", "{}.{}", "2031-{:02}-{:02}", "A{}-{}"])
            self.values = [form.format(rng.randint(1, 12), rng.randint(1, 28)) for _ in range(60)]
        elif self.kind not in ("bool", "check"):
            self.values = names(rng, language, rng.randint(3, 6) if self.kind == "choice" else 40)

    def value(self, rng: random.Random) -> Any:
        if self.kind == "number":
            return rng.randint(1, self._top) * self._unit
        return rng.choice(self.values)

    def said(self, old: Any, rng: random.Random) -> tuple[Any, Slots]:
        """A new value, and the slot that says it."""
        if self._calendar:
            return self._calendar.said(old, rng)
        if self.kind == "number" and rng.random() < self._extremes:
            end = rng.choice(["top", "bottom"])
            idea = Idea(end, rng.choice(english.PHRASES[end]), "level")
            return (self._top if end == "top" else self._bottom) * self._unit, {"v": idea}
        value = self.value(rng)
        if self.kind in ("choice", "switch"):
            return value, {"v": Idea(value, value) if self._is_translated else Name(value)}
        suffix = rng.choice(self._suffixes) if self.kind == "number" else ""
        return value, {"v": f"{value:g}{suffix}" if suffix else value}

    def changes(self) -> list[Change]:
        rng, setting = self._rng, [("set", "v", self.said)]
        if self._calendar:
            return self._calendar.changes()
        if self.kind == "switch" and not self._language.is_english and rng.random() < 0.5:
            return [*setting]
        if self.kind == "check":
            return [_constant("tick", True), *[_constant("untick", False)] * (rng.random() < 0.7)]
        if self.kind in ("bool", "switch"):
            found = [_constant("on", self.values[0]), _constant("off", self.values[1])]
            toggle: Change = "toggle", "", lambda old, _: (not old, {})
            return found + [toggle] * (self.kind == "bool" and rng.random() < 0.1)
        if self.kind == "choice" and rng.random() < 0.3:  # Nobody says these codes.
            return [_constant(f"make {value}", value) for value in self.values[:3]]
        return self._calculations() or [*setting] if self.kind == "number" else [*setting]

    def _calculations(self) -> list[Change]:
        rng, step = self._rng, self._rng.choice([1, 1, 1, 2, 5, 10])
        shifts = [(verb, "n", functools.partial(self._shifted, sign)) for verb, sign in _SIGNS]
        steps = [_linear("up", 1, step), _linear("down", 1, -step)]
        if self._is_counter:
            return rng.choice([[*shifts], [*shifts], [*shifts, *steps], steps])
        chances: list[Any] = [
            (0.8, [("set", "v", self.said)]),
            (0.4, shifts),
            (0.25, steps),
            (0.15, [_constant("preset", rng.choice([0, self._top]) * self._unit)]),
            (0.08, [_linear("double", 2, 0), _linear("halve", 0.5, 0)]),
            (0.04, [_linear("triple", 3, 0), _linear("negate", -1, 0)]),
            (0.04, [(verb, "n", functools.partial(_by_percent, sign)) for verb, sign in _SIGNS]),
        ]
        return [each for chance, some in chances if rng.random() < chance for each in some]

    def _shifted(self, sign: int, old: Any, rng: random.Random) -> tuple[Any, Slots]:
        amount = rng.randint(1, min(self._top, 30) // 2 + 2)
        return old + sign * amount, {"n": amount}


def _constant(verb: str, value: Any) -> Change:
    return verb, "", lambda old, rng: (value, {})


def _linear(verb: str, factor: float, step: int) -> Change:
    return verb, "", lambda old, rng: (_typed_like(old, old * factor + step), {})


def _by_percent(sign: int, old: Any, rng: random.Random) -> tuple[Any, Slots]:
    share = rng.choice([10, 20, 25, 50])
    return _typed_like(old, old * (1 + sign * share / 100)), {"n": f"{share}%"}


def _typed_like(old: Any, new: float) -> Any:
    new = round(new, 8)
    return type(old)(new) if new % 1 == 0 else new
