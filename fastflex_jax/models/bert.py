"""BERT's encoder in Linen, and a frozen sentence encoder that is built on it."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from fastflex_jax.errors import InputError
from fastflex_jax.models import folders, hub
from fastflex_jax.system import compilation, extras, runtime

# A text is padded to the first of these counts of tokens that holds it, and cut at the last.
_LENGTHS = (8, 12, 16, 24, 32, 64, 128, 512)
# Each layer of a block, and its name in `transformers`.
_LAYERS = {
    **{name: f"attention.self.{name}" for name in ("query", "key", "value")},
    "mix": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "output_norm": "output.LayerNorm",
}


class Block(nn.Module):
    heads: int
    inner_width: int
    epsilon: float

    @nn.compact
    def __call__(
        self, vectors: Float[Array, "tokens width"], is_token: Bool[Array, " tokens"]
    ) -> Array:
        count, width = vectors.shape
        norm = functools.partial(nn.LayerNorm, self.epsilon, use_fast_variance=False)
        query, key, value = (
            nn.Dense(width, name=name)(vectors).reshape(count, self.heads, -1)
            for name in ("query", "key", "value")
        )
        attended = nn.dot_product_attention(query, key, value, mask=is_token).reshape(count, width)
        vectors = norm(name="attention_norm")(vectors + nn.Dense(width, name="mix")(attended))
        inner = nn.gelu(nn.Dense(self.inner_width, name="widen")(vectors), approximate=False)
        return norm(name="output_norm")(vectors + nn.Dense(width, name="narrow")(inner))


class Bert(nn.Module):
    """It takes embeddings, since the table holds most of the weights and a text needs few rows."""

    layers: int
    heads: int
    inner_width: int
    epsilon: float

    @nn.compact
    def __call__(self, embedded: Array, is_token: Array) -> Float[Array, "layers tokens width"]:
        found = [nn.LayerNorm(self.epsilon, use_fast_variance=False, name="norm")(embedded)]
        for number in range(self.layers):
            block = Block(self.heads, self.inner_width, self.epsilon, name=f"block_{number}")
            found.append(block(found[-1], is_token))
        return jnp.stack(found[1:])


class Reading(NamedTuple):
    """`offsets` has each token's first character and its end. The marks at either end have none."""

    offsets: Sequence[tuple[int, int]]
    by_layer: Float[np.ndarray, "layers tokens width"]


class SentenceEncoder:
    """A BERT model of Hugging Face, from the hub or a folder. It runs on the CPU device."""

    def __init__(self, name: str) -> None:
        repository = hub.Repository(name)
        config = repository.json("config.json")
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise InputError(f"{name} is not a BERT model")
        library, path = extras.require("tokenizers", "hub"), repository.required("tokenizer.json")
        try:
            self._tokenizer = library.Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises plain exceptions.
            raise InputError(f"{path}: damaged tokenizer: {error}") from None
        weights = {key.removeprefix("bert."): each for key, each in repository.weights().items()}
        try:
            sizes = (
                "num_hidden_layers",
                "num_attention_heads",
                "intermediate_size",
                "layer_norm_eps",
            )
            self._module = Bert(*(config[each] for each in sizes))
            self._params = jax.device_put(
                _params(weights, self._module.layers), runtime.host_device()
            )
            self._table, positions, types = (
                weights[f"embeddings.{each}_embeddings.weight"]
                for each in ("word", "position", "token_type")
            )
        except KeyError as error:
            raise InputError(f"{name}: this model lacks {error}") from None
        self._positions, self.width = (positions + types[0])[: _LENGTHS[-1]], self._table.shape[1]
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(len(self._positions))

    def read(self, text: str) -> Reading:
        tokens = self._tokenizer.encode(text)
        embedded = self._table[tokens.ids] + self._positions[: len(tokens.ids)]
        return Reading(tokens.offsets, self._run(embedded, _padded_length(len(embedded))))

    def embedding(self, text: str) -> Float[np.ndarray, " width"]:
        """The sum of its tokens' rows in the table, which takes no pass through the network."""
        return self._table[self._tokenizer.encode(text, add_special_tokens=False).ids].sum(0)

    def warm_up(self, tokens: int) -> None:
        for length in (each for each in _LENGTHS if each <= _padded_length(tokens)):
            self._run(self._table[:1], length)

    def _run(self, embedded: np.ndarray, length: int) -> np.ndarray:
        padded = np.pad(embedded.astype(np.float32), ((0, length - len(embedded)), (0, 0)))
        run = compilation.jit(_apply, "inference", static_argnums=0)
        found = run(self._module, self._params, padded, np.arange(length) < len(embedded))
        return np.asarray(found)[:, : len(embedded)]


@functools.cache
def load(name: str) -> SentenceEncoder:
    """All the learners of a process share it."""
    return SentenceEncoder(name)


def _padded_length(tokens: int) -> int:
    return next((each for each in _LENGTHS if each >= tokens), _LENGTHS[-1])


def _apply(module: Bert, params: Any, *given: Array) -> Any:
    return module.apply({"params": params}, *given)


def _params(weights: hub.Weights, layers: int) -> Any:
    names = {"norm": "embeddings.LayerNorm"} | {
        f"block_{number}/{ours}": f"encoder.layer.{number}.{theirs}"
        for number in range(layers)
        for ours, theirs in _LAYERS.items()
    }
    found = {}
    for ours, theirs in names.items():
        found[f"{ours}/{'scale' if ours.endswith('norm') else 'kernel'}"] = weights[
            f"{theirs}.weight"
        ].T
        found[f"{ours}/bias"] = weights[f"{theirs}.bias"]
    return folders.nested(
        {name: np.ascontiguousarray(each, np.float32) for name, each in found.items()}
    )
