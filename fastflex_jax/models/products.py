"""Matrix products whose gradients are laid out for small matrices on a CPU.

XLA folds a transpose into the product that follows it, and then leaves its fast kernels or repacks
a large weight matrix. Transposing the small operand for real is about a fifth faster over a whole
online step. The values are those of `@`, and only reverse-mode differentiation is supported.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_FUSED_ROWS = 16


def _transposed(matrix: Float[Array, "*batch n m"]) -> Float[Array, "*batch m n"]:
    """A transpose that XLA carries out where it stands."""
    return jax.lax.optimization_barrier(matrix.mT)


def outer_sum(
    left: Float[Array, "*batch rows n"], right: Float[Array, "*batch rows m"]
) -> Float[Array, "n m"]:
    """The gradient of a weight matrix: the sum of the outer products of all rows."""
    left, right = left.reshape(-1, left.shape[-1]), right.reshape(-1, right.shape[-1])
    if len(left) > _FUSED_ROWS:
        return _transposed(left) @ right
    # Written elementwise, this fuses with the optimiser's update: one pass over the weights.
    first, *rest = (jnp.outer(left[row], right[row]) for row in range(len(left)))
    return sum(rest, first)


@jax.custom_batching.custom_vmap
def through_kernel(d_out: Float[Array, "*batch m"], kernel: Float[Array, "n m"]) -> Array:
    """`d_out @ kernel.T`: the gradient of a layer's inputs."""
    return d_out @ kernel.T


@through_kernel.def_vmap
def _through_kernels(
    lanes: int, batched: list[bool], d_out: Array, kernels: Array
) -> tuple[Array, bool]:
    """A lane's own kernel serves only a few rows, so it goes on the left and is read as it lies."""
    if not batched[1]:
        return through_kernel(d_out, kernels), True
    if not batched[0]:
        d_out = jnp.broadcast_to(d_out, (lanes, *d_out.shape))
    columns = kernels @ _transposed(d_out.reshape(lanes, -1, d_out.shape[-1]))
    return jax.lax.optimization_barrier(columns).mT.reshape(*d_out.shape[:-1], -1), True


@jax.custom_vjp
def linear(inputs: Float[Array, "*batch n"], kernel: Float[Array, "n m"]) -> Array:
    return inputs @ kernel


@jax.custom_vjp
def similarity(queries: Float[Array, "*batch n d"], keys: Float[Array, "*batch m d"]) -> Array:
    return queries @ keys.mT


@jax.custom_vjp
def blend(weights: Float[Array, "*batch n m"], values: Float[Array, "*batch m d"]) -> Array:
    return weights @ values


linear.defvjp(
    lambda inputs, kernel: (inputs @ kernel, (inputs, kernel)),
    lambda saved, d_out: (through_kernel(d_out, saved[1]), outer_sum(saved[0], d_out)),
)
similarity.defvjp(
    lambda queries, keys: (queries @ keys.mT, (queries, keys)),
    lambda saved, d_out: (d_out @ saved[1], _transposed(d_out) @ saved[0]),
)
blend.defvjp(
    lambda weights, values: (weights @ values, (weights, values)),
    lambda saved, d_out: (d_out @ saved[1].mT, _transposed(saved[0]) @ d_out),
)
