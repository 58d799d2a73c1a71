"""An algorithm with all that the host needs to run it: weights, a codec, and saved states."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from fastflex_jax.engine.codecs import Codec, Encoded, EncodedSession, Template
from fastflex_jax.engine.learners import Snapshot
from fastflex_jax.online import padding
from fastflex_jax.online.algorithm import Algorithm, shapes_of
from fastflex_jax.online.padding import Shape
from fastflex_jax.system import compilation

# What an algorithm's `predict` gives, on the host.
Output = tuple[np.ndarray, PyTree]
# The turns that a state has room for. Each size compiles anew, so there are few.
_CAPACITIES = (256, 1024, 4096)


class Layout(NamedTuple):
    """What decides the shapes of a session's state: a padded turn, and room for so many turns."""

    template: Template
    capacity: int

    @classmethod
    def for_turns(cls, template: Template, turns: int) -> "Layout":
        return cls(template, padding.bucket(turns, _CAPACITIES))


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """
    Attributes:
      shapes: lengths to pad turns to, cheapest first.
      learning: the kind of program that `learn` is, which decides how it is compiled.
    """

    algorithm: Algorithm
    params: PyTree
    seed: int
    shapes: Sequence[Shape]
    codec: Codec
    learning: compilation.Kind = dataclasses.field(default="inner loop", kw_only=True)
    # Whether a state suits longer turns once it is padded, so that no turn is learned again.
    pads_state_with_zeros = False

    @functools.cached_property
    def batch_key(self) -> Hashable:
        """Programs with equal keys can run side by side, and encode a session alike."""
        leaves, structure = jax.tree.flatten(self.algorithm)
        forms = tuple((np.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)
        key: Any = structure, forms, id(self.params), str(self.shapes), type(self.codec)
        return key

    @functools.cached_property
    def on_host(self) -> Algorithm:
        """The algorithm with NumPy arrays as its leaves."""
        return jax.tree.map(lambda leaf: np.asarray(leaf, jnp.result_type(leaf)), self.algorithm)

    def add_lengths(self, turn: Encoded) -> Encoded:
        """The codec's turn, with any further fields that the algorithm takes."""
        return turn

    def encode(self, examples: Sequence[tuple[Any, Any]]) -> EncodedSession:
        session = self.codec.encode_session(examples)
        return session._replace(turns=list(map(self.add_lengths, session.turns)))

    def postprocess(self, probabilities: np.ndarray, info: PyTree) -> Output:
        """What `predict` gave, after any part of it that runs on the host."""
        return probabilities, info

    def fresh_state(self, layout: Layout) -> PyTree:
        forms, structure = jax.tree.flatten(shapes_of(*layout))
        start = compilation.jit(_init, "brief", static_argnums=(3, 4))
        return start(self.on_host.init, self.params, np.uint32(self.seed), structure, tuple(forms))

    def padded_state(self, state: PyTree, layout: Layout) -> PyTree:
        longer = jax.tree.map(padding.resize, jax.device_get(state), self.fresh_state(layout))
        return jax.device_put(longer)

    def learned(self, state: PyTree, turn: Encoded, prepared: PyTree = None) -> PyTree:
        """The state after a padded turn. It reuses the memory of the state that it is given.

        Args:
          prepared: what `predicted` gave for this state and these inputs, if it was asked.
        """
        learn = compilation.jit(_learn, self.learning, donate_argnums=2)
        return learn(self.on_host.learn, self.params, state, *turn)

    def predicted(self, state: PyTree, inputs: padding.Arrays) -> tuple[Output, PyTree]:
        """The prediction, and any of its work that `learned` can use."""
        predict = compilation.jit(_predict, "inference")
        output = predict(self.on_host.predict, self.params, state, inputs)
        return self.postprocess(*jax.device_get(output)), None

    def snapshot(self, state: PyTree) -> Snapshot:
        """Every array of the state, as bytes, since not every type has a stored form."""
        leaves = (key_data(leaf) for leaf in jax.tree.leaves(state))
        return {str(n): np.array(leaf).reshape(-1).view(np.uint8) for n, leaf in enumerate(leaves)}

    def restore(self, layout: Layout, turns: Sequence[Encoded], snapshot: Snapshot) -> PyTree:
        """The state that learned `turns` and then gave `snapshot`, in the shapes of `layout`.

        A snapshot only saves time. If it is empty or has other shapes, the turns are learned again.
        """
        state = self.fresh_state(layout)
        leaves, structure = jax.tree.flatten(state)
        sizes = {str(number): key_data(leaf).nbytes for number, leaf in enumerate(leaves)}
        if sizes == {name: stored.nbytes for name, stored in snapshot.items()}:
            stored = (snapshot[name] for name in sizes)
            return jax.tree.unflatten(structure, map(_from_bytes, stored, leaves))
        for turn in turns:
            state = self.learned(state, layout.template.pad(turn))
        return state


def key_data(leaf: Any) -> Any:
    """An array as it is, or the integers inside a random key."""
    leaf = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
    return jax.random.key_data(leaf) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf


def _init(init: Callable[..., Any], params: PyTree, seed: Any, structure: Any, forms: tuple) -> Any:
    return init(params, jax.random.key(seed), *jax.tree.unflatten(structure, forms))


def _predict(predict: Callable[..., Any], *arguments: Any) -> Any:
    return predict(*arguments)


def _learn(learn: Callable[..., Any], *arguments: Any) -> PyTree:
    return learn(*arguments)[0]


def _from_bytes(stored: np.ndarray, like: Any) -> Any:
    data = key_data(like)
    array = jax.device_put(stored.view(data.dtype).reshape(data.shape).copy())
    return (
        array if data is like else jax.random.wrap_key_data(array, impl=jax.random.key_impl(like))
    )
