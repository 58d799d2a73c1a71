"""`fastflex COMMAND`."""

import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from fastflex_jax import __version__
from fastflex_jax.cli import shell
from fastflex_jax.system import runtime

# A command is the module of its name. It is imported only to run, so that each needs only its own
# libraries.
COMMANDS: Mapping[str, Any] = {
    "demo": None,
    "pretrain": None,
    "adapt": None,
    "sweep": None,
    "compare": None,
    "play": None,
    "regset": dict.fromkeys(["generate", "describe", "train", "evaluate"]),
}


def run(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    if list(arguments[:1]) == ["--version"]:
        print(f"fastflex {__version__}")
        return 0
    return _dispatch([], COMMANDS, arguments)


def command(words: Sequence[str]) -> Any:
    return importlib.import_module(".".join([__package__, *words]))


def _dispatch(words: list[str], choices: Mapping[str, Any], arguments: Sequence[str]) -> int:
    program = " ".join(["fastflex", *words])
    name, *rest = arguments or ["--help"]
    if choices.get(name):
        return _dispatch([*words, name], choices[name], rest)
    if name in choices:
        return shell.run(f"{program} {name}", command([*words, name]), rest)
    if name in ("help", *shell.HELP_FLAGS):
        print(f"usage: {program} COMMAND [flags]\n")
        for name in choices:
            print(f"  {name:<10}{(command([*words, name]).__doc__ or '').splitlines()[0]}")
        print(f"\n{program} COMMAND --help lists a command's flags.")
        return 0
    shell.warn(f"{program}: unknown command {name!r}; use one of {', '.join(choices)}")
    return shell.BAD_INPUT


def main() -> None:
    runtime.collect_garbage_seldom()
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except BrokenPipeError:  # Or Python would report it again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
