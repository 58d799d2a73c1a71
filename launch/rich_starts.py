"""Two other starting points for Algorithm 1, both learned from the meta-learner's simulator."""

import collections
import dataclasses
import functools
import itertools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import PRNGKeyArray

import fastflex_jax as ff
from fastflex_jax.domains.blocks.simulation import simulator
from fastflex_jax.learners.ensemble import encoding
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.learners.ensemble.pretraining import Pretraining
from fastflex_jax.models.encoder_decoder import Params
from fastflex_jax.online.padding import stack_padded
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.sessions.utterances import split_words
from fastflex_jax.training import loop
from fastflex_jax.training.steps import Total

# Training leaves out the rare turn that is longer than this.
_WORDS, _CELLS, _OWN_WORDS = 9, 24, 48
_TURNS = 80


@dataclasses.dataclass(frozen=True)
class Pooled(Pretraining):
    """Ordinary pre-training, on all simulated speakers' turns that use only common words."""

    def vocabulary(self) -> tuple[str, ...]:
        return _common_words()

    def split(self, name: str) -> list[Turn]:
        known = set(self.vocabulary())
        turns = (
            turn for session in simulator.sessions(name, _TURNS) for turn in _short_turns(session)
        )
        usable = (turn for turn in turns if known.issuperset(split_words(turn.utterance)))
        size = self.corpus.train_size if name == "train" else self.corpus.held_out_size
        return list(itertools.islice(usable, size))


@dataclasses.dataclass(frozen=True)
class MetaTrained:
    """Second-order MAML: the loss of a start is that of whole `ff.rollout`s from it.

    Attributes:
      turns: how many of a speaker's turns, taken in order, make a session.
      inner: the online phase that is differentiated.
    """

    schedule: loop.Schedule
    turns: int = 16
    learning_rate: float = 1e-3
    held_out_size: int = 48
    inner: ff.Settings = dataclasses.field(
        default_factory=lambda: ff.Settings(1, 2, "sgd", 0.01, select="vote", batch_size=2)
    )

    def train(self, start: BlocksModel, checkpoints: Path, hooks: loop.Hooks) -> loop.Trained:
        rate = optax.cosine_decay_schedule(self.learning_rate, self.schedule.steps)
        optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))
        problem = _Rollouts(self, start)
        return loop.train(problem, optimizer, self.schedule, checkpoints, hooks, start.params)


class _Rollouts:
    def __init__(self, recipe: MetaTrained, start: BlocksModel) -> None:
        self._recipe, self._start = recipe, start
        self._algorithm = ff.ensemble(start.task("all", "encoder"), recipe.inner)

    def initial_params(self, key: PRNGKeyArray) -> Params:
        return jax.device_put(self._start.params)

    def loss(self, params: Params, batch: Any, key: PRNGKeyArray) -> Total:
        losses = jax.vmap(lambda *rows: ff.rollout(self._algorithm, params, key, *rows).loss)(
            *batch
        )
        real = batch[1]["labels"].any(-1)
        return Total((losses * real).sum(), real.sum())

    def score(self, params: Params, batch: Any) -> tuple[Total, Total]:
        """It gives no accuracy, so that the start is chosen by MAML's own objective."""
        loss = self.loss(params, batch, jax.random.key(0))
        return loss._replace(value=0 * loss.value), loss

    def training_batch(self, step: int) -> Any:
        count, seed = self._recipe.schedule.micro_batches, self._recipe.schedule.seed
        return self._batch(f"start {seed} {step}", count)

    def validation_batches(self) -> Iterator[Any]:
        return (self._batch(f"start validation {n}", 1) for n in range(self._recipe.held_out_size))

    def _batch(self, name: str, count: int) -> Any:
        sessions = filter(None, map(self._encode, simulator.sessions(name, _TURNS)))
        return jax.tree.map(lambda *rows: np.stack(rows), *itertools.islice(sessions, count))

    def _encode(self, session: Session) -> Any:
        """None if the speaker has too few short turns, or too many words."""
        turns = _short_turns(session)
        if len(turns) < self._recipe.turns:
            return None
        picked = random.Random(session.fingerprint()).sample(range(len(turns)), self._recipe.turns)
        inputs, answers = self._start.encode(Session("", tuple(turns[n] for n in sorted(picked))))
        if inputs["words"][..., 0].max() > _OWN_WORDS:
            return None
        lengths = {"words": _WORDS, "cells": _CELLS, "labels": _CELLS, "vocabulary": _OWN_WORDS}
        return tuple(
            {n: stack_padded(list(rows[:, : lengths[n]]), lengths[n]) for n, rows in part.items()}
            for part in (inputs, answers)
        )


def _short_turns(session: Session) -> list[Turn]:
    return [
        turn
        for turn in session.turns
        if 0 < len(split_words(turn.utterance)) <= _WORDS
        and sum(len(pile) + 1 for pile in turn.state) <= _CELLS
        and encoding.can_express(turn.state, turn.target)
    ]


@functools.cache
def _common_words() -> tuple[str, ...]:
    """Those that at least four of 600 simulated speakers use."""
    speakers = collections.Counter(
        word
        for session in itertools.islice(simulator.sessions("vocabulary", _TURNS), 600)
        for word in {w for turn in session.turns for w in split_words(turn.utterance)}
    )
    return tuple(sorted(word for word, count in speakers.items() if count >= 4))
