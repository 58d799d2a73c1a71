"""The offline phase of the text task, on a user's own rows."""

import dataclasses
import itertools
import random
from collections.abc import Callable, Sequence
from typing import Any

from fastflex_jax.domains.text import texts
from fastflex_jax.domains.text.simulation.row_speakers import RowSpeakers
from fastflex_jax.errors import require_range
from fastflex_jax.evaluation.offline import Training
from fastflex_jax.learners.in_context.batches import cost_of
from fastflex_jax.learners.in_context.text import batches, meta_training
from fastflex_jax.learners.in_context.text.editor_training import EditorTraining
from fastflex_jax.learners.in_context.text.encoding import EncodedRequest
from fastflex_jax.learners.in_context.text.model import WINDOW, TextModel
from fastflex_jax.learners.in_context.text.vocabulary import MAX_ENTRIES, Vocabulary
from fastflex_jax.models.encoder_decoder import Architecture
from fastflex_jax.sessions import speakers, splits
from fastflex_jax.sessions.training_data import Data
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.storage import files
from fastflex_jax.training import mesh
from fastflex_jax.training.recipes import Recipe

META = "meta"
_SHAPE = ("width", "lstm_layers", "conv_layers", "dropout")
# The vocabulary and the shapes are counted in samples of this many rows.
_COUNTED_ROWS, _MEASURED_ROWS = 100_000, 20_000
# An editor alone reads about this many words and tokens, or passes over the data this often.
_EDITOR_BUDGET, _MOST_EPOCHS, _FEWEST_STEPS = 16_000_000, 60, 600
# A meta-learner does this much work, in the units of `cost_of`, or sees each utterance this often.
_META_BUDGET, _USES_OF_AN_UTTERANCE, _FEWEST_TURNS = 6_500_000, 60, 30_000
_TURNS, _VALIDATION_SPEAKERS = 48, 24


def training(
    data: Data,
    validation: Data,
    tokens: str | None,
    start: TextModel | None,
    general: Callable[[], TextModel],
    trains: Callable[[str], bool] | None,
    options: dict[str, Any],
) -> Training:
    """Holds some rows out. Without a `start`, a meta-learner starts from `general` if it fits."""
    arch = options.pop("arch", META if start is None or start.window else "attn2attn")
    shape = {name: options.pop(name) for name in _SHAPE if name in options}
    require_range("seed", seed := options.get("seed", 0), 0, 2**32 - 1)
    was_asked, tokens = bool(tokens), tokens or _likely_tokens(data.sessions)
    if not was_asked and tokens == "words":  # Then no white space may be lost.
        data, validation = (
            each.parsed(texts.token_domain(tokens, True)) for each in (data, validation)
        )
    if start is None:
        start = first_model(
            {**shape, "arch": arch, "dropout": shape.get("dropout", 0.1)}, tokens, general
        )
    both = [each.parsed(texts.token_domain(tokens)).sessions for each in (data, validation)]
    split = splits.hold_out(both[0], both[1], seed)
    rows = list(splits.rows_of(split.train))
    model = _fitted(start.with_tokens(tokens).upgraded(), rows, seed)
    record = {
        "data": speakers.digest(itertools.chain(*both)),
        "rows": {
            name: sum(len(session.turns) for session in getattr(split, name))
            for name in ("train", "validation", "test")
        },
        "architecture": model.architecture.describe(),
    }
    (scored, test), recall = splits.unseen(split.train, split.validation, split.test)
    split = split._replace(validation=scored, test=test)
    note = f"{splits.what_was_held_out(split.by_speaker)} {recall}".strip()
    inputs, usual = [*data.files, *validation.files], model.shapes[-2:][0]
    if not model.window:
        size = options.get("batch_size", mesh.filling(64, options.get("devices", 1)))
        require_range("batch_size", size, 1, 2**16)
        cost = usual["words"] + usual["cells"] + usual["target"] + usual["pieces"] / 4
        passes = max(_MOST_EPOCHS * len(rows) // size, _FEWEST_STEPS)
        steps = max(min(passes, int(_EDITOR_BUDGET / cost / size)), 1)
        recipe = Recipe(steps, -(-steps // 20), size, 1, 5e-3, patience=6, weight_decay=0.1)
        recipe = recipe.with_options(**options)
        note += " The test learns nothing online."
        return EditorTraining(
            start=model,
            splits=split,
            note=note,
            recipe=recipe,
            record=record,
            trains=trains,
            inputs=inputs,
        )

    devices = 1 if "batch_size" in options else options.get("devices", 1)
    require_range("batch_size", size := options.pop("batch_size", 2 * _TURNS), 1, 2**16)
    length = options.pop("turns", min(_TURNS, size))
    require_range("turns", length, 1, 1024)
    wanted = _USES_OF_AN_UTTERANCE * len({row.utterance for row in rows})
    turns = min(
        max(wanted, _FEWEST_TURNS * (1 if model.params else 4)), _META_BUDGET / cost_of(usual)
    )
    count = max(round(size / length), 1)
    steps = max(int(turns / count / length), 1)
    rate = 3e-3 if model.params else 5e-3
    recipe = Recipe(steps, -(-steps // 10), count, length, rate, patience=4, weight_decay=0.1)
    recipe = recipe.with_options(**options | {"devices": devices})
    made = _made_speakers(split, note, tokens, length, seed, record)
    return meta_training.training(model, made, recipe, trains, inputs)


def first_model(shape: dict, tokens: Any, general: Callable[[], TextModel]) -> TextModel:
    """`general`, if that has this shape, and otherwise a model with no weights."""
    arch, shape = shape.get("arch", META), {n: value for n, value in shape.items() if n != "arch"}
    if arch != META:
        architecture = Architecture(arch, **{"conv_layers": 3, **shape})
        return TextModel(architecture, Vocabulary(tokens), ((1, 1, 1, 1),), 0, {})
    usual = (model := general()).architecture
    architecture = dataclasses.replace(usual, **shape)
    fits = dataclasses.replace(architecture, dropout=usual.dropout) == usual
    params = model.params if fits else {}
    return dataclasses.replace(model, architecture=architecture, params=params, window=WINDOW)


def _fitted(model: TextModel, rows: Sequence[Turn], seed: int) -> TextModel:
    """With the words, the tokens and the usual lengths of these rows."""
    sample = random.Random(seed).sample(rows, min(len(rows), _COUNTED_ROWS))
    vocabulary, measured = model.vocabulary.extended(sample), sample[:_MEASURED_ROWS]
    if len(vocabulary.entries) == MAX_ENTRIES:
        beyond = sum(
            bool(EncodedRequest(vocabulary, t.request).untaught(t.target)) for t in measured
        )
        files.warn(
            f"a model can write only {MAX_ENTRIES:,} tokens that neither the state nor the "
            f"utterance gives, and {beyond / len(measured):.1%} of these targets need others"
        )
    lengths = batches.usual_lengths(vocabulary, measured)
    return dataclasses.replace(model.with_vocabulary(vocabulary), lengths=lengths, trained_on=None)


def _made_speakers(
    split: splits.Splits, note: str, tokens: str, turns: int, seed: int, record: dict[str, Any]
) -> speakers.Speakers:
    train, held_out = (
        RowSpeakers([session.turns for session in each], tokens, turns)
        for each in (split.train, split.validation)
    )

    def draw(pool: int, count: int) -> list[Session]:
        rng = random.Random(f"{seed} {pool}")
        return [train.speaker(rng) for _ in range(count)]

    rng = random.Random(seed)
    validation = [held_out.speaker(rng, n % 3 == 0) for n in range(_VALIDATION_SPEAKERS)]
    test = [Session("test", tuple(splits.rows_of(split.test)))]
    if split.by_speaker:
        test = [Session(f"test {n}", each.turns) for n, each in enumerate(split.test, start=1)]
    note += (
        " The test plays its rows as they are. Validation is harder: two thirds of its speakers "
        "get words and habits to learn."
    )
    return speakers.Speakers(draw, validation, test, note, record)


def _likely_tokens(sessions: Sequence[Session]) -> str:
    states = [
        text for each in sessions for turn in each.turns for text in (turn.state, turn.target)
    ]
    tokens = "words" if 2 * sum(" " in text for text in states) > len(states) else "characters"
    files.warn(f"--tokens was not given, so states are split into {tokens}")
    return tokens
