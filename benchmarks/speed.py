"""Online adaptation against the same model and algorithm in PyTorch, on real sessions.

    pip install -e ".[benchmarks]"
    python benchmarks/speed.py --out runs/speed

20 to 40 minutes on two idle cores, and half that with --only defaults,encoder. Needs Linux and a
C++ compiler. On a GPU, every contender uses it; pass --paper there, for enough work to fill it.
"""

import contextlib
import dataclasses
import importlib.metadata
import importlib.util
import json
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import jax
import numpy as np
import workers
import workloads
from rounds import in_rotation, spread
from workloads import Work

from fastflex_jax import bundled
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.domains.blocks import grammar
from fastflex_jax.engine import packing
from fastflex_jax.errors import FastflexError, StoppedError
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.learners.ensemble.pretraining import Pretraining
from fastflex_jax.models.encoder_decoder import Architecture, initial_params
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import Settings
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import files

_TOLERANCE = 1e-3


@dataclasses.dataclass(frozen=True)
class Case:
    """
    Attributes:
      optimizer: it takes the authors' rates for the regime. None takes `adapt`'s default settings.
      architecture: None is the bundled model. Any other has random weights, which take as long.
      speakers, turns: how many evenly spaced test speakers play, and up to how many turns.
      batched_turns, slow_turns: how many evenly spaced turns of those the two peers train on.
    """

    name: str
    adapt: str = "encoder"
    optimizer: str | None = "sgd"
    architecture: Architecture | None = None
    steps: int = 100
    speakers: int = 2
    turns: int = 25
    batched_turns: int = 12
    slow_turns: int = 2
    rounds: int = 3


@dataclasses.dataclass(frozen=True)
class Size:
    cases: tuple[Case, ...]


_AUTHORS = Architecture(width=256, lstm_layers=2, conv_layers=5)
_CASES = (
    Case("defaults", optimizer=None, speakers=8, turns=48, batched_turns=48),
    Case("encoder", steps=200, speakers=8, turns=48, batched_turns=48),
    Case("embeddings", "embeddings", "adam"),
    Case("all", "all"),
    Case("wide", architecture=_AUTHORS, steps=50, turns=9, batched_turns=4),
)
_TITLES = {"defaults": "adapt's defaults", "all": "whole network", "wide": "encoder, authors' size"}
SIZES = {
    "two_cores": Size(_CASES),
    "paper": Size(
        tuple(
            dataclasses.replace(case, speakers=96, turns=200, batched_turns=256, slow_turns=32)
            for case in _CASES
        )
    ),
    "tiny": Size(
        (Case("encoder", "encoder", "sgd", Architecture(width=8, conv_layers=1), 3, 2, 3, 2, 2, 1),)
    ),
}


def spaced(count: int, total: int) -> list[int]:
    """The middles of `count` equal parts of `range(total)`."""
    count = min(count, total)
    return [(2 * part + 1) * total // (2 * count) for part in range(count)]


def method_of(case: Case) -> EnsembleMethod:
    model = bundled.model()
    if case.architecture:
        recipe = Pretraining(case.architecture)
        params = initial_params(recipe.module(), jax.random.key(0), len(grammar.WORDS))
        model = recipe.model(jax.device_get(params))
    regime = Regime("all", case.adapt)
    if case.optimizer is None:
        return EnsembleMethod(model, regime, bundled.tuned_settings(regime))
    settings = Settings(7, case.steps, case.optimizer, learning_rate=0.01, l2=1e-4, select="vote")
    return EnsembleMethod(model, regime, settings)


def disagreement(method: EnsembleMethod, worker: Executor, peer: str, work: Work) -> float:
    """How far a peer's update is from ours after three steps, relative to the update's size."""
    work = work.of_steps(slice(3))
    theirs = worker.submit(workers.peer_update, peer, work).result()
    ours = workloads.our_update(method, work)
    gaps = [  # A weight that these examples do not use has no update.
        np.linalg.norm(theirs[name] - value) / (np.linalg.norm(value - work.copies[name]) + 1e-12)
        for name, value in ours.items()
    ]
    gap = float(np.max(gaps))
    if not gap < _TOLERANCE:
        raise FastflexError(f"the {peer} peer's update differs from ours by {gap:.1e} of its size")
    return gap


def peer_rate(peer: str, pool: Sequence[Executor], works: Sequence[Work]) -> float:
    """Steps a second. Adding the workers' rates charges the peer nothing for uneven shares."""
    shares = [works[index :: len(pool)] or works[:1] for index in range(len(pool))]
    timings = [
        w.submit(workers.time_peer, peer, share) for w, share in zip(pool, shares, strict=True)
    ]
    return sum(
        sum(work.steps for work in share) / timing.result()
        for share, timing in zip(shares, timings, strict=True)
    )


def compile_batched(pool: Sequence[Executor], works: Sequence[Work]) -> float:
    """Deals the shapes out over the workers, which share a cache. Returns the seconds taken."""
    began = time.perf_counter()
    one_of_each = {
        fit: work.of_steps(slice(step, step + 1))
        for work in works
        for step, fit in enumerate(work.fits)
    }
    peer_rate("batched", pool, list(one_of_each.values()))
    return time.perf_counter() - began


def peer_turn_seconds(pool: Sequence[Executor], works: Sequence[Work]) -> float:
    """A live turn, copy by copy, with the copies dealt out over the workers."""
    pool = pool[: len(works[0].examples["ids"][0])]
    timings = [
        worker.submit(
            workers.time_peer,
            "copy_by_copy",
            [w.of_copies(slice(n, None, len(pool))) for w in works],
        )
        for n, worker in enumerate(pool)
    ]
    return max(timing.result() for timing in timings) / len(works)


def measure_case(case: Case, speakers: Sequence[Session], width: int | None) -> Figures:
    method, cores = method_of(case), sorted(os.sched_getaffinity(0))
    sessions = [
        Session("", speakers[i].turns[: case.turns]) for i in spaced(case.speakers, len(speakers))
    ]
    turns = [(s, t) for s, session in enumerate(sessions) for t in range(len(session.turns) - 1)]
    picked = spaced(case.batched_turns, len(turns))
    sample, steps, flops = [], 0, 0.0
    for index, work in enumerate(workloads.work_of(method, sessions)):
        steps, flops = steps + work.steps, flops + workloads.flops(method, work)
        if index in picked:
            sample.append(work)
    slow = [sample[index] for index in spaced(case.slow_turns, len(sample))]
    lanes = width or packing.default_width([len(s.turns) for s in sessions], jax.device_count())
    batches, live = workloads.side_by_side(sample, lanes), [turns[index] for index in picked]

    with contextlib.ExitStack() as stack:
        caches = stack.enter_context(workers.empty_caches())
        ours, ours_alone, threaded, *each = (
            stack.enter_context(workers.start(method, allowed, caches))
            for allowed in (cores, cores[:1], cores, *([core] for core in cores))
        )
        batched = each if jax.default_backend() == "cpu" else [threaded]

        def our_rate(worker: Executor) -> float:
            return steps / worker.submit(workers.time_engine, sessions, width, {}).result()

        contenders: dict[str, Callable[[], float]] = {
            "ours": lambda: our_rate(ours),
            "batched": lambda: peer_rate("batched", batched, batches),
            "ours_one_core": lambda: our_rate(ours_alone),
            "copy_by_copy": lambda: peer_rate("copy_by_copy", each, slow),
            "our_turn": lambda: (
                ours.submit(workers.time_live_turns, sessions, live).result() / len(live)
            ),
            "their_turn": lambda: peer_turn_seconds(each, slow[:2]),
            "copy_by_copy_threads": lambda: peer_rate("copy_by_copy", [threaded], slow[:1]),
        }
        head_start = {"ours": 0.0, "batched": compile_batched(batched, batches)}
        # The first round compiles what is left.
        values, seconds = in_rotation(contenders, case.rounds + 1)
        gaps = {
            "copy_by_copy": disagreement(method, each[0], "copy_by_copy", sample[-1]),
            "batched": disagreement(method, batched[0], "batched", sample[-1]),
        }
        peak = ours_alone.submit(workers.matrix_product_flops).result()
    return {
        "settings": method.settings.describe(),
        "turns": len(turns),
        "steps_per_turn": steps / len(turns),
        "flops_per_step": flops / steps,
        "machine_flops": peak
        * (len(cores) if jax.default_backend() == "cpu" else jax.device_count()),
        "rounds": {name: found[1:] for name, found in values.items()},
        "compile_seconds": {
            name: before + seconds[name][0] - float(np.median(seconds[name][1:]))
            for name, before in head_start.items()
        },
        "disagreement": gaps,
    }


def measure(context: Context, size: Size) -> Figures:
    if not importlib.util.find_spec("torch"):
        raise FastflexError('this needs PyTorch: pip install -e ".[benchmarks]"')
    speakers, rows = context.sessions("shrdlurn", "test", "paper"), context.earlier.get("rows", {})
    for case in (case for case in size.cases if case.name in context.parts):
        kept = context.progress / f"{case.name}.json"
        if context.engine.stop.is_set():
            raise StoppedError(f"stopped before the case {case.name}")
        if not kept.exists():
            files.write_json(kept, measure_case(case, speakers, context.engine.tile_width))
        rows[case.name] = json.loads(kept.read_text())
    return {"torch": importlib.metadata.version("torch"), "rows": rows}


def rounds_of(case: Figures) -> dict[str, np.ndarray]:
    """Each round's figures, with copy by copy at the better of its two uses of the cores."""
    rounds = {name: np.array(values) for name, values in case["rounds"].items()}
    threads = rounds["copy_by_copy_threads"]
    return rounds | {
        "best_copy_by_copy": np.maximum(rounds["copy_by_copy"], threads),
        "their_turn": np.minimum(rounds["their_turn"], case["steps_per_turn"] / threads),
    }


def by_case(figures: Figures, column: Callable[[Figures], dict[str, str]]) -> Table:
    columns = {_TITLES.get(name, name): column(case) for name, case in figures["rows"].items()}
    names = next(iter(columns.values()))
    return Table(["", *columns], [[name, *(c[name] for c in columns.values())] for name in names])


def speed_ups(figures: Figures) -> Table:
    def column(case: Figures) -> dict[str, str]:
        rounds = rounds_of(case)
        ratios = {
            "throughput against PyTorch, copy by copy": rounds["ours"]
            / rounds["best_copy_by_copy"],
            "throughput against PyTorch, batched and compiled": rounds["ours"] / rounds["batched"],
            "all cores against one": rounds["ours"] / rounds["ours_one_core"],
            "one live turn against PyTorch, copy by copy": rounds["their_turn"]
            / rounds["our_turn"],
        }
        return {name: spread(ratio, "#.3g") for name, ratio in ratios.items()}

    return by_case(figures, column)


def times(case: Figures) -> dict[str, str]:
    median = {name: float(np.median(values)) for name, values in rounds_of(case).items()}
    return {
        "optimiser, steps a turn": "{optimizer}, {steps}".format(**case["settings"]),
        "real turns timed": f"{case['turns']:,}",
        "ours, µs a step": f"{1e6 / median['ours']:.1f}",
        "batched and compiled, µs a step": f"{1e6 / median['batched']:.1f}",
        "copy by copy, a process a core, µs a step": f"{1e6 / median['copy_by_copy']:.0f}",
        "copy by copy, threads, µs a step": f"{1e6 / median['copy_by_copy_threads']:.0f}",
        "one live turn, ours, ms": f"{1e3 * median['our_turn']:.0f}",
        "one live turn, copy by copy, ms": f"{1e3 * median['their_turn']:.0f}",
        "starting and compiling, ours, s": f"{case['compile_seconds']['ours']:.0f}",
        "starting and compiling, batched, s": f"{case['compile_seconds']['batched']:.0f}",
        "our GFLOP/s, without padding": f"{median['ours'] * case['flops_per_step'] / 1e9:.0f}",
        "the machine's, on large products": f"{case['machine_flops'] / 1e9:.0f}",
        "peers' relative distance from our update": f"{max(case['disagreement'].values()):.0e}",
    }


def present(figures: Figures) -> list[Section]:
    method = (
        f"Against PyTorch {figures['torch']}, with k = 7. Columns name what adapts. Each ratio is "
        "the median over rounds in which the contenders take turns, with the range in brackets."
    )
    step = "A step is one gradient step of one copy, and its time is with all cores working."
    return [
        Section("Speed-ups", [method, speed_ups(figures)]),
        Section("Times", [step, by_case(figures, times)]),
    ]


EXPERIMENT = Experiment(
    "benchmarks/speed.py",
    "Against PyTorch",
    __doc__,
    SIZES,
    measure,
    present,
    datasets=("shrdlurn",),
    parts=tuple(case.name for case in _CASES),
)

if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contenders share one GPU.
    EXPERIMENT.launch()
