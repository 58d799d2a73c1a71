"""T5 models in and out. Our folder is a Hugging Face folder, which `transformers` opens."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from fastflex_jax.errors import InputError, require_range
from fastflex_jax.models import folders, hub, t5, tokenizers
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
_SHARED, _HEAD = "shared.weight", "lm_head.weight"


@dataclasses.dataclass(frozen=True, eq=False)
class T5Model:
    """Longer input than `max_tokens` is refused."""

    shape: t5.Shape
    tokenizer: tokenizers.Tokenizer
    params: t5.Params
    max_tokens: int = BYT5_MAX_TOKENS

    def describe(self) -> dict[str, Any]:
        """The content of `config.json`."""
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


def save_t5(model: T5Model, folder: Path) -> None:
    weights = safetensors.numpy.save(torch_weights(model.params), metadata={"format": "pt"})
    files.write_whole(folder / folders.WEIGHTS, weights)
    for name, text in model.tokenizer.files().items():
        files.write_whole(folder / name, text)
    files.write_json(folder / folders.CONFIG, model.describe())


def load_t5(name: str | Path) -> T5Model:
    """A T5, Flan-T5 or ByT5 model, from a folder or by its name on the Hugging Face hub."""
    repository = hub.Repository(name)
    config = repository.json(folders.CONFIG)
    if "format_version" in config:
        files.read_stored(repository.required(folders.CONFIG), folders.FORMAT_VERSION)
    if (kind := config.get("model_type", config.get("kind"))) not in ("t5", None):
        raise InputError(f"{name}: this is a {kind!r} model, not a T5")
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
    is_bytes = config.get("vocabulary") == tokenizers.Bytes.vocabulary
    if not is_bytes and (path := repository.file(tokenizers.FILE)):
        return tokenizers.Subwords(path.read_text("utf-8", "replace"))
    if is_bytes or config.get("vocab_size") in range(tokenizers.Bytes.size, 513):
        return tokenizers.Bytes()
    raise repository.lacking(
        f"{repository.name}: no {tokenizers.FILE}; `save_pretrained` of its tokenizer writes one"
    )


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
    return next((weights[name] for name in names if name in weights), None)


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
