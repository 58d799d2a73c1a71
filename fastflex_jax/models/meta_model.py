"""A trained meta-learner: its folder, its loss on whole sessions, and a live session of it."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fastflex_jax.models import folders, spellings
from fastflex_jax.models.folders import Params
from fastflex_jax.models.meta import Labeller, Memory, MetaSizes, Read, Reader, Turns, empty_memory

KIND = "meta"
BEAM = 16


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MetaModel(folders.Stored):
    """`params` holds "reader" and "labeller"."""

    sizes: MetaSizes
    params: Params

    def describe(self) -> dict[str, Any]:
        return folders.describe(KIND, self.params, sizes=vars(self.sizes))

    @classmethod
    def load(cls, folder: Path) -> "MetaModel":
        with folders.reading_config(folder, KIND) as config:
            stored = config["sizes"]
            sizes = MetaSizes(**{**stored, "feature_sizes": tuple(stored["feature_sizes"])})
        params = folders.checked_weights(folder, config, Network(sizes).initial_params)
        return cls(sizes, folders.nested(params))


class Recent(NamedTuple):
    """A live session's state: a ring of what the last turns left, and the count of all turns."""

    memory: Memory
    turns: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Reading:
    """The reader as pure functions of the weights `params["reader"]`.

    A turn's inputs hold `words` and `cells`, and its answer holds `labels`, as in `Turns`.
    """

    sizes: MetaSizes

    def initial_reader(self, key: PRNGKeyArray) -> tuple[Read, Params]:
        shapes = (spellings.LETTERS + 1,), (len(self.sizes.feature_sizes),), ()
        turns = Turns(*(jnp.ones((1, 1, *shape), jnp.int32) for shape in shapes))
        (read, _), variables = Reader(self.sizes).init_with_output(key, turns, turns.labels)
        return read, variables["params"]

    def read_session(self, params: Params, turns: Turns) -> Read:
        """Every turn in one pass, each from the turns before it."""
        ages = (numbers := jnp.arange(len(turns.labels)))[:, None] - numbers
        return self._read(params, turns, jnp.where(ages > self.sizes.window, 0, ages))[0]

    def init(self, params: Params, key: PRNGKeyArray, inputs: Any, answers: Any) -> Recent:
        memory = empty_memory(self.sizes, inputs["words"].shape[1], inputs["cells"].shape[1])
        return Recent(memory, jnp.int32(0))

    def read_turn(
        self, params: Params, state: Recent, inputs: Any, labels: Array | None = None
    ) -> tuple[Read, Recent]:
        """One turn of a live session, and the state that remembers it with these labels."""
        labels = jnp.zeros(len(inputs["cells"]), jnp.int32) if labels is None else labels
        ages = (state.turns - 1 - jnp.arange(self.sizes.window)) % self.sizes.window + 1
        turn = Turns(inputs["words"][None], inputs["cells"][None], labels[None])
        ages = jnp.where(ages > state.turns, 0, ages)[None]
        read, left = self._read(params, turn, ages, state.memory)
        slot = state.turns % self.sizes.window
        memory = {name: rows.at[slot].set(left[name][0]) for name, rows in state.memory.items()}
        return read, Recent(memory, state.turns + 1)

    def _read(self, params: Params, turns: Turns, ages: Array, memory: Memory | None = None) -> Any:
        return Reader(self.sizes).apply({"params": params["reader"]}, turns, ages, memory)


@dataclasses.dataclass(frozen=True)
class Network(Reading):
    """The reader, and a label for each cell. `init`, `predict` and `learn` make an `Algorithm`."""

    def initial_params(self, key: PRNGKeyArray) -> Params:
        first, second = jax.random.split(key)
        read, reader = self.initial_reader(first)
        labeller = Labeller(self.sizes).init(second, read.cells, jnp.ones((1, 1), jnp.int32))
        return {"reader": reader, "labeller": labeller["params"]}

    def logits(
        self, params: Params, cells: Array, labels: Array
    ) -> Float[Array, "rows cells classes"]:
        return Labeller(self.sizes).apply({"params": params["labeller"]}, cells, labels)  # type: ignore[return-value]

    def predict(self, params: Params, state: Recent, inputs: Any) -> tuple[Array, Array]:
        """The probabilities of the likeliest labellings of all the cells, and those labellings."""
        read, _ = self.read_turn(params, state, inputs)
        return self.search(params, read.cells[0], (inputs["cells"][:, 0] > 0).sum())

    def learn(self, params: Params, state: Recent, inputs: Any, answer: Any) -> tuple[Recent, Any]:
        read, state = self.read_turn(params, state, inputs, labels := answer["labels"])
        loss = label_loss(self.logits(params, read.cells, labels[None]), labels[None])[0]
        return state, {"loss": loss}

    def search(
        self, params: Params, cells: Float[Array, "cells width"], count: Int[Array, ""]
    ) -> tuple[Float[Array, " beam"], Int[Array, "beam cells"]]:
        """A beam search from left to right, over the first `count` cells."""
        rows, classes = jnp.broadcast_to(cells, (BEAM, *cells.shape)), self.sizes.classes

        def extend(cell: Array, beam: tuple[Array, Array]) -> tuple[Array, Array]:
            scores, labels = beam
            steps = jax.nn.log_softmax(self.logits(params, rows, labels)[:, cell])
            scores, best = jax.lax.top_k((scores[:, None] + steps).reshape(-1), BEAM)
            longer = scores, labels[best // classes].at[:, cell].set(best % classes + 1)
            return jax.tree.map(functools.partial(jnp.where, cell < count), longer, beam)

        start = jnp.full(BEAM, -jnp.inf).at[0].set(0), jnp.zeros((BEAM, len(cells)), jnp.int32)
        scores, labels = jax.lax.fori_loop(0, len(cells), extend, start)
        return jnp.exp(scores), labels


def label_loss(logits: Array, labels: Int[Array, "*batch cells"]) -> Float[Array, "*batch"]:
    """Minus the log probability of a whole labelling."""
    wanted = jax.nn.one_hot(labels - 1, logits.shape[-1])
    return -(wanted * jax.nn.log_softmax(logits)).sum((-2, -1))
