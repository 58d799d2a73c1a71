"""The offline phase (section 3.1): the blocks corpus as a task for the supervised loop."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.domains.blocks import corruption, grammar
from fastflex_jax.domains.blocks.corpus import Corpus
from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.domains.blocks.world import State
from fastflex_jax.engine.cpu import layers as cpu_layers
from fastflex_jax.errors import InputError, require_range
from fastflex_jax.evaluation.offline import Training
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.learners.ensemble import encoding
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.models import encoder_decoder
from fastflex_jax.models.encoder_decoder import Architecture, EncoderDecoder, Params
from fastflex_jax.online.padding import stack_padded
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.sessions.utterances import split_words
from fastflex_jax.storage import records
from fastflex_jax.training import batches, loop, mesh
from fastflex_jax.training.steps import Total

OPTIONS = (
    *("arch", "width", "lstm_layers", "conv_layers", "dropout"),
    *("train_size", "held_out_size", "min_piles", "max_piles", "scrambled"),
    *("steps", "validate_every", "batch_size", "learning_rate", "seed"),
)
_SCORING_BATCH = 500
Batch = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Pretraining:
    """Everything that decides a pre-trained model.

    Attributes:
      learning_rate: Adam's at the start. It falls to zero along a cosine.
      scrambled: train on a language with other words and another word order (section 4.3).
    """

    architecture: Architecture = dataclasses.field(default_factory=Architecture)
    corpus: Corpus = dataclasses.field(default_factory=Corpus)
    schedule: loop.Schedule = dataclasses.field(
        default_factory=lambda: loop.Schedule(steps=6000, validate_every=500)
    )
    batch_size: int = 64
    learning_rate: float = 3e-3
    scrambled: bool = False

    def __post_init__(self) -> None:
        require_range("batch_size", self.batch_size, 1, 2**20)
        if not 0 < self.learning_rate < float("inf"):
            raise InputError(f"learning_rate must be above 0, not {self.learning_rate}")

    @classmethod
    def of(cls, devices: int = 1, **options: Any) -> "Pretraining":
        """From options named as the flags of `fastflex pretrain`."""
        options.setdefault("batch_size", mesh.filling(cls.batch_size, devices))
        if unknown := options.keys() - OPTIONS:
            raise InputError(f"pre-training has no option {min(unknown)!r}")
        options["name"] = options.pop("arch", Architecture.name)

        def changed(config: Any, **parts: Any) -> Any:
            given = {name: options[name] for name in vars(config) if name in options}
            return dataclasses.replace(config, **given, **parts)

        default = cls()
        parts = ("architecture", "corpus", "schedule")
        return changed(default, **{part: changed(getattr(default, part)) for part in parts})

    def split(self, name: str) -> Sequence[Turn]:
        turns = self.corpus.split(name)
        return corruption.scramble(turns, self.corpus.seed) if self.scrambled else turns

    def vocabulary(self) -> tuple[str, ...]:
        if self.scrambled:
            return tuple(corruption.invent_words(grammar.WORDS, self.corpus.seed).values())
        return grammar.WORDS

    def module(self) -> EncoderDecoder:
        sizes = encoding.feature_sizes(self.corpus.max_piles, grammar.FULL_HEIGHT)
        return EncoderDecoder(self.architecture, sizes, encoding.CLASSES)

    def model(self, params: dict[str, np.ndarray]) -> BlocksModel:
        return BlocksModel(self.module(), self.vocabulary(), params)

    def untrained(self) -> BlocksModel:
        key, words = jax.random.key(self.schedule.seed), len(self.vocabulary())
        return self.model(jax.device_get(encoder_decoder.initial_params(self.module(), key, words)))


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusTraining(Training):
    """Its recipe is a `Pretraining`. With no `start`, the model has that recipe's architecture."""

    start: BlocksModel | None = None
    note: str = "Neither split shares an instruction or a pile with training."
    domain: ClassVar[Domain] = BLOCKS
    estimates_accuracy: ClassVar[bool] = False

    @classmethod
    def of(
        cls,
        model: BlocksModel | None = None,
        encoder: Any = None,
        trains: Callable[[str], bool] | None = None,
        **options: Any,
    ) -> "CorpusTraining":
        """From the arguments of `api.pretrain`."""
        recipe = Pretraining.of(**options)
        if model is None and encoder is None and trains is None:
            return cls(recipe=recipe)
        if model is not None:
            recipe = dataclasses.replace(recipe, architecture=model.module.architecture)
        model = model or recipe.untrained()
        if encoder is not None:
            model = model.with_encoder(encoder, recipe.schedule.seed)
        if trains and not any(map(trains, model.params)):
            raise InputError(f"trains chose none of the weights: {', '.join(model.params)}")
        return cls(recipe=recipe, start=model, trains=trains)

    @property
    def schedule(self) -> loop.Schedule:
        return self.recipe.schedule

    def describe_run(self) -> dict[str, Any]:
        config = {**records.describe(self.recipe), "seed": self.schedule.seed}
        if self.start:
            config |= {"start": self.start.fingerprint(), "program": self.start._program_digest()}
        return config | ({"trains": list(filter(self.trains, self.paths()))} if self.trains else {})

    def model(self, params: dict[str, np.ndarray]) -> BlocksModel:
        return dataclasses.replace(self.start or self.recipe.model({}), params=params)

    def train(self, checkpoints: Path, hooks: loop.Hooks = loop.NO_HOOKS) -> loop.Trained:
        """Trains or resumes, and gives the weights that did best on the validation split."""
        rate = optax.cosine_decay_schedule(self.recipe.learning_rate, self.schedule.steps)
        optimizer = optax.chain(optax.clip_by_global_norm(5.0), optax.adam(rate))
        params = self.start.params if self.start else None
        if self.trains and params:
            frozen = {path: not self.trains(path) for path in params}
            optimizer = optax.selective_transform(optimizer, freeze_mask=frozen)
        turns, held_out = map(self.recipe.split, ("train", "validation"))
        problem = Problem(
            self.model({}), turns, held_out, self.recipe.batch_size, self.schedule.seed
        )
        return loop.train(problem, optimizer, self.schedule, checkpoints, hooks, params)

    def test(self, model: BlocksModel) -> list[Outcome]:
        return tested_offline(model, [Session("test", tuple(self.recipe.split("test")))])


class Pretrained(NamedTuple):
    model: BlocksModel
    best: loop.Validation
    history: list[loop.Validation]


def pretrain(
    recipe: Pretraining, checkpoints: Path, hooks: loop.Hooks = loop.NO_HOOKS
) -> Pretrained:
    params, best, history, _ = CorpusTraining(recipe=recipe).train(checkpoints, hooks)
    return Pretrained(recipe.model(params), best, history)


def predict_offline(model: BlocksModel, turns: Sequence[Turn]) -> list[State | None]:
    """What the model makes of each turn without adapting."""
    classes = [
        row
        for batch in _in_batches(_encode(turns, model.vocabulary))
        for row in _classify(model.module, model.params, batch["words"], batch["cells"]).tolist()
    ]
    return [
        encoding.decode_state(turn.state, row) for turn, row in zip(turns, classes, strict=True)
    ]


def tested_offline(model: BlocksModel, sessions: Sequence[Session]) -> list[Outcome]:
    return [Outcome(each, tuple(predict_offline(model, each.turns))) for each in sessions]


def offline_accuracy(model: BlocksModel, turns: Sequence[Turn]) -> float:
    """The share of whole states that the model gets right without adapting."""
    predictions = predict_offline(model, turns)
    return sum(turn.target == state for turn, state in zip(turns, predictions, strict=True)) / len(
        turns
    )


@functools.partial(jax.jit, static_argnums=0)
def _classify(module: EncoderDecoder, params: Params, words: Array, cells: Array) -> Array:
    return encoder_decoder.cell_logits(module, params, words, cells).argmax(-1)


class Problem:
    """A `loop.Problem`. The model's vocabulary must have every word."""

    def __init__(
        self,
        model: BlocksModel,
        turns: Sequence[Turn],
        validation: Sequence[Turn],
        batch_size: int,
        seed: int,
    ) -> None:
        self._module, self._words = model.module, len(model.vocabulary)
        self._rows_at = functools.partial(
            batches.rows_at, size=len(turns), batch_size=batch_size, seed=seed
        )
        self._training = _encode(turns, model.vocabulary)
        self._validation = _encode(validation, model.vocabulary)

    def initial_params(self, key: PRNGKeyArray) -> Params:
        return encoder_decoder.initial_params(self._module, key, self._words)

    def loss(self, params: Params, batch: Params, key: PRNGKeyArray) -> Total:
        with cpu_layers.enabled(jax.default_backend() == "cpu"):
            logits = encoder_decoder.cell_logits(
                self._module, params, batch["words"], batch["cells"], key
            )
        losses = encoding.cell_loss(logits, batch["labels"])
        return Total(losses.sum(), batch["labels"].any(-1).sum())

    def score(self, params: Params, batch: Params) -> tuple[Total, Total]:
        logits = encoder_decoder.cell_logits(self._module, params, batch["words"], batch["cells"])
        labels = batch["labels"]
        real = labels.any(-1)
        right = ((logits.argmax(-1) + 1 == labels) | (labels == 0)).all(-1) & real
        losses = encoding.cell_loss(logits, labels)
        return Total(right.sum(), real.sum()), Total(losses.sum(), real.sum())

    def training_batch(self, step: int) -> Batch:
        rows = self._rows_at(step)
        return {name: values[rows] for name, values in self._training.items()}

    def validation_batches(self) -> Iterator[Batch]:
        return _in_batches(self._validation)


def _encode(turns: Sequence[Turn], vocabulary: Sequence[str]) -> Batch:
    rows = {word: row for row, word in enumerate(vocabulary, start=1)}
    try:
        words = [[rows[word] for word in split_words(turn.utterance)] for turn in turns]
    except KeyError as error:
        raise InputError(f"the model was not trained on the word {error}") from None
    return {
        "words": stack_padded([np.array(ids, np.int32) for ids in words]),
        "cells": stack_padded([encoding.encode_state(turn.state) for turn in turns]),
        "labels": stack_padded([encoding.encode_target(turn.state, turn.target) for turn in turns]),
    }


def _in_batches(data: Batch) -> Iterator[Batch]:
    for start in range(0, len(data["words"]), _SCORING_BATCH):
        yield {name: values[start : start + _SCORING_BATCH] for name, values in data.items()}
