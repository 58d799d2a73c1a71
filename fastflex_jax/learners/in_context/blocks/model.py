"""The meta-learner's model for the blocks world, and its codec."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.domains.blocks.simulation import simulator
from fastflex_jax.domains.blocks.world import COLOURS, MAX_HEIGHT, State
from fastflex_jax.domains.text.alignment import Change, Segmented, Tokens
from fastflex_jax.errors import InputError
from fastflex_jax.learners.in_context import version_1
from fastflex_jax.learners.in_context.blocks import pile_edits
from fastflex_jax.learners.in_context.blocks.labeller import LabelHead
from fastflex_jax.learners.in_context.codec import Context, with_cell_fields
from fastflex_jax.learners.in_context.encoder import Sizes
from fastflex_jax.learners.in_context.method import InContextModel
from fastflex_jax.learners.in_context.network import Network
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.sessions.turns import Request, Session

KIND = "meta"
_SEPARATOR = "|"
_VERSION_1_SIZES = ("feature_sizes", "classes", "width", "buckets", "window")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MetaModel(InContextModel):
    """`params` holds "reader", "labeller" and "gate"."""

    sizes: Sizes
    params: Params

    domain = BLOCKS
    live_shape = with_cell_fields({"words": 24, "cells": 8})
    simulator = staticmethod(simulator.sessions)

    def __post_init__(self) -> None:
        sizes, wanted = self.sizes, (pile_edits.FEATURE_SIZES, pile_edits.CLASSES)
        if (sizes.feature_sizes, sizes.classes) != wanted:
            raise InputError("this model was not made for the blocks world")

    @classmethod
    def untrained(cls, width: int = 64) -> Self:
        return cls(Sizes(pile_edits.FEATURE_SIZES, pile_edits.CLASSES, width), {}).upgraded()

    @classmethod
    def load(cls, folder: Path) -> Self:
        with folders.reading_config(folder, KIND) as config:
            stored = config["sizes"]
            empty = cls(Sizes(**{**stored, "feature_sizes": tuple(stored["feature_sizes"])}), {})
        params = version_1.read_weights(folder, config, empty.network.initial_params)
        return cls(empty.sizes, folders.nested(params))

    def describe(self) -> dict[str, Any]:
        names = vars(self.sizes) if self.sizes.uses_proposals else _VERSION_1_SIZES
        sizes = {name: getattr(self.sizes, name) for name in names}
        weights = self.stored_weights()
        return folders.describe(KIND, weights, format_version=self._version, sizes=sizes)

    def stored_weights(self) -> Params:
        return version_1.stored_names(self.params, self._version)

    def upgraded(self) -> Self:
        sizes = dataclasses.replace(self.sizes, cell_keys=pile_edits.KEYS)
        return dataclasses.replace(self, sizes=sizes)

    @property
    def network(self) -> Network:
        return Network(self.sizes, LabelHead(self.sizes.classes))

    def encoding(self, without: tuple[str, ...]) -> "_PileEncoding":
        return _PileEncoding(self.sizes.uses_proposals)

    def warnings(self, session: Session) -> Iterator[str]:
        labels = (pile_edits.labels_of(turn.state, turn.target) for turn in session.turns)
        if beyond := sum(pile_edits.CLASSES in each for each in labels):
            ability = "can only repeat from an earlier turn"
            ability = ability if self.sizes.uses_proposals else "cannot predict"
            yield (
                f"{session.name}: in {beyond} of its turns a pile loses over two blocks or gains "
                f"over one, which this model {ability}"
            )

    @property
    def _version(self) -> int:
        return 2 if self.sizes.uses_proposals else 1


@dataclasses.dataclass(frozen=True)
class _PileEncoding:
    """An `Encoding` in which a cell is a pile, and so is a segment."""

    has_keys: bool

    def update_token_kind(self, codec_state: None, state: State) -> None:
        return None

    def tokens_of(self, codec_state: None, state: State) -> Tokens:
        piles = ((_SEPARATOR, *map(COLOURS.__getitem__, pile)) for pile in state)
        return tuple(itertools.chain(*piles))[1:]

    def state_of(self, codec_state: None, tokens: Tokens) -> State | None:
        piles = (pile.split() for pile in " ".join(tokens).split(_SEPARATOR))
        state = tuple(tuple(map(COLOURS.index, pile)) for pile in piles)
        return state if max(map(len, state)) <= MAX_HEIGHT else None

    def encode_request(
        self, codec_state: None, request: Request, offered: Sequence[str]
    ) -> tuple[None, None, Arrays]:
        state, words = request.state, pile_edits.words_of(request.utterance)
        keys = {"cell_keys": pile_edits.keys_of(state)} if self.has_keys else {}
        return None, None, {"words": words, "cells": pile_edits.cells_of(state), **keys}

    def encode_target(
        self, context: Context, request: Request, target: State, written: set[str]
    ) -> tuple[None, Arrays, np.ndarray]:
        is_source = [bool(pile) and COLOURS[pile[-1]] in written for pile in request.state]
        return None, {"labels": pile_edits.labels_of(request.state, target)}, np.array(is_source)

    def mark(self, effects: np.ndarray, state: Segmented, change: Change) -> None:
        effects[change.segment, :2] |= change.start < change.end, bool(change.new)

    def states_of(self, asked: None, request: Request, answers: np.ndarray) -> list[State | None]:
        return [pile_edits.apply_labels(request.state, labels) for labels in answers.tolist()]

    def grown(self, last: Shape, longest: Shape) -> Shape:
        """The beam search is slow over many cells, so those do not grow with the words."""
        return padding.doubled_to_fit(last, longest)
