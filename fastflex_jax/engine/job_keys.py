"""Names a job by all that decides its result, so that changed code never finds a stale one."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from fastflex_jax.engine.codecs import Template
from fastflex_jax.engine.ensemble_program import EnsembleProgram
from fastflex_jax.engine.learners import Example
from fastflex_jax.engine.programs import Program, key_data
from fastflex_jax.online import selection
from fastflex_jax.online.algorithm import Algorithm, rollout, shapes_of
from fastflex_jax.online.settings import Settings


def of_sessions(
    program: Program, sessions: Sequence[Sequence[Example]], width: int | None
) -> list[str]:
    """The code is known by the program that JAX traces from it."""
    encoded = [program.encode(session)[1] for session in sessions]
    session = shapes_of(Template.tightest(next(filter(None, encoded)), program.shapes), 1)

    def play(algorithm: Algorithm, params: PyTree, session: Any) -> Any:
        return rollout(algorithm, params, key, *session)

    key = jax.random.key(program.seed)
    code = jax.jit(play).lower(program.algorithm, program.params, session).as_text()
    rule = _behaviour(program.settings) if isinstance(program, EnsembleProgram) else ()
    weights = jax.tree.leaves((program.on_host, program.params, rule))
    prefix = _digest([code, program.seed, str(program.shapes), width or 0, *weights])
    return [f"{prefix}-{_digest(_named_leaves(turns))}" for turns in encoded]


def _behaviour(settings: Settings) -> list[Any]:
    """A NumPy rule cannot be traced, so it is known by its name and its weights for many losses."""
    rng, rule = np.random.default_rng(0), settings.rule
    sizes = [size for size in (0, 1, 2, 3, 5, 20, 100, 1000) if size <= (rule.scored or size)]
    losses = [
        rng.exponential(scale, (settings.copies, size * (rule.scored != 0)))
        for size in sizes
        for scale in (0.01, 1, 100)
    ]
    with np.errstate(all="ignore"):
        return [rule.name, *(selection.weigh_on_host(rule, each, each.shape[1]) for each in losses)]


def _named_leaves(tree: PyTree) -> list[Any]:
    leaves, structure = jax.tree.flatten(tree)
    return [str(structure), *leaves]


def _digest(values: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        array = (
            np.frombuffer(value.encode(), np.uint8) if isinstance(value, str) else key_data(value)
        )
        digest.update(f"{array.dtype}{array.shape}".encode() + np.asarray(array).tobytes())
    return digest.hexdigest()[:16]
