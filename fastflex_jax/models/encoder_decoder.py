"""Any encoder paired with any decoder, as in section 3.1 of The Fast and the Flexible."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import traverse_util
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.models import lookups
from fastflex_jax.models.decoders import ConvDecoder, Decoder, LSTMDecoder, TransformerDecoder
from fastflex_jax.models.encoders import (
    BagOfWordsEncoder,
    ConvEncoder,
    LSTMEncoder,
    TransformerEncoder,
)
from fastflex_jax.models.own_modules import OwnModule
from fastflex_jax.storage.records import stored_fields

ENCODERS: Mapping[str, Callable[["Architecture"], nn.Module]] = {
    "seq": lambda arch: LSTMEncoder(arch.lstm_layers, arch.dropout, name="encoder"),
    "conv": lambda arch: ConvEncoder(arch.conv_layers, arch.dropout, name="encoder"),
    "bow": lambda arch: BagOfWordsEncoder(arch.dropout, name="encoder"),
    "attn": lambda arch: TransformerEncoder(arch.conv_layers, arch.dropout, name="encoder"),
}
# Each decoder, and its number of layers.
DECODERS: Mapping[str, Callable[["Architecture"], tuple[type[Decoder], int]]] = {
    "seq": lambda arch: (LSTMDecoder, arch.lstm_layers),
    "conv": lambda arch: (ConvDecoder, arch.conv_layers),
    "attn": lambda arch: (TransformerDecoder, arch.conv_layers),
}
ARCHITECTURES = ("seq2conv", "seq2seq", "conv2seq", "conv2conv", "bow2seq", "bow2conv", "attn2attn")

# Weights by path, such as "decoder/output/bias". Flat, so that subsets are easy to take and merge.
Params = dict[str, Array]


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The choices that section 4.1 searches. `seq` is an LSTM and `bow` a bag of words.

    `attn` is ours: a transformer of `conv_layers` blocks, each of which holds a convolution.
    """

    name: str = "seq2conv"
    width: int = 64
    lstm_layers: int = 1
    conv_layers: int = 4
    dropout: float = 0.2

    def __post_init__(self) -> None:
        require_choice("arch", self.name, ARCHITECTURES)
        require_range("width", self.width, 1, 4096)
        require_range("lstm_layers", self.lstm_layers, 1, 32)
        require_range("conv_layers", self.conv_layers, 1, 32)
        require_range("dropout", self.dropout, 0.0, 0.99)

    def describe(self) -> dict[str, Any]:
        return stored_fields(self, ("name", "width", "lstm_layers", "conv_layers", "dropout"))


class EncoderDecoder(nn.Module):
    """Labels each cell of a state, given an utterance.

    The word embeddings are the weight `words`, whose row 0 is padding. A learner with embeddings
    of its own passes `vectors` too, and `words` then only marks the padding.

    Attributes:
      own_encoder: takes the place of the architecture's encoder.
      own_adapter: follows the encoder.
    """

    architecture: Architecture
    feature_sizes: tuple[int, ...]
    classes: int
    own_encoder: OwnModule | None = None
    own_adapter: OwnModule | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.feature_sizes:
            raise InputError("feature_sizes must not be empty")
        for size in (*self.feature_sizes, self.classes):
            require_range("each of feature_sizes and classes", size, 1, 4096)

    @nn.compact
    def __call__(
        self,
        words: Int[Array, "*batch words"],
        cells: Int[Array, "*batch cells features"],
        vectors: Float[Array, "*batch words width"] | None = None,
        *,
        train: bool = False,
    ) -> Float[Array, "*batch cells classes"]:
        if vectors is None:
            vectors = lookups.take_rows(self.get_variable("params", "words"), words)
        arch = self.architecture
        encoder, decoder = arch.name.split("2")
        encoded, mask = vectors, words > 0
        if self.own_encoder is None:
            encoded, mask = ENCODERS[encoder](arch)(encoded, mask, train=train)
        for part, own in own_modules(self).items():
            params = traverse_util.flatten_dict(self.get_variable("params", part) or {}, sep="/")
            encoded = own(params, encoded, mask, self.make_rng("dropout") if train else None)
        kind, layers = DECODERS[decoder](arch)
        decode = kind(
            arch.width, layers, arch.dropout, self.feature_sizes, self.classes, name="decoder"
        )
        return decode(cells, encoded, mask, train=train)


def own_modules(module: EncoderDecoder) -> dict[str, OwnModule]:
    """By the first word of their weights' paths, in the order in which they run."""
    parts = {"encoder": module.own_encoder, "adapter": module.own_adapter}
    return {part: own for part, own in parts.items() if own}


def initial_params(module: EncoderDecoder, key: PRNGKeyArray, vocabulary_size: int) -> Params:
    """Random weights, with N(0, 1) embeddings for `vocabulary_size` words and padding."""
    table_key, key = jax.random.split(key)
    table = jax.random.normal(table_key, (vocabulary_size + 1, module.architecture.width))
    cells = jnp.ones((1, len(module.feature_sizes)), jnp.int32)
    given = {"words": table}
    for number, (part, own) in enumerate(own_modules(module).items()):
        weights = own.initial_params(jax.random.fold_in(table_key, number), table.shape[1])
        given |= {f"{part}/{path}": weight for path, weight in weights.items()}
    start = {"params": traverse_util.unflatten_dict(given, sep="/")}
    _, variables = module.apply(start, cells[:, 0], cells, rngs={"params": key}, mutable="params")
    return traverse_util.flatten_dict(variables["params"], sep="/")


def cell_logits(
    module: EncoderDecoder,
    params: Params,
    words: Int[Array, "*batch words"],
    cells: Int[Array, "*batch cells features"],
    dropout_key: PRNGKeyArray | None = None,
    vectors: Float[Array, "*batch words width"] | None = None,
) -> Float[Array, "*batch cells classes"]:
    """Applies the model to flat weights, with dropout if it is given a key."""
    variables = {"params": traverse_util.unflatten_dict(params, sep="/")}
    rngs = None if dropout_key is None else {"dropout": dropout_key}
    train = rngs is not None
    return jnp.asarray(module.apply(variables, words, cells, vectors, train=train, rngs=rngs))
