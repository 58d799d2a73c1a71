"""The ways in which a simulated user keeps a state as text."""

import json
import random
from collections.abc import Callable
from typing import Any


def writer(rng: random.Random, example: Any) -> Callable[[Any], str]:
    """Lines, one line, or pasted JSON, for states like the `example`."""
    is_checklist = isinstance(example, dict) and {*map(type, example.values())} == {bool}
    if rng.random() < 0.12:
        indent = rng.choice([None, 2])
        return lambda state: json.dumps(state, indent=indent, ensure_ascii=False)
    gap = rng.choice(["\n"] * (3 + 9 * is_checklist) + [" | ", " | ", "; ", ", "])
    bullet = rng.choice(["", "- ", "- ", "* ", "{}. "]) * (gap == "\n")
    # These lines repeat the state's names. No command is about them.
    sign, comments = rng.choice(["# ", "# ", "#", "// "]), dict[Any, str]()
    comment_rate = rng.choice([0, 0, 0.15, 0.4]) * (gap == "\n")
    heading = rng.choice([None, "[{}]", "## {}", "{}:"]) if gap == "\n" else None
    nothing = rng.choice(["-", ""])
    colon, has_labels = rng.choice([": ", ": ", "=", " "]), gap != ", " and rng.random() < 0.5
    truths = [("no", "yes"), ("off", "on"), ("false", "true")]
    truth = rng.choice(truths + [("[ ]", "[x]")] * (1 + 8 * is_checklist))

    def plain(value: Any, equals: str) -> str:
        if isinstance(value, dict) and has_labels:
            return ", ".join(f"{key}{equals}{plain(each, equals)}" for key, each in value.items())
        if isinstance(value, dict):
            return " ".join(plain(each, equals) for each in value.values())
        if isinstance(value, list):
            return (", " if gap != ", " else " ").join(plain(each, equals) for each in value)
        return truth[value] if isinstance(value, bool) else nothing if value is None else str(value)

    def entry(key: str, value: Any) -> str:
        if isinstance(value, bool) and truth[0] == "[ ]":
            return f"{bullet * (bullet != '{}. ')}{truth[value]} {key}"
        if heading and isinstance(value, dict | list):
            return "\n".join(filter(None, [heading.format(key), write(value, key)]))
        is_divided = isinstance(value, list) or (isinstance(value, dict) and has_labels)
        return f"{key}{': ' if is_divided else colon}{plain(value, '=')}".rstrip()

    def write(state: Any, section: str | None = None) -> str:
        if isinstance(state, dict):
            lines = [entry(*pair) for pair in state.items()]
            old = (
                f"{sign}{line}\n"
                for line in lines
                if rng.random() < comment_rate and "\n" not in line
            )
            return comments.setdefault(section, "".join(old)) + gap.join(lines)
        return gap.join(bullet.format(n) + plain(each, ": ") for n, each in enumerate(state, 1))

    return write
