"""What every command shares: parsing, errors, signals, and joining a job on several hosts."""

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import tqdm
from absl import flags

from fastflex_jax.cli import cluster
from fastflex_jax.errors import (
    DataWarning,
    FastflexError,
    InputError,
    StoppedError,
    UnreachableError,
)
from fastflex_jax.storage import paths, runs
from fastflex_jax.storage.cache import cache_compilation
from fastflex_jax.system import hosts, phases, runtime

FAILED, BAD_INPUT, STOPPED = 1, 2, 143
HELP_FLAGS = ("--help", "-h", "-help", "--helpfull")


class Call(NamedTuple):
    """A parsed command line, and the event that SIGTERM or Ctrl-C sets while a run is open."""

    flags: flags.FlagValues
    operands: list[str]
    stop: threading.Event


class Command(Protocol):
    """A module or object whose docstring is its help. Each has flags of its own."""

    def define_flags(self, values: flags.FlagValues) -> None: ...

    def main(self, call: Call) -> None: ...


def run(name: str, command: Command, arguments: Sequence[str]) -> int:
    values = flags.FlagValues()
    command.define_flags(values)
    if set(arguments) & set(HELP_FLAGS):
        _print_help(name, command, values)
        return 0
    try:
        _, *operands = values([name, *arguments])
        if operands and not getattr(command, "TAKES_OPERANDS", False):
            raise InputError(f"unexpected argument {operands[0]!r}; see {name} --help")
        with paths.reaching(), _plain_warnings(), phases.shown_by(_show_phase):
            command.main(Call(values, operands, threading.Event()))
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 0
    except UnreachableError as error:
        return _fail(name, error, FAILED)
    except (flags.Error, InputError) as error:
        return _fail(name, error, BAD_INPUT)
    except StoppedError as error:
        return _fail(name, f"{error}; the same command resumes", STOPPED)
    except (FastflexError, OSError) as error:
        return _fail(name, error, FAILED)
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return _fail(name, "out of memory; try smaller tiles, batches or fewer copies", FAILED)
    except KeyboardInterrupt:
        return _fail(name, "interrupted", 130)
    return 0


def define_output_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "out",
        None,
        "Folder for the results, local or gs://. An unfinished run in it resumes.",
        flag_values=values,
    )
    flags.DEFINE_bool("overwrite", False, "Replace the run that --out holds.", flag_values=values)


def define_list(
    name: str, default: Any, help_text: str, values: flags.FlagValues, choices: Sequence[str] = ()
) -> None:
    """Values separated by commas. Repeating the flag adds to them."""
    parser, serializer = _ListParser(choices), flags.CsvListSerializer(",")
    help_text = f"<{'|'.join(choices)}>: {help_text}" if choices else help_text
    flags.DEFINE_flag(_ListFlag(parser, serializer, name, default, help_text), values)


def refuse_repeated_flags(values: flags.FlagValues) -> None:
    """Where other flags add up, a user would not expect only the last value of one to count."""
    for flag in (values[name] for name in values):
        if flag.present > 1 and not isinstance(flag, _ListFlag | flags.MultiFlag):
            raise InputError(f"--{flag.name} takes one value, and was given {flag.present} times")


class _ListFlag(flags.Flag):
    def parse(self, argument: Any) -> None:
        earlier: Any = self.value if self.present else []
        super().parse(argument)
        self.value = list(dict.fromkeys([*earlier, *self.value]))  # type: ignore[misc]


class _ListParser(flags.ListParser):
    def __init__(self, choices: Sequence[str]) -> None:
        super().__init__()
        self.enum_values = choices

    def parse(self, argument: Any) -> list[str]:
        """The name of a file or folder that exists is one value, even with a comma in it."""
        if isinstance(argument, str) and "," in argument:
            names = (argument, argument.rpartition(":")[0])  # The second is from FILE.py:Name.
            if any(os.path.exists(os.path.expanduser(name)) for name in names):  # noqa: PTH110, PTH111
                return [argument]
        found = super().parse(argument)
        if self.enum_values and not {*found} <= {*self.enum_values}:
            raise ValueError(f"each value should be one of <{'|'.join(self.enum_values)}>")
        return found


def start_devices(values: flags.FlagValues, *, online: bool) -> None:
    """Call this before anything that uses a device."""
    cache_compilation()
    runtime.repeat_exactly_on_gpus()
    runtime.compile_without_other_hosts()
    if online:
        runtime.one_core_per_program()
    if "distributed" in values:
        cluster.join(values)


def out_folder(call: Call) -> Path:
    if not call.flags.out:
        raise InputError("--out is required: a folder for the results")
    return paths.locate(call.flags.out)


@contextlib.contextmanager
def open_run(
    call: Call,
    command: str,
    config: Mapping[str, Any],
    outputs: Sequence[str] = (runs.PREDICTIONS,),
    inputs: Iterable[Path] = (),
    stoppable: bool = True,
) -> Iterator[runs.Run]:
    """Opens `--out`. A signal then asks a `stoppable` run to save and stop, and ends any other."""
    folder, overwrite = out_folder(call), call.flags.overwrite
    with (
        _stop_on_signals(call.stop) if stoppable else contextlib.nullcontext(),
        runs.open_run(
            folder, command, config, overwrite=overwrite, outputs=outputs, inputs=inputs
        ) as run,
    ):
        if run.results is not None:
            say(f"{folder} already holds this run, finished; --overwrite would run it again.")
        yield run


def say(text: str) -> None:
    """Prints once, however many hosts there are."""
    if hosts.is_first():
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def warn(text: str) -> None:
    print(text, file=sys.stderr)


def _show_phase(items: Iterable[Any], description: str, total: int | None) -> Iterable[Any]:
    interval = 0.1 if sys.stderr.isatty() else 5
    return tqdm.tqdm(items, description, total, delay=2, mininterval=interval)


@contextlib.contextmanager
def _plain_warnings() -> Iterator[None]:
    """A warning about a user's file is printed without the place in our code that found it."""
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *place: Any) -> None:
        if category is DataWarning:
            warn(str(message))
        else:
            usual(message, category, *place)

    with warnings.catch_warnings(action="always", category=DataWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


@contextlib.contextmanager
def _stop_on_signals(stop: threading.Event) -> Iterator[None]:
    def handle(number: int, _frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT:  # A second Ctrl-C does not wait.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        stop.set()

    before = {number: signal.signal(number, handle) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _print_help(name: str, command: Command, values: flags.FlagValues) -> None:
    print(f"{name}: {(command.__doc__ or '').strip()}\n\nflags (or --flagfile FILE):")
    for flag in (values[flag_name] for flag_name in values):
        default = "" if flag.default in (None, False) else f" (default: {flag.default})"
        help_text = flag.help.partition(";\n")[0]  # Without the note that absl adds.
        print(flags.text_wrap(f"--{flag.name}: {help_text}{default}", 100, "      ", "  "))


def _fail(name: str, cause: object, status: int) -> int:
    warn(f"{name}: {cause}")
    return status
