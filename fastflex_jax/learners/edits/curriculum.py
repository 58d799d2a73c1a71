"""The sessions that train the bundled model: simulated users, and dialogues about forms."""

import itertools
import random
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fastflex_jax.domains.blocks.simulation import simulator as blocks
from fastflex_jax.domains.blocks.world import COLOURS
from fastflex_jax.domains.json.simulation import requests, users, writing
from fastflex_jax.domains.json.simulation.language import Language
from fastflex_jax.domains.text.simulation import random_speakers, string_editors
from fastflex_jax.learners.edits import trees, word_classes
from fastflex_jax.learners.edits.codec import OwnFamily
from fastflex_jax.learners.edits.semantics import Semantics
from fastflex_jax.sessions import invented_words
from fastflex_jax.sessions.turns import Opening, Rejected, Request, Session

Examples = Iterator[tuple[Request, Any]]
_SHARES = {
    "programs": 0.52,
    "dialogues": 0.17,
    "requests": 0.14,
    "blocks": 0.08,
    "word rules": 0.03,
    "word edits": 0.025,
    "worlds": 0.02,
    "arbitrary": 0.015,
}
# A sentence encoder has most to say about real words, so these sources count for more with one.
_SHARES_WITH_ENCODER = _SHARES | {"dialogues": 0.5, "requests": 0.2, "word classes": 0.5}
# This share of the sessions is written as text. Long texts take too long to list.
_AS_TEXT, _LONGEST_TEXT = 0.38, 330


class Lesson(NamedTuple):
    source: str
    examples: list[tuple[Request, Any]]
    families: Sequence[OwnFamily] = ()


def lesson(
    seed: str, turns: int, dialogues: Sequence[Session], semantics: Semantics | None = None
) -> Lesson:
    """A pure function of its seed. `dialogues` has a session for each service."""
    rng = random.Random(seed)
    shares = _SHARES_WITH_ENCODER if semantics and dialogues else _SHARES
    (source,) = rng.choices([*shares], [*shares.values()])
    makers: dict[str, Callable[[], Examples]] = {
        "programs": lambda: users.User(rng).examples(),
        "dialogues": lambda: (
            _dialogues(rng, dialogues, turns) if dialogues else requests.examples(rng)
        ),
        "requests": lambda: requests.examples(rng),
        "word classes": lambda: word_classes.examples(rng, dialogues, semantics.embedding),  # type: ignore[union-attr]
        "blocks": lambda: _blocks(rng, turns),
        "word rules": lambda: iter(next(string_editors.sessions(seed, turns)).examples()),
        "word edits": lambda: _word_edits(rng),
        "worlds": lambda: iter(next(random_speakers.sessions(seed, turns)).examples()),
        "arbitrary": lambda: users.arbitrary(rng),
    }
    examples: list[tuple[Request, Any]] = []
    while 2 * len(examples) < turns:
        examples = list(itertools.islice(makers[source](), turns))
    first = examples[0][0].state
    if source == "programs" and len(str(first)) < _LONGEST_TEXT and rng.random() < _AS_TEXT:
        as_text = _rewritten(iter(examples), writing.writer(rng, first))
        return Lesson("programs as text", list(as_text))
    return Lesson(source, examples, [_scaling] * (source == "programs" and rng.random() < 0.1))


def _scaling(state: Any, utterance: str) -> Iterator[tuple[Any, list[str]]]:
    """A family such as a user might add."""
    tree = trees.from_json(state)
    numbers = (
        (path, leaf.value) for path, leaf in trees.leaves(tree) if type(leaf.value) in (int, float)
    )
    for path, number in itertools.islice(numbers, 12):
        for name, new in (("triple", number * 3), ("negate", -number)):
            yield (
                trees.to_json(trees.apply(tree, [(path, trees.put(trees.from_json(new)))])),
                [name],
            )


def _rewritten(
    examples: Examples, write: Callable[[Any], Any], say: Callable[[str], str] = str
) -> Examples:
    for request, answer in examples:
        answer = Rejected(write(answer.state)) if isinstance(answer, Rejected) else write(answer)
        yield type(request)(write(request.state), say(request.utterance)), answer


def _blocks(rng: random.Random, turns: int) -> Examples:
    session = next(blocks.sessions(rng.getrandbits(30), turns))
    session = (
        invented_words.replace_words(session, rng.getrandbits(30))
        if rng.random() < 0.5
        else session
    )

    def lists(piles: Any) -> list[list[str]]:
        return [[COLOURS[block] for block in pile] for pile in piles]

    def text(piles: Any) -> str:
        return " ".join(" # ".join(map(" ".join, lists(piles))).split())

    return _rewritten(iter(session.examples()), text if rng.random() < _AS_TEXT else lists)


def _word_edits(rng: random.Random) -> Examples:
    """Each of a few phrases makes one edit, to ever new words."""
    language = Language(rng)
    language.has_spaces = True
    piece, letter = rng.choice([language.word()[:2], "s", "  ", "!", "> "]), rng.choice("aeiou")
    edits: list[Callable[[str], str]] = [
        *(str.upper, str.capitalize, lambda w: w[::-1], lambda w: w[1:], lambda w: w[:-1]),
        *(lambda w: w + piece, lambda w: piece + w, lambda w: w[0] + w, lambda w: w + w[-1]),
        *(lambda w: w.replace(letter, piece), lambda w: w + w, lambda w: w[1:] + w[0]),
    ]
    named = [
        (language.joined(*(language.word() for _ in range(rng.randint(1, 2)))), each)
        for each in rng.sample(edits, rng.randint(1, 7))
    ]
    while True:
        (said, edit), word = (
            rng.choice(named),
            language.joined(*(language.word() for _ in range(rng.choice([1, 1, 1, 1, 2])))),
        )
        yield Request(word, said), edit(word)


def _dialogues(rng: random.Random, services: Sequence[Session], turns: int) -> Examples:
    """Some turns of a service, varied so that the model cannot learn the services by heart."""

    def taken(count: int) -> list[tuple[Request, Any]]:
        service = rng.choice(services)
        start = rng.choice(service.conversations[: max(len(service.conversations) - 8, 1)])
        opening = {*service.conversations}
        chosen = enumerate(service.turns[start : start + count], start)
        return [
            ((Opening if n in opening else Request)(*turn[:2]), turn.target) for n, turn in chosen
        ]

    examples = taken(turns)
    if rng.random() < 0.4:  # Each turn is a request of its own, perhaps to one of two services.
        examples = [*taken(2 * turns), *taken(rng.choice([0, turns]))]
        empty = dict.fromkeys(sorted({key for _, target in examples for key in target}))
        filled = [
            (r, {k: v for k, v in target.items() if v != r.state[k]}) for r, target in examples
        ]
        examples = [
            (Opening(empty, r.utterance), empty | new)
            for r, new in filled
            if new or rng.random() < 0.35
        ]
        rng.shuffle(examples)
    language = Language(rng)
    language.has_spaces = True
    case: Any = rng.choice([str, str, str.lower])
    keeps_nulls = rng.random() < 0.85
    hides_keys, hidden = rng.random() < 0.3, rng.choice([0, 0, 0, 0.2, 1])

    def say(text: str) -> str:
        def word(found: re.Match[str]) -> str:
            if random.Random(f"{salt}{found[0].lower()}").random() >= hidden:
                return found[0]
            new = language.word_for(found[0].lower())
            return new.capitalize() if found[0][0].isupper() else new

        return case(re.sub("[A-Za-z]{2,}", word, text) if hidden else text)

    def write(state: Any) -> Any:
        kept = ((key, value) for key, value in state.items() if value or keeps_nulls)
        return {
            language.word_for((key,)) if hides_keys or hidden == 1 else key: value and say(value)
            for key, value in kept
        }

    salt = rng.random()
    plain = (
        (lambda text: re.sub(r"[.,?!]+( |$)", " ", say(text)).strip() or text)
        if case is str.lower
        else say
    )
    return _rewritten(iter(examples), write, plain)
