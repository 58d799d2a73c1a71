"""The tests of release 0.1.0 name two private modules that have since moved."""

import sys

import fastflex_jax
from fastflex_jax.play import games
from fastflex_jax.tasks import blocks
from fastflex_jax.tasks.blocks.learners import parser

games.Shelf = games.GameStore
fastflex_jax.blocks = sys.modules["fastflex_jax.blocks"] = blocks
blocks.parser = parser
