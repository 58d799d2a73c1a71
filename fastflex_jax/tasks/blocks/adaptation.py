"""Methods, which are learners with their settings, and running them over sessions."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from fastflex_jax.models.encoder_decoder import own_modules
from fastflex_jax.models.meta_model import MetaModel
from fastflex_jax.models.prior import PriorModel
from fastflex_jax.online.engine import Engine, Job
from fastflex_jax.online.learners import OnlineLearner, Prediction
from fastflex_jax.online.programs import Program
from fastflex_jax.online.settings import CUSTOM, Settings, custom_fields
from fastflex_jax.online.streaming import EnsembleProgram
from fastflex_jax.storage import records
from fastflex_jax.tasks.blocks import encoding, pile_edits
from fastflex_jax.tasks.blocks.learners import in_context
from fastflex_jax.tasks.blocks.learners.memory import MemoryLearner
from fastflex_jax.tasks.blocks.learners.neural import BlocksCodec, NeuralLearner
from fastflex_jax.tasks.blocks.learners.outside import OutsideLearner
from fastflex_jax.tasks.blocks.learners.parser import ParserLearner
from fastflex_jax.tasks.blocks.learners.prior import learner as prior
from fastflex_jax.tasks.blocks.learners.prior.candidates import Change
from fastflex_jax.tasks.blocks.model import BlocksModel
from fastflex_jax.tasks.blocks.outcomes import Outcome
from fastflex_jax.tasks.blocks.regimes import Regime
from fastflex_jax.tasks.blocks.world import Guess, Meaning, Request, Session

BASELINES: Mapping[str, Callable[[], "BlocksLearner"]] = {
    "parser": ParserLearner,
    "memory": MemoryLearner,
}


class BlocksLearner(OnlineLearner, Protocol):
    def rank(self, request: Request, limit: int, /) -> list[Guess]: ...

    def meanings(self) -> dict[str, Meaning]: ...


class Method:
    """A kind of learner with its settings."""

    model: Any
    # Whether several of its learners may run at once, on threads.
    is_thread_safe = True

    def describe(self) -> dict[str, Any]:
        """All that decides its predictions, as JSON."""
        raise NotImplementedError

    def learner(self) -> BlocksLearner:
        raise NotImplementedError

    @property
    def program(self) -> Program | None:
        """The same learner as pure functions, if it can run in wide batches."""
        return None

    def custom_options(self) -> list[str]:
        """The options that hold a user's code, which `describe` cannot tell from other code."""
        return []

    def warnings(self, session: Session) -> Iterator[str]:
        """What a user should know about how this learner treats the session."""
        return iter(())


@dataclasses.dataclass(frozen=True)
class EnsembleMethod(Method):
    model: BlocksModel
    regime: Regime
    settings: Settings

    def __post_init__(self) -> None:
        self.regime.check(self.model.params)

    def describe(self) -> dict[str, Any]:
        return {
            "learner": "ensemble",
            "model": self.model.fingerprint(),
            "architecture": self.model.module.architecture.describe(),
            "reuse": self.regime.reuse,
            "adapt": CUSTOM if callable(self.regime.adapt) else self.regime.adapt,
            **self.settings.describe(),
        }

    def learner(self) -> NeuralLearner:
        return NeuralLearner(self.program, self.model, self.regime)

    @functools.cached_property
    def program(self) -> EnsembleProgram:
        task = self.model.task(self.regime.reuse, self.regime.adapt)
        return EnsembleProgram.of(task, self.settings, self._codec())

    def custom_options(self) -> list[str]:
        adapt = ["adapt"] * callable(self.regime.adapt)
        return [*own_modules(self.model.module), *adapt, *custom_fields(self.settings)]

    def warnings(self, session: Session) -> Iterator[str]:
        if beyond := sum(not encoding.can_express(t.state, t.target) for t in session.turns):
            yield (
                f"{session.name}: in {beyond} of its turns a pile grows by more than one block, "
                "which the networks cannot predict; those turns will count as wrong"
            )

    def _codec(self) -> BlocksCodec:
        return BlocksCodec(self.model)


@dataclasses.dataclass(frozen=True)
class PriorMethod(Method):
    model: PriorModel
    parts: prior.Parts = dataclasses.field(default_factory=prior.Parts)

    def __post_init__(self) -> None:
        prior.check_model(self.model)

    def describe(self) -> dict[str, Any]:
        parts = dataclasses.asdict(self.parts)
        return {"learner": "prior", "model": self.model.fingerprint(), "parts": parts}

    def learner(self) -> BlocksLearner:
        return prior.PriorLearner(self.model, self.parts)

    def warnings(self, session: Session) -> Iterator[str]:
        changed = [turn for turn in session.turns if turn.state != turn.target]
        if mixed := sum(not Change.between(turn.state, turn.target) for turn in changed):
            yield (
                f"{session.name}: {mixed} of its turns do more than remove one block, or add one "
                "colour, on some piles; the prior cannot predict or learn from those"
            )


@dataclasses.dataclass(frozen=True)
class MetaMethod(Method):
    model: MetaModel

    def __post_init__(self) -> None:
        in_context.program_of(self.model)

    def describe(self) -> dict[str, Any]:
        return {"learner": "meta", "model": self.model.fingerprint()}

    def learner(self) -> BlocksLearner:
        return in_context.MetaLearner(self.program)

    @property
    def program(self) -> Program:
        return in_context.program_of(self.model)

    def warnings(self, session: Session) -> Iterator[str]:
        labels = (pile_edits.labels_of(turn.state, turn.target) for turn in session.turns)
        if beyond := sum(pile_edits.CLASSES in each for each in labels):
            yield (
                f"{session.name}: in {beyond} of its turns a pile loses over two blocks or gains "
                "over one, which the meta-learner cannot predict; those turns will count as wrong"
            )
        lengths = (len(encoding.split_words(turn.utterance)) for turn in session.turns)
        if long := sum(length > in_context.MAX_WORDS for length in lengths):
            yield (
                f"{session.name}: the meta-learner reads only the first {in_context.MAX_WORDS} "
                f"words of {long} longer utterances"
            )


@dataclasses.dataclass(frozen=True)
class BaselineMethod(Method):
    name: str
    model: None = None

    def describe(self) -> dict[str, Any]:
        return {"learner": self.name}

    def learner(self) -> BlocksLearner:
        return BASELINES[self.name]()


@dataclasses.dataclass(frozen=True)
class OutsideMethod(Method):
    """A user's learner. `source` is a digest of the file that defines it, if that is known."""

    make: Callable[[], Any]
    name: str
    source: str | None = None
    model: None = None
    is_thread_safe = False

    def describe(self) -> dict[str, Any]:
        return {"learner": self.name, "source": self.source}

    def learner(self) -> BlocksLearner:
        return OutsideLearner(self.make())

    def custom_options(self) -> list[str]:
        return [] if self.source else ["learner"]


def adapt(method: Method, sessions: Sequence[Session], engine: Engine) -> list[Outcome]:
    """A fresh learner predicts, and then learns, each turn of each session."""
    return sweep([method], sessions, engine)[0]


def sweep(
    methods: Sequence[Method], sessions: Sequence[Session], engine: Engine
) -> list[list[Outcome]]:
    """`adapt` for several methods as one batch. Those that differ only in rates share programs."""
    return [
        list(map(Outcome.of, sessions, predictions))
        for predictions in run_methods(methods, sessions, engine)
    ]


def run_methods(
    methods: Sequence[Method], sessions: Sequence[Session], engine: Engine
) -> list[list[list[Prediction]]]:
    """The engine's predictions, by method, session and turn."""
    results = iter(engine.run(jobs(methods, sessions, engine.tile_width)))
    return [[next(results) for _ in sessions] for _ in methods]


def jobs(methods: Sequence[Method], sessions: Sequence[Session], width: int | None) -> list[Job]:
    contents = [
        (session.fingerprint(), [(turn.request, turn.target) for turn in session.turns])
        for session in sessions
    ]
    found = []
    for method in methods:
        prefix = records.digest([method.describe(), width], sort_keys=True)
        for session, examples in contents:
            key = None if method.custom_options() else f"{prefix}-{session}"
            found.append(Job(key, examples, method.learner, method.program, method.is_thread_safe))
    return found
