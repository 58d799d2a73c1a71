"""Between a domain's questions and answers, and the padded arrays that an algorithm takes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from fastflex_jax.engine.learners import Prediction
from fastflex_jax.errors import InputError
from fastflex_jax.online import padding
from fastflex_jax.online.algorithm import Fields
from fastflex_jax.online.padding import Arrays, Shape

# One turn's inputs and answer, before padding.
Encoded = tuple[Arrays, Arrays]


class EncodedSession(NamedTuple):
    """`context` is the one after the last turn, and `asked` has what `decoding_context` kept."""

    context: Any
    turns: list[Encoded]
    asked: list[Any]


class Codec:
    """This one takes dicts of arrays as they are, and predicts the algorithm's whole output.

    A `context` is what a codec remembers of a session, such as its words. It starts as None.
    """

    def encode(self, context: Any, question: Any) -> tuple[Any, Arrays]:
        return context, as_arrays(question)

    def encode_answer(self, context: Any, question: Any, answer: Any) -> tuple[Any, Arrays]:
        """`context` is the one that encoding the question gave."""
        return context, as_arrays(answer)

    def decode(
        self, context: Any, question: Any, probabilities: np.ndarray, info: PyTree
    ) -> Prediction:
        """`context` is the one that encoding the question gave, or its `decoding_context`."""
        return Prediction(probabilities.tolist())

    def decoding_context(self, context: Any) -> Any:
        """As much of a question's context as `decode` needs. A batch holds it for every turn."""
        return None

    def any_answer(self, question: Any) -> Any:
        """One that has the form of a real answer, or None if only a real one can show that."""
        return None

    def grown(self, last: Shape, longest: Shape) -> Shape:
        """The padding for a live session whose turns may have outgrown the `last` usual shape."""
        return padding.doubled_to_fit(last, longest)

    def encode_session(self, examples: Sequence[tuple[Any, Any]]) -> EncodedSession:
        context, turns, asked = None, [], []
        for question, answer in examples:
            context, inputs = self.encode(context, question)
            asked.append(self.decoding_context(context))
            context, encoded = self.encode_answer(context, question, answer)
            turns.append((inputs, encoded))
        return EncodedSession(context, turns, asked)


class Template(NamedTuple):
    """The shapes and types of one padded turn. It can stand for a turn where only those matter."""

    inputs: Mapping[str, jax.ShapeDtypeStruct]
    answer: Mapping[str, jax.ShapeDtypeStruct]

    @classmethod
    def holding(cls, turns: Sequence[Any], shape: Shape) -> "Template":
        return cls(*(padding.template(part, shape) for part in zip(*turns, strict=True)))

    @classmethod
    def tightest(cls, turns: Sequence[Any], shapes: Sequence[Shape]) -> "Template":
        return cls.holding(turns, padding.tightest(shapes, longest(turns, shapes)))

    @classmethod
    def from_json(cls, stored: Any) -> "Template":
        return cls(
            *(
                {name: jax.ShapeDtypeStruct(shape, jnp.dtype(dtype)) for name, shape, dtype in part}
                for part in stored
            )
        )

    def to_json(self) -> Any:
        return [[(name, f.shape, f.dtype.name) for name, f in part.items()] for part in self]

    def pad(self, turn: Encoded) -> Encoded:
        return jax.tree.map(lambda rows: rows[0], self.stack([turn]))

    def stack(self, turns: Sequence[Encoded], rows: int = 0) -> Encoded:
        inputs, answers = ([turn[part] for turn in turns] for part in (0, 1))
        return padding.stack(inputs, self.inputs, rows), padding.stack(answers, self.answer, rows)


def longest(turns: Sequence[Any], shapes: Sequence[Shape]) -> Shape:
    """The greatest length in `turns` of each field that `shapes` name."""
    return padding.envelope(padding.shape_of({**x, **y}, shapes[-1]) for x, y in turns)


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
