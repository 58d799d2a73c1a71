"""Forms whose fields take words of like meaning, from which a model learns to use its encoder.

The sentences are real, and the fields are made up: each takes the words that the encoder puts
nearest to one that is drawn at random.
"""

import collections
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import regex

from fastflex_jax.domains.json.simulation.language import Language
from fastflex_jax.sessions.turns import Opening, Request, Session

_SENTENCES, _LONGEST = 3000, 12
# The commonest words belong to no class. A rare word may extend the value before it.
_COMMON, _RARE = 50, 3
_WORD = regex.compile(r"[\w']+")


def examples(
    rng: random.Random, dialogues: Sequence[Session], embed: Callable[[str], np.ndarray]
) -> Iterator[tuple[Request, Any]]:
    """`embed` gives a word's vector, of length 1."""
    case: Any = rng.choice([str, str.lower, str.lower])
    drawn = (rng.choice(rng.choice(dialogues).turns).utterance for _ in range(_SENTENCES))
    sentences = [words for each in drawn if 0 < len(words := _WORD.findall(case(each))) <= _LONGEST]
    uses = collections.defaultdict(list)
    for words in sentences:
        for word in dict.fromkeys(map(str.lower, words)):
            uses[word].append(words)
    ranked = sorted(uses, key=lambda word: -len(uses[word]))
    classes = _classes(rng, ranked[min(_COMMON, len(ranked) // 2) :], embed)
    field_of = {word: name for name, members in classes.items() for word in members}
    empty, weights = dict.fromkeys(sorted(classes)), 1 / np.arange(1, len(classes) + 1)
    extends = {name: rng.random() < 0.5 for name in classes}
    noise, unrelated = rng.choice([0.05, 0.15, 0.25]), rng.choice([0.1, 0.3, 0.5])
    while True:
        (field,) = rng.choices([*classes], weights.tolist())
        said = field if field in uses and rng.random() < 0.2 else rng.choice(classes[field])
        words = rng.choice(sentences if rng.random() < unrelated else uses[said])
        target, end = dict(empty), 0
        for name, run in itertools.groupby(words, lambda word: field_of.get(word.lower())):
            start, end = end, end + len([*run])
            if name and not target[name] and rng.random() > noise:
                after = [w for w in map(str.lower, words[end : end + 1]) if w not in field_of]
                more = extends[name] and any(len(uses[word]) <= _RARE for word in after)
                target[name] = " ".join(words[start : end + more])
        yield Opening(empty, " ".join(words)), target


def _classes(
    rng: random.Random, words: Sequence[str], embed: Callable[[str], np.ndarray]
) -> dict[str, list[str]]:
    """Each made-up field's name, and the words that fill it, which never include that name.

    A field lacks some of the nearest words, since no real field follows the encoder exactly.
    """
    vectors, language = np.stack([*map(embed, words)]), Language(rng)
    vectors -= vectors.mean(0)
    found, taken = {}, set[str]()
    for _ in range(rng.choice([3, 5, 8, 11])):
        seeds, size = rng.choices(range(len(words)), k=3), rng.choice([4, 8, 16, 32])
        cosines = vectors[seeds] @ vectors.T
        best = np.sort(cosines)[:, -size:].min(1).argmax()  # The seed with the tightest class.
        seed, nearest = seeds[best], np.argsort(-cosines[best])[:size]
        near = (words[n] for n in nearest if n != seed and rng.random() < 0.75)
        if members := [word for word in near if word not in taken]:
            found[words[seed] if rng.random() < 0.5 else language.word()] = members
            taken.update([*members, words[seed]])
    return found
