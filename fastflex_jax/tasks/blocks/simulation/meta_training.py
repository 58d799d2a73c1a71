"""The meta-learner's offline phase: whole simulated sessions, made as training needs them."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.cpu import layers as cpu_layers
from fastflex_jax.engine.learners import predict_then_learn
from fastflex_jax.errors import InputError, require_range
from fastflex_jax.models import meta_model, spellings
from fastflex_jax.models.folders import Params
from fastflex_jax.models.meta import MetaSizes, Turns
from fastflex_jax.models.meta_model import MetaModel, Network
from fastflex_jax.sessions.codecs import NeuralLearner
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.outcomes import Outcome
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import records
from fastflex_jax.tasks.blocks import pile_edits
from fastflex_jax.tasks.blocks.learners import in_context
from fastflex_jax.tasks.blocks.readers import BLOCKS
from fastflex_jax.tasks.blocks.simulation import wide
from fastflex_jax.training import loop
from fastflex_jax.training.steps import Total

_PILES = 8
# A batch is padded to one of these, and the rare longer utterance loses its last words.
_WORD_LENGTHS = (5, 9, 13)
_BATCHES_IN_A_POOL = 8


@dataclasses.dataclass(frozen=True)
class MetaTraining:
    """Everything that decides a trained meta-learner.

    Attributes:
      batch_size: the sessions of one step, each of `turns` turns.
      held_out_size: the simulated sessions in validation, and in test.
      levels: whether most simulated games have the real levels' order and mix of moves.
    """

    width: int = 64
    schedule: loop.Schedule = dataclasses.field(
        default_factory=lambda: loop.Schedule(16_000, 1000, micro_batches=4)
    )
    batch_size: int = 4
    learning_rate: float = 8e-3
    turns: int = 80
    held_out_size: int = 96
    levels: bool = True
    domain: ClassVar[Domain] = BLOCKS
    inputs: ClassVar[Sequence[Path]] = ()
    held_out_note: ClassVar[str] = "Both splits are further simulated speakers."

    def __post_init__(self) -> None:
        require_range("batch_size", self.batch_size, 1, 2**16)
        require_range("learning_rate", self.learning_rate, 1e-12, 1e6)
        require_range("held_out_size", self.held_out_size, 1, 10**5)
        self.model({})

    @classmethod
    def of(cls, **options: Any) -> "MetaTraining":
        """From options named as the flags of `fastflex pretrain`."""
        timing = {n: options.pop(n) for n in ("steps", "validate_every", "seed") if n in options}
        if unknown := options.keys() - {"arch", *vars(default := cls())}:
            raise InputError(f"the meta-learner's training has no option {min(unknown)!r}")
        options.pop("arch", None)
        return cls(schedule=dataclasses.replace(default.schedule, **timing), **options)

    def describe_run(self) -> dict[str, Any]:
        return {"arch": meta_model.KIND, **records.describe(self), "seed": self.schedule.seed}

    def test(self, model: MetaModel) -> list[Outcome]:
        held_out, played = self.sessions("test", self.held_out_size), []
        for number, session in enumerate(held_out, start=1):
            learner = NeuralLearner(in_context.program_of(model))
            predictions = predict_then_learn(
                learner, [(t.request, t.target) for t in session.turns]
            )
            played.append(
                Outcome.of(Session(f"{number}: {session.name}", session.turns), [*predictions])
            )
        return played

    def model(self, params: Params) -> MetaModel:
        return MetaModel(
            MetaSizes(pile_edits.FEATURE_SIZES, pile_edits.CLASSES, self.width), params
        )

    def sessions(self, name: str, count: int) -> list[Session]:
        return list(itertools.islice(wide.sessions(name, self.turns, levels=self.levels), count))

    def train(self, checkpoints: Path, hooks: loop.Hooks = loop.NO_HOOKS) -> loop.Trained:
        steps, peak = self.schedule.steps, self.learning_rate
        rising, level = min(steps // 10, 100), steps // 4
        rate = optax.join_schedules(
            [
                optax.linear_schedule(peak / 10, peak, rising),
                optax.linear_schedule(peak, 0, steps - level),
            ],
            [level],
        )
        optimizer = optax.contrib.muon(
            rate,
            weight_decay=0.02,
            adam_b2=0.99,
            adam_weight_decay=0.01,
            consistent_rms=0.2,
            muon_weight_dimension_numbers=_matrices,
        )
        clipped = optax.chain(optax.clip_by_global_norm(1.0), optimizer)
        return loop.train(_Problem(self), clipped, self.schedule, checkpoints, hooks)


class _Problem:
    def __init__(self, recipe: MetaTraining) -> None:
        self._recipe, self._network = recipe, Network(recipe.model({}).sizes)
        self._validation = list(map(_encode, recipe.sessions("validation", recipe.held_out_size)))
        self._pool = functools.lru_cache(maxsize=1)(self._make_pool)

    def initial_params(self, key: PRNGKeyArray) -> Params:
        return self._network.initial_params(key)

    def loss(self, params: Params, batch: Turns, key: PRNGKeyArray) -> Total:
        with cpu_layers.enabled(jax.default_backend() == "cpu"):
            return self.score(params, batch)[1]

    def score(self, params: Params, batch: Turns) -> tuple[Total, Total]:
        """A turn is right if each label is the likeliest, given the true ones to its left."""

        def logits_of(turns: Turns) -> Array:
            cells = self._network.read_session(params, turns).cells
            return self._network.logits(params, cells, turns.labels)

        logits, real = jax.vmap(logits_of)(batch), batch.labels.any(-1)
        right = ((logits.argmax(-1) + 1 == batch.labels) | (batch.labels == 0)).all(-1) & real
        losses = meta_model.label_loss(logits, batch.labels)
        return Total(right.sum(), real.sum()), Total(losses.sum(), real.sum())

    def training_batch(self, step: int) -> Turns:
        number, place = divmod(step, _BATCHES_IN_A_POOL)
        return self._pool(number)[place]

    def validation_batches(self) -> Iterator[Turns]:
        size = self._recipe.batch_size
        for start in range(0, len(self._validation), size):
            yield _stack(self._validation[start : start + size], _WORD_LENGTHS[-1])

    def _make_pool(self, number: int) -> list[Turns]:
        """Speakers who use about as many words share a batch, so that little of it is padding."""
        size, seed = self._recipe.batch_size, self._recipe.schedule.seed
        sessions = self._recipe.sessions(f"train {seed} {number}", size * _BATCHES_IN_A_POOL)
        encoded, batches = sorted(map(_encode, sessions), key=_usual_length), []
        for start in np.random.default_rng([seed, number]).permutation(_BATCHES_IN_A_POOL) * size:
            chosen = encoded[start : start + size]
            fitting = (n for n in _WORD_LENGTHS if n >= _usual_length(chosen[-1]))
            batches.append(_stack(chosen, next(fitting, _WORD_LENGTHS[-1])))
        return batches


def _encode(session: Session) -> Turns:
    shapes = (
        (_WORD_LENGTHS[-1], spellings.LETTERS + 1),
        (_PILES, len(pile_edits.FEATURE_SIZES)),
        (_PILES,),
    )
    words, cells, labels = (np.zeros((len(session.turns), *shape), np.int32) for shape in shapes)
    for row, (state, utterance, target) in enumerate(session.turns):
        said = pile_edits.words_of(utterance)[: _WORD_LENGTHS[-1]]
        words[row, : len(said)], cells[row, : len(state)] = said, pile_edits.cells_of(state)
        labels[row, : len(state)] = pile_edits.labels_of(state, target)
    return Turns(words, cells, labels)  # type: ignore[arg-type]


def _usual_length(turns: Turns) -> int:
    lengths = np.sort((turns.words[..., 0] != 0).sum(-1))
    return int(lengths[len(lengths) * 9 // 10])


def _stack(sessions: Sequence[Turns], words: int) -> Turns:
    cut = (turns._replace(words=turns.words[:, :words]) for turns in sessions)
    return jax.tree.map(lambda *rows: np.stack(rows), *cut)


def _matrices(params: Params) -> Any:
    """Muon takes the layers' kernels, and Adam the rest."""
    numbers = optax.contrib.MuonDimensionNumbers()
    return jax.tree.map_with_path(
        lambda path, _: numbers if path[-1].key == "kernel" else None, params
    )
