"""The simulators by name, and the recipes by which a model of each is trained from scratch."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from fastflex_jax.domains.blocks.simulation import simulator as blocks
from fastflex_jax.errors import require_choice, require_range
from fastflex_jax.learners.in_context.blocks.model import MetaModel
from fastflex_jax.learners.in_context.method import InContextModel
from fastflex_jax.learners.in_context.text import batches, meta_training
from fastflex_jax.learners.in_context.text import model as text
from fastflex_jax.learners.in_context.text.model import TextModel
from fastflex_jax.learners.in_context.text.vocabulary import EITHER, Vocabulary
from fastflex_jax.learners.in_context.training import MetaTraining
from fastflex_jax.models.encoder_decoder import Architecture
from fastflex_jax.sessions import speakers
from fastflex_jax.sessions.turns import MAX_TURNS, Session
from fastflex_jax.training.recipes import Recipe

SIMULATORS = {"blocks": blocks.sessions, **text.SIMULATORS}
RECIPES = {
    "blocks": Recipe(16_000, 1000, 4, 80, 8e-3),
    "strings": Recipe(8000, 500, 2, 56, 5e-3),
    "general": Recipe(5000, 500, 2, 48, 5e-3),
}
HELD_OUT = 96
_SESSIONS_FOR_A_VOCABULARY = 300


def simulate(name: str, seed: int = 0, turns: int = 80) -> Iterator[Session]:
    """An endless stream of simulated speakers, of "blocks", "strings" or "general" worlds."""
    require_choice("name", name, SIMULATORS)
    require_range("seed", seed, 0, 2**32 - 1)
    require_range("turns", turns, 1, MAX_TURNS)
    return speakers.numbered(SIMULATORS[name](int(seed), int(turns)))


def untrained(name: str, width: int = 64) -> InContextModel:
    if name == "blocks":
        return MetaModel.untrained(width)
    if name == "general":
        architecture = Architecture("attn2attn", width, conv_layers=2, dropout=0.0)
        lengths = ((24, 40, 64, 40),)
        model = TextModel(architecture, Vocabulary(EITHER), lengths, text.WINDOW, {}, 0, name)
        return dataclasses.replace(model, most_names=text.MOST_NAMES, finds_classes=True)
    sample = itertools.islice(SIMULATORS[name]("vocabulary", 64), _SESSIONS_FOR_A_VOCABULARY)
    turns = [turn for each in sample if each.name == "english" for turn in each.turns]
    vocabulary = Vocabulary("characters").extended(turns)
    architecture = Architecture("attn2attn", width, conv_layers=3, dropout=0.0)
    usual = batches.usual_lengths(vocabulary, turns[:5000])
    return TextModel(architecture, vocabulary, usual, text.WINDOW, {}, 0, name, finds_classes=True)


def training(
    start: InContextModel,
    recipe: Recipe,
    held_out_size: int = HELD_OUT,
    trains: Callable[[str], bool] | None = None,
    **simulator_options: Any,
) -> MetaTraining:
    """Trains `start` on its own simulator."""
    require_range("held_out_size", held_out_size, 1, 10**5)
    assert start.simulator
    simulator = functools.partial(start.simulator, **simulator_options)
    simulated = speakers.simulated(simulator, recipe.turns, held_out_size, recipe.seed)
    simulated = simulated._replace(record={**simulated.record, **simulator_options})
    if isinstance(start, TextModel):
        return meta_training.training(start, simulated, recipe, trains)
    return MetaTraining.of(start, simulated, recipe, trains=trains)
