"""The online phase (section 3.2): k copies of an encoder-decoder learn one speaker's language."""

import dataclasses
import functools
import threading
from collections.abc import Mapping, Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fastflex_jax.blocks import encoding
from fastflex_jax.blocks.regimes import Regime
from fastflex_jax.blocks.world import Guess, Meaning, Request, State
from fastflex_jax.models import encoder_decoder
from fastflex_jax.models.encoder_decoder import EncoderDecoder, Params
from fastflex_jax.models.folders import Model
from fastflex_jax.online import padding, selection
from fastflex_jax.online.ensemble import Ensemble, Example
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.steps import Fields
from fastflex_jax.online.tiles import Shared, Tiler

# Each copy's embeddings of this speaker's words. The pre-trained table, `words`, never changes.
OWN_WORDS = "own_words"
_OWN_WORDS_CAPACITIES = (64, 256)


@dataclasses.dataclass(frozen=True)
class BlocksObjective:
    """Word ids index the pre-trained table first, and then the speaker's own."""

    module: EncoderDecoder
    # More than half of real turns fit the first. The paper's own data needs the fourth.
    shapes: ClassVar[Sequence[padding.Shape]] = tuple(
        {"words": words, "cells": cells, "labels": cells}
        for words, cells in ((4, 12), (8, 12), (8, 18), (8, 24), (16, 24))
    )

    def logits(
        self, frozen: Params, adapted: Params, inputs: Fields
    ) -> Float[Array, "cells classes"]:
        params = {**frozen, **adapted}
        params["words"] = jnp.concatenate([params["words"], params.pop(OWN_WORDS)])
        return encoder_decoder.cell_logits(self.module, params, inputs["words"], inputs["cells"])

    def loss(self, logits: Float[Array, "cells classes"], example: Fields) -> Float[Array, ""]:
        return encoding.cell_loss(logits, example["labels"])


class EnsembleLearner:
    """Algorithm 1 on the blocks world. The vocabulary grows as words arrive.

    A word gets an adaptable embedding when it is first heard: a copy of its pre-trained one if
    that is reused, or else a draw from N(0, 1) for each copy.
    """

    def __init__(
        self, model: Model, regime: Regime, settings: Settings, tiler: Tiler | None = None
    ) -> None:
        self._model = model
        self._regime = regime
        self._settings = settings
        known = model.vocabulary if regime.reuses("words") else ()
        self._known = {word: row for row, word in enumerate(known, start=1)}
        self._own: dict[str, int] = {}
        with _starting:
            frozen = _frozen(model, regime)
            copies = _first_copies(model, regime, settings.copies, settings.seed)
        self._ensemble = Ensemble(BlocksObjective(model.module), frozen, copies, settings, tiler)

    def predict(self, request: Request) -> State | None:
        return self.predict_under([self._settings.rule], request)[0]

    def predict_under(
        self, rules: Sequence[selection.Rule], request: Request
    ) -> list[State | None]:
        """What each rule would predict from the same copies."""
        return [
            None if mix is None else encoding.decode_state(request.state, mix.argmax(-1).tolist())
            for mix in self._mixes(rules, request)
        ]

    def rank(self, request: Request, limit: int) -> list[Guess]:
        """The prediction, if it is a state, and then the likeliest other states.

        Cells are labelled independently, so a beam over the piles finds those exactly.
        """
        (mix,) = self._mixes([self._settings.rule], request)
        return [] if mix is None else encoding.likeliest_states(request.state, mix, limit)

    def meanings(self) -> dict[str, Meaning]:
        """The pre-trained word whose embedding each word's is nearest, by cosine."""
        table = self._model.params["words"][1:]
        found = {}
        for word, vector in self.embeddings().items() if self._known else ():
            cosines = table @ vector / (np.linalg.norm(table, axis=1) * np.linalg.norm(vector))
            nearest = f"like “{self._model.vocabulary[cosines.argmax()]}”"
            found[word] = Meaning(nearest, float(np.clip(np.nan_to_num(cosines.max()), 0, 1)))
        return found

    def learn(self, request: Request, target: State) -> None:
        self._ensemble.learn(self._admit(request, target))

    def snapshot(self) -> dict[str, np.ndarray]:
        return jax.device_get(self._ensemble.copies)

    def restore(
        self, lessons: Sequence[tuple[Request, State]], snapshot: Mapping[str, np.ndarray]
    ) -> None:
        for request, target in lessons:
            self._ensemble.remember(self._admit(request, target))
        self._ensemble.copies = dict(snapshot)

    def embeddings(self) -> dict[str, Float[np.ndarray, " width"]]:
        """The adapted embedding of each word, in the copy that the selection rule trusts most."""
        best = self._ensemble.weights(self._settings.rule).argmax()
        table = np.asarray(self._ensemble.copies[OWN_WORDS])[best]
        return {word: table[row] for word, row in self._own.items()}

    def _mixes(self, rules: Sequence[selection.Rule], request: Request) -> list[np.ndarray | None]:
        own, copies = self._after_hearing(request.utterance)
        probabilities = self._ensemble.probabilities(self._inputs(request, own), copies)
        return [selection.mix(probabilities, self._ensemble.weights(rule)) for rule in rules]

    def _admit(self, request: Request, target: State) -> Example:
        self._own, self._ensemble.copies = self._after_hearing(request.utterance)
        labels = encoding.encode_target(request.state, target)
        return {**self._inputs(request, self._own), "labels": labels}

    def _inputs(self, request: Request, own: Mapping[str, int]) -> Example:
        first_own = len(self._model.vocabulary) + 1
        words = [
            first_own + own[word] if word in own else self._known[word]
            for word in encoding.split_words(request.utterance)
        ]
        return {"words": np.array(words, np.int32), "cells": encoding.encode_state(request.state)}

    def _after_hearing(self, utterance: str) -> tuple[dict[str, int], Params]:
        """The speaker's vocabulary and the copies, as they would be with these words added."""
        fixed = {} if self._regime.adapts("words") else self._known
        words = dict.fromkeys(encoding.split_words(utterance))
        new = [word for word in words if word not in self._own and word not in fixed]
        copies = self._ensemble.copies
        if not new:
            return self._own, copies
        own = self._own | {word: row for row, word in enumerate(new, start=len(self._own))}
        capacity = padding.bucket(len(own), _OWN_WORDS_CAPACITIES)
        table = padding.stack_padded(list(np.asarray(copies[OWN_WORDS])), capacity)
        for word in new:
            if word in self._known:
                table[:, own[word]] = self._model.params["words"][self._known[word]]
            else:
                rng = np.random.default_rng([self._settings.seed, 1, own[word]])
                table[:, own[word]] = rng.standard_normal(table[:, 0].shape)
        return own, {**copies, OWN_WORDS: table}


# Sessions start in many threads at once, and can share a tile only if they get the same `Shared`.
_starting = threading.Lock()


@functools.lru_cache(maxsize=16)
def _frozen(model: Model, regime: Regime) -> Shared:
    params = model.params
    return Shared({path: params[path] for path in params if not _is_per_copy(path, regime)})


@functools.lru_cache(maxsize=4)
def _first_copies(model: Model, regime: Regime, copies: int, seed: int) -> dict[str, np.ndarray]:
    width = model.module.architecture.width
    first = {OWN_WORDS: np.zeros((copies, _OWN_WORDS_CAPACITIES[0], width), np.float32)}
    draws = []
    if regime.reuse != "all":
        keys = [jax.random.fold_in(jax.random.key(seed), copy) for copy in range(copies)]
        draws = [_random_params(model.module, key, 1) for key in keys]
    for path, trained in model.params.items():
        if _is_per_copy(path, regime):
            reused = regime.reuses(path)
            first[path] = np.stack([trained] * copies if reused else [d[path] for d in draws])
    return first


_random_params = jax.jit(encoder_decoder.initial_params, static_argnums=(0, 2))


def _is_per_copy(path: str, regime: Regime) -> bool:
    return path != "words" and regime.adapts(path)
