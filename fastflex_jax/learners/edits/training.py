"""Trains an edits model further on a user's rows.

Each row is scored as a session's first turn, so the reader and the tagger learn the domain. The
rule stays as it is, and goes on correcting them online.
"""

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

from fastflex_jax.domains.text import texts
from fastflex_jax.errors import InputError, require_range
from fastflex_jax.evaluation.adaptation import played_here
from fastflex_jax.evaluation.offline import Training
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.learners.edits import batches, likelihood, rows, scorer
from fastflex_jax.learners.edits.candidates import UNLISTED
from fastflex_jax.learners.edits.method import EditsMethod
from fastflex_jax.learners.edits.model import EditsModel
from fastflex_jax.models.folders import Params
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays
from fastflex_jax.sessions import speakers, splits
from fastflex_jax.sessions.turns import Session
from fastflex_jax.training import loop
from fastflex_jax.training.recipes import Recipe, Trains
from fastflex_jax.training.steps import Total

# Listing a row's edits takes milliseconds, so larger data is sampled.
_MOST_ROWS, _MOST_HELD_OUT_ROWS = 30_000, 2000
_BATCH, _PASSES, _FEWEST_STEPS = 64, 8, 300
# With fewer rows than this, the learning rate falls with their square root.
_ROWS_FOR_THE_FULL_RATE, _RATE = 4000, 0.01
# Batches are padded to the sizes of these shares of the rows.
_SIZE_CLASSES = (0.75, 1.0)
# These shares of the words, and of whole instructions, are hidden, as a new speaker's will be.
_WORD_DROPOUT, _UNKNOWN_SPEAKERS = 0.04, 0.03


def training(
    start: EditsModel,
    data: Sequence[Session],
    validation: Sequence[Session],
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
    steps = max(_PASSES * count // _BATCH, _FEWEST_STEPS)
    rate = _RATE * min(count / _ROWS_FOR_THE_FULL_RATE, 1) ** 0.5
    recipe = Recipe(steps, -(-steps // 6), _BATCH, 1, rate, "adamw", weight_decay=0.05)
    return EditsTraining(
        start=start,
        recipe=recipe.with_options(**options),
        note=" ".join(note.split()),
        record={"arch": "edits", "data": speakers.digest([*data, *validation]), "rows": count},
        trains=trains or _reads_the_instruction,
        inputs=inputs,
        parts=(train, held_out, test),
        scored=frozenset(splits.rows_of([*scored, *tested])),
    )


def _reads_the_instruction(path: str) -> bool:
    return not path.startswith("rule") and "_counts" not in path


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
        return _Problem(model.scorer, train, validation, self.recipe)

    def model(self, params: Params) -> EditsModel:
        return dataclasses.replace(self._encoded()[0], params=params)

    def first_params(self) -> Params | None:
        """A new word starts as the unknown word, and a new trait as any other of its kind."""
        shapes = jax.eval_shape(self._encoded()[0].scorer.initial_params, jax.random.key(0))
        params = {n: np.array(padding.resize(w, shapes[n])) for n, w in self.start.params.items()}
        for path in (each for each in params if each.endswith("words/embedding")):
            params[path][len(self.start.params[path]) :] = params[path][1]
        return params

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
            if all(row["gives"][UNLISTED] for row in train):
                other = "; try --arch meta" * (self.domain.task == texts.TASK)
                raise InputError(f"no edit gives the target of any of these rows{other}")
            self.encoded.extend(
                [model, train, rows.encode_held_out(model, self.parts[1], self.scored)]
            )
        return self.encoded


class _Problem:
    """A `loop.Problem`. A batch holds rows of similar size, so that little of it is padding."""

    def __init__(
        self,
        model: scorer.Scorer,
        train: Sequence[Arrays],
        validation: Sequence[Arrays],
        recipe: Recipe,
    ) -> None:
        self._scorer, self._recipe, self._validation = model, recipe, validation
        by_size = sorted(train, key=lambda row: len(row["words"]) * (len(row["traits"]) + 100))
        ends = [round(share * len(train)) for share in _SIZE_CLASSES]
        self._classes = [each for a, b in itertools.pairwise([0, *ends]) if (each := by_size[a:b])]
        self._sizes = [padding.envelope(map(batches.sizes_of, each)) for each in self._classes]

    def initial_params(self, key: PRNGKeyArray) -> Params:
        return self._scorer.initial_params(key)

    def loss(self, params: Params, batch: Arrays, key: PRNGKeyArray) -> Total:
        keys, words = jax.random.split(key, 3), batch["word_rows"]
        is_hidden = jax.random.bernoulli(keys[0], _WORD_DROPOUT, words.shape)
        is_hidden |= jax.random.bernoulli(keys[1], _UNKNOWN_SPEAKERS, (len(words), 1))
        hidden: Any = {**batch, "word_rows": jnp.where(is_hidden, words.clip(max=1), words)}
        return Total(-self._log_chances(params, hidden, keys[2]).sum(), batch["kind"].sum().clip(1))

    def score(self, params: Params, batch: Arrays) -> tuple[Total, Total]:
        return batches.totals(self._log_chances(params, batch, None), batch)

    def training_batch(self, step: int) -> Arrays:
        kind, chosen = self._pass(step // self._batches_in_a_pass)[step % self._batches_in_a_pass]
        return batches.stacked(chosen, chosen[0], self._sizes[kind], len(chosen))

    def validation_batches(self) -> Iterator[Arrays]:
        held_out, sizes = (
            self._validation,
            padding.envelope(map(batches.sizes_of, self._validation)),
        )
        for start in range(0, len(held_out), _BATCH):
            yield batches.stacked(held_out[start : start + _BATCH], held_out[0], sizes, _BATCH)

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
        weights, by_word = self._scorer.apply(params, batch, key, method="read")
        spans = jax.vmap(likelihood.spans_of)(by_word, batch)
        log_chance = functools.partial(scorer.log_chance, most=batches.MOST_EDITS)
        return jnp.where(batch["kind"] > 0, jax.vmap(log_chance)(weights, spans, batch), 0)
