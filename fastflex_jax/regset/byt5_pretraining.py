"""Pre-training for a byte-level T5, on regexes that are generated as it goes.

One label for a whole row teaches a small model very slowly. So the encoder is also asked, at each
letter, whether the prefix up to it matches and whether the suffix from it does. The answers are
read through the output weights of two unused tokens, so the model stays a plain T5.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.engine.cpu import layers as cpu_layers
from fastflex_jax.errors import InputError, require_range
from fastflex_jax.regset import attributes, byt5_recipe
from fastflex_jax.regset.batching import Batch
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.generated_rows import GeneratedRows
from fastflex_jax.regset.models import t5, tokenizers
from fastflex_jax.regset.models.t5_folders import T5Model
from fastflex_jax.training import loop
from fastflex_jax.training.optimizers import Optimizer
from fastflex_jax.training.steps import Total

_POSITION_BIAS_RATE = 20


@dataclasses.dataclass(frozen=True)
class FastPositions(Optimizer):
    """The position bias learns faster than the rest. It is T5's only sense of order, and must grow
    to several units before a head can attend to a neighbour."""

    def build(self, steps: int) -> optax.GradientTransformation:
        def is_bias(params: t5.Params) -> Any:
            return jax.tree.map_with_path(lambda path, _: path[-1].key == "position_bias", params)

        faster = optax.masked(optax.scale(_POSITION_BIAS_RATE), is_bias)
        return optax.chain(super().build(steps), faster)


@dataclasses.dataclass(frozen=True)
class Pretraining(byt5_recipe.Recipe):
    """It reads no training rows. Dev chooses the checkpoint, and its languages are not generated.

    Attributes:
      excluded: further regexes whose languages are not generated.
    """

    schedule: loop.Schedule = dataclasses.field(default_factory=lambda: loop.Schedule(26_000, 2000))
    optimizer: Optimizer = dataclasses.field(default_factory=lambda: FastPositions("muon", 3e-3))
    batch_size: int = 64
    dropout: float = 0.0
    max_operators: int = 6
    excluded: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("max_operators", self.max_operators, 1, 6)

    def rows(self, dev: Sequence[Example]) -> GeneratedRows:
        regexes = {*self.excluded, *(row.regex for row in dev)}
        return GeneratedRows(self.max_operators, set(map(attributes.language_of, regexes)))

    def problems(
        self, model: T5Model, train: Sequence[Example], dev: Sequence[Example]
    ) -> list[tuple[byt5_recipe.Recipe, loop.Problem]]:
        if not isinstance(model.tokenizer, tokenizers.Bytes) or model.shape.tied:
            raise InputError("pre-training on regexes needs a ByT5, which reads bytes")
        return [(self, _Problem(self, model, dev))]


class _Problem(byt5_recipe.Problem):
    def __init__(self, recipe: Pretraining, model: T5Model, dev: Sequence[Example]) -> None:
        super().__init__(recipe, model, dev, dev)
        self._rows = recipe.rows(dev)

    def training_batch(self, step: int) -> Batch:
        return self._rows.batch(step, self._recipe.batch_size, self._recipe.schedule.seed)

    def loss(self, params: t5.Params, batch: Batch, key: PRNGKeyArray) -> Total:
        """Summed over each row's labels and the tokens of its answer."""
        with cpu_layers.enabled(jax.default_backend() == "cpu"):
            logits, kept = self._module.apply(
                {"params": params},
                batch["inputs"],
                batch["targets"],
                rngs={"dropout": key},
                capture_intermediates=lambda module, _: module.name == "encoder",
            )
        encoded: Array = kept["intermediates"]["encoder"]["__call__"][0]
        scores = encoded.astype(jnp.float32) @ params["lm_head"]["kernel"][:, -2:]
        losses = optax.sigmoid_binary_cross_entropy(scores, batch["labels"] == 2)
        answers = byt5_recipe.token_loss(logits, batch)
        value = jnp.where(batch["labels"] > 0, losses, 0).sum() + answers.value
        return Total(value, (batch["targets"][:, 0] != t5.PAD).sum())
