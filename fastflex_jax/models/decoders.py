"""Decoders: read a state cell by cell, attend to the words, and label every cell in one pass."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from fastflex_jax.models.layers import (
    LSTM,
    Attention,
    Mask,
    Memory,
    ResidualConv,
    Sequence,
    TransformerBlock,
    rms_norm,
)


class Decoder(nn.Module):
    """What all decoders share: the embedding of cells, one attention, and the output layer."""

    width: int
    layers: int
    dropout: float
    feature_sizes: tuple[int, ...]
    classes: int

    @nn.compact
    def __call__(
        self,
        cells: Int[Array, "*batch length features"],
        words: Sequence,
        word_mask: Mask,
        vectors: Sequence | float = 0.0,
        *,
        train: bool,
    ) -> Float[Array, "*batch length classes"]:
        """A cell whose first feature is 0 is padding. `vectors` add to the cells' embeddings."""
        hidden = nn.Dropout(self.dropout, deterministic=not train)(self._embed(cells) + vectors)
        attention = Attention(self.width, name="attention")
        memory = attention.remember(words, word_mask)
        for layer in range(self.layers):
            hidden = self.layer(layer, hidden, cells[..., 0] > 0, attention, memory)
        return nn.Dense(self.classes, name="output")(hidden)

    @nn.nowrap
    def _embed(self, cells: Int[Array, "*batch length features"]) -> Sequence:
        """Sums one vector for each feature. Values past a feature's size share its last vector."""
        indicators = [
            jax.nn.one_hot(jnp.minimum(cells[..., feature], size - 1), size)
            for feature, size in enumerate(self.feature_sizes)
        ]
        init = nn.initializers.normal(len(indicators) ** -0.5)
        embed = nn.Dense(self.width, use_bias=False, kernel_init=init, name="cells")
        return embed(jnp.concatenate(indicators, axis=-1))

    @nn.nowrap
    def layer(
        self, index: int, hidden: Sequence, mask: Mask, attention: Attention, memory: Memory
    ) -> Sequence:
        raise NotImplementedError


class ConvDecoder(Decoder):
    @nn.nowrap
    def layer(
        self, index: int, hidden: Sequence, mask: Mask, attention: Attention, memory: Memory
    ) -> Sequence:
        return ResidualConv(name=f"conv_{index}")(attention(hidden, memory), mask)


class TransformerDecoder(Decoder):
    @nn.nowrap
    def layer(
        self, index: int, hidden: Sequence, mask: Mask, attention: Attention, memory: Memory
    ) -> Sequence:
        hidden = TransformerBlock(name=f"block_{index}")(hidden, mask, memory)
        return rms_norm(hidden) if index == self.layers - 1 else hidden


class LSTMDecoder(Decoder):
    @nn.nowrap
    def layer(
        self, index: int, hidden: Sequence, mask: Mask, attention: Attention, memory: Memory
    ) -> Sequence:
        return attention(LSTM(name=f"lstm_{index}")(hidden, mask), memory)
