"""The time of a meta-learner's live turn, early and late in a session, beside the last release's.

    python benchmarks/live_turn.py --out runs/live_turn

Under 15 minutes on two idle cores. It needs this repository's history, to check that release out.
"""

import contextlib
import dataclasses
import itertools

import numpy as np
import releases
from rounds import spread

import fastflex_jax as ff
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table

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
    times = {}
    with releases.beside(size.release, context, 0) as bench:
        for model in size.models:
            task, dataset = MODELS[model]
            sessions = ff.read_sessions(context.data[dataset], split="test", task=task)
            turns = (turn for session in sessions for turn in session.turns)
            usual = [turn for turn in turns if len(turn.utterance) <= _LONGEST_UTTERANCE]
            # With this period, the same turns are timed early and late.
            period = itertools.islice(itertools.cycle(usual), size.late - size.early)
            session = list(itertools.islice(itertools.cycle(period), size.late + size.timed))
            rounds = [one_round(bench, model, session, size) for _ in range(size.rounds)]
            times[model] = np.stack(rounds, axis=1).tolist()
    return {**dataclasses.asdict(size), "milliseconds": times}


def one_round(bench: releases.Bench, model: str, session: list[ff.Turn], size: Size) -> np.ndarray:
    """Median milliseconds, early and late, for each tree.

    A machine's speed wanders, so four learners stand ready and are given each turn in rotation.
    """
    starts = [turn - size.timed // 2 for turn in (size.early, size.late)]
    with contextlib.ExitStack() as stack:
        learners = []
        for start, tree in itertools.product(starts, bench.trees):
            learners.append(stack.enter_context(bench.serving(tree, "live_turns", model)))
            learners[-1](session[:start])
        timed = session[starts[0] :][: size.timed]
        times = [[learner([turn]) for learner in learners] for turn in timed]
    return np.median(times, axis=0).reshape(2, 2)


def present(figures: Figures) -> list[Section]:
    method = (
        "Milliseconds to rank and then learn a turn, on one core. A learner hears the test "
        f"speakers one after another, without their utterances of over {_LONGEST_UTTERANCE} "
        "characters. In a round, a model's four learners take the same {timed} turns in rotation, "
        "and each gives its median. Each figure is the median of {rounds} rounds, with the range "
        "in brackets."
    )
    rows = []
    for model, (early, late) in figures["milliseconds"].items():
        by_turn = {f"turn {figures['early']:,}": early, f"turn {figures['late']:,}": late}
        for name, rounds in by_turn.items():
            before, now = np.transpose(rounds)
            cells = (f"{np.median(each):.1f}" for each in (before, now))
            rows.append([f"`{model}`, {name}", *cells, spread(now / before)])
        rows.append([f"`{model}`, late against early", *map(spread, np.divide(late, early).T), ""])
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
