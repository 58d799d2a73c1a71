"""A wider population than the prior's, from which the meta-learner gets all that it knows.

Games may start at any level, or follow none. A turn may make two changes, one that the speaker
invented, such as a swap, or none. Words may be misspelled, unknown or run together, and may change
their meaning.
"""

import collections
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fastflex_jax.domains.blocks import codes, corpus, grammar
from fastflex_jax.domains.blocks.codes import Change
from fastflex_jax.domains.blocks.simulation import moves, speakers
from fastflex_jax.domains.blocks.world import COLOURS, Pile, State
from fastflex_jax.sessions import invented_words
from fastflex_jax.sessions.invented_words import invented
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.sessions.utterances import split_words

GAMES = {"levels": 52, "later levels": 9, "mixed levels": 16, "free": 11, "grammar": 12}
# These say nothing of how often the game's levels ask for each move, or in what order.
GAMES_WITHOUT_LEVELS = {"free": 88, "grammar": 12}
_KINDS = {"english": 66, "invented": 16, "fused": 5, "misleading": 3, "nonsense": 10}
_SPEAKERS_IN_A_GAME = 2
_PLAIN_SELECTORS = [s for s in codes.SELECTORS if s.test == "occupied" or s.place == "every"]


class _Step(NamedTuple):
    """`asked` is what the speaker describes: changes to states, or the number of their own move."""

    state: State
    target: State
    asked: Sequence[tuple[State, Change]] | int


def sessions(seed: int | str, turns: int, *, levels: bool = True) -> Iterator[Session]:
    """An endless stream. A session's name is its kind of game and of speaker."""
    rng, games = random.Random(seed), GAMES if levels else GAMES_WITHOUT_LEVELS
    while True:
        (game,) = rng.choices(list(games), list(games.values()))
        if game == "grammar":
            played = _grammar_turns(rng, turns)
            for _ in range(_SPEAKERS_IN_A_GAME):
                yield Session(game, _respelled(rng, played, rng.choice([0.1, 0.3, 1, 1, 1])))
            continue
        steps = list(itertools.islice(_widened(rng, _moves(rng, game)), turns))
        for kind in rng.choices(list(_KINDS), list(_KINDS.values()), k=_SPEAKERS_IN_A_GAME):
            shares = [0] * 8 + [0.05, 0.1, 0.2, 0.4, 1, 1, 1] if kind == "english" else [0, 1, 1]
            said = _respelled(rng, _spoken(rng, kind, steps), rng.choice(shares))
            yield Session(f"{game}, {kind}", said)


def _moves(rng: random.Random, game: str) -> Iterator[moves.Move]:
    if game == "free":
        return moves.free_moves(rng)
    if game == "mixed levels":
        return _mixed_moves(rng)
    return moves.level_moves(rng, rng.randrange(moves.LEVELS) * (game == "later levels"))


def _mixed_moves(rng: random.Random) -> Iterator[moves.Move]:
    """The levels' moves in any order, and often on the states of another level, or of none."""
    longest, goes_on = rng.choice([1, 4, 12, 25]), rng.choice([0.1, 0.3, 0.7])
    while True:
        level = rng.randrange(moves.LEVELS)
        board = rng.choice([level, level, rng.randrange(moves.LEVELS), None])
        state: State = ()
        for _ in range(rng.randint(1, longest)):
            if rng.random() > goes_on or max(map(len, state), default=0) > 5:
                state = ()
            while len(state) < 2 or not any(state):
                state = moves.any_state(rng) if board is None else moves.level_state(rng, board)
            change = moves.level_change(rng, level, state)
            yield moves.Move(state, change, change)
            state = change.decode(state)


def _widened(rng: random.Random, plain: Iterator[moves.Move]) -> Iterator[_Step]:
    idle, double = rng.choice([0, 0, 0, 0.01, 0.06]), rng.choice([0] * 8 + [0.03, 0.25])
    count = rng.choice([0] * 12 + [1, 1, 2, 2, 3, 6])
    own = [rng.choice([_own_move, _own_transfer])(rng) for _ in range(count)]
    habit, last = rng.choice([0.15, 0.4, 0.9]) * bool(own), None
    for state, wanted, confirmed in plain:
        if rng.random() < habit:
            number = rng.randrange(len(own))
            # A habit is mostly tried on a board where it does something.
            boards = (state, *(moves.any_state(rng) for _ in range(2)))
            state = next((board for board in boards if own[number](board) != board), state)
            target = own[number](state)
            yield _Step(state, target, number)
        elif last and rng.random() < idle:
            yield _Step(state, state, [last])
        elif rng.random() < double and len(state) > 1 and any(between := wanted.decode(state)):
            second = moves.level_change(rng, moves.LEVELS - 2, between)
            yield _Step(state, second.decode(between), [(state, wanted), (between, second)])
        else:
            yield _Step(state, confirmed.decode(state), [last := (state, wanted)])


def _own_move(rng: random.Random) -> Callable[[State], State]:
    """Up to three edits at once, each to the piles of a selector or at a place from either end."""
    parts: list[tuple[Any, int, Pile]] = []
    for _ in range(rng.choice([1, 2, 2, 2, 3])):
        off = rng.choice([0, 0, 0, 1, 1, 1, 2])
        on = (rng.randrange(len(COLOURS)),) * (not off or rng.random() < 0.3)
        where = rng.choice([0, -1, rng.randint(-4, 3), *rng.sample(_PLAIN_SELECTORS, 2)])
        parts.append((where, off, on))

    def carry_out(state: State) -> State:
        piles = list(state)
        for where, off, on in parts:
            if isinstance(where, int):
                chosen = [where in (n, n - len(state)) for n in range(len(state))]
            else:
                chosen = list(moves.carry_out(1, where, state).mask)
            for n in itertools.compress(range(len(state)), chosen):
                piles[n] = state[n][: max(len(state[n]) - off, 0)] + on
        return tuple(piles)

    return carry_out


def _own_transfer(rng: random.Random) -> Callable[[State], State]:
    """Moves, swaps or copies the top block, or the whole pile, from one fixed place to another."""
    source, goal = rng.sample(rng.choice([(0, -1), range(-2, 3), range(4), range(-4, 0)]), 2)
    kind, depth = rng.choice(["move", "move", "swap", "swap", "copy"]), rng.choice([1, 1, 1, 6])

    def carry_out(state: State) -> State:
        piles, count = list(state), len(state)
        if max(source, goal, ~source, ~goal) >= count or source % count == goal % count:
            return state
        given, taken = state[source][-depth:], state[goal][-depth:] * (kind == "swap")
        piles[goal] = state[goal][: len(state[goal]) - len(taken)] + given
        if kind != "copy":
            piles[source] = state[source][:-depth] + taken
        return tuple(piles) if len(piles[goal]) <= 12 else state

    return carry_out


def _spoken(rng: random.Random, kind: str, steps: Sequence[_Step]) -> list[Turn]:
    say = speakers.speaker(rng, kind)
    starts_afresh = rng.randrange(len(steps) * 8)  # One speaker in eight takes up new habits.
    joint = rng.choice([" and ", " and ", " then ", " , ", " "])
    names: dict[int, str] = {}
    turns = []
    for number, (state, target, asked) in enumerate(steps):
        if number == starts_afresh:
            say = speakers.speaker(rng, rng.choice([kind, kind, "english", "invented"]))
        if isinstance(asked, int):
            if asked not in names:  # Real words may name it too, and mislead.
                likely = say(*moves.game(rng, 1, free=True)[0][:2])
                names[asked] = rng.choice([invented(rng), likely, f"{likely} {invented(rng)}"])
            utterance = names[asked]
        else:
            utterance = joint.join(itertools.starmap(say, asked))
        turns.append(Turn(state, utterance, target))
    return turns


def _respelled(rng: random.Random, turns: Sequence[Turn], share: float) -> tuple[Turn, ...]:
    """A share of the words is replaced throughout. Two words may swap their meanings midway."""
    misspells = rng.choice([0, 0, 0, 0.5, 1])
    invent = rng.choice([invented, invented, invented_words.consonants])
    counts = collections.Counter(word for turn in turns for word in split_words(turn.utterance))
    names = {
        word: _misspelled(rng, word) if rng.random() < misspells else invent(rng)
        for word in counts
        if rng.random() < share
    }
    swapped, midway = dict(names), rng.randrange(len(turns) * 16)
    if len(counts) > 1:
        a, b = rng.sample([word for word, _ in counts.most_common(8)], 2)
        swapped |= {a: names.get(b, b), b: names.get(a, a)}
    respelled = invented_words.reworded(turns[:midway], names)
    respelled += invented_words.reworded(turns[midway:], swapped)
    if rng.random() < 0.015:
        return tuple(t._replace(utterance=t.utterance.replace(" ", "")) for t in respelled)
    return respelled


def _grammar_turns(rng: random.Random, turns: int) -> list[Turn]:
    """From the grammar's training split, which the word-recovery sessions avoid."""
    said: Sequence[grammar.Instruction] = rng.sample(
        corpus.instructions_of("train"), rng.randint(6, 40)
    )
    piles = corpus.PileSampler(corpus.piles_of("train"))
    return [piles.turn(rng, instruction, [6]) for instruction in rng.choices(said, k=turns)]


def _misspelled(rng: random.Random, word: str) -> str:
    if len(word) > 3 and rng.random() < 0.4:
        return word[0] + "".join(letter for letter in word[1:] if letter not in "aeiou")
    for _ in range(rng.choice([1, 1, 2])):
        word = invented_words.mistyped(rng, word)
    return word
