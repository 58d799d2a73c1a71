"""A trained model of the text task, and its folder."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from fastflex_jax.domains.text import texts
from fastflex_jax.domains.text.simulation import random_speakers, string_editors
from fastflex_jax.engine.user_tasks import Task
from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.learners.in_context import proposals, version_1
from fastflex_jax.learners.in_context.codec import with_cell_fields
from fastflex_jax.learners.in_context.encoder import Sizes
from fastflex_jax.learners.in_context.method import InContextModel
from fastflex_jax.learners.in_context.network import Network
from fastflex_jax.learners.in_context.text import codec as in_context
from fastflex_jax.learners.in_context.text import editor, encoding, ensemble_task, keys
from fastflex_jax.learners.in_context.text.codec import TextEncoding
from fastflex_jax.learners.in_context.text.editor import Editor
from fastflex_jax.learners.in_context.text.vocabulary import EITHER, FINISH, UNKNOWN, Vocabulary
from fastflex_jax.models import folders
from fastflex_jax.models.encoder_decoder import Architecture, Params
from fastflex_jax.online.algorithm import Fields
from fastflex_jax.online.padding import Shape
from fastflex_jax.online.regimes import Regime
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session, Simulator

KIND = "text"
LENGTHS = ("words", "cells", "pieces", "target")
SIMULATORS: dict[str, Simulator] = {
    "strings": string_editors.sessions,
    "general": random_speakers.sessions,
}
WINDOW, MOST_NAMES = 128, 4
_READER_BUCKETS = 1024
# A config leaves these out while they are switched off.
_OPTIONAL = ("most_names", "finds_classes")
# These have a row for each of the commonest tokens, which are a cell's first feature.
_CELL_EMBEDDINGS = ("reader/cell_embedding/kernel", "decoder/cells/cells/kernel")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TextModel(InContextModel):
    """An editor, which the ensemble adapts, and usually a meta-learner around it.

    Attributes:
      lengths: what to pad turns to, cheapest first, in the order of `LENGTHS`.
      window: the turns that its meta-learner remembers, or 0 if it was trained without one.
      cell_heads: as in `encoder.Sizes`.
      trained_on: the name of its simulator, if it has one.
      most_names: the words of an utterance that may be read as names of tokens. 0 has no lexicon.
      finds_classes: whether it sorts a session's characters into two classes that alternate.
    """

    architecture: Architecture
    vocabulary: Vocabulary
    lengths: tuple[tuple[int, ...], ...]
    window: int
    params: Params
    cell_heads: int = 0
    trained_on: str | None = None
    most_names: int = 0
    finds_classes: bool = False

    def __post_init__(self) -> None:
        require_range("window", self.window, 0, 1024)
        require_range("most_names", self.most_names, 0, 64)
        if not isinstance(self.finds_classes, bool):
            raise InputError(f"finds_classes must be true or false, not {self.finds_classes!r}")
        require_range("the count of lengths", len(self.lengths), 1, 8)
        for shape in self.lengths:
            require_range("the size of each of lengths", len(shape), len(LENGTHS), len(LENGTHS))
            for length in shape:
                require_range("each length", length, 1, 2**14)
        if self.trained_on is not None:
            require_choice("trained_on", self.trained_on, SIMULATORS)

    def describe(self) -> dict[str, Any]:
        vocabulary = dataclasses.asdict(self.vocabulary)
        version = vocabulary.pop("version")
        return folders.describe(
            KIND,
            self.stored_weights(),
            format_version=version,
            architecture=self.architecture.describe(),
            lengths=self.lengths,
            window=self.window,
            **{"cell_heads": self.cell_heads, "trained_on": self.trained_on} if version > 1 else {},
            **{name: value for name in _OPTIONAL if (value := getattr(self, name))},
            vocabulary=vocabulary,
        )

    def stored_weights(self) -> Params:
        return version_1.stored_names(self.params, self.vocabulary.version)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with folders.reading_config(folder, KIND) as config:
            stored = config["vocabulary"]
            lists = {n: folders.distinct_words(stored[n]) for n in ("words", "tokens", "entries")}
            vocabulary = Vocabulary(**stored | lists, version=config["format_version"])
            lengths = tuple(map(tuple, config["lengths"]))
            architecture = Architecture(**config["architecture"])
            more = {name: config[name] for name in ("trained_on", *_OPTIONAL) if name in config}
            window, heads = config["window"], config.get("cell_heads", 2)
            empty = cls(architecture, vocabulary, lengths, window, {}, heads, **more)
            start = functools.partial(editor.initial_params, empty.module)
            initial_params = empty.network.initial_params if empty.window else start
        params = version_1.read_weights(folder, config, initial_params)
        return dataclasses.replace(empty, params=params)

    @property
    def domain(self) -> Domain:
        kind = self.vocabulary.kind
        return texts.token_domain("words", True) if kind == EITHER else texts.token_domain(kind)

    @property
    def is_general(self) -> bool:
        """Whether it knows no word or token, so that its editor is of no use alone."""
        return bool(self.window) and not (self.vocabulary.words or self.vocabulary.tokens)

    @property
    def module(self) -> Editor:
        return Editor(self.architecture, encoding.sizes_of(self.vocabulary))

    @property
    def network(self) -> Network:
        if not self.window:
            raise InputError("this model does not learn in context; pre-train with --arch meta")
        width, copies = max(self.architecture.width * 3 // 16, 1) * 4, self.vocabulary.version > 1
        cell_keys = keys.CELL_KEYS + keys.CELL_ROLES * bool(self.most_names)
        cell_keys += keys.CELL_CLASSES * self.finds_classes
        offer_keys = keys.OFFER_KEYS + keys.OFFER_ROLES * bool(self.most_names)
        sizes = Sizes(
            *(encoding.FEATURE_SIZES, encoding.LABELS, width, _READER_BUCKETS, self.window),
            *(cell_keys * copies, offer_keys * copies, self.cell_heads),
        )
        return Network(sizes, in_context.EditorHead(self.module))

    def encoding(self, without: tuple[str, ...]) -> TextEncoding:
        return TextEncoding(self.vocabulary, self.most_names, self.finds_classes, without)

    @property
    def simulator(self) -> Simulator | None:
        return SIMULATORS.get(self.trained_on or "")

    @property
    def shapes(self) -> list[Shape]:
        return [
            {**dict(zip(LENGTHS, lengths, strict=True)), "cell_tokens": lengths[1]}
            for lengths in self.lengths
        ]

    @property
    def live_shape(self) -> Shape:
        shape = self.shapes[-1]
        offers = (
            shape["pieces"] + proposals.TOKENS * self.network.sizes.uses_proposals + self.most_names
        )
        return with_cell_fields({**shape, "pieces": offers, "offer_keys": offers})

    def upgraded(self) -> Self:
        known = self.vocabulary
        vocabulary = Vocabulary(known.kind, known.words, known.tokens, known.entries)
        return dataclasses.replace(self, vocabulary=vocabulary, window=self.window and WINDOW)

    def with_tokens(self, tokens: str) -> Self:
        """For a model that takes either kind of token, one that takes only this kind."""
        require_choice("tokens", tokens, texts.TOKENS)
        if self.vocabulary.kind == tokens:
            return self
        if self.vocabulary.kind != EITHER:
            raise InputError(f"this model's tokens are {self.vocabulary.kind}, not {tokens}")
        return _with_tokens(self, tokens)

    def with_vocabulary(self, vocabulary: Vocabulary) -> Self:
        """For one that extends its own. A new word or token starts out as an unknown one."""
        old, new = encoding.sizes_of(self.vocabulary), encoding.sizes_of(vocabulary)
        params, rng = dict[str, Any](self.params), np.random.default_rng(0)
        for path, start, end, like in (
            ("words", old.words, new.words, UNKNOWN),
            ("decoder/tokens/embedding", old.tokens, new.tokens, UNKNOWN),
            ("decoder/entries", old.entries, new.entries, 0),
        ):
            if (table := params.get(path)) is not None:
                noise = rng.normal(0, 0.03 if like else 0.1, (end - start, table.shape[1]))
                rows = (table[like] + noise).astype(table.dtype)
                params[path] = np.concatenate([table[:start], rows, table[start:]])
        for path in params.keys() & set(_CELL_EMBEDDINGS):
            params[path] = kernel = np.array(params[path])
            kernel[max(old.tokens, FINISH + 1) : encoding.FEATURE_SIZES[0]] = kernel[UNKNOWN]
        return dataclasses.replace(self, vocabulary=vocabulary, params=params)

    def warnings(self, session: Session) -> Iterator[str]:
        if self.vocabulary.version > 1:
            return
        if beyond := sum(map(bool, encoding.untaught(self.vocabulary, session))):
            yield (
                f"{session.name}: {beyond} of its targets have a new token that neither the state "
                "nor the utterance gives, so those turns will count as wrong; --learner ensemble "
                "can learn such tokens"
            )

    def task(self, reuse: str = "all", adapt: str | Callable[[str], bool] = "encoder") -> Task:
        """`reuse` and `adapt` are as in `fastflex adapt`, and `adapt` may be a test on paths."""
        if self.is_general:
            raise InputError(
                "the ensemble needs a model of its domain: a folder that pretrain wrote, or strings"
            )
        return _task(self, Regime(reuse, adapt))

    def encode(self, session: Session) -> tuple[Fields, Fields]:
        """The session's inputs and answers, padded, with a first axis of turns.

        They serve both `algorithm` and the ensemble of `task`.
        """
        inputs: Fields = {}
        answers: Fields = {}
        if not self.is_general:
            turns = [self.domain.parse_turn(*turn) for turn in session.turns]
            codec = ensemble_task.TurnEncoder(self.vocabulary)
            inputs, answers = codec.stacked(session.name, turns, self.task().shapes)
        if self.window:
            more_inputs, more_answers = map(in_context.prefixed, super().encode(session))
            return {**inputs, **more_inputs}, {**answers, **more_answers}
        return inputs, answers

    @property
    def public_network(self) -> Any:
        return in_context.OnPrefixedFields(self.network)


# Learners of one model share their weights on the device, and a batch.
@functools.lru_cache(maxsize=8)
def _with_tokens(model: Any, tokens: str) -> Any:
    return dataclasses.replace(model, vocabulary=dataclasses.replace(model.vocabulary, kind=tokens))


# Compiled programs belong to a task, so equal calls must give the same one.
@functools.lru_cache(maxsize=32)
def _task(model: TextModel, regime: Regime) -> Task:
    params = {p: w for p, w in model.params.items() if p.split("/")[0] not in in_context.PARTS}
    return ensemble_task.task(model.module, params, model.shapes[-2:], regime)
