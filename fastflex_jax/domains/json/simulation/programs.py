"""Random programs: a kind of state, and the commands that change it."""

import functools
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from fastflex_jax.domains.json.simulation import english
from fastflex_jax.domains.json.simulation.fields import Field, Slots, names
from fastflex_jax.domains.json.simulation.language import Idea, Language, Name


class Draw(NamedTuple):
    """The random choices of one use of a command. Later turns may reuse either half."""

    place: int
    value: int

    def one_of(self, places: Iterable[Any], salt: int = 0) -> Any:
        """The same one whenever it is among them."""
        return min(places, key=lambda each: random.Random(f"{self.place}{salt}{each}").random())

    @property
    def rng(self) -> random.Random:
        return random.Random(self.value)


class Command(NamedTuple):
    """`run` changes a state in place, and gives its slots. It may raise where it does not apply."""

    verb: str
    needed: str
    optional: str
    run: Callable[[Any, Draw], Slots]


class Program(NamedTuple):
    start: Callable[[], Any]
    commands: Sequence[Command]


def records(rng: random.Random, language: Language, kind: str | None = None) -> Program:
    """Named things, each a lone value or a record, in an object or in a list.

    With a `kind`, every field is of that kind.
    """
    is_flat = rng.random() < (0.75 if kind == "check" else 0.45)
    count = rng.choice([1, 1, 1, 2, 3] if is_flat else [1, 2, 2, 3, 4]) if kind != "check" else 1
    fields = [Field(rng, language, name, kind) for name in names(rng, language, count)]
    label = None if is_flat or rng.random() < 0.55 else language.noun() + "_"[: rng.random() < 0.1]
    is_open = rng.random() < (0.7 if label or kind == "check" else 0.35)
    is_mixed = not label and not is_open and rng.random() < 0.4
    counts = [1] if is_flat else [1, min(len(fields), 2)] if is_mixed else [len(fields)]
    owned = {name: rng.sample(fields, rng.choice(counts)) for name in names(rng, language, 18)}
    size = rng.choice([1, 2, 3, 3, 4, 4, 5, 6, 8, 12])
    return _records(rng, fields, owned, size, is_flat, label, is_open)


def appliances(rng: random.Random, language: Language) -> Program:
    """Most can be switched, and some have settings."""
    kinds = zip(names(rng, language, 5), ["bool", "choice", *["number"] * 3], strict=False)
    fields = [Field(rng, language, name, kind) for name, kind in kinds]
    owned = {
        name: [f for f in fields if rng.random() < (0.7 if f is fields[0] else 0.17)]
        or [rng.choice(fields)]
        for name in names(rng, language, rng.randint(3, 11))
    }
    return _records(rng, fields, owned, len(owned))


def _records(
    rng: random.Random,
    fields: Sequence[Field],
    owned: dict[str, list[Field]],
    size: int,
    is_flat: bool = False,
    label: str | None = None,
    is_open: bool = False,
) -> Program:
    """With a `label`, the state is a list, and each record has its name under that key."""
    pool, is_mixed = [*owned], any(len(each) < len(fields) for each in owned.values())
    defaults = {field.name: field.value(rng) for field in fields}

    def made(name: str, values: Callable[[Field], Any]) -> Any:
        record = {each.name: values(each) for each in fields if each in owned[name]}
        return (
            next(iter(record.values()))
            if is_flat
            else {**({label: name} if label else {}), **record}
        )

    def start() -> Any:
        held = rng.sample(pool, max(size, 3)) if is_open else pool[:size]
        found = {name: made(name, lambda field: field.value(rng)) for name in held}
        return list(found.values()) if label else found

    def keys(state: Any) -> dict[str, Any]:
        return (
            {each[label]: n for n, each in enumerate(state)}
            if label
            else {name: name for name in state}
        )

    def having(state: Any, field: Field) -> list[str]:
        return [name for name in keys(state) if field in owned[name]]

    def cell(state: Any, name: str, field: Field) -> tuple[Any, Any]:
        return (state, name) if is_flat else (state[keys(state)[name]], field.name)

    def change(field: Field, function: Any, is_for_all: bool, state: Any, draw: Draw) -> Slots:
        chosen = draw.one_of(held := having(state, field))
        for name in held if is_for_all else [chosen]:
            holder, key = cell(state, name, field)
            holder[key], slots = function(holder[key], draw.rng)
        return {
            "x": Idea("all", "everything") if is_for_all else Name(chosen),
            "f": Name(field.name),
            **slots,
        }

    def add(filled: Sequence[Field], state: Any, draw: Draw) -> Slots:
        name = draw.rng.choice(
            [each for each in pool if each not in keys(state)] * (len(state) < 9)
        )
        values, slots = dict(defaults), {"v": name}
        for field in (each for each in filled if each in owned[name]):
            values[field.name], said = field.said(defaults[field.name], draw.rng)
            slots["n" if field.kind == "number" else "d"] = said["v"]
        record = made(name, lambda each: values[each.name])
        state.append(record) if label else state.update({name: record})
        return slots

    def remove(state: Any, draw: Draw) -> Slots:
        del state[keys(state)[name := draw.one_of([*keys(state)] * (len(state) > 2))]]
        return {"x": Name(name)}

    def purge(field: Field, state: Any, draw: Draw) -> Slots:
        for name in [
            n for n in having(state, field) if dict.get(*cell(state, n, field)) == field.values[0]
        ]:
            del state[keys(state)[name]]
        return {"v": Name(field.name)}

    def pair(field: Field, swaps: bool, state: Any, draw: Draw) -> Slots:
        first = draw.one_of(held := having(state, field))
        (a, i), (b, j) = (
            cell(state, first, field),
            cell(state, second := draw.one_of({*held} - {first}, 1), field),
        )
        a[i], b[j] = b[j], a[i] if swaps else b[j]
        return {"x": Name(first), "y": Name(second)}

    def rename(state: Any, draw: Draw) -> Slots:
        old = draw.one_of(keys(state))
        new = draw.rng.choice(
            [each for each in pool if each not in keys(state) and owned[each] == owned[old]]
        )
        state[keys(state)[old]].update({label: new}) if label else state.update(
            {new: state.pop(old)}
        )
        return {"x": Name(old), "v": new}

    commands = []
    for field in fields:
        kinds = [each.kind for each in fields]
        must_name = "f" * (
            not is_flat and not is_mixed and kinds.count(field.kind) > 1 and rng.random() < 0.6
        )
        for verb, slots, function in field.changes():
            is_shared = is_flat or must_name or is_mixed or kinds.count(field.kind) == 1
            verb, optional = verb if is_shared else f"{verb} {field.name}", "" if is_flat else "f"
            run = functools.partial(change, field, function)
            commands.append(
                Command(verb, f"x{slots}{must_name}", optional, functools.partial(run, False))
            )
            if rng.random() < 0.14:
                needed = rng.choice([f"x{slots}{must_name}", slots])
                own = verb if "x" in needed else f"{verb} all"
                commands.append(Command(own, needed, "", functools.partial(run, True)))
        if is_open and field.kind in ("bool", "check") and rng.random() < 0.4:
            commands.append(Command("purge", "", "v", functools.partial(purge, field)))
        if rng.random() < 0.06:
            swaps = rng.random() < 0.6
            commands.append(
                Command(
                    "swap" if swaps else "match", "xy", "", functools.partial(pair, field, swaps)
                )
            )
    if is_open:
        counted = [each for each in fields if each.kind == "number" and rng.random() < 0.8][:1]
        detail = [
            f
            for f in fields
            if f.kind in ("choice", "date", "time") and label and rng.random() < 0.6
        ][:1]
        slots = "v" + "n" * len(counted) + "d" * len(detail)
        commands.append(Command("add", slots, "", functools.partial(add, counted + detail)))
        commands += [Command("remove", "x", "", remove)] + [Command("rename", "xv", "", rename)] * (
            rng.random() < 0.12
        )
    return Program(start, commands)


def lists(rng: random.Random, language: Language) -> Program:
    """One list of items, or several by name."""
    pool: list[Any] = names(rng, language, rng.choice([10, 14, 25, 80]))
    pool = rng.sample(range(99), 30) if rng.random() < 0.06 else pool
    titles = names(rng, language, rng.randint(2, 4)) if rng.random() < 0.45 else []
    by_position = rng.choice([0, 0, 0, 0.3, 1])
    typed: Any = rng.choice([str, str, str.lower])

    def start() -> Any:
        items = iter(rng.sample(pool, 10))
        found = {title: [next(items) for _ in range(rng.randint(1, 2))] for title in titles}
        return found or [next(items) for _ in range(rng.randint(2, 6))]

    def holders(state: Any) -> dict[Any, list]:
        return state if titles else {"": state}

    def run(verb: str, fixed: Any, state: Any, draw: Draw) -> Slots:
        held = {item: each for each in holders(state).values() for item in each}
        title = draw.rng.choice([*holders(state)]) if fixed is None else fixed
        goal, slots = holders(state)[title], {"y": Name(title)}
        if verb in ("add", "prepend", "insert", "rename"):
            new = draw.rng.choice([each for each in pool if each not in held] * (len(held) < 9))
            slots["v"] = typed(str(new))
        if verb in ("remove", "move", "first", "last", "insert", "rename", "swap"):
            index = (source := held[item := draw.one_of(held)]).index(item)
            is_counted = not titles and draw.rng.random() < by_position
            slots["x"] = position(index, len(source), draw.rng) if is_counted else Name(item)
        match verb:
            case "add" | "prepend":
                goal.insert(len(goal) * (verb == "add"), new)
            case "insert" | "rename":
                source[index : index + (verb == "rename")] = [new]
            case "remove" | "move" | "first" | "last":
                del source[index]
                to = goal if verb == "move" else [] if verb == "remove" else source
                to.insert(len(to) * (verb != "first"), item)
                slots |= (
                    {"y": Name(next(t for t, each in holders(state).items() if each is source))}
                    if verb == "remove"
                    else {}
                )
            case "swap":
                other = source.index(draw.one_of({*source} - {item}, 1))
                slots["y"] = (
                    position(other, len(source), draw.rng) if is_counted else Name(source[other])
                )
                source[index], source[other] = source[other], item
            case _:
                whole = {
                    "pop": goal[:-1],
                    "shift": goal[1:],
                    "clear": [],
                    "reverse": goal[::-1],
                    "sort": sorted(goal),
                }
                goal[:] = whole[verb]
        return slots

    slots = {
        "add": "v",
        "remove": "x",
        "prepend": "v",
        "insert": "vx",
        "rename": "xv",
        "first": "x",
        "last": "x",
        "swap": "xy",
    }
    rare = [*[*slots][2:], "pop", "shift", "clear", "reverse", "sort"]
    verbs = [
        "add",
        "remove",
        *["move"] * bool(titles),
        *(each for each in rare if rng.random() < 0.17),
    ]
    commands = []
    for verb in verbs:
        needed = "x" if verb == "move" else slots.get(verb, "")
        has_goal = bool(titles) and (verb == "move" or "x" not in needed)
        if has_goal and rng.random() < 0.4:  # The verb says which list is meant.
            some = rng.sample(titles, len(titles) if verb == "move" else 1)
            own = [(verb if len(some) == 1 else f"{verb} {each}", each) for each in some]
            commands += [
                Command(name, needed, "", functools.partial(run, verb, to)) for name, to in own
            ]
        else:
            optional = "y" * (bool(titles) and verb == "remove")
            commands.append(
                Command(verb, needed + "y" * has_goal, optional, functools.partial(run, verb, None))
            )
    return Program(start, commands)


def position(index: int, count: int, rng: random.Random) -> Any:
    if count - index <= len(english.FROM_THE_END) and rng.random() < 0.6 / (count - index):
        return Idea(index - count, english.FROM_THE_END[count - index - 1])
    return f"number {index + 1}" if rng.random() < 0.15 else Idea(index, english.ORDINALS[index])


def places(rng: random.Random, language: Language) -> Program:
    """A row of piles, or of places that may hold a record. Users point by position or content."""
    count, by_content = rng.randint(3, 8), rng.choice([0, 0.5, 0.5, 0.9])
    colours = rng.sample(english.COLOURS, 6) if language.is_english else names(rng, language, 6)
    codes = dict(
        zip(colours, colours if rng.random() < 0.7 else rng.sample("abcdefgh", 6), strict=False)
    )
    key, are_piles = language.noun(), rng.random() < 0.7

    def thing(colour: str, rng: random.Random) -> Any:
        return [codes[colour]] * rng.randint(1, 4) if are_piles else {key: codes[colour]}

    def start() -> Any:
        empty: Any = list if are_piles else lambda: None
        return [
            thing(rng.choice(colours), rng) if rng.random() < 0.75 else empty()
            for _ in range(count)
        ]

    def pointed(state: Any, index: int, rng: random.Random) -> Any:
        tops = [each and (each[-1] if are_piles else each[key]) for each in state]
        if tops[index] and tops.count(tops[index]) == 1 and rng.random() < by_content:
            return Name(next(colour for colour, code in codes.items() if code == tops[index]))
        return position(index, count, rng)

    def run(verb: str, state: Any, draw: Draw) -> Slots:
        own, first = (
            draw.rng,
            draw.one_of(
                n for n in range(count) if bool(state[n]) != (verb == "place" and not are_piles)
            ),
        )
        second = draw.one_of({*range(count)} - {first}, 1)
        slots = dict(zip("xy", (pointed(state, n, own) for n in (first, second)), strict=True))
        if verb in ("take", "clear", "place"):
            slots["y"] = slots["x"]
        if verb == "take":
            del state[first][-(amount := own.randint(1, len(state[first]))) :]
            slots["n"] = own.choice(
                [amount, Idea(("count", amount), english.NUMBERS[min(amount, 12)])]
            )
        elif verb == "place":
            slots["v"] = Name(colour := own.choice(colours))
            state[first] = state[first] + [codes[colour]] if are_piles else thing(colour, own)
        elif verb == "swap":
            state[first], state[second] = state[second], state[first]
        else:
            state[second] = state[second] + state[first] if verb == "pour" else state[second]
            state[first] = [] if are_piles else None
        return slots

    slots = {
        "clear": "y",
        "place": "vy",
        "swap": "xy",
        **({"take": "ny", "pour": "xy"} if are_piles else {}),
    }
    verbs = rng.sample([*slots], rng.randint(2, len(slots)))
    return Program(
        start, [Command(verb, slots[verb], "", functools.partial(run, verb)) for verb in verbs]
    )


def nested(rng: random.Random, language: Language) -> Program:
    """Two programs in one object. The first may have its keys at the top."""
    inner = [records(rng, language), rng.choice([lists, lists, records])(rng, language)]
    titles, spreads = (
        names(rng, language, 2),
        isinstance(inner[0].start(), dict) and rng.random() < 0.6,
    )

    def start() -> Any:
        first, second = (each.start() for each in inner)
        return {**(first if spreads else {titles[0]: first}), titles[-1] + "s": second}

    def run(number: int, command: Command, state: Any, draw: Draw) -> Slots:
        second = state.pop(titles[-1] + "s")
        slots = command.run(second if number else state if spreads else state[titles[0]], draw)
        state[titles[-1] + "s"] = second
        return slots

    return Program(
        start,
        [
            command._replace(run=functools.partial(run, number, command))
            for number, program in enumerate(inner)
            for command in program.commands
        ],
    )


# Only with counters does saying a command again change the state again.
counters, checklists = (functools.partial(records, kind=kind) for kind in ("counter", "check"))
KINDS: dict[Any, float] = {
    **{records: 0.33, appliances: 0.13, checklists: 0.07, counters: 0.09},
    **{lists: 0.22, places: 0.09, nested: 0.07},
}
