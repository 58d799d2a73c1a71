"""What a frozen sentence encoder adds to a turn's inputs, for a model that has one.

It mostly compares: the instruction with earlier ones, its words with the state's names, and its
words with those that filled each field before.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastflex_jax.errors import InputError
from fastflex_jax.learners.edits import history
from fastflex_jax.learners.edits.candidates import MOST_BLANKS, Candidates
from fastflex_jax.learners.edits.history import History
from fastflex_jax.learners.edits.tokens import Tokens, parts_of
from fastflex_jax.learners.edits.view import Trait
from fastflex_jax.models import bert
from fastflex_jax.online.padding import Arrays

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WIDTH = 384
# The third axis of `similarity_rates`, which `_field_features` fills.
FIELD_FEATURES = 4 * history.POSITIONS + 4
# A word's vector is from this layer, counted from 0. Later ones say more of its sentence.
_WORD_LAYER = 3
_NAMING_KINDS = ("key", "value", "holds")


class Vectors(NamedTuple):
    """Each has length 1. `embeddings` are of the words alone, without their neighbours."""

    sentence: np.ndarray
    words: np.ndarray
    embeddings: np.ndarray


@dataclasses.dataclass(frozen=True)
class Semantics:
    """`name` is the encoder's on the hub, or its folder. It is loaded when first needed."""

    name: str

    @property
    def encoder(self) -> bert.SentenceEncoder:
        if (found := bert.load(self.name)).width != WIDTH:
            raise InputError(f"{self.name} is not this model's encoder, which is {MINILM}")
        return found

    def inputs(
        self, candidates: Candidates, past: History, traits: Sequence[Trait], rows: int
    ) -> Arrays:
        """`traits` are those of the turn, in order, and the arrays for them have so many `rows`."""
        own = self._vectors(candidates.view.tokens.utterance)
        earlier = [self._vectors(turn.tokens.utterance) for turn in past.turns]
        by_turn = np.array([each.sentence @ own.sentence for each in earlier], np.float32)
        by_trait = np.zeros(rows, np.float32)
        for number, trait in enumerate(traits):
            if trait and trait[0] in _NAMING_KINDS and isinstance(trait[-1], str):
                by_trait[number] = (own.embeddings @ self.embedding(trait[-1])).max()
        rates = np.zeros((1 + len(own.words), MOST_BLANKS, FIELD_FEATURES), np.int8)
        if fields := [field for field, _ in candidates.blanks]:
            names = np.stack([self.embedding(field) for field in fields])
            rates[1:, : len(fields)] = _quantised(
                _field_features(own, earlier, by_turn, past, fields, names)
            )
        # The elements of a unit vector are small, so these are scaled to fill a byte's range.
        return {
            "sentence": _quantised(5 * own.sentence),
            "word_vectors": _quantised(5 * np.pad(own.words, ((1, 0), (0, 0)))),
            "turn_similarities": _quantised(np.pad(by_turn, (0, history.CAPACITY - len(by_turn)))),
            "trait_similarities": _quantised(by_trait),
            "similarity_rates": rates,
        }

    @functools.lru_cache(maxsize=2**11)  # noqa: B019
    def _vectors(self, utterance: str) -> Vectors:
        tokens, (offsets, by_layer) = Tokens(utterance), self.encoder.read(utterance)
        (starts, ends), (firsts, lasts) = np.array(tokens.offsets).T, np.array(offsets).T
        overlaps = (starts[:, None] < lasts) & (firsts < ends[:, None])
        words = _unit(overlaps.astype(np.float32) @ by_layer[_WORD_LAYER])
        return Vectors(
            _unit(by_layer[-1].mean(0)), words, np.stack([*map(self.embedding, tokens.typed)])
        )

    @functools.lru_cache(maxsize=2**14)  # noqa: B019
    def embedding(self, name: str) -> np.ndarray:
        return _unit(self.encoder.embedding(" ".join(parts_of(name))).astype(np.float32))


def _field_features(
    own: Vectors,
    earlier: Sequence[Vectors],
    by_turn: np.ndarray,
    past: History,
    fields: Sequence[str],
    names: np.ndarray,
) -> np.ndarray:
    """By word and field. Ridge regression and the nearest words each predict a word's labels."""
    tagged = [number for number, turn in enumerate(past.turns) if len(turn.features)]
    found = np.zeros((len(own.words), len(fields), FIELD_FEATURES), np.float32)
    found[..., -1] = (by_name := own.embeddings @ names.T)
    found[..., -2] = by_name.max(0)
    if not tagged:
        return found
    words = np.concatenate([earlier[number].words for number in tagged])
    labels = history.labels([past.turns[number] for number in tagged], fields)
    mean = np.concatenate([words, own.words]).mean(0)
    words, asked = _unit(words - mean), _unit(own.words - mean)
    cosines = asked @ words.T
    if len(words) < WIDTH:  # The two forms are equal, and each is quick for one shape.
        by_ridge = _solved(words @ words.T, cosines.T).T
    else:
        by_ridge = _solved(words.T @ words, asked.T).T @ words.T
    nearness = np.exp(8 * (cosines - 1))
    by_nearness = nearness / (nearness.sum(1, keepdims=True) + 0.01)
    both = np.concatenate([np.tensordot(each, labels, 1) for each in (by_ridge, by_nearness)], -1)
    found[..., : both.shape[-1]], found[..., both.shape[-1] : -4] = both[:, :-1], both[:, -1:]
    filling = labels[:, -1, 0] > 0
    found[..., -3] = (cosines[:, filling, None] * labels[filling, :-1, 0]).max(1, initial=0)
    weights = np.exp(8 * (by_turn[tagged] - 1))
    by_each = ({span[0] for span in past.turns[number].spans} for number in tagged)
    filled = [[field in each for field in fields] for each in by_each]
    found[..., -4] = weights @ np.array(filled, np.float32) / (weights.sum() + 0.01)
    return found


def _solved(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    gram[np.diag_indices_from(gram)] += 0.5
    return np.linalg.solve(gram, right)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6)


def _quantised(values: np.ndarray) -> np.ndarray:
    return np.rint(127 * values.clip(-1, 1)).astype(np.int8)
