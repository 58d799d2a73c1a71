"""The edits learner on the engine: its program, its live learner, and its settings."""

import dataclasses
import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import numpy as np

from fastflex_jax.engine import codecs
from fastflex_jax.engine.codecs import Encoded
from fastflex_jax.engine.learners import Example, Snapshot
from fastflex_jax.engine.programs import Layout, Program
from fastflex_jax.errors import InputError, require_names
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.learners.edits import algorithm, explanations
from fastflex_jax.learners.edits.codec import PARTS, SHAPE, EditsCodec, OwnFamily, Result
from fastflex_jax.learners.edits.explanations import Explanation
from fastflex_jax.learners.edits.likelihood import SKIPPED
from fastflex_jax.learners.edits.model import EditsModel
from fastflex_jax.learners.edits.words import Said
from fastflex_jax.online import padding
from fastflex_jax.online.algorithm import algorithm_of, shapes_of
from fastflex_jax.online.settings import CUSTOM
from fastflex_jax.sessions.codecs import NeuralLearner
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Acted, Meaning, Rejected, Request, State, Turn
from fastflex_jax.system import compilation, runtime

OPTIONS = ("without", "valid", "families")
_SEARCHED_RESULTS = 200
_kernels = jax.jit(algorithm.kernels)


@dataclasses.dataclass(frozen=True)
class EditsMethod(Method):
    parsed_by: Domain
    model: EditsModel | None = None
    without: Sequence[str] = ()
    valid: Callable[[Any], object] | None = None
    families: Sequence[OwnFamily] = ()
    is_conversational = is_host_bound = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "without", require_names("without", self.without, PARTS))
        if not (self.valid is None or callable(self.valid)):
            raise InputError(f"valid must be a function of a state, not {self.valid!r:.60}")
        if not isinstance(self.families, Sequence) or not all(map(callable, self.families)):
            raise InputError(f"families must be a list of functions, not {self.families!r:.60}")

    @property
    def domain(self) -> Domain:
        return self.parsed_by

    def describe(self) -> dict[str, Any]:
        return {
            "learner": "edits",
            **self.domain.record,
            **({"model": self.model.fingerprint()} if self.model else {}),
            **({"without": list(self.without)} if self.without else {}),
            **dict.fromkeys(self.custom_options(), CUSTOM),
        }

    def custom_options(self) -> list[str]:
        return [name for name in ("valid", "families") if getattr(self, name)]

    @functools.cached_property
    def program(self) -> Program:
        codec = EditsCodec(
            self.domain,
            without=frozenset(self.without),
            own_families=self.families,
            valid=self.valid,
        )
        if not (model := self.model):
            return _EditsProgram(algorithm_of(algorithm.Scorer()), {}, 0, [SHAPE], codec)
        codec = dataclasses.replace(codec, start=model.memory, vocabulary=model.vocabulary)
        scorer = algorithm.Scorer(model.network.weights)
        return _EditsProgram(algorithm_of(scorer), model.params, 0, [SHAPE], codec)

    def learner(self) -> "EditsLearner":
        return EditsLearner(self.program)


@dataclasses.dataclass(frozen=True, eq=False)
class _EditsProgram(Program):
    # Its steps are few, so the options that compile soonest suit it.
    learning: compilation.Kind = dataclasses.field(default="inference", kw_only=True)

    @functools.cached_property
    def batch_key(self) -> Any:
        """Codecs with other options encode a session differently."""
        return super().batch_key, id(self.codec)

    def fresh_state(self, layout: Layout) -> algorithm.State:
        return jax.device_put(_zeros(layout), runtime.host_device())

    def learned(self, state: Any, turn: Encoded, prepared: Any = None) -> Any:
        # A turn that is all padding is run, so that warming up compiles.
        is_skipped = turn[1]["kind"] == SKIPPED and turn[1]["taught_candidates"].any()
        return state if is_skipped else super().learned(state, turn)

    def snapshot(self, state: algorithm.State) -> Snapshot:
        """What cannot be rebuilt from the turns, without padding."""
        turns, similarity, priors = map(
            np.asarray, (state.turns, state.similarity, state.examples["priors"])
        )
        used, has_trait = np.flatnonzero(turns), _has_trait(priors, turns)
        return {
            **{name: np.array(getattr(state, name)) for name in ("turns", "evidence", "total")},
            "similarity": similarity[np.ix_(used, used)][np.tri(len(used), dtype=bool)],
            "duals": np.asarray(state.duals)[has_trait],
            **({"means": np.asarray(state.means)[has_trait]} if self.params else {}),
            "check": _check(np.asarray(state.examples["columns"])[has_trait]),
        }

    def restore(self, layout: Layout, turns: Sequence[Encoded], snapshot: Snapshot) -> Any:
        """If the snapshot has other traits than this release lists, the turns are learned again."""
        state, numbers = _zeros(layout), snapshot.get("turns", np.zeros(0, int))
        turns = [turn for turn in turns if turn[1]["kind"] != SKIPPED]
        if len(numbers) != algorithm.SLOTS or snapshot["total"] != len(turns):
            return super().restore(layout, turns, {})
        answers: list[Any] = [turns[number - 1][1] if number else {} for number in numbers.tolist()]
        examples = algorithm.taught_part(padding.stack(answers, layout.template.answer))
        used, has_trait = np.flatnonzero(numbers), _has_trait(examples["priors"], numbers)
        if _check(examples["columns"][has_trait]) != snapshot["check"]:
            return super().restore(layout, turns, {})
        lower = np.zeros((len(used), len(used)), np.float32)
        lower[np.tri(len(used), dtype=bool)] = snapshot["similarity"]
        state.similarity[np.ix_(used, used)] = lower + np.tril(lower, -1).T
        state.duals[has_trait] = snapshot["duals"]
        state.means[has_trait] = snapshot.get("means", examples["priors"][has_trait, 0])
        state.table[examples["columns"], np.arange(algorithm.SLOTS)[:, None]] = state.duals
        stored: dict[str, Any] = {
            name: snapshot[name].reshape(getattr(state, name).shape).copy()
            for name in ("turns", "evidence", "total")
        }
        return jax.device_put(state._replace(examples=examples, **stored), runtime.host_device())


class EditsLearner(NeuralLearner):
    """Its answers may also be `Acted` or `Rejected`."""

    is_conversational = True

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._examples: list[Example] = []

    def learn(self, question: Request, answer: Any) -> None:
        super().learn(question, answer)
        self._examples += [(question, answer)] * (not isinstance(answer, Acted))

    def restore(self, examples: Sequence[Example], snapshot: Snapshot) -> None:
        super().restore(examples, snapshot)
        self._examples = [each for each in examples if not isinstance(each[1], Acted)]

    def copy(self) -> Self:
        twin = super().copy()
        twin._examples = list(self._examples)
        return twin

    def warm_up(self, request: Request, vocabulary: int) -> None:
        """A session's habits decide its sizes, so this allows for four times the usual ones."""
        longest = codecs.longest(self.program.encode([(request, request.state)]).turns, [SHAPE])
        largest = self.padding_for(padding.envelope([longest, self.longest]))["candidates"]
        for times in (2**n for n in range(8) if SHAPE["candidates"] << n <= 4 * largest):
            self.compile_for(request, {name: times * length for name, length in SHAPE.items()})

    def explain(self, request: Request, target: State | None = None) -> Explanation:
        """Of the prediction, or else of `target`."""
        asked, codec = self._ask(request), self._codec
        listing, limit = asked.context.listing, 1 if target is None else _SEARCHED_RESULTS
        results: list[Result] = codec.results(asked.context, request, asked.output[1], limit)
        if not (found := [each for each in results if target is None or each.state == target]):
            return self._unlisted(request, target)
        (state, confidence, edits), weights = found[0], self._state_in(asked.layout)
        inputs, slots = asked.inputs, self._examples_in(weights)
        by_turn = explanations.contrast(listing, edits) * inputs["priors"][:, 1] ** 2
        by_turn = by_turn @ np.asarray(weights.table)[inputs["columns"]]
        by_turn *= np.asarray(
            _kernels(weights, {name: inputs[name] for name in ("features", "feature_weights")})[0]
        )
        exported = codec.domain.exported
        turns = [
            Turn(exported(each[0].state), each[0].utterance, exported(each[1]))
            if each and not isinstance(each[1], Rejected)
            else None
            for each in slots
        ]
        return Explanation(
            exported(state),
            confidence,
            explanations.in_words(listing, edits, codec.tree(state, listing.memory)),
            explanations.word_support(
                listing, edits, np.asarray(weights.examples["features"]), by_turn
            ),
            explanations.turn_support(turns, by_turn),
        )

    def meanings(self) -> dict[str, Meaning]:
        if not self._examples:
            return {}
        state = self._state_in(self._layout)
        said = [each and Said(each[0].utterance) for each in self._examples_in(state)]
        return explanations.meanings(said, np.asarray(state.table), self.context.columns)

    def _examples_in(self, state: algorithm.State) -> list[Example | None]:
        return [self._examples[n - 1] if n else None for n in np.asarray(state.turns).tolist()]

    def _unlisted(self, request: Request, target: State | None) -> Explanation:
        """Teaching the target may bring an edit that gives it."""
        if target is None:
            return Explanation(None, 0.0, None)
        codec, listing = self._codec, self._ask(request).context.listing
        tree = codec.tree(target, listing.memory)
        taught, roles = codec.lesson(listing, request, tree)[:2]
        edit = explanations.in_words(taught, list(roles)[:1], tree) if roles else None
        return Explanation(codec.domain.exported(target), 0.0, edit)


def _zeros(layout: Layout) -> algorithm.State:
    forms = algorithm.forms(shapes_of(layout.template.answer, 1))
    return jax.tree.map(lambda form: np.zeros(form.shape, form.dtype), forms)


def _has_trait(priors: np.ndarray, turns: np.ndarray) -> np.ndarray:
    return (priors[..., 2] > 0) & (turns > 0)[:, None]


def _check(columns: np.ndarray) -> np.ndarray:
    return np.array([zlib.crc32(columns.tobytes())], np.uint32)
