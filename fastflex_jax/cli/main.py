"""`fastflex COMMAND`."""

import sys
from collections.abc import Sequence

from fastflex_jax import __version__
from fastflex_jax.cli import adapt, compare, demo, pretrain, shell

COMMANDS: dict[str, shell.Command] = {
    "demo": demo,
    "pretrain": pretrain,
    "adapt": adapt,
    "compare": compare,
}


def run(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    name, *rest = arguments or ["--help"]
    if name in COMMANDS:
        return shell.run(f"fastflex {name}", COMMANDS[name], rest)
    if name == "--version":
        print(f"fastflex {__version__}")
        return 0
    if name in ("help", *shell.HELP_FLAGS):
        print("usage: fastflex COMMAND [flags]\n")
        for name, command in COMMANDS.items():
            print(f"  {name:<10}{(command.__doc__ or '').splitlines()[0]}")
        print("\nfastflex COMMAND --help lists a command's flags.")
        return 0
    print(f"fastflex: unknown command {name!r}; use one of {', '.join(COMMANDS)}", file=sys.stderr)
    return shell.BAD_INPUT


def main() -> None:
    sys.exit(run(sys.argv[1:]))
