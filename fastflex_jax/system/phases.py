"""Long loops over data report their progress. Only the command line shows it."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

_T = TypeVar("_T")
_displays: list[Callable[[Any, str, int | None], Any]] = []


def track(items: Iterable[_T], description: str, total: int | None = None) -> Iterable[_T]:
    return _displays[-1](items, description, total) if _displays else items


@contextlib.contextmanager
def shown_by(display: Callable[[Any, str, int | None], Any]) -> Iterator[None]:
    _displays.append(display)
    try:
        yield
    finally:
        _displays.pop()
