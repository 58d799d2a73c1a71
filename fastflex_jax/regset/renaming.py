"""Word recovery for regexes: a speaker has symbols of their own for `*`, `|`, brackets and letters.

The trained automaton stays frozen. Each copy learns, for each new symbol, a mixture of the old
ones. Strings keep their letters, or a swap of two could not be seen.
"""

import random
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.engine.user_tasks import Task
from fastflex_jax.models import lookups
from fastflex_jax.models.folders import Params
from fastflex_jax.online.algorithm import Fields
from fastflex_jax.regset.automaton_recipe import MARKS, tokens_of
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.models import automaton
from fastflex_jax.regset.models.automaton import FIRST_CHARACTER
from fastflex_jax.regset.models.automaton_folders import AutomatonModel

# The marks, and the first two letters.
SYMBOLS = len(MARKS) + 2


def task(model: AutomatonModel) -> Task:
    def logits(params: Params, inputs: Fields) -> Array:
        meanings = jax.scipy.linalg.block_diag(
            jnp.eye(FIRST_CHARACTER), _matching(params["meanings"])
        )
        mixed, old = meanings[inputs["regex"]], params["model"]["symbols"]
        embedded = mixed @ old[: len(meanings)]
        variables = {"params": params["model"]}
        weights: Any = model.module.apply(variables, inputs["regex"], embedded, train=True)
        # A mixture of embeddings is near no letter, so it is the chances of reading that are mixed.
        weights = weights._replace(reads=automaton.nearness(old, old[: len(meanings)]) @ mixed.T)
        return jnp.pad(automaton.log_odds(weights, inputs["string"][:, None]), (1, 0))

    def restart(key: PRNGKeyArray) -> Params:
        return {"meanings": jax.random.normal(key, (SYMBOLS, SYMBOLS))}

    return Task(
        {"model": model.params, "meanings": np.zeros((SYMBOLS, SYMBOLS), np.float32)},
        logits,
        lambda scores, example: lookups.cross_entropy(scores, example["answer"]),
        adapts=lambda path: path == "meanings",
        restart=restart,
        shapes=[{"regex": 14, "string": 16}],
    )


def session(
    model: AutomatonModel, examples: Sequence[Example], rng: random.Random
) -> list[tuple[Fields, Fields]]:
    """The examples, with the symbols of every regex renamed in one random way."""
    order = FIRST_CHARACTER + np.array(rng.sample(range(SYMBOLS), SYMBOLS))
    names = np.concatenate([np.arange(FIRST_CHARACTER), order]).astype(np.int32)
    turns: list[tuple[Fields, Fields]] = []
    for example in examples:
        regex, string = tokens_of(model, example.regex, example.string)
        inputs = {"regex": names[regex], "string": np.array(string, np.int32)}
        turns.append((inputs, {"answer": np.int32(example.answer)}))
    return turns


def _matching(scores: Array) -> Array:
    """Sinkhorn's method: each new symbol means one old one, and each old one has one name."""
    for _ in range(4):
        scores = jax.nn.log_softmax(jax.nn.log_softmax(scores, 0), 1)
    return jnp.exp(scores)
