"""One step of supervised training, as a pure function, and as a sharded program."""

import functools
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fastflex_jax.system import compilation
from fastflex_jax.training.mesh import Placement

# Up to this many weights, drawing them with unoptimised code is quicker than optimising it.
_QUICK_TO_DRAW = 20_000_000


class Total(NamedTuple):
    """A sum over a batch, and how many things it sums. Rows of zeros must add to neither."""

    value: Float[Array, ""]
    weight: Float[Array, ""]


class Losses(Protocol):
    """A model and its loss. Both methods are pure."""

    def initial_params(self, key: PRNGKeyArray) -> PyTree: ...

    def loss(self, params: PyTree, batch: PyTree, key: PRNGKeyArray) -> Total: ...


class State(NamedTuple):
    params: PyTree
    optimizer: optax.OptState
    step: Array


class Stepper:
    """Jitted programs that keep the state split over the devices.

    Attributes:
      shapes: the state's shapes and shardings, which are known without making it.
      gradient: `(params, step, batch) -> (loss, gradients)`. Each shape of batch compiles it anew.
      apply: `(state, gradients) -> state`. It compiles once, and reuses the state's memory.
    """

    def __init__(
        self,
        objective: Losses,
        optimizer: optax.GradientTransformation,
        placement: Placement,
        seed: int = 0,
        micro_batches: int = 1,
        kind: compilation.Kind = "training",
    ) -> None:
        self._objective, self._optimizer = objective, optimizer
        self._placement, self._seed, self._micro_batches = placement, seed, micro_batches
        shapes = jax.eval_shape(self._start, None)
        self._shardings = placement.of_state(shapes)
        self.shapes = jax.tree.map(
            lambda a, where: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=where),
            shapes,
            self._shardings,
        )
        jit = functools.partial(jax.jit, compiler_options=compilation.options(kind))
        placed = placement.replicated, self._shardings.params
        self.gradient = jit(self._step_gradient, out_shardings=placed)
        self.apply = jit(self._apply, out_shardings=self._shardings, donate_argnums=0)

    def update(self, state: State, batch: PyTree) -> tuple[State, Float[Array, ""]]:
        loss, gradients = self.gradient(state.params, state.step, batch)
        return self.apply(state, gradients), loss

    def start(self, params: PyTree | None = None) -> State:
        """From weights that every host holds whole, or else from random ones."""
        if params is not None:
            params = jax.tree.map(self._placement.put, params, self._shardings.params)
        is_small = sum(a.size for a in jax.tree.leaves(self.shapes.params)) < _QUICK_TO_DRAW
        options = compilation.options("brief" if is_small else "training")
        return jax.jit(self._start, out_shardings=self._shardings, compiler_options=options)(params)

    def put_batch(self, batch: PyTree) -> PyTree[jax.Array]:
        return self._placement.put_batch(batch, self._micro_batches)

    def _key(self, step: Array | int) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.key(self._seed), step)

    def _start(self, params: PyTree | None) -> State:
        if params is None:
            params = self._objective.initial_params(self._key(0))
        return State(params, self._optimizer.init(params), jnp.zeros((), jnp.int32))

    def _step_gradient(self, params: PyTree, step: Array, batch: PyTree) -> tuple[Array, PyTree]:
        gradient = self._gradient if self._micro_batches == 1 else self._accumulated_gradient
        return gradient(params, batch, self._key(step + 1))

    def _apply(self, state: State, gradients: PyTree) -> State:
        updates, optimizer_state = self._optimizer.update(gradients, state.optimizer, state.params)
        return State(optax.apply_updates(state.params, updates), optimizer_state, state.step + 1)

    def _gradient(self, params: PyTree, batch: PyTree, key: PRNGKeyArray) -> tuple[Array, PyTree]:
        def mean_loss(params: PyTree) -> Array:
            total = self._objective.loss(params, batch, key)
            return total.value / total.weight

        return jax.value_and_grad(mean_loss)(params)

    def _accumulated_gradient(
        self, params: PyTree, batch: PyTree, key: PRNGKeyArray
    ) -> tuple[Array, PyTree]:
        """Sums first and divides last, so parts of unequal weight give the whole batch's mean."""
        count = self._micro_batches
        gradient = functools.partial(jax.value_and_grad(self._objective.loss, has_aux=True), params)
        # Each part takes every `count`th row, which leaves all rows on their devices.
        parts = jax.tree.map(lambda a: a.reshape(-1, count, *a.shape[1:]).swapaxes(0, 1), batch)

        def add(sums: PyTree, part_and_key: PyTree) -> tuple[PyTree, PyTree]:
            total, gradients = gradient(*part_and_key)
            sums = jax.tree.map(jnp.add, sums, gradients)
            return jax.lax.with_sharding_constraint(sums, self._shardings.params), total

        zeros = jax.tree.map(jnp.zeros_like, params)
        sums, (values, weights) = jax.lax.scan(add, zeros, (parts, jax.random.split(key, count)))
        return jax.tree.map(lambda total: total / weights.sum(), (values.sum(), sums))
