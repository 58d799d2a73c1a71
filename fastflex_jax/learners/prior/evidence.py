"""What a speaker's earlier turns say about a new one. This is all that the reader network sees."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from fastflex_jax.domains.blocks import codes
from fastflex_jax.domains.blocks.codes import Change, Mask
from fastflex_jax.domains.blocks.world import COLOURS, State
from fastflex_jax.engine.learners import Snapshot, copy_with
from fastflex_jax.learners.prior import candidates, network
from fastflex_jax.learners.prior.candidates import CONCEPTS, TRAITS, Candidates
from fastflex_jax.learners.prior.lexicon import Lexicon

# Scores of each candidate: from the words said and those left out, from turns in similar words and
# from recent ones, from the order of two colours, and from altering the same piles again.
HINTS = ("said", "unsaid", "similar", "recent", "order", "again")
# Older turns count only through the lexicon, so that a turn's cost stays bounded.
REMEMBERED_TURNS = 200
_OWN_MASKS = 16
_HABIT_RATES = np.array([[0.5], [0.12]], np.float32)
_COLOUR_WORDS = np.array(
    [
        [name.endswith(c) and "but" not in name and "sparing" not in name for c in COLOURS]
        for name in CONCEPTS
    ],
    np.float32,
)
_ON_COLOUR = [TRAITS.index(f"on {colour}") for colour in COLOURS]
# Two changes are alike if they agree on these. The rest depend too much on the state.
_ESSENTIAL = np.array(
    [
        name in ("remove", "all piles", "all of one colour", "except")
        or name in codes.VERBS
        or name.startswith(("on ", "all but the"))
        or (name.endswith(("most block", " pile")) and ":" not in name)
        for name in CONCEPTS
    ]
)


class Evidence(NamedTuple):
    candidates: Candidates
    beliefs: Float[np.ndarray, "words concepts+2"]
    context: Float[np.ndarray, " context"]
    hints: Float[np.ndarray, "verbs masks hints"]


class _Past(NamedTuple):
    words: frozenset[str]
    essence: np.ndarray
    change: Change
    target: State


class History:
    """
    Attributes:
      own_changes: by utterance, the change that it last asked for, if no code makes that change.
    """

    def __init__(self, model: network.PriorModel) -> None:
        self.lexicon = Lexicon()
        self.own_changes: dict[tuple[str, ...], Change | None] = {}
        self._found: list[tuple[np.ndarray, bool]] = []
        self._model = model
        self._past: collections.deque[_Past] = collections.deque(maxlen=REMEMBERED_TURNS)
        self._own_masks: list[Mask] = []
        self._habits = np.zeros((len(_HABIT_RATES), len(CONCEPTS)), np.float32)
        self._surprise = np.zeros(2, np.float32)

    def evidence(
        self, state: State, words: Sequence[str], wanted: Change | None = None
    ) -> Evidence:
        """`wanted` is only made sure of a place among the candidates, for learning from it."""
        options = candidates.candidates_of(self._model, state)
        own = [mask for mask in self._own_masks if len(mask) == len(state)]
        if wanted and not options.offers(wanted):
            own.append(wanted.mask)
        for mask in own:
            options = options.including(state, mask)
        concepts, beliefs = options.concepts(), self._beliefs(words)
        goes_on = bool(self._past) and self._past[-1].target == state
        again = [goes_on and mask == self._past[-1].change.mask for mask in options.masks]
        hints = [
            *self._from_words(words, concepts),
            *self._from_turns(words, concepts),
            _from_order(beliefs, options),
            np.tile(np.array(again, np.float32), (len(codes.VERBS), 1)),
        ]
        progress = [goes_on, np.log1p(len(self._past)) / 3, np.log(len(words)), *self._surprise]
        context = np.concatenate([_scene(state), progress, self._habits.ravel()], dtype=np.float32)
        stacked = np.stack(hints, -1, dtype=np.float32)
        return Evidence(options, beliefs, context, stacked - stacked[options.offered].mean(0))

    def learn(self, state: State, words: Sequence[str], change: Change, seen: Evidence) -> None:
        place = seen.candidates.place(change)
        # How far this speaker's words have lately been from telling what they want.
        by_words = seen.hints[..., :2].sum(-1)
        better = (by_words[seen.candidates.offered] > by_words[place]).sum()
        self._surprise += _HABIT_RATES[:, 0] * (np.log1p(better) / 2 - self._surprise)
        coded = candidates.candidates_of(self._model, state).offers(change)
        self._remember(state, words, change, seen.candidates.concepts()[place], coded)

    def copy(self) -> Self:
        return copy_with(self, "lexicon", "own_changes", "_found", "_past", "_habits", "_surprise")

    def snapshot(self) -> dict[str, np.ndarray]:
        concepts, coded = (np.array(column) for column in zip(*self._found, strict=True))
        return {"concepts": concepts, "coded": coded, "surprise": self._surprise.copy()}

    def restore(
        self, turns: Iterable[tuple[State, Sequence[str], Change]], saved: Snapshot
    ) -> None:
        self._surprise = saved["surprise"].copy()
        for turn, concepts, coded in zip(turns, saved["concepts"], saved["coded"], strict=True):
            self._remember(*turn, concepts, coded)

    def _remember(
        self, state: State, words: Sequence[str], change: Change, concepts: np.ndarray, coded: bool
    ) -> None:
        self._found.append((concepts.copy(), coded))
        self.own_changes[tuple(words)] = None if coded else change
        if not coded:
            others = [mask for mask in self._own_masks if mask != change.mask]
            self._own_masks = [*others, change.mask][-_OWN_MASKS:]
        self._habits += _HABIT_RATES * (concepts - self._habits)
        self.lexicon.learn(words, concepts)
        self._past.append(
            _Past(frozenset(words), concepts[_ESSENTIAL], change, change.decode(state))
        )

    def _beliefs(self, words: Sequence[str]) -> np.ndarray:
        beliefs = np.zeros((len(words), len(CONCEPTS) + 2), np.float32)
        for belief, row in zip(beliefs, map(self.lexicon.rows.get, words), strict=True):
            if row is None:
                belief[-1] = 1
            else:
                belief[:-2] = self.lexicon.beliefs.meanings[row]
                belief[-2] = np.log1p(self.lexicon.heard[row]) / 4
        return beliefs

    def _from_words(self, words: Sequence[str], concepts: np.ndarray) -> list[np.ndarray]:
        _, base, gain = self.lexicon.beliefs
        flat = concepts.reshape(-1, len(CONCEPTS))
        chances = np.clip(base + flat @ gain.T, 1e-5, 0.99).reshape(*concepts.shape[:2], len(base))
        said = np.zeros(len(base), bool)
        said[[self.lexicon.rows[word] for word in words if word in self.lexicon.rows]] = True
        return [np.log(chances[..., said]).sum(-1), np.log1p(-chances[..., ~said]).sum(-1)]

    def _from_turns(self, words: Sequence[str], concepts: np.ndarray) -> list[np.ndarray]:
        if not self._past:
            return [np.zeros(concepts.shape[:2])] * 2
        now, then = concepts[..., _ESSENTIAL], np.stack([past.essence for past in self._past])
        alike = np.exp(2 * now @ then.T - now.sum(-1, keepdims=True) - then.sum(-1))
        said = frozenset(words)
        overlap = np.array([len(said & p.words) / len(said | p.words) for p in self._past])
        age = np.arange(len(self._past))[::-1]
        return [np.log(0.01 + alike @ weights) for weights in (overlap**8 * 0.98**age, 0.8**age)]


def context_size() -> int:
    return len(_scene(((),))) + 3 + len(_HABIT_RATES) * (1 + len(CONCEPTS))


def _from_order(beliefs: np.ndarray, options: Candidates) -> np.ndarray:
    """Above 0 if the colour that is added was named before the one that it is put on."""
    colours = beliefs[:, :-2] @ _COLOUR_WORDS
    before = (colours.cumsum(0) - colours).T @ colours
    added = np.clip(before - before.T, -1, 1) @ options.traits[:, _ON_COLOUR].T
    return 3 * np.concatenate([np.zeros_like(added[:1]), added])


def _scene(state: State) -> list[bool]:
    heights, tops = [len(pile) for pile in state], {pile[-1] for pile in state if pile}
    return [
        *(min(len(state), 8) == count for count in range(2, 9)),
        *(min(max(heights), 4) == height for height in range(1, 5)),
        *(min(min(heights), 3) == height for height in range(4)),
        *(len(tops) == count for count in range(1, len(COLOURS) + 1)),
        *(colour in tops for colour in range(len(COLOURS))),
        len(state) > 2 and state[2:] == state[:-2],
    ]
