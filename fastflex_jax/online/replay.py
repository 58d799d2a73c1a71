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
# An optional field that is false in a turn which is only padding, and so needs no training.
IS_REAL = "_is_real"
# The field in which a drawn example has its key for dropout.
DROPOUT_KEY = "_dropout_key"
# Draws are made for this many steps at a time, so that a count of steps need not be a shape.
BLOCK = 128


class Buffer(NamedTuple):
    """`size` examples, followed by rows of zeros. Once it is full, it is a ring.

    Attributes:
      dropped: how many of the oldest examples have made way for newer ones.
    """

    examples: Fields
    lengths: Int[Array, "capacity varying_fields"]
    size: Int[Array, ""]
    dropped: Int[Array, ""]

    def rows_of(self, places: Int[Array, "*batch"]) -> Int[Array, "*batch"]:
        """The rows at these places in the order of learning. A negative place stays as it is."""
        return jnp.where(places < 0, places, (places + self.dropped) % len(self.lengths))

    def take(self, rows: Int[Array, "*batch"], shape: Shape) -> Fields:
        """Examples, with their padding cut down to `shape`."""
        return _take(self.examples, rows, shape)

    def first_fit(self, rows: Int[Array, "batches *batch"], shapes: Sequence[Shape]) -> Array:
        """For each batch, the index of the first shape that holds all of its examples."""
        longest = self.lengths[rows.reshape(len(rows), -1)].max(axis=1)
        return padding.first_fit(shapes, longest)


class Draws(NamedTuple):
    """Which of `examples` each copy trains on at each step."""

    examples: Fields
    rows: Int[Array, "steps copies *batch"]
    dropout_keys: PRNGKeyArray | None = None

    @classmethod
    def in_order(cls, examples: Fields) -> "Draws":
        """From examples whose first two axes are steps and copies."""
        steps, copies = jax.tree.leaves(examples)[0].shape[:2]
        table = jax.tree.map(
            lambda f: jnp.asarray(f).reshape(steps * copies, *f.shape[2:]), examples
        )
        return cls(table, jnp.arange(steps * copies).reshape(steps, copies))

    def at(self, step: Int[Array, ""], shape: Shape) -> Fields:
        """The examples of one step, with their padding cut down to `shape`."""
        batch = _take(self.examples, self.rows[step], shape)
        keys = self.dropout_keys
        return batch if keys is None else {**batch, DROPOUT_KEY: keys[step]}


def empty(session: Fields, shapes: Sequence[Shape]) -> Buffer:
    """A buffer with room for the examples of a session, of which it takes only the shapes."""
    fields = ((name, f) for name, f in session.items() if name not in (LENGTHS, IS_REAL))
    examples = {name: jnp.zeros(f.shape, f.dtype) for name, f in fields}
    capacity = max(map(len, examples.values()), default=0)
    lengths = jnp.zeros((capacity, len(shapes[0])), jnp.int32)
    return Buffer(examples, lengths, jnp.int32(0), jnp.int32(0))


def add(buffer: Buffer, example: Fields, shapes: Sequence[Shape]) -> Buffer:
    """A full buffer grows. Inside `jit` its shape cannot, so there it drops its oldest example."""
    if (lengths := example.get(LENGTHS)) is None:
        lengths = jnp.array([_extent(example[name]) for name in shapes[0]], jnp.int32)
    is_known = not isinstance(buffer.size, jax.core.Tracer)
    if is_known and buffer.size == len(buffer.lengths) and not buffer.dropped:
        buffer = jax.tree.map(
            lambda a: jnp.concatenate([a, jnp.zeros_like(a)]) if a.ndim else a, buffer
        )
    row, is_full = buffer.rows_of(buffer.size), buffer.size == len(buffer.lengths)
    examples = {name: rows.at[row].set(example[name]) for name, rows in buffer.examples.items()}
    counts = buffer.size + ~is_full, buffer.dropped + is_full
    return Buffer(examples, buffer.lengths.at[row].set(lengths), *counts)


def draw(
    key: PRNGKeyArray,
    pool: Int[Array, ""],
    size_classes: Int[Array, " capacity"],
    shape: tuple[int, int, int],
    count: Int[Array, ""] | int,
) -> Int[Array, "steps copies batch"]:
    """Uniform, independent draws from the first `pool` rows, for the first `count` steps.

    Each copy sorts its batches by size class, and all copies then shuffle in the same way. For any
    one copy that is still a sequence of independent uniform draws, but at each step the copies
    hold examples of about one size, so little of the step is padding.
    """
    steps, copies, batch = shape
    noise = jax.random.uniform(key, (steps, copies + 1, batch), jnp.float32)
    rows = jnp.minimum((noise[:, 1:] * pool).astype(jnp.int32), pool - 1)
    is_unused = (jnp.arange(steps) >= count)[:, None]
    # The first column orders the shuffle. Unused steps sort last in every column.
    ranks = jnp.concatenate([noise[:, :1, 0], size_classes[rows].max(-1)], axis=1, dtype="float32")
    order = jnp.argsort(jnp.where(is_unused, jnp.inf, ranks), axis=0, stable=True)
    return jnp.take_along_axis(rows, order[order[:, 0], 1:, None], axis=0)


def _take(examples: Fields, rows: Array, shape: Shape) -> Fields:
    cut = {**examples, **{name: examples[name][:, :length] for name, length in shape.items()}}
    return jax.tree.map(lambda field: field[rows], cut)


def _extent(field: Array) -> Array:
    used = (field != 0).reshape(len(field), -1).any(axis=1)
    return jnp.max(used * jnp.arange(1, len(field) + 1))
