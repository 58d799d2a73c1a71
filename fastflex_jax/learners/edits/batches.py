"""Encoded turns as padded batches for training."""

import pickle
import zlib
from collections.abc import Iterable, Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fastflex_jax.learners.edits import encoding
from fastflex_jax.learners.edits.candidates import UNLISTED
from fastflex_jax.learners.edits.likelihood import CONFIRMED, WHOLE
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays
from fastflex_jax.training.steps import Total

# The length of each of `encoding.AXES`, and the count of "blanks".
Sizes = Mapping[str, int]
# Training leaves out turns that make more edits than this.
MOST_EDITS = 6
# The fields whose second axis is of blanks.
_BY_BLANK = ("field_rates", "similarity_rates")


def trimmed(inputs: Arrays, answer: Arrays) -> Arrays:
    """One turn, without the room for blanks that it does not have."""
    count = max(int(inputs["blanks"].max()), 1)
    fewer = {name: inputs[name][:, :count].copy() for name in _BY_BLANK if name in inputs}
    fewer["field_words"] = inputs["field_words"][:count]
    return {**inputs, **answer, **fewer}


def sizes_of(turn: Arrays) -> Sizes:
    found = {axis: len(turn[names[0]]) for axis, names in encoding.AXES.items()}
    return {**found, "blanks": len(turn["field_words"])}


def fits(turn: Arrays, sizes: Sizes) -> bool:
    return turn["derivations"][:, -1].max() <= WHOLE + MOST_EDITS and padding.holds(
        sizes, sizes_of(turn)
    )


def stacked(turns: Iterable[Arrays], like: Arrays, sizes: Sizes, rows: int) -> Arrays:
    """A turn that does not fit becomes a row of zeros, which counts for nothing."""
    form = {
        name: np.zeros((0, sizes["blanks"], each.shape[2]), each.dtype)
        if name in _BY_BLANK
        else each
        for name, each in like.items()
    }
    template = padding.template([form], {**encoding.shape(sizes), "field_words": sizes["blanks"]})
    return padding.stack([turn if fits(turn, sizes) else {} for turn in turns], template, rows)


def totals(log_chances: Array, batch: Arrays) -> tuple[Total, Total]:
    """The accuracy and the loss. A turn is right if its target is listed and likelier than not."""
    is_scored = batch["kind"] == CONFIRMED
    is_right = is_scored & (log_chances > np.log(0.5)) & ~batch["gives"][..., UNLISTED]
    loss = -jnp.where(is_scored, log_chances, 0).sum()
    return Total(is_right.sum(), is_scored.sum()), Total(loss, is_scored.sum().clip(1))


def packed(turns: Sequence[Arrays]) -> bytes:
    """Thousands of sessions fit in memory like this. These bytes are never stored."""
    return zlib.compress(pickle.dumps(turns), 1)


def unpacked(data: bytes) -> list[Arrays]:
    return pickle.loads(zlib.decompress(data))
