"""A trained model of the text task: its folder, and its network as pure functions."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from flax import traverse_util
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.errors import require_range
from fastflex_jax.models import editor, folders, pointer
from fastflex_jax.models.editor import Editor
from fastflex_jax.models.encoder_decoder import Architecture, Params
from fastflex_jax.models.meta import MetaSizes, Read, Turns
from fastflex_jax.models.meta_model import Reading, Recent
from fastflex_jax.online.algorithm import Fields
from fastflex_jax.online.padding import Shape
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.regimes import Regime
from fastflex_jax.sessions.turns import Session
from fastflex_jax.tasks.text import encoding, ensemble_task, texts
from fastflex_jax.tasks.text.vocabulary import Vocabulary
from fastflex_jax.user_tasks import Task

KIND = "text"
LENGTHS = ("words", "cells", "pieces", "target")
_READER_BUCKETS = 1024


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TextModel(folders.Stored):
    """
    Attributes:
      lengths: what to pad turns to, cheapest first, in the order of `LENGTHS`.
      window: the turns that its meta-learner remembers, or 0 if it was trained without one.
    """

    architecture: Architecture
    vocabulary: Vocabulary
    lengths: tuple[tuple[int, ...], ...]
    window: int
    params: Params

    def __post_init__(self) -> None:
        require_range("window", self.window, 0, 1024)
        require_range("the count of lengths", len(self.lengths), 1, 8)
        for shape in self.lengths:
            require_range("the size of each of lengths", len(shape), len(LENGTHS), len(LENGTHS))
            for length in shape:
                require_range("each length", length, 1, 2**14)

    def describe(self) -> dict[str, Any]:
        return folders.describe(
            KIND,
            self.params,
            architecture=self.architecture.describe(),
            lengths=self.lengths,
            window=self.window,
            vocabulary=dataclasses.asdict(self.vocabulary),
        )

    @classmethod
    def load(cls, folder: Path) -> "TextModel":
        with folders.reading_config(folder, KIND) as config:
            stored = config["vocabulary"]
            lists = {n: folders.distinct_words(stored[n]) for n in ("words", "tokens", "entries")}
            lengths = tuple(map(tuple, config["lengths"]))
            architecture = Architecture(**config["architecture"])
            empty = cls(architecture, Vocabulary(**stored | lists), lengths, config["window"], {})
        params = folders.checked_weights(folder, config, empty.network.initial_params)
        return dataclasses.replace(empty, params=params)

    @property
    def domain(self) -> Domain:
        return texts.domain(self.vocabulary.kind)

    @property
    def module(self) -> Editor:
        return Editor(self.architecture, encoding.sizes_of(self.vocabulary))

    @property
    def network(self) -> "Network":
        width = max(self.architecture.width * 3 // 16, 1) * 4
        sizes = encoding.FEATURE_SIZES, encoding.LABELS, width, _READER_BUCKETS, self.window
        return Network(self.module, Reading(MetaSizes(*sizes)) if self.window else None)

    @property
    def shapes(self) -> list[Shape]:
        return [
            {
                "words": words,
                "cells": cells,
                "cell_tokens": cells,
                "pieces": pieces,
                "target": target,
            }
            for words, cells, pieces, target in self.lengths
        ]

    def task(self, reuse: str = "all", adapt: str | Callable[[str], bool] = "encoder") -> Task:
        """`reuse` and `adapt` are as in `fastflex adapt`, and `adapt` may be a test on paths."""
        return _task(self, Regime(reuse, adapt))

    def encode(self, session: Session) -> tuple[Fields, Fields]:
        """The session's inputs and answers, padded, with a first axis of turns."""
        turns = [self.domain.parse_turn(*turn) for turn in session.turns]
        codec = ensemble_task.TurnEncoder(self.vocabulary)
        return codec.stacked(session.name, turns, self.task().shapes)


# Compiled programs belong to a task, so equal calls must give the same one.
@functools.lru_cache(maxsize=32)
def _task(model: TextModel, regime: Regime) -> Task:
    params = {p: w for p, w in model.params.items() if p.split("/")[0] not in editor.IN_CONTEXT}
    return ensemble_task.task(model.module, params, model.shapes[-2:], regime)


@dataclasses.dataclass(frozen=True)
class Network:
    """With a `reading`, `init`, `predict` and `learn` make the meta-learner's `Algorithm`."""

    module: Editor
    reading: Any

    def initial_params(self, key: PRNGKeyArray) -> Params:
        first, second = jax.random.split(key)
        read, reader = self.reading.initial_reader(first) if self.reading else (None, {})
        flat = traverse_util.flatten_dict({"reader": reader}, sep="/")
        return {**flat, **editor.initial_params(self.module, second, read)}

    def scores(self, params: Params, rows: Any, key: PRNGKeyArray | None = None) -> Array:
        """For rows that stand alone, or, if they have `labels`, for sessions of them."""
        read = None
        if "labels" in rows:
            turns = Turns(rows["words"], rows["cells"], rows["labels"])
            read = jax.vmap(self.reading.read_session, (None, 0))(folders.nested(params), turns)
            read, rows = jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), (read, rows))
        sources = editor.sources_of(self.module, params, rows, None, read, key)
        return pointer.source_scores(sources, rows["target"])

    def search(self, params: Params, inputs: Any, read: Read | None = None) -> tuple[Array, Array]:
        rows = jax.tree.map(lambda field: field[None], inputs)
        return ensemble_task.search(editor.sources_of(self.module, params, rows, None, read))

    def init(self, params: Params, key: PRNGKeyArray, inputs: Any, answers: Any) -> Recent:
        return self.reading.init(folders.nested(params), key, inputs, answers)

    def predict(self, params: Params, state: Recent, inputs: Any) -> tuple[Array, Array]:
        return self.search(
            params, inputs, self.reading.read_turn(folders.nested(params), state, inputs)[0]
        )

    def learn(self, params: Params, state: Recent, inputs: Any, answer: Any) -> tuple[Recent, Any]:
        read, state = self.reading.read_turn(
            folders.nested(params), state, inputs, answer["labels"]
        )
        rows = jax.tree.map(lambda field: jnp.asarray(field)[None], {**inputs, **answer})
        sources = editor.sources_of(self.module, params, rows, None, read)
        scores = pointer.source_scores(sources, rows["target"])
        return state, {"loss": pointer.token_loss(scores, sources.tokens, rows["target"])[0]}
