"""Model folders: `config.json` beside `model.safetensors`."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from fastflex_jax import files
from fastflex_jax.errors import InputError
from fastflex_jax.models.encoder_decoder import Architecture, EncoderDecoder, initial_params

FORMAT_VERSION = 1
CONFIG, WEIGHTS = "config.json", "model.safetensors"
_KIND = "encoder_decoder"


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A trained encoder-decoder. Word `vocabulary[i]` has row `i + 1` of the weight `words`."""

    module: EncoderDecoder
    vocabulary: tuple[str, ...]
    params: dict[str, np.ndarray]

    def describe(self) -> dict[str, Any]:
        """The content of `config.json`. Its digest of the weights makes it name one model."""
        return {
            "format_version": FORMAT_VERSION,
            "kind": _KIND,
            "architecture": dataclasses.asdict(self.module.architecture),
            "feature_sizes": list(self.module.feature_sizes),
            "classes": self.module.classes,
            "vocabulary": list(self.vocabulary),
            "weights_sha256": _digest(self.params),
        }

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.describe()).encode()).hexdigest()[:16]


def save_model(model: Model, folder: Path) -> None:
    weights = {name: np.ascontiguousarray(value) for name, value in model.params.items()}
    files.write_whole(folder / WEIGHTS, safetensors.numpy.save(weights))
    files.write_json(folder / CONFIG, model.describe())


def load_model(folder: Path) -> Model:
    """Reads a model folder, and checks the weights against its configuration."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such model folder")
    config = files.read_stored(folder / CONFIG, FORMAT_VERSION)
    module, vocabulary = _parse_config(config, folder / CONFIG)
    path = folder / WEIGHTS
    try:
        params = safetensors.numpy.load_file(path)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: damaged weights: {error}") from None
    expected = jax.eval_shape(lambda: initial_params(module, jax.random.key(0), len(vocabulary)))
    for name in sorted({*expected, *params}):
        found, wanted = _form(params.get(name)), _form(expected.get(name))
        if found != wanted:
            raise InputError(f"{path}: weight {name} is {found}, but {CONFIG} says {wanted}")
        if not np.isfinite(params[name]).all():
            raise InputError(f"{path}: weight {name} is not finite")
    if config.get("weights_sha256") not in (None, _digest(params)):
        raise InputError(f"{path}: damaged weights: they do not match weights_sha256 in {CONFIG}")
    return Model(module, vocabulary, params)


def _parse_config(config: dict[str, Any], path: Path) -> tuple[EncoderDecoder, tuple[str, ...]]:
    try:
        if config["kind"] != _KIND:
            raise InputError(f"this is a {config['kind']!r} model, not an encoder-decoder")
        architecture = Architecture(**config["architecture"])
        module = EncoderDecoder(architecture, tuple(config["feature_sizes"]), config["classes"])
        words = config["vocabulary"]
        if not isinstance(words, list) or len({w for w in words if isinstance(w, str)}) < len(
            words
        ):
            raise InputError("the vocabulary must be a list of distinct words")
    except KeyError as error:
        raise InputError(f"{path}: the field {error} is missing") from None
    except (InputError, TypeError) as error:
        raise InputError(f"{path}: {error}") from None
    return module, tuple(words)


def _form(weight: Any) -> str:
    return "absent" if weight is None else f"{weight.dtype}{list(weight.shape)}"


def _digest(params: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(params):
        digest.update(name.encode() + params[name].tobytes())
    return digest.hexdigest()
