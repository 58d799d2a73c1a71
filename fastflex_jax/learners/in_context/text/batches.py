"""Rows that stand alone, as training data for an editor."""

import functools
import itertools
import math
import random
from collections.abc import Iterator, Sequence

import numpy as np

from fastflex_jax.domains.text import texts
from fastflex_jax.learners.in_context.text.encoding import EncodedRequest
from fastflex_jax.learners.in_context.text.model import LENGTHS, TextModel
from fastflex_jax.learners.in_context.text.vocabulary import Vocabulary
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.sessions import invented_words
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.training import batches, pools
from fastflex_jax.training.pools import Pools, Shapes

_MOST_COLUMNS, _SCORING_BATCH = 8, 128
# In this share of rows, some words and tokens are shown as unknown ones.
_DISGUISED_ROWS = 0.3


def encode(vocabulary: Vocabulary, turn: Turn) -> Arrays:
    encoded = EncodedRequest(vocabulary, turn.request)
    return {**encoded.inputs(), **encoded.answer(turn.target)}


def disguised(rng: random.Random, vocabulary: Vocabulary, turn: Turn) -> Arrays:
    """Some words and tokens may be shown as unknown ones. `labels` marks the turn's cells."""
    encoded = EncodedRequest(vocabulary, turn.request)
    inputs = encoded.inputs(alias=_disguises(rng, encoded, turn.target))
    labels = np.ones(len(inputs["cells"]), np.int32)
    return {**inputs, **encoded.answer(turn.target), "labels": labels}


def usual_lengths(vocabulary: Vocabulary, turns: Sequence[Turn]) -> tuple[tuple[int, ...], ...]:
    """Up to three shapes, which hold half of the turns, nine in ten, and all of them."""
    rows = (encode(vocabulary, turn) for turn in turns)
    lengths = np.array([[max(len(row[name]), 1) for name in LENGTHS] for row in rows])
    sizes = (lengths / np.quantile(lengths, 0.9, axis=0)).max(-1)
    shapes = [lengths[sizes <= np.quantile(sizes, share)].max(0) for share in (0.5, 0.9, 1)]
    # Each shape costs half a minute to compile, so it must save a quarter of the next one's work.
    kept = [each for each, larger in itertools.pairwise(shapes) if each.sum() < 0.75 * larger.sum()]
    return tuple(tuple(shape.tolist()) for shape in (*kept, shapes[-1]))


class Batches:
    """Rows are encoded as they are needed, so a million of them cost no more than a thousand."""

    def __init__(self, model: TextModel, turns: Sequence[Turn], batch_size: int, seed: int) -> None:
        self._model, self._turns, self._size, self._seed = model, turns, batch_size, seed

    def pools(self) -> Pools:
        columns = math.gcd(self._size, _MOST_COLUMNS)
        column = functools.partial(self._column, self._size // columns)
        return Pools(column, columns, self._size // columns, self._padded)

    def held_out(self) -> Iterator[Arrays]:
        """Every turn once."""
        for start in range(0, len(self._turns), _SCORING_BATCH):
            turns = self._turns[start : start + _SCORING_BATCH]
            rows = [encode(self._model.vocabulary, turn) for turn in turns]
            shape = _shape_for(_longest(rows, self._model), self._model.shapes[-1:])
            yield padding.stack(rows, padding.template(rows[:1], shape), _SCORING_BATCH)

    def _column(self, size: int, number: int) -> list[Arrays]:
        rng, shapes = random.Random(f"{self._seed} rows {number}"), self._model.shapes
        chosen = batches.rows_at(
            number, size=len(self._turns), batch_size=pools.SIZE * size, seed=self._seed
        )
        rows = [disguised(rng, self._model.vocabulary, self._turns[index]) for index in chosen]
        rows = [{name: row[name] for name in row if name != "labels"} for row in rows]
        rows.sort(key=lambda row: sum(not _fits(row, shape) for shape in shapes))
        parts = (rows[start : start + size] for start in range(0, len(rows), size))
        return [padding.stack(p, padding.template(p[:1], _longest(p, self._model))) for p in parts]

    def _padded(self, needs: Shapes) -> Shapes:
        shapes = self._model.shapes
        shape = _shape_for({name: needs[name][0] for name in shapes[-1]}, shapes)
        return {n: (shape[n], *sizes[1:]) if n in shape else sizes for n, sizes in needs.items()}


def _disguises(rng: random.Random, encoded: EncodedRequest, target: str) -> dict[str, str]:
    """So that it learns to handle what it has never seen. A word goes with the token it names."""
    if rng.random() > _DISGUISED_ROWS:
        return {}
    tokens = {*encoded.cells, *target.split()} if encoded.kind == "words" else set()
    names = {token.casefold() for token in tokens}
    # A short word keeps its length, since that is a sign that it spells something.
    alias = {
        word: invented_words.invented(rng)[: len(word) if len(word) < 3 else None]
        for word in dict.fromkeys(encoded.said.words)
        if rng.random() < (0.5 if word in names else 0.1)
    }
    share = 0.2 if tokens else 0.02
    for cell in dict.fromkeys(encoded.cells):
        is_said = bool(tokens) and cell.casefold() in encoded.said.words
        if (
            cell.casefold() in alias
            if is_said
            else texts.is_letter(cell[0]) and rng.random() < share
        ):
            alias[f" {cell}"] = ""
    return alias


def _fits(row: Arrays, shape: Shape) -> bool:
    return all(len(row[name]) <= shape[name] for name in LENGTHS)


def _longest(rows: Sequence[Arrays], model: TextModel) -> Shape:
    return {name: max(len(row[name]) for row in rows) for name in model.shapes[-1]}


def _shape_for(longest: Shape, shapes: Sequence[Shape]) -> Shape:
    # A rare longer row doubles every length, so that such rows compile few further shapes.
    holding = (shape for shape in shapes if padding.holds(shape, longest))
    return next(holding, padding.doubled_together(shapes[-1], longest))
