"""What can be asked in a random world: an action, on the groups that a selector picks.

Selectors and actions are drawn with their arguments, for a given state. Each comes with its
`meaning`: the concepts that a speaker needs words for. To add one, add a line to its table.
"""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fastflex_jax.domains.text.simulation.worlds import Groups, World


class Concept(NamedTuple):
    """`kind` is "verb", "place", "number", "token" or "text". The last two can be spelled out."""

    kind: str
    name: str


Meaning = tuple[Concept, ...]
# The first group of each span that is picked, and how many groups it has.
_Spans = list[tuple[int, int]]


class Selector(NamedTuple):
    meaning: Meaning
    pick: Callable[[Groups], _Spans]


class Instruction(NamedTuple):
    """`parts` are the meanings of its verb, its place, its value and its second place."""

    parts: tuple[Meaning, Meaning, Meaning, Meaning]
    carry_out: Callable[[Groups], Groups]


def draw(
    rng: random.Random, world: World, state: Groups, action: str, selector: str
) -> Instruction:
    given, verb = _Draw(rng, world, state), _PHRASAL.get(action, (Concept("verb", action),))
    if action in _ON_THE_WHOLE:
        value, change = _ON_THE_WHOLE[action](given)
        return Instruction((verb, (), value, ()), change)
    chosen = SELECTORS[selector](given)
    if action in _ON_TWO_GROUPS:
        return _transfer(action, chosen, given)
    if action in _ON_A_PICKED_GROUP:
        value, rearrange = _ON_A_PICKED_GROUP[action](given)

        def carry_out(groups: Groups) -> Groups:
            picked = chosen.pick(groups)
            return rearrange(groups, picked[0][0]) if picked else groups

    else:
        value, edit = _ON_EACH_GROUP[action](given)

        def carry_out(groups: Groups) -> Groups:
            result = list(groups)
            for first, size in chosen.pick(groups):
                joined = [token for group in groups[first : first + size] for token in group]
                result[first : first + size] = [edit(joined), *[[]] * (size - 1)]
            return result

    return Instruction((verb, chosen.meaning, value, ()), carry_out)


class _Draw(NamedTuple):
    """Random arguments that suit a state."""

    rng: random.Random
    world: World
    state: Groups

    def top(self) -> str:
        return self.rng.choice([group[-1] for group in self.state if group] or self.world.values[0])

    def value(self) -> str:
        values, present = self.world.values[0], {t for group in self.state for t in group}
        absent = [value for value in values if value not in present]
        return self.rng.choice(absent if absent and len(values) > 8 else values)

    def place(self) -> int:
        return self.rng.randrange(max(len(self.state), 1))

    def letters(self) -> tuple[Concept, Sequence[str]]:
        """One letter, or a class of them."""
        if (number := self.rng.choice([0, 1, 1, 2, 2])) == 0:
            return Concept("token", top := self.top()), [top]
        return Concept("place", f"class {number}"), self.world.values[number]


def _where(*meaning: str | Concept, test: Callable[[Groups, int], object]) -> Selector:
    concepts = tuple(Concept("place", each) if isinstance(each, str) else each for each in meaning)
    return Selector(concepts, lambda g: [(n, 1) for n in range(len(g)) if test(g, n)])


def _number(number: int) -> Concept:
    return Concept("number", str(number))


def _nth(index: int) -> Selector:
    return _where(_number(index + 1), test=lambda g, n: n == index)


def _with_top(token: str, *meaning: str, part: slice = slice(None)) -> Selector:
    every = _where(*meaning, Concept("token", token), test=lambda g, n: g[n][-1:] == [token])
    return every._replace(pick=lambda groups: every.pick(groups)[part])


def _only_token(given: _Draw) -> Selector:
    tops = [group[-1] for group in given.state if group]
    return _with_top(given.rng.choice([t for t in tops if tops.count(t) == 1] or [given.top()]))


def _other_than(other: Selector) -> Selector:
    return _where("but", *other.meaning, test=lambda g, n: g[n] and (n, 1) not in other.pick(g))


def _beside(given: _Draw) -> Selector:
    side, other = given.rng.choice([-1, 1]), _with_top(given.top())
    return _where(
        f"beside {side}", *other.meaning, test=lambda g, n: (n - side, 1) in other.pick(g)
    )


def _at_an_end(given: _Draw, end: int, selector: str) -> Selector:
    """It picks only where the token at that end is of some kind."""
    (concept, letters), (meaning, pick) = given.letters(), SELECTORS[selector](given)
    said = (*meaning, Concept("place", "if"), concept)
    return Selector(said, lambda g: pick(g) if g and g[end][0] in letters else [])


def _in_class(given: _Draw) -> Selector:
    concept, letters = given.letters()
    return _where(concept, test=lambda g, n: g[n][0] in letters)


def _two(end: str) -> Selector:
    meaning = Concept("place", end), _number(2)
    return Selector(meaning, lambda g: [((len(g) - 2) * (end == "last"), 2)] * (len(g) > 1))


def _pair(given: _Draw) -> Selector:
    (first, firsts), (second, seconds) = given.letters(), given.letters()

    def pick(groups: Groups) -> _Spans:
        spans: _Spans = []
        for n in range(len(groups) - 1):
            if groups[n][0] in firsts and groups[n + 1][0] in seconds and (n - 1, 2) not in spans:
                spans.append((n, 2))
        return spans

    return Selector((first, Concept("place", "pair"), second), pick)


def _in_grid(given: _Draw, by_row: bool, by_column: bool) -> Selector:
    row, column = divmod(given.place(), width := given.world.columns)
    return _where(
        *[Concept("place", f"row {row}")] * by_row,
        *[_number(column + 1)] * by_column,
        test=lambda g, n: (
            (n // width == row or not by_row) and (n % width == column or not by_column)
        ),
    )


def _nth_last(back: int) -> Selector:
    return _where(_number(back), "last", test=lambda g, n: n == len(g) - back)


def _parity(parity: int) -> Selector:
    return _where(f"parity {parity}", test=lambda g, n: n % 2 == parity)


def _some(given: _Draw, end: str) -> Selector:
    count = given.rng.randint(2, max(len(given.state) - 1, 2))
    return _where(
        end, _number(count), test=lambda g, n: (n if end == "first" else len(g) - 1 - n) < count
    )


def _range(given: _Draw) -> Selector:
    first, last = sorted(given.rng.sample(range(max(len(given.state), 2)), 2))
    return _where(_number(first + 1), "to", _number(last + 1), test=lambda g, n: first <= n <= last)


def _counted(given: _Draw) -> Selector:
    """The speaker also says how many there are, which adds nothing."""
    every = _with_top(given.top())
    return every._replace(meaning=(_number(len(every.pick(given.state))), *every.meaning))


def _heading(given: _Draw) -> Selector:
    index = given.place()
    return _where(Concept("token", given.world.headings[index]), test=lambda g, n: n == index)


SELECTORS: dict[str, Callable[[_Draw], Selector]] = {
    "all": lambda _: _where("all", test=lambda g, n: g[n]),
    "first": lambda _: _where("first", test=lambda g, n: n == 0),
    "last": lambda _: _where("last", test=lambda g, n: n == len(g) - 1),
    "nth": lambda given: _nth(given.place()),
    "nth last": lambda given: _nth_last(given.rng.choice([2, 2, 3])),
    "first few": lambda given: _some(given, "first"),
    "last few": lambda given: _some(given, "last"),
    "range": _range,
    "middle": lambda _: _where("middle", test=lambda g, n: abs(2 * n + 1 - len(g)) < 2),
    "parity": lambda given: _parity(given.rng.randrange(2)),
    "all but": lambda given: _other_than(SELECTORS[given.rng.choice(["first", "last"])](given)),
    "tallest": lambda _: _where("tallest", test=lambda g, n: len(g[n]) == max(map(len, g))),
    "heading": _heading,
    "token": lambda given: _with_top(given.top()),
    "only token": _only_token,
    "counted token": _counted,
    "first token": lambda given: _with_top(given.top(), "first", part=slice(1)),
    "last token": lambda given: _with_top(given.top(), "last", part=slice(-1, None)),
    "not token": lambda given: _other_than(_with_top(given.top())),
    "beside token": _beside,
    "class": _in_class,
    "first if": lambda given: _at_an_end(given, 0, "first"),
    "last if": lambda given: _at_an_end(given, -1, "last"),
    "first two if": lambda given: _at_an_end(given, 0, "first two"),
    "last two if": lambda given: _at_an_end(given, -1, "last two"),
    "first two": lambda _: _two("first"),
    "last two": lambda _: _two("last"),
    "pair": _pair,
    "square": lambda given: _in_grid(given, True, True),
    "row": lambda given: _in_grid(given, True, False),
    "column": lambda given: _in_grid(given, False, True),
}


def _with_token(change: Callable) -> Callable[[_Draw], tuple[Meaning, Callable]]:
    def drawn(given: _Draw) -> tuple[Meaning, Callable]:
        token = given.value()
        return (Concept("token", token),), lambda old: change(old, [token])

    return drawn


def _with_text(change: Callable) -> Callable[[_Draw], tuple[Meaning, Callable]]:
    def drawn(given: _Draw) -> tuple[Meaning, Callable]:
        length = given.rng.choices([1, 2, 3, 4, 6], [16, 24, 2, 1, 1])[0]
        text = given.rng.choices(given.world.values[0], k=length)
        return (Concept("text", "".join(text)),), lambda old: change(old, text)

    return drawn


def _with_count(change: Callable) -> Callable[[_Draw], tuple[Meaning, Callable]]:
    def drawn(given: _Draw) -> tuple[Meaning, Callable]:
        count, token = given.rng.choice([1, 1, 2, 2, 3]), given.world.values[0][0]
        return (_number(count),), lambda old: change(old, count, token)

    return drawn


def _plain(change: Callable) -> Callable[[_Draw], tuple[Meaning, Callable]]:
    return lambda _: ((), change)


def _set_field(given: _Draw) -> tuple[Meaning, Callable]:
    field = given.rng.randrange(len(given.world.values))
    value = given.rng.choice(given.world.values[field])
    meaning = Concept("place", f"field {field}"), Concept("token", value)
    return meaning, lambda group: [*group[:field], value, *group[field + 1 :]]


def _step_field(given: _Draw) -> tuple[Meaning, Callable]:
    """To the next value or the one before, which toggles a field that has two."""
    field, step = given.rng.randrange(len(given.world.values)), given.rng.choice([-1, 1])
    values = given.world.values[field]

    def change(group: list[str]) -> list[str]:
        value = values[(values.index(group[field]) + step) % len(values)]
        return [*group[:field], value, *group[field + 1 :]]

    return (Concept("place", f"field {field}"), Concept("verb", f"step {step}")), change


def _take(given: _Draw) -> tuple[Meaning, Callable]:
    thing = given.rng.choice([t for group in given.state for t in group] or given.world.values[0])
    return (Concept("token", thing),), lambda groups: [[t for t in g if t != thing] for g in groups]


def _bring(given: _Draw) -> tuple[Meaning, Callable]:
    meaning, take = _take(given)
    thing = meaning[0].name
    return meaning, lambda g, at: [[*each, *[thing] * (n == at)] for n, each in enumerate(take(g))]


def _slide(given: _Draw) -> tuple[Meaning, Callable]:
    width = given.world.columns
    name, step = given.rng.choice(list(enumerate([-1, 1, -width, width])))

    def change(groups: Groups, at: int) -> Groups:
        to, result = at + step, list(groups)
        if 0 <= to < len(groups) and (name > 1 or to // width == at // width):
            result[at], result[to] = groups[to], groups[at]
        return result

    return (Concept("place", f"towards {name}"),), change


# These share their verb, and a further word tells them apart.
_PHRASAL = {
    action: (Concept("verb", "add"), Concept("place", place))
    for action, place in (
        *(("push text", "after"), ("push text under", "before")),
        *(("append text", "last"), ("prepend text", "first")),
    )
}
_ON_EACH_GROUP = {
    "pop": _plain(lambda group: group[:-1]),
    "pop under": _plain(lambda group: group[1:]),
    "clear": _plain(lambda group: []),
    "double": _plain(lambda group: group + group[-2:]),
    "rotate": _plain(lambda group: group[1:] + group[:1]),
    "push": _with_token(lambda group, new: group + new),
    "push under": _with_token(lambda group, new: new + group),
    "paint": _with_token(lambda group, new: group[:-1] + new * bool(group)),
    "paint all": _with_token(lambda group, new: new * len(group)),
    "set": _with_token(lambda group, new: new),
    "rewrite": _with_text(lambda group, new: new),
    "push text": _with_text(lambda group, new: group + new),
    "push text under": _with_text(lambda group, new: new + group),
    "pop some": _with_count(lambda group, count, _: group[:-count]),
    "push some": _with_count(lambda group, count, first: group + (group[-1:] or [first]) * count),
    "set field": _set_field,
    "step field": _step_field,
}
_ON_A_PICKED_GROUP = {
    "to the end": _plain(lambda g, at: [*g[:at], *g[at + 1 :], g[at]]),
    "to the start": _plain(lambda g, at: [g[at], *g[:at], *g[at + 1 :]]),
    "bring": _bring,
    "slide": _slide,
}
_ON_THE_WHOLE = {
    "append": _with_token(lambda groups, new: [*groups, new]),
    "prepend": _with_token(lambda groups, new: [new, *groups]),
    "append text": _with_text(lambda groups, new: [*groups, new]),
    "prepend text": _with_text(lambda groups, new: [new, *groups]),
    "reverse": _plain(lambda groups: groups[::-1]),
    "empty": _plain(lambda groups: []),
    "take": _take,
}
# From a source and a goal, to both of them afterwards.
_ON_TWO_GROUPS: dict[str, Callable[[list, list], tuple[list, list]]] = {
    "move": lambda a, b: (a[:-1], b + a[-1:]),
    "copy": lambda a, b: (a, b + a[-1:]),
    "pour": lambda a, b: ([], b + a),
    "swap": lambda a, b: (a[:-1] + b[-1:], b[:-1] + a[-1:]),
    "swap all": lambda a, b: (b, a),
    "replace with": lambda a, b: ([], a),
}


def _transfer(action: str, source: Selector, given: _Draw) -> Instruction:
    single = {"heading", "nth", "first", "last", "only token"}
    kinds = [kind for kind in given.world.selectors if kind in single]
    goal = SELECTORS[given.rng.choice(kinds)](given)

    def carry_out(groups: Groups) -> Groups:
        picked, result = [each.pick(groups) for each in (source, goal)], list(groups)
        if all(len(each) == 1 for each in picked) and picked[0][0][0] != picked[1][0][0]:
            (a, _), (b, _) = picked[0][0], picked[1][0]
            result[a], result[b] = _ON_TWO_GROUPS[action](groups[a], groups[b])
        return result

    return Instruction(((Concept("verb", action),), source.meaning, (), goal.meaning), carry_out)
