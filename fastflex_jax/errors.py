"""The errors that a user can cause and mend. The command line prints them without a traceback."""

import numbers
from collections.abc import Collection


class FastflexError(Exception):
    """A failure whose message names the cause."""


class InputError(FastflexError, ValueError):
    """A file, folder or setting that cannot be used."""


class UnreachableError(InputError):
    """A server that holds an input gave no answer. The same call may work later."""


class StoppedError(FastflexError):
    """A run that was asked to stop, and has saved its progress."""


class DataWarning(UserWarning):
    """A file was read, but something in it deserves a look."""


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def require_range(name: str, value: object, low: float, high: float) -> None:
    """Checks `low <= value <= high`. Integer bounds ask for an integer."""
    whole = isinstance(low, int) and isinstance(high, int)
    is_number = isinstance(value, numbers.Integral if whole else numbers.Real)
    if isinstance(value, bool) or not is_number or not low <= value <= high:  # type: ignore[operator]
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} from {low:,} to {high:,}, not {value!r}")


def require_names(name: str, values: object, choices: Collection[str]) -> tuple[str, ...]:
    """Some of `choices`, as a list or as text with commas. They come back in that order."""
    given = (
        [each.strip() for each in values.split(",") if each] if isinstance(values, str) else values
    )
    if not isinstance(given, Collection):
        raise InputError(f"{name} must be a list of names, not {values!r:.60}")
    for value in given:
        require_choice(f"each of {name}", value, choices)
    return tuple(choice for choice in choices if choice in given)
