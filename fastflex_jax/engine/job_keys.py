"""Names a job by all that decides its result, so that changed code never finds a stale one."""

import hashlib
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from fastflex_jax.engine.codecs import Encoded, Template
from fastflex_jax.engine.ensemble_program import EnsembleProgram
from fastflex_jax.engine.learners import Example
from fastflex_jax.engine.programs import Layout, Program, key_data
from fastflex_jax.online import selection
from fastflex_jax.online.algorithm import Algorithm, rollout, shapes_of
from fastflex_jax.system import hosts


def of_sessions(
    program: Program, sessions: Sequence[Sequence[Example]], width: int | None
) -> list[str]:
    """The code is known by the program that JAX traces from it, at each session's shapes.

    Python code that runs on the host, as a NumPy rule does, cannot be shown to be the same as
    before. Such jobs get keys that no earlier run had. Every host must call this.
    """
    key, nonce = jax.random.key(program.seed), hosts.from_each(uuid.uuid4().hex)[0]
    weights = _digest(jax.tree.leaves((program.on_host, program.params)))
    rule = program.settings.rule if isinstance(program, EnsembleProgram) else None
    prefixes: dict[str, str] = {}

    def play(algorithm: Algorithm, params: PyTree, session: Any) -> Any:
        return rollout(algorithm, params, key, *session)

    def key_of(turns: Sequence[Encoded]) -> str:
        layout = Layout.for_turns(Template.tightest(turns, program.shapes), len(turns))
        if str(layout) not in prefixes:
            traced = jax.jit(play).lower(program.algorithm, program.params, shapes_of(*layout))
            code = traced.as_text()
            is_opaque = "callback" in code or (rule and not selection.runs_on_device(rule))
            settings = program.seed, program.shapes, width, rule and (rule.scored, rule.held_out)
            prefixes[str(layout)] = _digest([code, weights, str(settings), nonce * bool(is_opaque)])
        return f"{prefixes[str(layout)]}-{_digest(_named_leaves(turns))}"

    return [key_of(program.encode(session).turns) if session else "empty" for session in sessions]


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
