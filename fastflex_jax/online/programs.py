"""An algorithm with all that the host needs to run it: weights, encoding, and saved states."""

import dataclasses
import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from fastflex_jax.errors import InputError
from fastflex_jax.online import padding
from fastflex_jax.online.algorithm import Algorithm, Fields
from fastflex_jax.online.learners import Example, Prediction, Snapshot
from fastflex_jax.online.padding import Arrays, Shape

# One turn's inputs and answer, before padding.
Encoded = tuple[Arrays, Arrays]
# The turns that a state has room for. Each size compiles anew, so there are few.
CAPACITIES = (256, 1024, 4096)


class Codec:
    """Turns a domain's questions and answers into arrays, and outputs back into predictions.

    This one takes dicts of arrays as they are, and predicts the algorithm's whole output.
    """

    def encode(self, context: Any, question: Any) -> tuple[Any, Arrays]:
        """`context` is what it remembers of a session, such as its words. It starts as None."""
        return context, as_arrays(question)

    def encode_answer(self, question: Any, answer: Any) -> Arrays:
        return as_arrays(answer)

    def encode_turn(self, context: Any, question: Any, answer: Any) -> tuple[Any, Encoded]:
        """A codec whose context also grows with answers replaces this, and `in_context`."""
        context, inputs = self.encode(context, question)
        return context, (inputs, self.encode_answer(question, answer))

    def in_context(self, context: Any) -> "Codec":
        """The codec that decodes a session's outputs, up to the turn that left this context."""
        return self

    def any_answer(self, question: Any) -> Any:
        """One that has the form of a real answer, or None if only a real one can show that."""
        return None

    def decode(self, question: Any, probabilities: np.ndarray, info: PyTree) -> Prediction:
        return Prediction(probabilities.tolist())


class Template(NamedTuple):
    """The shapes and types of one padded turn."""

    inputs: Mapping[str, jax.ShapeDtypeStruct]
    answer: Mapping[str, jax.ShapeDtypeStruct]

    @classmethod
    def holding(cls, turns: Sequence[Encoded], shape: Shape) -> "Template":
        return cls(*(padding.template(part, shape) for part in zip(*turns, strict=True)))

    def pad(self, turn: Encoded) -> Encoded:
        return jax.tree.map(lambda rows: rows[0], self.stack([turn]))

    def stack(self, turns: Sequence[Encoded], rows: int = 0) -> Encoded:
        inputs, answers = ([turn[part] for turn in turns] for part in (0, 1))
        return padding.stack(inputs, self.inputs, rows), padding.stack(answers, self.answer, rows)


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    algorithm: Algorithm
    params: PyTree
    seed: int
    shapes: Sequence[Shape]
    codec: Codec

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

    def encode_turn(self, context: Any, example: Example) -> tuple[Any, Encoded]:
        return self.codec.encode_turn(context, *example)

    def encode(self, examples: Iterable[Example]) -> tuple[Any, list[Encoded]]:
        """A session's turns, and the context after the last."""
        context, turns = None, []
        for example in examples:
            context, turn = self.encode_turn(context, example)
            turns.append(turn)
        return context, turns

    def longest(self, turns: Iterable[Encoded]) -> Shape:
        names = self.shapes[-1]
        return padding.envelope(padding.shape_of({**x, **y}, names) for x, y in turns)

    def template(self, turns: Sequence[Encoded]) -> Template:
        """The tightest padding that holds all of `turns`."""
        return Template.holding(turns, padding.tightest(self.shapes, self.longest(turns)))

    def decode(
        self, context: Any, question: Any, probabilities: np.ndarray, info: PyTree
    ) -> Prediction:
        return self.codec.in_context(context).decode(question, probabilities, info)

    def snapshot(self, state: PyTree) -> Snapshot:
        """Every array of the state, as bytes, since not every type has a stored form."""
        leaves = (key_data(leaf) for leaf in jax.tree.leaves(state))
        return {str(n): np.array(leaf).reshape(-1).view(np.uint8) for n, leaf in enumerate(leaves)}

    def restore(self, fresh: PyTree, turns: Sequence[Encoded], snapshot: Snapshot) -> PyTree:
        """The state that learned `turns` and then gave `snapshot`, in the shapes of `fresh`."""

        def restored(number: int, like: Any) -> Any:
            data = key_data(like)
            array = snapshot[str(number)].view(data.dtype).reshape(data.shape)
            if data is like:
                return array
            return jax.random.wrap_key_data(array, impl=jax.random.key_impl(like))

        leaves, structure = jax.tree.flatten(fresh)
        return jax.tree.unflatten(structure, map(restored, range(len(leaves)), leaves))


def as_arrays(fields: Fields) -> Arrays:
    """A user's example, in the types that JAX computes with."""
    if not isinstance(fields, Mapping):
        raise InputError(f"inputs and answers must be dicts of arrays, not {fields!r:.80}")
    arrays = {}
    for name, value in fields.items():
        try:
            array = np.asarray(value)
            if not (array.dtype == bool or jnp.issubdtype(array.dtype, jnp.number)):
                raise TypeError
        except (TypeError, ValueError):
            raise InputError(
                f"the field {name!r} must be an array of numbers, not {value!r:.60} (for a random "
                "key, pass its jax.random.key_data, or give the task training_logits)"
            ) from None
        arrays[name] = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
    return arrays


def key_data(leaf: Any) -> Any:
    """An array as it is, or the integers inside a random key."""
    leaf = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
    return jax.random.key_data(leaf) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf
