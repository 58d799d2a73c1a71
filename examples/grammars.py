"""Random grammars, in the manner of Lake and Baroni (2023), and a model trained on them.

    python examples/grammars.py runs/grammars

Each speaker has four words for tokens, and three that combine phrases, such as "X twice" or
"X after Y". The state is always empty, so the target follows from the utterance alone.
"""

import itertools
import random
import string
import sys
from collections.abc import Iterator

import fastflex_jax as ff

STUDY, QUERIES, LONGEST = 14, 10, 8
# What MiniSCAN's three words do. No speaker has all of them, since that grammar is the test.
HELD_OUT = {(0, 0, 0), (0, 1, 0), (1, 0)}


def random_orders(rng: random.Random) -> list[tuple[int, ...]]:
    """For each combining word, the order in which it writes its one or two arguments."""
    orders: list[tuple[int, ...]] = []
    while len(orders) < 3:
        arguments = rng.randint(1, 2)
        order = tuple(rng.choices(range(arguments), k=rng.choice([2, 2, 3, 3, 4, 5])))
        if len(set(order)) == arguments and {order, *orders} != HELD_OUT:
            orders.append(order)
    return orders


def speaker(name: str, rng: random.Random) -> ff.Session:
    names = set()
    while len(names) < 11:
        names.add("".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 6))))
    names = rng.sample(sorted(names), 11)
    tokens = dict(zip(names[:4], names[4:8], strict=True))
    # A word that comes earlier binds more tightly.
    rules = list(zip(names[8:], random_orders(rng), strict=True))

    def phrase(levels: list[int]) -> tuple[list[str], list[str]]:
        """The words and the tokens of a phrase that uses these rules, given in ascending order."""
        if not levels:
            word = rng.choice(list(tokens))
            return [word], [tokens[word]]
        word, order = rules[levels[-1]]
        sides = [rng.randint(0, max(order)) for _ in levels[:-1]]
        parts = [
            phrase([level for level, side in zip(levels, sides, strict=False) if side == argument])
            for argument in range(max(order) + 1)
        ]
        words = [*parts[0][0], word, *(parts[1][0] if max(order) else [])]
        return words, [token for argument in order for token in parts[argument][1]]

    items = dict(tokens)

    def add(total: int, depths: list[int]) -> None:
        for _ in range(1000):
            words, output = phrase(sorted(rng.choices(range(3), k=rng.choice(depths))))
            if len(items) < total and max(len(words), len(output)) <= LONGEST:
                items[" ".join(words)] = " ".join(output)

    add(STUDY - rng.randint(3, 6), [1])
    add(STUDY, [2])
    add(STUDY + QUERIES, [1, 2, 2, 3])
    if len(items) < STUDY + QUERIES:  # This grammar has too few short phrases.
        return speaker(name, rng)
    return ff.Session(name, tuple(ff.Turn("", *item) for item in items.items()))


def speakers(seed: int = 0) -> Iterator[ff.Session]:
    rng = random.Random(seed)
    return (speaker(f"grammar {number}", rng) for number in itertools.count())


def train(folder: str, steps: int = 300, **options: object) -> object:
    sizes = {"steps": steps, "batch_size": 4, "turns": STUDY + QUERIES, "learning_rate": 3e-3}
    where = {"data": speakers(), "tokens": "words", "simulated": 0.0, "folder": folder}
    return ff.pretrain(ff.load_model("general"), **where, **{**sizes, **options})


if __name__ == "__main__":
    train(sys.argv[1])
