"""The offline phase of any model: training it, testing it, and writing the run's folder."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from fastflex_jax.evaluation import outcomes, page, report
from fastflex_jax.evaluation.adaptation import played_here
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import runs
from fastflex_jax.system import hosts
from fastflex_jax.training import logs, loop
from fastflex_jax.training.recipes import Trains

OUTPUTS = (runs.PREDICTIONS, *folders.FILES, *logs.FILES)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Training:
    """Each kind of model adds its `problem`, and the `method` that its test plays.

    Attributes:
      start: the model to go on from. With no weights, it starts at random.
      note: tells a report's reader what was held out.
      record: names the data in the run's configuration.
      inputs: the files that it reads.
      tested: the sessions of the test.
    """

    start: Any
    recipe: Any
    note: str = ""
    record: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    trains: Trains = None
    inputs: Sequence[Path] = ()
    tested: Sequence[Session] = ()
    # Whether validation judges each answer from its scores, and makes no real prediction.
    estimates_accuracy: ClassVar[bool] = True
    # Further arguments of `loop.train`.
    loop_options: ClassVar[Mapping[str, Any]] = {"by_loss": True}

    def problem(self, hooks: loop.Hooks = loop.NO_HOOKS) -> loop.Problem:
        raise NotImplementedError

    def method(self, model: Any) -> Method:
        raise NotImplementedError

    def test(self, model: Any) -> list[Outcome]:
        return [played_here(self.method(model), session) for session in self.tested]

    @property
    def domain(self) -> Domain:
        return self.start.domain

    @property
    def schedule(self) -> loop.Schedule:
        return self.recipe.schedule()

    def paths(self) -> Sequence[str]:
        """Of all the weights."""
        return list(folders.flat(self.start.params))

    def first_params(self) -> Params | None:
        return self.start.params or None

    def model(self, params: Params) -> Any:
        return dataclasses.replace(self.start, params=params)

    def describe_run(self) -> dict[str, Any]:
        recipe = self.recipe.describe(self.trains, self.paths() if self.trains else ())
        return {**self.domain.record, **recipe, **self.record, "start": self.start.fingerprint()}

    def train(self, checkpoints: Path, hooks: loop.Hooks = loop.NO_HOOKS) -> loop.Trained:
        """Trains or resumes, and gives the weights that did best on validation."""
        optimizer, patience = self.recipe.built_optimizer(self.trains), self.recipe.patience
        arguments = self.problem(hooks), optimizer, self.schedule, checkpoints, hooks
        return loop.train(*arguments, self.first_params(), patience, **self.loop_options)


def pretrain(run: runs.Run, training: Training, hooks: loop.Hooks) -> dict[str, Any]:
    """Trains or resumes. The folder holds the best model so far, even if the run stops early."""

    def keep(params: dict) -> None:
        if hosts.is_first():
            training.model(params).write(run.folder)

    checkpoints = run.begin()
    with logs.logging_to(run.folder, hooks._replace(on_best=keep)) as logged:
        params, best, history, validated = training.train(checkpoints, logged)
    keep(params)
    test = training.test(training.model(params))
    figures = {
        "accuracy": outcomes.online_accuracy(test),
        "turns": sum(len(outcome.predictions) for outcome in test),
        "validation_accuracy": best.accuracy,
        "validation_turns": validated,
        "validation_accuracy_is_estimate": training.estimates_accuracy,
        "held_out": training.note,
        "best_step": best.step,
        "history": [validation._asdict() for validation in history],
    }
    sections = report.pretraining_sections(training.domain, figures, test, run.config)
    shown = page.report("fastflex pretrain", sections)
    return run.finish(figures, shown, outcomes.prediction_rows(test))
