"""The prior learner's offline phase. The executor learns first, and then the reader."""

import collections
import dataclasses
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.domains.blocks import codes
from fastflex_jax.domains.blocks.codes import Change
from fastflex_jax.domains.blocks.simulation import moves, speakers
from fastflex_jax.errors import StoppedError
from fastflex_jax.learners.prior import candidates, evidence, learner, network
from fastflex_jax.learners.prior.spelling import Speller
from fastflex_jax.models import lookups
from fastflex_jax.online import padding
from fastflex_jax.sessions.turns import Session
from fastflex_jax.sessions.utterances import split_words
from fastflex_jax.training import batches, loop
from fastflex_jax.training.optimizers import Optimizer
from fastflex_jax.training.steps import Total

Batch = dict[str, Any]
_PILES, _MASKS, _WORDS = 12, 40, (6, 12, 20)
_BATCH = 128
# A word joins the vocabulary once this many speakers have used it.
_SPEAKERS_OF_A_WORD = 4


@dataclasses.dataclass(frozen=True)
class Recipe:
    """
    Attributes:
      speakers: how many are simulated for the reader. A twentieth as many again validate it.
      hidden_english: the share of turns in which the reader is shown no English word.
    """

    width: int = 48
    executor: loop.Schedule = dataclasses.field(default_factory=lambda: loop.Schedule(3000, 1000))
    reader: loop.Schedule = dataclasses.field(default_factory=lambda: loop.Schedule(12_000, 1000))
    speakers: int = 3000
    turns: int = 64
    hidden_english: float = 0.35
    dropout: float = 0.1


class Trained(NamedTuple):
    model: network.PriorModel
    executor: loop.Validation
    reader: loop.Validation


def train(recipe: Recipe, folder: Path, hooks: loop.Hooks = loop.NO_HOOKS) -> Trained:
    """Trains, or resumes from the checkpoints in `folder`."""

    def fit(name: str, task: loop.Problem, optimizer: Optimizer) -> loop.Trained:
        schedule = getattr(recipe, name)
        return loop.train(task, optimizer.build(schedule.steps), schedule, folder / name, hooks)

    sizes, seed = learner.sizes(recipe.width), recipe.reader.seed
    executor = fit("executor", _ExecutorTask(sizes, recipe.executor.seed), Optimizer("adamw", 6e-3))
    simulated, held_out = (
        list(itertools.islice(speakers.sessions(f"{seed} {split}", recipe.turns), count))
        for split, count in (("train", recipe.speakers), ("validation", recipe.speakers // 20 + 1))
    )
    model = network.PriorModel(sizes, _vocabulary(simulated), {"executor": executor.params})
    turns, validation = (encoded_turns(model, each, hooks) for each in (simulated, held_out))
    task = ReaderTask(recipe, model, turns, validation)
    reader = fit("reader", task, Optimizer("adamw", 3e-3, 0.1))
    model = dataclasses.replace(model, params={**model.params, "reader": reader.params})
    return Trained(model, executor.best, reader.best)


class _ExecutorTask:
    """One selector on one state, under every verb. Validation counts such rows wholly right."""

    def __init__(self, sizes: network.Sizes, seed: int) -> None:
        self._module, self._seed = network.Executor(sizes), seed

    def initial_params(self, key: PRNGKeyArray) -> network.Params:
        return network.initial_executor(self._module.sizes, key)

    def loss(self, params: network.Params, batch: Batch, key: PRNGKeyArray) -> Total:
        return self.score(params, batch)[1]

    def score(self, params: network.Params, batch: Batch) -> tuple[Total, Total]:
        logits: Any = self._module.apply({"params": params}, batch["piles"], batch["selector"])
        real = batch["piles"][:, None, :, 0] != network.PAD
        losses = lookups.cross_entropy(logits, batch["edits"])
        rows = real.any((1, 2))
        right = ((logits.argmax(-1) == batch["edits"]) | ~real).all((1, 2)) & rows
        return Total(right.sum(), rows.sum()), Total((losses * real).sum(), rows.sum())

    def training_batch(self, step: int) -> Batch:
        return self._batch(random.Random(f"{self._seed} train {step}"))

    def validation_batches(self) -> Iterator[Batch]:
        return (self._batch(random.Random(f"{self._seed} validation {n}")) for n in range(100))

    def _batch(self, rng: random.Random) -> Batch:
        edits = np.zeros((_BATCH, len(codes.VERBS), _PILES), np.int32)
        piles, chosen = [], rng.choices(range(len(codes.SELECTORS)), k=_BATCH)
        for row, selector in enumerate(chosen):
            if row % 8 == 0:
                state = moves.any_state(rng, _PILES)
                encoded = codes.encode_piles(state, _PILES)
            piles.append(encoded)
            edits[row, :, : len(state)] = moves.carry_out(1, codes.SELECTORS[selector], state).mask
            edits[row, 0, : len(state)] *= list(map(bool, state))
        edits *= np.arange(1, len(codes.VERBS) + 1, dtype=np.int32)[:, None]
        return {"piles": np.stack(piles), "selector": codes.SELECTOR_PARTS[chosen], "edits": edits}


class ReaderTask:
    """Each turn comes with the evidence that a learner would have had from the turns before it."""

    def __init__(
        self,
        recipe: Recipe,
        model: network.PriorModel,
        train: list[Batch],
        validation: list[Batch],
        batch_size: int = _BATCH,
    ) -> None:
        self._batch_size = batch_size
        self._recipe, self._module = recipe, model.reader
        self._train, self._validation = train, validation
        self._lengths = np.array([padding.bucket(len(turn["words"]), _WORDS) for turn in train])

    def initial_params(self, key: PRNGKeyArray) -> network.Params:
        return network.initial_reader(self._module, key)

    def loss(self, params: network.Params, batch: Batch, key: PRNGKeyArray) -> Total:
        whole, single, dropout = jax.random.split(key, 3)
        words = batch["words"]
        hidden = jax.random.bernoulli(whole, self._recipe.hidden_english, (len(words), 1))
        hidden |= jax.random.bernoulli(single, 0.06, words.shape)
        words = jnp.where(hidden & (words != network.PAD), network.UNKNOWN, words)
        module = self._module.clone(dropout=self._recipe.dropout)
        return _judge(module, params, batch | {"words": words}, {"dropout": dropout})[1]

    def score(self, params: network.Params, batch: Batch) -> tuple[Total, Total]:
        return _judge(self._module, params, batch, None)

    def training_batch(self, step: int) -> Batch:
        seed = self._recipe.reader.seed
        rows = batches.bucketed_rows_at(step, self._lengths, batch_size=self._batch_size, seed=seed)
        return _stack([self._train[row] for row in rows], self._lengths[rows].max())

    def validation_batches(self) -> Iterator[Batch]:
        starts = range(0, len(self._validation), 4 * _BATCH)
        return (_stack(self._validation[at : at + 4 * _BATCH], _WORDS[-1]) for at in starts)


def _judge(
    module: network.Reader, params: network.Params, batch: Batch, keys: Any
) -> tuple[Total, Total]:
    beliefs, context, hints = (jnp.float32(batch[n]) for n in ("beliefs", "context", "hints"))
    reading: Any = module.apply({"params": params}, batch["words"], beliefs, context, rngs=keys)
    traits = jnp.unpackbits(batch["traits"], -1, len(candidates.TRAITS)).astype(jnp.float32)
    scores: Array = traits @ jnp.tensordot(reading.concepts, candidates.CONCEPT_GRID, 1).mT
    scores += (hints * reading.hints[:, None, None]).sum(-1)
    scores = jnp.where(batch["offered"], scores, -1e4).reshape(len(scores), -1)
    losses = lookups.cross_entropy(scores, batch["wanted"])
    real = batch["words"][:, 0] != network.PAD
    right = (scores.argmax(-1) == batch["wanted"]) & real
    return Total(right.sum(), real.sum()), Total((losses * real).sum(), real.sum())


def _vocabulary(sessions: Iterable[Session]) -> tuple[str, ...]:
    counts = collections.Counter(
        word
        for session in sessions
        for word in {w for turn in session.turns for w in split_words(turn.utterance)}
    )
    return tuple(sorted(word for word in counts if counts[word] >= _SPEAKERS_OF_A_WORD))


def encoded_turns(
    model: network.PriorModel, sessions: Sequence[Session], hooks: loop.Hooks
) -> list[Batch]:
    speller, turns = Speller(model.vocabulary), []
    for session in sessions:
        if hooks.stop and hooks.stop.is_set():
            raise StoppedError("stopped and saved")
        history = evidence.History(model)
        for state, utterance, target in session.turns:
            words, change = speller.words(utterance), Change.between(state, target)
            assert change is not None
            seen = history.evidence(state, words, change)
            history.learn(state, words, change, seen)
            verb, mask = seen.candidates.place(change)
            if len(words) <= _WORDS[-1] and mask < _MASKS:
                turns.append(
                    {
                        "words": np.array(speller.ids(words), np.int32),
                        "beliefs": seen.beliefs.astype(np.float16),
                        "context": seen.context.astype(np.float16),
                        "traits": np.packbits(seen.candidates.traits[:_MASKS] > 0, -1),
                        "hints": seen.hints.swapaxes(0, 1)[:_MASKS].astype(np.float16, order="C"),
                        "offered": seen.candidates.offered.T[:_MASKS].copy(),
                        "wanted": np.int32(mask * len(codes.VERBS) + verb),
                    }
                )
    return turns


def _stack(turns: Sequence[Batch], words: int) -> Batch:
    lengths = dict.fromkeys(("traits", "hints", "offered"), _MASKS)
    lengths |= dict.fromkeys(("words", "beliefs"), words)
    return {
        name: padding.stack_padded([turn[name] for turn in turns], lengths.get(name))
        for name in turns[0]
    }
