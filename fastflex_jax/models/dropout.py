"""Dropout whose mask costs a few integer operations.

On a CPU, `jax.random.bernoulli` takes a fifth of a small T5's step, and half of its compilation.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray


def dropout(x: Array, rate: float, key: PRNGKeyArray) -> Array:
    words = jax.random.key_data(key)
    index = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape)
    noise = _mix(_mix(index ^ words[0]) + words[1])
    return jnp.where(noise >= np.uint32(rate * 2**32), x / (1 - rate), 0)


def _mix(bits: Array) -> Array:
    """MurmurHash3's last stage: each input bit flips each output bit about half of the time."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
