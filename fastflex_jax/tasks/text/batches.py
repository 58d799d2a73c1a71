"""A user's sessions as training data: the batch of each step."""

import functools
import itertools
import random
import string
from collections.abc import Iterator, Sequence

import numpy as np

from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.tasks.text import texts
from fastflex_jax.tasks.text.encoding import EncodedRequest
from fastflex_jax.tasks.text.model import LENGTHS, TextModel
from fastflex_jax.tasks.text.splits import Sessions
from fastflex_jax.tasks.text.vocabulary import Vocabulary
from fastflex_jax.training import batches

_POOL, _SCORING_BATCH = 16, 128
# In this share of rows, some words and tokens are shown as unknown ones.
_DISGUISED_ROWS = 0.3


def encode(
    vocabulary: Vocabulary, turn: Turn, alias: dict[str, str], labels: bool = False
) -> Arrays:
    encoded = EncodedRequest(vocabulary, turn.request)
    more = {"labels": encoded.labels(turn.target)} if labels else {}
    return {**encoded.inputs(alias=alias), **encoded.answer(turn.target), **more}


def usual_lengths(vocabulary: Vocabulary, turns: Sequence[Turn]) -> tuple[tuple[int, ...], ...]:
    """Up to three shapes, which hold half of the turns, nine in ten, and all of them."""
    rows = (encode(vocabulary, turn, {}) for turn in turns)
    lengths = np.array([[max(len(row[name]), 1) for name in LENGTHS] for row in rows])
    sizes = (lengths / np.quantile(lengths, 0.9, axis=0)).max(-1)
    shapes = [lengths[sizes <= np.quantile(sizes, share)].max(0) for share in (0.5, 0.9, 1)]
    # Each shape costs half a minute to compile, so it must save a quarter of the next one's work.
    kept = [each for each, larger in itertools.pairwise(shapes) if each.sum() < 0.75 * larger.sum()]
    return tuple(tuple(shape.tolist()) for shape in (*kept, shapes[-1]))


class Batches:
    """Rows are encoded as they are needed, so a million of them cost no more than a thousand."""

    def __init__(self, model: TextModel, sessions: Sessions, batch_size: int, seed: int) -> None:
        self._model, self._size, self._seed = model, batch_size, seed
        self._sessions, self._turns = sessions, list(itertools.chain(*sessions))
        self._ends = list(itertools.accumulate(map(len, sessions)))
        self._pool = functools.lru_cache(maxsize=1)(self._make_pool)

    def rows(self, step: int) -> Arrays:
        number, place = divmod(step, _POOL)
        return self._pool(number)[place]

    def sessions(self, step: int) -> Arrays:
        """Runs of consecutive turns. Half of their speakers have words of their own."""
        rng, window = random.Random(f"{self._seed} sessions {step}"), self._model.window
        count = max(round(self._size / window), 1)
        runs = []
        for session in rng.choices(self._sessions, cum_weights=self._ends, k=count):
            start = rng.randrange(max(len(session) - window, 0) + 1)
            runs.append(self._run(rng, session[start : start + window]))
        return self._stacked_runs(runs)

    def held_out(self) -> Iterator[Arrays]:
        """Every turn once: as rows, or for a meta-learner in runs."""
        if not (window := self._model.window):
            for start in range(0, len(self._turns), _SCORING_BATCH):
                turns = self._turns[start : start + _SCORING_BATCH]
                rows = [encode(self._model.vocabulary, turn, {}) for turn in turns]
                yield _stacked(rows, self._model.shapes[-1:], _SCORING_BATCH)
            return
        rng = random.Random(self._seed)
        for session in self._sessions:
            for start in range(0, len(session), window):
                run = self._run(rng, session[start : start + window])
                yield _with_axis([_stacked(run, _with_labels(self._model.shapes[-1:]), window)])

    def _make_pool(self, number: int) -> list[Arrays]:
        """Rows of about one size share a batch, so that little of it is padding."""
        rng, shapes = random.Random(f"{self._seed} rows {number}"), self._model.shapes
        size, vocabulary = self._size, self._model.vocabulary
        chosen = batches.rows_at(
            number, size=len(self._turns), batch_size=_POOL * size, seed=self._seed
        )
        turns = (self._turns[index] for index in chosen)
        rows = [encode(vocabulary, turn, _disguises(rng, vocabulary, turn)) for turn in turns]
        rows.sort(key=lambda row: sum(not _fits(row, shape) for shape in shapes))
        starts = rng.sample(range(0, len(rows), size), _POOL)
        return [_stacked(rows[start : start + size], shapes, size) for start in starts]

    def _run(self, rng: random.Random, turns: Sequence[Turn]) -> list[Arrays]:
        vocabulary = self._model.vocabulary
        share = rng.choice([0, 0, 0, rng.random(), 1, 1])
        said = (EncodedRequest(vocabulary, turn.request).said.words for turn in turns)
        words = (
            word
            for word in dict.fromkeys(itertools.chain(*said))
            if all(map(texts.is_letter, word))
        )
        alias = {word: invented(rng, word) for word in words if rng.random() < share}
        return [encode(vocabulary, turn, alias, labels=True) for turn in turns]

    def _stacked_runs(self, runs: Sequence[list[Arrays]]) -> Arrays:
        """The longest tenth of turns would double the cost, so only `rows` trains on those."""
        shape = _with_labels(self._model.shapes[-2:])[0]
        kept = [[row for row in run if _fits(row, shape)] for run in runs]
        template = padding.template(runs[0][:1], shape)
        return _with_axis([padding.stack(run, template, self._model.window) for run in kept])


def invented(rng: random.Random, word: str) -> str:
    """A short word keeps its length, since that is a sign that it spells something."""
    return "".join(
        rng.choices(string.ascii_lowercase, k=len(word) if len(word) < 3 else rng.randint(3, 8))
    )


def _disguises(rng: random.Random, vocabulary: Vocabulary, turn: Turn) -> dict[str, str]:
    """So that it learns to handle what it has never seen. A word goes with the token it names."""
    if rng.random() > _DISGUISED_ROWS:
        return {}
    encoded = EncodedRequest(vocabulary, turn.request)
    tokens = {*encoded.cells, *turn.target.split()} if vocabulary.kind == "words" else set()
    names = {token.casefold() for token in tokens}
    alias = {
        word: invented(rng, word)
        for word in dict.fromkeys(encoded.said.words)
        if rng.random() < (0.5 if word in names else 0.1)
    }
    share = 0.2 if tokens else 0.02
    for cell in dict.fromkeys(encoded.cells):
        is_said = bool(tokens) and cell.casefold() in encoded.said.words
        if (
            cell.casefold() in alias
            if is_said
            else texts.is_letter(cell[0]) and rng.random() < share
        ):
            alias[f" {cell}"] = ""
    return alias


def _fits(row: Arrays, shape: Shape) -> bool:
    return all(len(row[name]) <= shape[name] for name in LENGTHS)


def _with_labels(shapes: Sequence[Shape]) -> list[Shape]:
    return [{**shape, "labels": shape["cells"]} for shape in shapes]


def _stacked(rows: Sequence[Arrays], shapes: Sequence[Shape], count: int) -> Arrays:
    longest = {name: max(len(row[name]) for row in rows) for name in shapes[-1]}
    fitting = (s for s in shapes if all(longest[name] <= s[name] for name in s))
    # A rare longer row doubles every length, so that such rows compile few further shapes.
    times = max(padding.bucket(-(-longest[name] // n), [1]) for name, n in shapes[-1].items())
    shape = next(fitting, {name: times * length for name, length in shapes[-1].items()})
    return padding.stack(rows, padding.template(rows[:1], shape), count)


def _with_axis(runs: Sequence[Arrays]) -> Arrays:
    return {name: np.stack([run[name] for run in runs]) for name in runs[0]}
