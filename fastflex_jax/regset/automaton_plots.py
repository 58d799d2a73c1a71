"""The automaton that a network builds for a regex, drawn beside the true minimal DFA."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch

from fastflex_jax.evaluation import plots
from fastflex_jax.evaluation.page import Plot, Section
from fastflex_jax.regset import attributes, automaton_recipe, empty_string, metrics
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.models.automaton_folders import AutomatonModel

LEGEND = (
    "On the left, the model's automaton, with its epsilon-transitions folded in: a state for "
    "the start, and one after each letter of the regex. On the right, the minimal DFA, without "
    "its dead state. "
    "Double circles accept. Weights under 0.01 are left out, and those under 0.9 are dashed."
)
_FAINTEST, _SOLID = 0.01, 0.9
_MOST_STATES = 10
_RADIUS = 0.2


class Graph(NamedTuple):
    """State 0 is the start. A move is (from, to, letters, weight)."""

    names: Sequence[str]
    accepting: Sequence[float]
    moves: Sequence[tuple[int, int, str, float]]


def built(model: AutomatonModel, regex: str) -> Graph:
    tokens, _ = automaton_recipe.tokens_of(model, regex)
    regex = empty_string.with_one_sign(regex).replace(empty_string.SIGN, " ")  # It reads no letter.
    padded = np.pad(tokens, (0, len(tokens) % 2))
    weights: Any = model.module.apply({"params": model.params}, padded)
    reads, reach = np.asarray(weights.reads, float), np.asarray(weights.reach, float)
    letters = {c: token for c, token in zip(regex, tokens[1:], strict=False) if c.isalnum()}
    readers = [place for place, c in enumerate(regex, start=1) if c.isalnum()]
    origins = [0, *(place + 1 for place in readers)]
    moves = [
        (source, target, letter, round(weight, 3))
        for source, origin in enumerate(origins)
        for target, place in enumerate(readers, start=1)
        for letter, token in letters.items()
        if (weight := float(reach[origin, place] * reads[token, place])) >= _FAINTEST
    ]
    names = ["", *(f"{regex[place - 1]}{n}" for n, place in enumerate(readers, start=1))]
    return Graph(names, reach[origins, len(tokens) - 1].round(3).tolist(), moves)


def minimal(regex: str) -> Graph:
    language = attributes.of_regex(regex).language
    labels = collections.defaultdict(list)
    for source, row in enumerate(language.moves):
        for letter, target in zip(language.letters, row, strict=True):
            if target != language.dead:
                labels[source, target].append(letter)
    states = range(language.dead)
    moves = [(*pair, ",".join(letters), 1.0) for pair, letters in labels.items()]
    return Graph([str(n) for n in states], [float(n in language.accepting) for n in states], moves)


def beside_its_dfa(name: str, regex: str, ours: Graph) -> Plot:
    true = minimal(regex)
    gap = len(ours.names) + 0.7
    end = gap + len(true.names)
    reach = 1 + 0.13 * max(len(ours.names), len(true.names))

    def draw(axes: Axes) -> None:
        for left, graph, title in ((0, ours, f"built for {regex}"), (gap, true, "minimal DFA")):
            _draw(axes, graph, left)
            axes.text(left + (len(graph.names) - 1) / 2, reach, title, ha="center", va="top")
        axes.set(xlim=(-0.7, end - 0.4), ylim=(0.3 - reach, reach), aspect="equal")
        axes.set_axis_off()

    scale = min(0.9, 10 / end)
    return plots.plot(name, draw, width=scale * end, height=scale * (2 * reach - 0.2))


def sections(model: object, examples: Sequence[Example], outputs: Sequence[str]) -> list[Section]:
    """Drawings for the two regexes with the most mistakes. Other kinds of model have none."""
    if not isinstance(model, AutomatonModel):
        return []
    mistakes = collections.Counter[str]()
    for example, right in zip(examples, metrics.are_right(examples, outputs), strict=True):
        mistakes[example.regex] += not right
    small = [
        regex
        for regex in sorted(mistakes, key=lambda regex: (-mistakes[regex], -len(regex)))
        if max(sum(map(str.isalnum, regex)), attributes.of_regex(regex).language.dead)
        < _MOST_STATES
    ]
    drawn = [beside_its_dfa(f"automata for {r}", r, built(model, r)) for r in small[:2]]
    return [Section("What the model builds", [LEGEND, *drawn])] if drawn else []


def _draw(axes: Axes, graph: Graph, left: float) -> None:
    def style(weight: float) -> dict[str, Any]:
        return {"linestyle": "-" if weight >= _SOLID else ":", "linewidth": 0.9, "color": "#1c2128"}

    def arrow(start: tuple, end: tuple, bend: float, weight: float, **ends: Any) -> None:
        shape: Any = {
            "arrowstyle": "-|>",
            "mutation_scale": 9,
            "connectionstyle": f"arc3,rad={bend}",
        }
        axes.add_patch(FancyArrowPatch(start, end, **shape, **ends, **style(weight)))

    circles = []
    for state, (name, accepting) in enumerate(zip(graph.names, graph.accepting, strict=True)):
        circles.append(axes.add_patch(Circle((left + state, 0), _RADIUS, fill=False, **style(1))))
        if accepting >= _FAINTEST:
            axes.add_patch(Circle((left + state, 0), 0.8 * _RADIUS, fill=False, **style(accepting)))
        axes.text(left + state, 0, name, ha="center", va="center", size=7)
    arrow((left - 0.6, 0), (left, 0), 0, 1, patchB=circles[0])
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    for source, target, letters, weight in graph.moves:
        start, end = left + source, left + target
        if source == target:
            arrow((start - 0.1, 0.16), (start + 0.1, 0.16), -2.6, weight, shrinkA=0, shrinkB=0)
            height = 0.52
        else:  # Moves to the right pass above, and those to the left below.
            span = abs(target - source)
            bend = (1.2 / span + 0.26) if span > 1 else 0.7 * (target < source)  # Clear of loops.
            ends = {"patchA": circles[source], "patchB": circles[target]}
            arrow((start, 0), (end, 0), -bend, weight, **ends)
            height = bend * (end - start) / 2
        axes.text(
            (start + end) / 2, height, letters, ha="center", va="center", size=8, bbox=backing
        )
