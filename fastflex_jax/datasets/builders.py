"""TFDS builders for all the public data, and for generated data. They need no TensorFlow.

    builder = Shrdlurn()
    builder.download_and_prepare()
    sessions = to_sessions(builder.as_data_source("validation"))

TFDS shuffles examples, so a session is one example, and every example carries its `index`.
States of the blocks world are JSON text, such as `[[3, 1], [], [0]]`.
"""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from fastflex_jax.datasets import sources
from fastflex_jax.domains.blocks import corpus, readers
from fastflex_jax.domains.json import states as json_states
from fastflex_jax.domains.text import texts
from fastflex_jax.regset import examples as regset
from fastflex_jax.regset import generation
from fastflex_jax.regset import readers as regset_readers
from fastflex_jax.regset.generation import Generation, HardFilter
from fastflex_jax.sessions import discovery, splits
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.storage.paths import locate

__all__ = [
    "Alchemy",
    "BlocksOffline",
    "Generation",
    "HardFilter",
    "Regset",
    "RegsetGenerated",
    "Scene",
    "Shrdlurn",
    "Strings",
    "Tangrams",
    "WordRecovery",
    "Woz",
    "to_examples",
    "to_sessions",
]

_Examples = Iterator[tuple[int, dict[str, Any]]]
_DOMAINS = {each.task: each for each in (readers.BLOCKS, texts.domain(), json_states.JSON)}
_PAPER = "https://arxiv.org/abs/1809.06194"


class _Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, *, file_format: str = "array_record", **options: Any) -> None:
        super().__init__(file_format=file_format, **options)

    def download_and_prepare(self, *, download_config: Any = None, **options: Any) -> None:
        # By default TFDS asks its own bucket for a prepared copy, which it cannot have.
        config = download_config or tfds.download.DownloadConfig(try_download_gcs=False)
        super().download_and_prepare(download_config=config, **options)

    def _describe(self, features: Mapping[str, Any], homepage: str) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description=type(self).__doc__,
            features=tfds.features.FeaturesDict({"index": np.int32, **features}),
            homepage=homepage,
        )


class BlocksOffline(_Builder):
    """The generated offline corpus: 42,000, 4,000 and 4,000 turns of the paper's grammar."""

    def _info(self) -> tfds.core.DatasetInfo:
        return self._describe(_turn_features(), _PAPER)

    def _split_generators(self, dl_manager: Any) -> dict[str, _Examples]:
        return {split: self._generate_examples(split) for split in corpus.SPLITS}

    def _generate_examples(self, split: str) -> _Examples:
        for index, turn in enumerate(corpus.Corpus().split(split)):
            yield index, {"index": index, **_turn_fields(turn)}


class _SessionsBuilder(_Builder, skip_registration=True):  # type: ignore[call-arg]
    def __init__(self, *, folder: Path | None = None, **options: Any) -> None:
        """`folder` holds the files. Without it they are downloaded."""
        super().__init__(**options)
        self._folder = folder

    def _describe_sessions(self, homepage: str, **more: Any) -> tfds.core.DatasetInfo:
        turns = tfds.features.Sequence({**_turn_features(), "live_rank": np.int32})
        return self._describe({"name": tfds.features.Text(), "turns": turns, **more}, homepage)

    def _generate_examples(self, sessions: Sequence[Session], **more: Any) -> _Examples:
        for index, session in enumerate(sessions):
            ranks = session.live_ranks or (-1,) * len(session.turns)
            turns = [
                {**_turn_fields(turn), "live_rank": rank}
                for turn, rank in zip(session.turns, ranks, strict=True)
            ]
            yield index, {"index": index, "name": session.name, "turns": turns, **more}


class WordRecovery(_SessionsBuilder):
    """The 35 sessions with corrupted words of Leonandya, Bruni, Hupkes and Kruszewski."""

    def _info(self) -> tfds.core.DatasetInfo:
        return self._describe_sessions(_PAPER)

    def _split_generators(self, dl_manager: Any) -> dict[str, _Examples]:
        folder = self._folder or sources.fetch("word_recovery")
        return {"test": self._generate_examples(readers.read_sessions([locate(folder)]))}


class Shrdlurn(_SessionsBuilder):
    """The games of 99 people, collected by Wang, Liang and Manning (ACL 2016)."""

    def _info(self) -> tfds.core.DatasetInfo:
        return self._describe_sessions("https://github.com/dgaddy/environment-learning")

    def _split_generators(self, dl_manager: Any) -> dict[str, _Examples]:
        folder = self._folder or sources.fetch("shrdlurn")
        return {
            split: self._generate_examples(readers.read_sessions([locate(folder)], split))
            for split in ("validation", "test")
        }


class Strings(_SessionsBuilder):
    """38 people describe edits to words. Collected by Andreas, Klein and Levine (NAACL 2018)."""

    def _info(self) -> tfds.core.DatasetInfo:
        homepage = "https://github.com/jacobandreas/l3"
        return self._describe_sessions(homepage, task=tfds.features.Text())

    def _split_generators(self, dl_manager: Any) -> dict[str, _Examples]:
        folder = locate(self._folder or sources.fetch("strings"))
        return {
            split: self._generate_examples(
                discovery.read_sessions(texts.domain(), [folder], split), task=texts.TASK
            )
            for split in ("validation", "test")
        }


class _ConversationsBuilder(_SessionsBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Each conversation is an example."""

    def _info(self) -> tfds.core.DatasetInfo:
        homepage = f"https://github.com/{sources.SOURCES[self.name].repository}"
        return self._describe_sessions(homepage, task=tfds.features.Text())

    def _split_generators(self, dl_manager: Any) -> dict[str, _Examples]:
        folder = locate(self._folder or sources.fetch(self.name))
        return {
            split: self._generate_examples(
                splits.by_conversation(discovery.read_sessions(json_states.JSON, [folder], split)),
                task=json_states.TASK,
            )
            for split in ("train", "validation", "test")
        }


class Alchemy(_ConversationsBuilder):
    """People describe pouring and mixing. Collected by Long, Pasupat and Liang (ACL 2016)."""


class Scene(_ConversationsBuilder):
    """People describe figures on a stage. Collected by Long, Pasupat and Liang (ACL 2016)."""


class Tangrams(_ConversationsBuilder):
    """People reorder shapes. Collected by Long, Pasupat and Liang (ACL 2016)."""


class Woz(_ConversationsBuilder):
    """People ask for a restaurant. Collected by Wen and others, and Mrkšić and others (2017)."""


class _RowsBuilder(_Builder, skip_registration=True):  # type: ignore[call-arg]
    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "regex": tfds.features.Text(),
            "string": tfds.features.Text(),
            "answer": np.bool_,
        }
        return self._describe(features, "https://github.com/allenai/RegSet")

    def _generate_examples(self, rows: Sequence[regset.Example]) -> _Examples:
        for index, row in enumerate(rows):
            yield index, {"index": index, **row._asdict()}


class Regset(_RowsBuilder):
    """The published sets of Finlayson, Richardson, Sabharwal and Clark (EMNLP 2022)."""

    BUILDER_CONFIGS: ClassVar = [tfds.core.BuilderConfig(n) for n in (*generation.SETS, "both")]

    def __init__(self, *, folder: Path | None = None, **options: Any) -> None:
        """`folder` holds the files of the set that `config` names, or else they are fetched."""
        super().__init__(**options)
        self._folder = folder

    def _split_generators(self, dl_manager: Any) -> dict[str, _Examples]:
        name = f"regset_{self.builder_config.name}"
        paths = map(
            locate(self._folder or sources.fetch(name)).joinpath,
            sources.SOURCES[name].first_files,
        )
        return {p.stem: self._generate_examples(regset_readers.read_examples(p)) for p in paths}


class RegsetGenerated(_RowsBuilder):
    """Generated RegSet data, in splits such as explore_train and hard_test."""

    def __init__(self, *, plan: Generation | None = None, **options: Any) -> None:
        """Each `plan` is kept in a folder of its own."""
        self._plan = plan or Generation()
        name = regset.digest([dataclasses.asdict(self._plan)])
        super().__init__(config=tfds.core.BuilderConfig(f"plan_{name}"), **options)

    def _split_generators(self, dl_manager: Any) -> dict[str, _Examples]:
        return {
            f"{name}_{split}": self._generate_examples(rows)
            for name, parts in generation.generate(self._plan).items()
            for split, rows in parts.items()
        }


def to_examples(examples: Iterable[Mapping[str, Any]]) -> list[regset.Example]:
    """The rows of a `Regset` or `RegsetGenerated` split, in their first order."""
    return [
        regset.Example(row["regex"].decode(), row["string"].decode(), bool(row["answer"]))
        for row in sorted(examples, key=lambda row: row["index"])
    ]


def to_sessions(examples: Iterable[Mapping[str, Any]]) -> list[Session]:
    """The sessions of a split, in their first order. Conversations come back as one session."""
    sessions, task = [], "blocks"
    for example in sorted(examples, key=lambda example: example["index"]):
        columns, task = example["turns"], example.get("task", b"blocks").decode()
        fields = ([text.decode() for text in columns[field]] for field in Turn._fields)
        ranks = tuple(map(int, columns["live_rank"]))
        turns = tuple(map(_DOMAINS[task].parse_turn, *fields))
        sessions.append(
            Session(example["name"].decode(), turns, ranks if max(ranks) >= 0 else None)
        )
    return (
        [splits.joined(sessions[0].name.split()[0], sessions)]
        if task == json_states.TASK
        else sessions
    )


def _turn_features() -> dict[str, Any]:
    return {field: tfds.features.Text() for field in Turn._fields}


def _turn_fields(turn: Turn) -> dict[str, str]:
    return {n: v if isinstance(v, str) else json.dumps(v) for n, v in turn._asdict().items()}
