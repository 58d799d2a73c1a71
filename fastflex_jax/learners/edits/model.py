"""A trained model of the edits learner, and its folder."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from fastflex_jax.domains.json import states as json_states
from fastflex_jax.domains.text import texts
from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.learners.edits import memory as memories
from fastflex_jax.learners.edits import text_trees, trees
from fastflex_jax.learners.edits.codec import Vocabulary
from fastflex_jax.learners.edits.listing import Trait
from fastflex_jax.learners.edits.memory import Memory
from fastflex_jax.learners.edits.network import Network
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.sessions.domains import Domain

KIND = "edits"
# The records that a stored memory holds, by the names that its JSON gives them.
_RECORDS = {
    record.__name__: record
    for record in (
        *(Memory, memories.Value, memories.Template, memories.Routine, memories.Usage),
        *(trees.Leaf, trees.Group, trees.Layout, trees.Change, text_trees.Style),
    )
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class EditsModel(folders.Stored):
    """
    Attributes:
      words, traits: those that the network has weights for, from row 2 and from row 1.
      memory: what the rows showed of the domain, such as its values and its kinds of edit.
    """

    task: str
    tokens: str | None
    words: tuple[str, ...]
    traits: tuple[Trait, ...]
    memory: Memory
    width: int
    params: Params

    def __post_init__(self) -> None:
        require_choice("task", self.task, (json_states.TASK, texts.TASK))
        require_range("width", self.width, 0, 4096)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with folders.reading_config(folder, KIND) as config:
            try:
                memory, traits = _loaded(config["memory"]), _loaded(config["traits"])
            except (AttributeError, ValueError) as error:
                raise InputError(f"the memory is damaged: {error}") from None
            words = folders.distinct_words(config["words"])
            empty = cls(
                config["task"], config["tokens"], words, traits, memory, config["width"], {}
            )
        return dataclasses.replace(
            empty, params=folders.checked_weights(folder, config, empty.network.initial_params)
        )

    def describe(self) -> dict[str, Any]:
        return folders.describe(KIND, self.stored_weights(), **self._settings)

    def with_tokens(self, tokens: str) -> Self:
        if self.tokens not in (None, tokens) or self.task != texts.TASK:
            raise InputError(f"this model's states are {self.tokens or self.task}, not {tokens}")
        return self if self.tokens else dataclasses.replace(self, tokens=tokens)

    @property
    def domain(self) -> Domain:
        return domain_of(self.task, self.tokens)

    @property
    def network(self) -> Network:
        return Network(2 + len(self.words), 1 + len(self.traits), self.width)

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        words = {word: row for row, word in enumerate(self.words, start=2)}
        return Vocabulary(words, {trait: row for row, trait in enumerate(self.traits, start=1)})

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("task", "tokens", "width", "words")}
        return {**plain, "traits": _stored(self.traits), "memory": _stored(self.memory)}


def domain_of(task: str, tokens: str | None) -> Domain:
    return texts.domain(tokens) if task == texts.TASK else json_states.JSON


def _stored(value: Any) -> Any:
    """JSON in which a list is a tuple, and an object's one key says what it holds."""
    if isinstance(value, Mapping):
        return {"dict": [[_stored(key), _stored(each)] for key, each in value.items()]}
    if isinstance(value, frozenset):
        return {"set": sorted(map(_stored, value), key=repr)}
    if type(value) in _RECORDS.values():
        return {type(value).__name__: list(map(_stored, value))}
    return list(map(_stored, value)) if isinstance(value, tuple | list) else value


def _loaded(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return tuple(map(_loaded, stored)) if isinstance(stored, list) else stored
    ((name, items),) = stored.items()
    items = map(_loaded, items)
    return (
        dict(items)
        if name == "dict"
        else frozenset(items)
        if name == "set"
        else _RECORDS[name](*items)
    )
