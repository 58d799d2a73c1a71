"""What the launch scripts share: pre-training recipes, and the search for online settings."""

import dataclasses
from collections.abc import Sequence

from fastflex_jax import bundled
from fastflex_jax.cli.experiments import Context, Figures
from fastflex_jax.domains.blocks.corpus import Corpus
from fastflex_jax.evaluation import outcomes
from fastflex_jax.evaluation.page import Table, percent
from fastflex_jax.learners.ensemble import tuning
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.learners.ensemble.pretraining import Pretraining
from fastflex_jax.models.encoder_decoder import Architecture
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import Settings
from fastflex_jax.sessions.turns import Session
from fastflex_jax.training.loop import Schedule

# The game has 2 to 7 piles. With always 6, a model cannot tell "rightmost" from "6th".
BUNDLED = Pretraining(corpus=Corpus(min_piles=2, max_piles=7), schedule=Schedule(8000, 500))
AUTHORS = dataclasses.replace(
    BUNDLED,
    architecture=Architecture(width=256, lstm_layers=2, conv_layers=5, dropout=0.5),
    schedule=Schedule(20_000, 500),
    learning_rate=1e-3,
)
TINY = Pretraining(
    Architecture(width=8, conv_layers=1), Corpus(train_size=64, held_out_size=16), Schedule(4, 4), 8
)


@dataclasses.dataclass(frozen=True)
class Size:
    """
    Attributes:
      pretraining: the model to train first. None takes the bundled one.
      exhaustive: try every combination of the grid, not one setting at a time.
      seeds: for the experiments that repeat a run. The others use the first.
    """

    pretraining: Pretraining | None = None
    grid: tuning.Grid = dataclasses.field(default_factory=tuning.Grid)
    exhaustive: bool = False
    copies: int = 7
    seeds: tuple[int, ...] = (0, 1, 2)

    def settings(self) -> Settings:
        return Settings(copies=self.copies, seed=self.seeds[0])

    def default_settings(self, regime: Regime) -> Settings:
        """`adapt`'s defaults, with the paper's greedy selection and no more steps than the grid."""
        tuned = bundled.tuned_settings(regime)
        steps = min(tuned.steps, max(self.grid.steps))
        return dataclasses.replace(
            tuned, copies=self.copies, steps=steps, select="greedy", seed=self.seeds[0]
        )


SIZES = {
    "two_cores": Size(),
    "paper": Size(AUTHORS, exhaustive=True),
    "tiny": Size(
        TINY, tuning.Grid(("sgd",), (0.01,), (0.0,), ("greedy",), (2,)), copies=2, seeds=(0,)
    ),
}


def tune(
    context: Context, size: Size, row: str, method: EnsembleMethod, validation: Sequence[Session]
) -> tuple[EnsembleMethod, Figures]:
    """The best of the paper's settings, and a record of the search.

    The record's `default` is those settings with `vote`, if that does better on validation.
    """
    if known := context.searches.get(row):
        return dataclasses.replace(method, settings=Settings(**known["settings"])), known
    search = tuning.full_search if size.exhaustive else tuning.staged_search
    grid = size.grid
    if method.regime.adapts("decoder") and not size.exhaustive:
        grid = dataclasses.replace(grid, steps=grid.steps[:1])  # These steps cost twice as much.
    best, trials = search(method, grid, validation, context.engine)
    method = dataclasses.replace(method, settings=best.settings)
    voted = outcomes.online_accuracy(
        tuning.with_and_without_vote(method, validation, context.engine)[1]
    )
    chosen = best.settings.describe()
    return method, {
        "regime": str(method.regime),
        "settings": chosen,
        "validation": best.accuracy,
        "validation_with_vote": voted,
        "default": {**chosen, "select": "vote"} if voted > best.accuracy else chosen,
        "trials": [[settings_text(trial.settings.describe()), trial.accuracy] for trial in trials],
    }


def settings_text(settings: Figures) -> str:
    text = "{optimizer} {learning_rate:g}, {steps} steps, L2 {l2:g}, {select}"
    return text.format(**settings)


def search_table(searches: dict[str, Figures]) -> Table:
    """What each search chose. Its trials are in the run's results.json."""
    chosen = [
        [
            name,
            settings_text(search["settings"]),
            percent(search["validation"]),
            percent(search["validation_with_vote"]),
        ]
        for name, search in searches.items()
    ]
    return Table(["", "chosen settings", "validation", "with vote"], chosen)


def correlation_text(r: float | None) -> str:
    return "n/a" if r is None else f"{r:.2f}"
