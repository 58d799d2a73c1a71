"""The offline phase: the whole model learns, from scratch, how to learn a session."""

import collections
import dataclasses
import functools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.domains.json.states import JSON
from fastflex_jax.domains.text import texts
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation.offline import Training
from fastflex_jax.learners.edits import batches, curriculum, scorer, semantics
from fastflex_jax.learners.edits.likelihood import CONFIRMED
from fastflex_jax.learners.edits.memory import Memory
from fastflex_jax.learners.edits.model import EditsModel
from fastflex_jax.learners.edits.tokens import Tokens
from fastflex_jax.models.folders import Params
from fastflex_jax.online.padding import Arrays
from fastflex_jax.sessions.turns import Session
from fastflex_jax.system import phases, runtime
from fastflex_jax.training import loop, workers
from fastflex_jax.training.recipes import Recipe
from fastflex_jax.training.steps import Total

# A session is padded to the first of these that holds nearly all of its turns.
SIZES = [
    dict(zip(("words", "blanks", "edits", "traits", "entries"), each, strict=True))
    for each in (
        *((14, 4, 96, 112, 224), (16, 8, 192, 176, 384), (32, 12, 64, 80, 160)),
        *((24, 20, 112, 112, 224), (20, 10, 576, 352, 1024)),
    )
]
_MOST_WORDS, _MOST_TRAITS, _WIDTH = 900, 600, 48
# A word or a trait gets a row of its own if this share of the sessions has it.
_LEAST_SHARE_OF_WORDS, _LEAST_SHARE_OF_TRAITS = 0.003, 0.007
_SESSIONS_FOR_WORDS, _SESSIONS_FOR_TRAITS = 1500, 500
# The kinds of trait that hold a domain's own words, and the values that every domain may have.
_OWN_KINDS = {"key", "holds", "value", "involves", "beside", "context", "extreme", "routine of"}
_OWN_VARIANTS = {("variant", "template"), ("variant", "fills")}
_COMMON_VALUES = {
    "true",
    "false",
    "null",
    "all",
    '"on"',
    '"off"',
    "on",
    "off",
    "yes",
    "no",
    "[x]",
    "[ ]",
    "1",
}
# Each session hides one of these shares of the known words, as a new domain's will be unknown.
_HIDDEN_WORDS = np.array([0, 0, 0.03, 0.1, 0.3], np.float32)
# The last layer predicts, and each one below it has a smaller loss of its own.
_LAYER_WEIGHTS = np.array([0.2] * scorer.LAYERS + [1], np.float32)


@dataclasses.dataclass(frozen=True)
class Corpus:
    """So many sessions of so many turns. Each is listed once, and trained on several times."""

    sessions: int
    held_out: int
    turns: int = 48
    seed: int = 0


class Listed(NamedTuple):
    """`size` is an index into `SIZES`."""

    source: str
    size: int
    turns: bytes


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pretraining(Training):
    """`dialogues` has a session for each service that people talked to. It may be empty."""

    corpus: Corpus
    dialogues: Sequence[Session]
    # Most held-out sessions have invented words, on which an encoder cannot show its worth.
    loop_options: ClassVar[Mapping[str, Any]] = {
        "by_loss": True,
        "kind": "sessions",
        "may_keep_start": False,
    }

    def problem(self, hooks: loop.Hooks = loop.NO_HOOKS) -> "Problem":
        listed = list_sessions(self.start, self.corpus, self.dialogues)
        return Problem(self.start, listed, self.corpus, self.recipe.batch_size)


def training(
    dialogues: Sequence[Session], sessions: int, held_out: int, recipe: Recipe
) -> Pretraining:
    corpus = Corpus(sessions, held_out, recipe.turns, recipe.seed)
    return Pretraining(
        start=untrained(corpus, dialogues), recipe=recipe, corpus=corpus, dialogues=dialogues
    )


def with_encoder(
    start: EditsModel, dialogues: Sequence[Session], sessions: int, held_out: int, recipe: Recipe
) -> Pretraining:
    """It trains the new layers that read the encoder, and the tagger except for its embeddings.

    The rest stays frozen, since listing with an encoder is slow and so there are few sessions.
    """

    def trains(path: str) -> bool:
        return path not in start.params or (path.startswith("tagger/") and "words" not in path)

    model = dataclasses.replace(start, encoder=semantics.MINILM)
    new = jax.device_get(model.scorer.initial_params(jax.random.key(recipe.seed)))
    model = dataclasses.replace(model, params={**new, **start.params})
    corpus = Corpus(sessions, held_out, recipe.turns, recipe.seed)
    return Pretraining(
        start=model, recipe=recipe, corpus=corpus, dialogues=dialogues, trains=trains
    )


def untrained(corpus: Corpus, dialogues: Sequence[Session]) -> EditsModel:
    """It has rows for the words and the traits that many sessions share."""
    empty = EditsModel(None, None, (), (), Memory(), _WIDTH, {})
    words, traits = collections.Counter[str](), collections.Counter[Any]()
    count = min(corpus.sessions, _SESSIONS_FOR_WORDS)
    make = functools.partial(_words_and_traits, empty, corpus, dialogues)
    for said, listed in _on_every_core(make, count):
        words.update(said)
        traits.update(listed)

    def commonest(counts: collections.Counter[Any], most: int, least: float) -> tuple[Any, ...]:
        return tuple(each for each, uses in counts.most_common(most) if uses >= least)

    least = _LEAST_SHARE_OF_TRAITS * min(count, _SESSIONS_FOR_TRAITS)
    return dataclasses.replace(
        empty,
        words=commonest(words, _MOST_WORDS, _LEAST_SHARE_OF_WORDS * count),
        traits=commonest(traits, _MOST_TRAITS, least),
    )


def list_sessions(model: EditsModel, corpus: Corpus, dialogues: Sequence[Session]) -> list[Listed]:
    """On every core. The last sessions are those that are held out."""
    count, make = (
        corpus.sessions + corpus.held_out,
        functools.partial(_listed, model, corpus, dialogues),
    )
    return list(phases.track(_on_every_core(make, count), "listing edits", count))


def _on_every_core(make: Callable[[int], Any], count: int) -> Iterator[Any]:
    numbers = ((number,) for number in range(count))
    return workers.map_ahead(make, numbers, count, 32, min(runtime.usable_cores(), count // 64))


def _words_and_traits(
    model: EditsModel, corpus: Corpus, dialogues: Sequence[Session], number: int
) -> tuple[list[str], list[Any]]:
    lesson = curriculum.lesson(f"{corpus.seed} {number}", corpus.turns // 3, dialogues)
    said = (word for request, _ in lesson.examples for word in Tokens(request.utterance).words)
    turns = _encoded(model, lesson) if number < _SESSIONS_FOR_TRAITS else ()
    listed = dict.fromkeys(trait for *_, own in turns for trait in own)
    return sorted(filter(str.isascii, {*said})), list(filter(_is_common, listed))


def _is_common(trait: Any) -> bool:
    """Whether it can mean the same in another domain. What lies far off is left to its kind."""
    if any(type(detail) is int and abs(detail) > 5 for detail in trait):
        return False
    if trait[:1] in (("key",), ("extreme",), ("routine of",)) or trait[:2] in _OWN_VARIANTS:
        return False
    return bool(trait) and (trait[0] not in _OWN_KINDS or trait[-1] in _COMMON_VALUES)


def _encoded(model: EditsModel, lesson: curriculum.Lesson) -> Iterator[tuple[Arrays, Arrays, Any]]:
    domain = texts.domain() if isinstance(lesson.examples[0][0].state, str) else JSON
    codec, context = model.codec(domain, own_families=lesson.families), None
    for request, answer in lesson.examples:
        try:
            asked, inputs = codec.encode(context, request)
        except InputError:  # A user's family made a state that is past the limits.
            continue
        context, target = codec.encode_answer(asked, request, answer)
        yield inputs, target, asked.encoded.traits  # type: ignore[union-attr]


def _listed(model: EditsModel, corpus: Corpus, dialogues: Sequence[Session], number: int) -> Listed:
    encoder = semantics.Semantics(model.encoder) if model.encoder else None
    lesson = curriculum.lesson(f"{corpus.seed} {number}", corpus.turns, dialogues, encoder)
    turns = [batches.trimmed(*turn[:2]) for turn in _encoded(model, lesson)]
    fitting = np.mean([[batches.fits(turn, each) for each in SIZES] for turn in turns], 0).clip(
        max=0.9
    )
    return Listed(lesson.source, int(np.argmax(fitting)), batches.packed(turns))


class Problem:
    """A `loop.Problem`. A batch is a few whole sessions of one size."""

    def __init__(
        self, model: EditsModel, listed: Sequence[Listed], corpus: Corpus, batch_size: int
    ) -> None:
        self._scorer, self._corpus, self._batch_size = model.scorer, corpus, batch_size
        self._train, self._held_out = listed[: corpus.sessions], listed[corpus.sessions :]
        self._steps_in_a_pass = len(self._batches(self._train))

    def initial_params(self, key: PRNGKeyArray) -> Params:
        return self._scorer.initial_params(key)

    def loss(self, params: Params, batch: Arrays, key: PRNGKeyArray) -> Total:
        keys = jax.random.split(key, len(batch["kind"]))
        chances = jax.vmap(functools.partial(self._augmented, params))(batch, keys)
        # A simulated rejection is no guess of this model's, so it is only there to be recalled.
        is_scored = batch["kind"] == CONFIRMED
        return Total(
            -jnp.where(is_scored, chances @ _LAYER_WEIGHTS, 0).sum(), is_scored.sum().clip(1)
        )

    def score(self, params: Params, batch: Arrays) -> tuple[Total, Total]:
        return batches.totals(self.log_chances(params, batch)[..., -1], batch)

    def log_chances(self, params: Params, batch: Arrays) -> Array:
        return jax.vmap(
            lambda turns: self._scorer.log_chances(params, turns, None, batches.MOST_EDITS)
        )(batch)

    def training_batch(self, step: int) -> Arrays:
        number, index = divmod(step, self._steps_in_a_pass)
        return self.stacked(self._pass(number)[index])

    def validation_batches(self) -> Iterator[Arrays]:
        return map(self.stacked, self._batches(self._held_out))

    def stacked(self, sessions: Sequence[Listed]) -> Arrays:
        turns, sizes = [batches.unpacked(each.turns) for each in sessions], SIZES[sessions[0].size]
        padded = [*turns, *[[]] * (self._batch_size - len(turns))]
        rows = [batches.stacked(each, turns[0][0], sizes, self._corpus.turns) for each in padded]
        return {name: np.stack([each[name] for each in rows]) for name in rows[0]}

    def _augmented(self, params: Params, turns: Arrays, key: PRNGKeyArray) -> Array:
        keys = jax.random.split(key, 3)
        rate = jax.random.choice(keys[0], _HIDDEN_WORDS)
        is_hidden = jax.random.bernoulli(keys[1], rate, (self._scorer.network.words,))
        hidden: Any = {
            name: jnp.where(is_hidden[turns[name]], turns[name].clip(max=1), turns[name])
            for name in ("word_rows", "field_words")
        }
        return self._scorer.log_chances(params, {**turns, **hidden}, keys[2], batches.MOST_EDITS)

    def _batches(self, sessions: Sequence[Listed]) -> list[Sequence[Listed]]:
        by_size = ([each for each in sessions if each.size == size] for size in range(len(SIZES)))
        count = self._batch_size
        return [
            each[start : start + count] for each in by_size for start in range(0, len(each), count)
        ]

    @functools.lru_cache(maxsize=1)  # noqa: B019
    def _pass(self, number: int) -> list[Sequence[Listed]]:
        rng = random.Random(f"{self._corpus.seed} {number}")
        found = self._batches(rng.sample(self._train, len(self._train)))
        return rng.sample(found, len(found))
