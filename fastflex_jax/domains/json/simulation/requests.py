"""Simulated people who fill in a form, in whole sentences and in many ways."""

import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fastflex_jax.domains.json.simulation import english
from fastflex_jax.domains.json.simulation.language import Language
from fastflex_jax.sessions.turns import Opening, Request


class _Field(NamedTuple):
    """`leads` may come before its value. `written` is how the form holds what was said."""

    name: str
    leads: list[str]
    value: Callable[[], str]
    written: Callable[[str], Any] = str


def _zipf(rng: random.Random, items: list[Any]) -> Any:
    return items[int(len(items) ** rng.random() ** 1.2 + rng.random()) % len(items) - 1]


def _english_fields(rng: random.Random, language: Language) -> list[_Field]:
    one, hours = rng.choice, english.NUMBERS[1:13]

    def date() -> str:
        day, month, nth = one(english.DAYS), one(english.MONTHS), one(english.ORDINALS)
        near = one(
            [
                "today",
                "tomorrow",
                "tonight",
                "yesterday",
                "this week",
                "next week",
                "this weekend",
                "next month",
            ]
        )
        return one(
            [
                near,
                near,
                near,
                day,
                day,
                f"next {day}",
                f"this {day}",
                f"{month} {nth}",
                f"{nth} of {month}",
            ]
        )

    def time() -> str:
        hour, half = one([one(hours), one(hours), str(rng.randint(1, 12))]), one(["am", "pm"])
        return one(
            [
                f"{hour} {half}",
                f"{hour} {half}",
                f"{hour} thirty {half}",
                f"{hour} o'clock",
                "noon",
                f"{hour} minutes",
                f"{hour} hours",
            ]
        )

    def name() -> str:
        return " ".join(language.word() for _ in range(one([1, 1, 2]))).title()

    return [
        _Field(one(["date", "day", "due_date"]), ["", "", "on", "for"], date),
        _Field(one(["time", "start_time"]), ["at", "at", "for", "by"], time),
        _Field(
            one(["person", "contact", "guest_name"]),
            ["with", "to", "from", "for"],
            lambda: one([one(english.PEOPLE), name()]),
        ),
        _Field(one(["place", "city", "location"]), ["in", "in", "to", "near", "at"], name),
    ]


def examples(rng: random.Random) -> Iterator[tuple[Request, Any]]:
    language = Language(rng)
    common = [language.noun() for _ in range(rng.choice([30, 100, 300]))]
    small = english.SMALL_WORDS if language.is_english else common[:8]

    def words(counts: list[int]) -> str:
        return language.joined(*(language.noun() for _ in range(rng.choice(counts))))

    def field() -> _Field:
        lengths, novelty = (
            rng.choice([[1], [1, 1, 2], [1, 2, 2, 3], [2, 3, 4, 6]]),
            rng.choice([0, 0.1, 0.4, 0.9]),
        )
        pool = [words(lengths) for _ in range(rng.choice([3, 6, 20]))]
        # Some values are words that are filler in other turns.
        pool += rng.sample(common[:30], rng.choice([0, 0, 2, 4]))
        rng.shuffle(pool)
        leads = [
            rng.choice(["", rng.choice(small), language.noun()]) for _ in range(rng.randint(1, 4))
        ]
        codes = {value: rng.choice([language.word(), True, False]) for value in pool}
        written: Any = codes.get if not novelty and rng.random() < 0.3 else str
        return _Field(
            language.noun(),
            leads,
            lambda: words(lengths) if rng.random() < novelty else _zipf(rng, pool),
            written,
        )

    fields = [field() for _ in range(rng.choice([2, 3, 5, 8, 8, 12]))]
    fields += [
        each
        for each in _english_fields(rng, language)
        if language.is_english and rng.random() < 0.6
    ]
    fields = rng.sample(fields := [*{each.name: each for each in fields}.values()], len(fields))
    carriers = [phrase for _ in range(4) for phrase in language.phrases("request", "c")]
    intents = [
        (
            language.joined(*rng.sample(common[:20], rng.randint(0, 2))),
            [_zipf(rng, fields) for _ in range(4)],
        )
        for _ in range(rng.choice([2, 3, 5, 8, 12, 20]))
    ]
    empty = dict.fromkeys(sorted(each.name for each in fields)) if rng.random() < 0.8 else {}
    state, goes_on, noise = empty, rng.choice([0, 0, 0.7]), rng.choice([0, 0.05, 0.15, 0.25])
    counts = rng.choice([[0, 0, 1, 1, 1, 2], [0, 1, 1, 2, 2, 3], [0, 0, 0, 1, 1, 2], [1, 2, 3, 4]])
    case: Any = rng.choice([str, str.lower])
    while True:
        (topic, usual), target = _zipf(rng, intents), dict(state)
        pieces = [topic]
        for each in {f.name: f for f in rng.sample(usual, rng.choice(counts))}.values():
            pieces.append(language.joined(_zipf(rng, each.leads), value := case(each.value())))
            if rng.random() >= noise:  # People do not all mark the same things.
                target[each.name] = each.written(value)
        pieces += [
            language.joined(rng.choice(small), _zipf(rng, common))
            for _ in range(rng.choice([0, 0, 1, 1, 2]))
        ]
        fixed = rng.random() < 0.7  # The topic mostly comes first.
        pieces[fixed:] = rng.sample(pieces[fixed:], len(pieces) - fixed)
        said = language.said(_zipf(rng, carriers), {"c": language.joined(*pieces)})
        yield (Opening if state is empty else Request)(state, case(language.finished(said))), target
        state = target if rng.random() < goes_on else empty
