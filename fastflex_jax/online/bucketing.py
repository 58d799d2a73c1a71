"""A loop in which each step runs at one of a few padded shapes, so that it skips most padding.

Under `vmap`, a plain `switch` would run every shape for every lane. Here the lanes advance at their
own pace instead. Each round picks one shape, and steps a group of lanes whose next step has it.
A lane's steps keep their order and their shapes, so even their rounding owes nothing to the other
lanes, and a lane with no steps left takes no place in a group.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PyTree

from fastflex_jax.online.padding import Shape

# A round steps one in this many lanes. Larger groups need fewer rounds, but are less often full.
_LANES_PER_PLACE = 3
# The weights of more lanes than this do not stay in a CPU's cache through a step.
_LARGEST_GROUP_ON_A_CPU = 2
_END = -1


class Round(NamedTuple):
    """`lanes` are distinct. Those that step come first, and the others only fill the group."""

    shape: Int[Array, ""]
    lanes: Int[Array, " group"]
    is_stepping: Bool[Array, " lanes"]


def loop(
    step: Callable[[Shape, Array, PyTree], PyTree],
    shapes: Sequence[Shape],
    fits: Int[Array, " steps"],
    carry: PyTree,
) -> PyTree:
    """Repeats `carry = step(shapes[fits[n]], n, carry)`, up to the first negative fit."""
    leaves, structure = jax.tree.flatten(jax.tree.map(jnp.asarray, carry))

    def flat_step(shape: Shape, number: Array, *leaves: Array) -> list[Array]:
        return jax.tree.leaves(step(shape, number, jax.tree.unflatten(structure, leaves)))

    # A batching rule sees only arguments, so what `step` closes over must become some.
    traced = [
        jax.make_jaxpr(functools.partial(flat_step, s))(jnp.int32(0), *leaves) for s in shapes
    ]
    branches = [functools.partial(_evaluate, each.jaxpr) for each in traced]
    run = jax.custom_batching.custom_vmap(functools.partial(_in_one_lane, branches))
    run.def_vmap(functools.partial(_in_groups, branches))
    fits = jnp.append(jnp.minimum(fits, len(shapes) - 1), _END)
    return jax.tree.unflatten(structure, run(fits, leaves, [list(each.consts) for each in traced]))


@jax.custom_batching.custom_vmap
def max_over_lanes(count: Int[Array, ""]) -> Int[Array, ""]:
    """Under `vmap`, one bound for a loop that all lanes share. Otherwise, `count` itself."""
    return count


max_over_lanes.def_vmap(lambda lanes, batched, counts: (max_over_lanes(counts.max()), False))


def _group_size(lanes: int, shapes: int) -> int:
    if shapes == 1:
        return lanes
    size = -(-lanes // _LANES_PER_PLACE)
    return min(size, _LARGEST_GROUP_ON_A_CPU) if jax.default_backend() == "cpu" else size


def _evaluate(jaxpr: Any, constants: list[Array], number: Array, carry: list) -> list[Array]:
    return jax.core.eval_jaxpr(jaxpr, constants, number, *carry)


def _in_one_lane(branches: Sequence[Callable], fits: Array, carry: list, constants: list) -> list:
    def while_it_fits(shape: int, start: tuple[Array, list]) -> tuple[Array, list]:
        return jax.lax.while_loop(
            lambda now: fits[now[0]] == shape,
            lambda now: (now[0] + 1, branches[shape](constants[shape], *now)),
            start,
        )

    # A loop for each shape updates the carry in place, where `lax.switch` would copy it.
    def each_shape(now: tuple[Array, list]) -> tuple[Array, list]:
        for shape in range(len(branches)):
            now = while_it_fits(shape, now)
        return now

    return jax.lax.while_loop(lambda now: fits[now[0]] >= 0, each_shape, (jnp.int32(0), carry))[1]


def _in_groups(
    branches: Sequence[Callable],
    lanes: int,
    batched: list,
    fits: Array,
    carry: list,
    constants: list,
) -> tuple[list, list[bool]]:
    def for_every_lane(array: Array, is_batched: bool) -> Array:
        return array if is_batched else jnp.broadcast_to(array, (lanes, *array.shape))

    fits, carry = jax.tree.map(for_every_lane, [fits, carry], list(batched[:2]))

    def step_group(shape: int, chosen: Any, numbers: Array, group: list) -> list:
        pairs = list(zip(constants[shape], batched[2][shape], strict=True))
        given = [constant[chosen] if is_batched else constant for constant, is_batched in pairs]
        axes = [0 if is_batched else None for _, is_batched in pairs]
        return jax.vmap(branches[shape], (axes, 0, 0))(given, numbers, group)

    def take_round(taken: Round, steps: Array, carry: list) -> list:
        if len(branches) == 1:
            keep_or_step = functools.partial(jax.vmap(jnp.where), taken.is_stepping)
            return list(map(keep_or_step, step_group(0, slice(None), steps, carry), carry))
        at_each_shape = [functools.partial(step_group, n) for n in range(len(branches))]
        group = [leaf[taken.lanes] for leaf in carry]
        group = jax.lax.switch(taken.shape, at_each_shape, taken.lanes, steps[taken.lanes], group)
        return jax.lax.platform_dependent(taken, carry, group, cpu=_copy_back, default=_scatter)

    return _over_rounds(take_round, fits, len(branches), carry), [True] * len(carry)


def _scatter(taken: Round, carry: list, group: list) -> list:
    """Places past the last lane are dropped. Distinct places keep a GPU's scatter parallel."""
    places = taken.lanes + len(taken.is_stepping) * ~taken.is_stepping[taken.lanes]
    pairs = zip(carry, group, strict=True)
    return [old.at[places].set(new, mode="drop", unique_indices=True) for old, new in pairs]


def _copy_back(taken: Round, carry: list, group: list) -> list:
    """The same result, a lane at a time, since a CPU scatters one number at a time."""

    def copy(place: Array, carry: list) -> list:
        put, pairs = jax.lax.dynamic_update_index_in_dim, zip(carry, group, strict=True)
        return [put(old, new[place], taken.lanes[place], 0) for old, new in pairs]

    return jax.lax.fori_loop(0, taken.is_stepping.sum(), copy, carry)


def _over_rounds(
    body: Callable[[Round, Array, Any], Any], fits: Array, shapes: int, carry: PyTree
) -> PyTree:
    """`body` takes the round, the number of each lane's next step, and the carry."""
    lanes, size = len(fits), _group_size(len(fits), shapes)
    counts = (fits >= 0).cumprod(axis=1).sum(axis=1)

    def take_round(now: tuple[Array, PyTree]) -> tuple[Array, PyTree]:
        steps, carry = now
        left = counts - steps
        is_waiting = fits[jnp.arange(lanes), steps] == jnp.arange(shapes)[:, None]
        # For each shape, the waiting lanes that have most left to do, so that all end together.
        urgency, groups = jax.lax.top_k(jnp.where(is_waiting, left, 0), size)
        shape = urgency.sum(axis=1).argmax()
        group, is_ready = groups[shape], urgency[shape] > 0
        stepping = ((group[:, None] == jnp.arange(lanes)) & is_ready[:, None]).any(axis=0)
        return steps + stepping, body(Round(shape, group, stepping), steps, carry)

    start = jnp.zeros(lanes, jnp.int32), carry
    return jax.lax.while_loop(lambda now: (now[0] < counts).any(), take_round, start)[1]
