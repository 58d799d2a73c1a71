"""Learns which words call for which traits, as pure functions.

A trait's weight is a Gaussian process over instructions: instructions that share words have similar
weights. So the weights are a sum over earlier turns, each with a dual variable for each of its
traits. After a turn, a few dozen gradient steps each improve the duals of one remembered turn
(dual-free coordinate ascent: Shalev-Shwartz, 2016). A step costs the same at any turn of a session.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from fastflex_jax.learners.edits import likelihood
from fastflex_jax.learners.edits.likelihood import CONFIRMED, REJECTED, SKIPPED
from fastflex_jax.online import bucketing
from fastflex_jax.online.algorithm import Fields

# The turns that are remembered. Past that, a new one replaces the one whose duals are smallest.
# Slot 0 takes the turns that teach nothing.
SLOTS, _PROTECTED_TURNS = 256, 32
# Each distinct trait of a session has a column of its own, until they run out.
COLUMNS = 8192
# The fields of an answer that hold the turn as it is remembered.
TAUGHT = "taught_"
# The row of an action for which a trained model has no weights. Other such traits have row 0.
NEW_ACTION = -1

_ROUNDS, _STEPS_IN_A_ROUND, _STEPS_ON_THE_NEWEST = 4, 12, 3
_STEP_SIZES = np.array([0, *(0.3 ** np.arange(6))], np.float32)
# The kernel's weights for a near repeat, and for one within about so many turns.
_REPEAT, _DRIFT, _DRIFT_TURNS = 0.4, 1.0, 15.0
# The calibration weighs each pair of a scale for the scores and a chance that no edit is meant.
_SCALES = np.array([0.5, 0.7, 1, 1.4, 2], np.float32)
_DOUBTS = np.array([0.005, 0.03, 0.08, 0.15, 0.25, 0.4, 0.6, 0.8], np.float32)
_SCALE_PRIOR = [0.7, 2, 6, 4, 1.5]
_DOUBT_PRIORS = [[8, 5, 3, 1.5, 0.7, 0.5, 0.25, 0.1], [0.4, 0.7, 1.2, 2, 2.8, 2, 0.7, 0.25]]
_CALIBRATION_PRIOR = np.log(np.einsum("s,kd->ksd", _SCALE_PRIOR, _DOUBT_PRIORS), dtype=np.float32)
# The probability of the target, if no candidate is meant.
_OTHER_MEANING = 0.02
# The shares of known words at which a head start counts for nothing, and counts in full.
_UNFAMILIAR, _FAMILIAR = 0.4, 0.8


class State(NamedTuple):
    """
    Attributes:
      turns: the number of each slot's turn among the `total` that were not skipped, from 1.
      duals: of each slot's own traits. `table` has the same numbers, by column.
      means: each trait's weight before the session.
      evidence: for turns without and with an unheard word, the log likelihood of each calibration.
    """

    examples: Fields
    turns: Int[Array, " slots"]
    similarity: Float[Array, "slots slots"]
    duals: Float[Array, "slots traits"]
    table: Float[Array, "columns slots"]
    means: Float[Array, "slots traits"]
    evidence: Float[Array, "2 scales doubts"]
    total: Int[Array, ""]

    @property
    def sizes(self) -> Float[Array, " slots"]:
        return jnp.linalg.norm(self.examples["feature_weights"], axis=1)


class Scored(NamedTuple):
    """A set of candidates has the log probability of its scores' sum, minus `log_total`."""

    scores: Float[Array, " candidates"]
    log_total: Float[Array, ""]


@dataclasses.dataclass(frozen=True)
class Scorer:
    """`init`, `predict` and `learn` make an `Algorithm`.

    Attributes:
      head_start: `(params, example) -> weights`, which a trained model adds to the priors' means.
    """

    head_start: Callable[[PyTree, Fields], Array] | None = None

    def init(self, params: PyTree, key: PRNGKeyArray, inputs: Fields, answers: Fields) -> State:
        return jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), forms(answers))

    def predict(self, params: PyTree, state: State, inputs: Fields) -> tuple[Array, Scored]:
        """Each candidate's probability of being the only edit, and the scores that give it."""
        scores = self._scores(params, state, inputs)
        belief = jax.nn.softmax(
            (_CALIBRATION_PRIOR + state.evidence)[_novelty(scores, inputs)], (0, 1)
        )
        scores *= jnp.exp(belief.sum(1) @ np.log(_SCALES))
        log_total = likelihood.log_total(scores, inputs) - jnp.log1p(-belief.sum(0) @ _DOUBTS)
        alone = jnp.where(likelihood.is_edit(inputs), jnp.exp(scores - log_total), 0)
        return alone, Scored(scores, log_total)

    def learn(
        self, params: PyTree, state: State, inputs: Fields, answer: Fields
    ) -> tuple[State, dict]:
        example, is_taught = taught_part(answer), answer["kind"] != SKIPPED
        state, loss = _calibrated(state, self._scores(params, state, inputs), inputs, answer)
        is_useful = is_taught & example["roles"].any()
        age = state.total - state.turns
        worth = jnp.where(
            state.turns > 0, jnp.abs(state.duals).sum(1) + 1e3 * (age < _PROTECTED_TURNS), -1
        )
        slot = jnp.where(is_useful, 1 + worth[1:].argmin(), 0)
        alike = similarity(state.examples, example)
        alike = (alike * (state.turns > 0)).at[slot].set(_similarity(example, example))
        state = State(
            jax.tree.map(lambda rows, new: rows.at[slot].set(new), state.examples, example),
            state.turns.at[slot].set((state.total + 1) * is_useful),
            state.similarity.at[slot].set(alike).at[:, slot].set(alike),
            state.duals.at[slot].set(0),
            state.table.at[:, slot].set(0),
            state.means.at[slot].set(self.means(params, state, example)),
            state.evidence,
            state.total + is_taught,
        )
        return _trained(state, slot, is_useful), {"loss": loss}

    def means(self, params: PyTree, state: State, example: Fields) -> Float[Array, " traits"]:
        means = example["priors"][:, 0]
        if not self.head_start:
            return means
        trained = self.head_start(params, example)
        return means + jnp.where(state.total > 0, _making_room(trained, example), trained)

    def _scores(self, params: PyTree, state: State, inputs: Fields) -> Array:
        weights = self.means(params, state, inputs) + _learned(
            state.table, inputs, kernels(state, inputs)
        )
        return likelihood.scores(weights, inputs)


def _making_room(trained: Array, example: Fields) -> Float[Array, " traits"]:
    """A head start for a speaker who has begun to teach, and who may talk otherwise than the rows.

    It fades for an instruction whose words the rows mostly lacked. Training also raises the scores
    of the edits that it saw, so an action that it never saw, such as a routine, is raised as much.
    """
    words, means = example["words"], example["priors"][:, 0]
    known = (words > 1).sum() / (words > 0).sum().clip(1)
    trained *= ((known - _UNFAMILIAR) / (_FAMILIAR - _UNFAMILIAR)).clip(0, 1)
    before, after = (
        jnp.where(likelihood.is_edit(example), likelihood.scores(each, example), -1e9).max()
        for each in (means, means + trained)
    )
    return jnp.where(example["rows"] == NEW_ACTION, (after - before).clip(0), trained)


def forms(answers: Fields) -> State:
    """The shapes of a state, given those of a session's answers."""

    def form(*shape: int, dtype: Any = np.float32) -> Any:
        return jax.ShapeDtypeStruct(shape, dtype)

    examples = {
        n: form(SLOTS, *f.shape[1:], dtype=f.dtype) for n, f in taught_part(answers).items()
    }
    by_trait = form(*examples["priors"].shape[:2])
    return State(
        *(
            examples,
            form(SLOTS, dtype=np.int32),
            form(SLOTS, SLOTS),
            by_trait,
            form(COLUMNS, SLOTS),
        ),
        *(by_trait, form(*_CALIBRATION_PRIOR.shape), form(dtype=np.int32)),
    )


def taught_part(answer: Fields) -> dict[str, Any]:
    return {n.removeprefix(TAUGHT): field for n, field in answer.items() if n.startswith(TAUGHT)}


def similarity(examples: Fields, example: Fields) -> Float[Array, " slots"]:
    keys = ("features", "feature_weights")
    return jax.vmap(_similarity, (0, None))({key: examples[key] for key in keys}, example)


def _similarity(first: Fields, second: Fields) -> Array:
    """The cosine of two instructions' features."""
    ours, theirs = first["feature_weights"], second["feature_weights"]
    shared = ours @ jnp.where(first["features"][:, None] == second["features"], theirs, 0).sum(1)
    return shared / (jnp.sqrt((ours @ ours) * (theirs @ theirs)) + 1e-6)


def _kernels(state: State, sizes: Array, alike: Array, turn: Array) -> Float[Array, "2 slots"]:
    """How much each slot says of a turn's weights: those that depend on words, and the others.

    Shared words count linearly, so that meanings compose. A recent near repeat counts for more, so
    that a meaning can change.
    """
    recent = jnp.exp(-jnp.abs(state.turns - turn) / _DRIFT_TURNS)
    by_words = alike * sizes + alike**4 * (_REPEAT + _DRIFT * recent)
    return jnp.stack([by_words, jnp.ones_like(alike)]) * (state.turns > 0)


def kernels(state: State, inputs: Fields) -> Float[Array, "2 slots"]:
    """For the next turn."""
    sizes = state.sizes * jnp.linalg.norm(inputs["feature_weights"])
    return _kernels(state, sizes, similarity(state.examples, inputs), state.total + 1)


def _learned(table: Array, example: Fields, kernels: Array) -> Float[Array, " traits"]:
    by_words, for_all = example["priors"].T[1:, :, None] ** 2
    return (table[example["columns"]] * (by_words * kernels[0] + for_all * kernels[1])).sum(1)


def _trained(state: State, newest: Array, is_useful: Array) -> State:
    """Each round steps the newest turn, and then others. Those most like it are the likeliest."""
    draws = jnp.arange(1, _ROUNDS + 1)[:, None] * 0.7548777 + state.total * 0.5698403
    draws = (draws + jnp.arange(SLOTS) * 0.618034) % 1
    urgency = (state.similarity[newest] + 0.1) * (state.turns > 0) / (draws + 0.01)
    others = jax.lax.top_k(urgency.at[newest].set(0), _STEPS_IN_A_ROUND - _STEPS_ON_THE_NEWEST)[1]
    order = jnp.concatenate([others, jnp.full((_ROUNDS, _STEPS_ON_THE_NEWEST), newest)], 1)
    order = jnp.concatenate([jnp.full(2 * _STEPS_ON_THE_NEWEST, newest), order.ravel()])

    sizes = state.sizes

    def step(number: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        (duals, table), slot = now, order[number]
        example = jax.tree.map(lambda rows: rows[slot], state.examples)
        own = _kernels(state, sizes * sizes[slot], state.similarity[slot], state.turns[slot])
        weights = state.means[slot] + _learned(table, example, own)
        scores, pull_back = jax.vjp(lambda weights: likelihood.scores(weights, example), weights)
        direction = pull_back(jax.grad(likelihood.log_likelihood)(scores, example))[0] - duals[slot]
        # Scores are linear in the duals, so a line search needs only one more pass over the traits.
        variances = (example["priors"][:, 1:] ** 2 * own[:, slot]).sum(1)
        moved = scores + _STEP_SIZES[:, None] * likelihood.scores(variances * direction, example)
        tried = duals[slot] + _STEP_SIZES[:, None] * direction
        gains = (
            jax.vmap(likelihood.log_likelihood, (0, None))(moved, example)
            - tried**2 @ variances / 2
        )
        best = tried[gains.argmax() * (is_useful & (state.turns[slot] > 0))]
        return duals.at[slot].set(best), table.at[example["columns"], slot].set(best)

    steps = bucketing.max_over_lanes(len(order) * is_useful)
    duals, table = jax.lax.fori_loop(0, steps, step, (state.duals, state.table))
    return state._replace(duals=duals, table=table)


def _novelty(scores: Array, inputs: Fields) -> Array:
    """1 if the best candidate leaves an unheard word of the instruction unaccounted for."""
    return inputs["is_novel"][
        jnp.where(likelihood.is_edit(inputs), scores, -jnp.inf).argmax()
    ].astype(int)


def _calibrated(state: State, scores: Array, inputs: Fields, answer: Fields) -> tuple[State, Array]:
    """Updates the calibration by the prediction that came before the answer, and gives its loss."""
    asked = {**inputs, "roles": answer["roles"], "kind": jnp.int8(CONFIRMED)}
    scaled = scores * _SCALES[:, None]
    chances = jnp.exp(jax.vmap(likelihood.log_likelihood, (0, None))(scaled, asked))
    listed = chances[:, None] * (1 - _DOUBTS)
    found = jnp.where(answer["kind"] == REJECTED, 1 - listed, listed + _DOUBTS * _OTHER_MEANING)
    found, novelty = jnp.log(found.clip(1e-9)), _novelty(scores, inputs)
    belief = jax.nn.log_softmax((_CALIBRATION_PRIOR + state.evidence)[novelty], (0, 1))
    evidence = state.evidence.at[novelty].set(0.99 * state.evidence[novelty] + found)
    evidence = jnp.where(answer["kind"] == SKIPPED, state.evidence, evidence)
    return state._replace(evidence=evidence), -jax.nn.logsumexp(belief + found)
