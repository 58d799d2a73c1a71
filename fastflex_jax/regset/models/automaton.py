"""A network that reads a regex and builds a soft automaton, through which strings then run.

The automaton has one state for each character of the regex, and one for each of its two ends. A
state passes to the next by reading a letter whose embedding is near its own character's. It also
has epsilon-transitions, which read nothing. They are all that the network has to say about
syntax, and it scores each from the span of characters between the two states.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fastflex_jax.models import layers, lookups

# Tokens. A regex is BEGIN, its characters, and END.
PAD, BEGIN, END, FIRST_CHARACTER = 0, 1, 2, 3
# The empty string. The network sees it as a letter, which the automaton passes without reading.
EMPTY = -1
# Epsilon-transitions start rare. If all paths were open, none would get a gradient of its own.
_FIRST_MOVE_LOGIT = -4.0
_SHARPNESS = 8.0
_LEAST_WEIGHT = 1e-30
# From the log of an accepting weight to log-odds. Learning these lets a model settle for guessing.
_SLOPE, _OFFSET = 0.3, 2.0

Params = dict[str, Any]


class Weights(NamedTuple):
    """A soft automaton. Every weight is from 0 to 1.

    Attributes:
      reads: how well each token takes each state to the next one.
      free: single moves that read no letter.
      reach: any run of epsilon-transitions. Its first row holds the start weights.
    """

    reads: Float[Array, "tokens states"]
    free: Float[Array, "states states"]
    reach: Float[Array, "states states"]
    accepting: Float[Array, " states"]


class SoftAutomaton(nn.Module):
    """It takes one regex, padded to an even length. Use `vmap` for more."""

    tokens: int
    width: int

    def setup(self) -> None:
        self.symbols = self.param("symbols", nn.initializers.normal(1.0), (self.tokens, self.width))
        self.spans = _SpanReader()
        self.hidden = nn.Dense(self.width)
        self.moves = nn.Dense(2, bias_init=nn.initializers.constant(_FIRST_MOVE_LOGIT))

    def __call__(
        self,
        regex: Int[Array, " states"],
        embedded: Float[Array, "states width"] | None = None,
        *,
        train: bool = False,
    ) -> Weights:
        """`embedded` replaces the regex's embeddings. Training follows only short runs of moves."""
        is_empty = regex == EMPTY
        if embedded is None:
            embedded = lookups.take_rows(self.symbols, jnp.where(is_empty, self.tokens - 1, regex))
        spans, place = self.spans(embedded)
        both_ways = nn.sigmoid(self.moves(nn.relu(self.hidden(spans)))).reshape(-1, 2)
        both_ways = lookups.take_rows(both_ways, place)
        real = regex != PAD
        free = jnp.triu(both_ways[..., 0], 1) + jnp.triu(both_ways[..., 1], 1).T
        # As is usual, nothing leads back to the start or on from the end. Such shortcuts fit most
        # regexes, and then fail on the rest.
        free *= (real & (regex != BEGIN)) & (real & (regex != END))[:, None]
        free = jnp.where(is_empty[:, None] & jnp.eye(len(regex), k=1, dtype=bool), 1, free)
        reach = _short_runs(free) if train else _all_runs(_short_runs(free))
        reads = nearness(self.symbols, embedded) * ~is_empty
        return Weights(reads, free, reach, 1.0 * (regex == END))


def nearness(
    letters: Float[Array, "tokens width"], characters: Float[Array, "states width"]
) -> Float[Array, "tokens states"]:
    return jnp.exp(-_SHARPNESS * jnp.square(letters[:, None] - characters).mean(-1))


def initial_params(module: SoftAutomaton, key: PRNGKeyArray) -> Params:
    return module.init(key, jnp.array([BEGIN, END]))["params"]


def log_odds(weights: Weights, strings: Int[Array, "length strings"]) -> Float[Array, " strings"]:
    """The log-odds that each string matches, from the weight of all its accepting paths."""
    onwards = jnp.pad(weights.reach[1:], ((0, 1), (0, 0)))
    reads = jax.nn.one_hot(strings, len(weights.reads)) @ weights.reads

    def read(active: Array, letter: tuple[Array, Array]) -> tuple[Array, None]:
        fit, is_real = letter
        return jnp.where(is_real[:, None], _saturate((active * fit) @ onwards), active), None

    start = jnp.tile(weights.reach[0], (strings.shape[1], 1))
    accepted = jax.lax.scan(read, start, (reads, strings != PAD))[0] @ weights.accepting
    return _SLOPE * jnp.log(accepted + _LEAST_WEIGHT) + _OFFSET


def _short_runs(free: Float[Array, "states states"]) -> Float[Array, "states states"]:
    """Sums over runs of up to 16 moves. That number is fixed, so padding changes no result."""
    stay = jnp.eye(len(free), dtype=bool)
    reach = jnp.where(stay, 1.0, free)
    for _ in range(4):
        reach = _saturate(reach @ reach)
    return reach


def _all_runs(reach: Float[Array, "states states"]) -> Float[Array, "states states"]:
    """The heaviest chain of short runs between each two states, by Floyd and Warshall's algorithm.

    A sum over long runs would multiply the small weight of every closed move until it was open.
    """

    def through(state: Array, best: Array) -> Array:
        return jnp.maximum(best, best[:, state, None] * best[state])

    return jax.lax.fori_loop(0, len(reach), through, reach)


@jax.custom_vjp
def _saturate(weights: Array) -> Array:
    """Caps at 1, yet passes a gradient. With none, a wrong path that is certain would stay so."""
    return jnp.minimum(weights, 1)


def _through_the_cap(weights: Array, gradient: Array) -> tuple[Array]:
    """A push up counts half as much as one down. At equal strength, every move drifts open."""
    pushes_up = (weights > 1) & (gradient < 0)
    return (jnp.where(pushes_up, gradient / 2, gradient) / jnp.maximum(weights, 1),)


_saturate.defvjp(lambda weights: (_saturate(weights), weights), _through_the_cap)


class _SpanReader(nn.Module):
    """A GRU's state after each span of characters, and where in them to find span (first, last).

    Spans from the kth character and from the kth last share one lane, which halves the work.
    """

    @nn.compact
    def __call__(self, embedded: Float[Array, "states width"]) -> tuple[Array, np.ndarray]:
        count, width = embedded.shape
        recurrent = self.param("recurrent", nn.initializers.orthogonal(), (width, 3 * width))
        step, lane = np.indices((count + 1, count // 2))
        is_second = step >= count - lane
        first = np.where(is_second, count - 1 - lane, lane)
        last = np.where(is_second, step - 1, step + lane)
        place = np.zeros((count, count), int)
        place[first, last] = step * (count // 2) + lane

        def advance(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            given, restarts = inputs
            state = layers.gru_step(recurrent, jnp.where(restarts[:, None], 0, state), given)
            return state, state

        given = lookups.take_rows(nn.Dense(3 * width)(embedded), last)
        start = jnp.zeros((count // 2, width))
        return jax.lax.scan(advance, start, (given, first == last))[1], place
