"""The blocks world as a `Domain`. Its files may also be SEMPRE logs."""

import functools

from fastflex_jax.domains.blocks import drawing
from fastflex_jax.domains.blocks.readers import shrdlurn, states
from fastflex_jax.sessions import discovery
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.storage.schemas import Schema

# Runs of the blocks world came first, and record no task.
BLOCKS = Domain(
    {},
    states.parse_state,
    states.parse_turn,
    Schema((Turn._fields,), states.count_states),
    drawing.draw_state,
    "Piles that changed are underlined.",
    shrdlurn.published,
    {".lisp": shrdlurn.log_records},
)

read_sessions = functools.partial(discovery.read_sessions, BLOCKS)
