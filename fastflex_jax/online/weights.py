"""The leaves of any pytree of weights by path, and which of them gradient descent may change."""

import re
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

_STATISTIC = re.compile(
    r"(?P<stem>(.*?[/._])??(?P<running>(running|moving|ema)_)?)(?P<kind>mean|var|variance|std)"
)


def by_path(params: PyTree, is_leaf: Callable[[Any], bool] | None = None) -> dict[str, Any]:
    """
    >>> by_path({"params": {"layers": [1.0, 2.0]}})
    {'params/layers/0': 1.0, 'params/layers/1': 2.0}
    """
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(params, is_leaf)}


def merge(params: PyTree, adapted: Mapping[str, Array]) -> PyTree:
    """`params`, with some leaves replaced. Paths that it lacks join it at the top level."""
    rest = dict(adapted)

    def replace(path: Any, leaf: Any) -> Any:
        new = rest.pop(_name(path), None)
        return leaf if new is None else new.astype(jnp.result_type(leaf))

    merged = jax.tree.map_with_path(replace, params)
    return {**merged, **rest} if rest else merged


def trainable(params: PyTree, chosen: Callable[[str], bool]) -> tuple[str, ...]:
    """The paths that `chosen` accepts, except those of integers and of running statistics."""
    leaves, statistics = by_path(params), _running_statistics(params)
    return tuple(
        path
        for path, leaf in leaves.items()
        if chosen(path) and path not in statistics and _is_float(leaf)
        if not _is_named_like_a_statistic(path, leaves) or _singles_out(chosen, path)
    )


def _is_named_like_a_statistic(path: str, paths: Collection[str]) -> bool:
    """Such as `running_mean`, or a `mean` with a `var` beside it."""
    if not (found := _STATISTIC.fullmatch(path)):
        return False
    stem, kind = found["stem"], found["kind"]
    others = ("var", "variance", "std") if kind == "mean" else ("mean",)
    return bool(found["running"]) or any(stem + other in paths for other in others)


def _singles_out(chosen: Callable[[str], bool], path: str) -> bool:
    """Whether the test accepts this name, and would not accept just any weight in its place."""
    try:
        return not chosen(re.sub("[^/]+$", "?", path))
    except LookupError:  # It looks paths up in a table.
        return True


def _is_float(leaf: Any) -> bool:
    return jnp.issubdtype(getattr(leaf, "dtype", type(leaf)), jnp.floating)


def _running_statistics(params: PyTree) -> set[str]:
    """Linen keeps them in a collection, and NNX marks them by type."""
    found = {path for path in by_path(params) if "batch_stats" in path.split("/")}
    if nnx := sys.modules.get("flax.nnx"):  # If it was never imported, there are no NNX variables.
        variables = by_path(params, lambda node: isinstance(node, nnx.Variable))
        found |= {path for path, node in variables.items() if isinstance(node, nnx.BatchStat)}
    return found


def _name(path: Any) -> str:
    """NNX variables and Linen's partitioned arrays box a weight as their `value`."""
    if len(path) > 1 and getattr(path[-1], "name", None) in ("value", "raw_value"):
        path = path[:-1]
    return jax.tree_util.keystr(path, simple=True, separator="/")
