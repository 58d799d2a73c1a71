"""What a learner predicted in a session, the figures that follow, and `predictions.jsonl`."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastflex_jax.errors import InputError
from fastflex_jax.online.learners import Prediction
from fastflex_jax.storage import tables
from fastflex_jax.storage.schemas import Schema
from fastflex_jax.tasks.blocks import encoding
from fastflex_jax.tasks.blocks.readers import turns as parsing
from fastflex_jax.tasks.blocks.world import Guess, Session, State


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A session, and the prediction made before each of its targets was seen.

    Attributes:
      guesses: for a learner that ranks states, its first few at each turn.
    """

    session: Session
    predictions: tuple[State | None, ...]
    guesses: tuple[tuple[Guess, ...], ...] | None = None

    @classmethod
    def of(cls, session: Session, predictions: Sequence[Prediction]) -> "Outcome":
        """From predictions that have been through JSON, which turns tuples into lists."""
        guesses = tuple(
            tuple(Guess(_state(state), chance) for state, chance in prediction.guesses or ())
            for prediction in predictions
        )
        states = tuple(_state(prediction.output) for prediction in predictions)
        return cls(session, states, guesses if any(guesses) else None)

    @property
    def correct(self) -> list[bool]:
        pairs = zip(self.session.turns, self.predictions, strict=True)
        return [turn.target == predicted for turn, predicted in pairs]

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.correct))

    @property
    def top_5_accuracy(self) -> float:
        if self.guesses is None:
            raise InputError("only the prior learner's outcomes have a top-5 accuracy")
        pairs = zip(self.session.turns, self.guesses, strict=True)
        return float(np.mean([turn.target in dict(ranked) for turn, ranked in pairs]))

    @property
    def repeated(self) -> list[bool]:
        """For each turn, whether the speaker had said the same words before."""
        said = [tuple(encoding.split_words(turn.utterance)) for turn in self.session.turns]
        first: dict[tuple[str, ...], int] = {}
        return [first.setdefault(words, index) < index for index, words in enumerate(said)]


def accuracies(outcomes: Sequence[Outcome]) -> list[float]:
    return [outcome.accuracy for outcome in outcomes]


def online_accuracy(outcomes: Sequence[Outcome]) -> float:
    """The mean over sessions, so that each speaker counts once."""
    return float(np.mean(accuracies(outcomes)))


def accuracy_by_turn(outcomes: Sequence[Outcome]) -> list[float]:
    """The mean at each turn that at least a quarter of the sessions reach."""
    columns = itertools.zip_longest(*(outcome.correct for outcome in outcomes))
    reached = ([right for right in column if right is not None] for column in columns)
    return [float(np.mean(rights)) for rights in reached if 4 * len(rights) >= len(outcomes)]


def accuracy_by_novelty(outcomes: Sequence[Outcome]) -> dict[str, dict[str, Any]]:
    """Accuracy over all turns whose utterance is new to its session, and over the others."""
    correct = np.concatenate([outcome.correct for outcome in outcomes])
    repeated = np.concatenate([outcome.repeated for outcome in outcomes])
    return {
        name: {"turns": len(part), "accuracy": float(part.mean()) if len(part) else None}
        for name, part in (("new", correct[~repeated]), ("repeated", correct[repeated]))
    }


def figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    later = [np.mean(outcome.correct[len(outcome.correct) // 2 :]) for outcome in outcomes]
    ranked = [outcome.top_5_accuracy for outcome in outcomes if outcome.guesses]
    return {
        "online_accuracy": online_accuracy(outcomes),
        **({"top_5_accuracy": float(np.mean(ranked))} if ranked else {}),
        "second_half_accuracy": float(np.mean(later)),
        "turns": sum(len(outcome.predictions) for outcome in outcomes),
        "invalid_outputs": sum(outcome.predictions.count(None) for outcome in outcomes),
        "by_novelty": accuracy_by_novelty(outcomes),
        "sessions": {
            outcome.session.name: {
                "turns": len(outcome.predictions),
                "accuracy": outcome.accuracy,
                "live_parser_accuracy": outcome.session.live_accuracy(),
            }
            for outcome in outcomes
        },
        "skipped": [note for outcome in outcomes for note in outcome.session.skipped],
    }


def prediction_rows(outcomes: Sequence[Outcome]) -> Iterator[dict[str, Any]]:
    for outcome in outcomes:
        pairs = zip(outcome.session.turns, outcome.predictions, strict=True)
        for number, (turn, predicted) in enumerate(pairs, start=1):
            ranked = outcome.guesses and [guess._asdict() for guess in outcome.guesses[number - 1]]
            yield {
                "session": outcome.session.name,
                "turn": number,
                "utterance": turn.utterance,
                "state": turn.state,
                "target": turn.target,
                "predicted": predicted,
                "correct": predicted == turn.target,
                **({"candidates": ranked} if ranked else {}),
            }


def read_outcomes(path: Path) -> list[Outcome]:
    """The outcomes that a `predictions.jsonl` holds."""
    rows: dict[str, list[Any]] = {}
    fields = ("session", "state", "utterance", "target", "predicted")
    for line, row in tables.read_records(path, Schema((fields,))):
        try:
            if row is None:
                raise InputError("not a prediction")
            name, *turn, predicted = (row[field] for field in fields)
            state = _state(predicted)
            rows.setdefault(str(name), []).append((parsing.parse_turn(*turn), state))
        except (InputError, TypeError) as error:
            raise InputError(f"{path}:{line}: {error}") from None
    return [
        Outcome(Session(name, tuple(turn for turn, _ in pairs)), tuple(state for _, state in pairs))
        for name, pairs in rows.items()
    ]


def _state(piles: Any) -> Any:
    return None if piles is None else tuple(map(tuple, piles))
