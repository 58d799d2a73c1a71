"""The sessions that `--dataset` names, in their own task or written for another.

>>> as_text([["red", "red"], [], ["cyan"]]), as_text({"den": {"on": True, "heat": 20}})
('red red # # cyan', 'den: on=yes, heat=20')
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax.datasets import everyday, sources
from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.domains.blocks.world import COLOURS
from fastflex_jax.domains.json import forms
from fastflex_jax.domains.json.states import JSON
from fastflex_jax.errors import InputError
from fastflex_jax.sessions import discovery, training_data
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session, Turn


class Dataset(NamedTuple):
    """`model` names the bundled model that is made for it, if that is not its task's usual one."""

    task: str
    model: str | None = None


DATASETS = {
    **dict.fromkeys(("shrdlurn", "word_recovery"), Dataset("blocks")),
    "strings": Dataset("text", "strings"),
    **dict.fromkeys(("alchemy", "scene", "tangrams", "woz"), Dataset("json")),
    **dict.fromkeys(("sgd", "slurp", "everyday"), Dataset("json")),
}
# A data set can be written for any task that comes after its own.
_TASKS = ("blocks", "json", "text")


def read(
    name: str, domain: Domain, split: str = "all", subset: str = "all", folder: Path | None = None
) -> tuple[list[Session], list[Path]]:
    """The sessions and their files, which are downloaded unless `folder` holds them."""
    task = DATASETS[name].task
    if _TASKS.index(domain.task) < _TASKS.index(task):
        raise InputError(f"the states of {name} are {task}, and this learner takes {domain.task}")
    own = domain if domain.task == task else BLOCKS if task == "blocks" else JSON
    if name == "everyday":
        found = [discovery.SessionFile(name, Path(name), lambda: everyday.sessions(split))]
    else:
        found = discovery.session_files(own, [folder or sources.fetch(name)], split)
    sessions = discovery.read_files(own, found, subset)
    if task == "blocks" and own is not domain:
        sessions = [rewritten(each, _as_lists) for each in sessions]
    if domain.task == "text" and own is not domain:
        sessions = [rewritten(each, as_text) for each in sessions]
    if own is not domain or name == "everyday":
        sessions = [training_data.parsed(domain, each) for each in sessions]
    return sessions, [file.path for file in found if name != "everyday"]


def schema(name: str | None, split: str, folder: Path | None = None) -> dict[str, Any]:
    if name != "sgd":
        raise InputError("only the data set sgd has a published schema")
    return forms.sgd_schema(folder or sources.fetch(name), split)


def rewritten(session: Session, write: Callable[[Any], Any]) -> Session:
    turns = tuple(Turn(write(state), said, write(target)) for state, said, target in session.turns)
    return dataclasses.replace(session, turns=turns)


def as_text(state: Any) -> str:
    """Piles stand on one line. Any other state has a line for each item or key."""
    if isinstance(state, dict):
        return "\n".join(f"{key}: {_plain(each, '=')}".rstrip() for key, each in state.items())
    if all(isinstance(each, list) for each in state):
        return " ".join(" # ".join(map(" ".join, state)).split())
    return "\n".join(f"- {_plain(each, ': ')}" for each in state)


def _plain(value: Any, colon: str) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}{colon}{_plain(each, colon)}" for key, each in value.items())
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else str(value)


def _as_lists(piles: Any) -> list[list[str]]:
    return [[COLOURS[block] for block in pile] for pile in piles]
