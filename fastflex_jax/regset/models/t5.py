"""T5 (Raffel et al., 2020), in its original form and in the gated one of ByT5 and Flan-T5.

Token 0 pads a row and starts the decoder, and token 1 ends a text.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fastflex_jax.errors import require_choice, require_range
from fastflex_jax.models import lookups
from fastflex_jax.models.dropout import dropout

PAD, END = 0, 1
FEED_FORWARD: dict[str, Any] = {
    "relu": nn.relu,
    "gated-gelu": functools.partial(nn.gelu, approximate=True),
}
_MASKED = -1e9

Params = dict[str, Any]
Tokens = Int[Array, "batch length"]
Hidden = Float[Array, "batch length d_model"]


@dataclasses.dataclass(frozen=True)
class Shape:
    """The defaults are those that all ByT5 models share.

    Attributes:
      tied: the output layer is the embedding table.
      scale_output: divide by the root of `d_model` before the output layer.
    """

    d_model: int
    d_ff: int
    heads: int
    encoder_layers: int
    decoder_layers: int
    d_kv: int = 64
    vocabulary_size: int = 384
    buckets: int = 32
    max_distance: int = 128
    feed_forward: str = "gated-gelu"
    epsilon: float = 1e-6
    tied: bool = False
    scale_output: bool = False

    def __post_init__(self) -> None:
        for name in ("d_model", "d_ff", "heads", "d_kv", "vocabulary_size"):
            require_range(name, getattr(self, name), 1, 2**20)
        for name in ("encoder_layers", "decoder_layers"):
            require_range(name, getattr(self, name), 1, 256)
        require_range("buckets", self.buckets, 4, 2**10)
        require_range("max_distance", self.max_distance, self.buckets // 2 + 1, 2**20)
        require_range("epsilon", self.epsilon, 0.0, 1.0)
        require_choice("feed_forward", self.feed_forward, FEED_FORWARD)


BYT5_SHAPES = {
    "tiny": Shape(96, 192, heads=4, encoder_layers=4, decoder_layers=1, d_kv=24),
    "small": Shape(1472, 3584, heads=6, encoder_layers=12, decoder_layers=4),
    "base": Shape(1536, 3968, heads=12, encoder_layers=18, decoder_layers=6),
    "large": Shape(1536, 3840, heads=16, encoder_layers=36, decoder_layers=12),
}


class _Style(NamedTuple):
    """What every layer needs to know. `dropout` is 0 outside training."""

    shape: Shape
    dtype: Any
    dropout: float
    remat: bool


class _KeysValues(NamedTuple):
    keys: Float[Array, "batch heads length d_kv"]
    values: Float[Array, "batch heads length d_kv"]


class _Memory(NamedTuple):
    """The encoder's output as each decoder layer sees it, and the bias that hides its padding."""

    layers: list[_KeysValues]
    bias: Float[Array, "batch 1 1 length"]


class T5(nn.Module):
    """
    Attributes:
      dtype: that of activations. Weights, norms, softmaxes and logits are float32.
      dropout: above 0, it needs a "dropout" key.
      remat: keep only each block's input, and compute the rest again for the gradient.
    """

    shape: Shape
    dtype: Any = jnp.float32
    dropout: float = 0.0
    remat: bool = False

    def setup(self) -> None:
        shape, style = self.shape, _Style(self.shape, self.dtype, self.dropout, self.remat)
        self.shared = lookups.Embed(
            shape.vocabulary_size, shape.d_model, embedding_init=nn.initializers.normal(1.0)
        )
        self.encoder = _Encoder(style)
        self.decoder = _Decoder(style)
        if not shape.tied:
            self.lm_head = _dense(style, shape.vocabulary_size, shape.d_model)

    def __call__(self, inputs: Tokens, targets: Tokens) -> Float[Array, "batch length vocabulary"]:
        """The logits of each target token, given the inputs and the targets before it."""
        previous = jnp.pad(targets, ((0, 0), (1, 0)), constant_values=PAD)[:, :-1]
        return self._logits(self.decoder(self._embed(previous), self.encode(inputs)))

    def encode(self, inputs: Tokens) -> _Memory:
        bias = jnp.where(inputs == PAD, _MASKED, 0.0)[:, None, None]
        return _Memory(self.decoder.remember(self.encoder(self._embed(inputs), bias)), bias)

    def decode_step(
        self, token: Int[Array, " batch"], position: Array, memory: _Memory, past: list[_KeysValues]
    ) -> tuple[Float[Array, "batch vocabulary"], list[_KeysValues]]:
        hidden, past = self.decoder.step(self._embed(token[:, None]), position, memory, past)
        return self._logits(hidden)[:, 0], past

    def _embed(self, tokens: Tokens) -> Hidden:
        return self.shared(tokens).astype(self.dtype)

    def _logits(self, hidden: Hidden) -> Array:
        if self.shape.scale_output:
            hidden = hidden * self.shape.d_model**-0.5
        logits = self.shared.attend(hidden) if self.shape.tied else self.lm_head(hidden)
        return logits.astype(jnp.float32)


def initial_params(shape: Shape, key: PRNGKeyArray) -> Params:
    tokens = jnp.ones((1, 1), jnp.int32)
    return T5(shape).init(key, tokens, tokens)["params"]


@functools.partial(jax.jit, static_argnames=("module", "max_length"))
def greedy(module: T5, params: Params, inputs: Tokens, max_length: int) -> Tokens:
    """The likeliest token at each step, up to the end token, and padding after it."""
    apply: Any = functools.partial(module.apply, {"params": params})
    # Methods go by name, so that those of a subclass run, as in a model that a LoRA library wraps.
    memory, shape = apply(inputs, method="encode"), module.shape
    empty = jnp.zeros((len(inputs), shape.heads, max_length, shape.d_kv), module.dtype)

    class Decoding(NamedTuple):
        position: Array
        tokens: Array  # Column 0 starts the decoder.
        past: list[_KeysValues]

    def ended(state: Decoding) -> Array:
        return (state.tokens == END).any(-1) | (inputs == PAD).all(-1)

    def advance(state: Decoding) -> Decoding:
        position, tokens, past = state
        logits, past = apply(tokens[:, position], position, memory, past, method="decode_step")
        chosen = jnp.where(ended(state), PAD, logits.argmax(-1))
        return Decoding(position + 1, tokens.at[:, position + 1].set(chosen), past)

    start = Decoding(
        jnp.zeros((), jnp.int32),
        jnp.full((len(inputs), max_length + 1), PAD, jnp.int32),
        [_KeysValues(empty, empty)] * shape.decoder_layers,
    )
    end = jax.lax.while_loop(lambda s: (s.position < max_length) & ~ended(s).all(), advance, start)
    return end.tokens[:, 1:]


def position_buckets(
    shape: Shape, length: int, bidirectional: bool
) -> Int[np.ndarray, "query key"]:
    """Near offsets have a bucket each, and far ones share buckets that widen logarithmically."""
    offset = np.arange(length) - np.arange(length)[:, None]
    count = shape.buckets // 2 if bidirectional else shape.buckets
    distance = np.abs(offset) if bidirectional else np.maximum(-offset, 0)
    exact = count // 2
    # In float32, as the published models had it: rounding decides the buckets' edges.
    ratio = np.log(np.maximum(distance, 1).astype(np.float32) / exact)
    far = exact + (ratio / math.log(shape.max_distance / exact) * (count - exact)).astype(int)
    bucket = np.where(distance < exact, distance, np.minimum(far, count - 1))
    return bucket + count * ((offset > 0) & bidirectional)


def _dense(style: _Style, features: int, fan_in: int) -> nn.Dense:
    start = nn.initializers.normal(fan_in**-0.5)
    return nn.Dense(features, False, style.dtype, kernel_init=start)


class _Layer(nn.Module):
    style: _Style

    def _norm(self) -> nn.RMSNorm:
        return nn.RMSNorm(self.style.shape.epsilon, self.style.dtype)

    def _drop(self, x: Array) -> Array:
        rate = self.style.dropout
        return dropout(x, rate, self.make_rng("dropout")) if rate else x


class _Attention(_Layer):
    def setup(self) -> None:
        shape, inner = self.style.shape, self.style.shape.heads * self.style.shape.d_kv
        self.norm = self._norm()
        # T5 has no 1/sqrt(d_kv) on its scores. The queries start that much smaller instead.
        self.q = _dense(self.style, inner, shape.d_model * shape.d_kv)
        self.k = _dense(self.style, inner, shape.d_model)
        self.v = _dense(self.style, inner, shape.d_model)
        self.o = _dense(self.style, shape.d_model, inner)

    def __call__(self, x: Hidden, bias: Array, seen: _KeysValues | None = None) -> Hidden:
        """Attends to `seen`, or else to `x` itself."""
        normed = self.norm(x)
        keys, values = seen or self.keys_values(normed)
        scores = jnp.einsum("bhqd,bhkd->bhqk", self._heads(self.q(normed)), keys)
        weights = self._drop(nn.softmax(scores.astype(jnp.float32) + bias).astype(x.dtype))
        mixed = jnp.einsum("bhqk,bhkd->bhqd", weights, values)
        return x + self._drop(self.o(mixed.swapaxes(1, 2).reshape(*x.shape[:2], -1)))

    def keys_values(self, source: Hidden) -> _KeysValues:
        return _KeysValues(self._heads(self.k(source)), self._heads(self.v(source)))

    def _heads(self, x: Array) -> Array:
        return x.reshape(*x.shape[:2], self.style.shape.heads, -1).swapaxes(1, 2)


class _FeedForward(_Layer):
    def setup(self) -> None:
        shape = self.style.shape
        self.norm = self._norm()
        if shape.feed_forward == "relu":
            self.wi = _dense(self.style, shape.d_ff, shape.d_model)
        else:
            self.wi_0 = _dense(self.style, shape.d_ff, shape.d_model)
            self.wi_1 = _dense(self.style, shape.d_ff, shape.d_model)
        self.wo = _dense(self.style, shape.d_model, shape.d_ff)

    def __call__(self, x: Hidden) -> Hidden:
        kind, normed = self.style.shape.feed_forward, self.norm(x)
        if kind == "relu":
            inner = FEED_FORWARD[kind](self.wi(normed))
        else:
            inner = FEED_FORWARD[kind](self.wi_0(normed)) * self.wi_1(normed)
        return x + self._drop(self.wo(self._drop(inner)))


class _Block(_Layer):
    def setup(self) -> None:
        self.attention = _Attention(self.style)
        self.cross = _Attention(self.style)  # The encoder never calls it, so it has no weights.
        self.feed = _FeedForward(self.style)

    def __call__(
        self,
        x: Hidden,
        bias: Array,
        memory: tuple[Array, _KeysValues] | None = None,
        past: _KeysValues | None = None,
    ) -> Hidden:
        x = self.attention(x, bias, past)
        return self.feed(self.cross(x, *memory) if memory else x)


class _Stack(_Layer):
    def _build(self, layers: int) -> None:
        shape = self.style.shape
        block = nn.remat(_Block) if self.style.remat else _Block
        self.block = [block(self.style) for _ in range(layers)]
        start = nn.initializers.normal(shape.d_model**-0.5)
        self.position_bias = self.param("position_bias", start, (shape.buckets, shape.heads))
        self.norm = self._norm()

    def _bias(self, length: int, bidirectional: bool) -> Float[Array, "heads query key"]:
        buckets = position_buckets(self.style.shape, length, bidirectional)
        bias = lookups.take_rows(self.position_bias, buckets).transpose(2, 0, 1)
        return bias if bidirectional else jnp.where(np.tri(length, dtype=bool), bias, _MASKED)


class _Encoder(_Stack):
    def setup(self) -> None:
        self._build(self.style.shape.encoder_layers)

    def __call__(self, x: Hidden, padding: Array) -> Hidden:
        x, bias = self._drop(x), padding + self._bias(x.shape[1], bidirectional=True)
        for block in self.block:
            x = block(x, bias)
        return self._drop(self.norm(x))


class _Decoder(_Stack):
    def setup(self) -> None:
        self._build(self.style.shape.decoder_layers)

    def remember(self, encoded: Hidden) -> list[_KeysValues]:
        return [block.cross.keys_values(encoded) for block in self.block]

    def __call__(self, x: Hidden, memory: _Memory) -> Hidden:
        x, bias = self._drop(x), self._bias(x.shape[1], bidirectional=False)
        for block, seen in zip(self.block, memory.layers, strict=True):
            x = block(x, bias, (memory.bias, seen))
        return self._drop(self.norm(x))

    def step(
        self, x: Hidden, position: Array, memory: _Memory, past: list[_KeysValues]
    ) -> tuple[Hidden, list[_KeysValues]]:
        """One position, whose keys and values join those of the positions before it."""
        bias = self._bias(past[0].keys.shape[2], bidirectional=False)[:, position, None]
        put = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=position, axis=2)
        longer = []
        for block, seen, before in zip(self.block, memory.layers, past, strict=True):
            new = block.attention.keys_values(block.attention.norm(x))
            longer.append(jax.tree.map(put, before, new))
            x = block(x, bias, (memory.bias, seen), longer[-1])
        return self.norm(x), longer
