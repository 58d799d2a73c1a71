"""Simulated users of random programs, who do more than give one plain command after another."""

import copy
import random
from collections.abc import Iterator
from typing import Any

from fastflex_jax.domains.json.simulation import english, programs
from fastflex_jax.domains.json.simulation.fields import Slots
from fastflex_jax.domains.json.simulation.language import Language, Name
from fastflex_jax.domains.json.simulation.programs import Command, Draw
from fastflex_jax.sessions import invented_words
from fastflex_jax.sessions.turns import Opening, Rejected, Request

Example = tuple[Request, Any]
# A user whose commands seldom apply gives up after so many.
_MOST_TRIES = 1000
# The rates of each kind of turn, among which a user's own is drawn. The rest are plain commands.
_RATES = {
    "several": [0, 0, 0, 0.05, 0.15, 0.3, 0.5],
    "idle": [0, 0, 0.02, 0.02, 0.03, 0.08, 0.15, 0.35],
    "absent": [0.01, 0.02, 0.05, 0.12],
    "referring": [0, 0, 0, 0, 0, 0.05, 0.3, 0.8],
    "routine": [0, 0, 0, 0.05, 0.15, 0.4],
    "habit": [0] * 10 + [0.5, 0.9],
    "mistake": [0, 0, 0.01, 0.02, 0.06],
    "repeated": [0, 0.02, 0.1],
}


class User:
    def __init__(self, rng: random.Random) -> None:
        self._rng, self._language = rng, Language(rng)
        (kind,) = rng.choices([*programs.KINDS], [*programs.KINDS.values()])
        self._program = kind(rng, self._language)
        self._commands = rng.sample(
            self._program.commands,
            min(len(self._program.commands), rng.choice([1, 2, 4, 9, 9, 9, 14, 14])),
        )
        self._weights = [rng.uniform(0.3, 1) for _ in self._commands]
        phrases = {each[:3]: self._language.phrases(*each[:3]) for each in self._commands}
        self._phrases = [phrases[each[:3]] for each in self._commands]
        self._rates = {kind: rng.choice(rates) for kind, rates in _RATES.items()}
        self._rates["several"] *= kind is not programs.places  # No words would pay for each edit.
        self._rates["referring"] += rng.choice([0, 0.6, 0.9]) * (kind is programs.counters)
        self._references = rng.sample(["again", "undo", "same", "it"], rng.randint(2, 4))
        self._further = rng.choice([[1, 1, 1, 2, 2, 3], [1] * 8 + [2]])
        self._own: dict[str, list[str]] = {}
        self._routines = [self._routine() for _ in range(rng.randint(1, 3))]
        self._habit: tuple[int, Draw, str] | None = None
        self._last: tuple[int, Draw, Any] | None = None

    def examples(self) -> Iterator[Example]:
        rng, state, opens = self._rng, self._program.start(), True
        restarts, rejects = rng.choice([0.02, 0.02, 0.2, 1]), rng.choice([0] * 8 + [0.15, 0.3, 0.6])
        drifts, keeps_idle = rng.random() < 0.12, rng.random() < 0.25
        for _ in range(_MOST_TRIES):
            if drifts and rng.random() < 0.05:
                self._change_a_meaning()
            try:
                said, target, may_be_idle = self._turn(state)
            except (
                LookupError,
                ValueError,
                TypeError,
                StopIteration,
            ):  # The command did not apply.
                said, target, may_be_idle = "", state, False
            if said and (target != state or may_be_idle or (keeps_idle and rng.random() < 0.3)):
                request = (Opening if opens else Request)(state, self._language.finished(said))
                if (is_rejected := rng.random() < rejects) and (
                    wrong := self._slip(state)
                ) != target:
                    yield request, Rejected(wrong)
                if not is_rejected or rejects < 0.5:
                    for _ in range(1 + 2 * (rng.random() < self._rates["repeated"] / 2)):
                        yield (
                            request,
                            self._slip(state) if rng.random() < self._rates["mistake"] else target,
                        )
                state, opens = target, False
            else:
                self._last = None
            if rng.random() < (restarts if said else 0.2):
                state, opens, self._last = self._program.start(), rng.random() < 0.3, None

    def _turn(self, state: Any) -> tuple[str, Any, bool]:
        """What is said, its result, and whether that may be the state as it was."""
        rng, target = self._rng, copy.deepcopy(state)
        kind = next((k for k, rate in self._rates.items() if rng.random() < rate), "plain")
        (number,), draw = rng.choices(range(len(self._commands)), self._weights), self._draw()
        if kind == "routine":
            name, steps = rng.choice(self._routines)
            for step in steps:
                target = step(target)
            return name, target, False
        if kind == "referring" and self._last:
            return *self._referring(state, target, number), False
        phrase = rng.choice(self._phrases[number])
        if kind == "habit":  # The same order, in the same words.
            number, draw, phrase = self._habit = self._habit or (number, draw, phrase)
        slots = self._commands[number].run(target, draw)
        if kind == "several":
            return self._several(state, target, number, phrase, slots), target, False
        if kind == "idle" or (
            kind == "absent" and isinstance(slots.get("x"), Name) and "{x}" in phrase
        ):
            return self._idle(kind, state, phrase, slots), state, True
        self._last = number, draw, state
        return self._language.said(phrase, slots), target, False

    def _several(self, state: Any, target: Any, number: int, phrase: str, slots: Slots) -> str:
        rng, language, uses = self._rng, self._language, [(phrase, slots)]
        is_alike = rng.random() < 0.7
        for _ in range(rng.choice(self._further)):
            number = number if is_alike else rng.randrange(len(self._commands))
            before, more = copy.deepcopy(target), self._commands[number].run(target, self._draw())
            if before == target or any(more.get("x", 0) == each.get("x", 1) for _, each in uses):
                raise ValueError
            uses.append((phrase if is_alike else rng.choice(self._phrases[number]), more))
        varied = [
            s
            for s in slots
            if f"{{{s}}}" in phrase and any(each.get(s) != slots[s] for _, each in uses)
        ]
        if is_alike and len(varied) == 1 and rng.random() < 0.8:
            return language.said(
                phrase, {**slots, varied[0]: [each[varied[0]] for _, each in uses]}
            )
        if is_alike and rng.random() < 0.4 and "{" in phrase:  # The verb is said once.
            uses[1:] = [(phrase[phrase.index("{") :], each) for _, each in uses[1:]]
        return language.joined(
            *_between([language.said(*use) for use in uses], language.small_word("and"))
        )

    def _idle(self, kind: str, state: Any, phrase: str, slots: Slots) -> str:
        """A refusal, a question, small talk, or a command about something that is not there."""
        rng, language = self._rng, self._language
        if kind == "absent":
            real = slots["x"]
            near = invented_words.mistyped(rng, real), language.joined(language.noun(), real)
            other = real[: rng.choice([None, -1])] + language.word()[-1]
            if (name := rng.choice([*near, other, other, language.noun()])) in str(state):
                raise ValueError
            return language.said(phrase, {**slots, "x": name})
        verb = rng.choice(["refuse", "refuse", "ask", "ask", "ask", "chat"])
        phrases = (
            english.PHRASES[verb]
            if language.is_english
            else self._phrases_of(verb, {"refuse": "c", "ask": "x"}.get(verb, ""))
        )
        return language.said(rng.choice(phrases), {**slots, "c": language.said(phrase, slots)})

    def _referring(self, state: Any, target: Any, number: int) -> tuple[str, Any]:
        assert self._last
        (last, draw, before), self._last, rng = self._last, None, self._rng
        verb = rng.choice(self._references)
        if verb == "undo":
            return rng.choice(self._phrases_of(verb, "")), before
        if verb == "it":
            slots = self._commands[number].run(target, draw._replace(value=rng.getrandbits(30)))
            if slots["x"] != self._commands[last].run(copy.deepcopy(before), draw)["x"]:
                raise ValueError
            phrase = rng.choice(self._phrases[number]).replace("the {x}", "{x}")
            return self._language.said(
                phrase, {**slots, "x": self._language.small_word("it")}
            ), target
        slots = self._commands[last].run(
            target, draw if verb == "again" else draw._replace(place=rng.getrandbits(30))
        )
        return self._language.said(
            rng.choice(self._phrases_of(verb, "x" * (verb == "same"))), slots
        ), target

    def _routine(self) -> tuple[str, list[Any]]:
        """A nickname for a few fixed commands, or for going back to one state."""
        rng, language = self._rng, self._language

        def step(command: Command, draw: Draw) -> Any:
            return lambda state: (command.run(state, draw), state)[1]

        steps = [
            step(rng.choice(self._program.commands), self._draw())
            for _ in range(rng.choice([1, 1, 2, 3, 4]))
        ]
        fixed = self._program.start()
        name = language.joined(*(language.noun() for _ in range(rng.choice([1, 2, 2]))))
        return name, steps if rng.random() < 0.93 else [lambda _: copy.deepcopy(fixed)]

    def _slip(self, state: Any) -> Any:
        """The result of a command near the last one."""
        rng, target = self._rng, copy.deepcopy(state)
        number, draw, _ = self._last or (0, self._draw(), None)
        draw = draw if rng.random() < 0.6 else draw._replace(place=rng.getrandbits(30))
        try:
            self._commands[rng.choice([number, rng.randrange(len(self._commands))])].run(
                target, draw
            )
        except (LookupError, ValueError, TypeError, StopIteration):
            return state
        return target

    def _change_a_meaning(self) -> None:
        rng, phrases = self._rng, self._phrases
        first, second = (rng.randrange(len(phrases)) for _ in range(2))
        if self._commands[first][1:3] == self._commands[second][1:3]:
            phrases[first], phrases[second] = phrases[second], phrases[first]
        self._habit = self._habit and (self._habit[0], self._draw(), self._habit[2])
        self._routines[0] = self._routines[0][0], self._routine()[1]

    def _phrases_of(self, verb: str, slots: str) -> list[str]:
        return self._own.setdefault(verb, self._language.phrases(verb, slots))

    def _draw(self) -> Draw:
        return Draw(self._rng.getrandbits(30), self._rng.getrandbits(30))


def _between(clauses: list[str], word: str) -> list[str]:
    return [piece for clause in clauses for piece in (word, clause)][1:]


def arbitrary(rng: random.Random) -> Iterator[Example]:
    """Any change to any state, each taught a few times over."""
    language = Language(rng)

    def value(depth: int) -> Any:
        kind = rng.choice([list, dict] + [None] * 2 * depth)
        if kind is None or depth > 3:
            return rng.choice(
                [rng.randint(0, 9), rng.random() < 0.5, None, "", language.word(), 1.5]
            )
        items = [value(depth + 1) for _ in range(rng.randint(0, 4))]
        return items if kind is list else dict(zip(rng.sample("pqrstu", 4), items, strict=False))

    def edited(old: Any, depth: int) -> Any:
        if not (old and isinstance(old, dict | list)) or rng.random() < 0.2:
            return value(depth)
        new = copy.copy(old)
        for step in rng.choices(
            [*new] if isinstance(new, dict) else range(len(new)), k=rng.randint(1, 3)
        ):
            new[step] = edited(new[step], depth + 1)
        return new

    while True:
        request = Request(state := value(0), language.joined(language.word(), language.word()))
        yield from [(request, edited(state, 0))] * rng.randint(2, 5)
