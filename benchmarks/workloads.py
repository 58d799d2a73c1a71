"""The training that real turns ask for, as plain arrays, and the arithmetic that it needs."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from fastflex_jax.blocks.adaptation import EnsembleMethod
from fastflex_jax.blocks.ensemble import BlocksObjective
from fastflex_jax.blocks.world import Session
from fastflex_jax.online import steps, tiles

Arrays = dict[str, np.ndarray]


class Work(NamedTuple):
    """The arguments of `train_copies` for one turn."""

    frozen: Arrays
    copies: Arrays
    examples: Arrays
    fits: np.ndarray | None

    @property
    def steps(self) -> int:
        """Gradient steps, counting each copy's."""
        return int(np.prod(self.examples["words"].shape[:2]))

    def of_copies(self, copies: slice) -> "Work":
        return self._replace(
            copies={name: value[copies] for name, value in self.copies.items()},
            examples={name: value[:, copies] for name, value in self.examples.items()},
        )

    def of_steps(self, steps: slice) -> "Work":
        return self._replace(
            examples={name: value[steps] for name, value in self.examples.items()},
            fits=None if self.fits is None else self.fits[steps],
        )


class _Recorder(tiles.Tiler):
    """Notes what a learner asks for, and trains nothing."""

    work: Work

    def call(self, program: tiles.Program, shared: tiles.Shared, *lane: Any) -> Any:
        copies, examples, _, fits = lane
        self.work = Work(jax.device_get(shared.on(self._device)), copies, examples, fits)
        return copies


def work_of(method: EnsembleMethod, sessions: Sequence[Session], width: int) -> Iterator[Work]:
    """The work of every turn that the engine would train on, with tiles of this width."""
    for session in sessions:
        recorder = _Recorder(width)
        learner = method.learner(recorder)
        for turn in session.turns[:-1]:
            learner.learn(turn.request, turn.target)
            yield recorder.work


def side_by_side(works: Sequence[Work], width: int) -> list[Work]:
    """Joins up to `width` turns of one shape into each batch."""
    groups: dict[Any, list[Work]] = {}
    for work in works:
        shapes = tuple(value.shape for value in (*work.copies.values(), *work.examples.values()))
        groups.setdefault(shapes, []).append(work)
    tiles = [g[start : start + width] for g in groups.values() for start in range(0, len(g), width)]
    return [
        tile[0]._replace(
            copies=jax.tree.map(lambda *v: np.concatenate(v), *(w.copies for w in tile)),
            examples=jax.tree.map(lambda *v: np.concatenate(v, 1), *(w.examples for w in tile)),
        )
        for tile in tiles
    ]


def our_update(method: EnsembleMethod, work: Work) -> Arrays:
    settings, objective = method.settings, BlocksObjective(method.model.module)
    rates = steps.Rates(settings.learning_rate, settings.l2)
    train = jax.jit(steps.train_copies, static_argnums=(0, 1))
    with jax.default_matmul_precision("highest"):
        return jax.device_get(
            train(objective, settings.optimizer, work.frozen, work.copies, work.examples, rates)
        )


def with_settings(method: EnsembleMethod, **changes: Any) -> EnsembleMethod:
    return dataclasses.replace(method, settings=dataclasses.replace(method.settings, **changes))


def flops(method: EnsembleMethod, work: Work) -> float:
    """The operations in the matrix products that this work needs, without its padding."""
    arch = method.model.module.architecture
    words, cells = ((work.examples[name] > 0).sum(-1) for name in ("words", "labels"))
    # A product is done forward, for its input's gradient, and for its weights' if they adapt.
    encoder = arch.lstm_layers * 8 * words * (2 + method.regime.adapts("encoder"))
    decoder = (words + arch.conv_layers * 4 * cells) * (2 + method.regime.adapts("decoder"))
    attention = arch.conv_layers * 2 * words * cells * 3
    return float(2 * np.sum((encoder + decoder) * arch.width**2 + attention * arch.width))
