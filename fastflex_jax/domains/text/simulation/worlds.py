"""Random worlds: what their states look like, and which instructions make sense in them.

Every state is a row of groups of tokens. A list has one token in each group and no separators, and
a record's group starts with its heading. To add a family of worlds, add a function to `FAMILIES`.
"""

import dataclasses
import random
import string
from collections.abc import Callable, Sequence

from fastflex_jax.sessions.invented_words import invented

Groups = list[list[str]]
_SEPARATORS = "||||###///;;,,+=:@&-*"
_SIGNED = ("-{}", "${}", "{}%", "{}++", "#{}", "@{}")
_BY_PLACE = ("nth", "nth", "first", "last", "nth last", "all", "parity", "all but")
_BY_RANGE = ("first few", "last few", "range", "middle")
_BY_TOKEN = ("token", "token", "token", "first token", "last token", "not token", "beside token")


@dataclasses.dataclass(frozen=True)
class World:
    """
    Attributes:
      values: the tokens that an instruction can write, for each field. Only records have several.
      selectors, actions: names in `instructions.SELECTORS` and `ACTIONS`. Repeats are commoner.
      headings: the first token of each group, which never changes, if groups have one.
      separator: what stands between groups, or between rows of `columns` groups.
      blank: what stands for an empty group.
      joiner: what stands between tokens.
    """

    state: Callable[[], Groups]
    values: Sequence[Sequence[str]]
    selectors: Sequence[str]
    actions: Sequence[str]
    headings: Sequence[str] = ()
    separator: str = ""
    blank: str = ""
    joiner: str = " "
    columns: int = 1

    def written(self, groups: Groups) -> str:
        tokens: list[str] = []
        for index, group in enumerate(groups):
            tokens += [self.separator] * (index > 0 and index % self.columns == 0)
            tokens += [*self.headings[index : index + 1], *(group or [self.blank])]
        return self.joiner.join(filter(None, tokens))

    def settled(self, groups: Groups) -> Groups:
        """The groups that the written state shows. In a list, each token is a group again."""
        if self.separator or self.blank:
            return groups
        return [[token] for group in groups for token in group]


def tokens(rng: random.Random, count: int) -> list[str]:
    """Distinct tokens of one sort: words, capitalised words, letters, numbers or amounts."""
    sort = rng.choices(range(5), [10, 2, 3, 2, 1])[0]
    if sort == 2 and count <= 26:
        return rng.sample(string.ascii_lowercase, count)
    if sort >= 3:
        forms = ["{}"] if sort == 3 else rng.sample(["{}", *_SIGNED], rng.choice([1, 2]))
        return [rng.choice(forms).format(n) for n in rng.sample(range(max(count, 100)), count)]
    words: dict[str, None] = {}
    while len(words) < count:
        words[invented(rng).capitalize() if sort == 1 else invented(rng)] = None
    share = rng.choice([0, 0, 0, 0, 0.25])
    return [rng.choice(_SIGNED).format(word) if rng.random() < share else word for word in words]


def stacks(rng: random.Random) -> World:
    kinds, most = tokens(rng, rng.randint(2, 6)), rng.randint(3, 7)
    fewest, tallest = rng.choice([most, max(most - 3, 2)]), rng.choice([1, 2, 2, 3, 4])
    lowest = rng.choice([0, 1, 1])

    def state() -> Groups:
        used = rng.sample(kinds, rng.randint(2, len(kinds)))
        heights = (rng.randint(lowest, tallest) for _ in range(rng.randint(fewest, most)))
        return [rng.choices(used, k=height) for height in heights]

    actions = ("pop", "push") * 8 + ("paint", "clear", "move", "swap", "copy", "double")
    selectors = (
        *(*_BY_PLACE, *_BY_RANGE, *_BY_TOKEN),
        *("token", "token", "counted token", "first token", "last token", "all", "tallest"),
    )
    return World(state, [kinds], selectors, actions, **_signs(rng))


def runs(rng: random.Random) -> World:
    """Each group mostly repeats one token, as a vessel holds units of a liquid."""
    kinds, count, deepest = tokens(rng, rng.randint(3, 7)), rng.randint(3, 7), rng.randint(2, 4)
    depths = [0] * rng.randint(0, 3) + [1, *range(1, deepest + 1)]

    def state() -> Groups:
        groups = [[rng.choice(kinds)] * rng.choice(depths) for _ in range(count)]
        if rng.random() < 0.15:
            rng.choice(groups).append(rng.choice(kinds))
        return groups

    actions = ("clear", "pop some", "pour") * 3 + ("paint all", "push some", "pop", "swap all")
    selectors = ("nth", "nth", "only token", "only token", "first", "last", "nth last", "token")
    return World(state, [kinds], selectors, actions, **_signs(rng))


def lists(rng: random.Random) -> World:
    kinds, longest = tokens(rng, rng.choice([4, 6, 10, 20, 50])), rng.randint(4, 10)
    draw = rng.sample if len(kinds) >= longest and rng.random() < 0.7 else _with_repeats(rng)

    def state() -> Groups:
        return [[token] for token in draw(kinds, rng.randint(1, longest))]

    actions = (
        *("pop", "append", "prepend", "paint", "push", "to the end", "to the start") * 2,
        *("append", "pop", "push under", "swap", "move", "double", "reverse", "empty"),
    )
    selectors = (*_BY_PLACE[:5], *_BY_TOKEN, "only token", "only token", "first", "last", "parity")
    return World(state, [kinds], (*selectors, "first few", "last few"), actions)


def words(rng: random.Random) -> World:
    """Strings of characters, in which those of one class tend to alternate with the rest."""
    alphabet = rng.sample(string.ascii_lowercase, rng.choice([8, 16, 26, 26]))
    count, longest, skew = rng.randint(3, 5), rng.randint(7, 14), rng.choice([1, 1.5, 2])
    classes = alphabet[:count], alphabet[count:]
    # For each class, the chance that the next character is of the other.
    switches = rng.uniform(0.7, 0.95), rng.uniform(0.5, 0.8)

    def state() -> Groups:
        groups, now = [], rng.random() < 0.7
        for _ in range(rng.randint(3, longest)):
            groups.append([classes[now][int(len(classes[now]) * rng.random() ** skew)]])
            now ^= rng.random() < switches[now]
        return groups

    actions = (
        *("rewrite",) * 14,
        *("push text", "push text under") * 3,
        *("append text", "prepend text", "double") * 2,
        *("clear", "reverse", "swap"),
    )
    selectors = (
        *("token", "class", "first", "pair") * 3,
        *("last", "first two", "first if", "first two if") * 2,
        *("last two", "last if", "last two if", "all", "nth"),
    )
    return World(state, [alphabet, *classes], selectors, actions, joiner="")


def slots(rng: random.Random) -> World:
    kinds, count, full = tokens(rng, rng.randint(2, 12)), rng.randint(3, 9), rng.uniform(0.4, 1)
    separator = rng.choice(["", "", rng.choice(_SEPARATORS)])

    def state() -> Groups:
        return [[rng.choice(kinds)] * (rng.random() < full) for _ in range(count)]

    actions = ("set", "set", "set", "clear", "clear", "swap all", "replace with", "paint")
    selectors = (*_BY_PLACE, *_BY_RANGE, "nth", "nth", "only token", "token", "beside token")
    return World(state, [kinds], selectors, actions, separator=separator, blank="_")


def records(rng: random.Random) -> World:
    """Named groups with the same fields, or one named field in each group."""
    fields = rng.choice([1, 1, 2, 2, 3])
    count = rng.randint(2, (7, 5, 4)[fields - 1])
    values = [_field_values(rng) for _ in range(fields)]

    def state() -> Groups:
        return [[rng.choice(each) for each in values] for _ in range(count)]

    actions = ("set field",) * 10 + ("step field", "step field", "swap all")
    selectors = ("heading",) * 10 + ("all", "nth", "all but", "token")
    separator = rng.choice(_SEPARATORS)
    return World(state, values, selectors, actions, tokens(rng, count), separator)


def sets(rng: random.Random) -> World:
    """Named groups that hold distinct things."""
    things, count = tokens(rng, rng.choice([6, 10, 20, 40])), rng.randint(2, 4)

    def state() -> Groups:
        groups: Groups = [[] for _ in range(count)]
        for thing in rng.sample(things, rng.randint(2, min(len(things) - 1, 8))):
            rng.choice(groups).append(thing)
        return groups

    actions = ("push", "take", "bring") * 3 + ("clear", "pop", "pour", "push under", "swap all")
    separator = rng.choice(_SEPARATORS)
    return World(state, [things], ["heading"], actions, tokens(rng, count), separator)


def grids(rng: random.Random) -> World:
    kinds, rows, columns = tokens(rng, rng.randint(1, 4)), rng.randint(2, 4), rng.randint(2, 4)
    full = rng.uniform(0.2, 0.8)

    def state() -> Groups:
        return [[rng.choice(kinds)] * (rng.random() < full) for _ in range(rows * columns)]

    actions = ("set", "set", "set", "clear", "clear", "paint", "slide")
    selectors = ("square", "square", "square", "row", "column", "token", "only token")
    signs = rng.choice("|/#;"), rng.choice("_..")
    return World(state, [kinds], selectors, actions, (), *signs, columns=columns)


def queues(rng: random.Random) -> World:
    """Named lines, which things join at the back and leave from the front."""
    kinds, count = tokens(rng, rng.randint(3, 12)), rng.randint(2, 4)

    def state() -> Groups:
        return [rng.choices(kinds, k=rng.randint(0, 3)) for _ in range(count)]

    actions = ("push", "push", "pop under", "pop under", "clear", "move", "rotate")
    selectors = ("heading", "heading", "heading", "tallest", "all")
    return World(state, [kinds], selectors, actions, tokens(rng, count), rng.choice(_SEPARATORS))


def tallies(rng: random.Random) -> World:
    """Named counts, each written as so many of one mark."""
    mark, count = tokens(rng, 1), rng.randint(2, 5)

    def state() -> Groups:
        return [mark * rng.randint(0, 3) for _ in range(count)]

    actions = ("push some", "pop some", "push", "pop", "clear", "pour")
    selectors = ("heading", "heading", "heading", "nth", "all but")
    return World(state, [mark], selectors, actions, tokens(rng, count), rng.choice(_SEPARATORS))


# With their shares of the sessions.
FAMILIES = {stacks: 40, runs: 15, lists: 12, words: 36, slots: 5, records: 12, sets: 9, grids: 4}
# No model is trained on these. They show how well it learns a world of a new kind.
HELD_OUT = (queues, tallies)


def _signs(rng: random.Random) -> dict:
    return {"separator": rng.choice(_SEPARATORS), "blank": rng.choice(["", "", "", "_", "X"])}


def _with_repeats(rng: random.Random) -> Callable[[Sequence[str], int], list[str]]:
    return lambda kinds, count: rng.choices(kinds, k=count)


def _field_values(rng: random.Random) -> list[str]:
    if rng.random() < 0.35:
        first = rng.choice([0, 1, rng.randint(-9, 90)])
        return [str(first + step) for step in range(rng.choice([4, 7, 12, 40]))]
    return tokens(rng, rng.choice([2, 2, 3, 5, 12]))
