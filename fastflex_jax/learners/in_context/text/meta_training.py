"""How a text model's meta-learner is trained. The editor inside it also trains alone."""

import functools
import random
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from fastflex_jax.learners.in_context.batches import Run
from fastflex_jax.learners.in_context.network import TURN
from fastflex_jax.learners.in_context.text import batches, editor, pointer
from fastflex_jax.learners.in_context.text.codec import ALONE
from fastflex_jax.learners.in_context.text.model import TextModel
from fastflex_jax.learners.in_context.training import MetaTraining, encoded_run
from fastflex_jax.online.padding import Arrays
from fastflex_jax.sessions import invented_words
from fastflex_jax.sessions.speakers import Speakers
from fastflex_jax.sessions.turns import Session
from fastflex_jax.training.recipes import Recipe

# Of the speakers whose words the model knows, those that the editor gets alone, and those that are
# cut into brief sessions.
_SHARE_ALONE, _SHARE_BRIEF = 0.3, 0.45
_BRIEF_LENGTHS = (1, 2, 4, 8)
# Spelling out every word would double the cost. Training keeps this share of the longer ones.
_SHORT_WORD, _SHARE_SPELLED = 3, 0.2


class _Alone(Session):
    """Rows for the editor without its meta-learner, which is how the ensemble uses it."""


class _Brief(Session):
    """Rows to cut into short sessions, where the context cannot stand in for knowing the words."""


def training(
    start: TextModel,
    speakers: Speakers,
    recipe: Recipe,
    trains: Callable[[str], bool] | None = None,
    inputs: Sequence[Path] = (),
) -> MetaTraining:
    model = start.upgraded()

    def draw(pool: int, count: int) -> list[Session]:
        rng = random.Random(f"{recipe.seed} alone {pool}")
        shares = _SHARE_ALONE, _SHARE_BRIEF, 1 - _SHARE_ALONE - _SHARE_BRIEF
        kinds = rng.choices([_Alone, _Brief, Session], shares, k=count)
        return [
            kind(each.name, each.turns) if is_known(each) else each
            for kind, each in zip(kinds, speakers.draw(pool, count), strict=True)
        ]

    def is_known(session: Session) -> bool:
        words = [invented_words.words_in([turn]) for turn in session.turns]
        known = [word in model.vocabulary.word_rows for each in words for word in each]
        return sum(known) > 0.85 * len(known)

    encode = functools.partial(_encoded, model)
    return MetaTraining.of(
        start, speakers._replace(draw=draw), recipe, trains=trains, inputs=inputs, encode=encode
    )


def _encoded(model: TextModel, session: Session) -> Run:
    rng = random.Random(session.fingerprint())
    if is_alone := isinstance(session, _Alone):
        run: Run = [batches.disguised(rng, model.vocabulary, turn) for turn in session.turns]
    else:
        length = rng.choice(_BRIEF_LENGTHS) if isinstance(session, _Brief) else len(session.turns)
        run = _in_parts(model, session, length)
    if model.vocabulary.kind != "words":
        last_entry = pointer.OTHER + len(model.vocabulary.entries)
        run = [_with_fewer_spellings(rng, turn, last_entry) for turn in run]
    return [{**turn, ALONE: np.array(is_alone)} for turn in run]


def _in_parts(model: TextModel, session: Session, length: int) -> Run:
    """As sessions of this length, end to end."""
    starts = range(0, len(session.turns), length)
    parts = (Session(session.name, session.turns[start : start + length]) for start in starts)
    return [
        {**turn, TURN: np.array(number, np.int32)}
        for part in parts
        for number, turn in enumerate(encoded_run(model, part))
    ]


def _with_fewer_spellings(rng: random.Random, turn: Arrays, last_entry: int) -> Arrays:
    """A word stays if it is short, or if the target has all of its characters."""
    piece = editor.Piece(*turn["pieces"].T)
    is_long = (piece.from_start + piece.from_end >= _SHORT_WORD) & (piece.variant < 2)
    if not is_long.any():
        return turn
    target = set(turn["target"].tolist())
    rows = list(zip(piece.word.tolist(), piece.variant.tolist(), strict=True))
    unwanted = {
        row for row, token in zip(rows, piece.token.tolist(), strict=True) if token not in target
    }
    dropped = {row for row in sorted(unwanted) if rng.random() > _SHARE_SPELLED}
    kept = ~(is_long & np.array([row in dropped for row in rows]))
    fewer = {name: turn[name][kept] for name in ("pieces", "offer_keys") if name in turn}
    # A character that only a dropped word had can no longer be written.
    lost = set(piece.token[~kept].tolist()) - set(piece.token[kept].tolist())
    lost -= set(editor.Cell(*turn["cell_tokens"].T).token.tolist())
    answer = [pointer.OTHER if t in lost and t > last_entry else t for t in turn["target"].tolist()]
    return {**turn, **fewer, "target": np.array(answer, np.int32)}
