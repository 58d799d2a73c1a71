"""A report is a title and sections of text, tables and plots. All text is escaped."""

import base64
import dataclasses
import functools
import importlib.resources
from collections.abc import Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from fastflex_jax.storage.runs import Report

MAX_BYTES = 4_800_000
_FRAME_BYTES = 100_000


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells are text, or `markupsafe.Markup` for drawings. A table with a `fold` starts closed."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    fold: str | None = None
    note: str | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it reads well in a terminal: it is open, and holds no drawings."""
        return not self.fold and not any(isinstance(c, Markup) for row in self.rows for c in row)

    def markdown(self) -> str:
        def line(cells: Sequence[object]) -> str:
            return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"

        return "\n".join(
            [line(self.header), "|---" * len(self.header) + "|", *map(line, self.rows)]
        )

    def text(self) -> str:
        """Aligned columns, for a terminal."""
        rows = [[str(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@dataclasses.dataclass(frozen=True)
class Plot:
    name: str
    svg: str

    def data_url(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()


Item = str | Table | Plot


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[Item]


def report(title: str, sections: Sequence[Section]) -> Report:
    """The page, with each of its plots for a file of its own."""
    items = (item for section in sections for item in section.items)
    plots = [(item.name, item.svg) for item in items if isinstance(item, Plot)]
    return Report(render(title, sections), plots)


def render(title: str, sections: Sequence[Section]) -> str:
    """Past `MAX_BYTES`, the largest tables lose rows or the largest plots go, and it says so."""
    items = [list(section.items) for section in sections]
    sizes = {(s, n): _size(item) for s, each in enumerate(items) for n, item in enumerate(each)}
    while sum(sizes.values()) > MAX_BYTES - _FRAME_BYTES:
        s, n = max(sizes, key=sizes.__getitem__)
        items[s][n] = _smaller(items[s][n], sections[s].items[n])
        sizes[s, n] = _size(items[s][n])
    shown = [Section(section.title, each) for section, each in zip(sections, items, strict=True)]
    return _template().render(title=title, sections=shown)


def _size(item: Item) -> int:
    macros: Any = _template().module
    return len(macros.show(item).encode(errors="backslashreplace"))


def _smaller(item: Item, whole: Item) -> Item:
    if not (isinstance(item, Table) and isinstance(whole, Table) and len(item.rows) > 1):
        return "" if isinstance(item, str) else "One part is left out here, to keep the page small."
    rows = item.rows[::2]
    note = f"{len(rows):,} evenly spaced rows of {len(whole.rows):,}, to keep the page small."
    return dataclasses.replace(item, rows=rows, note=note)


def percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{100 * fraction:.1f}"


@functools.cache
def _template() -> jinja2.Template:
    source = (importlib.resources.files("fastflex_jax.evaluation") / "page.html").read_text("utf-8")
    return jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
