"""What action codes do, and games of them.

>>> carry_out(0, Selector("red", "leftmost"), ((1,), (2,), (2,))).decode(((1,), (2,), (2,)))
((1,), (), (2,))
"""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastflex_jax.domains.blocks import codes, grammar
from fastflex_jax.domains.blocks.codes import ENDS, Change, Selector
from fastflex_jax.domains.blocks.world import COLOURS, Pile, State

LEVELS = 6
_TASKS_IN_A_LEVEL = 10
# The share of each kind of move in each level, as the validation speakers met them.
_KINDS = ("remove colour", "add on colour", "end", "all but an end", "add on all", "any")
_SHARES = (
    (94, 1, 1, 1, 0, 3),
    (24, 5, 65, 1, 1, 4),
    (62, 33, 0, 0, 2, 3),
    (24, 5, 6, 60, 1, 4),
    (26, 24, 18, 14, 6, 12),
    (4, 25, 4, 2, 15, 50),
)
_AFTER_A_REMOVAL = (5, 50, 2, 3, 37, 3)


class Move(NamedTuple):
    """What the speaker wants, and what they then confirm, which may be a mistake."""

    state: State
    wanted: Change
    confirmed: Change


def carry_out(verb: int, selector: Selector, state: State) -> Change:
    passing = [index for index, pile in enumerate(state) if _passes(selector.test, pile)]
    if selector.place in ENDS:
        chosen = passing[:1] if selector.place == "leftmost" else passing[-1:]
    else:
        chosen = [index for index in passing if _is_at(selector.place, index, len(state))]
    if selector.others:
        chosen = [index for index, pile in enumerate(state) if pile and index not in chosen]
    return Change(verb, tuple(n in chosen and bool(verb or pile) for n, pile in enumerate(state)))


def any_state(rng: random.Random, most_piles: int = 8) -> State:
    colours = rng.sample(range(len(COLOURS)), rng.choice([2, 3, 4, 4]))
    low = rng.choice([0, 0, 1])
    high = rng.randint(1, 5)
    heights = [rng.randint(low, high) for _ in range(rng.randint(1, most_piles))]
    return tuple(tuple(rng.choices(colours, k=height)) for height in heights)


def level_state(rng: random.Random, level: int) -> State:
    """Levels count from 0."""
    colours = rng.sample(range(len(COLOURS)), len(COLOURS))
    a, b = colours[:2]
    if level == 0:
        return tuple((colour,) for colour in rng.choices(colours, k=rng.randint(5, 7)))
    if level in (1, 3):
        return tuple((c,) for c in rng.choices([a, b], k=rng.randint(4 if level == 1 else 2, 6)))
    if level == 2:
        pair = rng.choice([((a, b), (b, a)), ((a, a), (b, b)), ((a, a), (a, b))])
        return tuple(pair[index % 2] for index in range(rng.randint(3, 6)))
    if level == 4:
        heights = rng.choices([1, 2], k=rng.randint(2, 4))
        return tuple(tuple(rng.choices(colours, k=height)) for height in heights)
    return ((a, a), (a, b, b), (a, b, b), (a, b, *[b] * rng.randint(0, 1)), (a, a))


def level_change(
    rng: random.Random, level: int, state: State, goes_on: bool = False, plain: bool = False
) -> Change:
    """A move that changes `state`, which must hold a block. `plain` leaves out rare kinds."""
    shares: Sequence[int] = _AFTER_A_REMOVAL if goes_on and level == 2 else _SHARES[level]
    shares = [share * (share > 5 or not plain) for share in shares]
    while True:
        (kind,), (colour, end) = rng.choices(_KINDS, shares), map(rng.choice, (COLOURS, ENDS))
        present = [pile[-1] for pile in state if pile]
        adding = 1 + (rng.choice(present) if rng.random() < 0.45 else rng.randrange(len(COLOURS)))
        either = rng.choice([0, 0, adding, adding, adding])
        deep = rng.choice(codes.GAME_SELECTORS)
        if level == LEVELS - 1 and rng.random() < 0.8:
            deep = Selector(COLOURS[state[1][-1]] if state[1] else colour, end)
        for _ in range(8):
            verb, selector = {
                "remove colour": (0, Selector(colour)),
                "add on colour": (adding, Selector(colour)),
                "end": (either, Selector("occupied", end)),
                "all but an end": (either, Selector("occupied", end, True)),
                "add on all": (adding, Selector("occupied")),
                "any": (either, deep),
            }[kind]
            if any((change := carry_out(verb, selector, state)).mask):
                return change
            colour = rng.choice(COLOURS)


def game(rng: random.Random, turns: int, *, free: bool) -> list[Move]:
    """Levels in order, or with `free`, any codes on any states."""
    moves = free_moves(rng) if free else level_moves(rng)
    return [next(moves) for _ in range(turns)]


def level_moves(rng: random.Random, level: int = 0) -> Iterator[Move]:
    slips = rng.choice([0.01, 0.03, 0.06, 0.15])
    while True:
        for _ in range(_TASKS_IN_A_LEVEL if level < LEVELS - 1 else rng.randint(1, 4)):
            state, goes_on = level_state(rng, level), False
            while any(state):
                wanted = level_change(rng, level, state, goes_on)
                slipped = rng.random() < slips
                confirmed = level_change(rng, LEVELS - 2, state) if slipped else wanted
                yield Move(state, wanted, confirmed)
                chance = (0, 0.02, 0.4, 0.2, 0.2, 0.6)[level] * (level != 2 or not wanted.verb)
                if not (goes_on := rng.random() < chance + 0.3 * slipped) and not slipped:
                    break
                state = confirmed.decode(state) if goes_on else state
        level = (level + 1) % LEVELS if rng.random() < 0.93 else 0


def free_moves(rng: random.Random) -> Iterator[Move]:
    plain = [s for s in codes.SELECTORS if s.test == "occupied" or s.place == "every"]
    liked = [*rng.sample(plain, rng.randint(4, 16)), *rng.sample(codes.GAME_SELECTORS, 3)]
    liked = [selector for selector in liked if selector.test != "not full"]
    state = any_state(rng)
    while True:
        verb = rng.choice([0, rng.randrange(1, len(codes.VERBS))])
        change = carry_out(verb, rng.choice(liked), state)
        if any(change.mask):
            yield Move(state, change, change)
        state = change.decode(state) if rng.random() < 0.3 else any_state(rng)


def _passes(test: str, pile: Pile) -> bool:
    if test == "not full":
        return len(pile) < grammar.FULL_HEIGHT
    if not pile or test == "occupied":
        return bool(pile)
    return (COLOURS[pile[-1]] == test.removeprefix("not ")) != test.startswith("not ")


def _is_at(place: str, index: int, count: int) -> bool:
    if place in codes.ORDINALS:
        return index == codes.ORDINALS.index(place)
    return {"every": True, "last": index == count - 1, "even": index % 2, "odd": not index % 2}[
        place
    ] == 1
