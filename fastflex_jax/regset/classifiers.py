"""Models that follow regexes, whatever their architecture: train, store, load and run one."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax.models import folders
from fastflex_jax.regset import automaton_recipe, byt5_recipe, syntax
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.models import automaton_folders, t5_folders
from fastflex_jax.regset.models.automaton_folders import AutomatonModel
from fastflex_jax.regset.models.t5_folders import T5Model
from fastflex_jax.storage import files, paths
from fastflex_jax.training import loop

Classifier = T5Model | AutomatonModel
Recipe = byt5_recipe.Recipe | automaton_recipe.Recipe
# The largest sizes in the sweep of launch/bundle_automaton.py.
_MEASURED_OPERATORS, _MEASURED_LETTERS = 30, 200


class Fitted(NamedTuple):
    """`history` is that of the start which gave the model."""

    model: Classifier
    best: loop.Validation
    history: list[loop.Validation]


class Trainer:
    """A recipe with its data. Making one loads any pre-trained weights, and checks every row."""

    def __init__(self, recipe: Recipe, train: Sequence[Example], dev: Sequence[Example]) -> None:
        self.recipe = recipe
        untrained: Any = recipe.untrained(train)
        self.untrained: Classifier = untrained
        self._starts: Sequence[tuple[Recipe, loop.Problem]] = recipe.problems(untrained, train, dev)
        self.steps = recipe.schedule.steps * len(self._starts)

    def run(
        self,
        checkpoint_folder: Path,
        hooks: loop.Hooks = loop.NO_HOOKS,
        on_best: Callable[[Classifier], object] = lambda _: None,
    ) -> Fitted:
        """Trains or resumes each start, and returns the model that got the most rows of dev right.

        Args:
          on_best: called with the best model so far: as the first start improves, and after each
            start that is ahead.
        """
        fitted: list[Fitted] = []
        several = len(self._starts) > 1
        for number, (recipe, problem) in enumerate(self._starts):
            schedule = recipe.schedule
            trained = loop.train(
                problem,
                recipe.optimizer.build(schedule.steps),
                schedule,
                checkpoint_folder / f"start_{number}" if several else checkpoint_folder,
                hooks._replace(
                    on_progress=_counting_from(number * schedule.steps, hooks),
                    on_best=None if number else lambda params: on_best(self._model(params)),
                ),
                self.untrained.params or None,
            )
            fitted.append(Fitted(self._model(trained.params), trained.best, trained.history))
            if best_of(fitted) is fitted[-1]:
                on_best(fitted[-1].model)
        return best_of(fitted)

    def _model(self, params: dict) -> Classifier:
        return dataclasses.replace(self.untrained, params=params)


def best_of(starts: Sequence[Fitted]) -> Fitted:
    return max(starts, key=lambda start: start.best.merit())


def _counting_from(steps: int, hooks: loop.Hooks) -> Callable[..., object]:
    report = hooks.on_progress
    return lambda metrics: report and report({**metrics, "step": steps + metrics["step"]})


def load(name: str | Path) -> Classifier:
    """A model folder, or a T5's name on the Hugging Face hub."""
    if folders.kind_of(folder := paths.locate(name)) == automaton_folders.KIND:
        return automaton_folders.load_automaton(folder)
    return t5_folders.load_t5(name)


def file_names(model: Classifier) -> list[str]:
    """What its `save` writes."""
    return [*folders.FILES, *(model.tokenizer.files() if isinstance(model, T5Model) else ())]


def check(model: Classifier, examples: Sequence[Example]) -> None:
    """Raises `InputError` for the first row that the model cannot read whole."""
    if isinstance(model, T5Model):
        byt5_recipe.check(model, examples)
    else:
        automaton_recipe.check(model, examples)


def predict(model: Classifier, examples: Sequence[Example]) -> list[str]:
    """The model's output for each example. It is never shown an answer."""
    if isinstance(model, T5Model):
        return byt5_recipe.predict(model, examples)
    operators = {text: syntax.count_operators(text) for text in {row.regex for row in examples}}
    if count := sum(
        operators[row.regex] > _MEASURED_OPERATORS or len(row.string) > _MEASURED_LETTERS
        for row in examples
    ):
        files.warn(
            f"the automaton was measured only up to {_MEASURED_OPERATORS} operators and strings of "
            f"{_MEASURED_LETTERS} letters, and errs more as it nears those sizes; its answers are "
            f"unreliable on the {count:,} rows past them"
        )
    return automaton_recipe.predict(model, examples)
