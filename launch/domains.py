"""Domains for the text task, which has no code for any of them. Each has rows and users."""

import json
import random
import runpy
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import fastflex_jax as ff
from fastflex_jax.domains.blocks.world import COLOURS
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.storage import files

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
SONGS = [
    "aria",
    "ballad",
    "chant",
    "dirge",
    "elegy",
    "fugue",
    "hymn",
    "jig",
    "lied",
    "march",
    "polka",
    "reel",
    "samba",
    "tango",
    "waltz",
]


class Domain(NamedTuple):
    rows: list[Session]
    users: list[Session]


def shelves(_: Mapping[str, Path]) -> Domain:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("train.csv", "users.csv")]
        runpy.run_path(str(EXAMPLES / "shelves.py"))["main"](*paths)
        return Domain(*(ff.read_sessions(path, task="text") for path in paths))


# What each command does to a playlist, how the rows say it, and how the users do.
_COMMANDS: list[tuple[Callable[[list[str], str], list[str]], str, str, str]] = [
    (lambda p, s: [*p, s], "add {} to the end|queue {}", "{} later", "{} ans ende"),
    (lambda p, s: [s, *p], "add {} to the start|play {} now", "gimme {}", "{} zuerst"),
    (lambda p, s: [t for t in p if t != s], "remove {}|take {} out", "no more {}", "weg mit {}"),
    (lambda p, s: p[1:], "skip this song|remove the first song", "next", "weiter"),
    (lambda p, s: p[:-1], "remove the last song|drop the last one", "scratch that", "zurück"),
    (
        lambda p, s: p[1:] + p[:1],
        "move this song to the end|play this one last",
        "not yet",
        "später",
    ),
    (lambda p, s: p[:1] + p, "repeat this song|play this one twice", "encore", "nochmal"),
]


def playlist(_: Mapping[str, Path]) -> Domain:
    """One list, which grows and shrinks. Each user's turn goes on from the last one's result."""
    rng = random.Random(0)

    def played(
        turns: int, choose: Callable[[int], tuple[str, list[tuple[int, str]]]]
    ) -> Iterator[Turn]:
        state: list[str] = []
        for number in range(turns):
            target = state
            while target == state:
                state = state if 2 < len(state) < 10 else rng.sample(SONGS, rng.randint(3, 7))
                (utterance, commands), target = choose(number), state
                for kind, song in commands:
                    target = _COMMANDS[kind][0](target, song)
            yield Turn(" ".join(state), utterance, " ".join(state := target))

    def speaker(column: int, turns: int) -> tuple[Turn, ...]:
        def choose(_: int) -> tuple[str, list[tuple[int, str]]]:
            kind, song = rng.choice([0, 1, 2, 2, 2, *range(len(_COMMANDS))]), rng.choice(SONGS)
            return rng.choice(str(_COMMANDS[kind][column]).split("|")).format(song), [(kind, song)]

        return tuple(played(turns, choose))

    def nicknamer(turns: int) -> tuple[Turn, ...]:
        def routine() -> list[tuple[int, str]]:
            kinds = rng.choice([[0], [1], [3], [5], [0, 0], [3, 0], [1, 4], [3, 3]])
            return [(kind, rng.choice(SONGS)) for kind in kinds]

        names = ("party time", "wind down", "road trip", "my jam")
        halves = [{name: routine() for name in names} for _ in range(2)]
        return tuple(played(turns, lambda n: rng.choice(list(halves[2 * n // turns].items()))))

    kinds = {
        "slang": lambda: speaker(2, 40),
        "german": lambda: speaker(3, 40),
        "nicknames": lambda: nicknamer(40),
    }
    return Domain(
        [Session("rows", speaker(1, 3000))],
        [Session(f"{kind} {n}", make()) for kind, make in kinds.items() for n in (1, 2)],
    )


def alchemy(data: Mapping[str, Path]) -> Domain:
    """Each interaction's first instruction. The dev set is one session, which mixes many people."""

    def state(world: str) -> str:
        beakers = (beaker.partition(":")[2].strip("_") for beaker in world.split())
        return " ".join("#".join(beakers))

    def read(split: str) -> list[Session]:
        interactions = json.loads(files.read_text(data["alchemy"] / f"{split}_sequences.json"))
        firsts = ((each["initial_env"], each["utterances"][0]) for each in interactions)
        turns = (
            Turn(state(a), said["instruction"], state(said["after_env"])) for a, said in firsts
        )
        return [Session(split, tuple(turns))]

    return Domain(read("train"), read("dev"))


DOMAINS = {"shelves": shelves, "playlist": playlist, "alchemy": alchemy}


def blocks_as_text(sessions: Sequence[Session]) -> list[Session]:
    def text(state: Sequence[Sequence[int]]) -> str:
        piles = (" ".join(COLOURS[block] for block in pile) for pile in state)
        return " ".join(" # ".join(piles).split())

    return [
        Session(each.name, tuple(Turn(text(a), said, text(b)) for a, said, b in each.turns))
        for each in sessions
    ]
