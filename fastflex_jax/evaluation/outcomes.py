"""What a learner predicted in a session, the figures that follow, and `predictions.jsonl`."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastflex_jax.domains.json import states as json_states
from fastflex_jax.engine.learners import Prediction
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation import confidence
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Guess, Session, State
from fastflex_jax.sessions.utterances import split_words
from fastflex_jax.storage import tables

# What a turn's utterance is to a learner that has heard the session so far.
FAMILIARITIES = ("repeated", "new, of heard words", "with a new word")
_POSITIONS = 20


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A session, and the prediction made before each of its targets was seen.

    Attributes:
      guesses: for a learner that ranks states, its first few at each turn.
      details: for each turn, what else the learner reported, such as its confidence.
    """

    session: Session
    predictions: tuple[State | None, ...]
    guesses: tuple[tuple[Guess, ...], ...] | None = None
    details: tuple[Mapping[str, Any], ...] | None = dataclasses.field(default=None, compare=False)

    @classmethod
    def of(cls, session: Session, predictions: Sequence[Prediction]) -> "Outcome":
        """From predictions that have been through JSON, which turns tuples into lists."""
        like = session.turns[0].state
        guesses = tuple(
            tuple(
                Guess(stored_state(state, like), chance)
                for state, chance in prediction.guesses or ()
            )
            for prediction in predictions
        )
        states = tuple(stored_state(prediction.output, like) for prediction in predictions)
        details = tuple(prediction.details or {} for prediction in predictions)
        return cls(session, states, guesses if any(guesses) else None, details)

    def records(self) -> list[dict[str, Any]]:
        """A dict for each turn, as in `predictions.jsonl`. `pandas.DataFrame` takes the list."""
        records, positions = [], self.session.positions()
        for n, (turn, predicted) in enumerate(
            zip(self.session.turns, self.predictions, strict=True)
        ):
            ranked = self.guesses and [guess._asdict() for guess in self.guesses[n]]
            records.append(
                {
                    "session": self.session.name,
                    "turn": len(self.session.studied or ()) + n + 1,
                    **({"position": positions[n]} if self.session.conversations else {}),
                    "utterance": turn.utterance,
                    "state": turn.state,
                    "target": turn.target,
                    "predicted": predicted,
                    "correct": predicted == turn.target,
                    **({"candidates": ranked} if ranked else {}),
                    **(self.details[n] if self.details else {}),
                }
            )
        return records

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
            raise InputError("only a learner that ranks its guesses has a top-5 accuracy")
        pairs = zip(self.session.turns, self.guesses, strict=True)
        return float(np.mean([turn.target in dict(ranked) for turn, ranked in pairs]))

    @property
    def repeated(self) -> list[bool]:
        """For each turn, whether the speaker had said the same words before."""
        return [kind == FAMILIARITIES[0] for kind in self._familiarities()]

    def _familiarities(self) -> Iterator[str]:
        """One of `FAMILIARITIES` for each turn. After any that were studied, none is heard."""
        studied, utterances, words = self.session.studied, set(), set[str]()
        for number, turn in enumerate((*(studied or ()), *self.session.turns)):
            said = tuple(split_words(turn.utterance))
            if number >= len(studied or ()):
                yield FAMILIARITIES[0 if said in utterances else 1 if words >= set(said) else 2]
            if studied is None or number < len(studied):
                utterances.add(said)
                words.update(said)


def accuracies(outcomes: Sequence[Outcome]) -> list[float]:
    return [outcome.accuracy for outcome in outcomes]


def online_accuracy(outcomes: Sequence[Outcome]) -> float:
    """The mean over sessions, so that each speaker counts once."""
    return float(np.mean(accuracies(outcomes)))


def accuracy_by_turn(outcomes: Sequence[Outcome]) -> list[float]:
    return mean_by_turn([outcome.correct for outcome in outcomes])


def mean_by_turn(sessions: Sequence[Sequence[float]]) -> list[float]:
    """The mean at each turn that at least a quarter of the sessions reach."""
    columns = itertools.zip_longest(*sessions)
    reached = ([score for score in column if score is not None] for column in columns)
    return [float(np.mean(scores)) for scores in reached if 4 * len(scores) >= len(sessions)]


def accuracy_by_novelty(outcomes: Sequence[Outcome]) -> dict[str, dict[str, Any]]:
    """Accuracy over all turns whose utterance is new to its session, and over the others."""
    correct = np.concatenate([outcome.correct for outcome in outcomes])
    repeated = np.concatenate([outcome.repeated for outcome in outcomes])
    return {"new": _part(correct[~repeated]), "repeated": _part(correct[repeated])}


def accuracy_by_position(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """At the first turn of a conversation, at the second, and so on."""
    correct = np.concatenate([outcome.correct for outcome in outcomes])
    positions = np.concatenate([outcome.session.positions() for outcome in outcomes])
    return [_part(correct[positions == n]) for n in range(1, min(positions.max(), _POSITIONS) + 1)]


def accuracy_by_familiarity(outcomes: Sequence[Outcome]) -> dict[str, dict[str, Any]]:
    correct = np.concatenate([outcome.correct for outcome in outcomes])
    kinds = np.array([kind for outcome in outcomes for kind in outcome._familiarities()])
    return {kind: _part(correct[kinds == kind]) for kind in FAMILIARITIES}


def confidences(outcomes: Sequence[Outcome]) -> tuple[list[float], list[bool]] | None:
    """Each turn's confidence, and whether it was right, if the learner gave one at every turn."""
    given = [turn.get("confidence") for each in outcomes for turn in each.details or [{}]]
    correct = [is_right for outcome in outcomes for is_right in outcome.correct]
    return None if None in given else (given, correct)  # type: ignore[return-value]


def _part(correct: np.ndarray) -> dict[str, Any]:
    return {"turns": len(correct), "accuracy": float(correct.mean()) if len(correct) else None}


def _confidence_figures(outcomes: Sequence[Outcome]) -> dict[str, float]:
    if not (sure := confidences(outcomes)):
        return {}
    is_wrong_change = [
        predicted not in (None, turn.target, details.get("given_state", turn.state))
        for each in outcomes
        for turn, predicted, details in zip(
            each.session.turns, each.predictions, each.details or (), strict=True
        )
    ]
    return {
        "calibration_error": confidence.reliability(*sure).calibration_error,
        "coverage_at_95": confidence.coverage(*sure, 0.95),
        "wrong_and_sure_share": float(np.mean(np.greater_equal(sure[0], 0.8) & is_wrong_change)),
    }


def figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    later = [np.mean(outcome.correct[len(outcome.correct) // 2 :]) for outcome in outcomes]
    ranked = [outcome.top_5_accuracy for outcome in outcomes if outcome.guesses]
    correct = np.concatenate([outcome.correct for outcome in outcomes])
    changes = np.array([t.state != t.target for each in outcomes for t in each.session.turns])
    listed = [turn.get("expressible") for each in outcomes for turn in each.details or [{}]]
    return {
        "online_accuracy": online_accuracy(outcomes),
        **({"top_5_accuracy": float(np.mean(ranked))} if ranked else {}),
        "second_half_accuracy": float(np.mean(later)),
        "first_ten_accuracy": float(np.mean([np.mean(each.correct[:10]) for each in outcomes])),
        "changing_accuracy": _part(correct[changes])["accuracy"],
        "turns": len(correct),
        "invalid_outputs": sum(outcome.predictions.count(None) for outcome in outcomes),
        "by_novelty": accuracy_by_novelty(outcomes),
        "by_familiarity": accuracy_by_familiarity(outcomes),
        **_confidence_figures(outcomes),
        **(
            {"by_position": accuracy_by_position(outcomes)}
            if any(o.session.conversations for o in outcomes)
            else {}
        ),
        **(
            {"inexpressible_share": listed.count(False) / len(listed)} if None not in listed else {}
        ),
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
    return (record for outcome in outcomes for record in outcome.records())


def read_outcomes(domains: Sequence[Domain], path: Path) -> list[list[Outcome]]:
    """Those that a `predictions.jsonl` holds, for each of its runs. Only a sweep has several."""
    runs: dict[Any, dict[str, list[Any]]] = collections.defaultdict(dict)
    fields = ("session", "state", "utterance", "target", "predicted")
    widest = max(
        (each.schema for each in domains), key=lambda each: (each.max_nesting, each.max_characters)
    )
    for line, row in tables.read_records(
        path,
        dataclasses.replace(
            widest,
            layouts=(fields,),
            max_characters=8 * widest.max_characters,
            max_nesting=widest.max_nesting + 2,
        ),
    ):
        try:
            if row is None:
                raise InputError("not a prediction")
            name, *turn, predicted = (row[field] for field in fields)
            parsed = domains[row.get("run", 0)].parse_turn(*turn)
            pair = parsed, stored_state(predicted, parsed.state)
            runs[row.get("run")].setdefault(str(name), []).append(pair)
        except (InputError, IndexError, TypeError) as error:
            raise InputError(f"{path}:{line}: {error}") from None
    columns = (
        {name: tuple(zip(*p, strict=True)) for name, p in run.items()} for run in runs.values()
    )
    return [
        [Outcome(Session(name, turns), states) for name, (turns, states) in run.items()]
        for run in columns
    ]


def stored_state(stored: Any, like: State) -> State:
    """A state that has been through JSON, in the form of `like`."""
    if stored is not None and isinstance(like, dict | list):
        return json_states.parse_state(stored)
    return stored if isinstance(stored, str | None) else tuple(map(tuple, stored))
