"""How often the page's claims are wrong, for seeded simulated players."""

import random

import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.domains.blocks.codes import Selector
from fastflex_jax.domains.blocks.simulation import moves
from fastflex_jax.domains.blocks.world import COLOURS
from fastflex_jax.play import glossary, verdicts
from fastflex_jax.play.games import Played
from fastflex_jax.sessions.turns import Guess, Turn


def moved(verb, selector):
    return lambda state, rng: moves.carry_out(verb, selector, state).decode(state)


def first_onto_red(state, rng):
    source = next((n for n, pile in enumerate(state) if pile), None)
    goal = next((n for n, pile in enumerate(state) if pile[-1:] == (2,) and n != source), None)
    if goal is None:
        return state
    piles = {source: state[source][:-1], goal: state[goal] + state[source][-1:]}
    return tuple(piles.get(n, pile) for n, pile in enumerate(state))


def either_end(state, rng):
    return moved(0, Selector("occupied", rng.choice(["leftmost", "rightmost"])))(state, rng)


def some_row(state, rng):
    return [n + (n == min(state) if rng.random() < 0.5 else n == max(state)) for n in state]


# The first two of each can be learned. The others cannot, though a guess is sometimes right.
INSTRUCTIONS = {
    "blocks": {
        "zanka vizu": moved(0, Selector("cyan")),
        "ponu links": moved(3, Selector("occupied", "leftmost")),
        "put the first block on the red one": first_onto_red,
        "mok": either_end,
    },
    "json": {
        "zanka": lambda state, rng: state[:-1],
        "ponu": lambda state, rng: [state[0] + 2, *state[1:]],
        "drop an odd one": lambda state, rng: state[1:] if state[0] % 2 else state[:-1],
        "mok": some_row,
    },
}


def claims(task, seed):
    """For each instruction, each use's rightness and whether the page then said it had learned."""
    rng, learner, played = random.Random(seed), ff.make_learner(task=task), []
    found = {said: [] for said in INSTRUCTIONS[task]}
    for said, change in [*INSTRUCTIONS[task].items()] * 10:
        state = target = None
        while state == target:
            state = moves.level_state(rng, 1) if task == "blocks" else rng.sample(range(99), 4)
            target = change(state, rng)
        guess, turn = learner.rank(state, said)[0], learner._domain.parse_turn(state, said, target)
        learner.learn(*turn)
        played.append(Played(turn, guess.state, 0, None, guess.probability))
        found[said].append((guess.state == target, verdicts.evidence(played)["has_learned"]))
    return list(found.values())


@pytest.mark.slow
@pytest.mark.usefixtures("optimised_edits")
@pytest.mark.parametrize("task", INSTRUCTIONS)
def test_after_it_learned_that_the_next_use_is_right(task):
    games = [claims(task, seed) for seed in range(6)]
    uses = [each for game in games for each in game]
    following = [each[n + 1][0] for each in uses for n in range(9) if each[n][1]]
    earned = [any(claim for _, claim in each[:6]) for game in games for each in game[:2]]
    assert np.mean(following) >= 0.9
    assert np.mean(earned) >= 0.9


def test_a_claim_is_withdrawn_by_a_miss():
    def evidence(rights):
        turns = (Turn(str(n), "zorp", "x") for n in range(len(rights)))
        pairs = zip(turns, rights, strict=True)
        return verdicts.evidence([Played(t, "yx"[right], 0, None, 0.9) for t, right in pairs])

    assert [evidence([0, 1, 1, 1][:n])["has_learned"] for n in (2, 3, 4)] == [False, False, True]
    after = evidence([0, 1, 1, 1, 0])
    assert (after["has_learned"], after["is_withdrawn"]) == (False, True)


# Each language's phrases for a meaning, and its sentences. Words in the sentences mean nothing.
LANGUAGES = {
    "terse": (
        ["zanka", "ponu", "vizu", "mok", "tarri", "pelu", "links", "rechts"],
        "{0} {1}",
        "{0} {2} {1}",
    ),
    "English": (
        [
            "remove|delete",
            "put|add",
            "cyan|blue",
            "brown",
            "red",
            "orange",
            "leftmost|first",
            "rightmost|last",
        ],
        "please {0} the {1} block|{0} the {1} blocks now",
        "{0} a {2} block on the {1} block|please {0} one {2} brick on the {1} blocks",
    ),
    "Polish": (
        [
            "usuń|zabierz",
            "dodaj|połóż",
            "błękitny|błękitne",
            "brązowy|brązowe",
            "czerwony|czerwone",
            "pomarańczowy|pomarańczowe",
            "lewy|lewym",
            "prawy|prawym",
        ],
        "{0} {1} klocek|{0} proszę {1} klocki",
        "{0} {2} klocek na {1} klocku",
    ),
    "Chinese": (
        ["拿走|删除", "放", "青", "棕", "红", "橙", "左", "右"],
        "请{0}{1}的方块|把{1}的积木{0}",
        "在{1}的方块上{0}一个{2}方块",
    ),
}
MEANINGS = ["remove", "add", *COLOURS, "the leftmost", "the rightmost"]
SELECTORS = [
    *map(Selector, COLOURS),
    *(Selector("occupied", end) for end in ("leftmost", "rightmost")),
]


def word_lists(language, seed):
    """The rows that a game shows, with an oracle as its learner, each with whether it is true."""
    phrases, *sentences = LANGUAGES[language]
    rng, turns, meant = random.Random(seed), [], {}
    while len(turns) < 40:
        verb = rng.randint(1, 4) if len(turns) > 10 and rng.random() < 0.5 else 0
        where, state = rng.randrange(6), moves.level_state(rng, len(turns) // 14)
        words = (rng.choice(phrases[n].split("|")) for n in (bool(verb), where + 2, verb + 1))
        said = rng.choice(sentences[bool(verb)].split("|")).format(*words)
        meant[said] = moved(verb, SELECTORS[where])
        if (target := meant[said](state, rng)) != state:
            turns.append(Turn(state, said, target))

    def oracle(request):
        return [Guess(meant[request.utterance](request.state, rng), 1.0)]

    def is_true(entry):
        wanted = phrases[MEANINGS.index(entry.text)] if entry.text in MEANINGS else ""
        return any(word in wanted for word in entry.word.split())

    rows = (each for count in range(4, 41, 3) for each in glossary.entries(turns[:count], oracle))
    return {(entry.word, entry.text): is_true(entry) for entry in rows}


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
def test_few_games_ever_show_a_wrong_word(language):
    games = [word_lists(language, seed) for seed in range(40)]
    wrong = [[row for row in game if not game[row]] for game in games if not all(game.values())]
    assert len(wrong) <= 2, wrong
    assert np.mean(list(map(len, games))) >= (5 if language == "terse" else 0.5)


def test_a_verb_that_was_only_said_with_one_colour_shares_no_row_with_it():
    rng, turns, meant = random.Random(0), [], {}
    for verb, words in ((0, "zanka"), (4, "ponu pelu")):
        meant |= {f"{words} {n}": moved(verb, SELECTORS[n]) for n in (0, 1, 4, 5)}
    while len(turns) < 40:
        state, said = moves.level_state(rng, 1), rng.choice([*meant])
        if (target := meant[said](state, rng)) != state:
            turns.append(Turn(state, said, target))
    rows = glossary.entries(
        turns, lambda asked: [Guess(meant[asked.utterance](asked.state, rng), 1)]
    )
    assert {row.word: row.text for row in rows}["zanka"] == "remove"
    assert not [row.word for row in rows if " " in row.word]
