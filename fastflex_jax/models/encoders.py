"""Encoders: word vectors in, the vectors that a decoder attends to out."""

import jax.numpy as jnp
from flax import linen as nn

from fastflex_jax.models import lookups
from fastflex_jax.models.layers import (
    LSTM,
    Mask,
    ResidualConv,
    Sequence,
    TransformerBlock,
    rms_norm,
)

_WORD_POSITIONS = 16


class LSTMEncoder(nn.Module):
    layers: int
    dropout: float

    @nn.compact
    def __call__(self, words: Sequence, mask: Mask, *, train: bool) -> tuple[Sequence, Mask]:
        for layer in range(self.layers):
            words = nn.Dropout(self.dropout, deterministic=not train)(words)
            words = LSTM(name=f"lstm_{layer}")(words, mask)
        return words, mask


class ConvEncoder(nn.Module):
    layers: int
    dropout: float

    @nn.compact
    def __call__(self, words: Sequence, mask: Mask, *, train: bool) -> tuple[Sequence, Mask]:
        length, width = words.shape[-2:]
        positions = jnp.minimum(jnp.arange(length), _WORD_POSITIONS - 1)
        words += lookups.Embed(_WORD_POSITIONS, width, name="positions")(positions)
        words = nn.Dropout(self.dropout, deterministic=not train)(words)
        for layer in range(self.layers):
            words = ResidualConv(name=f"conv_{layer}")(words, mask)
        return words, mask


class TransformerEncoder(nn.Module):
    layers: int
    dropout: float

    @nn.compact
    def __call__(self, words: Sequence, mask: Mask, *, train: bool) -> tuple[Sequence, Mask]:
        words = nn.Dropout(self.dropout, deterministic=not train)(words)
        for layer in range(self.layers):
            words = TransformerBlock(name=f"block_{layer}")(words, mask)
        return rms_norm(words), mask


class BagOfWordsEncoder(nn.Module):
    """The mean of the word vectors, as a sequence of one."""

    dropout: float

    @nn.compact
    def __call__(self, words: Sequence, mask: Mask, *, train: bool) -> tuple[Sequence, Mask]:
        words = nn.Dropout(self.dropout, deterministic=not train)(words)
        total = jnp.where(mask[..., None], words, 0).sum(-2, keepdims=True)
        count = mask.sum(-1, keepdims=True)
        return total / jnp.maximum(count, 1)[..., None], count > 0
