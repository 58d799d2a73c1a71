"""What the scripts that train the bundled in-context learners and the edits model share."""

import dataclasses
from pathlib import Path
from typing import Any

from fastflex_jax import bundled, catalog
from fastflex_jax.cli import shell
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import plots
from fastflex_jax.evaluation.offline import Training
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.learners.in_context import simulators
from fastflex_jax.learners.in_context.text.model import TextModel
from fastflex_jax.models import folders
from fastflex_jax.system import hosts
from fastflex_jax.training.loop import Hooks, Trained
from fastflex_jax.training.recipes import Recipe

# As many as each bundled model has had in all.
STEPS = {"blocks": 23_200, "strings": 12_600, "general": 22_600}
OUTPUTS = ("model/config.json", "model/model.safetensors")
TINY = Recipe(1, 1, 1, 4, 1e-3)


@dataclasses.dataclass(frozen=True)
class Size:
    """`further` takes the place of `recipe` when `--model` names one to go on from."""

    simulator: str
    recipe: Recipe
    further: Recipe
    width: int = 64
    held_out_size: int = simulators.HELD_OUT


def untrained(simulator: str, width: int) -> Any:
    """The bundled model's network and vocabulary, at this width and with no weights."""
    if simulator == "blocks":
        return simulators.untrained(simulator, width)
    model: Any = catalog.load_model(bundled.FOLDERS[simulator])
    architecture = dataclasses.replace(model.architecture, width=width)
    return dataclasses.replace(model, architecture=architecture, params={})


def measure(context: Context, size: Size) -> Figures:
    start: Any = context.model or untrained(size.simulator, size.width)
    if isinstance(start, TextModel) and context.model:
        lengths = untrained(size.simulator, size.width).lengths
        start = dataclasses.replace(start, trained_on=size.simulator, lengths=lengths)
    recipe = (size.further if context.model else size.recipe).with_options(context.devices)
    return train(context, simulators.training(start, recipe, size.held_out_size), size.simulator)


def train(context: Context, training: Training, name: str) -> Figures:
    def fit(_: Recipe, folder: Path, hooks: Hooks) -> Trained:
        def keep(params: Any) -> None:
            if hosts.is_first():
                training.model(params).write(context.folder / "model")

        def show(metrics: dict[str, float]) -> None:
            if "validation_loss" in metrics:
                shell.say(", ".join(f"{name} {value:.5g}" for name, value in metrics.items()))
            if hooks.on_progress:
                hooks.on_progress(metrics)

        keep((trained := training.train(folder, Hooks(hooks.stop, show, keep))).params)
        return trained

    (trained,) = context.train_each(fit, [recipe := training.recipe])
    return {
        name: training.model(trained.params).fingerprint(),
        "start": context.model and context.model.fingerprint(),
        "parameters": folders.count_weights(trained.params),
        "sessions": recipe.steps * recipe.batch_size,
        "turns": recipe.turns,
        "best": trained.best,
        "history": trained.history,
    }


def present(figures: Figures) -> list[Section]:
    method = "It saw {sessions:,} sessions of {turns} turns, ".format(**figures)
    method += f"drawn from {figures['distinct']:,}" if "distinct" in figures else "each a new one"
    method += ", after the model that `--model` named." if figures.get("start") else "."
    step, accuracy, loss = figures["best"]
    row = [f"{figures['parameters']:,}", f"{step:,}", percent(accuracy), f"{loss:.3f}"]
    header = [
        "parameters",
        "step kept",
        "estimated accuracy on validation (%)",
        "loss of a turn (nats)",
    ]
    steps, accuracies, _ = zip(*figures["history"], strict=True)
    curve = plots.curves("estimated validation accuracy", {"": (steps, accuracies)}, "step")
    return [Section("The offline phase", [method, Table(header, [row]), curve])]


def experiment(script: str, title: str, text: str, simulator: str, further: Recipe) -> Experiment:
    recipe = dataclasses.replace(simulators.RECIPES[simulator], steps=STEPS[simulator])
    large = Recipe(100_000, 5000, 16, 80, 4e-3)
    sizes = {
        "two_cores": Size(simulator, recipe, further),
        "paper": Size(simulator, large, dataclasses.replace(large, learning_rate=2e-3), 128),
        "tiny": Size(simulator, TINY, TINY, 4, 1),
    }
    return Experiment(
        *(script, title, text, sizes, measure, present),
        takes_model=True,
        load_model=catalog.load_model,
        outputs=OUTPUTS,
    )
