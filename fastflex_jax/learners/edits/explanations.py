"""Why the learner predicts what it does, and what its words have come to mean.

Both read the weights' sum over remembered turns, term by term, so neither is a guess about them.
"""

import collections
import dataclasses
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastflex_jax.learners.edits import traits, trees
from fastflex_jax.learners.edits.listing import Listing, Trait
from fastflex_jax.learners.edits.trees import Change, Leaf, Node
from fastflex_jax.learners.edits.words import Said, feature_of
from fastflex_jax.sessions.turns import Meaning, Turn

_SHOWN = 3
# In nats. Less support than this is not worth showing.
_LEAST_SUPPORT = 0.2


@dataclasses.dataclass(frozen=True)
class Explanation:
    """
    Attributes:
      state: the result that it explains.
      edit: how that result comes about, in words. It is None if no edit that it knows gives it.
      words: those of the instruction that speak for the edit, each with its support in nats.
      turns: the same for earlier turns.
    """

    state: Any
    confidence: float
    edit: str | None
    words: tuple[tuple[str, float], ...] = ()
    turns: tuple[tuple[Turn, float], ...] = ()

    def __str__(self) -> str:
        if self.edit is None:
            return "No edit that this learner knows gives that result."
        lines = [f"{self.edit} ({self.confidence:.0%} sure)"]
        if self.words:
            lines.append(f"words for it: {', '.join(f'{w} ({s:+.1f})' for w, s in self.words)}")
        lines += [
            f"earlier turn: {turn.utterance} ({support:+.1f})" for turn, support in self.turns
        ]
        return "\n  ".join(lines)


def in_words(listing: Listing, edits: Sequence[int], result: Node) -> str:
    actions = " and ".join(dict.fromkeys(listing.candidates[number].action for number in edits))
    if not (changes := trees.changes(listing.state, result)):
        return "change nothing"
    more = [f"and {len(changes) - _SHOWN} more"] * (len(changes) > _SHOWN)
    return (
        f"{actions}: {'; '.join([*(_change(listing.state, c) for c in changes[:_SHOWN]), *more])}"
    )


def contrast(listing: Listing, edits: Sequence[int]) -> np.ndarray:
    """How much more of each trait these candidates have than the mean candidate does."""
    by_part = np.zeros(len(listing.parts))
    for number, candidate in enumerate(listing.candidates):
        by_part[list(candidate.parts)] += (number in edits) - len(edits) / len(listing.candidates)
    parts, numbers, amounts = np.array(listing.entries).T
    return np.bincount(
        numbers.astype(int), by_part[parts.astype(int)] * amounts, len(listing.traits)
    )


def word_support(
    listing: Listing, edits: Sequence[int], features: np.ndarray, support: np.ndarray
) -> tuple[tuple[str, float], ...]:
    """A turn's support is shared among the words that it has too. Names and copies count too."""
    said, found = listing.said, collections.defaultdict[int, float](float)
    has_word = np.array([(features == feature_of(word)).any(1) for word in said.words])
    found.update(enumerate((has_word / has_word.sum(0).clip(1) @ support).tolist()))
    parts = {part for number in edits for part in listing.candidates[number].parts}
    keys: Any = [key[0] for key, part in listing.parts.items() if part in parts and key]  # type: ignore[index]
    for kind, *details in keys:
        named: Any = set()
        if kind in ("at", "to"):
            node = trees.find(listing.state, details[0])
            names = [
                *details[0][-1:],
                *(leaf.value for _, leaf in (trees.leaves(node) if node else ())),
            ]
            named = {
                n for name in names[:8] if isinstance(name, str) for n in said.words_naming(name)
            }
        elif kind in ("said", "span"):
            named = details[:1] if kind == "said" else range(*details[:2])
        for index in named:
            found[index] = max(found[index], traits.PRIORS["key is said"].mean)
    return _best({said.typed(index): each for index, each in sorted(found.items())}, 2 * _SHOWN)


def turn_support(
    turns: Sequence[Turn | None], support: np.ndarray
) -> tuple[tuple[Turn, float], ...]:
    best = _best({n: each for n, each in enumerate(support.tolist()) if turns[n]}, _SHOWN)
    return tuple((turns[number], each) for number, each in best)


def meanings(
    said: Sequence[Said | None], table: np.ndarray, columns: Mapping[Trait, int]
) -> dict[str, Meaning]:
    """`said` has each slot's instruction. A word means the trait that it weighs most.

    What all turns share, such as their only action, is no word's meaning.
    """
    names = list(columns)
    spreads = np.array([traits.PRIORS[name[0]].by_words if name else 0 for name in names]) ** 2
    slots = collections.defaultdict(list)
    for slot, each in enumerate(said):
        for index, word in enumerate(each.words if each else ()):
            if word.isalnum():
                slots[word].append((slot, each.typed(index)))  # type: ignore[union-attr]
    scales = np.array([len(each.words) ** -0.5 if each else 0 for each in said])
    duals = table[: len(names)] * scales
    mean = duals.sum(1) / (np.count_nonzero(scales) + 1)
    found = {}
    for uses in slots.values():
        numbers, spellings = zip(*uses, strict=True)
        weights = spreads * (duals[:, numbers].sum(1) - len(numbers) * mean)
        if (best := weights.max()) > 0:
            found[spellings[0].lower()] = Meaning(
                traits.in_words(names[weights.argmax()]), float(np.tanh(best / 2))
            )
    return found


def _best(support: Mapping[Any, float], count: int) -> tuple[tuple[Any, float], ...]:
    ranked = sorted(support.items(), key=lambda pair: -pair[1])[:count]
    return tuple((key, round(each, 2)) for key, each in ranked if each >= _LEAST_SUPPORT)


def _change(state: Node, change: Change) -> str:
    path, old, new = change
    if state.is_json:
        where = "".join(
            f"[{step}]" if isinstance(step, int) else f".{step}" for step in path
        ).lstrip(".")
    else:
        holder = trees.find(state, path[:2]) if len(path) > 2 and old else None
        where = f"in {_short(holder)}" if holder and holder.text != old.text else ""  # type: ignore[union-attr]
    what = (
        f"+ {_short(new)}"
        if old is None
        else f"- {_short(old)}"
        if new is None
        else f"{_short(old)} → {_short(new)}"
    )
    return f"{where} {what}".strip() if state.is_json else f"{what} {where}".strip()


def _short(node: Any) -> str:
    text = (
        node.text
        if isinstance(node, Leaf) or node.layout or not node.is_json
        else str(trees.to_json(node))
    )
    text = text if len(text) <= 60 else textwrap.shorten(text, 60, placeholder="…")
    return text if node.is_json else f"“{text}”"
