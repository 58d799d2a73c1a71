"""The slot tagger that a user would build for JSON: a linear-chain CRF, refitted after each turn.

It labels words with the fields that they fill, so it can neither remove a value nor compute one.
"""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import regex

from fastflex_jax.domains.json import states
from fastflex_jax.engine.learners import Prediction, ReplayingLearner, best_of, copy_with
from fastflex_jax.sessions.turns import Guess, Meaning, Request, State
from fastflex_jax.sessions.utterances import WORD
from fastflex_jax.system import extras

_SETTINGS = {"c2": 0.03, "max_iterations": 25}
_OUTSIDE = "O"


class Tagger(ReplayingLearner):
    def __init__(self) -> None:
        self._crfsuite = extras.require("pycrfsuite", "benchmarks")
        self._examples: list[tuple[list[list[str]], list[str]]] = []
        # By a field and some words in lower case, the value that they gave it.
        self._values: dict[tuple[str, str], Any] = {}
        self._fitted: Any = None

    def predict(self, request: Request) -> Prediction:
        return best_of(self.rank(request, 1))

    def rank(self, request: Request, limit: int) -> list[Guess]:
        """The confidence is the probability of the labels, shrunk while there are few examples."""
        if not self._examples:
            return [Guess(request.state, 0.0)]
        words, tagger = list(WORD.finditer(request.utterance)), self._tagger()
        labels, state = tagger.tag(_features(words)), states.exported(request.state)
        for field, start, end in _spans(labels):
            text = request.utterance[words[start].start() : words[end - 1].end()]
            _put(state, json.loads(field), self._values.get((field, text.lower()), text))
        count = len(self._examples)
        return [Guess(states.parse_state(state), tagger.probability(labels) * count / (count + 1))]

    def learn(self, request: Request, target: State) -> None:
        words, before = list(WORD.finditer(request.utterance)), dict(_leaves(request.state))
        said, labels = [word[0].lower() for word in words], [_OUTSIDE] * len(words)
        for field, value in _leaves(target):
            if value is None or before.get(field) == value:
                continue
            wanted = WORD.findall(str(value).lower())
            for start in range(len(said)) if wanted else ():
                end = start + len(wanted)
                if said[start:end] == wanted and set(labels[start:end]) == {_OUTSIDE}:
                    labels[start:end] = [f"B{field}", *[f"I{field}"] * (len(wanted) - 1)]
                    self._values[field, str(value).lower()] = value
                    break
        self._examples.append((_features(words), labels))
        self._fitted = None

    def meanings(self) -> dict[str, Meaning]:
        return {}

    def copy(self) -> Self:
        return copy_with(self, "_examples", "_values")

    def _tagger(self) -> Any:
        if self._fitted is None:
            trainer = self._crfsuite.Trainer(params=_SETTINGS, verbose=False)
            for example in self._examples:
                trainer.append(*example)
            with tempfile.TemporaryDirectory() as folder:
                trainer.train(path := str(Path(folder, "model")))
                self._fitted = self._crfsuite.Tagger()
                self._fitted.open(path)
        return self._fitted


def _features(words: Sequence[Any]) -> list[list[str]]:
    """Five words, the shapes of three, and the three letters at each end of the middle one."""
    typed = ["", "", *(word[0] for word in words), "", ""]
    return [
        [
            "bias",
            *(f"word {step} {typed[n + step].lower()}" for step in range(-2, 3)),
            *(f"shape {step} {_shape(typed[n + step])}" for step in range(-1, 2)),
            f"starts {typed[n].lower()[:3]}",
            f"ends {typed[n].lower()[-3:]}",
        ]
        for n in range(2, len(typed) - 2)
    ]


def _shape(word: str) -> str:
    for letters, sign in ((r"\p{Lu}+", "A"), (r"[\p{Ll}\p{Lo}]+", "a"), (r"\d+", "0")):
        word = regex.sub(letters, sign, word)
    return word


def _spans(labels: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    start = 0
    for end, label in enumerate([*labels[1:], _OUTSIDE], start=1):
        if label != f"I{labels[start][1:]}":
            if labels[start] != _OUTSIDE:
                yield labels[start][1:], start, end
            start = end


def _leaves(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each value, with its path as JSON."""
    if not isinstance(value, dict | list):
        yield json.dumps(path), value
        return
    for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(inner, (*path, step))


def _put(holder: Any, path: Sequence[Any], value: Any) -> None:
    """A field that holds a number gets a number. A path that leads nowhere is passed over."""
    step, *rest = path
    if not isinstance(holder, dict if isinstance(step, str) else list):
        return
    if isinstance(holder, list) and step >= len(holder):
        holder += [] if rest else [value]
    elif rest:
        _put(holder.get(step) if isinstance(holder, dict) else holder[step], rest, value)
    else:
        old: Any = holder.get(step) if isinstance(holder, dict) else holder[step]
        is_number = type(old) in (int, float) and str(value).isdecimal()
        holder[step] = type(old)(value) if is_number else value
