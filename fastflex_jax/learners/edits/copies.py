"""Algorithm 1 on the edits model: k copies take gradient steps on what its rule still gets wrong.

Each copy has a weight for every pair of a word and a trait, both hashed. It adds those to the
rule's weights.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from fastflex_jax.engine.user_tasks import Task
from fastflex_jax.learners.edits import likelihood, scorer
from fastflex_jax.learners.edits.scorer import Prediction, Scorer
from fastflex_jax.models import lookups
from fastflex_jax.models.folders import Params
from fastflex_jax.online import ensemble
from fastflex_jax.online.algorithm import Algorithm, Fields
from fastflex_jax.online.inner_loop import InnerLoop
from fastflex_jax.online.settings import Settings

SETTINGS = Settings(copies=7, steps=5, optimizer="sgd", learning_rate=0.03, l2=0.1, select="vote")
PAIRS, _SHAPE = "pairs", (256, 1024)
# The input that holds the rule's scores. Without it, they come from the instruction alone.
_RECALLED = "recalled"


def task(model: Scorer, params: Params) -> Task:
    """Its logits are the traits' weights and the words' span scores, so copies average those."""
    logits = functools.partial(_logits, model)
    start = {**params, PAIRS: jnp.zeros(_SHAPE)}
    return Task(start, logits, _loss, PAIRS.__eq__, _restart, regression=True)


def algorithm(model: Scorer, settings: Settings) -> Algorithm:
    """Its state is the rule's buffer and Algorithm 1's state."""
    loop = InnerLoop.of(_shared_task(model), settings)
    return Algorithm(*(Partial(_bound(each, model), loop) for each in (_init, _predict, _learn)))


@functools.cache
def _shared_task(model: Scorer) -> Task:
    return task(model, {})


@functools.cache
def _bound(function: Any, model: Scorer) -> Any:
    """One object for each model, so that its compiled program is found again."""
    return functools.partial(function, model)


def _restart(key: PRNGKeyArray) -> Params:
    return {PAIRS: 0.01 * jax.random.normal(key, _SHAPE)}


def _logits(model: Scorer, params: Params, inputs: Fields) -> Float[Array, " scores"]:
    if (scores := inputs.get(_RECALLED)) is None:
        frozen = {name: weight for name, weight in params.items() if name != PAIRS}
        read = model.apply(frozen, jax.tree.map(lambda each: each[None], inputs), method="read")
        scores = jnp.concatenate([each.ravel() for each in read])
    # Word 0 starts every instruction, so its weights hold for all.
    said = (inputs["words"] > 0) @ jax.nn.one_hot(inputs["words"] % _SHAPE[0], _SHAPE[0])
    by_trait = said / jnp.sqrt(said.sum().clip(1)) @ params[PAIRS]
    own = lookups.take_rows(by_trait[:, None], inputs["traits"] % _SHAPE[1])[:, 0]
    return scores + jnp.pad(own, (0, len(scores) - len(own)))


def _split(logits: Array, turn: Fields) -> tuple[Array, Array]:
    count = len(turn["traits"])
    return logits[:count], logits[count:].reshape(len(turn["words"]), -1, 3)


def _loss(logits: Array, example: Fields) -> Array:
    weights, by_word = _split(logits, example)
    chance = scorer.log_chance(weights, likelihood.spans_of(by_word, example), example)
    return likelihood.loss(chance, example["kind"])


def _with_scores(inputs: Fields, predicted: Prediction) -> Fields:
    """The tagger has read the largest inputs, so Algorithm 1's buffer need not keep them."""
    scores = jnp.concatenate([predicted.weights[-1], predicted.by_word.ravel()])
    return {
        **{n: each for n, each in inputs.items() if not n.endswith("_rates")},
        _RECALLED: scores,
    }


def _init(
    model: Scorer, loop: InnerLoop, params: Params, key: Array, inputs: Fields, answers: Fields
) -> Any:
    buffer = model.init(params, key, inputs, answers)
    scored = jax.vmap(lambda turn: _with_scores(turn, model.predict(params, buffer, turn)[1]))
    return buffer, ensemble.init(loop, params, key, jax.eval_shape(scored, inputs), answers)


def _predict(model: Scorer, loop: InnerLoop, params: Params, state: Any, inputs: Fields) -> Any:
    by_rule = model.predict(params, state[0], inputs)[1]
    mixed = ensemble.predict(loop, params, state[1], _with_scores(inputs, by_rule))[0]
    weights, by_word = _split(mixed, inputs)
    return scorer.prediction(weights[None], by_word, inputs)


def _learn(
    model: Scorer, loop: InnerLoop, params: Params, state: Any, inputs: Fields, answer: Fields
) -> Any:
    by_rule = model.predict(params, state[0], inputs)[1]
    buffer = scorer.remember(state[0], inputs, answer, by_rule)[0]
    return (
        buffer,
        ensemble.update(loop, params, state[1], _with_scores(inputs, by_rule), answer),
    ), None
