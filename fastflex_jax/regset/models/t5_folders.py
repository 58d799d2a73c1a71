"""T5 models in and out. Our folder is a Hugging Face folder, which `transformers` opens."""

import dataclasses
import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import traverse_util
from jaxtyping import Array, Float, Int

from fastflex_jax.errors import InputError, require_range
from fastflex_jax.models import folders, hub
from fastflex_jax.regset.models import t5, tokenizers
from fastflex_jax.storage import files

KIND = "t5"
BYT5_MAX_TOKENS = 1024  # The length that it was pre-trained on.

# Each field of `t5.Shape`, its name in config.json, and the value that `transformers` assumes.
_FIELDS = {
    "d_model": ("d_model", 512),
    "d_ff": ("d_ff", 2048),
    "heads": ("num_heads", 8),
    "encoder_layers": ("num_layers", 6),
    "decoder_layers": ("num_decoder_layers", None),
    "d_kv": ("d_kv", 64),
    "vocabulary_size": ("vocab_size", 32128),
    "buckets": ("relative_attention_num_buckets", 32),
    "max_distance": ("relative_attention_max_distance", 128),
    "feed_forward": ("feed_forward_proj", "relu"),
    "epsilon": ("layer_norm_epsilon", 1e-6),
}
_TOKENS = {"pad_token_id": t5.PAD, "decoder_start_token_id": t5.PAD, "eos_token_id": t5.END}
_MT5_DEFAULTS = {
    "vocab_size": 250112,
    "d_ff": 1024,
    "num_layers": 8,
    "num_heads": 6,
    "feed_forward_proj": "gated-gelu",
}
_ROWS_AT_ONCE = 32
_CLASS = "tokenizer_class"
_BYTE_MODEL_SIZES = range(tokenizers.Bytes.size, 513)
_SPECIAL_TOKEN = re.compile(r"<pad>|</s>|<unk>|▁?<extra_id_\d+>")
_SHARED, _HEAD = "shared.weight", "lm_head.weight"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class T5Model(folders.Stored):
    """A T5, mT5, Flan-T5 or ByT5. Longer input than `max_tokens` is refused."""

    shape: t5.Shape
    tokenizer: tokenizers.Tokenizer
    params: t5.Params
    max_tokens: int = BYT5_MAX_TOKENS

    def describe(self) -> dict[str, Any]:
        return {
            "format_version": folders.FORMAT_VERSION,
            "kind": KIND,
            "vocabulary": self.tokenizer.vocabulary,
            "model_type": "t5",
            "architectures": ["T5ForConditionalGeneration"],
            "is_encoder_decoder": True,
            **{theirs: getattr(self.shape, ours) for ours, (theirs, _) in _FIELDS.items()},
            **_TOKENS,
            "n_positions": self.max_tokens,
            # `transformers` takes the scale from the first of these before version 5.
            "tie_word_embeddings": self.shape.tied,
            "scale_decoder_outputs": self.shape.scale_output,
        }

    def fingerprint(self) -> str:
        return folders.fingerprint(folders.describe(KIND, self.params, config=self.describe()))

    def contents(self) -> dict[str, bytes]:
        """A folder that `transformers` reads too."""
        weights = safetensors.numpy.save(torch_weights(self.params), metadata={"format": "pt"})
        tokenizer = self.tokenizer.files().items()
        return {
            folders.WEIGHTS: weights,
            **{name: text.encode() if isinstance(text, str) else text for name, text in tokenizer},
            folders.CONFIG: files.json_bytes(self.describe()),
        }

    @property
    def module(self) -> t5.T5:
        """The Linen module, for libraries that wrap one."""
        return t5.T5(self.shape)

    def encode(self, text: str) -> Int[np.ndarray, " length"]:
        """The text's tokens, and the end token."""
        if len(tokens := self.tokenizer.encode(text)) > self.max_tokens:
            raise InputError(
                f"it is too long: {len(tokens):,} tokens, and the model's limit is "
                f"{self.max_tokens:,}"
            )
        return np.array(tokens, np.int32)

    def decode(self, tokens: Iterable[int]) -> str:
        """The text up to the end token."""
        return self.tokenizer.decode(map(int, tokens))

    def logits(
        self, params: t5.Params, inputs: Any, targets: Any, *, module: t5.T5 | None = None
    ) -> Float[Array, "*batch length vocabulary"]:
        """The scores of each target token, given those before it. This is pure, and 0 pads."""
        rows = jnp.atleast_2d(inputs), jnp.atleast_2d(targets)
        logits: Any = (module or self.module).apply({"params": params}, *rows)
        return logits if jnp.ndim(targets) > 1 else logits[0]

    def generate_tokens(
        self, params: t5.Params, inputs: Any, max_length: int, *, module: t5.T5 | None = None
    ) -> Int[Array, "*batch max_length"]:
        """Greedy decoding, with zeros after the end token. This is pure."""
        tokens = t5.greedy(module or self.module, params, jnp.atleast_2d(inputs), max_length)
        return tokens if jnp.ndim(inputs) > 1 else tokens[0]

    def generate(self, texts: Iterable[str], max_length: int = 32) -> list[str]:
        """What greedy decoding writes for each text, in up to `max_length` tokens."""
        require_range("max_length", max_length, 1, self.max_tokens)
        if isinstance(texts, str):
            raise InputError("generate takes a list of texts")
        rows, outputs = list(map(self.encode, texts)), []
        params = jax.device_put(self.params)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            batch = rows[start : start + _ROWS_AT_ONCE]
            length = -(-max(map(len, batch)) // 16) * 16
            padded = np.stack([np.pad(row, (0, length - len(row))) for row in batch])
            outputs += self.generate_tokens(params, padded, max_length).tolist()
        return list(map(self.decode, outputs))


def load_t5(name: str | Path) -> T5Model:
    """From a folder, or by its name on the Hugging Face hub."""
    repository = hub.Repository(name)
    config = repository.json(folders.CONFIG)
    if "format_version" in config:
        files.read_stored(repository.required(folders.CONFIG), folders.FORMAT_VERSION)
    if (kind := config.get("model_type", config.get("kind"))) not in ("t5", "mt5", None):
        raise InputError(f"{name}: this is a {kind!r} model, not a T5")
    if kind == "mt5":  # It never scales its output.
        config = {**_MT5_DEFAULTS, **config, "scale_decoder_outputs": False}
    tokenizer = _tokenizer(repository, config)
    weights = repository.weights()
    try:
        shape = _shape(config, weights)
        max_tokens = config.get("n_positions", BYT5_MAX_TOKENS)
        require_range("n_positions", max_tokens, 1, 2**24)
        if tokenizer.size > shape.vocabulary_size:
            raise InputError(f"its tokenizer has more than its {shape.vocabulary_size:,} tokens")
        return T5Model(shape, tokenizer, _params(shape, weights), max_tokens)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def torch_weights(params: t5.Params) -> hub.Weights:
    """With the names and the layout that `transformers` uses."""
    return {
        _torch_name(keys): np.ascontiguousarray(_relaid(keys, np.asarray(value)))
        for keys, value in traverse_util.flatten_dict(params).items()
    }


def _tokenizer(repository: hub.Repository, config: dict[str, Any]) -> tokenizers.Tokenizer:
    """It must give every token that the folder's settings add, as `transformers` would."""
    settings, added = (
        repository.json(name) if repository.file(name) else {}
        for name in (tokenizers.SETTINGS, "added_tokens.json")
    )
    says_bytes = config.get("vocabulary") == tokenizers.Bytes.vocabulary
    # As in `transformers`, the tokenizer's own settings come first. Google's name no class.
    says_bytes |= (settings.get(_CLASS) or config.get(_CLASS)) == "ByT5Tokenizer"
    tokenizer: tokenizers.Tokenizer
    if not says_bytes and (path := repository.file(tokenizers.FILE)):
        tokenizer = tokenizers.Subwords(path.read_text("utf-8", "replace"))
    elif not says_bytes and repository.file(tokenizers.SENTENCEPIECE_FILE):
        tokenizer = tokenizers.SentencePieces(
            repository.required(tokenizers.SENTENCEPIECE_FILE).read_bytes()
        )
    elif says_bytes or (not settings.get(_CLASS) and config.get("vocab_size") in _BYTE_MODEL_SIZES):
        tokenizer = tokenizers.Bytes()
    else:
        raise repository.lacking(
            f"{repository.name}: no {tokenizers.FILE}; its tokenizer's `save_pretrained` writes one"
        )
    listed = settings.get("added_tokens_decoder", {})
    for text, token in {**added, **{t["content"]: int(n) for n, t in listed.items()}}.items():
        if not _SPECIAL_TOKEN.fullmatch(text) and tokenizer.encode(text) != [token, t5.END]:
            raise InputError(
                f"{repository.name}: its tokenizer has the added token {text!r}, which we would "
                f"not read as one token; only those in a {tokenizers.FILE} are supported"
            )
    return tokenizer


def _shape(config: dict[str, Any], weights: hub.Weights) -> t5.Shape:
    for name, token in _TOKENS.items():
        if config.get(name) not in (token, None):
            raise InputError(f"{name} must be {token}, not {config[name]!r}")
    fields = {ours: config.get(*theirs) for ours, theirs in _FIELDS.items()}
    fields["decoder_layers"] = fields["decoder_layers"] or fields["encoder_layers"]
    # `transformers` 5 calls every model tied, so only the weights can tell.
    may_be_tied = bool(config.get("tie_word_embeddings", True))
    own_head = _HEAD in weights and not np.array_equal(weights[_HEAD], _embeddings(weights))
    scale_output = bool(config.get("scale_decoder_outputs", may_be_tied))
    return t5.Shape(**fields, tied=may_be_tied and not own_head, scale_output=scale_output)


def _embeddings(weights: hub.Weights) -> Any:
    """The table has up to three names, and a file may hold it under only one."""
    names = (_SHARED, "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
    found = {name: weights[name] for name in names if name in weights}
    table = next(iter(found.values()), None)
    if own := [name for name, other in found.items() if not np.array_equal(other, table, True)]:  # type: ignore[arg-type]
        raise InputError(
            f"weight {own[0]} differs from the other embeddings, and we share one table"
        )
    return table


def _params(shape: t5.Shape, weights: hub.Weights) -> t5.Params:
    expected = jax.eval_shape(functools.partial(t5.initial_params, shape), jax.random.key(0))
    params, unused = {}, {name for name in weights if ".block." in name}
    for keys, wanted in traverse_util.flatten_dict(expected).items():
        name = _torch_name(keys)
        unused.discard(name)
        if (value := _embeddings(weights) if name == _SHARED else weights.get(name)) is None:
            raise InputError(f"weight {name} is missing")
        if _relaid(keys, value).shape != wanted.shape:
            raise InputError(f"weight {name} is {list(value.shape)}, unlike {folders.CONFIG}")
        params[keys] = np.ascontiguousarray(_relaid(keys, value), np.float32)
        if not np.isfinite(params[keys]).all():
            raise InputError(f"weight {name} is not finite")
    # The first T5 releases hold a position bias for cross-attention, which nothing reads.
    if extra := sorted(name for name in unused if "relative_attention_bias" not in name):
        raise InputError(f"weight {extra[0]} has no place in the model of {folders.CONFIG}")
    return traverse_util.unflatten_dict(params)


def _relaid(keys: tuple[str, ...], value: np.ndarray) -> np.ndarray:
    """PyTorch keeps the transposes of Flax's kernels."""
    return value.T if keys[-1] == "kernel" else value


def _torch_name(keys: tuple[str, ...]) -> str:
    match keys:
        case [top, "embedding" | "kernel"]:
            return f"{top}.weight"
        case [stack, "norm", _]:
            return f"{stack}.final_layer_norm.weight"
        case [stack, "position_bias"]:
            return f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
    stack, block, part, name, _ = keys
    index, module = {
        "attention": (0, "SelfAttention"),
        "cross": (1, "EncDecAttention"),
        "feed": (1 if stack == "encoder" else 2, "DenseReluDense"),
    }[part]
    leaf = "layer_norm" if name == "norm" else f"{module}.{name}"
    return f"{stack}.{block.replace('_', '.')}.layer.{index}.{leaf}.weight"
