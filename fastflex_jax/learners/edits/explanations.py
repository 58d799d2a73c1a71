"""Why the learner predicts what it does, and what its words have come to mean.

Both are read from the dual variables of the remembered turns.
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
_PLAIN_KINDS = {"action", "key", "holds", "position", "value", "selection", "refers back", "own"}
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
    """`said` has each slot's instruction.

    A turn has a positive dual for the traits of its edit. A word means the trait that its turns
    have most often, against the other turns, and that difference is its strength.
    """
    names, is_used = list(columns), np.array([each is not None for each in said])
    spreads = np.array([_spread(name) for name in names])
    has_trait = (table[: len(names)] > 0) & is_used & (spreads > 0)[:, None]
    slots, totals = collections.defaultdict[str, dict[int, str]](dict), has_trait.sum(1)
    for slot, each in enumerate(said):
        for index, word in enumerate(each.words if each else ()):
            if each and word.isalnum():
                slots[word][slot] = each.typed(index)
    found = {}
    for uses in slots.values():
        own, others = has_trait[:, list(uses)].sum(1), is_used.sum() - len(uses)
        strengths = own / (len(uses) + 1) - (totals - own + 0.25) / (others + 0.5)
        if strengths[best := (strengths + 0.01 * spreads).argmax()] > 0:
            spelling = next(iter(uses.values())).lower()
            found[spelling] = Meaning(traits.in_words(names[best]), float(strengths[best]))
    return found


def _spread(trait: Trait) -> float:
    """How much it may depend on words. It is 0 for a trait that people would not call a meaning."""
    is_plain = trait[:1] and trait[0] in _PLAIN_KINDS
    return traits.PRIORS[trait[0]].by_words if is_plain else 0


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
