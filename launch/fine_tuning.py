"""What the meta-learner gains from training on real people, by cross-validation over speakers.

    python launch/fine_tuning.py --out runs/fine_tuning --share runs/meta_learner

About 30 minutes on one core. Each fold is `fastflex pretrain --start meta --data PATH`.
"""

import dataclasses
from typing import Any

import cells

import fastflex_jax as ff
from fastflex_jax import bundled, catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.errors import StoppedError
from fastflex_jax.evaluation import adaptation, outcomes, statistics
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.learners.in_context.method import MetaMethod
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import runs


@dataclasses.dataclass(frozen=True)
class Size:
    """`options` are given to `pretrain`, in place of its defaults."""

    folds: int = 4
    options: tuple[tuple[str, Any], ...] = ()


def measure(context: Context, size: Size) -> Figures:
    def heed_stop(_: object) -> None:
        if context.engine.stop.is_set():
            raise StoppedError("stopped at the last validation")

    def accuracies(model: Any, sessions: list[Session]) -> list[float]:
        return outcomes.accuracies(adaptation.adapt(MetaMethod(model), sessions, context.engine))

    start, speakers = context.model or bundled.meta_model(), context.sessions("shrdlurn", "test")
    validation = context.sessions("shrdlurn", "validation")
    scores: dict[str, tuple[list[float], list[float]]] = {}
    steps = []
    for fold in range(size.folds):
        others = [each for n, each in enumerate(speakers) if n % size.folds != fold]
        where: Any = {"folder": context.progress / f"fold {fold}", "callback": heed_stop}
        tuned = ff.pretrain(start, data=[*others, *validation], **where, **dict(size.options))
        steps.append(runs.read_results(where["folder"])["best_step"])
        typed = speakers[fold :: size.folds]
        ways = {"as typed": typed, "random words": list(map(ff.replace_words, typed))}
        for way, sessions in ways.items():
            for found, model in zip(scores.setdefault(way, ([], [])), (start, tuned), strict=True):
                found += accuracies(model, list(sessions))
    rows = {
        way: [*map(statistics.estimate, both), statistics.paired_difference(*both[::-1])]
        for way, both in scores.items()
    }
    return cells.rounded(
        {"meta": start.fingerprint(), "speakers": len(speakers), "steps": steps, "rows": rows}
    )


def present(figures: Figures) -> list[Section]:
    method = (
        f"Mean online accuracy in percent over {figures['speakers']} speakers, with 95% intervals. "
        f"Each is scored by one of {len(figures['steps'])} models, which never saw them. "
        f"The steps kept were {', '.join(map(str, figures['steps']))}."
    )
    rows = [
        [way, Estimate(*before).text(), Estimate(*after).text(), Estimate(*gain).text("+")]
        for way, (before, after, gain) in figures["rows"].items()
    ]
    header = ["", "bundled", "trained on other people", "paired gain"]
    return [Section("Training on real people", [method, Table(header, rows)])]


EXPERIMENT = Experiment(
    "launch/fine_tuning.py",
    "Fine-tuning on real people",
    __doc__,
    {
        "two_cores": Size(),
        "paper": Size(),
        "tiny": Size(2, (("steps", 1), ("batch_size", 1), ("turns", 4))),
    },
    measure,
    present,
    datasets=("shrdlurn",),
    takes_model=True,
    load_model=catalog.load_model,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
