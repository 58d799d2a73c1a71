"""Model folders: `config.json` beside `model.safetensors`."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from fastflex_jax.errors import InputError, UnreachableError
from fastflex_jax.models import layer_names
from fastflex_jax.models.encoder_decoder import (
    Architecture,
    EncoderDecoder,
    initial_params,
    own_modules,
)
from fastflex_jax.models.own_modules import OwnModule
from fastflex_jax.storage import files, paths, saves

FORMAT_VERSION = 1
# The kinds that have a later one.
_NEWEST_VERSIONS = {"meta": 2, "text": 2, "edits": 2}
CONFIG, WEIGHTS = "config.json", "model.safetensors"
FILES = (CONFIG, WEIGHTS)
# In the folder of a saved learner.
LEARNER, LEARNERS_MODEL = "learner.safetensors", "model"
BUNDLED = Path(__file__).parent.parent / "bundled"
KIND = "encoder_decoder"

Params = dict[str, Any]


class Stored:
    """What every kind of model can do."""

    params: Any

    def describe(self) -> dict[str, Any]:
        """The content of `config.json`."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        return fingerprint(self.describe())

    def with_params(self, params: Any) -> Self:
        """The same model with other weights, which must have the names and shapes of `params`."""
        old, new = flat(self.params), flat(jax.device_get(_plain(params)))
        for name in sorted({*old, *new}):
            found, wanted = (_shape(each.get(name)) for each in (new, old))
            if found != wanted:
                raise InputError(f"weight {name} is {found}, but in this model it is {wanted}")
            new[name] = np.array(new[name], old[name].dtype)
            if not np.isfinite(new[name]).all():
                raise InputError(f"weight {name} is not finite")
        weights = {name: new[name] for name in old}
        is_flat = old.keys() == self.params.keys()
        model = dataclasses.replace(self, params=weights if is_flat else nested(weights))  # type: ignore[type-var]
        inherit_saves(model, self)
        return model

    def stored_weights(self) -> Params:
        """By their names in `model.safetensors`."""
        return layer_names.as_stored(flat(self.params))

    def save(self, folder: paths.PathLike, *, overwrite: bool = False) -> None:
        """Writes a folder that `load_model` reads.

        It replaces what this model, or one that it was made from, saved there. Only with
        `overwrite` does it replace any other model, even the one that it was loaded as.
        """
        folder, contents = paths.locate(folder), self.contents()
        with saves.exclusive(folder):
            altered = saves.changed(folder, contents)
            if altered and folder.name == LEARNERS_MODEL and (folder.parent / LEARNER).exists():
                raise InputError(f"{folder} belongs to a saved learner; choose another folder")
            self.write_over(folder, contents, altered, overwrite)

    def write_over(
        self,
        folder: Path,
        contents: Mapping[str, bytes],
        altered: Sequence[Path],
        overwrite: bool,
        private: bool = False,
    ) -> None:
        """Writes `contents`, if it may replace the files that they would alter."""
        kind = kind_of(folder)
        for path in altered:
            # Only a T5 has further files, so beside any other model they are the user's.
            stored = "model" if kind and (path.name in FILES or kind == "t5") else None
            is_own = bool(stored) and _stamp(folder) in _stamps.get(self, ())
            saves.require_replaceable(path, stored=stored, is_own=is_own, overwrite=overwrite)
        written = [n for n in contents if folder / n in altered or not (folder / n).exists()]
        for name in written:
            files.write_whole(folder / name, contents[name], private=private)
        for name in contents if private and not paths.in_bucket(folder) else ():
            (folder / name).chmod(0o600)  # An earlier release may have written it.
        if written:
            _stamps[self] = _stamps.get(self, frozenset()) | {_stamp(folder)}

    def write(self, folder: Path) -> None:
        """For a run, which has already claimed these files."""
        for name, data in self.contents().items():
            files.write_whole(folder / name, data)

    def contents(self) -> dict[str, bytes]:
        """Its files, in the order in which to write them."""
        weights = {name: np.ascontiguousarray(w) for name, w in self.stored_weights().items()}
        return {WEIGHTS: safetensors.numpy.save(weights), CONFIG: files.json_bytes(self.describe())}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({count_weights(self.params):,} weights)"


# For each model, the stamps of what it and its ancestors have saved.
_stamps = weakref.WeakKeyDictionary[Stored, frozenset[Hashable]]()


def inherit_saves(model: Stored, ancestor: Stored) -> None:
    _stamps[model] = _stamps.get(model, frozenset()) | _stamps.get(ancestor, frozenset())


def _stamp(folder: Path) -> Hashable:
    """Names a folder and its model. A T5's config has no digest, so the file's time stands in."""
    place, config = str(folder.resolve()), files.read_bytes(folder / CONFIG)
    if b"weights_sha256" in config or not (weights := folder / WEIGHTS).exists():
        return place, config
    return place, config, weights.stat().st_size, weights.stat().st_mtime


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model(Stored):
    """A trained encoder-decoder. Word `vocabulary[i]` has row `i + 1` of the weight `words`."""

    module: EncoderDecoder
    vocabulary: tuple[str, ...]
    params: dict[str, np.ndarray]

    def describe(self) -> dict[str, Any]:
        own = {part: module.name for part, module in own_modules(self.module).items()}
        return describe(
            KIND,
            self.stored_weights(),
            architecture=self.module.architecture.describe(),
            feature_sizes=list(self.module.feature_sizes),
            classes=self.module.classes,
            vocabulary=list(self.vocabulary),
            **({"own_modules": own} if own else {}),
        )


def load_model(folder: Path, **modules: Any) -> Model:
    """Reads a model folder, and checks the weights against its configuration.

    A folder only names a user's own modules. They come from the caller, so no folder runs code.
    """
    with reading_config(folder, KIND) as config:
        if set(needed := config.get("own_modules", {})) != modules.keys():
            wanted = "".join(f", {part}={needed[part]}(...)" for part in needed)
            raise InputError(f"open this model in Python, as load_model(folder{wanted})")
        own: Any = {f"own_{part}": OwnModule(module) for part, module in modules.items()}
        architecture = Architecture(**config["architecture"])
        module = EncoderDecoder(
            architecture, tuple(config["feature_sizes"]), config["classes"], **own
        )
        vocabulary = distinct_words(config["vocabulary"])
    start = functools.partial(initial_params, module, vocabulary_size=len(vocabulary))
    return Model(module, vocabulary, checked_weights(folder, config, start))


def describe(kind: str, params: Params, **fields: Any) -> dict[str, Any]:
    """A `config.json`. Its digest of the weights makes it name one model."""
    digest = weights_digest(params)
    return {"format_version": FORMAT_VERSION, "kind": kind, **fields, "weights_sha256": digest}


def fingerprint(config: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(config).encode()).hexdigest()[:16]


def kind_of(folder: Path) -> str | None:
    """The kind of model in a folder that fastflex wrote, or None for any other path."""
    try:
        config = files.read_json(folder / CONFIG)
        return config["kind"] if {"format_version", "weights_sha256"} & {*config} else None
    except UnreachableError:
        raise
    except (InputError, KeyError, TypeError):
        return None


@contextlib.contextmanager
def reading_config(folder: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Gives `config.json`, and names that file in any error from making sense of it."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such model folder")
    config = files.read_stored(path := folder / CONFIG, _NEWEST_VERSIONS.get(kind, FORMAT_VERSION))
    try:
        if config["kind"] != kind:
            raise InputError(f"this model's kind is {config['kind']!r}, and {kind!r} is needed")
        yield config
    except KeyError as error:
        raise InputError(f"{path}: the field {error} is missing") from None
    except (InputError, TypeError) as error:
        raise InputError(f"{path}: {error}") from None


def distinct_words(words: Any) -> tuple[str, ...]:
    if not isinstance(words, list) or len({w for w in words if isinstance(w, str)}) < len(words):
        raise InputError("the vocabulary must be a list of distinct words")
    return tuple(words)


def checked_weights(
    folder: Path, config: dict[str, Any], initial_params: Callable[[Any], Params]
) -> Params:
    """The folder's weights by path, if they have the network's shapes and `config`'s digest."""
    params = files.read_weights(path := folder / WEIGHTS)
    # Tracing a network for its shapes takes a second, and the tests do it for the bundled ones.
    if folder.parent == BUNDLED:
        wanted_by_path = {layer_names.named(name): weight for name, weight in params.items()}
    else:
        key = jax.eval_shape(jax.random.key, 0)  # To make a real one would compile.
        wanted_by_path = flat(jax.eval_shape(initial_params, key))
    shapes = layer_names.as_stored(wanted_by_path)
    for name in sorted({*shapes, *params}):
        found, wanted = _form(params.get(name)), _form(shapes.get(name))
        if found != wanted:
            raise InputError(f"{path}: weight {name} is {found}, but {CONFIG} says {wanted}")
        if not np.isfinite(params[name]).all():
            raise InputError(f"{path}: weight {name} is not finite")
    require_digest(path, config, params)
    return dict(sorted(layer_names.from_stored(params, wanted_by_path).items()))


def require_digest(path: Path, config: dict[str, Any], params: Params) -> None:
    if config.get("weights_sha256") not in (None, weights_digest(params)):
        raise InputError(f"{path}: damaged weights: they do not match weights_sha256 in {CONFIG}")


def nested(params: Params) -> Params:
    return traverse_util.unflatten_dict(params, sep="/")


def count_weights(params: Params) -> int:
    return sum(weight.size for weight in jax.tree.leaves(params))


def weights_digest(params: Params) -> str:
    digest = hashlib.sha256()
    for name, weight in sorted(flat(params).items()):
        digest.update(name.encode() + np.asarray(weight).tobytes())
    return digest.hexdigest()


def flat(params: Params) -> Params:
    """Weights by path."""
    return traverse_util.flatten_dict(params, sep="/") if params else {}


def _form(weight: Any) -> str:
    return "absent" if weight is None else f"{weight.dtype}{list(weight.shape)}"


def _shape(weight: Any) -> str:
    return "absent" if weight is None else f"of shape {np.shape(weight)}"


def _plain(params: Any) -> Params:
    if not isinstance(params, Mapping):
        raise InputError(
            f"params must be a dict of weights, as model.params is, not {params!r:.60}"
        )
    return {
        name: _plain(part) if isinstance(part, Mapping) else part for name, part in params.items()
    }
