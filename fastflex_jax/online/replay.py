"""The buffer of a session's examples, and random draws from it. All of it runs on the device."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from fastflex_jax.online import padding
from fastflex_jax.online.algorithm import Fields
from fastflex_jax.online.padding import Shape

# An optional field of an example: its lengths before padding, in the order of the first shape's
# names. Without it, trailing zeros count as padding, which affects only the order of draws.
LENGTHS = "_lengths"


class Buffer(NamedTuple):
    """`size` examples, followed by rows of zeros."""

    examples: Fields
    lengths: Int[Array, "capacity varying_fields"]
    size: Int[Array, ""]

    def take(self, rows: Int[Array, "*batch"], shape: Shape) -> Fields:
        """Examples, with their padding cut down to `shape`."""
        return {
            name: (field[:, : shape[name]] if name in shape else field)[rows]
            for name, field in self.examples.items()
        }

    def first_fit(self, rows: Int[Array, "batches *batch"], shapes: Sequence[Shape]) -> Array:
        """For each batch, the index of the first shape that holds all of its examples."""
        longest = self.lengths[rows.reshape(len(rows), -1)].max(axis=1)
        return padding.first_fit(shapes, longest)


def empty(session: Fields, shapes: Sequence[Shape]) -> Buffer:
    """A buffer with room for the examples of a session, of which it takes only the shapes."""
    examples = {name: jnp.zeros(f.shape, f.dtype) for name, f in session.items() if name != LENGTHS}
    capacity = max(map(len, examples.values()), default=0)
    return Buffer(examples, jnp.zeros((capacity, len(shapes[0])), jnp.int32), jnp.int32(0))


def add(buffer: Buffer, example: Fields, shapes: Sequence[Shape]) -> Buffer:
    if (lengths := example.get(LENGTHS)) is None:
        lengths = jnp.array([_extent(example[name]) for name in shapes[0]], jnp.int32)
    examples = {
        name: rows.at[buffer.size].set(example[name]) for name, rows in buffer.examples.items()
    }
    return Buffer(examples, buffer.lengths.at[buffer.size].set(lengths), buffer.size + 1)


def draw(
    key: PRNGKeyArray,
    pool: Int[Array, ""],
    size_classes: Int[Array, " capacity"],
    shape: tuple[int, int, int],
) -> Int[Array, "steps copies batch"]:
    """Uniform, independent draws from the first `pool` rows, with the given shape.

    Each copy sorts its batches by size class, and all copies then shuffle in the same way. For any
    one copy that is still a sequence of independent uniform draws, but at each step the copies
    hold examples of about one size, so little of the step is padding.
    """
    steps, copies, batch = shape
    noise = jax.random.uniform(key, (steps, copies + 1, batch), jnp.float32)
    rows = jnp.minimum((noise[:, 1:] * pool).astype(jnp.int32), pool - 1)
    by_size = jnp.argsort(size_classes[rows].max(-1), axis=0, stable=True)
    shuffle = jnp.argsort(noise[:, 0, 0])
    return jnp.take_along_axis(rows, by_size[shuffle, :, None], axis=0)


def _extent(field: Array) -> Array:
    used = (field != 0).reshape(len(field), -1).any(axis=1)
    return jnp.max(used * jnp.arange(1, len(field) + 1))
