"""The library's front door for the built-in tasks. It checks what callers pass."""

import collections
import contextlib
import json
import os
import reprlib
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from fastflex_jax import catalog, trainings
from fastflex_jax.catalog import Model
from fastflex_jax.domains.blocks.world import State
from fastflex_jax.engine.learners import Snapshot
from fastflex_jax.engine.runner import Engine, default_width
from fastflex_jax.errors import InputError, UnreachableError, require_choice, require_range
from fastflex_jax.evaluation import adaptation, offline, run_folders
from fastflex_jax.evaluation.methods import Method, OutsideMethod, SessionLearner
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.learners.baselines.methods import baselines
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.models import folders, layer_names
from fastflex_jax.online.selection import RULES, Rule
from fastflex_jax.online.settings import CUSTOM
from fastflex_jax.regset import classifiers, syntax
from fastflex_jax.regset.examples import Example
from fastflex_jax.sessions import discovery, training_data
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Guess, Meaning, Session, Turn
from fastflex_jax.storage import files, records, runs, saves, snapshots
from fastflex_jax.storage.paths import PathLike, in_bucket, locate, reaching
from fastflex_jax.system import hosts
from fastflex_jax.training.loop import Hooks
from fastflex_jax.training.workers import MAX_WORKERS

FORMAT_VERSION = 1
KINDS = catalog.NAMES
_SAVED, _MODEL = folders.LEARNER, folders.LEARNERS_MODEL
# The distinct words in a session that `warm_up` prepares for.
_WARM_VOCABULARY = 1280
# The turns that `undo` can take back without learning the session again.
_QUICK_UNDOS = 4

StateLike = str | Sequence[Sequence[int | str]]


def load_model(name: PathLike, *, encoder: Any = None, adapter: Any = None) -> Model:
    """A model folder of any kind, or a T5 by its name on the Hugging Face hub.

    The strings "general", "meta", "seq2conv", "prior", "strings", "automaton" and "byt5-tiny" name
    the bundled models. A model that has your own `encoder` or `adapter` needs that module again,
    since a folder holds no code.
    """
    modules = {"encoder": encoder, "adapter": adapter}
    given = {part: module for part, module in modules.items() if module is not None}
    return catalog.load_model(name if isinstance(name, str) else locate(name), **given)


def pretrain(
    model: Model | None = None,
    *,
    encoder: Any = None,
    trains: Callable[[str], bool] | None = None,
    folder: PathLike | None = None,
    overwrite: bool = False,
    callback: Callable[[dict[str, float]], object] | None = None,
    workers: int | None = None,
    **options: Any,
) -> Model:
    """`options` are the flags of `fastflex pretrain`, such as `task="text"` and `data`.

    `data` and `validation` may also be `Session`s, and `data` an endless iterator of them. With
    `data`, and for a meta-learner, `optimizer` may be one from Optax.

    Args:
      model: one to go on from. By default, a random one of the architecture that `options` give.
      encoder: your Linen or NNX module, in place of a blocks encoder-decoder's encoder.
      trains: given a weight's path, whether it is trained. By default, all are.
      folder: becomes a run and model folder, from which the same call resumes.
      callback: is given each row of `metrics.jsonl`, as training goes.
      workers: processes that make batches. By default, there is one for each spare core.
    """
    require_range("workers", workers or 0, 0, MAX_WORKERS)
    with reaching():
        devices = runs.devices_of(locate(folder) if folder else None, overwrite)
        training = trainings.choose(model, encoder, trains, **options | devices)
    config, outputs = training.describe_run() | devices, offline.OUTPUTS
    with contextlib.ExitStack() as stack:
        place = locate(folder or stack.enter_context(tempfile.TemporaryDirectory()))
        if config.get("optimizer") == CUSTOM and runs.read_record(place) and not overwrite:
            raise InputError(
                f"{folder} holds a run, and your own optimizer may have changed since; choose "
                "another folder, or pass overwrite=True"
            )
        with runs.open_run(
            place, "pretrain", config, overwrite=overwrite, outputs=outputs, inputs=training.inputs
        ) as run:
            if run.results is None:
                offline.pretrain(run, training, Hooks(on_progress=callback, workers=workers))
        hosts.wait_for_all()
        trained: Any
        if isinstance(start := getattr(training, "start", None), BlocksModel):
            # It may hold your modules, which `load_model` would ask for.
            stored = files.read_weights(place / folders.WEIGHTS)
            trained = training.model(layer_names.from_stored(stored, start.params))
        else:
            trained = load_model(place)
        folders.inherit_saves(trained, model or trained)
        return trained


class Learner:
    """Learns one speaker. `make_learner` and `load_learner` give one.

    In the blocks world a state is a list of piles such as `[[3, 1], [], [0]]`, or any spelling that
    session files take. In the text task it is a string.
    """

    def __init__(self, method: Method) -> None:
        self._method = method
        self._inner = method.learner()
        self._turns: list[Turn] = []
        self._before = collections.deque[SessionLearner](maxlen=_QUICK_UNDOS)
        # Digests of the turns with which it has been saved or loaded, for `save` after `undo`.
        self._saved_as: set[str] = set()

    def __repr__(self) -> str:
        return f"Learner({self._method.describe()['learner']!r}, {len(self._turns):,} turns)"

    @property
    def turns(self) -> tuple[Turn, ...]:
        """All that it has been taught."""
        return tuple(self._turns)

    def predict(
        self, state: StateLike, utterance: str, *, min_confidence: float = 0.0
    ) -> State | None:
        """None if it is less sure than that, or has no valid state. Asking changes nothing."""
        require_range("min_confidence", min_confidence, 0.0, 1.0)
        prediction = self._inner.predict(self._method.domain.parse_request(state, utterance))
        confidence = (prediction.details or {}).get("confidence", 1.0)
        return prediction.output if (confidence or 0.0) >= min_confidence else None

    def rank(self, state: StateLike, utterance: str, limit: int = 5) -> list[Guess]:
        """Up to `limit` distinct states with their probabilities, the prediction first."""
        require_range("limit", limit, 1, 1000)
        return self._inner.rank(self._method.domain.parse_request(state, utterance), limit)

    def learn(self, state: StateLike, utterance: str, target: StateLike) -> None:
        turn = self._method.domain.parse_turn(state, utterance, target)
        before = self._inner.copy()
        self._inner.learn(turn.request, turn.target)
        self._turns.append(turn)
        if before is not None:
            self._before.append(before)
        recent = self._turns if self._method.warns_of_whole_sessions else [turn]
        adaptation.warn([self._method], [Session("this learner's session", tuple(recent))])

    def undo(self) -> None:
        """Takes back the last turn. It then answers as a learner that never saw that turn."""
        if not self._turns:
            raise InputError("there is no turn to undo")
        if self._before:
            self._inner = self._before.pop()
        else:
            inner = self._method.learner()
            for turn in self._turns[:-1]:
                inner.learn(turn.request, turn.target)
            self._inner = inner
        self._turns.pop()

    def warm_up(self, state: StateLike, utterance: str) -> None:
        """Compiles now all that turns of up to this size will need. It changes no prediction."""
        self._inner.warm_up(self._method.domain.parse_request(state, utterance), _WARM_VOCABULARY)

    def meanings(self) -> dict[str, Meaning]:
        """What each word heard has come to mean, for people to read. The wording may change."""
        return self._inner.meanings()

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Stores its model too, so that the folder stands alone.

        It replaces an earlier save of this learner, even one with turns that were undone since.
        Only with `overwrite` does it replace another learner, or another model in `model/`.
        """
        path, model = locate(folder) / _SAVED, self._method.model
        with reaching(folder):
            if path.exists():
                stored, is_own = self._recognised(path)
                saves.require_replaceable(path, stored=stored, is_own=is_own, overwrite=overwrite)
            if model:
                place, contents = path.parent / _MODEL, model.contents()
                model.write_over(place, contents, saves.changed(place, contents), overwrite)
        entry = {"format_version": FORMAT_VERSION, **self._method.describe(), "turns": self._turns}
        entry["custom"] = self._method.custom_options()
        snapshots.write(path, self._inner.snapshot(), entry)
        self._saved_as.add(records.digest(self._turns))

    def _recognised(self, path: Path) -> tuple[str | None, bool]:
        """What the file holds, and whether that is this learner at an earlier time."""
        try:
            entry = snapshots.read_entry(path, FORMAT_VERSION)
        except UnreachableError:
            raise
        except InputError:
            return None, False
        described = json.loads(json.dumps(self._method.describe()))
        if any(entry.get(name) != value for name, value in described.items()):
            return "learner", False
        turns = [self._method.domain.parse_turn(*turn) for turn in entry["turns"]]
        is_start = turns == self._turns[: len(turns)]
        return "learner", is_start or records.digest(turns) in self._saved_as

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled programs cannot be pickled, so it is restored as a saved learner is."""
        return _restored, (self._method, self._turns, dict(self._inner.snapshot()))


def _restored(method: Method, turns: Sequence[Any], snapshot: Snapshot) -> Learner:
    learner = Learner(method)
    learner._turns = [method.domain.parse_turn(*turn) for turn in turns]
    learner._saved_as.add(records.digest(learner._turns))
    learner._inner.restore([(turn.request, turn.target) for turn in learner.turns], snapshot)
    return learner


def make_learner(
    kind: str | Callable[[], Any] | None = None, *, model: Model | None = None, **options: Any
) -> Learner:
    """`kind` is "meta", "prior", "ensemble", "parser", "memory", "unchanged" or "frozen".

    The model decides the task and, without a `kind`, the learner. With neither, it is the
    meta-learner. `model` defaults to the bundled one, which for `task="text"` is "general".

    The ensemble's options are `reuse`, `adapt` and the fields of `Settings`. Those left out take
    the values tuned for the regime, as in `fastflex adapt`.

    `kind` may also be your own class, or any function that makes a fresh object with
    `predict(state, utterance)` and `learn(state, utterance, target)`. For states that are text,
    pass `task="text"`.
    """
    if callable(kind):
        domain = catalog.domain_of({name: options.pop(name, None) for name in ("task", "tokens")})
        if model or options:
            raise InputError("give your own learner its options with functools.partial")
        name = getattr(getattr(kind, "func", kind), "__name__", type(kind).__name__)
        return Learner(OutsideMethod(domain, kind, name))
    task = options.pop("task", None) or catalog.task_of(model) or "blocks"
    tokens = options.pop("tokens", None)
    kind = (
        (catalog.learner_for(model, options) or catalog.DEFAULT_LEARNER) if kind is None else kind
    )
    return Learner(catalog.method_of(kind, model, options, task, tokens))


def load_learner(folder: PathLike, *, select: Rule | None = None, **code: Any) -> Learner:
    """Restores a saved learner. Options that were code of your own must be passed again.

    Those are `select`, an Optax `optimizer` or `learning_rate`, a test on paths as `adapt`, the
    model's `encoder` or `adapter`, and your own class as `learner`.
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
    return _restored(learner._method, entry["turns"], snapshot)


def _built_in_learner(path: Path, entry: dict, select: Rule | None, code: dict) -> Learner:
    require_choice("learner", entry["learner"], KINDS)
    modules = {part: code.pop(part) for part in ("encoder", "adapter") if part in code}
    model = load_model(path.parent / _MODEL, **modules) if "model" in entry else None
    if model and model.fingerprint() != entry["model"]:
        raise InputError(f"{path.parent / _MODEL} is not the model that this learner had")
    kind = catalog.learner_kind(entry["learner"], entry.get("task", "blocks"))
    options = {n: entry[n] for n in kind.options if n in entry}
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


def read_sessions(
    *paths: PathLike, split: str = "all", subset: str = "all", task: str = "blocks"
) -> list[Session]:
    """Session files, or folders of them. The options are as in `fastflex adapt`."""
    if not paths:
        raise InputError("name at least one session file or folder")
    _require_each(
        "each path", [p for p in paths if not in_bucket(p)], str | os.PathLike, "text or a Path"
    )
    with reaching():
        domain = catalog.domain_of({"task": task})
        return discovery.read_sessions(domain, map(locate, paths), split, subset)


def run_sessions(
    sessions: Iterable[Session],
    learner: Learner | None = None,
    *,
    folder: PathLike | None = None,
    overwrite: bool = False,
) -> list[Outcome]:
    """Plays each session with a fresh learner like `learner`, over all cores or devices.

    With a `folder`, it writes what `fastflex adapt` does, and the same call resumes. A learner
    that holds your own code cannot resume, since that code may have changed.
    """
    if folder is None:
        return sweep(sessions, [learner or make_learner()])[0]
    (method,) = _methods([learner or make_learner()])
    sessions = _parsed(sessions, method.domain)
    adaptation.warn([method], sessions)
    if not sessions or len(run_folders.fingerprints(sessions)) < len(sessions):
        raise InputError("a run in a folder needs sessions, with distinct names")
    if (custom := method.custom_options()) and runs.read_record(locate(folder)) and not overwrite:
        raise InputError(
            f"{folder} holds a run, and your own {custom[0]} may have changed since; choose "
            "another folder, or pass overwrite=True"
        )
    config = {
        "seed": 0,
        **method.describe(),
        **run_folders.describe_sessions(sessions, default_width()),
    }
    with runs.open_run(locate(folder), "adapt", config, overwrite=overwrite) as run:
        (played,), batches = run_folders.play(run, [method], sessions, Engine())
        if run.results is None:
            name = catalog.bundled_name(method.model) or (method.model and repr(method.model))
            run_folders.finish_adaptation(
                run, method.domain, played, name, batches, baselines(method.domain)
            )
    return played


def sweep(sessions: Iterable[Session], learners: Iterable[Learner]) -> list[list[Outcome]]:
    """`run_sessions` for each of `learners`, as one batch."""
    sessions, methods = list(sessions), _methods(learners)
    played: dict[int, list[Outcome]] = {}
    for domain in dict.fromkeys(method.domain for method in methods):
        # Domains may spell a state differently, so each gets the sessions as it parses them.
        alike = {n: method for n, method in enumerate(methods) if method.domain is domain}
        adaptation.warn(list(alike.values()), parsed := _parsed(sessions, domain))
        outcomes = adaptation.sweep(list(alike.values()), parsed, Engine())
        played.update(zip(alike, outcomes, strict=True))
    return [played[number] for number in range(len(methods))]


def _methods(learners: Iterable[Learner]) -> list[Method]:
    _require_each("each learner", learners := list(learners), Learner, "one that make_learner gave")
    if len({learner._method.domain.record.get("task") for learner in learners}) > 1:
        raise InputError("the learners of a sweep must have one task")
    return [learner._method for learner in learners]


def _parsed(sessions: Iterable[Session], domain: Domain) -> list[Session]:
    return [training_data.parsed(domain, session) for session in sessions]


def match_regexes(pairs: Iterable[tuple[str, str]], model: Model | None = None) -> list[str]:
    """A model's answer to each (regex, string): "True", "False", or whatever else a T5 writes."""
    model = model or load_model("automaton")
    if not isinstance(model, classifiers.Classifier):
        raise InputError("this model follows no regexes; use an automaton or a T5")
    examples = []
    for pair in pairs:
        match pair:
            case [str(regex), str(string)]:
                examples.append(Example(regex, string, False))
            case _:
                raise InputError(f"expected (regex, string) pairs, not {reprlib.repr(pair)}")
    for regex in {example.regex for example in examples}:
        syntax.parse(regex)
    return classifiers.predict(model, examples) if examples else []


def _require_each(name: str, values: Iterable[object], kind: Any, wanted: str) -> None:
    for value in values:
        if not isinstance(value, kind):
            raise InputError(f"{name} must be {wanted}, not {reprlib.repr(value)}")
