"""Matrix products whose gradients are laid out for small matrices on a CPU.

XLA folds a transpose into the product that follows it, and then leaves its fast kernels or repacks
a large weight matrix. Transposing the small operand for real is about a fifth faster over a whole
online step. The values are those of `@`, and only reverse-mode differentiation is supported.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fastflex_jax.models.layers import Sequence, windows

_FUSED_ROWS = 6


def _transposed(matrix: Float[Array, "*batch n m"]) -> Float[Array, "*batch m n"]:
    """A transpose that XLA carries out where it stands."""
    return jax.lax.optimization_barrier(matrix.mT)


def outer_sum(
    left: Float[Array, "*batch rows n"], right: Float[Array, "*batch rows m"]
) -> Float[Array, "n m"]:
    """The gradient of a weight matrix: the sum of the outer products of all rows."""
    left, right = left.reshape(-1, left.shape[-1]), right.reshape(-1, right.shape[-1])
    if not 0 < len(left) <= _FUSED_ROWS:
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
    rows = d_out.reshape(lanes, -1, d_out.shape[-1])
    if 0 < rows.shape[1] <= _FUSED_ROWS:
        found = jnp.stack([jnp.matvec(kernels, row) for row in jnp.unstack(rows, axis=1)], axis=1)
    else:
        found = jax.lax.optimization_barrier(kernels @ _transposed(rows)).mT
    return found.reshape(*d_out.shape[:-1], -1), True


@jax.custom_vjp
def linear(inputs: Float[Array, "*batch n"], kernel: Float[Array, "n m"]) -> Array:
    return inputs @ kernel


linear.defvjp(
    lambda inputs, kernel: (inputs @ kernel, (inputs, kernel)),
    lambda saved, d_out: (through_kernel(d_out, saved[1]), outer_sum(saved[0], d_out)),
)


def narrow_product(left: Float[Array, "*batch n k"], right: Float[Array, "*batch k m"]) -> Array:
    """`left @ right`. For a small k it is written elementwise, to fuse with what follows it."""
    if right.shape[-2] > _FUSED_ROWS:
        return left @ right
    left = jax.lax.optimization_barrier(left)  # Or it is computed again for every column.
    first, *rest = (left[..., k, None] * right[..., None, k, :] for k in range(right.shape[-2]))
    return sum(rest, first)


@jax.custom_batching.custom_vmap
def _convolve(inputs: Sequence, kernel: Float[Array, "3*width width"]) -> Sequence:
    """Winograd's F(2, 3): two outputs take four products, where windows would take six."""
    *batch, length, width = inputs.shape
    pairs = -(-length // 2)
    edged = jnp.pad(inputs, [(0, 0)] * len(batch) + [(1, 2 * pairs - length + 1), (0, 0)])
    (a, b), (c, d) = (
        jnp.unstack(part.reshape(-1, 2, width), axis=1)
        for part in (edged[..., :-2, :], edged[..., 2:, :])
    )
    left, middle, right = jnp.split(kernel, 3)
    kernels = jnp.stack([left, (left + middle + right) / 2, (left - middle + right) / 2, right])
    p, q, r, s = jnp.stack([a - c, b + c, c - b, b - d]) @ kernels
    return jnp.stack([p + q + r, q - r - s], axis=1).reshape(*batch, -1, width)[..., :length, :]


@jax.custom_batching.custom_vmap
def _convolve_back(d_out: Sequence, kernel: Float[Array, "3*width width"]) -> Sequence:
    """The gradient of a convolution's inputs is a convolution with the kernel turned round."""
    return _convolve(d_out, jnp.concatenate([tap.T for tap in jnp.split(kernel, 3)[::-1]]))


@_convolve.def_vmap
def _convolve_lanes(lanes: int, batched: list[bool], *arguments: Array) -> tuple[Array, bool]:
    """Transforming a lane's own kernel would cost more than it saves."""
    if not batched[1]:
        return _convolve(*arguments), True
    axes = (0 if batched[0] else None, 0)
    return jax.vmap(lambda inputs, kernel: windows(inputs) @ kernel, axes)(*arguments), True


@_convolve_back.def_vmap
def _convolve_lanes_back(lanes: int, batched: list[bool], *arguments: Array) -> tuple[Array, bool]:
    if not batched[1]:
        return _convolve_back(*arguments), True

    def one(d_out: Array, kernel: Array) -> Array:
        return jax.linear_transpose(windows, d_out)(through_kernel(d_out, kernel))[0]

    return jax.vmap(one, (0 if batched[0] else None, 0))(*arguments), True


@jax.custom_vjp
def convolve(inputs: Sequence, kernel: Float[Array, "3*width width"]) -> Sequence:
    """`windows(inputs) @ kernel`."""
    return _convolve(inputs, kernel)


convolve.defvjp(
    lambda inputs, kernel: (_convolve(inputs, kernel), (inputs, kernel)),
    lambda saved, d_out: (_convolve_back(d_out, saved[1]), outer_sum(windows(saved[0]), d_out)),
)
