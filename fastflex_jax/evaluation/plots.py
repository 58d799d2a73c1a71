"""The few kinds of plot that reports use, as SVG."""

from __future__ import annotations

import collections
import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fastflex_jax.evaluation.page import Plot
from fastflex_jax.evaluation.statistics import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, safe for colour-blind readers. Further series repeat them with a pattern.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_DASHES, _HATCHES = ("-", "--", ":", "-."), ("", "////", "....", "xxxx")
_STYLE = {
    "axes.prop_cycle": f"cycler(color={_COLOURS})",
    "hatch.color": "white",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fastflex",
    "text.parse_math": False,  # Names come from users, and may hold dollar signs.
}
_NOT_IN_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_ACCURACY = "accuracy (%)"


def curves(
    name: str,
    series: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    x_label: str,
    y_label: str = _ACCURACY,
    bands: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None,
) -> Plot:
    """Accuracies, given as fractions, against steps or turns. A band is a low and a high curve."""
    is_crowded = len(series) > 4

    def draw(axes: Axes) -> None:
        lines = []
        for number, (label, (x, y)) in enumerate(series.items()):
            dashes = _DASHES[number // len(_COLOURS) % len(_DASHES)]
            marker = "o" if len(x) < 20 else None
            lines += axes.plot(x, 100 * np.array(y), ls=dashes, marker=marker, ms=4, clip_on=False)
            if band := (bands or {}).get(label):
                low, high = 100 * np.clip(np.array(band), 0, 1)
                axes.fill_between(x, low, high, color=lines[-1].get_color(), alpha=0.18, lw=0)
        axes.set(xlabel=x_label, ylabel=y_label, ylim=(0, 100), xlim=(0, None))
        if is_crowded:
            labels = short_labels(series, 48)
            axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1), handlelength=3.5)
        elif len(series) > 1:
            axes.legend(lines, short_labels(series, 48))

    return plot(name, draw, 10 if is_crowded else 7, max(3.2, 0.6 + 0.23 * len(series)))


def intervals(name: str, labels: Sequence[str], estimates: Sequence[Estimate]) -> Plot:
    """A dot for each mean, and a line for its interval."""

    def draw(axes: Axes) -> None:
        mean, low, high = 100 * np.array(estimates, float).T
        rows = np.arange(len(labels))
        axes.errorbar(mean, rows, xerr=np.abs([mean - low, high - mean]), fmt="o", clip_on=False)
        axes.set_yticks(rows, short_labels(labels, 56))
        axes.set(xlabel=f"{name} (%)", ylim=(len(labels) - 0.5, -0.5))
        axes.grid(axis="x", color="#e5e5e5")

    return plot(name, draw, width=8, height=1 + 0.26 * len(labels))


def bars(name: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> Plot:
    """Accuracies, given as fractions, with one group of bars for each label."""

    def draw(axes: Axes) -> None:
        thickness, rows = 0.8 / len(series), np.arange(len(labels))
        groups = [
            axes.barh(rows + (index + 0.5) * thickness - 0.4, 100 * np.array(values), thickness)
            for index, values in enumerate(series.values())
        ]
        axes.set_yticks(rows, short_labels(labels))
        axes.set(xlabel=_ACCURACY, xlim=(0, 100), ylim=(len(labels) - 0.5, -0.5))
        if len(series) > 1:
            axes.legend(groups, short_labels(series))

    return plot(name, draw, height=1 + 0.22 * len(labels) * len(series))


def columns(
    name: str, labels: Sequence[str], series: Mapping[str, Mapping[str, Estimate]], metric: str
) -> Plot:
    """Upright bars with their intervals. A series may lack some of the labels."""

    def draw(axes: Axes) -> None:
        width, groups = 0.8 / len(series), []
        for index, values in enumerate(series.values()):
            places = np.array([labels.index(label) for label in values]) + (index + 0.5) * width
            mean, low, high = 100 * np.array(list(values.values()), float).T
            errors = np.abs([mean - low, high - mean])
            hatch = _HATCHES[index // len(_COLOURS) % len(_HATCHES)]
            groups.append(
                axes.bar(places - 0.4, mean, width, yerr=errors, error_kw={"lw": 0.8}, hatch=hatch)
            )
        slanted = {"rotation": 45, "ha": "right"} if len("".join(labels)) > 50 else {}
        axes.set_xticks(range(len(labels)), labels, **slanted)  # type: ignore[arg-type]
        axes.set(xlabel=name, ylabel=f"{metric} (%)", ylim=(0, 100))
        if len(series) > 1:
            axes.legend(groups, list(series), loc="upper left", bbox_to_anchor=(1, 1))

    return plot(
        name,
        draw,
        width=min(3 + 0.5 * len(labels), 7) + 2 * (len(series) > 1) + 2 * (len(series) > 4),
        height=max(2.8, 0.6 + 0.23 * len(series)),
    )


def histogram(name: str, accuracies: Sequence[float], y_label: str) -> Plot:
    def draw(axes: Axes) -> None:
        axes.hist(100 * np.array(accuracies), bins=20, range=(0, 100), edgecolor="white")
        axes.set(xlabel=_ACCURACY, ylabel=y_label, xlim=(0, 100))

    return plot(name, draw)


def scatter(name: str, x: Sequence[float], y: Sequence[float], x_label: str, y_label: str) -> Plot:
    """One accuracy against another, with the line on which they are equal."""

    across, up = short_labels([x_label, y_label], 48)

    def draw(axes: Axes) -> None:
        axes.axline((0, 0), slope=1, color="#999999", linewidth=1)
        axes.scatter(100 * np.array(x), 100 * np.array(y), s=18, alpha=0.8, clip_on=False)
        axes.set(xlabel=across, ylabel=up, xlim=(0, 100), ylim=(0, 100), aspect="equal")

    return plot(name, draw, width=4.4, height=4.4)


def similarities(
    name: str, rows: Sequence[str], columns: Sequence[str], values: Sequence[Sequence[float]]
) -> Plot:
    def draw(axes: Axes) -> None:
        limit = float(np.abs(values).max())
        axes.pcolormesh(np.array(values), cmap="RdBu_r", vmin=-1.4 * limit, vmax=1.4 * limit)
        axes.set_xticks(
            np.arange(len(columns)) + 0.5, short_labels(columns), rotation=45, ha="right"
        )
        axes.set_yticks(np.arange(len(rows)) + 0.5, short_labels(rows))
        axes.invert_yaxis()
        for (row, column), value in np.ndenumerate(values):
            axes.text(column + 0.5, row + 0.5, f"{value:.2f}", ha="center", va="center", size=7)

    return plot(name, draw, width=9, height=1.2 + 0.4 * len(rows))


def short_labels(names: Iterable[str], limit: int = 32) -> list[str]:
    """Labels that XML can hold, that fit a plot, and that still differ from one another.

    >>> short_labels(["speaker_from_the_pilot_1", "speaker_from_the_pilot_2", "a\\x01"], 12)
    ['speak…ilot_1', 'speak…ilot_2', 'a�']
    """
    names = [_NOT_IN_XML.sub("\ufffd", name) for name in names]
    head = (limit - 1) // 2
    labels = [n if len(n) <= limit else f"{n[:head]}…{n[head + 1 - limit :]}" for n in names]
    uses = collections.Counter(labels)
    return [f"{label} ({n})" if uses[label] > 1 else label for n, label in enumerate(labels, 1)]


def plot(name: str, draw: Callable[[Axes], None], width: float = 7, height: float = 3.2) -> Plot:
    import matplotlib as mpl  # It is slow to import, and a live learner has no use for it.
    from matplotlib.figure import Figure

    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # The browser draws text.
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.subplots())
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return Plot(name, svg.getvalue())
