"""A learner for one speaker, and its saved form."""

import collections
import itertools
import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fastflex_jax import catalog
from fastflex_jax.api import calls
from fastflex_jax.api.calls import Call
from fastflex_jax.api.models import load_model
from fastflex_jax.catalog import Model
from fastflex_jax.domains.blocks.world import State
from fastflex_jax.engine.learners import Example
from fastflex_jax.errors import InputError, UnreachableError, require_choice, require_range
from fastflex_jax.evaluation import adaptation
from fastflex_jax.evaluation.methods import Method, OutsideMethod, SessionLearner
from fastflex_jax.learners.edits.explanations import Explanation
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.models import folders
from fastflex_jax.models.encoder_decoder import own_modules
from fastflex_jax.online.selection import RULES, Rule
from fastflex_jax.online.settings import CUSTOM
from fastflex_jax.sessions.turns import (
    Acted,
    Guess,
    Meaning,
    Opening,
    Rejected,
    Request,
    Session,
    Turn,
)
from fastflex_jax.storage import files, saves, snapshots
from fastflex_jax.storage.paths import PathLike, locate

# An edits learner has `marks`, from version 2 on. Version 3 also marks an `act` that gave None.
FORMAT_VERSION = 3
KINDS = catalog.NAMES
_SAVED, _MODEL = folders.LEARNER, folders.LEARNERS_MODEL
# The distinct words in a session that `warm_up` prepares for.
_WARM_VOCABULARY = 1280
# The turns that `undo` can take back without learning the session again.
_QUICK_UNDOS = 4

StateLike = Any


class Learner:
    """Learns one speaker. `make_learner` and `load_learner` give one.

    A state is a dict or a list in the json task, and a string in the text task. In the blocks world
    it is a list of piles such as `[[3, 1], [], [0]]`, or any spelling that session files take.
    """

    def __init__(self, method: Method, code: Mapping[str, Any]) -> None:
        """`code` has the options that are the user's own code, which no file can hold."""
        self._method, self._code, self._domain = method, code, method.domain
        self._inner: Any = method.learner()
        self._calls: list[Call] = []
        self._is_opening = False
        # The examples that the inner learner has had, and copies of it from before the last few.
        self._examples: list[Example] = []
        self._before = collections.deque[SessionLearner](maxlen=_QUICK_UNDOS)
        # Digests of the calls with which it has been saved or loaded, for `save` after `undo`.
        self._saved_as: set[str] = set()

    def __repr__(self) -> str:
        return f"Learner({self._method.describe()['learner']!r}, {len(self._taught()):,} turns)"

    @property
    def turns(self) -> tuple[Turn, ...]:
        """All that it has been taught."""
        exported = self._domain.exported
        return tuple(Turn(exported(a), said, exported(b)) for a, said, b in self._taught())

    def predict(
        self, state: StateLike, utterance: str, *, min_confidence: float = 0.0
    ) -> State | None:
        """None if it is less sure than that, or has no valid state. Asking changes nothing."""
        return self._domain.exported(
            self._predicted(self._request(state, utterance), min_confidence)
        )

    def rank(self, state: StateLike, utterance: str, limit: int = 5) -> list[Guess]:
        """Up to `limit` distinct states with their probabilities, the prediction first."""
        require_range("limit", limit, 1, 1000)
        guesses = self._inner.rank(self._request(state, utterance), limit)
        return [Guess(self._domain.exported(result), chance) for result, chance in guesses]

    def explain(
        self, state: StateLike, utterance: str, target: StateLike | None = None
    ) -> Explanation:
        """Why it predicts what it does, or else whether an edit gives `target`, and why."""
        self._require_edits("explain")
        wanted = (
            None if target is None else self._domain.parse_turn(state, utterance, target).target
        )
        return self._inner.explain(self._request(state, utterance), wanted)

    def learn(self, state: StateLike, utterance: str, target: StateLike) -> None:
        turn = self._domain.parse_turn(state, utterance, target)
        self._tell(self._request_of(turn), turn.target)
        recent = self._taught() if self._method.warns_of_whole_sessions else [turn]
        adaptation.warn([self._method], [Session("this learner's session", tuple(recent))])

    def reject(self, state: StateLike, utterance: str, wrong: StateLike) -> None:
        """Teaches that this result was wrong. That state and utterance never get it again.

        If `act` has given this answer since the last lesson, the conversation forgets that turn.
        """
        self._require_edits("reject")
        turn = self._domain.parse_turn(state, utterance, wrong)
        self._tell(self._request_of(turn), Rejected(turn.target))

    def act(self, state: StateLike, utterance: str, *, min_confidence: float = 0.8) -> State | None:
        """Predicts, and takes any answer as the conversation's last turn. It learns nothing."""
        self._require_edits("act")
        request = self._request(state, utterance)
        if (answer := self._predicted(request, min_confidence)) is None:
            self._calls.append(None)
        else:
            self._tell(request, Acted(answer))
        return self._domain.exported(answer)

    def start_conversation(self) -> None:
        """Later turns refer to nothing before this. All that was learned is kept."""
        self._require_edits("start_conversation")
        self._is_opening = True

    def undo(self) -> None:
        """Takes back the last `learn`, `reject` or `act`, as if it had never been called."""
        if not self._calls:
            raise InputError("there is no turn to undo")
        last, was_opening = self._calls[-1], calls.ends_opening(self._examples)
        self._record(self._calls[:-1])
        # A `start_conversation` since that call still holds.
        is_asked_for = self._is_opening and not was_opening
        was_asked_for = bool(last and isinstance(last[0], Opening))
        self._is_opening = is_asked_for or was_asked_for or calls.ends_opening(self._examples)

    def warm_up(self, state: StateLike, utterance: str) -> None:
        """Compiles now all that turns of up to this size will need. It changes no prediction."""
        self._inner.warm_up(self._request(state, utterance), _WARM_VOCABULARY)

    def meanings(self) -> dict[str, Meaning]:
        """What each word heard has come to mean, for people to read. The wording may change."""
        return self._inner.meanings()

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Stores its model too, so that the folder stands alone.

        It replaces an earlier save of this learner, even one with turns that were undone since.
        Only with `overwrite` does it replace another learner, or another model in `model/`.
        """
        path, model = locate(folder) / _SAVED, self._method.model
        entry = {"format_version": 1, **self._method.describe(), **calls.stored(self._calls)}
        entry["custom"] = self._method.custom_options()
        if self._method.is_conversational:
            entry |= {"format_version": FORMAT_VERSION, "is_opening": self._is_opening}
        else:
            del entry["marks"]
        with saves.exclusive(path.parent):
            if path.exists():
                stored, is_own = self._recognised(path)
                saves.require_replaceable(path, stored=stored, is_own=is_own, overwrite=overwrite)
            if model:
                place, contents = path.parent / _MODEL, model.contents()
                with saves.exclusive(place):
                    altered = saves.changed(place, contents)
                    model.write_over(place, contents, altered, overwrite, private=True)
            snapshots.write(path, self._inner.snapshot(), entry)
        self._saved_as.add(calls.digest(entry))

    def _request(self, state: StateLike, utterance: str) -> Request:
        return self._request_of(self._domain.parse_request(state, utterance))

    def _request_of(self, parsed: Request | Turn) -> Request:
        return (Opening if self._is_opening else Request)(parsed.state, parsed.utterance)

    def _predicted(self, request: Request, min_confidence: float) -> State | None:
        require_range("min_confidence", min_confidence, 0.0, 1.0)
        prediction = self._inner.predict(request)
        confidence = (prediction.details or {}).get("confidence", 1.0)
        return prediction.output if (confidence or 0.0) >= min_confidence else None

    def _tell(self, request: Request, answer: Any) -> None:
        self._record([*self._calls, (request, answer)])
        self._is_opening = calls.ends_opening(self._examples)

    def _record(self, made: list[Call]) -> None:
        """Brings the inner learner to where these calls leave it."""
        wanted, had = calls.examples(made), self._examples
        pairs = zip(wanted, had, strict=False)
        shared = sum(1 for _ in itertools.takewhile(lambda pair: calls.are_same(*pair), pairs))
        inner, before = self._inner, self._before.copy()
        if len(had) - shared > len(before):
            inner = self._method.learner()
            before.clear()
            if self._method.rewinds:
                inner.restore(had[:shared], self._inner.snapshot())
            else:
                shared = 0
        else:
            for _ in had[shared:]:
                inner = before.pop()
        for number, example in enumerate(wanted[shared:], start=shared):
            if number >= len(wanted) - _QUICK_UNDOS and (copy := inner.copy()) is not None:
                before.append(copy)
            inner.learn(*example)
        self._calls, self._examples, self._inner, self._before = made, wanted, inner, before

    def _taught(self) -> list[Turn]:
        return [
            Turn(request.state, request.utterance, answer)
            for request, answer in filter(calls.is_lesson, self._examples)
        ]

    def _require_edits(self, call: str) -> None:
        if not self._method.is_conversational:
            name = self._method.describe()["learner"]
            raise InputError(
                f"the {name} learner cannot use {call}; the edits learner can, for text and JSON"
            )

    def _recognised(self, path: Path) -> tuple[str | None, bool]:
        """What the file holds, and whether that is this learner at an earlier time."""
        try:
            entry = snapshots.read_entry(path, FORMAT_VERSION)
        except UnreachableError:
            raise
        except InputError:
            return None, False
        described = json.loads(json.dumps(self._method.describe()))
        described.pop("bundled", None)  # Each release may bundle another model.
        if any(entry.get(name) != value for name, value in described.items()):
            return "learner", False
        stored = calls.digest(entry)
        is_start = stored == calls.digest(calls.stored(self._calls[: len(entry["turns"])]))
        return "learner", is_start or stored in self._saved_as

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the files that `save` writes, and the user's own code."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(folder)
            paths = (path for path in Path(folder).rglob("*") if path.is_file())
            saved = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return _unpickled, (saved, dict(self._code), self._saved_as)


def _unpickled(saved: Mapping[str, bytes], code: dict[str, Any], saved_as: set[str]) -> Learner:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in saved.items():
            files.write_whole(Path(folder, name), content, private=True)
        learner = load_learner(folder, **code)
    learner._saved_as |= saved_as
    return learner


def make_learner(
    kind: str | Callable[[], Any] | None = None, *, model: Model | None = None, **options: Any
) -> Learner:
    """`kind` is "edits", "meta", "prior", "ensemble", "parser", "memory", "unchanged" or "frozen".

    The model decides the task and, without a `kind`, the learner. With no model, `task="json"` and
    `task="text"` give "edits", and the blocks world gives "meta". A learner that needs a model
    takes the bundled one, which for "meta" on text is "general".

    "edits" takes `valid`, a test that every state that it gives must pass, and `families`, a list
    of functions that list further edits. It and "meta" take `without`, the parts to switch off.
    The ensemble's options are `reuse`, `adapt` and the fields of `Settings`. Those left out take
    the values tuned for the regime, as in `fastflex adapt`.

    `kind` may also be your own class, or any function that makes a fresh object with
    `predict(state, utterance)` and `learn(state, utterance, target)`. Pass its `task` too.
    """
    if callable(kind):
        domain = catalog.domain_of({name: options.pop(name, None) for name in ("task", "tokens")})
        if model or options:
            raise InputError("give your own learner its options with functools.partial")
        name = getattr(getattr(kind, "func", kind), "__name__", type(kind).__name__)
        return Learner(OutsideMethod(domain, kind, name), {"learner": kind})
    task = options.pop("task", None) or catalog.task_of(model) or "blocks"
    tokens = options.pop("tokens", None)
    require_choice("task", task, catalog.TASKS)
    if kind is None:
        kind = catalog.default_learner(task, model, {**options, "tokens": tokens})
    method = catalog.method_of(kind, model, options, task, tokens)
    modules = own_modules(method.model.module) if isinstance(method.model, BlocksModel) else {}
    code = {name: options[name] for name in method.custom_options() if name in options}
    return Learner(method, code | {part: each.module for part, each in modules.items()})


def load_learner(folder: PathLike, *, select: Rule | None = None, **code: Any) -> Learner:
    """Restores a saved learner. Options that were code of your own must be passed again.

    Those are `select`, an Optax `optimizer` or `learning_rate`, a test on paths as `adapt`, the
    model's `encoder` or `adapter`, `valid`, `families`, and your own class as `learner`.
    """
    path = locate(folder) / _SAVED
    snapshot, entry = snapshots.read(path, FORMAT_VERSION)
    if not {"learner", "turns"} <= entry.keys():
        raise InputError(f"{path}: this is not a saved learner")
    if "source" in entry:
        if code.keys() != {"learner"}:
            raise InputError(f"{path}: pass the class {entry['learner']} as learner")
        learner = make_learner(code["learner"], task=entry.get("task"), tokens=entry.get("tokens"))
    else:
        learner = _built_in_learner(path, entry, select, code)
    # Earlier releases took some states that a model now refuses.
    parse = catalog.domain_of(learner._domain.record).parse_turn
    learner._calls = calls.loaded(entry, parse)
    learner._examples = calls.examples(learner._calls)
    learner._inner.restore(learner._examples, snapshot)
    learner._is_opening = entry.get("is_opening", False)
    learner._saved_as = {calls.digest(entry)}
    return learner


def _built_in_learner(path: Path, entry: dict, select: Rule | None, code: dict) -> Learner:
    require_choice("learner", entry["learner"], KINDS)
    modules = {part: code.pop(part) for part in ("encoder", "adapter") if part in code}
    model = load_model(path.parent / _MODEL, **modules) if "model" in entry else None
    if model and model.fingerprint() != entry["model"]:
        raise InputError(f"{path.parent / _MODEL} is not the model that this learner had")
    kind = catalog.learner_kind(entry["learner"], entry.get("task", "blocks"))
    options = {n: entry[n] for n in kind.options if n in entry}
    if entry["learner"] == "edits":  # Release 0.4.0 had a lexicon, which could be switched off.
        options["without"] = [part for part in options.get("without", ()) if part != "lexicon"]
    if options.get("optimizer") == CUSTOM:  # Any rate that is stored beside it was never used.
        del options["learning_rate"]
    if select:
        options["select"] = select
    elif options.get("select", "greedy") not in RULES or "select" in entry.get("custom", ()):
        raise InputError(f"{path}: pass the rule {options['select']!r} as select")
    if (custom := {name for name, value in options.items() if value == CUSTOM}) != code.keys():
        raise InputError(f"{path}: pass only your own code again: {', '.join(custom) or 'none'}")
    domain = {} if model else {name: entry.get(name) for name in ("task", "tokens")}
    return make_learner(entry["learner"], model=model, **options | code | domain)
