"""What runs of the blocks world write in their folders, from the command line or from Python."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fastflex_jax import hosts
from fastflex_jax.models import folders
from fastflex_jax.reports import page
from fastflex_jax.storage import runs
from fastflex_jax.tasks.blocks import outcomes, pretraining, report
from fastflex_jax.tasks.blocks.model import BlocksModel
from fastflex_jax.tasks.blocks.outcomes import Outcome
from fastflex_jax.tasks.blocks.world import Session
from fastflex_jax.training import logs, loop

PRETRAINING_OUTPUTS = (runs.PREDICTIONS, *folders.FILES, *logs.FILES)


def fingerprints(sessions: Sequence[Session]) -> dict[str, str]:
    return {session.name: session.fingerprint() for session in sessions}


def finish_adaptation(
    run: runs.Run, played: Sequence[Outcome], model_name: str | None, more: Mapping[str, Any]
) -> dict[str, Any]:
    sections = report.adaptation_sections(played, run.config, model_name)
    figures = {**more, **({"model_name": model_name} if model_name else {})}
    html = page.render(f"fastflex {run.command}", sections)
    return run.finish(figures | outcomes.figures(played), html, outcomes.prediction_rows(played))


def pretrain(
    run: runs.Run,
    recipe: pretraining.Pretraining,
    hooks: loop.Hooks,
    start: BlocksModel | None = None,
    trains: Callable[[str], bool] | None = None,
) -> dict[str, Any]:
    """Trains or resumes. The folder holds the best model so far, even if the run stops early."""

    def keep(params: dict) -> None:
        if hosts.is_first():
            like = start or recipe.model({})
            BlocksModel(like.module, like.vocabulary, params).save(run.folder)

    checkpoints = run.begin()
    with logs.logging_to(run.folder, hooks._replace(on_best=keep)) as logged:
        model, best, history = pretraining.pretrain(recipe, checkpoints, logged, start, trains)
    keep(model.params)
    turns = tuple(recipe.split("test"))
    test = Outcome(Session("test", turns), tuple(pretraining.predict_offline(model, turns)))
    figures = {
        "accuracy": test.accuracy,
        "turns": len(turns),
        "validation_accuracy": best.accuracy,
        "best_step": best.step,
        "history": [validation._asdict() for validation in history],
    }
    sections = report.pretraining_sections(history, best, test, run.config)
    return run.finish(figures, page.render("fastflex pretrain", sections), test.records())
