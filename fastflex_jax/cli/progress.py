"""Progress bars, and the engine and training hooks that move them."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import tqdm
from absl import flags

from fastflex_jax import hosts
from fastflex_jax.cli import shell
from fastflex_jax.errors import require_range
from fastflex_jax.online import tiles
from fastflex_jax.online.engine import Engine
from fastflex_jax.online.journal import Journal
from fastflex_jax.training.loop import Hooks, Validation


def define_tile_flag(values: flags.FlagValues) -> None:
    defaults = ", ".join(
        f"{width} on a {kind.upper()}" for kind, width in tiles.DEFAULT_WIDTHS.items()
    )
    help_text = f"Sessions computed together. It affects rounding. By default {defaults}."
    flags.DEFINE_integer("tile_width", None, help_text, flag_values=values)


def tile_width(values: flags.FlagValues) -> int:
    width = tiles.default_width() if values.tile_width is None else values.tile_width
    require_range("tile_width", width, 1, tiles.MAX_WIDTH)
    return width


@contextlib.contextmanager
def engine(call: shell.Call, journal: Journal, turns: int | None) -> Iterator[Engine]:
    with bar(turns, "turn") as shown:
        yield Engine(tile_width(call.flags), journal, call.stop, shown.update)


@contextlib.contextmanager
def training_hooks(call: shell.Call, steps: int) -> Iterator[Hooks]:
    with bar(steps, "step") as shown:

        def show(step: int, loss: float, history: list[Validation]) -> None:
            validation = f", validation {history[-1].accuracy:.1%}" if history else ""
            shown.set_postfix_str(f"loss {loss:.4f}{validation}", refresh=False)
            shown.update(step - shown.n)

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
