"""What the shared readers, learners and reports need to know about a kind of state."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

from fastflex_jax.sessions.turns import Request, Session, State, Turn
from fastflex_jax.sessions.utterances import parse_utterance
from fastflex_jax.storage.schemas import Record, Schema

SPLITS = ("all", "test", "validation", "train")
# The field in which a game's log has `Session.live_ranks`.
LIVE_RANK = "_live_rank"


class SessionFile(NamedTuple):
    """`name` is that of its session, if it holds only one. A published file brings its `read`."""

    name: str
    path: Path
    read: Callable[[], list[Session]] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Domain:
    """The parsers raise `InputError`.

    Attributes:
      record: what names this domain in a run's configuration.
      schema: how a table of its turns is read.
      draw: `(state, before)` as HTML, with any change from `before` marked.
      legend: how `draw` marks changes.
      published: the files of one split, if the path is a public data set, and otherwise None.
      log_readers: by suffix, for files that are not tables.
      exported: a state as callers get it, who may change it.
    """

    record: Mapping[str, Any]
    parse_state: Callable[[Any], State]
    parse_turn: Callable[[Any, Any, Any], Turn]
    schema: Schema
    draw: Callable[[State, State], Markup]
    legend: str
    published: Callable[[Path, str], list[SessionFile] | None]
    log_readers: Mapping[str, Callable[[Path], Iterator[Record]]] = dataclasses.field(
        default_factory=dict
    )
    exported: Callable[[State], State] = lambda state: state

    @property
    def task(self) -> str:
        return self.record.get("task", "blocks")

    def parse_request(self, state: Any, utterance: Any) -> Request:
        return Request(self.parse_state(state), parse_utterance(utterance))
