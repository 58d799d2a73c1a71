"""The work that Python does around the device: making batches, undoing, and the slowest turn.

    python benchmarks/host_work.py --out runs/host_work

About eight minutes on two idle cores.
"""

import contextlib
import dataclasses
import itertools
import random
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import fastflex_jax as ff
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.learners.in_context import simulators

UNDONE = {
    "edits": ("edits", None, "general"),
    "general": ("meta", "general", "general"),
    "meta": ("meta", "meta", "blocks"),
    "ensemble, with 10 steps": ("ensemble", "seq2conv", "blocks"),
    "prior": ("prior", "prior", "blocks"),
    "parser": ("parser", None, "blocks"),
    "memory": ("memory", None, "blocks"),
}


@dataclasses.dataclass(frozen=True)
class Size:
    """
    Attributes:
      batches, turns: the batches of `general` that are timed, and the turns of their sessions.
      undone_turn: the length of the sessions in which a turn is undone.
      sessions: the repetitive sessions that the search for the slowest turn tries.
    """

    batches: int = 132
    turns: int = 48
    workers: tuple[int, ...] = (0, 2)
    undone: tuple[str, ...] = ("edits", "general", "prior", "parser")
    undone_turn: int = 2000
    sessions: int = 20


def making_batches(size: Size, workers: int) -> dict[str, float]:
    """With a step that costs nothing. The first pool, which starts the workers, is not timed."""
    recipe = dataclasses.replace(simulators.RECIPES["general"], turns=size.turns)
    source = (
        simulators.training(simulators.untrained("general"), recipe, 1).problem().training_batch
    )
    made = source.batches(range(1 + size.batches), range(recipe.batch_size), workers)
    with contextlib.closing(made):
        list(itertools.islice(made, min(12, size.batches)))
        began, own = time.perf_counter(), time.thread_time()
        count = sum(1 for _ in made)
        seconds, own = time.perf_counter() - began, time.thread_time() - own
    return {"sessions_a_second": count * recipe.batch_size / seconds, "own_ms": 1e3 * own / count}


def undoing(name: str, turns: int) -> dict[str, float]:
    """Median milliseconds. Each prediction includes any work that `undo` put off."""
    kind, model, simulator = UNDONE[name]
    options: Any = (
        {"steps": 10} if kind == "ensemble" else {"task": "text"} if kind == "edits" else {}
    )
    learner = ff.make_learner(kind, model=ff.load_model(model) if model else None, **options)
    *earlier, last = itertools.islice(itertools.cycle(next(ff.simulate(simulator)).turns), turns)
    for turn in earlier:
        learner.learn(*turn)
    times = []
    for _ in range(9):
        marks = [time.perf_counter()]
        for call, arguments in (
            (learner.learn, last),
            (learner.undo, ()),
            (learner.rank, last[:2]),
        ):
            call(*arguments)
            marks.append(time.perf_counter())
        times.append(np.diff(marks))
    return dict(zip(("learn", "undo", "predict"), 1e3 * np.median(times, axis=0), strict=True))


def repetitive_session(rng: random.Random, names: str) -> Iterator[ff.Turn]:
    """Few distinct words and tokens, at lengths up to the limits. `names` spells both."""
    joiner, words = rng.choice([" ", ""]), [name * rng.choice([1, 2, 15]) for name in names]
    words, tokens = words[: rng.randint(1, 3)], [*names[: rng.randint(1, 3)], "|", "7"]
    tokens, longest = tokens[: rng.randint(1, len(tokens))], rng.choice([9, 16, 16, 256])
    state = rng.choices(tokens, k=rng.choice([0, 6, 40, 128]))
    edits = {word: (rng.randrange(4), rng.choice(tokens)) for word in words}
    for number in range(12):
        count = rng.choice([number + 1, rng.randint(1, longest)]) if number > 2 else 1
        said, target = rng.choices(words, k=min(count, longest)), state
        for kind, token in map(edits.__getitem__, said):
            choices = [*target, token], target[1:], target[::-1], target[1:] + target[:1]
            target = choices[kind][-128:]
        yield ff.Turn(joiner.join(state), " ".join(said), joiner.join(target))
        state = target if rng.random() < 0.7 else rng.choices(tokens, k=len(state))


def slowest_turn(sessions: int) -> dict[str, Any]:
    """Each session is first played in other letters, which compiles its shapes."""
    slowest = (0.0, 0, 0, 0)
    for seed, names in itertools.product(range(sessions), ("xyz", "abc")):
        learner = ff.make_learner("meta", task="text")
        for turn in repetitive_session(random.Random(seed), names):
            began = time.perf_counter()
            learner.predict(*turn.request)
            learner.learn(*turn)
            if names == "abc":
                sizes = len(turn.utterance.split()), len(turn.state)
                slowest = max(slowest, (time.perf_counter() - began, seed, *sizes))
    return dict(zip(("seconds", "seed", "words", "characters"), slowest, strict=True))


def measure(context: Context, size: Size) -> Figures:
    return {
        **dataclasses.asdict(size),
        "making": {workers: making_batches(size, workers) for workers in size.workers},
        "undoing": {name: undoing(name, size.undone_turn) for name in size.undone},
        "slowest": slowest_turn(size.sessions),
    }


def present(figures: Figures) -> list[Section]:
    making = [
        [workers, f"{each['sessions_a_second']:.1f}", f"{each['own_ms']:.1f}"]
        for workers, each in figures["making"].items()
    ]
    undoing = [
        [name, *(f"{each[part]:.2f}" for part in ("learn", "undo", "predict"))]
        for name, each in figures["undoing"].items()
    ]
    slowest = (
        "In {sessions} seeded sessions of repeated words and tokens, at lengths up to the limits, "
        "the slowest turn of `general` took {seconds:.2f} seconds, apart from compiling."
    )
    return [
        Section(
            "Making batches",
            [
                "For `general`, with a step that costs nothing.",
                Table(
                    [
                        "workers",
                        "sessions a second",
                        "the training thread's CPU time for a batch (ms)",
                    ],
                    making,
                ),
            ],
        ),
        Section(
            "Undoing a turn",
            [
                f"Median milliseconds at turn {figures['undone_turn']:,}.",
                Table(["learner", "`learn`", "`undo`", "the next prediction"], undoing),
            ],
        ),
        Section("The slowest turn", [slowest.format(**figures, **figures["slowest"])]),
    ]


EXPERIMENT = Experiment(
    "benchmarks/host_work.py",
    "The host's work",
    __doc__,
    {
        "two_cores": Size(),
        "paper": Size(undone=tuple(UNDONE), sessions=200),
        "tiny": Size(1, 2, (0,), ("memory",), 2, 0),
    },
    measure,
    present,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
