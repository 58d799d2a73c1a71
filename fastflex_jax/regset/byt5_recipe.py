"""RegSet as text to text: a T5 reads `REGEX STRING`, and writes `True` or `False`."""

import dataclasses
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.engine.cpu import layers as cpu_layers
from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.models import lookups
from fastflex_jax.regset.batching import Batch, Rows
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.models import t5, t5_folders, tokenizers
from fastflex_jax.regset.models.t5_folders import T5Model
from fastflex_jax.system import phases
from fastflex_jax.training import loop
from fastflex_jax.training.optimizers import Optimizer
from fastflex_jax.training.steps import Total

DTYPES = ("float32", "bfloat16")
# Longer than either label, so that a model which runs on past one is seen to.
_MAX_OUTPUT_TOKENS = 12
_LENGTH_MULTIPLE = 8


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Everything but the data that decides a trained T5.

    Attributes:
      size: the ByT5 shape to train from scratch, unless `pretrained` names a model or a folder.
      batch_size: the rows of one step, over all devices and micro-batches.
    """

    size: str = "tiny"
    pretrained: str | None = None
    schedule: loop.Schedule = dataclasses.field(default_factory=lambda: loop.Schedule(2000, 200))
    optimizer: Optimizer = dataclasses.field(default_factory=Optimizer)
    batch_size: int = 32
    dropout: float = 0.1
    dtype: str = "float32"
    remat: bool = False

    def __post_init__(self) -> None:
        require_choice("size", self.size, t5.BYT5_SHAPES)
        require_range("batch_size", self.batch_size, self.schedule.micro_batches, 2**20)
        require_range("dropout", self.dropout, 0.0, 0.95)
        require_choice("dtype", self.dtype, DTYPES)

    def module(self, shape: t5.Shape) -> t5.T5:
        return t5.T5(shape, jnp.dtype(self.dtype), self.dropout, self.remat)

    def untrained(self, train: Sequence[Example]) -> T5Model:
        """The model before training. From scratch it has no weights yet."""
        if self.pretrained:
            return t5_folders.load_t5(self.pretrained)
        return T5Model(t5.BYT5_SHAPES[self.size], tokenizers.Bytes(), {})

    def problems(
        self, model: T5Model, train: Sequence[Example], dev: Sequence[Example]
    ) -> list[tuple["Recipe", loop.Problem]]:
        return [(self, Problem(self, model, train, dev))]


FINE_TUNING = Recipe(optimizer=Optimizer(learning_rate=1e-4))


class TokenLosses:
    """Cross-entropy for each token of the answer."""

    def __init__(self, module: t5.T5) -> None:
        self._module = module

    def initial_params(self, key: PRNGKeyArray) -> t5.Params:
        return t5.initial_params(self._module.shape, key)

    def loss(self, params: t5.Params, batch: Batch, key: PRNGKeyArray) -> Total:
        with cpu_layers.enabled(jax.default_backend() == "cpu"):
            return token_loss(_logits(self._module, params, batch, key), batch)

    def score(self, params: t5.Params, batch: Batch) -> tuple[Total, Total]:
        """A row is right if each token is the likeliest, as greedy decoding then gives it."""
        logits = _logits(self._module.clone(dropout=0.0), params, batch, None)
        real = batch["targets"] != t5.PAD
        right = ((logits.argmax(-1) == batch["targets"]) | ~real).all(-1) & real.any(-1)
        return Total(right.sum(), real.any(-1).sum()), token_loss(logits, batch)


class Problem(TokenLosses):
    def __init__(
        self, recipe: Recipe, model: T5Model, train: Sequence[Example], dev: Sequence[Example]
    ) -> None:
        super().__init__(recipe.module(model.shape))
        self._recipe = recipe
        self._train, self._dev = _encode(model, train), _encode(model, dev)

    def training_batch(self, step: int) -> Batch:
        return self._train.training_batch(step, self._recipe.batch_size, self._recipe.schedule.seed)

    def validation_batches(self) -> Iterator[Batch]:
        rows = self._recipe.batch_size // self._recipe.schedule.micro_batches
        return (batch for _, batch in self._dev.in_batches(rows))


def predict(model: T5Model, examples: Sequence[Example], batch_size: int = 64) -> list[str]:
    """The text that greedy decoding gives for each example."""
    module, params = t5.T5(model.shape), jax.device_put(model.params)
    outputs = [""] * len(examples)
    batches = _encode(model, examples).in_batches(batch_size)
    for rows, batch in phases.track(batches, "predicting", -(-len(examples) // batch_size)):
        tokens = t5.greedy(module, params, batch["inputs"], _MAX_OUTPUT_TOKENS).tolist()
        for row, output in zip(rows, tokens, strict=False):
            outputs[row] = model.tokenizer.decode(output)
    return outputs


def check(model: T5Model, examples: Sequence[Example]) -> None:
    _encode(model, examples)


def _encode(model: T5Model, examples: Sequence[Example]) -> Rows:
    inputs = []
    for number, example in enumerate(phases.track(examples, "encoding rows"), start=1):
        try:
            inputs.append(model.encode(example.context))
        except InputError as error:
            raise InputError(f"row {number}, {example.context!r:.50}: {error}") from None
    answers = {answer: model.tokenizer.encode(str(answer)) for answer in (True, False)}
    targets = [answers[example.answer] for example in examples]
    return Rows({"inputs": inputs, "targets": targets}, {"inputs": _LENGTH_MULTIPLE})


def _logits(module: t5.T5, params: t5.Params, batch: Batch, key: PRNGKeyArray | None) -> Array:
    keys = None if key is None else {"dropout": key}
    return module.apply({"params": params}, batch["inputs"], batch["targets"], rngs=keys)  # type: ignore[return-value]


def token_loss(logits: Array, batch: Batch) -> Total:
    losses = lookups.cross_entropy(logits, batch["targets"])
    real = batch["targets"] != t5.PAD
    return Total(jnp.where(real, losses, 0).sum(), real.sum())
