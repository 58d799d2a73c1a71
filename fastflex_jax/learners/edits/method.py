"""The edits learner's settings, and its programs for the engine."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from fastflex_jax.domains.json import states as json_states
from fastflex_jax.domains.json.json_schemas import JsonSchema
from fastflex_jax.engine.programs import Program
from fastflex_jax.errors import InputError, require_names
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.learners.edits import copies, encoding
from fastflex_jax.learners.edits import model as models
from fastflex_jax.learners.edits.candidates import PARTS
from fastflex_jax.learners.edits.codec import OwnFamily
from fastflex_jax.learners.edits.learner import EditsLearner
from fastflex_jax.learners.edits.model import EditsModel
from fastflex_jax.online import selection
from fastflex_jax.online.algorithm import Algorithm
from fastflex_jax.online.settings import CUSTOM, Settings, custom_fields
from fastflex_jax.sessions.codecs import NeuralLearner
from fastflex_jax.sessions.domains import Domain

_CODE = ("valid", "families")
OPTIONS = ("without", "schema", *_CODE)


@dataclasses.dataclass(frozen=True)
class EditsMethod(Method):
    """With no `model` it uses the bundled one, which a saved learner need not copy."""

    parsed_by: Domain
    model: EditsModel | None = None
    without: Sequence[str] = ()
    schema: dict[str, Any] | None = None
    valid: Callable[[Any], object] | None = None
    families: Sequence[OwnFamily] = ()
    is_conversational = is_host_bound = rewinds = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "without", require_names("without", self.without, PARTS))
        if not (self.valid is None or callable(self.valid)):
            raise InputError(f"valid must be a function of a state, not {self.valid!r:.60}")
        if not isinstance(self.families, Sequence) or not all(map(callable, self.families)):
            raise InputError(f"families must be a list of functions, not {self.families!r:.60}")
        if self.schema is not None and self._schema:
            if self.parsed_by.task != json_states.TASK:
                raise InputError("schema is only for the json task")
            object.__setattr__(self, "schema", self._schema.content)

    @property
    def domain(self) -> Domain:
        return self._schema.domain if self._schema else self.parsed_by

    def describe(self) -> dict[str, Any]:
        return {
            "learner": "edits",
            **self.domain.record,
            "model" if self.model else "bundled": self._fingerprint,
            **({"without": list(self.without)} if self.without else {}),
            **({} if self.schema is None else {"schema": self.schema}),
            **dict.fromkeys((n for n in _CODE if getattr(self, n)), CUSTOM),
        }

    def custom_options(self) -> list[str]:
        return [name for name in _CODE if getattr(self, name)]

    @functools.cached_property
    def program(self) -> Program:
        return self._program(self._model.algorithm(), self._model.params, 0)

    def learner(self) -> Any:
        return EditsLearner(self.program, self._model.params_on_host, self.describe())

    @property
    def _model(self) -> EditsModel:
        return self.model or models.bundled()

    @functools.cached_property
    def _schema(self) -> JsonSchema | None:
        return JsonSchema(self.schema) if self.schema is not None else self._model.schema

    @functools.cached_property
    def _fingerprint(self) -> str:
        return self._model.fingerprint()

    def _program(self, algorithm: Algorithm, params: Any, seed: int) -> Program:
        own: Any = {"own_families": self.families, "valid": self.valid, "schema": self._schema}
        codec = self._model.codec(self.domain, without=frozenset(self.without), **own)
        return _EditsProgram(
            algorithm, params, seed, [encoding.shape()], codec, learning="inference"
        )


@dataclasses.dataclass(frozen=True)
class EditsEnsemble(EditsMethod):
    """Algorithm 1, on top of the model's rule."""

    settings: Settings = copies.SETTINGS
    is_conversational = is_host_bound = rewinds = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not selection.runs_on_device(self.settings.rule):
            raise InputError("for JSON, select must be one of the built-in rules")

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "learner": "ensemble", **self.settings.describe()}

    def custom_options(self) -> list[str]:
        return [*super().custom_options(), *custom_fields(self.settings)]

    @functools.cached_property
    def program(self) -> Program:
        algorithm = copies.algorithm(self._model.scorer, self.settings)
        return self._program(algorithm, self._model.params, self.settings.seed)

    def learner(self) -> Any:
        return NeuralLearner(self.program)


@dataclasses.dataclass(frozen=True, eq=False)
class _EditsProgram(Program):
    @functools.cached_property
    def batch_key(self) -> Any:
        """Codecs with other options encode a session differently."""
        return super().batch_key, id(self.codec)
