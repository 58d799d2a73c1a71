"""One turn, from its three fields in any of their spellings.

>>> parse_state("3 1 X # X X X") == parse_state("[[Orange, brown], []]") == ((3, 1), ())
True
"""

import re
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastflex_jax.domains.blocks import world
from fastflex_jax.domains.blocks.world import COLOURS, Pile, State
from fastflex_jax.errors import InputError
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.sessions.utterances import parse_utterance

_SPELLINGS = {
    spelling: colour
    for colour, name in enumerate(COLOURS)
    for spelling in (name, str(colour), f"{colour}.0", f"{colour}.")
}
_PILE = r"\[([^\[\]]*)\]"
_LIST_OF_PILES = re.compile(rf"\[\s*(?:{_PILE}\s*(?:[,;]\s*)?)*\]")
_CELL = "|".join([r"\d", "x", *COLOURS])
_STARTS_AS_STATE = re.compile(
    rf"[\[(]\s*(?:[\[(]|array\(|list\()|(?:(?:{_CELL})\s+)*(?:{_CELL})\s*(?:#|$)"
    rf"|(?:(?:{_CELL})\s+){{2}}|#[#\s]*(?:(?:{_CELL})\b[#\s]*)+$",
    re.IGNORECASE,
)
# How NumPy prints arrays and their numbers.
_NUMPY_NOTE = re.compile(r",\s*(?:dtype=[\w<']+|shape=\([^()]*\))")
_NUMPY_WRAPPER = re.compile(r"\b(?:np\.\w+|array|list)\(([^()]*)\)")


def count_states(cells: Sequence[str]) -> int:
    """How many of a row's cells start as a state does, even if they go wrong later."""
    misspelled = sum("#" in cell or "[" in cell for cell in cells) if len(cells) > 2 else 0
    clear = sum(bool(_STARTS_AS_STATE.match(cell)) for cell in cells)
    return max(clear, misspelled * (misspelled > 1))


def parse_turn(state: Any, utterance: Any, target: Any) -> Turn:
    turn = Turn(parse_state(state), parse_utterance(utterance), parse_state(target, "target"))
    if len(turn.state) != len(turn.target):
        raise InputError(
            f"the state has {len(turn.state)} piles but the target has {len(turn.target)}; "
            "write an emptied pile as [] or X"
        )
    return turn


def parse_state(value: Any, name: str = "state") -> State:
    """Reads lists of piles, their text, or the paper's `3 1 X # 0 X X`."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    piles = _split_piles(value.strip().strip('"'), name) if isinstance(value, str) else value
    if isinstance(piles, list | tuple):
        piles = [pile.tolist() if isinstance(pile, np.ndarray) else pile for pile in piles]
    if not isinstance(piles, list | tuple) or not all(isinstance(p, list | tuple) for p in piles):
        raise InputError(
            f"the {name} must be a list of piles, such as [[3,1],[]], not {reprlib.repr(value)}"
        )
    if not piles:
        raise InputError(f"the {name} has no piles")
    if len(piles) > world.MAX_PILES:
        raise InputError(f"the {name} has {len(piles)} piles, over the limit of {world.MAX_PILES}")
    return tuple(_parse_pile(pile, name) for pile in piles)


def _split_piles(text: str, name: str) -> list[list[str]]:
    if "(" in text:  # Python's tuples, or NumPy's arrays.
        text = _NUMPY_WRAPPER.sub(r"\1", _NUMPY_WRAPPER.sub(r"\1", _NUMPY_NOTE.sub("", text)))
        text = text.replace("(", "[").replace(")", "]")
    if not text.startswith("["):
        return [pile.split() for pile in text.split("#")] if text else []
    if not _LIST_OF_PILES.fullmatch(text):
        raise InputError(
            f"the {name} must be a list of piles, such as [[3,1],[]], not {reprlib.repr(text)}"
        )
    return [re.findall(r"[^\s,;\"']+", pile) for pile in re.findall(_PILE, text[1:-1])]


def _parse_pile(cells: list[Any] | tuple[Any, ...], name: str) -> Pile:
    blocks = [str(cell).strip().lower() for cell in cells]
    while blocks and blocks[-1] == "x":
        blocks.pop()
    if len(blocks) > world.MAX_HEIGHT:
        raise InputError(
            f"a pile of the {name} has height {len(blocks)}, over the limit of {world.MAX_HEIGHT}"
        )
    for block, written in zip(blocks, cells, strict=False):
        if block == "x":
            raise InputError(f"a block of the {name} floats above an empty cell (X)")
        if block not in _SPELLINGS:
            known = ", ".join(f"{colour} {word}" for colour, word in enumerate(COLOURS))
            raise InputError(
                f"{reprlib.repr(written)} in the {name} is no colour ({known}); other states need "
                "the text task"
            )
    return tuple(_SPELLINGS[block] for block in blocks)
