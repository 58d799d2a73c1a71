"""In files, the layers of transformer blocks and of the editor have the numbers that Flax gave.

Likewise the gate's `proposal_score` is stored as `head`.

A model's fingerprint covers those names, and stored learners and runs know a model by it. So
models and their checkpoints are written with the numbers, and read back under the names.

>>> numbered("encoder/block_2/self_key/bias"), named("decoder/pointer/Dense_0/kernel")
('encoder/block_2/Dense_1/bias', 'decoder/pointer/source_key/kernel')
"""

import re
from typing import Any

import jax
from jaxtyping import PyTree

_SELF = "self_query self_key self_value self_output"
_CROSS = "cross_query cross_key cross_value cross_output"
# For each module, its layers in the order of their numbers.
_LAYERS = {
    r"encoder/block_\d+": f"{_SELF} window_output window_hidden",
    r"decoder(?:/cells)?/block_\d+": f"{_SELF} {_CROSS} window_output window_hidden",
    "decoder": "piece_embedding piece_residual mention_gate mention_value",
    "decoder/pointer": "source_key",
}
_NUMBERS = {
    module: {name: f"Dense_{number}" for number, name in enumerate(layers.split())}
    for module, layers in _LAYERS.items()
}
_NAMES = {module: {old: new for new, old in each.items()} for module, each in _NUMBERS.items()}


def numbered(path: str) -> str:
    """A weight's path in a file. Most are as they are in `params`."""
    return _renamed(re.sub(r"\bproposal_score\b", "head", path), _NUMBERS)


def named(path: str) -> str:
    """The inverse, for built-in modules. A user's own may have numbers that stand for no name."""
    return _renamed(re.sub("^gate/head/", "gate/proposal_score/", path), _NAMES)


def as_stored(tree: PyTree) -> PyTree:
    """For any tree that holds weights by path, such as an optimiser's state."""

    def rename(node: Any) -> Any:
        return {numbered(path): node[path] for path in node} if _differs(node) else node

    return jax.tree.map(rename, tree, is_leaf=_differs)


def from_stored(stored: PyTree, like: PyTree) -> PyTree:
    """Undoes `as_stored`, for a tree with the structure of `like`."""

    def rename(own: Any, node: Any) -> Any:
        return {path: node[numbered(path)] for path in own} if _differs(own) else node

    return jax.tree.map(rename, like, stored, is_leaf=_differs)


def _differs(node: Any) -> bool:
    return isinstance(node, dict) and any(numbered(str(path)) != str(path) for path in node)


def _renamed(path: str, modules: dict[str, dict[str, str]]) -> str:
    for module, layers in modules.items():
        found = re.fullmatch(rf"({module})/(\w+)/(\w+)", path)
        if found and found[2] in layers:
            return f"{found[1]}/{layers[found[2]]}/{found[3]}"
    return path
