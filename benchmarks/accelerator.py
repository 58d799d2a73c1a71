"""Times the wide engine beside the PyTorch peers on a GPU or TPU, and the edits model there.

    python benchmarks/accelerator.py --out runs/accelerator

It is sized to take under 8 minutes on an accelerator. On a CPU it runs the same wide programs on
far less work, which shows that they run and says little about their speed.
"""

import contextlib
import dataclasses
import functools
import importlib.util
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import optax
import speed
import workers
import workloads
from rounds import in_rotation, spread

import fastflex_jax as ff
from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.datasets import everyday
from fastflex_jax.engine import packing
from fastflex_jax.engine.learners import Prediction
from fastflex_jax.engine.runner import Engine
from fastflex_jax.engine.runner import devices as engine_devices
from fastflex_jax.errors import FastflexError
from fastflex_jax.evaluation import adaptation, outcomes
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.learners.edits import model as edits_model
from fastflex_jax.learners.edits import pretraining
from fastflex_jax.learners.ensemble import encoding
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.learners.ensemble.model import SHAPES
from fastflex_jax.sessions import training_data
from fastflex_jax.sessions.turns import Session
from fastflex_jax.sessions.utterances import split_words
from fastflex_jax.training.mesh import Placement
from fastflex_jax.training.steps import Stepper

_TOLERANCE = 1e-3


@dataclasses.dataclass(frozen=True)
class Size:
    """`widths` are each tried on full lanes, and the sweep is over the learning `rates`."""

    case: speed.Case
    widths: tuple[int, ...]
    rates: tuple[float, ...] = (3e-4, 1e-3, 3e-3)
    rounds: int = 1
    # For the edits model: the sessions of a batch, and their turns.
    edits: tuple[int, int] = (4, 24)


def check_against_cpu(method: EnsembleMethod, sessions: Sequence[Session]) -> float:
    """The largest gap in a probability, between a wide batch and `rollout` on the CPU.

    Training amplifies rounding, so this takes few steps, at full precision.
    """
    model, task = method.model, method.program.task
    algorithm = ff.ensemble(task, ff.Settings(7, 3, "sgd", 0.01, select="vote"))
    arrays = [model.encode(Session("", session.turns[:4])) for session in sessions[:3]]
    by_turn = [
        [jax.tree.map(lambda field, n=n: field[n], pair) for n in range(len(pair[1]["labels"]))]
        for pair in arrays
    ]
    with jax.default_matmul_precision("highest"):
        wide = ff.run_algorithm(algorithm, model.params, by_turn, shapes=SHAPES, tile_width=2)
        with jax.default_device(jax.local_devices(backend="cpu")[0]):
            play = jax.jit(ff.rollout)
            traces = [play(algorithm, model.params, jax.random.key(0), *pair) for pair in arrays]
    gap = 0.0
    for found, trace, (_, answers) in zip(wide, traces, arrays, strict=True):
        real = answers["labels"] > 0
        gaps = found[:, : real.shape[1]][real] - np.asarray(trace.probabilities)[real]
        gap = float(np.max([gap, np.abs(gaps).max()]))
    if not gap < _TOLERANCE:
        raise FastflexError(f"probabilities differ from those on the CPU by {gap:.1e}")
    return gap


class CompiledRun:
    """Every method on every session, in wide batches that the constructor compiles."""

    def __init__(
        self, methods: Sequence[EnsembleMethod], sessions: Sequence[Session], width: int | None
    ) -> None:
        began = time.perf_counter()
        self._engine, self._sessions, self._settings = Engine(width), sessions, methods[0].settings
        self._jobs = [job._replace(key=None) for job in adaptation.jobs(methods, sessions, width)]
        self.batches = self._engine.plan(self._jobs)
        for batch in self.batches:
            for device in jax.local_devices():
                batch.compile(device)
        self._compile_seconds = time.perf_counter() - began

    def __call__(self) -> list[list[Prediction]]:
        return self._engine.run(self._jobs)

    def figures(self, predictions: list[list[Prediction]], seconds: list[float]) -> Figures:
        """`seconds` has each round's time. The accuracy is that of the first method."""
        turns = sum(map(len, predictions))
        steps = turns * self._settings.copies * self._settings.steps
        scored = list(map(outcomes.Outcome.of, self._sessions, predictions))
        return {
            "compile_seconds": self._compile_seconds,
            "sessions": len(self._jobs),
            "turns": turns,
            "batches": [batch.describe() for batch in self.batches],
            "seconds": seconds,
            "steps_per_second": [steps / taken for taken in seconds],
            "accuracy": outcomes.online_accuracy(scored),
        }


def usual(session: Session, turns: int) -> Session:
    """Its first turns among those that fit the last shape but one, as nearly all turns do."""
    kept = [
        turn
        for turn in session.turns
        if len(split_words(turn.utterance)) <= SHAPES[-2]["words"]
        and len(encoding.encode_state(turn.state)) <= SHAPES[-2]["cells"]
    ]
    return Session("", tuple(kept[:turns]))


@contextlib.contextmanager
def compiled_peers(
    method: EnsembleMethod, sessions: Sequence[Session], width: int
) -> Iterator[dict[str, Callable[[], float]]]:
    """For each PyTorch peer, a function that measures its steps a second on one device.

    The peers train on one speaker's usual turns, padded to one shape.
    """
    if not importlib.util.find_spec("torch"):
        yield {}
        return
    # The last turn has varied examples. On a single one, Adam magnifies the contenders' rounding.
    *_, work = workloads.work_of(method, [usual(sessions[0], 48)])
    work = work._replace(fits=np.full_like(work.fits, workloads.fit_of_all(work)))
    with contextlib.ExitStack() as stack:
        caches, cores = stack.enter_context(workers.empty_caches()), os.sched_getaffinity(0)
        worker = stack.enter_context(workers.start(method, sorted(cores), caches))
        works = {"copy_by_copy": [work], "batched": workloads.side_by_side([work] * width, width)}
        for peer, share in works.items():
            speed.disagreement(method, worker, peer, share[0])  # This also compiles.

        def best_of_two(peer: str) -> float:
            return max(speed.peer_rate(peer, [worker], works[peer]) for _ in range(2))

        yield {peer: functools.partial(best_of_two, peer) for peer in works}


def edits_training(sessions: int, turns: int) -> Callable[[], float]:
    """A function that measures the sessions a second of the offline phase, on one listed batch."""
    model, corpus = edits_model.bundled(), pretraining.Corpus(sessions, 0, turns)
    listed = [each._replace(size=-1) for each in pretraining.list_sessions(model, corpus, ())]
    problem, placement = (
        pretraining.Problem(model, listed, corpus, sessions),
        Placement.over_all_devices(2**18),
    )
    stepper = Stepper(problem, optax.sgd(0), placement, kind="sessions")
    params, batch = stepper.start(model.params).params, stepper.put_batch(problem.stacked(listed))

    def rate() -> float:
        began = time.perf_counter()
        jax.block_until_ready([stepper.gradient(params, step, batch) for step in range(5)])
        return 5 * sessions / (time.perf_counter() - began)

    rate()  # This compiles.
    return rate


def measure(context: Context, size: Size) -> Figures:
    case, speakers = size.case, context.sessions("shrdlurn", "test", "paper")
    method = speed.method_of(case)
    sessions = [
        Session("", speakers[i].turns[: case.turns])
        for i in speed.spaced(case.speakers, len(speakers))
    ]
    gap, lanes = check_against_cpu(method, sessions), len(engine_devices()) * jax.process_count()
    # At each width every lane runs one chunk of the same turns, so none is idle.
    opening = usual(max(sessions, key=lambda session: len(session.turns)), packing.CHUNK)
    runs = {f"width {w}": CompiledRun([method], [opening] * w * lanes, w) for w in size.widths}
    runs["speakers"] = CompiledRun([method], sessions, None)
    sweep = [workloads.with_settings(method, learning_rate=rate) for rate in size.rates]
    runs["sweep"] = CompiledRun(sweep, sessions, None)
    batch, turns = size.edits
    copies: Any = catalog.method_of("ensemble", None, {}, "json")
    users = [
        training_data.parsed(copies.domain, everyday.speaker("cart", n, turns))
        for n in range(batch)
    ]
    runs["edits, 7 copies"] = CompiledRun([copies], users, batch)
    training = {"training": edits_training(batch * lanes, 2 * turns)}
    with compiled_peers(method, sessions, runs["speakers"].batches[0].width) as peers:
        values, seconds = in_rotation({**runs, **peers, **training}, size.rounds)
    return {
        "settings": method.settings.describe(),
        "gap": gap,
        "edits_training": {"turns": 2 * turns, "sessions_per_second": values["training"]},
        "rounds": size.rounds,
        "runs": {name: run.figures(values[name][-1], seconds[name]) for name, run in runs.items()},
        "peers": {name: values[name] for name in peers},
    }


def present(figures: Figures) -> list[Section]:
    method = (
        "The encoder adapts, with k = {copies} and {steps} steps of {optimizer} a turn. ".format(
            **figures["settings"]
        )
        + f"Probabilities were within {figures['gap']:.0e} of those from `rollout` on the CPU. "
        "A step is one gradient step of one copy. The peers' rates are from one turn's training on "
        "one device, with the batched peer as wide as the speakers' first batch. Running times, "
        f"rates and ratios are medians over the rounds ({figures['rounds']}), in which the "
        "contenders take turns, and brackets hold the range."
    )
    names = {"copy_by_copy": "against copy by copy", "batched": "against batched PyTorch"}
    rows = [
        [
            name,
            run["sessions"],
            ", ".join(str(batch["width"]) for batch in run["batches"]),
            ", ".join(percent(batch["fill"]) for batch in run["batches"]),
            f"{run['compile_seconds']:.0f}",
            f"{np.median(run['seconds']):.1f}",
            f"{np.median(run['steps_per_second']):,.0f}",
            *(
                "" if "edits" in name else spread(np.divide(run["steps_per_second"], rates))
                for rates in figures["peers"].values()
            ),
        ]
        for name, run in figures["runs"].items()
    ]
    header = [
        "",
        "sessions",
        "width",
        "real turns (%)",
        "compiling (s)",
        "running (s)",
        "steps a second",
    ]
    table = Table([*header, *(names[peer] for peer in figures["peers"])], rows)
    if not (training := figures.get("edits_training")):
        return [Section("Wide batches", [method, table])]
    edits = (
        "The row for `edits` has that learner's own settings, and includes listing and decoding on "
        "the host. Its offline phase took gradients of "
        f"{np.median(training['sessions_per_second']):,.1f} "
        f"sessions of {training['turns']} turns a second, at its largest size."
    )
    return [Section("Wide batches", [method, table, edits])]


EXPERIMENT = Experiment(
    "benchmarks/accelerator.py",
    "Wide batches",
    __doc__,
    {
        "paper": Size(
            speed.Case("", optimizer=None, speakers=96, turns=200), (16, 64, 256), edits=(32, 24)
        ),
        "two_cores": Size(
            speed.Case("", optimizer="adam", steps=10, speakers=16, turns=24), (2, 8), rounds=5
        ),
        "tiny": Size(speed.SIZES["tiny"].cases[0], (2,), (0.01, 0.1), edits=(2, 2)),
    },
    measure,
    present,
    datasets=("shrdlurn",),
    large_on_accelerators=True,
)

if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The peers share the GPU.
    EXPERIMENT.launch()
