"""The text task's part of the in-context learner: an editor as its head, and its codec."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.domains.text import alignment, texts
from fastflex_jax.domains.text.alignment import Change, Segmented, Tokens
from fastflex_jax.learners.in_context import associations
from fastflex_jax.learners.in_context.codec import Context, with_cell_fields
from fastflex_jax.learners.in_context.encoder import Features
from fastflex_jax.learners.in_context.lexicon import Lexicon, Name
from fastflex_jax.learners.in_context.network import Network
from fastflex_jax.learners.in_context.text import (
    alternation,
    editor,
    ensemble_task,
    keys,
    mentions,
    pointer,
)
from fastflex_jax.learners.in_context.text.editor import Editor, Offsets
from fastflex_jax.learners.in_context.text.encoding import EncodedRequest
from fastflex_jax.learners.in_context.text.vocabulary import EITHER, Vocabulary
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.models.layers import rms_norm
from fastflex_jax.online import padding
from fastflex_jax.online.algorithm import Fields
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.sessions.turns import Request
from fastflex_jax.sessions.utterances import MAX_WORDS

# The parts of a model that are not the editor's.
PARTS = ("reader", "from_reader", "gate")
# A field of training batches. It marks turns that the editor gets alone, as the ensemble uses it.
ALONE = "alone"
_PREFIX = "context_"


class _FromReader(nn.Module):
    width: int

    @nn.compact
    def __call__(self, features: Features) -> dict[str, Array]:
        start = nn.initializers.variance_scaling(0.1, "fan_in", "normal")
        offsets = {
            name: nn.Dense(self.width, kernel_init=start, name=name)(rms_norm(vectors))
            for name, vectors in (("words", features.words), ("cells", features.cells))
        }
        if features.offers is not None:
            offsets["pieces"] = nn.Dense(self.width, name="pieces")(features.offers)
        return offsets


@dataclasses.dataclass(frozen=True)
class EditorHead:
    """A `network.Head`. The encoder's features are offsets to the editor's embeddings."""

    module: Editor

    def initial_params(self, key: PRNGKeyArray, features: Features, reader: Params) -> Params:
        joining = _FromReader(self.module.architecture.width).init(key, features)["params"]
        own = editor.initial_params(self.module, key)
        return {**folders.flat({**reader, "from_reader": joining}), **own}

    def prepare(
        self, params: Params, features: Features, inputs: Fields, key: PRNGKeyArray | None = None
    ) -> pointer.Sources:
        weights = {"params": folders.nested(params)["from_reader"]}
        offsets: Any = _FromReader(self.module.architecture.width).apply(weights, features)
        if ALONE in inputs:
            offsets = {name: each * ~inputs[ALONE][:, None, None] for name, each in offsets.items()}
        return editor.sources_of(self.module, params, inputs, Offsets(**offsets), key)

    def score(self, params: Params, sources: pointer.Sources, turns: Fields) -> tuple[Array, Array]:
        return score_rows(sources, turns["target"])

    def search(
        self, params: Params, sources: pointer.Sources, inputs: Fields
    ) -> tuple[Array, Array]:
        return ensemble_task.search(sources)


def score_rows(sources: pointer.Sources, target: Array) -> tuple[Array, Array]:
    """Each row's loss, and whether the likeliest source gives each token, after the true ones."""
    scores = pointer.source_scores(sources, target, skips_padding=len(target) == 1)
    chosen = jnp.take_along_axis(sources.tokens, scores.argmax(-1), -1)
    is_right = (((chosen == target) & (target != pointer.OTHER)) | (target == 0)).all(-1)
    return pointer.token_loss(scores, sources.tokens, target), is_right


@dataclasses.dataclass(frozen=True)
class OnPrefixedFields:
    """A network that takes its fields from among the ensemble's, which number tokens otherwise."""

    network: Network

    def init(self, params: Params, key: PRNGKeyArray, inputs: Fields, answers: Fields) -> Any:
        return self.network.init(params, key, _own(inputs), _own(answers))

    def predict(self, params: Params, state: Any, inputs: Fields) -> Any:
        return self.network.predict(params, state, _own(inputs))

    def learn(self, params: Params, state: Any, inputs: Fields, answer: Fields) -> Any:
        return self.network.learn(params, state, _own(inputs), _own(answer))

    def score(self, params: Params, turns: Fields) -> Any:
        return self.network.score(params, _own(turns))


def prefixed(fields: Fields) -> Fields:
    return {_PREFIX + name: field for name, field in fields.items()}


def _own(fields: Fields) -> Fields:
    return {n.removeprefix(_PREFIX): field for n, field in fields.items() if n.startswith(_PREFIX)}


class _Seen(NamedTuple):
    """`names` are those in the last request."""

    kind: str
    numbers: keys.Numbers = keys.Numbers()
    lexicon: Lexicon = Lexicon()
    names: Sequence[Name] = ()
    neighbours: alternation.Neighbours | None = None
    units: frozenset[str] = frozenset()


def _classes(codec_state: _Seen, cells: Sequence[str]) -> tuple[_Seen, np.ndarray]:
    """The keys of the cells' classes. Only characters have any."""
    if codec_state.kind == "words":
        return codec_state, np.zeros((len(cells) + 2, keys.CELL_CLASSES), np.int32)
    number = codec_state.numbers.tokens
    segments = [
        [number[token] for token in each] for each in alignment.parse(tuple(cells)).segments
    ]
    counts = alternation.counted(codec_state.neighbours, segments)
    return codec_state._replace(neighbours=counts), keys.class_keys(
        segments, alternation.hubs(counts)
    )


@dataclasses.dataclass(frozen=True)
class TextEncoding:
    """An `Encoding` of text, as the cells of an editor."""

    vocabulary: Vocabulary
    most_names: int
    finds_classes: bool
    without: tuple[str, ...]

    def update_token_kind(self, codec_state: _Seen | None, state: str) -> _Seen:
        kind = self.vocabulary.kind
        codec_state = codec_state or _Seen("characters" if kind == EITHER else kind)
        has_words = kind == EITHER and (" " in state or len(state) > texts.MAX_TOKENS)
        return codec_state._replace(kind="words") if has_words else codec_state

    def tokens_of(self, codec_state: _Seen, state: str) -> Tokens:
        return tuple(texts.split(state, codec_state.kind))

    def state_of(self, codec_state: _Seen, tokens: Tokens) -> str | None:
        text = texts.normalized(texts.join(tokens, codec_state.kind))
        return text if len(tokens) <= texts.MAX_TOKENS else None

    def encode_request(
        self, codec_state: _Seen, request: Request, offered: Sequence[str]
    ) -> tuple[_Seen, EncodedRequest, Arrays]:
        said = self.vocabulary.read(request, codec_state.kind, codec_state.units)
        if self.most_names and "lexicon" not in self.without:
            codec_state = codec_state._replace(names=codec_state.lexicon.names(said.words))
            said = mentions.with_names(said, codec_state.names, self.most_names)
        asked = EncodedRequest(
            self.vocabulary, request, offered=offered, kind=codec_state.kind, said=said
        )
        if self.vocabulary.version == 1:
            return codec_state, asked, asked.inputs()
        numbers = codec_state.numbers.extended(asked.cells, asked.said.words)
        more = {
            "cell_keys": keys.cell_keys(asked, numbers),
            "offer_keys": keys.offer_keys(asked, numbers),
        }
        if self.most_names:
            roles = zip(more.items(), keys.roles(asked, numbers), strict=True)
            more = {name: np.hstack([usual, further]) for (name, usual), further in roles}
        codec_state = codec_state._replace(numbers=numbers)
        if self.finds_classes:
            codec_state, classes = _classes(codec_state, asked.cells)
            classes *= "classes" not in self.without
            more["cell_keys"] = np.hstack([more["cell_keys"], classes])
        return codec_state, asked, {**asked.inputs(), **more}

    def encode_target(
        self, context: Context, request: Request, target: str, written: set[str]
    ) -> tuple[_Seen, Arrays, np.ndarray]:
        asked, codec_state = context.asked, context.codec_state
        fields = {**asked.answer(target), "labels": asked.labels(target)}
        if self.vocabulary.version > 1:
            codec_state = codec_state._replace(
                numbers=codec_state.numbers.extended(sorted(written))
            )
            if codec_state.kind == "words":
                codec_state = codec_state._replace(
                    units=mentions.with_units(codec_state.units, asked.said, written)
                )
            is_written = np.array([piece.text in written for piece in asked.pieces], bool)
            tokens = [codec_state.numbers.tokens[token] for token in written]
            table = associations.offer_table(context.inputs["offer_keys"], is_written, tokens)
            fields["offer_table"] = table
        if self.most_names:
            states = (
                alignment.parse(self.tokens_of(codec_state, s)) for s in (request.state, target)
            )
            codec_state = codec_state._replace(
                lexicon=codec_state.lexicon.learned(asked.said.words, codec_state.names, *states)
            )
        return (
            codec_state,
            fields,
            np.array([False, *(cell in written for cell in asked.cells), False]),
        )

    def mark(self, effects: np.ndarray, state: Segmented, change: Change) -> None:
        start, end = (state.starts[change.segment] + each for each in (change.start, change.end))
        effects[start + 1 : end + 1, 0] = True
        effects[end, 1] |= bool(change.new)

    def states_of(
        self, asked: EncodedRequest, request: Request, answers: np.ndarray
    ) -> list[str | None]:
        return list(map(asked.text, answers.tolist()))

    def grown(self, last: Shape, longest: Shape) -> Shape:
        """All lengths grow together. Only a long utterance's pieces can pass the limits."""
        limits = {"words": MAX_WORDS, "target": texts.MAX_TOKENS + 1}
        limits |= with_cell_fields(dict.fromkeys(("cells", "cell_tokens"), texts.MAX_TOKENS + 2))
        shape = padding.doubled_together(last, longest)
        return {
            name: min(length, max(limits[name], last[name]))
            if longest.get(name, 0) <= limits.get(name, -1)
            else length
            for name, length in shape.items()
        }
