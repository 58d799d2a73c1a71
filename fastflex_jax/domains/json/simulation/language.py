"""How a simulated user talks: in English, or in a language of their own, with or without spaces."""

import random
import re
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from fastflex_jax.domains.json.simulation import english
from fastflex_jax.sessions import invented_words

_SLOT = re.compile(r"\{(\w)\}")
_CHARACTERS = [chr(0x4E00 + 7 * n) for n in range(500)]


class Name(str):
    """A key or a value of the state, which a user may inflect, misspell or know by a nickname."""


class Idea(NamedTuple):
    """Something that the state does not spell, such as a position, with its English.

    Ideas of one `sort` may be said with a word that they share.
    """

    key: Hashable
    english: str
    sort: str = ""


class Language:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self.is_english = rng.random() < 0.5
        self.has_spaces = self.is_english or rng.random() < 0.75
        self._alphabet = rng.sample(_CHARACTERS, rng.choice([80, 200, 400]))
        self._words: dict[Hashable, Any] = {}
        self._variety = rng.choice([1, 1, 2, 2, 3, 5, 12, 12])
        self._rambling = rng.choice([0, 0, 0.1, 0.3, 0.6])
        self._qualifying = rng.choice([0, 0, 0, 0, 0.15, 0.4])
        self._slips = rng.choice([0, 0, 0.003, 0.03, 0.1])
        self._inflecting = rng.choice([0, 0, 0, 0.15, 0.7]) * self.has_spaces
        self._nicknames = rng.choice([0, 0, 0, 0, 0, 0, 0.1, 0.3, 1])
        self._shortening = rng.choice([0, 0, 0.1, 0.5])
        self._is_lower_case, self._capitalises = rng.random() < 0.5, rng.random() < 0.25
        self._spells, self._locale = rng.choice([0, 0, 0.1, 0.6]), rng.choice(["", "", ".", ","])
        self._order = {slot: rng.random() for slot in ("verb", *"xyfvncd")}

    def word(self) -> str:
        """A new one."""
        rng = self._rng
        if not self.has_spaces:
            return "".join(rng.choices(self._alphabet, k=rng.choice([1, 2, 2, 2, 3])))
        syllables = (rng.choice("bcdfghjklmnprstvwz") + rng.choice("aeiou") for _ in range(5))
        return "".join(syllables)[: rng.choice([3, 4, 4, 5, 5, 6, 7, 9])]

    def noun(self) -> str:
        is_real = self.is_english and self._rng.random() < 0.5
        return self._rng.choice(english.NOUNS) if is_real else self.word()

    def joined(self, *pieces: str) -> str:
        return (" " if self.has_spaces else "").join(filter(None, pieces))

    def word_for(self, idea: Hashable, choices: int = 1) -> str:
        """This user's own word, or one of a few synonyms. The first is the commonest."""
        known = self._words.setdefault(idea, [self.word() for _ in range(choices)])
        return known[int(len(known) * self._rng.random() ** 1.5)]

    def small_word(self, kind: str) -> str:
        """For a word such as "and" or "it", or for filler "before" or "after" an instruction."""
        if self.is_english:
            return self._rng.choice(english.PHRASES[kind])
        return self.word_for(kind, 5 if kind in ("before", "after") else 1)

    def phrases(self, verb: str, needed: str, optional: str = "") -> list[str]:
        """Ways to give one command. Each has the `needed` slots, and perhaps `optional` ones."""
        rng = self._rng
        if self.is_english and verb in english.PHRASES and rng.random() < 0.88:
            able = [
                phrase
                for phrase in english.PHRASES[verb]
                if {*needed} <= {*_SLOT.findall(phrase)} <= {*needed, *optional}
            ]
            if able:
                return rng.sample(able, min(len(able), self._variety))
        found = []
        for _ in range(rng.randint(1, self._variety)):
            slots = ["verb", *needed, *(each for each in optional if rng.random() < 0.4)]
            slots.sort(key=lambda slot: self._order[slot] + 0.3 * rng.random())
            pieces = []
            for slot in slots:
                particle = self.word_for(("particle", slot), 3) * (rng.random() < 0.3)
                pieces += [particle, self._verb(verb) if slot == "verb" else f"{{{slot}}}"]
            found.append(self.joined(*pieces))
        return found

    def said(self, phrase: str, slots: Mapping[str, Any]) -> str:
        return _SLOT.sub(lambda found: self.spoken(slots[found[1]]), phrase)

    def spoken(self, value: Any) -> str:
        if isinstance(value, list):
            *first, last = map(self.spoken, value)
            return self.joined(", ".join(first), self.word_for_and(), last)
        if isinstance(value, Idea):
            shared = self.small_word(value.sort) if value.sort and self._rng.random() < 0.3 else ""
            own = self.word_for(value.key, 1 + (self._variety > 2) + (self._variety > 3))
            return self.joined(value.english if self.is_english else own, shared)
        if isinstance(value, int | float):
            return self._number(value)
        return self._name(value) if isinstance(value, Name) else str(value)

    def word_for_and(self) -> str:
        return "and" if self.is_english else self.word_for("and")

    def finished(self, text: str) -> str:
        """With any filler around it."""
        before, after = (
            (self.small_word(kind) if self._rng.random() < 0.85 else self.word())
            * (self._rng.random() < self._rambling)
            for kind in ("before", "after")
        )
        if self._rng.random() < self._qualifying:  # Such as a room that the state does not have.
            after = self.joined(self.small_word("in"), self.word_for("somewhere", 3), after)
        text = self.joined(before, text, after)
        return text[0].upper() + text[1:] if self._capitalises else text

    def _number(self, value: float) -> str:
        """In digits with this user's separators, or in English words."""
        if self.is_english and 0 < value < 100 and self._rng.random() < self._spells:
            tens, units = divmod(int(value), 10)
            words = (
                [english.TENS[tens - 2], english.NUMBERS[units] * bool(units)]
                if tens > 1
                else [english.NUMBERS[int(value)]]
            )
            return (
                self.joined(*words, "and a half" * bool(value % 1))
                if value > 1
                else "1/2"
                if value % 1
                else "one"
            )
        text = f"{value:,g}" if self._locale else f"{value:g}"
        return (
            text.translate(str.maketrans(",.", ".,"))
            if self._locale == "," and not self.is_english
            else text
        )

    def _verb(self, verb: str) -> str:
        """Commands may share a word, as "turn on" and "turn off" do."""
        rng = self._rng
        if self.is_english and rng.random() < 0.25:  # English that means something else.
            other = rng.choice(english.PHRASES[rng.choice(["on", "off", "add", "remove", "set"])])
            return self._words.setdefault(
                ("misused", verb), _SLOT.sub("", other).split() or ["do"]
            )[0]
        shared = self.word_for(("light verb", len(verb) % 2), 2) * (rng.random() < 0.3)
        return self.joined(shared, self.word_for(verb, min(self._variety, 6)))

    def _name(self, name: str) -> str:
        rng = self._rng
        if self._words.setdefault(("has a nickname", name), rng.random() < self._nicknames):
            return self.word_for(name)
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).split()
        if len(words) > 1 and not words[-1].isdigit() and rng.random() < self._shortening:
            words.pop(rng.randrange(len(words)))
        if words[-1].isalpha() and rng.random() < self._inflecting:
            ending = "s" if self.is_english else self.word_for("ending", 4)[: rng.randint(1, 3)]
            words[-1] = words[-1][: rng.choice([None, None, -1])] + ending
        if self.has_spaces and len(words[0]) > 3 and rng.random() < self._slips:
            words[0] = invented_words.mistyped(rng, words[0])
        text = " ".join(words)
        return text.lower() if self._is_lower_case else text
