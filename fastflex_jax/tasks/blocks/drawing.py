"""States and turns drawn as blocks."""

from collections.abc import Iterable, Mapping
from typing import Any

from markupsafe import Markup

from fastflex_jax.reports.page import Table
from fastflex_jax.tasks.blocks.world import COLOURS, State

_SIDE = 18
# A fill, and an ink for the colour's initial, which tells blocks apart without their colour.
_PAINTS = (("#5fd4e8", "#000"), ("#7a4a21", "#fff"), ("#d7263d", "#fff"), ("#ffa630", "#000"))


def draw_state(state: State | None) -> Markup:
    if state is None:
        return Markup("<em>no valid state</em>")
    floor = _SIDE * max(1, *map(len, state))
    shapes = []
    for index, pile in enumerate(state):
        x = index * (_SIDE + 2)
        shapes.append(f'<path d="M{x} {floor + 1}h{_SIDE}" stroke="#888" stroke-width="2"/>')
        for level, colour in enumerate(pile, start=1):
            y, (fill, ink) = floor - level * _SIDE, _PAINTS[colour]
            shapes.append(
                f'<rect x="{x}" y="{y}" width="{_SIDE}" height="{_SIDE - 1}" fill="{fill}"/>'
                f'<text x="{x + _SIDE / 2}" y="{y + 13}" fill="{ink}">{COLOURS[colour][0]}</text>'
            )
    label = "; ".join(" ".join(COLOURS[colour] for colour in pile) or "empty" for pile in state)
    return Markup(
        f'<svg role="img" aria-label="{label}" width="{len(state) * (_SIDE + 2)}" '
        f'height="{floor + 2}" font-size="12" text-anchor="middle">{"".join(shapes)}</svg>'
    )


def draw_turns(turns: Iterable[Mapping[str, Any]], fold: str | None = None) -> Table:
    """Draws rows of `predictions.jsonl`."""
    rows = [
        [
            turn["session"],
            turn["turn"],
            turn["utterance"],
            *(draw_state(turn[name]) for name in ("state", "predicted", "target")),
            "right" if turn["correct"] else "wrong",
        ]
        for turn in turns
    ]
    return Table(["session", "turn", "utterance", "before", "predicted", "wanted", ""], rows, fold)
