"""The log-linear semantic parser of Wang, Liang and Manning (2016), without their pragmatics.

Unlike the networks, it is given the game's actions, and learns only which words ask for which.

>>> execute(("remove", ("leftmost", ("with", ("red",)))), ((1,), (2,), (2,)))
((1,), (), (2,))
"""

import collections
import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from fastflex_jax.domains.blocks.world import COLOURS, State
from fastflex_jax.engine.learners import Example, Prediction, ReplayingLearner, Snapshot, copy_with
from fastflex_jax.sessions.turns import Guess, Meaning, Request
from fastflex_jax.sessions.utterances import split_words

_STEP_SIZE = 0.1
_MAX_PATH_DEPTH = 3

# A predicate and its arguments.
Tree = tuple[Any, ...]


def _sets() -> list[Tree]:
    """Sets of piles, nested up to twice, without the nestings that only repeat a simpler set."""
    simple: list[Tree] = [("all",), *(("with", (colour,)) for colour in COLOURS)]
    ends = ("leftmost", "rightmost")
    return [
        *simple,
        *((operator, inner) for operator in ("not", *ends) for inner in simple),
        *(("not", (end, inner)) for end in ends for inner in simple),
        *((end, ("not", inner)) for end in ends for inner in simple),
    ]


# Short actions come first, and so win ties.
ACTIONS: tuple[Tree, ...] = tuple(
    action
    for piles in _sets()
    for action in (("remove", piles), *(("add", piles, (colour,)) for colour in COLOURS))
)


def execute(action: Tree, state: State) -> State:
    verb, piles, *colour = action
    result = list(state)
    for index in _select(piles, state):
        pile = state[index]
        result[index] = pile[:-1] if verb == "remove" else (*pile, COLOURS.index(colour[0][0]))
    return tuple(result)


def _select(piles: Tree, state: State) -> list[int]:
    occupied = [index for index, pile in enumerate(state) if pile]
    match piles:
        case ("all",):
            return occupied
        case ("with", (colour,)):
            return [index for index in occupied if COLOURS[state[index][-1]] == colour]
        case ("not", inner):
            excluded = _select(inner, state)
            return [index for index in occupied if index not in excluded]
        case ("leftmost", inner):
            return _select(inner, state)[:1]
        case ("rightmost", inner):
            return _select(inner, state)[-1:]
    raise ValueError(f"{piles} is not a set of piles")


class ParserLearner(ReplayingLearner):
    """Scores an action by crossing the utterance's n-grams with the action's paths."""

    def __init__(self) -> None:
        # For each n-gram, a row of weights over paths, and AdaGrad's sum of squared gradients.
        self._weights: dict[Tree, np.ndarray] = {}
        self._squares: dict[Tree, np.ndarray] = {}

    def predict(self, request: Request) -> Prediction:
        results = _results(request.state)
        best = results[int((scores := self._scores(request)).argmax())]
        confidence = (
            _softmax(scores)[[r == best for r in results]].sum() if any(request.state) else 1
        )
        return Prediction(best, details={"confidence": float(f"{confidence:.5g}")})

    def rank(self, request: Request, limit: int | None = None) -> list[Guess]:
        """The state of the best action, and then the others by the sum over their actions."""
        if not any(request.state):
            return [Guess(request.state, 1.0)]
        chances = collections.defaultdict[State, float](float)
        results = _results(request.state)
        for state, chance in zip(results, _softmax(self._scores(request)).tolist(), strict=True):
            chances[state] += chance
        best = self.predict(request).output
        order = sorted(chances, key=lambda state: (state != best, -chances[state]))
        return [Guess(state, chances[state]) for state in order if state != request.state][:limit]

    def meanings(self) -> dict[str, Meaning]:
        """The part of an action that each word favours most."""
        names, found = _paths(), {}
        single = [index for index, name in enumerate(names) if " " not in name]
        for gram, weights in self._weights.items():
            if len(gram) == 1:
                best = single[weights[single].argmax()]
                found[gram[0]] = Meaning(names[best], float(np.tanh(max(weights[best], 0))))
        return found

    def learn(self, request: Request, target: State) -> None:
        """One AdaGrad step on the log of the summed probability of actions that reach `target`."""
        reaches = np.array([result == target for result in _results(request.state)])
        if target == request.state or not reaches.any():
            return
        scores = self._scores(request)
        wanted = _softmax(np.where(reaches, scores, -np.inf))
        gradient = (wanted - _softmax(scores)) @ _path_features()
        for gram in _grams(request.utterance):
            self._squares[gram] = self._squares.get(gram, 0) + gradient**2
            step = _STEP_SIZE * gradient / (np.sqrt(self._squares[gram]) + 1e-8)
            self._weights[gram] = self._weights.get(gram, 0) + step

    def copy(self) -> Self:
        return copy_with(self, "_weights", "_squares")

    def snapshot(self) -> Snapshot:
        if not self._weights:
            return {}
        grams = np.frombuffer(json.dumps([*self._weights]).encode(), np.uint8)
        weights, squares = (np.stack([*rows.values()]) for rows in (self._weights, self._squares))
        return {"grams": grams, "weights": weights, "squares": squares}

    def restore(self, examples: Sequence[Example], snapshot: Snapshot) -> None:
        if not snapshot:
            super().restore(examples, snapshot)
            return
        grams = list(map(tuple, json.loads(snapshot["grams"].tobytes())))
        self._weights = dict(zip(grams, snapshot["weights"], strict=True))
        self._squares = dict(zip(grams, snapshot["squares"], strict=True))

    def _scores(self, request: Request) -> np.ndarray:
        """Actions that change nothing are ruled out."""
        features = _path_features()
        rows = (self._weights[gram] for gram in _grams(request.utterance) if gram in self._weights)
        changes = [result != request.state for result in _results(request.state)]
        return np.where(changes, features @ sum(rows, np.zeros(features.shape[1])), -np.inf)


@functools.lru_cache(maxsize=256)
def _results(state: State) -> list[State]:
    return [execute(action, state) for action in ACTIONS]


def _grams(utterance: str) -> list[Tree]:
    """The distinct 1-, 2- and 3-grams, and pairs of words with one between them."""
    words = split_words(utterance)
    grams = [tuple(words[i : i + n]) for n in (1, 2, 3) for i in range(len(words) - n + 1)]
    skips = [(first, None, third) for first, third in zip(words, words[2:], strict=False)]
    return list(dict.fromkeys([*grams, *skips]))


@functools.cache
def _path_features() -> np.ndarray:
    """Which downward paths each action holds, as a matrix of actions by paths."""
    held = [set(_all_paths(action)) for action in ACTIONS]
    return np.array([[path in own for path in _paths()] for own in held], float)


@functools.cache
def _paths() -> list[str]:
    return sorted({path for action in ACTIONS for path in _all_paths(action)})


def _all_paths(tree: Tree) -> Iterator[str]:
    yield from _paths_from(tree, _MAX_PATH_DEPTH)
    for argument in tree[1:]:
        yield from _all_paths(argument)


def _paths_from(tree: Tree, depth: int) -> Iterator[str]:
    yield tree[0]
    for position, argument in enumerate(tree[1:] if depth else ()):
        yield from (f"{tree[0]} {position} {path}" for path in _paths_from(argument, depth - 1))


def _softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max())
    return odds / odds.sum()
