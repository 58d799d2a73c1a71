"""The names that layers have in version 1 of a model's files, which Flax had numbered.

A model of that version has no parts that copy. It is saved under those names again, so that it
keeps its fingerprint, by which stored learners and runs know it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastflex_jax.models import folders, layer_names
from fastflex_jax.models.folders import Params

_ATTENTION = "attention/query attention/key attention/value attention/output"
_BLOCKS = ("cell_block", "word_block_0", "word_block_1", "joint_block_0", "joint_block_1")
# For each module, its layers in the order of their numbers.
_NUMBERED = {
    ("reader", "reader"): """
        cell_embedding change/cell change/label change/mlp/output change/mlp/hidden
        turn_embedding/output turn_embedding/hidden word_embedding/output word_embedding/hidden
        messages/word messages/change messages/message messages/unsaid messages/said
        turn_attention/query turn_attention/key turn_attention/value turn_attention/bias
        turn_attention/bias_hidden turn_attention/output turn_to_cells
        cell_attention/query_0 cell_attention/sharpness_0 cell_attention/key_0
        cell_attention/value_0 cell_attention/query_1 cell_attention/sharpness_1
        cell_attention/key_1 cell_attention/value_1 cell_attention/output""",
    **{
        (f"reader/{name}", f"reader/_Block_{number}"): f"{_ATTENTION} mlp/output mlp/hidden"
        for number, name in enumerate(_BLOCKS)
    },
    ("labeller", "labeller"): f"""
        decided/output decided/hidden labels {_ATTENTION}
        mlp_0/output mlp_0/hidden mlp_1/output mlp_1/hidden output""",
    ("from_reader", "from_reader"): "words cells",
}
_OLD_NAMES = {
    "reader/spellings/embedding": "reader/Embed_0/embedding",
    "reader/turn_attention/overlap": "reader/overlap",
    **{
        f"{new}/{layer}/{weight}": f"{old}/Dense_{number}/{weight}"
        for (new, old), layers in _NUMBERED.items()
        for number, layer in enumerate(layers.split())
        for weight in ("kernel", "bias")
    },
}
_NEW_NAMES = {old: new for new, old in _OLD_NAMES.items()}


def stored_names(params: Params, version: int) -> Params:
    """Weights by their paths in a file of this version."""
    return layer_names.as_stored(_in_version(params, version))


def _in_version(params: Params, version: int) -> Params:
    names = _OLD_NAMES if version == 1 else {}
    return {names.get(path, path): weight for path, weight in folders.flat(params).items()}


def read_weights(folder: Path, config: dict[str, Any], initial_params: Callable) -> Params:
    """As `folders.checked_weights`, by today's names."""
    version = config["format_version"]
    stored = folders.checked_weights(
        folder, config, lambda key: _in_version(initial_params(key), version)
    )
    names = _NEW_NAMES if version == 1 else {}
    return dict(sorted((names.get(path, path), weight) for path, weight in stored.items()))
