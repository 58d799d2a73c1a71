"""An endless stream of rows for pre-training, with a label for every prefix and suffix."""

import functools
import hashlib
import random
from collections.abc import Set
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int

from fastflex_jax.errors import InputError
from fastflex_jax.regset import enumeration
from fastflex_jax.regset.batching import Batch
from fastflex_jax.regset.languages import SIZE_LENGTHS, Language
from fastflex_jax.regset.models import tokenizers
from fastflex_jax.regset.syntax import Regex

ALPHABET = "ab"
_LONGEST = SIZE_LENGTHS[-1]
_RESERVE_EVERY = 20
# The `checksum` of each language in a published dev or test split, so that none need be downloaded.
PUBLISHED_CHECKSUMS = Path(__file__).with_name("held_out_checksums.txt")
# Batches are generated this many at a time and sorted by length, so that little is padding.
_POOL, _LENGTH_MULTIPLE = 16, 4
# A string is drawn from the language, and then this share is redrawn at random, or has one slip.
_RANDOM_SHARE, _SLIP_SHARE = 0.25, 0.35


def languages(max_operators: int, *, reserved: bool) -> dict[Language, Regex]:
    """Every twentieth language is reserved for generated test sets, and is never pre-trained on."""
    levels = enumeration.shortest_regexes(ALPHABET, max_operators)
    return {
        language: regex
        for level in levels
        for number, (language, regex) in enumerate(level.items(), start=1)
        if (number % _RESERVE_EVERY == 0) == reserved
    }


def checksum(language: Language) -> str:
    text = repr((language.letters, language.moves, sorted(language.accepting)))
    return hashlib.sha256(text.encode()).hexdigest()[:10]


class GeneratedRows:
    """Rows `REGEX STRING` in bytes. A batch is a pure function of its step.

    No language of a published dev or test split is among them, whatever else is `excluded`.

    A batch has `inputs` and `targets`, and `labels`: for each letter of the string, 2 where the
    prefix that ends there matches and 1 where it does not, and the same for the suffix that starts
    there. Every other token has 0.
    """

    def __init__(self, max_operators: int, excluded: Set[Language]) -> None:
        known = languages(max_operators, reserved=False)
        published = set(PUBLISHED_CHECKSUMS.read_text("ascii").split())
        kept = [each for each in known if each not in excluded and checksum(each) not in published]
        if not kept:
            raise InputError("every language is excluded, so there is nothing to pre-train on")
        self.regexes = [known[language] for language in kept]
        states = range(max(len(language.moves) for language in kept))
        self._moves = np.array(
            [[[each.move(min(s, each.dead), c) for c in ALPHABET] for s in states] for each in kept]
        )
        self._accepting = np.array([[s in each.accepting for s in states] for each in kept])
        # By language, length and state: how many strings of that length are accepted from there.
        counts, rows = [self._accepting.astype(np.float32)], np.arange(len(kept))[:, None, None]
        for _ in SIZE_LENGTHS:
            counts.append(counts[-1][rows, self._moves].sum(-1))
        self._counts = np.stack(counts, 1)
        # Without weights, five rows in six would have the most operators, and few a large language.
        operators = np.array([regex.operators for regex in self.regexes])
        sizes = self._counts[:, 1:, 0].sum(-1)
        weights = np.bincount(operators)[operators] ** -0.5 * np.log2(1 + sizes)
        self._chances = weights / weights.sum()
        self._pool = functools.lru_cache(maxsize=1)(self._generate)

    def batch(self, step: int, batch_size: int, seed: int) -> Batch:
        number, place = divmod(step, _POOL)
        return self._pool(number, batch_size, seed)[place]

    def _generate(self, number: int, batch_size: int, seed: int) -> list[Batch]:
        rng, shuffler = np.random.default_rng([seed, number]), random.Random(f"{seed} {number}")
        chosen = rng.choice(len(self.regexes), _POOL * batch_size, p=self._chances)
        letters, lengths = self._strings(rng, chosen)
        matches = self._matches(chosen, letters, lengths)
        encode, count = tokenizers.Bytes().encode, len(chosen)
        texts = [enumeration.either_way_round(shuffler, self.regexes[i]).text for i in chosen]
        totals = np.array([len(text) for text in texts]) + lengths + 2
        inputs = np.zeros((count, totals.max() + _LENGTH_MULTIPLE), np.int32)
        labels = np.zeros((*inputs.shape, 2), np.int32)
        for row, (text, length) in enumerate(zip(texts, lengths, strict=True)):
            string = "".join(ALPHABET[letter] for letter in letters[row, :length])
            inputs[row, : totals[row]] = encode(f"{text} {string}")
            labels[row, len(text) + 1 : totals[row] - 1] = 1 + matches[row, :length]
        answers = np.array([encode("False"), [*encode("True"), 0]], np.int32)
        targets = answers[matches[:, 0, 1].astype(int)]

        def batch(rows: np.ndarray) -> Batch:
            width = -(-totals[rows].max() // _LENGTH_MULTIPLE) * _LENGTH_MULTIPLE
            fields = {"inputs": inputs[rows, :width], "labels": labels[rows, :width]}
            return {**fields, "targets": targets[rows]}

        return [batch(rows) for rows in rng.permutation(np.argsort(totals).reshape(_POOL, -1))]

    def _strings(
        self, rng: np.random.Generator, chosen: Int[np.ndarray, " rows"]
    ) -> tuple[Int[np.ndarray, "rows longest"], Int[np.ndarray, " rows"]]:
        """A length that the language has, and then each of its strings of that length alike."""
        count, counts = len(chosen), self._counts[chosen]
        rows, states = np.arange(count), np.zeros(count, int)
        lengths = 1 + (rng.random((count, _LONGEST)) * (counts[:, 1:, 0] > 0)).argmax(-1)
        letters = np.zeros((count, _LONGEST), int)
        for place in range(_LONGEST):
            targets = self._moves[chosen, states]
            ways = counts[rows[:, None], np.maximum(lengths - place - 1, 0)[:, None], targets]
            letters[:, place] = rng.random(count) * ways.sum(-1) >= ways[:, 0]
            states = targets[rows, letters[:, place]]
        kind = rng.random(count)
        letters[rows, rng.integers(lengths)] ^= kind > 1 - _SLIP_SHARE
        redrawn = kind < _RANDOM_SHARE
        letters[redrawn] = rng.integers(2, size=letters[redrawn].shape)
        lengths[redrawn] = rng.choice(SIZE_LENGTHS, redrawn.sum())
        return letters, lengths

    def _matches(
        self, chosen: np.ndarray, letters: np.ndarray, lengths: np.ndarray
    ) -> Bool[np.ndarray, "rows longest prefix_or_suffix"]:
        """Runs the DFA from every start at once. The first run gives the prefixes."""
        languages, starts = chosen[:, None], np.arange(_LONGEST)
        states, prefixes = np.zeros(letters.shape, int), []
        for place in starts:
            moved = self._moves[languages, states, letters[:, place, None]]
            states = np.where((starts <= place) & (place < lengths[:, None]), moved, states)
            prefixes.append(self._accepting[chosen, states[:, 0]])
        return np.stack([np.stack(prefixes, 1), self._accepting[languages, states]], -1)
