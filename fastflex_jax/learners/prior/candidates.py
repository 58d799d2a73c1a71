"""A state's candidate changes, and the concepts that hold of each.

A change is a verb and a mask of the piles that it alters. The executor network carries out every
code, and codes that make the same change become one candidate, which has the traits of them all.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from fastflex_jax.domains.blocks import codes
from fastflex_jax.domains.blocks.codes import ENDS, ORDINALS, VERBS, Change, Mask
from fastflex_jax.domains.blocks.world import COLOURS, State
from fastflex_jax.learners.prior import network
from fastflex_jax.online import padding
from fastflex_jax.system import compilation

_NUMBERS = range(1, len(ORDINALS) + 1)


def _selector_traits(selector: codes.Selector) -> dict[str, bool]:
    test, place, others = selector
    whole, negated = place == "every", test.startswith("not ") and test != "not full"
    traits = {
        "anything": True,
        "a move of the game": selector in codes.GAME_SELECTORS,
        "all piles": whole and test == "occupied",
        "every": whole and not negated,
        "piles with room": test == "not full",
        "all with room": whole and test == "not full",
        "all of one colour": whole and test in COLOURS,
        "all but one colour": whole and negated,
        "one colour at a place": test in COLOURS and place in codes.NUMBERED,
        "except": (others and test == "occupied") or (whole and negated),
        "all but one of a colour": others and test in COLOURS,
        **{f"all {colour}": whole and test == colour for colour in COLOURS},
        **{f"all but {colour}": whole and test == f"not {colour}" for colour in COLOURS},
        **{f"{name} piles": place == name for name in ("even", "odd")},
        **{f"{name} pile": place == name for name in (*ORDINALS, "last")},
    }
    for end in ENDS:
        traits[f"{end} block"] = selector == ("occupied", end, False)
        traits[f"{end} of its colour"] = place == end and test in COLOURS and not others
        traits[f"all but the {end}"] = selector == ("occupied", end, True)
        traits[f"{end}, or all but it"] = place == end and test == "occupied"
    return traits


def _effect_traits(state: State, masks: Bool[np.ndarray, "masks piles"]) -> dict[str, np.ndarray]:
    tops = np.array([pile[-1] if pile else -1 for pile in state])
    heights, places = np.array(list(map(len, state))), np.arange(1, len(state) + 1)
    count = masks.sum(1)
    first, last = masks.argmax(1) + 1, len(state) - masks[:, ::-1].argmax(1)

    def within(piles: np.ndarray) -> np.ndarray:
        return masks @ piles.astype(int) == count

    traits = {
        "several": count > 1,
        "neighbours": (count > 1) & (last - first + 1 == count),
        "from the left end": first == 1,
        "up to the right end": last == len(state),
        "the middle": (first > 1) & (first + last == len(state) + 1),
        "both ends": (count == 2) & (first == 1) & (last == len(state)),
        "second from the right": (count == 1) & (last == len(state) - 1),
        "high piles": within(heights == heights.max()) & (heights.max() > 1),
        "low piles": within(heights < heights.max()),
        "one colour": np.zeros(len(masks), bool),
    }
    for number, colour in enumerate(COLOURS):
        traits[f"on {colour}"] = within(tops == number)
        traits[f"sparing {colour}"] = within(tops != number) & (number in tops)
        traits["one colour"] |= traits[f"on {colour}"]
    for number in _NUMBERS:
        traits[f"{number} in all"] = count == number
        traits[f"including pile {number}"] = masks @ (places == number)
        traits[f"pile {number} at an edge"] = (first == number) | (last == number)
    return traits


_BY_SELECTOR = np.array([list(_selector_traits(s).values()) for s in codes.SELECTORS], np.float32)
TRAITS = (*_selector_traits(codes.SELECTORS[0]), *_effect_traits(((),), np.ones((1, 1), bool)))


def _concepts() -> dict[str, Float[np.ndarray, "verbs traits"]]:
    """What a word might mean: a verb, a trait, or both at once."""

    def of(verbs: Any, trait: str = "anything") -> np.ndarray:
        grid = np.zeros((len(VERBS), len(TRAITS)), np.float32)
        grid[verbs, TRAITS.index(trait)] = 1
        return grid

    either = {"remove": 0, "add": slice(1, None)}
    concepts = {trait: of(slice(None), trait) for trait in TRAITS}
    concepts |= {name: of(verbs) for name, verbs in either.items()}
    for verb, colour in enumerate(COLOURS, start=1):
        concepts[f"add {colour}"] = of(verb)
        concepts[colour] = of(verb) + of(slice(None), f"on {colour}")
        concepts[f"remove {colour}"] = of(0, f"on {colour}")
        concepts[f"add on {colour}"] = of(either["add"], f"on {colour}")
    concepts["add the same colour"] = np.sum(
        [of(verb, f"on {colour}") for verb, colour in enumerate(COLOURS, start=1)], 0
    )
    common = ("all piles", "all of one colour", "piles with room", "one colour at a place")
    for trait in (
        *common,
        *(text.format(e) for text in ("{} block", "all but the {}") for e in ENDS),
    ):
        concepts |= {f"{name}: {trait}": of(verbs, trait) for name, verbs in either.items()}
    return concepts


CONCEPTS = tuple(_concepts())
# A candidate's score under weights on concepts is linear in its verb crossed with its traits.
CONCEPT_GRID = np.stack(list(_concepts().values()))
_BY_VERB = np.ascontiguousarray(CONCEPT_GRID.transpose(1, 2, 0))


class Candidates(NamedTuple):
    """Candidates, as a grid of verbs by masks. Those that no code makes are not `offered`."""

    masks: tuple[Mask, ...]
    traits: Float[np.ndarray, "masks traits"]
    offered: Bool[np.ndarray, "verbs masks"]

    def concepts(self) -> Float[np.ndarray, "verbs masks concepts"]:
        return np.minimum(self.traits @ _BY_VERB, 1)

    def place(self, change: Change) -> tuple[int, int]:
        return change.verb, self.masks.index(change.mask)

    def offers(self, change: Change) -> bool:
        return change.mask in self.masks and bool(self.offered[self.place(change)])

    def including(self, state: State, wanted: Mask) -> "Candidates":
        """With a mask that a speaker has used, though no code may give it."""
        possible = np.ones(len(VERBS), bool)
        possible[0] = all(pile for pile, altered in zip(state, wanted, strict=True) if altered)
        if wanted in self.masks:
            offered = self.offered.copy()
            offered[:, self.masks.index(wanted)] |= possible
            return self._replace(offered=offered)
        # It counts as a move of the game, or the reader would all but rule it out.
        by_code = np.isin([TRAITS[: _BY_SELECTOR.shape[1]]], ["anything", "a move of the game"])
        traits = np.vstack([self.traits, _traits(state, np.array([wanted]), by_code)])
        return Candidates((*self.masks, wanted), traits, np.column_stack([self.offered, possible]))


@functools.lru_cache(maxsize=2**13)
def candidates_of(model: network.PriorModel, state: State) -> Candidates:
    piles = codes.encode_piles(state, padding.bucket(len(state), (4, 8)))
    carry_out = compilation.jit(_carry_out, "brief", static_argnums=0)
    edits = np.asarray(carry_out(model.sizes, _executor_params(model), piles))[..., : len(state)]
    # Edit 0 keeps a pile, and edit v + 1 is verb v's.
    altered = edits == np.arange(1, len(VERBS) + 1)[:, None]
    altered[:, 0] &= np.array(list(map(bool, state)))
    numbers = altered @ (1 << np.arange(len(state)))
    distinct = np.setdiff1d(numbers, [0])
    gives = numbers[..., None] == distinct
    masks = (distinct[:, None] >> np.arange(len(state)) & 1).astype(bool)
    by_code = gives.any(1).T.astype(np.float32) @ _BY_SELECTOR > 0
    return Candidates(
        tuple(map(tuple, masks.tolist())), _traits(state, masks, by_code), gives.any(0)
    )


def _traits(state: State, masks: np.ndarray, by_code: np.ndarray) -> np.ndarray:
    return np.column_stack([by_code, *_effect_traits(state, masks).values()]).astype(np.float32)


@functools.lru_cache(maxsize=4)
def _executor_params(model: network.PriorModel) -> network.Params:
    return jax.device_put(model.params["executor"])


def _carry_out(sizes: network.Sizes, params: network.Params, piles: jax.Array) -> jax.Array:
    logits: Any = network.Executor(sizes).apply(
        {"params": params}, piles[None].repeat(len(codes.SELECTORS), 0), codes.SELECTOR_PARTS
    )
    return logits.argmax(-1)
