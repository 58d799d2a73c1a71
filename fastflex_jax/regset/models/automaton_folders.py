"""Soft automata in and out of model folders."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from fastflex_jax.errors import InputError, require_range
from fastflex_jax.models import folders
from fastflex_jax.regset.models import automaton

KIND = "automaton"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class AutomatonModel(folders.Stored):
    """Character `vocabulary[i]` is token `automaton.FIRST_CHARACTER + i`."""

    vocabulary: tuple[str, ...]
    width: int
    params: automaton.Params

    @property
    def module(self) -> automaton.SoftAutomaton:
        return automaton.SoftAutomaton(automaton.FIRST_CHARACTER + len(self.vocabulary), self.width)

    def describe(self) -> dict[str, Any]:
        return folders.describe(KIND, self.params, width=self.width, vocabulary=self.vocabulary)


def load_automaton(folder: Path) -> AutomatonModel:
    with folders.reading_config(folder, KIND) as config:
        require_range("width", config["width"], 1, 4096)
        vocabulary = folders.distinct_words(config["vocabulary"])
        if any(len(character) != 1 for character in vocabulary):
            raise InputError("the vocabulary must hold single characters")
    model = AutomatonModel(vocabulary, config["width"], {})
    start = functools.partial(automaton.initial_params, model.module)
    params = folders.checked_weights(folder, config, start)
    return dataclasses.replace(model, params=folders.nested(params))
