"""Reads a model that release 0.4.0 trained.

Such a model added a reader's weights to fixed ones for each kind of trait. Together they become the
reader of a present model, and the bundled model gives the rule. `families/spans.py` has its spans.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastflex_jax.errors import InputError
from fastflex_jax.learners.edits import network, stored
from fastflex_jax.learners.edits.memory import Memory
from fastflex_jax.learners.edits.places import COMMENTS, MANY_PLACES
from fastflex_jax.learners.edits.routines import Usage
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.storage import files

# For each kind of trait: its fixed weight, and the scales by which a bag of words multiplied its
# weights for one word and for every instruction.
_KINDS: dict[str, Any] = {
    "action": (0, 2.8, 1.5),
    "edits": (0, 1.6, 0.6),
    "further edit": (-8.5, 1, 1.7),
    "variant": (0, 2.4, 0.7),
    "unusual": (-1.9, 0.3, 1.6),
    "changes nothing": (-4.8, 0.3, 2.6),
    "key is said": (3.6, 0.3, 3.7),
    "name is said": (2.3, 0.3, 4.3),
    "best named": (2, 0.3, 2.7),
    "overwrites a name": (-6, 0.3, 1),
    "key": (0, 3, 0.3),
    "holds": (0, 1.8, 0.2),
    "position": (0, 1.8, 0.4),
    "position is said": (1.5, 0.3, 4.4),
    "rank": (0, 0.8, 0.4),
    "size": (0, 1.1, 0.8),
    "extreme": (0, 0.5, 0.2),
    "beside": (0, 0.1, 0.1),
    "beside what is said": (0, 1, 0.3),
    "offset": (0, 1.5, 0.3),
    "selection": (0, 0.7, 0.3),
    "value": (0, 2.2, 0.4),
    "involves": (0, 1.5, 0.1),
    "value is said": (3.3, 0.4, 3.8),
    "number is said": (5.7, 0.3, 0.9),
    "fits the field": (1.6, 0.1, 2.6),
    "is present": (0, 0.3, 0.9),
    "copied": (0, 0.6, 1.2),
    "context": (0, 0, 2.3),
    "copies a usual word": (-1.5, 0, 2.6),
    "as in turn": (0, 0.9, 0.3),
    "as earlier": (0, 0.2, 0.1),
    "just touched": (0, 0.6, 0.4),
    "touched earlier": (0, 0.2, 0.1),
    "routine": (9, 0.3, 6),
    "has another reading": (-4.2, 0.3, 1.8),
    "routine of": (0, 1.6, 0.3),
    "confirmed": (2.1, 0, 1.7),
    "own family": (3, 1, 1),
    "own": (0, 1.5, 0.7),
}
# These kinds are now details of the kind "copied".
_OF_COPIES = {
    "has the same form": (0.5, 0.1, 1.1),
    "belongs elsewhere": (-1.5, 0.1, 2),
    "copies a new word": (0.2, 0, 0.6),
    "leaves a new word": (-1.1, 0, 0.6),
}
_KINDS |= _OF_COPIES


class Original(NamedTuple):
    config: dict[str, Any]
    weights: Params
    migrated: Params


def _memory(turns: int, needs: Any, heard: Any, copied: Any, _: Any, *rest: Any) -> Memory:
    further = {("restore", "further"): needs["restore",]} if ("restore",) in needs else {}
    needs = {**needs, **further, ("reading", "recased"): 1, MANY_PLACES: 1, COMMENTS: 1}
    return Memory(turns, needs, heard, *rest[:5])._replace(copied=copied)


RECORDS: dict[str, Callable[..., Any]] = {
    **stored.RECORDS,
    "set": lambda *items: None,
    "Memory": _memory,
    "Usage": lambda *fields: Usage(*fields[:3], *fields[4:]),
}


def migrated(folder: Path, config: dict[str, Any], old: Any, bundled: Any) -> dict[str, Any]:
    """The fields of the present model. `old` has the stored ones, and no weights."""
    weights = files.read_weights(path := folder / folders.WEIGHTS)
    folders.require_digest(path, config, weights)
    words = tuple(dict.fromkeys([*old.words, *bundled.words]))
    renamed = [("copied", *each) if each[0] in _OF_COPIES else each for each in old.traits]
    traits = tuple(dict.fromkeys([*renamed, *bundled.traits]))
    params = {name: w for name, w in bundled.params.items() if not name.startswith("reader/")}
    rows = [0, 1, *(bundled.vocabulary.words.get(word, 1) for word in words)]
    params["tagger/words/embedding"] = params["tagger/words/embedding"][rows]
    rows, name = (
        [0, *(bundled.vocabulary.traits.get(t, 0) for t in traits)],
        "rule_traits/rows/embedding",
    )
    params[name] = params[name][rows] * np.sign(rows, dtype=np.float32)[:, None]
    try:
        convert = _reader if old.width else functools.partial(_bag, old.traits)
        reader = convert(weights, 2 + len(words), 1 + len(traits))
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: damaged weights: {error}") from None
    kinds = np.zeros((1 + len(network.KINDS), reader["traits/rows/embedding"].shape[1]))
    kinds[1:, -1] = [_KINDS.get(kind, [0])[0] for kind in network.KINDS]
    reader["traits/kinds/embedding"] = kinds
    for row, (kind, *_) in enumerate(old.traits, start=1):
        reader["traits/rows/embedding"][row, -1] += _OF_COPIES.get(kind, [0])[0]
    params |= {f"reader/{name}": np.array(weight, np.float32) for name, weight in reader.items()}
    original = Original(config, weights, {name: weight.copy() for name, weight in params.items()})
    return {"words": words, "traits": traits, "params": params, "original": original}


def _reader(old: Params, words: int, traits: int) -> Params:
    def gates(*names: str) -> np.ndarray:
        sides = ([old[f"{side}/{name}"] for name in names] for side in ("forward", "backward"))
        return np.stack([np.concatenate(each, -1) for each in sides])

    table, known = old["words/embedding"], np.arange(words)
    return {
        "words/embedding": table[np.where(known < len(table), known, 1)],
        "flags/kernel": np.zeros((network.WORD_FLAGS, table.shape[1])),
        "gru/input": gates("ir/kernel", "iz/kernel", "in/kernel"),
        "gru/state": gates("hr/kernel", "hz/kernel", "hn/kernel"),
        "gru/bias": gates("ir/bias", "iz/bias", "in/bias", "hn/bias")[:, None],
        **{name: weight for name, weight in old.items() if name.startswith(("keys/", "values/"))},
        "traits/rows/embedding": _grown(old["traits/embedding"], traits),
    }


def _bag(names: Any, old: Params, words: int, traits: int) -> Params:
    units = np.array([(0, 0, 0), *(_KINDS.get(trait[0], (0, 0, 0)) for trait in names)])
    pairs = old["pairs"] * units[:, 1] * (np.arange(len(old["pairs"])) > 1)[:, None]
    return {
        "pairs": _grown(_grown(pairs.T, traits).T, words),
        "traits/rows/embedding": _grown((old["for_all"] * units[:, 2])[:, None], traits),
    }


def _grown(table: np.ndarray, rows: int) -> np.ndarray:
    return np.pad(table, ((0, rows - len(table)), (0, 0)))
