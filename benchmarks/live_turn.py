"""The time of a meta-learner's live turn, early and late in a session, beside the last release's.

    python benchmarks/live_turn.py --out runs/live_turn

Under 15 minutes on two idle cores. It needs this repository's history, to check that release out.
"""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
import releases

import fastflex_jax as ff
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.reports.page import Section, Table
from fastflex_jax.storage import files

# For each bundled model, its task and its data.
MODELS = {"meta": ("blocks", "shrdlurn"), "strings": ("text", "strings")}
# A longer utterance may double the padding for the rest of the session.
_LONGEST_UTTERANCE = 60


@dataclasses.dataclass(frozen=True)
class Size:
    """
    Attributes:
      release: the commit to compare with. None compares this checkout with itself.
      early, late: the turns around which `timed` turns are timed.
    """

    release: str | None = releases.LAST_RELEASE
    models: tuple[str, ...] = tuple(MODELS)
    early: int = 200
    late: int = 2000
    timed: int = 100
    rounds: int = 3


def measure(context: Context, size: Size) -> Figures:
    starts = [turn - size.timed // 2 for turn in (size.early, size.late)]
    times = {}
    with releases.beside(size.release, context, 0) as bench:
        for model in size.models:
            task, dataset = MODELS[model]
            sessions = ff.read_sessions(context.data[dataset], split="test", task=task)
            turns = (turn for session in sessions for turn in session.turns)
            usual = [turn for turn in turns if len(turn.utterance) <= _LONGEST_UTTERANCE]
            # With this period, the same turns are timed early and late.
            period = itertools.islice(itertools.cycle(usual), size.late - size.early)
            session = itertools.islice(itertools.cycle(period), starts[1] + size.timed)
            files.write_json(path := Path(bench.scratch, "turns.json"), list(session))
            runs = [
                [bench.probe(tree, "live_turns", model, path) for tree in bench.trees]
                for _ in range(size.rounds)
            ]
            spans = [np.array(runs)[..., start : start + size.timed] for start in starts]
            times[model] = np.median(spans, axis=-1).tolist()
    return {**dataclasses.asdict(size), "milliseconds": times}


def present(figures: Figures) -> list[Section]:
    method = (
        "Milliseconds to rank and then learn a turn, on one core. One learner hears the test "
        f"speakers one after another, without their utterances of over {_LONGEST_UTTERANCE} "
        "characters. A round gives the median of {timed} turns, which are the same ones early and "
        "late. Each figure is the median of {rounds} rounds, in which the two sides take turns."
    )
    rows = [
        [
            f"`{model}`, turn {figures[when]:,}",
            f"{before:.1f}",
            f"{now:.1f}",
            f"{now / before:.2f}x",
        ]
        for model, times in figures["milliseconds"].items()
        for when, (before, now) in zip(("early", "late"), np.median(times, axis=1), strict=True)
    ]
    table = Table(["", f"commit {figures['release']}", "now", "ratio"], rows)
    return [Section("A live turn of the meta-learner", [method.format(**figures), table])]


EXPERIMENT = Experiment(
    "benchmarks/live_turn.py",
    "A live turn",
    __doc__,
    {"two_cores": Size(), "paper": Size(), "tiny": Size(None, ("meta",), 2, 4, 2, 1)},
    measure,
    present,
    datasets=("shrdlurn", "strings"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
