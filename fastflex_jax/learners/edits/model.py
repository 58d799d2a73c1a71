"""A model of the edits learner, and its folder."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Array, Float

from fastflex_jax.domains.json import states as json_states
from fastflex_jax.domains.json.json_schemas import JsonSchema
from fastflex_jax.domains.text import texts
from fastflex_jax.engine.codecs import Encoded
from fastflex_jax.engine.user_tasks import Task
from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.learners.edits import copies, likelihood, stored, version_1
from fastflex_jax.learners.edits.codec import EditsCodec
from fastflex_jax.learners.edits.encoding import Vocabulary
from fastflex_jax.learners.edits.memory import Memory
from fastflex_jax.learners.edits.scorer import Network, Scorer
from fastflex_jax.learners.edits.semantics import Semantics
from fastflex_jax.learners.edits.view import Trait
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.online.algorithm import Algorithm, Fields, algorithm_of
from fastflex_jax.sessions import training_data
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session
from fastflex_jax.system import runtime

KIND, FORMAT_VERSION = "edits", 2


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class EditsModel(folders.Stored):
    """
    Attributes:
      states: "json" or "text". The bundled model has None, and takes either.
      words, traits: those that the network has weights for, from row 2 and from row 1.
      memory: what a user's rows showed of their domain, such as its values and its kinds of edit.
      schema: the JSON Schema that it was trained under, which its learners keep to.
      encoder: the name or the folder of its frozen sentence encoder, if it has one.
      original: for a model of version 1, what it was read from, which is what it is saved as.
    """

    states: str | None
    tokens: str | None
    words: tuple[str, ...]
    traits: tuple[Trait, ...]
    memory: Memory
    width: int
    params: Params
    schema: JsonSchema | None = None
    encoder: str | None = None
    original: version_1.Original | None = None

    def __post_init__(self) -> None:
        require_choice("task", self.states or texts.TASK, (json_states.TASK, texts.TASK))
        require_range("width", self.width, 0, 4096)
        if not isinstance(self.encoder, str | None):
            raise InputError(f"encoder must be a name or a folder, not {self.encoder!r:.60}")

    @classmethod
    def load(cls, folder: Path) -> Self:
        with folders.reading_config(folder, KIND) as config:
            is_first = config["format_version"] == 1
            try:
                records = version_1.RECORDS if is_first else stored.RECORDS
                memory, traits = (
                    stored.from_json(config[n], records) for n in ("memory", "traits")
                )
            except (AttributeError, ValueError) as error:
                raise InputError(f"the memory is damaged: {error}") from None
            schema = JsonSchema(config["schema"]) if "schema" in config else None
            words = folders.distinct_words(config["words"])
            empty = cls(
                config["task"],
                config["tokens"],
                words,
                traits,
                memory,
                config["width"],
                {},
                schema,
                config.get("encoder"),
            )
        if is_first:
            return dataclasses.replace(
                empty, **version_1.migrated(folder, config, empty, bundled())
            )
        params = folders.checked_weights(folder, config, empty.scorer.initial_params)
        return dataclasses.replace(empty, params=params)

    def describe(self) -> dict[str, Any]:
        if self._is_as_read:
            return self.original.config  # type: ignore[union-attr]
        described = folders.describe(KIND, self.stored_weights(), **self._settings)
        return described | {"format_version": FORMAT_VERSION}

    def fingerprint(self) -> str:
        """It is the same wherever the encoder is kept."""
        return folders.fingerprint(
            {**self.describe(), **({"encoder": True} if self.encoder else {})}
        )

    def stored_weights(self) -> Params:
        return self.original.weights if self._is_as_read else super().stored_weights()  # type: ignore[union-attr]

    def for_task(self, task: str | None) -> Self:
        """The bundled model takes either kind of state. A user's model stays as it is."""
        if self.states or task not in (json_states.TASK, texts.TASK):
            return self
        return dataclasses.replace(self, states=task)

    def with_tokens(self, tokens: str) -> Self:
        if self.tokens not in (None, tokens) or self.states == json_states.TASK:
            raise InputError(f"this model's states are {self.tokens or self.states}, not {tokens}")
        return self if self.tokens else dataclasses.replace(self, states=texts.TASK, tokens=tokens)

    def with_encoder(self, place: Any) -> Self:
        """Its sentence encoder comes from this folder, or by this name from the hub."""
        if not (self.encoder and isinstance(place, str | Path)):
            raise InputError(
                "encoder is the folder of the sentence encoder, for a model that has one"
            )
        is_folder = isinstance(place, Path) or Path(place).is_dir()
        return dataclasses.replace(self, encoder=str(Path(place).resolve() if is_folder else place))

    def with_schema(self, schema: Any) -> Self:
        if self.states == texts.TASK:
            raise InputError("schema is only for the json task")
        return dataclasses.replace(self, states=json_states.TASK, schema=JsonSchema(schema))

    def encode(self, session: Session) -> Encoded:
        """Its inputs and answers, with a first axis of turns."""
        is_text = any(isinstance(turn.state, str) for turn in session.turns[:1])
        domain = self.for_task(texts.TASK if is_text else None).domain
        return self.codec(domain).stacked_examples(training_data.parsed(domain, session).examples())

    def algorithm(self) -> Algorithm:
        """Its state holds the remembered turns, and it takes no gradient steps."""
        return algorithm_of(self.scorer)

    def session_loss(
        self, params: Params, inputs: Fields, answers: Fields
    ) -> Float[Array, " turns"]:
        """Each turn's loss given the turns before it, in one causal pass."""
        turns = jax.tree.map(jax.numpy.asarray, {**inputs, **answers})
        return likelihood.loss(self.scorer.log_chances(params, turns)[:, -1], turns["kind"])

    def task(self) -> Task:
        """For Algorithm 1, whose copies learn a weight for each pair of a word and a trait."""
        return copies.task(self.scorer, self.params)

    def codec(self, domain: Domain, **options: Any) -> EditsCodec:
        own: Any = {"schema": self.schema, "semantics": self.encoder and Semantics(self.encoder)}
        return EditsCodec(domain, self.vocabulary, self.memory, **own | options)

    @property
    def domain(self) -> Domain:
        if self.states == texts.TASK:
            return texts.domain(self.tokens)
        return self.schema.domain if self.schema else json_states.JSON

    @property
    def scorer(self) -> Scorer:
        return Scorer(
            Network(2 + len(self.words), 1 + len(self.traits), self.width), bool(self.encoder)
        )

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        words = {word: row for row, word in enumerate(self.words, start=2)}
        return Vocabulary(words, {trait: row for row, trait in enumerate(self.traits, start=1)})

    @functools.cached_property
    def params_on_host(self) -> Params:
        """On the CPU device, where one user's turn belongs."""
        return jax.device_put(self.params, runtime.host_device())

    @property
    def _is_as_read(self) -> bool:
        if not self.original or self.original.config["tokens"] != self.tokens or self.schema:
            return False
        migrated = self.original.migrated
        return migrated.keys() == self.params.keys() and all(
            np.array_equal(weight, migrated[path]) for path, weight in self.params.items()
        )

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        plain = {
            "task": self.states,
            "tokens": self.tokens,
            "width": self.width,
            "words": self.words,
        }
        plain |= {"encoder": self.encoder} if self.encoder else {}
        plain |= {} if self.schema is None else {"schema": self.schema.content}
        return {
            **plain,
            "traits": stored.to_json(self.traits),
            "memory": stored.to_json(self.memory),
        }


@functools.cache
def bundled() -> EditsModel:
    return EditsModel.load(folders.BUNDLED / KIND)
