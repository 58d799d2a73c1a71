"""A model, its loss, and which of its weights adapt: all that Algorithm 1 asks of a domain.

The public `Task` is this record, with methods that run it on the engine.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fastflex_jax.errors import InputError
from fastflex_jax.online import weights
from fastflex_jax.online.algorithm import Fields
from fastflex_jax.online.padding import Shape

# Adapted weights by path. With k copies, each has a first axis of k.
Copies = dict[str, Array]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TaskSpec:
    """Examples are dicts of arrays, with no batch axis. Every function must be pure.

    Attributes:
      params: the trained weights, as any pytree.
      logits: `(params, inputs) -> scores` for one example. The last axis is classes.
      loss: `(scores, example) -> number`. The example holds the inputs and the answer.
      adapts: given a weight's path, such as "params/Dense_0/kernel", whether it is trained online.
        Integers and marked running statistics never are. A weight that is only named like a
        statistic, such as `running_mean`, is trained only if the test singles it out by name.
      restart: `key -> params`, or some of them. Each copy starts from a call of its own.
      shapes: for fields whose first axis varies, lengths to pad them to with zeros, cheapest first,
        such as `[{"words": 8}, {"words": 32}]`. The last grows if it must.
      regression: the scores are the prediction itself, and the copies' scores are averaged.
      training_logits: `(params, example, key) -> scores`, for gradient steps with dropout.
      decode: `(params, inputs) -> integers`, which predicts in place of `logits`. `logits` is then
        only given whole examples, so it may read the answer, as in teacher forcing. It may also
        return a pair of the integers and their probability.
      observe: `(params, adapted, inputs, key) -> adapted`, called before each turn, for instance
        to give a new word its embedding. `adapted` is one copy's weights by path, and `key` is the
        same at each of that copy's turns. It may add weights, and lengthen them.
      logits_on_cpu: a faster equivalent of `logits`, which the engine uses on a CPU. It needs only
        first derivatives.
    """

    params: PyTree
    logits: Callable[[PyTree, Fields], Float[Array, "*outputs classes"]]
    loss: Callable[[Array, Fields], Float[Array, ""]]
    adapts: Callable[[str], bool]
    restart: Callable[[PRNGKeyArray], PyTree] | None = None
    shapes: Sequence[Shape] = ({},)
    _: dataclasses.KW_ONLY
    regression: bool = False
    training_logits: Callable[[PyTree, Fields, PRNGKeyArray], Array] | None = None
    decode: Callable[[PyTree, Fields], Array | tuple[Array, Array]] | None = None
    observe: Callable[[PyTree, Copies, Fields, PRNGKeyArray], Copies] | None = None
    logits_on_cpu: Callable[[PyTree, Fields], Array] | None = None

    def __post_init__(self) -> None:
        if not self.adapted_paths and self.observe is None:
            paths = ", ".join(weights.by_path(self.params))
            raise InputError(
                f"adapts chose none of the weights: {paths:.2000} (integers and running "
                "statistics never adapt)"
            )

    def __repr__(self) -> str:
        paths = weights.by_path(self.params)
        return f"Task({len(self.adapted_paths)} of {len(paths)} arrays of weights adapt)"

    @functools.cached_property
    def adapted_paths(self) -> tuple[str, ...]:
        return weights.trainable(self.params, self.adapts)

    @functools.cached_property
    def params_on_device(self) -> PyTree:
        return jax.device_put(self.params)

    def first_weights(self, params: PyTree, key: PRNGKeyArray) -> Copies:
        """One copy's. They are at least float32, since small updates vanish in half precision."""
        leaves = weights.by_path(params) | weights.by_path(self.restart and self.restart(key))
        if missing := [path for path in self.adapted_paths if path not in leaves]:
            raise InputError(f"these params have no {missing[0]}, which the task adapts")
        start = {path: jnp.asarray(leaves[path]) for path in self.adapted_paths}
        return {p: w.astype(jnp.promote_types(w.dtype, jnp.float32)) for p, w in start.items()}
