"""Neural networks that learn to follow instructions, in JAX and Flax.

The names in `__all__` are the public API, with `datasets.builders`. Other submodules are private.
Each name is imported on first use, so importing the package loads no library at all.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastflex_jax.api.learners import Learner as Learner
    from fastflex_jax.api.learners import load_learner as load_learner
    from fastflex_jax.api.learners import make_learner as make_learner
    from fastflex_jax.api.models import load_model as load_model
    from fastflex_jax.api.models import match_regexes as match_regexes
    from fastflex_jax.api.models import pretrain as pretrain
    from fastflex_jax.api.runs import read_sessions as read_sessions
    from fastflex_jax.api.runs import run_sessions as run_sessions
    from fastflex_jax.api.runs import sweep as sweep
    from fastflex_jax.engine.user_tasks import Task as Task
    from fastflex_jax.engine.user_tasks import TaskLearner as TaskLearner
    from fastflex_jax.engine.user_tasks import run_algorithm as run_algorithm
    from fastflex_jax.errors import FastflexError as FastflexError
    from fastflex_jax.errors import InputError as InputError
    from fastflex_jax.evaluation.outcomes import Outcome as Outcome
    from fastflex_jax.learners.in_context.simulators import simulate as simulate
    from fastflex_jax.online.algorithm import Algorithm as Algorithm
    from fastflex_jax.online.algorithm import Trace as Trace
    from fastflex_jax.online.algorithm import rollout as rollout
    from fastflex_jax.online.copies import Objective as Objective
    from fastflex_jax.online.copies import predict_copies as predict_copies
    from fastflex_jax.online.copies import score_copies as score_copies
    from fastflex_jax.online.copies import train_copies as train_copies
    from fastflex_jax.online.descent import Rates as Rates
    from fastflex_jax.online.ensemble import ensemble as ensemble
    from fastflex_jax.online.selection import Rule as Rule
    from fastflex_jax.online.settings import Settings as Settings
    from fastflex_jax.sessions.invented_words import replace_words as replace_words
    from fastflex_jax.sessions.turns import Guess as Guess
    from fastflex_jax.sessions.turns import Meaning as Meaning
    from fastflex_jax.sessions.turns import Session as Session
    from fastflex_jax.sessions.turns import Turn as Turn
    from fastflex_jax.system.runtime import one_core_per_program as one_core_per_program

__version__ = "0.5.0"

_EXPORTS = {
    "api.learners": "Learner load_learner make_learner",
    "api.models": "load_model match_regexes pretrain",
    "api.runs": "read_sessions run_sessions sweep",
    "evaluation.outcomes": "Outcome",
    "sessions.turns": "Guess Meaning Session Turn",
    "sessions.invented_words": "replace_words",
    "learners.in_context.simulators": "simulate",
    "errors": "FastflexError InputError",
    "online.selection": "Rule",
    "online.settings": "Settings",
    "online.copies": "Objective predict_copies score_copies train_copies",
    "online.descent": "Rates",
    "online.algorithm": "Algorithm Trace rollout",
    "online.ensemble": "ensemble",
    "engine.user_tasks": "Task TaskLearner run_algorithm",
    "system.runtime": "one_core_per_program",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
