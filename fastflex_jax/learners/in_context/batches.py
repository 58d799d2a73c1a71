"""Training in context: batches of whole sessions, with a loss on every turn."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fastflex_jax.learners.in_context.network import Network
from fastflex_jax.models.folders import Params
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.training.pools import Pools, Rows, Shapes
from fastflex_jax.training.steps import Total

# Consecutive turns, each with its inputs and its answer, before padding.
Run = Sequence[Arrays]
# Among a shape's lengths, the count of turns.
_TURNS = "turns"


class Problem:
    """A `loop.Problem`. Every turn of every run is trained on or scored, whatever its size.

    Args:
      make, arguments: as for `Pools`, but `make` gives runs. A batch has one from each column.
      sample: runs like those of training, from which the shapes of batches are chosen.
      fields: those whose length varies.
      shapes: how many shapes the usual batches may have. Each one compiles anew.
    """

    def __init__(
        self,
        network: Network,
        make: Callable[..., Sequence[Run]],
        arguments: Callable[[int], tuple],
        batch_size: int,
        sample: Sequence[Run],
        validation: Sequence[Run],
        fields: Sequence[str],
        shapes: int,
    ) -> None:
        self._network, self._validation, self._fields = network, validation, fields
        sample = [*sample, *validation]
        self._fullest = max((turn for run in sample for turn in run), key=len)
        usual = _cheapest_shapes([_lengths(run, fields) for run in sample], shapes)
        self.shapes = [{**shape, _TURNS: max(map(len, sample))} for shape in usual]
        column = functools.partial(_column, make, self._fullest, fields)
        self.training_batch = Pools(column, batch_size, 1, self._padded, arguments)

    def initial_params(self, key: PRNGKeyArray) -> Params:
        return self._network.initial_params(key)

    def loss(self, params: Params, batch: Arrays, key: PRNGKeyArray) -> Total:
        keys, real = jax.random.split(key, len(batch["labels"])), batch["labels"].any(-1)
        scores = jax.vmap(self._network.score, (None, 0, 0))(params, batch, keys)
        return Total((scores.objective * real).sum(), real.sum())

    def score(self, params: Params, batch: Arrays) -> tuple[Total, Total]:
        scores = jax.vmap(self._network.score, (None, 0))(params, batch)
        real = batch["labels"].any(-1)
        right, loss = ((each * real).sum() for each in (scores.is_right, scores.loss))
        return Total(right, real.sum()), Total(loss, real.sum())

    def validation_batches(self) -> Iterator[Arrays]:
        size = jax.device_count()
        for start in range(0, len(self._validation), size):
            runs = self._validation[start : start + size]
            needs = {**_lengths(itertools.chain(*runs), self._fields), _TURNS: max(map(len, runs))}
            shape = self._shape_for(needs, self.shapes[-1:])
            yield _stacked([*runs, *[[]] * (size - len(runs))], self._fullest, shape)

    def _padded(self, needs: Shapes) -> Shapes:
        lengths = {name: needs[name][1] for name in self._fields if name in needs}
        shape = self._shape_for({**lengths, _TURNS: needs["labels"][0]}, self.shapes)
        turn = padding.template([self._fullest], shape)
        return {name: (shape[_TURNS], *field.shape) for name, field in turn.items()}

    def _shape_for(self, needs: Shape, shapes: Sequence[Shape]) -> Shape:
        """Runs that are larger than any in the sample mostly share one further, roomy shape."""
        largest = shapes[-1]
        roomy = {
            name: length if name == _TURNS else length * 3 // 2 for name, length in largest.items()
        }
        holding = (shape for shape in (*shapes, roomy) if padding.holds(shape, needs))
        return next(holding, {n: padding.bucket(needs.get(n, 0), [roomy[n]]) for n in roomy})


def _column(
    make: Callable[..., Sequence[Run]], like: Arrays, fields: Sequence[str], *arguments: Any
) -> list[Rows]:
    sized = [(_lengths(run, fields), run) for run in make(*arguments)]
    sized.sort(key=lambda pair: cost_of(pair[0]))
    return [_stacked([run], like, {**lengths, _TURNS: len(run)}) for lengths, run in sized]


def _lengths(turns: Iterable[Arrays], fields: Sequence[str]) -> Shape:
    lengths = (padding.shape_of(turn, fields) for turn in turns)
    return padding.envelope([dict.fromkeys(fields, 1), *lengths])


def _stacked(runs: Sequence[Run], like: Arrays, shape: Shape) -> Arrays:
    template = padding.template([like], shape)
    stacked = [padding.stack(run, template, shape[_TURNS]) for run in runs]
    return {name: np.stack([run[name] for run in stacked]) for name in template}


def cost_of(shape: Shape) -> float:
    """The work of a turn, in units of about a tenth of a millisecond of training on one core."""
    return shape["words"] + 2 * shape["cells"] + shape.get("pieces", 0) / 5


def _cheapest_shapes(needs: Sequence[Shape], count: int) -> list[Shape]:
    """The last holds every run. Each of the others is the one that then saves most."""
    names = list(needs[0])
    lengths = np.array([[each[name] for name in names] for each in needs])
    largest = lengths.max(axis=0)
    pairs = itertools.combinations_with_replacement(lengths[:96], 2)
    candidates = np.unique([largest, *itertools.starmap(np.maximum, pairs)], axis=0)
    shapes = [dict(zip(names, each, strict=True)) for each in candidates.tolist()]
    prices = np.array(list(map(cost_of, shapes)))[:, None]
    costs = np.where((lengths <= candidates[:, None]).all(-1), prices, np.inf)
    chosen = [candidates.tolist().index(largest.tolist())]
    for _ in range(count - 1):
        totals = np.minimum(costs, now := costs[chosen].min(0)).sum(1)
        if totals.min() < 0.96 * now.sum():
            chosen.append(int(totals.argmin()))
    return [shapes[index] for index in (*sorted(chosen[1:], key=prices.__getitem__), chosen[0])]
