"""Turns as the rows of a report's table."""

from collections.abc import Iterable, Mapping
from typing import Any

from fastflex_jax.evaluation.page import Table
from fastflex_jax.sessions.domains import Domain


def draw_turns(
    domain: Domain, turns: Iterable[Mapping[str, Any]], fold: str | None = None
) -> Table:
    """Draws rows of `predictions.jsonl`."""
    rows = [
        [
            turn["session"],
            turn["turn"],
            turn["utterance"],
            domain.draw(turn.get("given_state", turn["state"]), None),
            *(domain.draw(turn[name], turn["state"]) for name in ("predicted", "target")),
            "right" if turn["correct"] else "wrong",
            _notes(turn),
        ]
        for turn in turns
    ]
    return Table(
        ["session", "turn", "utterance", "before", "predicted", "wanted", "", ""], rows, fold
    )


def _notes(turn: Mapping[str, Any]) -> str:
    notes = [] if turn.get("confidence") is None else [f"{turn['confidence']:.0%} sure"]
    if len(right := turn.get("copy_correct", ())) > 1:
        weights = [weight or 0 for weight in turn["copy_weights"]]
        notes.append(f"{sum(right)} of {len(right)} copies right")
        notes += [f"chose copy {weights.index(1) + 1}"] if 1 in weights else []
    return "; ".join([*notes, *([f"wrote {turn['output']!r}"] if "output" in turn else [])])
