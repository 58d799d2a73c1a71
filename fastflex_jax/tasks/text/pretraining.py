"""The offline phase of the text task, on a user's own session files."""

import dataclasses
import functools
import hashlib
import itertools
import os
import random
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from fastflex_jax.errors import DataWarning, InputError, require_choice, require_range
from fastflex_jax.models import editor, meta_model, pointer
from fastflex_jax.models.encoder_decoder import Architecture, Params
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays
from fastflex_jax.sessions import discovery
from fastflex_jax.sessions.domains import Domain, SessionFile
from fastflex_jax.sessions.outcomes import Outcome
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.storage import files, paths
from fastflex_jax.tasks.text import batches, splits, texts
from fastflex_jax.tasks.text.batches import Batches
from fastflex_jax.tasks.text.encoding import EncodedRequest
from fastflex_jax.tasks.text.model import Network, TextModel
from fastflex_jax.tasks.text.splits import Sessions
from fastflex_jax.tasks.text.vocabulary import MAX_ENTRIES, Vocabulary
from fastflex_jax.training import loop
from fastflex_jax.training.optimizers import Optimizer
from fastflex_jax.training.steps import Total

MAX_ROWS = 5_000_000
# The vocabulary and the shapes are counted in samples of this many rows.
_COUNTED_ROWS, _MEASURED_ROWS = 100_000, 20_000
# The default steps read about this many words and tokens, or pass over the data this often.
_BUDGET, _MOST_EPOCHS, _FEWEST_STEPS = 16_000_000, 60, 600
_VALIDATIONS, _PATIENCE = 20, 6
_WINDOW, _CELLS_IN_A_WINDOW = 64, 1024
# The meta-learner also trains on lone rows, in one step of this many, so the ensemble can use it.
_STEPS_IN_A_ROUND = 3


@dataclasses.dataclass(frozen=True)
class TextOptions:
    """The flags of `fastflex pretrain --task text`. Those that are None follow from the data."""

    data: Any = None
    validation: Any = None
    tokens: str | None = None
    arch: str = "attn2attn"
    width: int = 64
    lstm_layers: int = 1
    conv_layers: int = 3
    dropout: float = 0.1
    steps: int | None = None
    validate_every: int | None = None
    batch_size: int = 64
    learning_rate: float = 5e-3
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.data:
            raise InputError("the text task needs --data, a session file or a folder of them")
        if self.tokens is not None:
            require_choice("tokens", self.tokens, texts.TOKENS)
        require_range("batch_size", self.batch_size, 1, 2**16)
        # These refuse bad values before the data is read.
        steps, every = (1 if n is None else n for n in (self.steps, self.validate_every))
        loop.Schedule(steps, every, self.seed)
        self.architecture()
        self.optimizer()

    def architecture(self) -> Architecture:
        name = TextOptions.arch if self.arch == meta_model.KIND else self.arch
        return Architecture(name, self.width, self.lstm_layers, self.conv_layers, self.dropout)

    def optimizer(self) -> Optimizer:
        return Optimizer("muon", self.learning_rate, weight_decay=0.1, warmup=0.03)


class TextTraining:
    """Making one reads the data, and holds some of it out."""

    def __init__(self, **given: Any) -> None:
        if unknown := given.keys() - {field.name for field in dataclasses.fields(TextOptions)}:
            raise InputError(f"the text task has no option {min(unknown)!r}")
        self.options = options = TextOptions(**given)
        self.inputs: list[Path] = []
        self._digest = hashlib.sha256()
        tokens = options.tokens or _likely_tokens(options.data)
        self.domain = texts.domain(tokens)
        read = (self._read(each, self.domain) for each in (options.data, options.validation))
        self._splits = splits.hold_out(next(read), next(read), options.seed)
        turns = list(itertools.chain(*self._splits.train))
        sample = random.Random(options.seed).sample(turns, min(len(turns), _COUNTED_ROWS))
        self._untrained = self._model_for(sample, tokens)
        steps = options.steps or self._default_steps(len(turns))
        every = options.validate_every or -(-steps // _VALIDATIONS)
        self.schedule = loop.Schedule(steps, every, options.seed)
        held_out = "Whole speakers" if self._splits.by_speaker else "Rows"
        self.held_out_note = f"{held_out} were held out, and the test learns nothing online."
        if self._untrained.window:
            self.held_out_note += " Validation is harder: half of its speakers get invented words."

    def describe_run(self) -> dict[str, Any]:
        fixed = {"steps": self.schedule.steps, "validate_every": self.schedule.validate_every}
        options = {k: v for k, v in vars(self.options).items() if k not in ("data", "validation")}
        rows = [sum(map(len, split)) for split in self._splits[:3]]
        return {
            **options | fixed,
            **self.domain.record,
            "data": self._digest.hexdigest()[:16],
            "rows": dict(zip(("train", "validation", "test"), rows, strict=True)),
        }

    def model(self, params: Params) -> TextModel:
        return dataclasses.replace(self._untrained, params=params)

    def train(self, checkpoints: Path, hooks: loop.Hooks = loop.NO_HOOKS) -> loop.Trained:
        """A run whose steps were not given stops early."""
        size, seed = self.options.batch_size, self.options.seed
        data = (Batches(self._untrained, split, size, seed) for split in self._splits[:2])
        problem = _Problem(self._untrained.network, *data)
        optimizer = self.options.optimizer().build(self.schedule.steps)
        patience = None if self.options.steps else _PATIENCE
        return loop.train(problem, optimizer, self.schedule, checkpoints, hooks, None, patience)

    def test(self, model: TextModel) -> list[Outcome]:
        turns = tuple(itertools.chain(*self._splits.test))
        return [Outcome(Session("test", turns), tuple(predict_offline(model, turns)))]

    def _read(self, named: Any, domain: Domain) -> Sessions:
        if not named:
            return []
        sessions = discovery.read_files(domain, found := _files(named, domain), max_turns=MAX_ROWS)
        if (rows := sum(len(session.turns) for session in sessions)) > MAX_ROWS:
            raise InputError(f"{named} has {rows:,} rows, over the limit of {MAX_ROWS:,}")
        self.inputs += [file.path for file in found]
        for session in sessions:
            self._digest.update(session.fingerprint().encode())
        self._digest.update(b"|")
        return [session.turns for session in sessions]

    def _model_for(self, sample: Sequence[Turn], tokens: str) -> TextModel:
        vocabulary, measured = Vocabulary.of(sample, tokens), sample[:_MEASURED_ROWS]
        if len(vocabulary.entries) == MAX_ENTRIES:
            beyond = sum(
                bool(EncodedRequest(vocabulary, t.request).untaught(t.target)) for t in measured
            )
            files.warn(
                f"a model can write only {MAX_ENTRIES:,} tokens that neither the state nor the "
                f"utterance gives, and {beyond / len(measured):.1%} of these targets need others"
            )
        lengths, window = batches.usual_lengths(vocabulary, measured), 0
        if self.options.arch == meta_model.KIND:
            longest = max(map(len, self._splits.train))
            window = min(_WINDOW, longest, max(_CELLS_IN_A_WINDOW // lengths[-2:][0][1], 8))
        return TextModel(self.options.architecture(), vocabulary, lengths, window, {})

    def _default_steps(self, rows: int) -> int:
        words, cells, pieces, target = self._untrained.lengths[-2:][0]
        cost = (words + cells + target + pieces / 4) * (1.5 if self._untrained.window else 1)
        size = self.options.batch_size
        passes = max(_MOST_EPOCHS * rows // size, _FEWEST_STEPS)
        return max(min(passes, int(_BUDGET / cost / size)), 1)


def _files(named: Any, domain: Domain) -> list[SessionFile]:
    places = [named] if isinstance(named, str | os.PathLike) else named
    return discovery.session_files(domain, map(paths.locate, places))


def _likely_tokens(data: Any) -> str:
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # It is read again.
        found = _files(data, domain := texts.domain())
        sessions = discovery.read_files(domain, found, "all", MAX_ROWS)
    states = [
        text for each in sessions for turn in each.turns for text in (turn.state, turn.target)
    ]
    tokens = "words" if 2 * sum(" " in text for text in states) > len(states) else "characters"
    files.warn(f"--tokens was not given, so states are split into {tokens}")
    return tokens


def predict_offline(model: TextModel, turns: Sequence[Turn]) -> Iterator[str | None]:
    """What the model makes of each turn without adapting."""
    params = jax.device_put(model.params)
    for turn in turns:
        inputs = (encoded := EncodedRequest(model.vocabulary, turn.request)).inputs()
        shape = padding.doubled_to_fit(model.shapes[-1], padding.shape_of(inputs, model.shapes[-1]))
        padded = padding.stack([inputs], padding.template([inputs], shape))
        outputs = _search(model.network, params, {name: rows[0] for name, rows in padded.items()})
        yield encoded.text(np.asarray(outputs[1])[0].tolist())


_search = jax.jit(Network.search, static_argnums=0)


class _Problem:
    def __init__(self, network: Network, train: Batches, validation: Batches) -> None:
        self._network, self._train = network, train
        self.validation_batches = functools.cache(lambda: list(validation.held_out()))

    def initial_params(self, key: PRNGKeyArray) -> Params:
        return self._network.initial_params(key)

    def loss(self, params: Params, batch: Arrays, key: PRNGKeyArray) -> Total:
        return self.score(params, batch, key)[1]

    def score(
        self, params: Params, batch: Arrays, key: PRNGKeyArray | None = None
    ) -> tuple[Total, Total]:
        """A turn is right if the likeliest source gives each token, after the true ones."""
        scores = self._network.scores(params, batch, key)
        entries = self._network.module.sizes.entries
        tokens = editor.source_tokens(batch, entries, entries).reshape(len(scores), -1)
        target = jnp.asarray(batch["target"]).reshape(len(scores), -1)
        chosen = jnp.take_along_axis(tokens, scores.argmax(-1), -1)
        real = target[:, 0] > 0
        right = (((chosen == target) & (target != pointer.OTHER)) | (target == 0)).all(-1) & real
        losses, count = pointer.token_loss(scores, tokens, target), real.sum()
        return Total(right.sum(), count), Total(losses.sum(), count.clip(1))

    def training_batch(self, step: int) -> Arrays:
        if not self._network.reading:
            return self._train.rows(step)
        rounds, place = divmod(step, _STEPS_IN_A_ROUND)
        return self._train.sessions(step) if place else self._train.rows(rounds)
