"""What the lines of a text are to their writer: numbered items, comments, and sections.

>>> numbered(unnumbered("1. wash\\n2. dry\\n3. fold", Style()).partition("\\n")[2], "")
'1. dry\\n2. fold'
"""

from collections.abc import Sequence

import regex

from fastflex_jax.learners.edits.text_trees import ANY_NUMBER, SERIAL_NUMBER, Style

is_comment = regex.compile(r"\s*(?:#|//|/\*|;|<!--|-- |% )").match
_HEADING = regex.compile(r"\s*(?:\[+([^\]]{2,})\]+|#+ ([^=:]+)|([^:=]+):)\s*")


def unnumbered(text: str, style: Style) -> str:
    """If its lists count up with no gap, their numbers are layout, and one sign replaces each."""
    if style.numbers_stay or ANY_NUMBER in text:
        return text
    plain = SERIAL_NUMBER.sub(rf"\1{ANY_NUMBER}", text)
    return plain if numbered(plain, text) == text else text


def numbered(text: str, original: str) -> str:
    """The inverse of `unnumbered`. A list ends at a line that is indented no further than it."""
    if ANY_NUMBER not in text or ANY_NUMBER in original:
        return text
    lines, counts = [], dict[int, int]()
    firsts = {len(indent): first for indent, first in reversed(SERIAL_NUMBER.findall(original))}
    for line in text.splitlines(keepends=True):
        indent, is_item = len(line) - len(line.lstrip()), line.lstrip().startswith(ANY_NUMBER)
        if line.strip():
            counts = {depth: n for depth, n in counts.items() if depth < indent + is_item}
        counts[indent] = counts.get(indent, 0) + is_item
        lines.append(line.replace(ANY_NUMBER, _serial(firsts.get(indent, "1"), counts[indent])))
    return "".join(lines)


def _serial(first: str, count: int) -> str:
    """A list starts at 0, 1 or the first letter, and keeps its padding.

    >>> _serial("01", 3), _serial("0", 3), _serial("A", 3)
    ('03', '2', 'C')
    """
    if first.isdecimal():
        start = min(int(first), 1)
        return str(start + count - 1).zfill(len(first))
    laps, index = divmod(count - 1, 26)
    return chr(ord("A" if first.isupper() else "a") + index) * (laps + 1)


def headings(lines: Sequence[str]) -> list[tuple[int, str] | None]:
    """The index and the name of each line's heading, such as "[server]" or "# Fruit"."""
    found, last = list[tuple[int, str] | None](), None
    for index, line in enumerate(lines):
        if heading := _HEADING.fullmatch(line[:200]):
            last = index, "".join(heading.groups(""))
        found.append(last)
    return found
