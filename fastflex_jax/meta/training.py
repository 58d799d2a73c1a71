"""Training in context: batches of whole sessions, with a loss on every turn."""

import contextlib
import functools
import gc
import itertools
import random
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fastflex_jax.meta.network import Network
from fastflex_jax.models.folders import Params
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.training.steps import Total

# Consecutive turns, each with its inputs and its answer, before padding.
Run = Sequence[Arrays]
BATCHES_IN_A_POOL = 12
# A batch is padded to hold this share of each run's turns. The others would double its cost.
_SHARE_HELD = 0.95


class Problem:
    """A `loop.Problem`.

    Args:
      pool: gives the runs of `BATCHES_IN_A_POOL` batches, as a pure function of the pool's number.
      fields: those whose length varies.
      shapes: how many shapes batches may have. Each one compiles anew.
    """

    def __init__(
        self,
        network: Network,
        pool: Callable[[int], list[Run]],
        validation: Sequence[Run],
        fields: Sequence[str],
        shapes: int,
    ) -> None:
        self._network, self._validation, self._fields = network, validation, fields
        self._runs = functools.lru_cache(maxsize=1)(pool)
        self._batches = functools.lru_cache(maxsize=1)(self._make_batches)
        sample = [*self._runs(0), *validation]
        self._size, self._turns = len(self._runs(0)) // BATCHES_IN_A_POOL, max(map(len, sample))
        self._fullest = max((turn for run in sample for turn in run), key=len)
        self.shapes = _cheapest_shapes(list(map(self._needs, sample)), shapes)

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

    def training_batch(self, step: int) -> Arrays:
        number, place = divmod(step, BATCHES_IN_A_POOL)
        return self._batches(number)[place]

    def validation_batches(self) -> Iterator[Arrays]:
        size = jax.device_count()
        for start in range(0, len(self._validation), size):
            runs = self._validation[start : start + size]
            yield self._stacked([*runs, *[[]] * (size - len(runs))], self.shapes[-1])

    def _make_batches(self, number: int) -> list[Arrays]:
        """Runs of about one size share a batch, so that little of it is padding."""
        with _no_garbage_collection():
            sized = [(self._needs(run), run) for run in self._runs(number)]
        sized.sort(key=lambda pair: self._shape_for(pair[0]))
        batches = []
        for start in range(0, len(sized), self._size):
            needs, runs = zip(*sized[start : start + self._size], strict=True)
            shape = self.shapes[self._shape_for(padding.envelope(needs))]
            batches.append(self._stacked(runs, shape))
        return random.Random(number).sample(batches, len(batches))

    def _shape_for(self, needs: Shape) -> int:
        holding = (n for n, shape in enumerate(self.shapes) if padding.holds(shape, needs))
        return next(holding, len(self.shapes) - 1)

    def _needs(self, run: Run) -> Shape:
        lengths = [[len(turn.get(name, ())) for name in self._fields] for turn in run]
        usual = np.quantile(lengths, _SHARE_HELD, axis=0, method="higher").clip(1)
        return dict(zip(self._fields, usual.tolist(), strict=True))

    def _stacked(self, runs: Sequence[Run], shape: Shape) -> Arrays:
        template, stacked = padding.template([self._fullest], shape), []
        for run in runs:
            held = [turn for turn in run if padding.holds(shape, padding.shape_of(turn, shape))]
            stacked.append(padding.stack(held[: self._turns], template, self._turns))
        return {name: np.stack([run[name] for run in stacked]) for name in template}


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Encoding makes many tuples and no cycles, and looking for those takes a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def cost_of(shape: Shape) -> float:
    """The work of a turn, in units of about a tenth of a millisecond of training on one core."""
    return shape["words"] + 2 * shape["cells"] + shape.get("pieces", 0) / 5


def _cheapest_shapes(needs: Sequence[Shape], count: int) -> list[Shape]:
    """The last holds nearly every run. Each of the others is the one that then saves most."""
    names = list(needs[0])
    lengths = np.array([[each[name] for name in names] for each in needs])
    largest = np.quantile(lengths, 0.98, axis=0, method="higher")
    lengths = np.minimum(lengths, largest)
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
