"""The published data sets: where they are, how they are checked, and where they are kept.

They are other people's work, mostly with no licence to redistribute. We hold only digests.
"""

import dataclasses
import functools
import hashlib
import json
import os
import shutil
import urllib.parse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import filelock

from fastflex_jax.domains.blocks import readers
from fastflex_jax.domains.blocks.readers import shrdlurn
from fastflex_jax.domains.json import forms, published
from fastflex_jax.domains.text import string_edits, texts
from fastflex_jax.errors import FastflexError, InputError, require_choice
from fastflex_jax.regset.examples import SPLITS
from fastflex_jax.sessions import discovery
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.storage import files
from fastflex_jax.storage.cache import cache_folder

_HOST = "https://raw.githubusercontent.com"
_AUTHORS = ("rezkaaufar/fast-and-flexible", "96a4fbc1f8be9efc7f112312d5d3d36717ab625a")
_SCONE = ("lil-lab/scone", "333cb2df91aa34ee527abc185198da3292406fe4")
_WOZ = ("nmrksic/neural-belief-tracker", "63b5933d867fd9dacc2bfadcc5f6be3a3ef8ee77")


def _sessions(folder: Path, domain: Domain = readers.BLOCKS) -> object:
    sessions = discovery.read_sessions(domain, [folder])
    return [(session.name, session.turns, session.live_ranks) for session in sessions]


@dataclasses.dataclass(frozen=True)
class Source:
    """A folder of a GitHub repository at one commit.

    Attributes:
      local_path: the folder's place in the cache, or in a folder of the same layout.
      first_files: the files to fetch first.
      other_files: the remaining files, given a folder that holds the first.
      digest: what `content_digest` gives.
      read: the content of a folder, in a form that a copy under other file names shares.
    """

    repository: str
    commit: str
    path: str
    local_path: str
    first_files: tuple[str, ...]
    other_files: Callable[[Path], list[str]]
    digest: str
    read: Callable[[Path], object] = _sessions

    def content_digest(self, folder: Path) -> str:
        return hashlib.sha256(json.dumps(self.read(folder)).encode()).hexdigest()


def _regset(name: str, splits: tuple[str, ...], digest: str) -> Source:
    names = tuple(f"{split}.jsonl" for split in splits)
    return Source(
        "allenai/RegSet",
        "163e0f9531d627b76a0bdcef487164627b3f88c6",
        path=f"data/{name}",
        local_path=f"regset/{name}",
        first_files=names,
        other_files=lambda _: [],
        digest=digest,
        read=lambda folder: [files.read_text(folder / name) for name in names],
    )


def _conversations(
    repository: str, commit: str, name: str, splits: Mapping[str, str], digest: str
) -> Source:
    names = tuple(splits.values())
    return Source(
        repository,
        commit,
        path=f"data/{name}",
        local_path=name,
        first_files=names,
        other_files=lambda _: [],
        digest=digest,
        read=lambda folder: [files.read_json(folder / each) for each in names],
    )


def _forms(
    repository: str, commit: str, path: str, name: str, splits: Mapping[str, Any], digest: str
) -> Source:
    names = tuple(file for split in splits.values() for file in split)

    def read(folder: Path) -> list[str]:
        return [hashlib.sha256(forms.content(folder / each)).hexdigest() for each in names]

    return Source(repository, commit, path, name, names, lambda _: [], digest, read)


def _speaker_logs(folder: Path) -> list[str]:
    return [log.relative_to(folder).as_posix() for log in shrdlurn.speaker_logs(folder)]


SOURCES = {
    "shrdlurn": Source(
        "dgaddy/environment-learning",
        "ac1e7cb62ae94c76f545bf942f0c8febce43891f",
        path="shrdlurn",
        local_path="shrdlurn",
        first_files=(shrdlurn.SPEAKER_LIST,),
        other_files=_speaker_logs,
        digest="487a482996765153c2b04bd1403475df115fba7bf7eb1c570903bcd0a6abc13d",
    ),
    "word_recovery": Source(
        *_AUTHORS,
        path="dataset/word-recovery",
        local_path="blocks/word-recovery",
        first_files=("out.txt",),
        other_files=lambda folder: shrdlurn.listed_names(folder / "out.txt"),
        digest="d186ac0dc78d57305cce564e322331c3be486fc667e8940ee07794b09de36024",
    ),
    "offline": Source(
        *_AUTHORS,
        path="dataset/offline-dataset",
        local_path="blocks/offline-dataset",
        first_files=("valid.txt", "test.txt"),
        other_files=lambda _: [],
        digest="c53c1e60e3b1ee6c33bd7febfcefb8ff222f6ca97e5d11788d73902cde2b7008",
    ),
    "strings": Source(
        "jacobandreas/l3",
        "e1748ef42f37d3eff090223e413465440b2daa12",
        path="data/re2/turk",
        local_path="strings",
        first_files=(string_edits.FILE,),
        other_files=lambda _: [],
        digest="a5784786200082fd150504fdb47201763971ddf9504698b48839facaf8a1f29c",
        read=functools.partial(_sessions, domain=texts.domain()),
    ),
    "alchemy": _conversations(
        *_SCONE,
        "alchemy",
        published.SCONE_FILES,
        "69d78253fc9c4f657754671a3b43881c468a82e38a5206e53a0888a4c6f7eef7",
    ),
    "scene": _conversations(
        *_SCONE,
        "scene",
        published.SCONE_FILES,
        "c00a6c5ea3f946949e4c2a667cd5a93e0919622ea4a7a4dd6625b2cd95d2f99b",
    ),
    "tangrams": _conversations(
        *_SCONE,
        "tangrams",
        published.SCONE_FILES,
        "9c6df96b97011535431d22b94b9fef682f79e52a41703c49e9bd8e92b10ad8b3",
    ),
    "woz": _conversations(
        *_WOZ,
        "woz",
        published.WOZ_FILES,
        "4fd38e1386db2acf2d0d2f919f2e59b490915eedfba553f6abd7a3e69d043b7e",
    ),
    "sgd": _forms(
        "google-research-datasets/dstc8-schema-guided-dialogue",
        "e852981ae34990f4358979625854259302feaa78",
        "",
        "sgd",
        forms.SGD_FILES,
        "e900bc0452bee32152739d6b2c65382836e93c318c37d7e8a1ec193fdc83cd35",
    ),
    "slurp": _forms(
        "pswietojanski/slurp",
        "8eb16545762be97ace75334109d73824217311f1",
        "dataset/slurp",
        "slurp",
        forms.SLURP_FILES,
        "3acb6ed01c5413c3b72ce45d5e6fb0a3e9e7d716f576a9eb22ef7aee2cd7c013",
    ),
    "miniscan": Source(
        "brendenlake/MLC",
        "34837ccb06c855bb29558ad99bb1cef70debd559",
        path="data_human/few_shot/val_gold",
        local_path="miniscan",
        first_files=("mini_scan.txt",),
        other_files=lambda _: [],
        digest="97dfe0e77609e49cbe78e1666af2f27fec55d70179114ea081751418a61badce",
        read=lambda folder: files.read_text(folder / "mini_scan.txt"),
    ),
    "regset_explore": _regset(
        "explore", SPLITS, "d03d24ac0305b055bdbeb35b184c736f42b158dd6e7dbcd21cecc85235987723"
    ),
    "regset_hard": _regset(
        "hard", SPLITS, "b4aedfece00c7b8ef96b56181184afab839914d77dc09c3a3db393b78854e061"
    ),
    "regset_both": _regset(
        "both", SPLITS[:2], "ad9293bae044caf185d089f752b947db33c0d43864cfeb687cf3837c75892ed4"
    ),
}


def fetch(name: str) -> Path:
    """The checked folder of a data set, downloaded unless it is already in the cache.

    `$FASTFLEX_MIRROR` names a server to use in place of GitHub's, with the same paths.
    """
    require_choice("dataset", name, SOURCES)
    source = SOURCES[name]
    folder = cache_folder() / "datasets" / source.local_path
    if not _holds_files(name, folder):
        try:
            _download(name, folder)
            return folder
        except OSError as error:
            raise FastflexError(
                f"cannot download {name}: {error}. The same command goes on from the files that "
                f"have arrived. Or put the files of https://github.com/{source.repository}/tree/"
                f"{source.commit}/{source.path} in {folder}"
            ) from None
    _check(source, folder, f"{folder} (delete it to download it again)")
    return folder


def _holds_files(name: str, folder: Path) -> bool:
    """Release 0.3.0 downloaded only two of Alchemy's files."""
    held = {file.name for file in folder.iterdir()} if folder.is_dir() else set()
    return bool(held) and not held < set(SOURCES[name].first_files)


def _check(source: Source, folder: Path, subject: str) -> None:
    try:
        if source.content_digest(folder) != source.digest:
            raise InputError("its checksum differs")
    except InputError as error:
        raise InputError(f"{subject} is not the published data: {error}") from None


def _download(name: str, folder: Path) -> None:
    """One process downloads, and the others wait for it. `folder` appears only once checked."""
    from fastflex_jax.storage import downloads

    source, host = SOURCES[name], os.environ.get("FASTFLEX_MIRROR") or _HOST
    if urllib.parse.urlsplit(host).scheme not in ("http", "https"):
        raise InputError(f"FASTFLEX_MIRROR must start with http:// or https://, not {host!r}")
    base = f"{host.rstrip('/')}/{source.repository}/{source.commit}/{source.path}".rstrip("/")
    partial = cache_folder() / "downloads" / name
    for parent in (partial.parent, folder.parent):
        parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(partial.with_suffix(".lock")):
        if _holds_files(name, folder):
            return
        try:
            downloads.fetch_files(base, source.first_files, partial)
            downloads.fetch_files(base, source.other_files(partial), partial)
            _check(source, partial, f"the download of {name}")
        except InputError:
            shutil.rmtree(partial)
            raise
        shutil.rmtree(folder, ignore_errors=True)  # It holds at most some of the same files.
        partial.replace(folder)
