"""The offline phase of the edits learner: a head start from a user's rows."""

import dataclasses
import functools
import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.errors import InputError, require_range
from fastflex_jax.evaluation.adaptation import played_here
from fastflex_jax.evaluation.offline import Training
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.learners.edits import likelihood, rows
from fastflex_jax.learners.edits.codec import SHAPE
from fastflex_jax.learners.edits.memory import Memory
from fastflex_jax.learners.edits.method import EditsMethod
from fastflex_jax.learners.edits.model import EditsModel
from fastflex_jax.learners.edits.network import Network
from fastflex_jax.models.folders import Params
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.sessions import speakers, splits
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session
from fastflex_jax.training import loop
from fastflex_jax.training.recipes import Recipe, Trains
from fastflex_jax.training.steps import Total

# With fewer rows than this, a bag of words does better than an encoder.
_ROWS_FOR_AN_ENCODER, _WIDTH = 1000, 64
# Listing a row's edits takes milliseconds, so larger data is sampled.
_MOST_ROWS, _MOST_HELD_OUT_ROWS = 30_000, 2000
_BATCH, _PASSES, _FEWEST_STEPS, _STEPS_OF_A_BAG = 64, 8, 600, 400
# Batches are padded to the sizes of these shares of the rows.
_SIZE_CLASSES = (0.75, 1.0)
# These shares of the words, and of whole instructions, are hidden, as a new speaker's will be.
_WORD_DROPOUT, _UNKNOWN_SPEAKERS = 0.04, 0.03


def training(
    domain: Domain,
    data: Sequence[Session],
    validation: Sequence[Session],
    start: EditsModel | None,
    trains: Trains,
    inputs: Sequence[Path],
    options: dict[str, Any],
) -> "EditsTraining":
    require_range("seed", seed := options.get("seed", 0), 0, 2**32 - 1)
    split = splits.hold_out(splits.by_conversation(data), splits.by_conversation(validation), seed)
    train = rows.sampled(split.train, _MOST_ROWS, seed)
    held_out, test = (rows.sampled(each, _MOST_HELD_OUT_ROWS, seed) for each in split[1:3])
    (scored, tested), recall = splits.unseen(train, held_out, test)
    count, offered = (sum(len(each.turns) for each in part) for part in (train, split.train))
    note = f"{splits.what_was_held_out(split.by_speaker)} {recall} The test learns nothing online."
    note += f" It trained on a sample of {count:,} of the {offered:,} rows." * (count < offered)
    width = start.width if start else options.pop("width", _WIDTH * (count >= _ROWS_FOR_AN_ENCODER))
    if width:
        steps = max(_PASSES * count // _BATCH, _FEWEST_STEPS)
        recipe = Recipe(steps, -(-steps // 6), _BATCH, 1, 0.01, "adamw", weight_decay=0.05)
    else:  # Its prior keeps it from overfitting, so the last step is kept.
        recipe = Recipe(_STEPS_OF_A_BAG, _STEPS_OF_A_BAG, _BATCH, 1, 0.1, "adamw", weight_decay=0.0)
    return EditsTraining(
        start=start
        or EditsModel(domain.task, domain.record.get("tokens"), (), (), Memory(), width, {}),
        recipe=recipe.with_options(**options),
        note=" ".join(note.split()),
        record={"arch": "edits", "data": speakers.digest([*data, *validation]), "rows": count},
        trains=trains,
        inputs=inputs,
        parts=(train, held_out, test),
        scored=frozenset(splits.rows_of([*scored, *tested])),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class EditsTraining(Training):
    """`parts` are for training, validation and the test. Only `scored` rows count in a score."""

    parts: tuple[Sequence[Session], ...]
    scored: frozenset
    # It is filled once, and copies with another recipe share it.
    encoded: list[Any] = dataclasses.field(default_factory=list)
    loop_options: ClassVar[Mapping[str, Any]] = {}

    def problem(self, hooks: loop.Hooks = loop.NO_HOOKS) -> "_Problem":
        model, train, validation = self._encoded(hooks.workers)
        return _Problem(model.network, train, validation, self.recipe)

    def model(self, params: Params) -> EditsModel:
        return dataclasses.replace(self._encoded()[0], params=params)

    def first_params(self) -> Params | None:
        """A new word or trait starts at zero."""
        shapes = jax.eval_shape(self._encoded()[0].network.initial_params, jax.random.key(0))
        return {
            path: padding.resize(w, shapes[path]) for path, w in self.start.params.items()
        } or None

    def test(self, model: EditsModel) -> list[Outcome]:
        whole = splits.joined("test", self.parts[2])
        played = played_here(
            EditsMethod(model.domain, model), dataclasses.replace(whole, studied=())
        )
        kept = [turn in self.scored for turn in whole.turns]
        turns = tuple(itertools.compress(whole.turns, kept))
        predictions = tuple(itertools.compress(played.predictions, kept))
        return [Outcome(Session("test", turns), predictions)]

    def _encoded(self, workers: int | None = None) -> list[Any]:
        """The model with no weights, and the examples for training and for validation."""
        if not self.encoded:
            model, train = rows.encode_training(self.start, self.parts[0], workers)
            if not train:
                raise InputError("no edit gives the target of any of these rows")
            self.encoded.extend(
                [model, train, rows.encode_held_out(model, self.parts[1], self.scored)]
            )
        return self.encoded


class _Problem:
    """A `loop.Problem`. A batch holds rows of similar size, so that little of it is padding."""

    def __init__(
        self,
        network: Network,
        train: Sequence[Arrays],
        validation: Sequence[Arrays],
        recipe: Recipe,
    ) -> None:
        self._network, self._recipe = network, recipe
        self._validation, self._rows = validation, len(train)
        by_size = sorted(train, key=lambda each: len(each["entries"]) + 8 * len(each["rows"]))
        ends = [
            round(share * len(train)) for share in _SIZE_CLASSES[-1 if not network.width else 0 :]
        ]
        self._classes = [each for a, b in itertools.pairwise([0, *ends]) if (each := by_size[a:b])]
        self._templates = list(map(_template, self._classes))

    def initial_params(self, key: PRNGKeyArray) -> Params:
        return self._network.initial_params(key)

    def loss(self, params: Params, batch: Arrays, key: PRNGKeyArray) -> Total:
        keys, words = jax.random.split(key, 3), batch["words"]
        is_hidden = jax.random.bernoulli(keys[0], _WORD_DROPOUT, words.shape)
        is_hidden |= jax.random.bernoulli(keys[1], _UNKNOWN_SPEAKERS, (len(words), 1))
        batch = {**batch, "words": jnp.where(is_hidden, words.clip(max=1), words)}  # type: ignore[dict-item]
        chances, is_real = self._log_chances(params, batch, keys[2]), batch["roles"].any(1)
        prior = 0 if self._network.width else sum(jnp.sum(w**2) for w in params.values()) / 2
        return Total(((prior / self._rows - chances) * is_real).sum(), is_real.sum())

    def score(self, params: Params, batch: Arrays) -> tuple[Total, Total]:
        """A row counts as right if its target has over half of the probability."""
        chances, is_listed = self._log_chances(params, batch, None), batch["roles"].any(1)
        right = Total((is_listed & (chances > np.log(0.5))).sum(), (batch["kind"] > 0).sum())
        return right, Total(-jnp.where(is_listed, chances, 0).sum(), is_listed.sum().clip(1))

    def training_batch(self, step: int) -> Arrays:
        kind, chosen = self._pass(step // self._batches_in_a_pass)[step % self._batches_in_a_pass]
        return padding.stack(chosen, self._templates[kind])

    def validation_batches(self) -> Iterator[Arrays]:
        template = _template(self._validation)
        for start in range(0, len(self._validation), _BATCH):
            yield padding.stack(self._validation[start : start + _BATCH], template, _BATCH)

    @functools.cached_property
    def _batches_in_a_pass(self) -> int:
        return sum(-(-len(each) // self._recipe.batch_size) for each in self._classes)

    @functools.lru_cache(maxsize=1)  # noqa: B019
    def _pass(self, number: int) -> list[tuple[int, list[Arrays]]]:
        rng = random.Random(f"{self._recipe.seed} {number}")
        size, batches = self._recipe.batch_size, []
        for kind, examples in enumerate(self._classes):
            order = itertools.cycle(rng.sample(examples, len(examples)))
            batches += [
                (kind, list(itertools.islice(order, size))) for _ in range(0, len(examples), size)
            ]
        return rng.sample(batches, len(batches))

    def _log_chances(self, params: Params, batch: Arrays, key: Any) -> Array:
        weights = self._network.batch_weights(params, batch, key) + batch["priors"][..., 0]
        return jax.vmap(likelihood.log_likelihood)(
            jax.vmap(likelihood.scores)(weights, batch), batch
        )


def _template(examples: Sequence[Arrays]) -> Any:
    shape: Shape = padding.envelope(padding.shape_of(each, [*SHAPE, "words"]) for each in examples)
    return padding.template(examples[:1], shape)
