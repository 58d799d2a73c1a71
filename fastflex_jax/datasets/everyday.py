"""Eight everyday domains with simulated speakers. A model wrote their phrases."""

import copy
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from fastflex_jax.sessions.turns import Session, Turn

# Changes a state in place, and gives the values for its phrase, or None if it does not apply.
Command = Callable[[random.Random, Any], dict[str, Any] | None]
FOODS = [
    "milk",
    "eggs",
    "bread",
    "rice",
    "olive oil",
    "apples",
    "tea",
    "butter",
    "green beans",
    "lemons",
    "soap",
    "honey",
]
TASKS = [
    f"{a} {b}"
    for a in ("fix", "write", "test", "plan")
    for b in ("login", "docs", "search", "billing")
]
CHORES = [
    "llamar a Ana",
    "pagar la luz",
    "regar plantas",
    "comprar pan",
    "lavar ropa",
    "sacar basura",
    "ir al banco",
    "leer",
]
SONGS = [
    "Yellow River",
    "Jolene",
    "Blue Monday",
    "Hey Ya",
    "Wonderwall",
    "So What",
    "Purple Rain",
    "Creep",
    "Heroes",
]
ROOMS = ("Küche", "Bad", "Flur", "Büro", "Keller")
LOOT = ("剑", "盾", "地图", "钥匙", "药水", "火把")
GUESTS = ["Amina", "Bruno", "Chloé", "Dmitri", "Elif", "Farid", "Greta", "Hugo", "Inès"]
ALARMS = ["herätys", "lääke", "kokous", "sauna", "lenkki", "lounas", "juna"]


class Domain(NamedTuple):
    """`commands` has each command's phrases, separated by bars."""

    start: Callable[[random.Random], Any]
    commands: Mapping[str, Command]


def _new(rng: random.Random, names: Any, held: Any) -> Any:
    return rng.choice([name for name in names if name not in held] or [None])


def _count(sign: int) -> Command:
    def command(rng: random.Random, cart: dict) -> Any:
        name, n = rng.choice(list(cart)), rng.randint(1, 4)
        cart[name] = n if sign == 0 else cart[name] + sign * n
        return {"x": name, "n": n} if cart[name] > 0 else None

    return command


def _buy(rng: random.Random, cart: dict) -> Any:
    cart[name := _new(rng, FOODS, cart)] = (n := rng.randint(1, 6))
    return {"x": name, "n": n} if len(cart) < 8 else None


def _drop(way: Callable[[Any], Any] = lambda state: state, key: str | None = None) -> Command:
    def command(rng: random.Random, state: Any) -> Any:
        if len(held := way(state)) < 3:
            return None
        place = rng.choice(list(held)) if isinstance(held, dict) else rng.randrange(len(held))
        item = held.pop(place)
        return {
            "x": place if isinstance(held, dict) else item[key] if key else item,
            "n": isinstance(place, int) and place + 1,
        }

    return command


def _move(to: str | None) -> Command:
    def command(rng: random.Random, lists: dict) -> Any:
        goal = to or rng.choice(list(lists))
        if not (source := lists[rng.choice([name for name in lists if name != goal])]):
            return None
        lists[goal].append(item := source.pop(rng.randrange(len(source))))
        return {"x": item, "y": goal}

    return command


def _join(names: Any, to: str | None) -> Command:
    def command(rng: random.Random, lists: dict) -> Any:
        held, goal = (
            [item for each in lists.values() for item in each],
            to or rng.choice(list(lists)),
        )
        lists[goal].append(item := _new(rng, names, held))
        return {"x": item, "y": goal} if len(held) < 8 else None

    return command


def _clear_done(rng: random.Random, board: dict) -> Any:
    had, board["done"] = board["done"], []
    return {} if len(had) > 1 else None


def _set(field: str, values: Any, name: str | None = None) -> Command:
    """Of one record, in a list in which `name` is a field, or in an object."""

    def command(rng: random.Random, state: Any) -> Any:
        place = rng.randrange(len(state)) if name else rng.choice(list(state))
        state[place][field] = value = rng.choice(values)
        return {"x": state[place][name] if name else place, "y": value}

    return command


def _set_all(field: str, value: Any) -> Command:
    def command(rng: random.Random, state: Any) -> Any:
        for record in state.values() if isinstance(state, dict) else state:
            record[field] = value
        return {}

    return command


def _append(
    names: Any, make: Callable[..., Any], key: str | None = None, index: int = 99
) -> Command:
    def command(rng: random.Random, items: list) -> Any:
        name = _new(rng, names, [item[key] if key else item for item in items])
        items.insert(index, make(name))
        return {"x": name} if len(items) < 7 else None

    return command


def _purge(rng: random.Random, chores: list) -> Any:
    chores[:] = [each for each in chores if not each["hecho"]]
    return {} if len(chores) > 1 else None


def _to_front(rng: random.Random, songs: list) -> Any:
    songs.insert(0, song := songs.pop(rng.randrange(len(songs))))
    return {"x": song}


def _skip(rng: random.Random, songs: list) -> Any:
    return {"x": songs.pop(0)} if len(songs) > 2 else None


def _warmer(step: int) -> Command:
    def command(rng: random.Random, rooms: dict) -> Any:
        rooms[room := rng.choice(ROOMS)]["grad"] += step
        return {"x": room}

    return command


def _gain(field: str, sign: int) -> Command:
    def command(rng: random.Random, hero: dict) -> Any:
        hero[field] += sign * (n := rng.randint(2, 30))
        return {"n": n} if hero[field] > 0 else None

    return command


def _pick_up(rng: random.Random, hero: dict) -> Any:
    hero["背包"].append(item := _new(rng, LOOT, hero["背包"]))
    return item and {"x": item}


def _rest(rng: random.Random, hero: dict) -> Any:
    hero["生命"] = 100
    return {}


def _leave(rng: random.Random, tables: dict) -> Any:
    table = tables[rng.choice(list(tables))]
    return {"x": table.pop(rng.randrange(len(table)))} if table else None


DOMAINS = {
    "cart": Domain(
        lambda rng: {name: rng.randint(1, 5) for name in rng.sample(FOODS, 4)},
        {
            "{n} more {x}|add another {n} {x}": _count(1),
            "{n} fewer {x}|put back {n} {x}": _count(-1),
            "make it {n} {x}|I want exactly {n} {x}": _count(0),
            "buy {n} {x}|we also need {n} {x}": _buy,
            "no {x}|forget the {x}": _drop(),
        },
    ),
    "board": Domain(
        lambda rng: {"todo": rng.sample(TASKS[:8], 3), "doing": TASKS[8:10], "done": TASKS[10:11]},
        {
            "started {x}|working on {x} now": _move("doing"),
            "finished {x}|{x} is done": _move("done"),
            "reopen {x}": _move("todo"),
            "new task {x}|remind me to {x}": _join(TASKS, "todo"),
            "archive": _clear_done,
        },
    ),
    "chores, in Spanish": Domain(
        lambda rng: [{"tarea": name, "hecho": False} for name in rng.sample(CHORES, 3)],
        {
            "apunta {x}|tengo que {x}": _append(
                CHORES, lambda x: {"tarea": x, "hecho": False}, "tarea"
            ),
            "ya hice {x}|{x} listo": _set("hecho", [True], "tarea"),
            "falta {x}": _set("hecho", [False], "tarea"),
            "borra {x}|quita la número {n}": _drop(key="tarea"),
            "limpia las terminadas": _purge,
        },
    ),
    "playlist": Domain(
        lambda rng: rng.sample(SONGS, 4),
        {
            "queue {x}|add {x} to the end": _append(SONGS, str),
            "play {x} now": _append(SONGS, str, index=0),
            "remove {x}|I hate {x}": _drop(),
            "bump {x}|move {x} to the top": _to_front,
            "skip|next song": _skip,
        },
    ),
    "heating, in German": Domain(
        lambda rng: {
            room: {"licht": rng.choice(["an", "aus"]), "grad": rng.randint(16, 22)}
            for room in ROOMS
        },
        {
            "Licht {y} im {x}|mach {x} {y}": _set("licht", ["an", "aus"]),
            "{x} auf {y} Grad|stell {x} auf {y}": _set("grad", range(15, 25)),
            "{x} wärmer|im {x} ist es zu kalt": _warmer(2),
            "{x} kühler": _warmer(-2),
            "gute Nacht": _set_all("licht", "aus"),
        },
    ),
    "a game, in Chinese": Domain(
        lambda rng: {"生命": 80, "金币": 50, "背包": rng.sample(LOOT, 3)},
        {
            "受到{n}点伤害|掉了{n}血": _gain("生命", -1),
            "捡到{n}金币|赚了{n}": _gain("金币", 1),
            "花掉{n}金币": _gain("金币", -1),
            "拿起{x}|获得{x}": _pick_up,
            "扔掉{x}|不要{x}了": _drop(lambda hero: hero["背包"]),
            "休息": _rest,
        },
    ),
    "seating, in French": Domain(
        lambda rng: {"jardin": GUESTS[:2], "salon": GUESTS[2:4], "terrasse": GUESTS[4:5]},
        {
            "mets {x} au {y}|{x} préfère le {y}": _move(None),
            "{x} arrive, côté {y}|invite {x} au {y}": _join(GUESTS, None),
            "{x} annule|{x} ne vient plus": _leave,
        },
    ),
    "alarms, in Finnish": Domain(
        lambda rng: [
            {"nimi": name, "aika": "07:00", "tila": "päällä"} for name in rng.sample(ALARMS, 3)
        ],
        {
            "siirrä {x} kello {y}|{x} vasta {y}": _set(
                "aika", [f"{h:02}:{m}" for h in range(6, 23) for m in (15, 30, 45)], "nimi"
            ),
            "hiljennä {x}|{x} pois": _set("tila", ["pois"], "nimi"),
            "aktivoi {x}": _set("tila", ["päällä"], "nimi"),
            "uusi hälytys {x}": _append(
                ALARMS, lambda x: {"nimi": x, "aika": "07:00", "tila": "päällä"}, "nimi"
            ),
            "poista {x}": _drop(key="nimi"),
            "olen lomalla": _set_all("tila", "pois"),
        },
    ),
}
_SEEDS = {
    "train": (0, 1),
    "validation": (100, 101),
    "test": (200, 201),
    "all": (100, 101, 200, 201),
}


def speaker(name: str, seed: int, turns: int = 50) -> Session:
    """Each turn changes the state, and the next goes on from its result."""
    rng, (start, commands) = random.Random(f"{name} {seed}"), DOMAINS[name]

    def played(state: Any) -> Iterator[Turn]:
        while True:
            phrases, target = rng.choice(list(commands)), copy.deepcopy(state)
            if (values := commands[phrases](rng, target)) is not None and target != state:
                yield Turn(state, rng.choice(phrases.split("|")).format(**values), state := target)

    stream = played(start(rng))
    return Session(f"{name} {seed}", tuple(next(stream) for _ in range(turns)))


def sessions(split: str) -> list[Session]:
    """Two speakers of each domain, for each split. The split "all" is validation and test."""
    return [speaker(name, seed) for name in DOMAINS for seed in _SEEDS[split]]
