"""A T5 training step against that of `transformers` with PyTorch, at the same shape.

    python benchmarks/t5_speed.py --out runs/t5_speed

About 2 minutes on two idle cores. --paper times the whole small and base shapes, for a GPU.
"""

import dataclasses
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent import futures
from pathlib import Path

import jax
import numpy as np
from rounds import spread

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.models import folders
from fastflex_jax.regset import byt5_recipe
from fastflex_jax.regset.batching import Batch
from fastflex_jax.regset.models import t5, t5_folders, tokenizers
from fastflex_jax.training.mesh import Placement
from fastflex_jax.training.steps import Stepper

RECIPE = byt5_recipe.Recipe()
LENGTHS = {"inputs": 32, "targets": 6}
_steps: list[Callable[[], float]] = []


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    shape: t5.Shape
    rows: int
    steps: int


@dataclasses.dataclass(frozen=True)
class Size:
    cases: tuple[Case, ...]
    rounds: int = 5


def set_up_ours(folder: Path, batch: Batch) -> float:
    """Makes this process's step, and gives the loss of the first weights without dropout."""
    model = t5_folders.load_t5(folder)
    objective = byt5_recipe.TokenLosses(RECIPE.module(model.shape))
    placement = Placement.over_all_devices(RECIPE.schedule.min_sharded_size)
    stepper = Stepper(objective, RECIPE.optimizer.build(10**6), placement)
    state = stepper.start(model.params)
    with jax.default_matmul_precision("highest"):
        total = jax.jit(objective.score)(state.params, batch)[1]

    def step() -> float:
        nonlocal state
        state, loss = stepper.update(state, stepper.put_batch(batch))
        return float(loss)

    _steps.append(step)
    return float(total.value / total.weight)


def set_up_theirs(folder: Path, batch: Batch) -> float:
    import torch
    import transformers

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.set_flush_denormal(True)  # As XLA does.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = transformers.T5ForConditionalGeneration.from_pretrained(
        folder, dropout_rate=RECIPE.dropout
    )
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-6, fused=True)

    def loss_of_batch() -> torch.Tensor:
        inputs, targets = (torch.tensor(batch[name], device=device).long() for name in LENGTHS)
        return model(inputs, inputs != t5.PAD, labels=targets, use_cache=False).loss

    def step() -> float:
        (loss := loss_of_batch()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    first = loss_of_batch().item()
    torch.backends.cuda.matmul.allow_tf32 = True  # JAX's default on a GPU.
    model.train()
    _steps.append(step)
    return first


def seconds_a_step(count: int) -> float:
    began = time.perf_counter()
    for _ in range(count):
        _steps[0]()
    return (time.perf_counter() - began) / count


def compare(case: Case, rounds: int) -> Figures:
    rng = np.random.default_rng(0)
    batch = {name: rng.integers(3, 259, (case.rows, n), np.int32) for name, n in LENGTHS.items()}
    params = jax.device_get(
        jax.jit(t5.initial_params, static_argnums=0)(case.shape, jax.random.key(0))
    )
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        futures.ProcessPoolExecutor(1, context) as ours,
        futures.ProcessPoolExecutor(1, context) as theirs,
    ):
        t5_folders.T5Model(case.shape, tokenizers.Bytes(), params).save(Path(folder))
        losses = [
            pool.submit(set_up, Path(folder), batch)
            for pool, set_up in ((ours, set_up_ours), (theirs, set_up_theirs))
        ]
        np.testing.assert_allclose(losses[0].result(), losses[1].result(), rtol=1e-4)
        _warm_up, *seconds = [
            [pool.submit(seconds_a_step, case.steps).result() for pool in (ours, theirs)]
            for _ in range(1 + rounds)
        ]
    parameters = folders.count_weights(params)
    return {"parameters": parameters, "rows": case.rows, "seconds": np.round(seconds, 4).tolist()}


def measure(_lab: Context, size: Size) -> Figures:
    return {"cases": {case.name: compare(case, size.rounds) for case in size.cases}}


def present(figures: Figures) -> list[Section]:
    rows = []
    for name, case in figures["cases"].items():
        ours, theirs = np.array(case["seconds"]).T
        times = (f"{1000 * np.median(each):,.0f}" for each in (ours, theirs))
        rows.append([name, f"{case['parameters']:,}", case["rows"], *times, spread(theirs / ours)])
    method = (
        f"Both start from the same weights, whose losses must agree. A step is float32, with "
        f"dropout {RECIPE.dropout}, gradient clipping and AdamW (fused in PyTorch), on rows of "
        f"{LENGTHS['inputs']} and {LENGTHS['targets']} tokens. Each has a process of its own, and "
        f"they take turns. Figures are medians of {len(ours)} rounds, with their range."
    )
    header = ["shape", "parameters", "rows", "ours (ms)", "transformers (ms)", "speed-up"]
    return [Section("A training step", [method, Table(header, rows)])]


_SHAPES = t5.BYT5_SHAPES
_SLICE = dataclasses.replace(_SHAPES["small"], encoder_layers=3, decoder_layers=1)

EXPERIMENT = Experiment(
    "benchmarks/t5_speed.py",
    "T5 against transformers",
    __doc__,
    {
        "two_cores": Size(
            (Case("tiny", _SHAPES["tiny"], 32, 20), Case("small, a quarter as deep", _SLICE, 16, 2))
        ),
        "paper": Size(tuple(Case(name, _SHAPES[name], 64, 20) for name in ("small", "base"))),
        "tiny": Size((Case("speck", t5.Shape(8, 8, 1, 1, 1, 4), 2, 1),), 1),
    },
    measure,
    present,
)

if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Three processes share the GPU.
    EXPERIMENT.launch()
