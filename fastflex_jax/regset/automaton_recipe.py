"""RegSet with a network that builds a soft automaton. It sees characters and labels, no more."""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from fastflex_jax.errors import InputError, require_range
from fastflex_jax.regset import empty_string
from fastflex_jax.regset.batching import Batch, Rows
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.models import automaton
from fastflex_jax.regset.models.automaton import (
    BEGIN,
    EMPTY,
    END,
    FIRST_CHARACTER,
    Params,
    SoftAutomaton,
)
from fastflex_jax.regset.models.automaton_folders import AutomatonModel
from fastflex_jax.system import phases
from fastflex_jax.training import loop
from fastflex_jax.training.optimizers import Optimizer
from fastflex_jax.training.steps import Total

MARKS = "()*|"
MAX_LETTERS = 1024
# An automaton is built once for a group of this many strings.
_GROUP = 20
_MULTIPLES = {"regex": 10, "strings": 16}
_FALSE, _TRUE = 1, 2  # 0 pads a group.


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Everything but the data that decides a trained automaton.

    Attributes:
      batch_size: the regexes of one step, each with up to 20 of its strings.
      sparsity: the cost of an epsilon-transition, which closes those that no training string tests.
      starts: how many times to train from random weights. Some starts settle on a wrong rule.
    """

    width: int = 32
    schedule: loop.Schedule = dataclasses.field(default_factory=lambda: loop.Schedule(6000, 250))
    optimizer: Optimizer = dataclasses.field(default_factory=lambda: Optimizer("adamw", 6e-3, 0.2))
    batch_size: int = 16
    sparsity: float = 1e-4
    starts: int = 3

    def __post_init__(self) -> None:
        require_range("width", self.width, 1, 4096)
        require_range("batch_size", self.batch_size, self.schedule.micro_batches, 2**20)
        require_range("sparsity", self.sparsity, 0.0, 1e3)
        require_range("starts", self.starts, 1, 100)

    def each_start(self) -> list["Recipe"]:
        """Recipes of one start. Seed 0 of three starts gives seeds 0 to 2, and seed 1 the next."""
        seeds = ((self.schedule.seed * self.starts + n) % 2**32 for n in range(self.starts))
        schedules = (dataclasses.replace(self.schedule, seed=seed) for seed in seeds)
        return [dataclasses.replace(self, schedule=each, starts=1) for each in schedules]

    def untrained(self, train: Sequence[Example]) -> AutomatonModel:
        """The model before training, which has no weights yet."""
        letters = {
            c for example in train for c in empty_string.standard(example.regex + example.string)
        } - {*MARKS, empty_string.SIGN}
        return AutomatonModel((*MARKS, *sorted(letters or "a")), self.width, {})

    def problems(
        self, model: AutomatonModel, train: Sequence[Example], dev: Sequence[Example]
    ) -> list[tuple["Recipe", loop.Problem]]:
        """One for each start. They share the encoded rows."""
        rows = _encode(model, train)[0], _encode(model, dev)[0]
        return [(start, _Problem(start, model, *rows)) for start in self.each_start()]


class _Problem:
    def __init__(self, recipe: Recipe, model: AutomatonModel, train: Rows, dev: Rows) -> None:
        self._recipe, self._module = recipe, model.module
        self._train, self._dev = train, dev

    def initial_params(self, key: PRNGKeyArray) -> Params:
        return automaton.initial_params(self._module, key)

    def loss(self, params: Params, batch: Batch, key: PRNGKeyArray) -> Total:
        batch = _shuffle_letters(batch, self._module.tokens, key)
        weights = _build(self._module, params, batch["regex"], train=True)
        total = _cross_entropy(jax.vmap(automaton.log_odds)(weights, batch["strings"]), batch)
        cost = self._recipe.sparsity * _openness(weights.free) @ (batch["labels"] > 0).sum(-1)
        return total._replace(value=total.value + cost)

    def score(self, params: Params, batch: Batch) -> tuple[Total, Total]:
        logits = _logits(self._module, params, batch)
        loss = _cross_entropy(logits, batch)
        right = jnp.where(logits > 0, _TRUE, _FALSE) == batch["labels"]
        return Total(right.sum(), loss.weight), loss

    def training_batch(self, step: int) -> Batch:
        return self._train.training_batch(step, self._recipe.batch_size, self._recipe.schedule.seed)

    def validation_batches(self) -> Iterator[Batch]:
        return (batch for _, batch in self._dev.in_batches(self._recipe.batch_size))


def predict(model: AutomatonModel, examples: Sequence[Example], batch_size: int = 16) -> list[str]:
    rows, groups = _encode(model, examples)
    outputs = [""] * len(examples)
    batches = rows.in_batches(batch_size)
    for chosen, batch in phases.track(batches, "predicting", -(-len(groups) // batch_size)):
        inputs = {name: batch[name] for name in ("regex", "strings")}
        matches = np.asarray(_logits(model.module, model.params, inputs)) > 0
        for group, answers in zip(chosen, matches, strict=False):
            for index, answer in zip(groups[group], answers, strict=False):
                outputs[index] = str(answer)
    return outputs


def check(model: AutomatonModel, examples: Sequence[Example]) -> None:
    _encode(model, examples)


def tokens_of(model: AutomatonModel, regex: str, string: str = "") -> tuple[list[int], list[int]]:
    """A letter that the model lacks takes the token of one that this row does not use.

    In a string, a bracket, `*` or `|` is such a letter, or it would match the regex's own mark.
    """
    known = {character: n for n, character in enumerate(model.vocabulary, FIRST_CHARACTER)}
    marks = {mark: known.pop(mark) for mark in model.vocabulary[: len(MARKS)]}
    regex, string = (
        empty_string.with_one_sign(regex),
        empty_string.standard(string).replace(empty_string.SIGN, ""),
    )
    marks[empty_string.SIGN] = EMPTY
    if new := sorted({*set(regex) - marks.keys(), *string} - known.keys()):
        letters = model.vocabulary[len(MARKS) :]
        spare = [known[letter] for letter in letters if letter not in regex + string]
        if len(spare) < len(new):
            raise InputError(
                f"it has more than the {len(letters)} distinct letters that the model can tell "
                "apart; train a model on this alphabet"
            )
        known |= zip(new, spare, strict=False)
    if len(string) > MAX_LETTERS:
        raise InputError(
            f"it is too long: {len(string):,} letters, and the model's limit is {MAX_LETTERS:,}"
        )
    return [BEGIN, *(marks.get(c) or known[c] for c in regex), END], [known[c] for c in string]


def _encode(model: AutomatonModel, examples: Sequence[Example]) -> tuple[Rows, list[list[int]]]:
    """Groups of strings that share a regex, and each group's places in `examples`."""
    by_regex, strings = collections.defaultdict(list), []
    for index, example in enumerate(phases.track(examples, "encoding rows")):
        try:
            regex, string = tokens_of(model, example.regex, example.string)
        except InputError as error:
            raise InputError(f"row {index + 1}, {example.context!r:.50}: {error}") from None
        by_regex[tuple(regex)].append(index)
        strings.append(string)
    fields, groups = collections.defaultdict(list), []
    for tokens, places in phases.track(by_regex.items(), "grouping rows"):
        count = -(-len(places) // _GROUP)
        for group in (places[offset::count] for offset in range(count)):
            letters = np.zeros((max(len(strings[index]) for index in group), _GROUP), np.int32)
            labels = np.zeros(_GROUP, np.int32)
            for column, index in enumerate(group):
                letters[: len(strings[index]), column] = strings[index]
                labels[column] = _TRUE if examples[index].answer else _FALSE
            for name, value in (("regex", tokens), ("strings", letters), ("labels", labels)):
                fields[name].append(value)
            groups.append(group)
    return Rows(fields, _MULTIPLES), groups


@functools.partial(jax.jit, static_argnums=0)
def _logits(module: SoftAutomaton, params: Params, batch: Batch) -> Float[Array, "batch strings"]:
    return jax.vmap(automaton.log_odds)(_build(module, params, batch["regex"]), batch["strings"])


def _build(module: SoftAutomaton, params: Params, regexes: Array, *, train: bool = False) -> Any:
    return jax.vmap(functools.partial(module.apply, {"params": params}, train=train))(regexes)


def _cross_entropy(logits: Array, batch: Batch) -> Total:
    losses = optax.sigmoid_binary_cross_entropy(logits, batch["labels"] == _TRUE)
    real = batch["labels"] > 0
    return Total(jnp.where(real, losses, 0).sum(), real.sum())


def _openness(free: Float[Array, "batch states states"]) -> Float[Array, " batch"]:
    """Long moves cost more. The logarithm keeps a gradient on moves that are wide open."""
    places = np.arange(free.shape[-1])
    return (-jnp.log1p(-0.9999 * free) * (1 + abs(places - places[:, None]) / 2)).sum((1, 2))


def _shuffle_letters(batch: Batch, tokens: int, key: PRNGKeyArray) -> Batch:
    """Renames the letters of each regex and its strings, which changes no label."""
    first, rows = FIRST_CHARACTER + len(MARKS), len(batch["regex"])
    letters = first + jax.random.uniform(key, (rows, tokens - first)).argsort(-1)
    names = jnp.concatenate([jnp.tile(jnp.arange(first), (rows, 1)), letters], -1)
    rename = jax.vmap(lambda row, old: jnp.where(old == EMPTY, EMPTY, row[old]))
    return batch | {name: rename(names, batch[name]) for name in ("regex", "strings")}
