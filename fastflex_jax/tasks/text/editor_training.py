"""Training an editor alone, on rows, for a model that only the ensemble uses."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fastflex_jax.models import editor
from fastflex_jax.models.editor import Editor
from fastflex_jax.models.encoder_decoder import Params
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.meta_training import Recipe
from fastflex_jax.sessions.outcomes import Outcome
from fastflex_jax.sessions.splits import Splits, rows_of
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.tasks.text import ensemble_task, in_context
from fastflex_jax.tasks.text.batches import Batches
from fastflex_jax.tasks.text.encoding import EncodedRequest
from fastflex_jax.tasks.text.model import TextModel
from fastflex_jax.training import loop
from fastflex_jax.training.steps import Total


@dataclasses.dataclass(frozen=True)
class EditorTraining:
    """A `run_folders.Training`. The recipe's `batch_size` counts rows."""

    start: TextModel
    splits: Splits
    note: str
    recipe: Recipe
    record: Mapping[str, Any]
    trains: Callable[[str], bool] | None = None
    inputs: Sequence[Path] = ()
    estimates_accuracy: ClassVar[bool] = True

    @property
    def domain(self) -> Domain:
        return self.start.domain

    @property
    def schedule(self) -> loop.Schedule:
        return self.recipe.schedule()

    @property
    def held_out_note(self) -> str:
        return f"{self.note} The test learns nothing online."

    def describe_run(self) -> dict[str, Any]:
        initial = functools.partial(editor.initial_params, self.start.module)
        paths = jax.eval_shape(initial, jax.random.key(0)) if self.trains else ()
        described = self.recipe.describe(self.trains, paths)
        return {**self.domain.record, **described, **self.record, "start": self.start.fingerprint()}

    def model(self, params: Params) -> TextModel:
        return dataclasses.replace(self.start, params=params)

    def train(self, checkpoints: Path, hooks: loop.Hooks = loop.NO_HOOKS) -> loop.Trained:
        recipe, params = self.recipe, self.start.params or None
        rows = (list(rows_of(split)) for split in self.splits[:2])
        data = (Batches(self.start, each, recipe.batch_size, recipe.seed) for each in rows)
        problem, optimizer = _Problem(self.start.module, *data), recipe.built_optimizer(self.trains)
        return loop.train(
            problem, optimizer, self.schedule, checkpoints, hooks, params, recipe.patience
        )

    def test(self, model: TextModel) -> list[Outcome]:
        turns = tuple(rows_of(self.splits.test))
        return [Outcome(Session("test", turns), tuple(_predict_offline(model, turns)))]


def _predict_offline(model: TextModel, turns: Sequence[Turn]) -> Iterator[str | None]:
    params = jax.device_put(model.params)
    for turn in turns:
        inputs = (encoded := EncodedRequest(model.vocabulary, turn.request)).inputs()
        shape = padding.doubled_to_fit(model.shapes[-1], padding.shape_of(inputs, model.shapes[-1]))
        row = padding.stack([inputs], padding.template([inputs], shape))
        yield encoded.text(np.asarray(_search(model.module, params, row))[0].tolist())


@functools.partial(jax.jit, static_argnums=0)
def _search(module: Editor, params: Params, row: Arrays) -> Any:
    return ensemble_task.search(editor.sources_of(module, params, row))[1]


class _Problem:
    def __init__(self, module: Editor, train: Batches, validation: Batches) -> None:
        self._module, self.training_batch = module, train.pools()
        self.validation_batches = functools.cache(lambda: list(validation.held_out()))

    def initial_params(self, key: PRNGKeyArray) -> Params:
        return editor.initial_params(self._module, key)

    def loss(self, params: Params, batch: Arrays, key: PRNGKeyArray) -> Total:
        return self.score(params, batch, key)[1]

    def score(
        self, params: Params, batch: Arrays, key: PRNGKeyArray | None = None
    ) -> tuple[Total, Total]:
        sources = editor.sources_of(self._module, params, batch, None, key)
        losses, is_right = in_context.score_rows(sources, target := batch["target"])  # type: ignore[arg-type]
        count = (real := target[:, 0] > 0).sum()
        return Total((is_right & real).sum(), count), Total(losses.sum(), count.clip(1))
