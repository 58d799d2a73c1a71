"""Neural networks that learn to follow instructions, in JAX and Flax."""

__version__ = "0.1.0"
