"""Simulated speakers: of English, invented languages, the paper's grammar, and nonsense."""

import collections
import itertools
import random
from collections.abc import Callable, Iterator, Sequence

from fastflex_jax.domains.blocks import corpus, grammar
from fastflex_jax.domains.blocks.codes import Change
from fastflex_jax.domains.blocks.simulation import moves
from fastflex_jax.domains.blocks.simulation.english import Style
from fastflex_jax.domains.blocks.world import State
from fastflex_jax.sessions import invented_words
from fastflex_jax.sessions.turns import Session, Turn

KINDS = {"english": 56, "invented": 24, "fused": 7, "misleading": 3, "nonsense": 10}
# Speakers share games, which saves carrying out every code on so many more states.
_SPEAKERS_IN_A_GAME = 4
_SHARE_FREE, _SHARE_GRAMMAR = 0.13, 0.17
_CONFUSABLE = ("add", "remove", "red", "blue", "brown", "orange", "left", "right", "all", "one")


def sessions(seed: int | str, turns: int = 64) -> Iterator[Session]:
    """An endless stream. A session's name is its kind of speaker."""
    rng = random.Random(seed)
    while True:
        length = rng.randint(-(-turns // 2), 3 * turns // 2)
        if (draw := rng.random()) < _SHARE_GRAMMAR:
            yield from grammar_sessions(rng, length)
            continue
        game = moves.game(rng, length, free=draw > 1 - _SHARE_FREE)
        for kind in rng.choices(list(KINDS), list(KINDS.values()), k=_SPEAKERS_IN_A_GAME):
            say = speaker(rng, kind)
            played = (Turn(s, say(s, wanted), confirmed.decode(s)) for s, wanted, confirmed in game)
            yield Session(kind, tuple(played))


def _inventions(rng: random.Random) -> dict[str, str]:
    return collections.defaultdict(lambda: invented_words.consonants(rng))


def speaker(rng: random.Random, kind: str) -> Callable[[State, Change], str]:
    style = Style(rng, terse=kind != "english")
    names = _inventions(rng)
    order = rng.choices(list(itertools.permutations(range(3))), [1] * 6)[0]
    if rng.random() < (0.94 if kind == "english" else 0.55):
        order = (0, 1, 2)
    if kind == "misleading":
        names.update(zip(_CONFUSABLE, rng.sample(_CONFUSABLE, len(_CONFUSABLE)), strict=True))
    slips, fused = rng.choice([0, 0.003, 0.02]), rng.choice([2, 3])
    babble = [names[str(number)] for number in range(rng.choice([1, 1, 2, 5, 200]))]
    patience, turn = rng.choice([0, 0, 5, 15, 30]), itertools.count()

    def say(state: State, change: Change) -> str:
        if kind == "nonsense" and next(turn) >= patience:
            return rng.choice(babble)
        phrase, (opening, closing) = style.phrase(state, change), style.chatter()
        parts = [style.words(part) for part in (opening, *(phrase[n] for n in order), closing)]
        if kind == "fused":
            parts = [["".join(itertools.chain(*parts[: fused + 1]))], *parts[fused + 1 :]]
        words = [word for part in parts for word in part if word] or ["this"]
        if kind not in ("english", "nonsense"):
            words = [names[word] for word in words]
        return " ".join(
            invented_words.mistyped(rng, word) if rng.random() < slips else word for word in words
        )

    return say


def grammar_sessions(rng: random.Random, turns: int) -> Iterator[Session]:
    """They use the grammar's training split, which the word-recovery sessions avoid."""
    said = rng.sample(corpus.instructions_of("train"), rng.randint(6, 30))
    order: Sequence[grammar.Instruction] = rng.sample(said * -(-turns // len(said)), turns)
    piles = corpus.PileSampler(corpus.piles_of("train"))
    played = [piles.turn(rng, instruction, [6]) for instruction in order]
    for share in rng.choices([0.1, 0.5, 1, 1], k=_SPEAKERS_IN_A_GAME):
        kept = {word for word in grammar.WORDS if rng.random() >= share}
        kept |= {"to", "at", "tile"} if rng.random() < 0.5 else set()
        replaced = (word for word in invented_words.words_in(played) if word not in kept)
        names = {word: invented_words.consonants(rng) for word in replaced}
        yield Session("grammar", invented_words.reworded(played, names))
