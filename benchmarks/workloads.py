"""The training that real turns ask for, as plain arrays, and the arithmetic that it needs."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from fastflex_jax.engine.codecs import Template
from fastflex_jax.engine.ensemble_program import loop_of
from fastflex_jax.engine.programs import Layout
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.learners.ensemble.model import OWN_WORDS, SHAPES, Word, own_row
from fastflex_jax.online import descent, padding, replay
from fastflex_jax.sessions.turns import Session

Arrays = dict[str, np.ndarray]


class Work(NamedTuple):
    """One turn's training.

    Attributes:
      examples: by step and copy. `ids` are the words' rows in the pre-trained table followed by a
        copy's own, which is how the peers look them up.
      fits: for each step, the first of `SHAPES` that holds it.
    """

    frozen: Arrays
    copies: Arrays
    examples: Arrays
    fits: np.ndarray

    @property
    def steps(self) -> int:
        """Gradient steps, counting each copy's."""
        return int(np.prod(self.examples["ids"].shape[:2]))

    def of_copies(self, copies: slice) -> "Work":
        return self._replace(
            copies={name: value[copies] for name, value in self.copies.items()},
            examples={name: value[:, copies] for name, value in self.examples.items()},
        )

    def of_steps(self, steps: slice) -> "Work":
        return self._replace(
            examples={name: value[steps] for name, value in self.examples.items()},
            fits=self.fits[steps],
        )


def work_of(method: EnsembleMethod, sessions: Sequence[Session]) -> Iterator[Work]:
    """The work of every turn that the engine would train on, with the copies as they start."""
    program, settings = method.program, method.settings
    untrained = with_settings(method, steps=0)
    draw = jax.jit(replay.draw, static_argnums=3)
    for session in sessions:
        examples = [(turn.request, turn.target) for turn in session.turns[:-1]]
        learner, (heard, turns, _) = untrained.learner(), program.encode(examples)
        for example in examples:
            learner.learn(*example)
        start = dict(learner.snapshot())
        # The peers are spared the rows that the speaker never reaches.
        start[OWN_WORDS] = start[OWN_WORDS][:, : padding.bucket(len(heard), (64,))]
        frozen = {path: w for path, w in method.model.params.items() if path not in start}
        template = Template.holding(turns, SHAPES[-1])
        inputs, answers = template.stack(turns, Layout.for_turns(template, len(turns)).capacity)
        word = Word(*np.moveaxis(inputs["words"], -1, 0))
        rows = own_row(method.regime, word)
        ids = np.where(rows < 0, word.row, len(frozen["words"]) + rows)
        fields = {**inputs, "ids": ids, "labels": answers["labels"]}
        lengths = answers[replay.LENGTHS]
        classes = padding.first_fit(SHAPES[:-1], lengths)
        for turn in range(1, len(turns) + 1):
            size = (settings.steps, settings.copies, 1)
            drawn = np.asarray(draw(jax.random.key(turn), turn, classes, size, size[0]))[..., 0]
            fits = padding.first_fit(SHAPES[:-1], lengths[drawn].max(1))
            yield Work(frozen, start, {name: f[drawn] for name, f in fields.items()}, fits)


def side_by_side(works: Sequence[Work], width: int) -> list[Work]:
    """Joins up to `width` turns into each batch. A step takes the first shape that holds all."""
    groups: dict[Any, list[Work]] = {}
    for work in works:
        shapes = tuple(value.shape for value in (*work.copies.values(), *work.examples.values()))
        groups.setdefault(shapes, []).append(work)
    tiles = [g[start : start + width] for g in groups.values() for start in range(0, len(g), width)]
    return [
        tile[0]._replace(
            copies=jax.tree.map(lambda *v: np.concatenate(v), *(w.copies for w in tile)),
            examples=jax.tree.map(lambda *v: np.concatenate(v, 1), *(w.examples for w in tile)),
            fits=_shared_fits(tile),
        )
        for tile in tiles
    ]


def fit_of_all(work: Work) -> int:
    """The first of `SHAPES` that holds every example."""
    return int(padding.first_fit(SHAPES[:-1], _lengths(work).max((0, 1))))


def _lengths(work: Work) -> np.ndarray:
    """Of the words, the cells and the labels, by step and copy."""
    return np.stack([(work.examples[n] > 0).sum(-1) for n in ("ids", "labels", "labels")], -1)


def _shared_fits(tile: Sequence[Work]) -> np.ndarray:
    needed = padding.first_fit(SHAPES[:-1], np.concatenate(list(map(_lengths, tile)), 1).max(1))
    return np.max([needed, *(work.fits for work in tile)], axis=0)


def our_update(method: EnsembleMethod, work: Work) -> Arrays:
    """By the loop that the engine runs, at the same shapes, on the examples that the peers get."""
    loop = loop_of(method.program)

    @jax.jit
    def train(frozen: Arrays, copies: Any, examples: Arrays, fits: Any) -> Arrays:
        start = descent.Descent(copies, loop.fresh_optimizer(copies))
        return loop.descend(
            frozen, start, replay.Draws.in_order(examples), SHAPES[:-1], fits
        ).adapted

    with jax.default_matmul_precision("highest"):
        return jax.device_get(train(*work))


def with_settings(method: EnsembleMethod, **changes: Any) -> EnsembleMethod:
    return dataclasses.replace(method, settings=dataclasses.replace(method.settings, **changes))


def flops(method: EnsembleMethod, work: Work) -> float:
    """The operations in the matrix products that this work needs, without its padding."""
    arch = method.model.module.architecture
    words, cells = ((work.examples[name] > 0).sum(-1) for name in ("ids", "labels"))
    # A product is done forward, for its input's gradient, and for its weights' if they adapt.
    encoder = arch.lstm_layers * 8 * words * (2 + method.regime.adapts("encoder"))
    decoder = (words + arch.conv_layers * 4 * cells) * (2 + method.regime.adapts("decoder"))
    attention = arch.conv_layers * 2 * words * cells * 3
    return float(2 * np.sum((encoder + decoder) * arch.width**2 + attention * arch.width))
