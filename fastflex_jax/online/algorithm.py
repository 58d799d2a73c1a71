"""Online learning as pure functions: an algorithm, and a whole session of it as one `scan`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fastflex_jax.errors import InputError

# Arrays by name, on the host or on a device.
Fields = Mapping[str, Any]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Algorithm:
    """Three pure functions over one state. `params` stay outside it, so that sessions share them.

    An algorithm is a pytree. Arguments that its functions bind with `jax.tree_util.Partial` are
    its leaves, so algorithms that differ only in such values share one compiled program.

    Attributes:
      init: `(params, key, inputs, answers) -> state`. The last two are `jax.ShapeDtypeStruct`s of
        a whole session, whose first axis is turns. They give sizes, and hold no data.
      predict: `(params, state, inputs) -> (probabilities, info)`, for one turn.
      learn: `(params, state, inputs, answer) -> (state, info)`. If `info` has a `loss`, as an
        attribute or a key, it must be that of the prediction made before learning.
    """

    init: Callable[[PyTree, PRNGKeyArray, Fields, Fields], PyTree]
    predict: Callable[[PyTree, PyTree, Fields], tuple[Array, PyTree]]
    learn: Callable[[PyTree, PyTree, Fields, Fields], tuple[PyTree, PyTree]]

    def __post_init__(self) -> None:
        for name, function in vars(self).items():
            if callable(function) and not isinstance(function, Partial):
                object.__setattr__(self, name, Partial(function))


@functools.lru_cache(maxsize=32)
def algorithm_of(network: Any) -> Algorithm:
    """From an object's three methods. Equal objects give one algorithm, which compiles once."""
    return Algorithm(network.init, network.predict, network.learn)


class Trace(NamedTuple):
    """A session. Every field but `state` has a first axis of turns.

    Attributes:
      probabilities, loss: of each turn's prediction, made before its answer was seen.
      predict_info, learn_info: whatever else the algorithm reported, such as what each copy did.
      state: after the last turn.
    """

    probabilities: Float[Array, "turns *outputs"]
    loss: Float[Array, " turns"] | None
    predict_info: PyTree
    learn_info: PyTree
    state: PyTree


def play_turn(
    algorithm: Algorithm, params: PyTree, state: PyTree, inputs: Fields, answer: Fields
) -> tuple[PyTree, tuple[Array, PyTree, PyTree]]:
    """Predicts and then learns. Gives the next state, the probabilities, and both infos."""
    probabilities, predict_info = algorithm.predict(params, state, inputs)
    state, learn_info = algorithm.learn(params, state, inputs, answer)
    return state, (probabilities, predict_info, learn_info)


def rollout(
    algorithm: Algorithm, params: PyTree, key: PRNGKeyArray, inputs: Fields, answers: Fields
) -> Trace:
    """Predicts and then learns each turn in order. It can be jitted, vmapped and differentiated.

    The first axis of each array in `inputs` and `answers` is turns.
    """
    session = jax.tree.map(jnp.asarray, (inputs, answers))
    turns = {field.shape[:1] for field in jax.tree.leaves(session)}
    if len(turns) != 1 or () in turns:
        shapes = jax.tree.map(lambda field: str(field.shape), session)
        raise InputError(f"every input and answer needs the same first axis of turns: {shapes}")
    params = jax.tree.map(jnp.asarray, params)

    # Differentiation keeps only the state between turns, and computes each turn again.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(state: PyTree, example: tuple[Fields, Fields]) -> tuple[PyTree, tuple]:
        return play_turn(algorithm, params, state, *example)

    state = algorithm.init(params, key, *shapes_of(session))
    state, (probabilities, predict_info, info) = jax.lax.scan(step, state, session)
    loss = info.get("loss") if isinstance(info, Mapping) else getattr(info, "loss", None)
    return Trace(probabilities, loss, predict_info, info, state)


def shapes_of(tree: PyTree, *leading: int) -> PyTree[jax.ShapeDtypeStruct]:
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct((*leading, *a.shape), a.dtype), tree)
