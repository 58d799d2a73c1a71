"""Training an editor alone, on rows, for a model that only the ensemble uses."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fastflex_jax.evaluation.offline import Training
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.learners.in_context.text import codec, editor, ensemble_task
from fastflex_jax.learners.in_context.text.batches import Batches
from fastflex_jax.learners.in_context.text.editor import Editor
from fastflex_jax.learners.in_context.text.encoding import EncodedRequest
from fastflex_jax.learners.in_context.text.model import TextModel
from fastflex_jax.models.encoder_decoder import Params
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays
from fastflex_jax.sessions.splits import Splits, rows_of
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.training import loop
from fastflex_jax.training.steps import Total


@dataclasses.dataclass(frozen=True, kw_only=True)
class EditorTraining(Training):
    splits: Splits
    loop_options: ClassVar[Mapping[str, Any]] = {}

    def paths(self) -> list[str]:
        initial = functools.partial(editor.initial_params, self.start.module)
        return list(jax.eval_shape(initial, jax.random.key(0)))

    def problem(self, hooks: loop.Hooks = loop.NO_HOOKS) -> loop.Problem:
        rows = (list(rows_of(split)) for split in self.splits[:2])
        data = (
            Batches(self.start, each, self.recipe.batch_size, self.recipe.seed) for each in rows
        )
        return _Problem(self.start.module, *data)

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
        losses, is_right = codec.score_rows(sources, target := batch["target"])  # type: ignore[arg-type]
        count = (real := target[:, 0] > 0).sum()
        return Total((is_right & real).sum(), count), Total(losses.sum(), count.clip(1))
