"""Where the meta-learner's gain comes from: its simulator, its training, or the game's levels.

    python launch/meta_ablation.py --out runs/meta_ablation

About an hour, most of it on one core.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import cells
import common
import numpy as np
import rich_starts

from fastflex_jax import bundled
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.domains.blocks.corpus import Corpus
from fastflex_jax.evaluation import adaptation, outcomes, statistics
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.learners.in_context import simulators
from fastflex_jax.learners.in_context.method import MetaMethod
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import Settings
from fastflex_jax.sessions.invented_words import replace_words
from fastflex_jax.sessions.turns import Session
from fastflex_jax.training.loop import Hooks, Schedule, Trained
from fastflex_jax.training.recipes import Recipe

# Each row, and the one from which it differs in one thing.
ROWS = {
    "grammar": ("seq2conv and Algorithm 1, pre-trained on the grammar", None),
    "pooled": ("the same, pre-trained on the simulator", "grammar"),
    "maml": ("the same, then meta-trained through rollouts", "pooled"),
    "meta": ("the bundled meta-learner", "maml"),
    "brief": ("the meta-learner, trained briefly", "meta"),
    "no levels": ("the same, without the game's levels", "brief"),
}
_REGIME = Regime("all", "encoder")


@dataclasses.dataclass(frozen=True)
class Size:
    """`settings` are Algorithm 1's. The first is `adapt`'s default, which the first row takes."""

    pooled: rich_starts.Pooled
    maml: rich_starts.MetaTrained
    brief: Recipe
    settings: tuple[Settings, ...]
    width: int = 64
    held_out_size: int = simulators.HELD_OUT


@dataclasses.dataclass(frozen=True)
class _Start:
    """`model` is a fingerprint, which gives each starting model checkpoints of its own."""

    recipe: rich_starts.MetaTrained
    model: str


@dataclasses.dataclass(frozen=True)
class _Brief:
    recipe: Recipe
    levels: bool


def methods_of(context: Context, size: Size, validation: Sequence[Session]) -> dict[str, Method]:
    def tuned(model: BlocksModel) -> Method:
        tried = [EnsembleMethod(model, _REGIME, settings) for settings in size.settings]
        played = adaptation.sweep(tried, validation, context.engine)
        return tried[int(np.argmax(list(map(outcomes.online_accuracy, played))))]

    def meta_train(job: _Start, folder: Path, hooks: Hooks) -> Trained:
        return job.recipe.train(pooled, folder, hooks)

    def train_briefly(job: _Brief, folder: Path, hooks: Hooks) -> Method:
        start = simulators.untrained("blocks", size.width)
        training = simulators.training(start, job.recipe, size.held_out_size, levels=job.levels)
        return MetaMethod(training.model(training.train(folder, hooks).params))

    pooled = context.pretrain([size.pooled])[0].model
    (maml,) = context.train_each(meta_train, [_Start(size.maml, pooled.fingerprint())])
    brief, no_levels = context.train_each(
        train_briefly, [_Brief(size.brief, n) for n in (True, False)]
    )
    return {
        "grammar": EnsembleMethod(context.model_or(None), _REGIME, size.settings[0]),
        "pooled": tuned(pooled),
        "maml": tuned(size.pooled.model(maml.params)),
        "meta": MetaMethod(bundled.meta_model()),
        "brief": brief,
        "no levels": no_levels,
    }


def measure(context: Context, size: Size) -> Figures:
    test, validation = (context.sessions("shrdlurn", split) for split in ("test", "validation"))
    scores: dict[str, Sequence[float]] = {}
    rows: Figures = {}
    for name, method in methods_of(context, size, validation).items():

        def accuracies(sessions: Sequence[Session], method: Method = method) -> Sequence[float]:
            return outcomes.accuracies(adaptation.adapt(method, sessions, context.engine))

        scores[name], before = accuracies(test), ROWS[name][1]
        rows[name] = {
            "validation": np.mean(accuracies(validation)),
            "typed": statistics.estimate(scores[name]),
            "change": before and statistics.paired_difference(scores[name], scores[before]),
        }
        if isinstance(method, EnsembleMethod):
            rows[name]["settings"] = method.settings.describe()
        else:
            random = list(map(replace_words, test))
            rows[name]["random"] = statistics.estimate(accuracies(random))
    budgets = {
        "speakers": len(test),
        "pooled_turns": size.pooled.corpus.train_size,
        "maml_sessions": size.maml.schedule.steps * size.maml.schedule.micro_batches,
        "maml_turns": size.maml.turns,
        "brief_steps": size.brief.steps,
        "tried": len(size.settings),
    }
    return cells.rounded({"meta": bundled.meta_model().fingerprint(), **budgets, "rows": rows})


def present(figures: Figures) -> list[Section]:
    method = (
        "Mean online accuracy in percent over the full logs of {speakers} test speakers, with 95% "
        "intervals over speakers, and one seed. Row 2 pools {pooled_turns:,} simulated turns. Row "
        "3 goes on from it with second-order MAML, on {maml_sessions:,} sessions of {maml_turns} "
        "turns. Each of those two took the best of {tried} online settings on validation. Rows 5 "
        "and 6 trained for {brief_steps:,} steps each.".format(**figures)
    )
    rows = [
        [
            ROWS[name][0],
            common.settings_text(row["settings"]) if "settings" in row else "none",
            percent(row["validation"]),
            Estimate(*row["typed"]).text(),
            Estimate(*row["change"]).text("+") if row["change"] else "",
            Estimate(*row["random"]).text() if "random" in row else "not run",
        ]
        for name, row in figures["rows"].items()
    ]
    header = ["", "online steps", "validation", "as typed", "against the row above", "random words"]
    return [Section("One change at a time", [method, Table(header, rows)])]


_SETTINGS = (
    bundled.tuned_settings(_REGIME),
    *(Settings(7, steps, "sgd", 0.01, select="vote", batch_size=2) for steps in (2, 10)),
)
SIZES = {
    "two_cores": Size(
        rich_starts.Pooled(corpus=Corpus(0, 150_000, 4000, 2, 7), schedule=Schedule(6000, 1000)),
        rich_starts.MetaTrained(Schedule(600, 200, micro_batches=4)),
        Recipe(1200, 400, 4, 80, 8e-3),
        _SETTINGS,
    ),
    "paper": Size(
        rich_starts.Pooled(
            common.AUTHORS.architecture, Corpus(0, 10**6, 4000, 2, 7), Schedule(50_000, 2000)
        ),
        rich_starts.MetaTrained(Schedule(10_000, 500, micro_batches=16), turns=48),
        simulators.RECIPES["blocks"],
        _SETTINGS,
    ),
    "tiny": Size(
        rich_starts.Pooled(common.TINY.architecture, common.TINY.corpus, common.TINY.schedule, 8),
        rich_starts.MetaTrained(Schedule(1, 1), turns=2, held_out_size=1),
        Recipe(1, 1, 1, 4, 8e-3),
        (Settings(2, 2, "sgd", 0.01, select="vote"),),
        width=4,
        held_out_size=1,
    ),
}
EXPERIMENT = Experiment(
    "launch/meta_ablation.py",
    "Where the meta-learner's gain comes from",
    __doc__,
    SIZES,
    measure,
    present,
    datasets=("shrdlurn",),
    takes_model=True,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
