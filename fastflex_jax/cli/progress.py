"""Progress bars, and the engine and training hooks that move them."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import tqdm
from absl import flags

from fastflex_jax.cli import shell
from fastflex_jax.engine.journal import Journal
from fastflex_jax.engine.runner import Engine, default_width
from fastflex_jax.storage import paths, runs
from fastflex_jax.system import hosts
from fastflex_jax.training.loop import Hooks


def define_tile_flag(values: flags.FlagValues) -> None:
    help_text = (
        "Sessions that each device runs side by side. It affects rounding. By default 1 on a CPU, "
        "and on an accelerator as many as the sessions can keep busy."
    )
    flags.DEFINE_integer("tile_width", None, help_text, flag_values=values)


def tile_width(values: flags.FlagValues) -> int | None:
    """The flag, or else the device's default, or else the width that the run in `--out` has had."""
    width = default_width() if values.tile_width is None else values.tile_width
    if width is None and not values.overwrite:
        width = runs.read_record(paths.locate(values.out)).get("config", {}).get("tile_width")
    return Engine(width).tile_width


@contextlib.contextmanager
def engine(call: shell.Call, turns: int | None, journal: Journal | None = None) -> Iterator[Engine]:
    with bar(turns, "turn") as shown:
        yield Engine(tile_width(call.flags), journal, call.stop, shown.update)


@contextlib.contextmanager
def training_hooks(call: shell.Call, steps: int) -> Iterator[Hooks]:
    with bar(steps, "step") as shown:
        latest: dict[str, float] = {}

        def show(metrics: dict[str, float]) -> None:
            latest.update(metrics)
            accuracy = latest.get("validation_accuracy")
            validation = "" if accuracy is None else f", validation {accuracy:.1%}"
            shown.set_postfix_str(f"loss {latest['loss']:.4f}{validation}", refresh=False)
            shown.update(latest["step"] - shown.n)

        yield Hooks(call.stop, show)


def bar(total: int | None, unit: str) -> Any:
    # A batch job's log gets a line now and then, not ten a second.
    interval = 0.1 if sys.stderr.isatty() else 30
    return tqdm.tqdm(
        total=total,
        unit=unit,
        mininterval=interval,
        maxinterval=max(interval, 10),
        miniters=1,
        delay=0 if total else 1,  # A script may never play a turn.
        disable=not hosts.is_first(),
    )
