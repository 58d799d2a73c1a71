"""Results as CSV and as LaTeX. Users' text stays text in both."""

import csv
import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fastflex_jax.evaluation.page import Table

_LATEX = str.maketrans(
    {
        **{character: rf"\{character}" for character in "&%$#_{}"},
        **{
            character: f"{{{character}}}" for character in "[]*"
        },  # `\\` would take these as options.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "…": r"\ldots{}",
        **dict.fromkeys(map(chr, range(32)), " "),
    }
)


def as_csv(records: Sequence[Mapping[str, Any]]) -> str:
    """Nested fields become columns of their own.

    >>> as_csv([{"run": "=1+1", "accuracy": {"mean": 0.5, "low": 0.25}}]).split()
    ['run,accuracy,accuracy_low', "'=1+1,0.5,0.25"]
    """
    rows = [dict(_cells(record)) for record in records]
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(n for row in rows for n in row)), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_latex(table: Table, method: str = "") -> str:
    """A `tabular`, which needs the booktabs package. `method` is a comment, for its caption."""

    def line(cells: Sequence[object]) -> str:
        return " & ".join(str(cell).translate(_LATEX) for cell in cells) + r" \\"

    lines = [
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        *(f"% {part}" for part in textwrap.wrap(method, 98)),
        *(r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _cells(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        name = prefix if key == "mean" else f"{prefix}_{key}".removeprefix("_")
        if isinstance(value, Mapping):
            yield from _cells(value, "" if key == "settings" else name)
        elif isinstance(value, list | tuple):
            yield name, " ".join(str(item) for item in value if item is not None)
        else:  # A spreadsheet would run text that starts as a formula does.
            is_formula = isinstance(value, str) and value.startswith(tuple("=+-@\t\r"))
            yield name, f"'{value}" if is_formula else value
