"""A turn's candidates and its answer, as arrays. Word 0 is the start of the instruction."""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastflex_jax.learners.edits import history, likelihood, network
from fastflex_jax.learners.edits.candidates import MOST_BLANKS, UNLISTED, Candidates, Choice
from fastflex_jax.learners.edits.history import History
from fastflex_jax.learners.edits.lessons import Derivations
from fastflex_jax.learners.edits.semantics import Semantics
from fastflex_jax.learners.edits.tokens import code_of, is_unspaced, parts_of, shape_of, stem_of
from fastflex_jax.learners.edits.view import Part, Trait, View
from fastflex_jax.online.padding import Shape

Arrays = dict[str, np.ndarray]
_PARTS_OF_AN_EDIT, _WORDS_OF_A_FIELD, _DERIVATIONS, _NEW_TRAITS = 12, 3, 48, 32
# The fields whose first axis is of each kind.
AXES = {
    "words": (
        *("words", "stems", "word_rows", "word_flags", "span_rates", "field_rates"),
        *("word_vectors", "similarity_rates"),
    ),
    "edits": ("edit_parts", "claims", "blanks", "gives"),
    "traits": ("traits", "kinds", "trait_rows", "hindsight", "trait_similarities"),
    "entries": ("entries", "amounts"),
}
# A turn has at most as many parts as it has room for traits.
_USUAL = {"words": 32, "edits": 320, "traits": 320, "entries": 960}
# The first parts score making two, three and four edits in a turn, and then each further one.
_COUNT_PARTS = [
    *(Part(None, {("edits", count): 1, ("further edit",): count - 1}) for count in (2, 3, 4)),
    Part(None, {("further edit",): 1}),
]
_KIND_NUMBERS = {kind: number for number, kind in enumerate(network.KINDS, start=1)}


class Vocabulary(NamedTuple):
    """The rows that a model has for words and for traits. Row 1 is any unknown word."""

    words: Mapping[str, int]
    traits: Mapping[Trait, int]

    def word_rows(self, words: Sequence[str]) -> list[int]:
        return [self.words.get(word) or self.words.get(stem_of(word), 1) for word in words]


class Encoded(NamedTuple):
    """`traits` numbers those of the turn, and `parts` has those of each edit."""

    arrays: Arrays
    traits: dict[Trait, int]
    parts: list[tuple[Part, ...]]


def shape(lengths: Mapping[str, int] = _USUAL) -> Shape:
    return {name: lengths[axis] for axis, names in AXES.items() for name in names}


def padding_for(longest: Shape) -> Shape:
    """Words grow apart from the rest, and both grow fourfold, so that few shapes are compiled."""

    def times(*axes: str) -> int:
        found = 1
        while any(longest.get(AXES[axis][0], 0) > found * _USUAL[axis] for axis in axes):
            found *= 4
        return found

    rest = times("edits", "traits", "entries")
    return shape({a: n * (times("words") if a == "words" else rest) for a, n in _USUAL.items()})


def inputs(
    candidates: Candidates, past: History, vocabulary: Vocabulary, semantics: Semantics | None
) -> Encoded:
    edits, by_edit = candidates.edits, list(map(candidates.parts_of, candidates.edits))
    parts = {part: number for number, part in enumerate(_COUNT_PARTS, start=1)}
    numbered = np.zeros((len(edits), _PARTS_OF_AN_EDIT), np.int16)
    for row, own in zip(numbered, by_edit, strict=True):
        own = own[:_PARTS_OF_AN_EDIT]
        row[: len(own)] = [parts.setdefault(part, len(parts) + 1) for part in own]
    traits: dict[Trait, int] = {(): 0}
    entries = np.array(
        [
            (number, traits.setdefault(trait, len(traits)), amount)
            for part, number in parts.items()
            for trait, amount in part.traits.items()
            if amount
        ],
        np.float32,
    )
    names, spare = [*traits][1:], [0] * (len(parts) + 1 - len(traits))
    claims = (candidates.claim((number, None)) or (-1, -1) for number in range(len(edits)))
    arrays: dict[str, Any] = {
        "edit_parts": numbered,
        "claims": np.array([*claims], np.int16) + 1,
        "blanks": np.array(
            [candidates.blanks[e.blank[:2]] + 1 if e.blank else 0 for e in edits], np.int8
        ),
        "takes_several": np.array("several" not in candidates.view.without),
        "entries": entries[:, :2].astype(np.int16),
        "amounts": entries[:, 2].copy(),
        "traits": np.array([0, *map(code_of, names), *spare], np.int32),
        "kinds": np.array([0, *(_KIND_NUMBERS[trait[0]] for trait in names), *spare], np.int8),
        "trait_rows": np.array(
            [0, *(vocabulary.traits.get(t, 0) for t in names), *spare], np.int16
        ),
        **_words(candidates.view, past, vocabulary),
        **_blanks(candidates, past, vocabulary),
    }
    if semantics:
        arrays |= semantics.inputs(candidates, past, [*traits], len(arrays["traits"]))
    return Encoded(arrays, traits, by_edit)


def answer(
    encoded: Encoded, asked: Derivations, hindsight: Derivations | None, kind: int, index: int
) -> Arrays:
    """
    Args:
      hindsight: the network learns the traits of these edits too, though it did not score them.
      index: where the turn goes in the buffer of remembered turns.
    """
    gives = np.zeros(len(encoded.parts), bool)
    gives[[number for number, span in asked.whole if not span] if asked else UNLISTED] = True
    groups = [[each for each in asked.whole if each[1]], *asked.several]
    most, rows = _DERIVATIONS // len(groups), np.zeros((_DERIVATIONS, 4), np.int16)
    listed = [
        (choice[0], *np.add(choice[1] or asked.candidates.claim(choice), 1), role)  # type: ignore[arg-type]
        for role, group in enumerate(groups, start=likelihood.WHOLE)
        for choice in group[:most]
    ]
    rows[: len(listed)] = np.reshape(listed, (-1, 4))
    amounts, new = np.zeros(len(encoded.arrays["traits"]), np.float32), np.zeros((2, _NEW_TRAITS))
    unlisted = []
    for trait, amount in mean_traits(hindsight).most_common() if hindsight else ():
        if trait in encoded.traits:
            amounts[encoded.traits[trait]] = amount
        else:
            unlisted.append((code_of(trait), amount))
    new[:, : len(unlisted)] = np.reshape(unlisted[:_NEW_TRAITS], (-1, 2)).T
    return {
        "gives": gives,
        "derivations": rows,
        "hindsight": amounts,
        "new_traits": new[0].astype(np.int32),
        "new_amounts": new[1].astype(np.float32),
        "kind": np.array(kind, np.int8),
        "buffer_index": np.array(index, np.int16),
    }


def mean_traits(found: Derivations) -> collections.Counter[Trait]:
    """How much of each trait the explanations have, if they are equally likely."""
    totals = collections.Counter[Trait]()
    for group in found.explanations():
        for part in (part for choice in group for part in parts_in(found, choice)):
            for trait, amount in part.traits.items():
                totals[trait] += amount / len(group)  # type: ignore[assignment]
    return +totals


def parts_in(found: Derivations, choice: Choice) -> tuple[Part, ...]:
    return found.candidates.parts_of(found.candidates.edits[choice[0]])


def _words(view: View, past: History, vocabulary: Vocabulary) -> Arrays:
    tokens, naming, turns = view.tokens, view.places.naming, len(past.turns)
    flags = np.zeros((1 + len(tokens.words), network.WORD_FLAGS), np.float32)
    for index, (typed, word) in enumerate(zip(tokens.typed, tokens.words, strict=True)):
        heard, named = past.heard.get(word, 0), naming.get(index, ())
        flags[index + 1] = (
            *_spelling(typed),
            tokens.follows_a_space(index),
            index + 1 == len(tokens.words),
            max((place.name.share * place.rank for place in named), default=0),
            any(index in place.key_match.words for place in named),
            len(named) / (len(named) + 2),
            heard / (heard + 1),
            heard / (turns + 1),
            (not heard and not named) * turns / (turns + 4),
        )
    return {
        "words": np.array([1, *map(code_of, tokens.words)], np.int32),
        "stems": np.array([1, *(code_of(stem_of(word)) for word in tokens.words)], np.int32),
        "word_rows": np.array([1, *vocabulary.word_rows(tokens.words)], np.int16),
        "word_flags": _quantised(flags),
    }


@functools.lru_cache(maxsize=2**16)
def _spelling(typed: str) -> tuple[float, ...]:
    form = shape_of(typed)
    signs = form[0] == "A", form == "A", "0" in form, form == "0", not typed[0].isalnum()
    return 1, *signs, bool(is_unspaced(typed)), min(len(typed), 10) / 10


def _blanks(candidates: Candidates, past: History, vocabulary: Vocabulary) -> Arrays:
    """What earlier turns say of each word as a part of each blank's span."""
    tokens, count = candidates.view.tokens, len(candidates.blanks)
    rates = np.zeros((1 + len(tokens.words), MOST_BLANKS, network.FIELD_RATES), np.uint8)
    shared = np.zeros((len(rates), network.SPAN_RATES), np.uint8)
    names = np.zeros((MOST_BLANKS, _WORDS_OF_A_FIELD), np.int16)
    if count:
        totals, counts = past.span_counts(tokens, [field for field, _ in candidates.blanks])
        if "contexts" in candidates.view.without:
            counts[:] = 0
        shares = np.sqrt(counts / (totals[:, None, :, None] + 0.5))
        shares = _quantised(shares.reshape(*counts.shape[:2], -1))
        rates[1:, :count, : history.FEATURES * history.POSITIONS] = shares[:, :-1]
        shared[1:] = np.concatenate([shares[:, -1], _quantised(totals / (totals + 3))], axis=1)
        held = {e.blank[:2]: e.blank.held for e in reversed(candidates.edits) if e.blank}
        written = collections.defaultdict(list)
        for value in candidates.view.memory.values.values():
            for field in value.fields:
                written[field].append(value.node.text)
        for (field, beside), column in candidates.blanks.items():
            own = vocabulary.word_rows(parts_of(field)[-_WORDS_OF_A_FIELD:])
            names[column, : len(own)] = own
            rates[[word + 1 for word in beside], column, -4] = 255
            now, before = map(_words_of, (held[field, beside], " ".join(written[field][-200:])))
            if now or before:
                forms = {*map(shape_of, held[field, beside].strip('"').split())}
                rates[1:, column, -3:] = [
                    (255 * (word in now), 255 * (word in before), 255 * (shape_of(typed) in forms))
                    for typed, word in zip(tokens.typed, tokens.words, strict=True)
                ]
    return {"field_rates": rates, "span_rates": shared, "field_words": names}


@functools.lru_cache(maxsize=2**10)
def _words_of(text: str) -> frozenset[str]:
    return frozenset(() if text == "null" else text.replace('"', " ").casefold().split())


def _quantised(shares: np.ndarray) -> np.ndarray:
    return (np.minimum(shares, 1) * 255 + 0.5).astype(np.uint8)
