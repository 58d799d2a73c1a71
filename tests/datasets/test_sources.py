import dataclasses
import functools
import http.server
import shutil
import threading
from concurrent import futures

import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.datasets import builders, sources
from fastflex_jax.domains.blocks import corpus, readers
from fastflex_jax.domains.json import forms
from fastflex_jax.errors import FastflexError, InputError
from fastflex_jax.regset.generation import Generation, generate
from fastflex_jax.regset.models import t5_folders
from fastflex_jax.regset.readers import read_examples
from fastflex_jax.storage import downloads, files
from tests import helpers


class Handler(http.server.SimpleHTTPRequestHandler):
    """`faults` has, for a file's name, what to do to each of the next requests for it."""

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        self.server.requests.append(name)
        match (self.server.faults.get(name) or [None]).pop(0):
            case None:
                super().do_GET()
            case "cut":
                self.send_response(200)
                self.send_header("Content-Length", "1000")
                self.end_headers()
                self.wfile.write(b"(example")
            case status:
                self.send_error(status)


@pytest.fixture
def traffic(monkeypatch):
    monkeypatch.setattr(downloads, "RETRY", downloads.RETRY.new(backoff_factor=0))
    return {"requests": [], "faults": {}}


@pytest.fixture
def mirror(tmp_path, monkeypatch, traffic):
    """A local server in GitHub's place. Gives the folder from which it serves a data set."""
    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler, False) as server:
        vars(server).update(traffic)
        server.request_queue_size = 32
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("FASTFLEX_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("FASTFLEX_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield lambda source: tmp_path / "served" / source.repository / source.commit / source.path
        server.shutdown()


@pytest.fixture
def served(mirror, monkeypatch):
    source = sources.SOURCES["shrdlurn"]
    folder = helpers.write_speakers(mirror(source))
    made_up = dataclasses.replace(source, digest=source.content_digest(folder))
    monkeypatch.setitem(sources.SOURCES, "shrdlurn", made_up)
    return folder


def test_a_download_is_kept_and_checked_again(served):
    folder = sources.fetch("shrdlurn")
    assert readers.read_sessions([folder]) == readers.read_sessions([served])
    shutil.rmtree(served)
    assert sources.fetch("shrdlurn") == folder
    (folder / "turkers.txt").write_text("ID0\n")
    with pytest.raises(InputError, match="delete it to download it again"):
        sources.fetch("shrdlurn")


def test_a_changed_download_is_refused_and_not_kept(served, tmp_path):
    log = served / "turk_logs" / "ID4.lisp"
    log.write_text(log.read_text().replace("my", "your", 1))
    with pytest.raises(InputError, match="checksum differs"):
        sources.fetch("shrdlurn")
    assert not list((tmp_path / "cache" / "datasets").iterdir())


def test_passing_faults_are_retried_and_processes_share_one_download(served, traffic):
    traffic["faults"].update({"ID2.lisp": [429, 503], "ID5.lisp": ["cut"]})
    with futures.ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(sources.fetch, ["shrdlurn"] * 3))) == 1
    assert len(traffic["requests"]) == 10 + 3


@pytest.mark.parametrize(("fault", "cause"), [(429, "429"), ("cut", "the connection was cut")])
def test_a_lasting_fault_is_named_and_finished_files_are_kept(served, traffic, fault, cause):
    traffic["faults"]["ID8.lisp"] = [fault] * 6
    with pytest.raises(FastflexError, match=f"cannot download shrdlurn: .*ID8.lisp: .*{cause}"):
        sources.fetch("shrdlurn")
    traffic["requests"].clear()
    sources.fetch("shrdlurn")
    assert traffic["requests"] == ["ID8.lisp"]


def test_a_hub_outage_is_not_taken_for_missing_weights(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")

    def only_the_config_is_cached(_, name):
        if name != "config.json":
            raise hub.errors.LocalEntryNotFoundError("no connection")
        return tmp_path / name

    (tmp_path / "config.json").write_text('{"vocab_size": 384}')
    monkeypatch.setattr(hub, "hf_hub_download", only_the_config_is_cached)
    with pytest.raises(InputError, match="hub cannot be reached"):
        t5_folders.load_t5("some/model")


def test_a_failed_download_says_where_the_files_go(served, tmp_path):
    aside, wanted = served.rename(tmp_path / "aside"), tmp_path / "cache" / "datasets" / "shrdlurn"
    with pytest.raises(FastflexError, match=f"put the files of https://github.com/.* in {wanted}"):
        sources.fetch("shrdlurn")
    aside.rename(wanted)
    assert sources.fetch("shrdlurn") == wanted


@pytest.mark.slow
@pytest.mark.parametrize("name", sources.SOURCES)
def test_the_public_data_passes_its_check(mirror, public_data, name):
    source = sources.SOURCES[name]
    mirror(source).parent.mkdir(parents=True)
    if name in ("sgd", "slurp"):  # A data folder may hold these compressed, and GitHub does not.
        for file in source.first_files:
            files.write_whole(mirror(source) / file, forms.content(public_data / name / file))
    else:
        mirror(source).symlink_to(public_data / source.local_path)
    assert source.content_digest(sources.fetch(name)) == source.digest


def test_the_shrdlurn_builder_gives_back_whole_sessions_in_order(served, tmp_path):
    builder = builders.Shrdlurn(data_dir=tmp_path / "tfds")
    builder.download_and_prepare()
    for split in ("validation", "test"):
        found = builders.to_sessions(builder.as_data_source(split))
        assert found == readers.read_sessions([served], split)


def test_the_word_recovery_builder_reads_a_folder(tmp_path):
    sessions = [helpers.small_session(seed) for seed in range(3)]
    sessions.append(dataclasses.replace(sessions[0], name="語"))
    for session in sessions:
        helpers.write_session(tmp_path / "files", session)
    builder = builders.WordRecovery(data_dir=tmp_path / "tfds", folder=tmp_path / "files")
    builder.download_and_prepare()
    assert builders.to_sessions(builder.as_data_source("test")) == sessions


def test_the_strings_builder_splits_speakers_and_orders_their_turns_by_time(tmp_path):
    folder = helpers.write_string_editors(tmp_path / "files")
    builder = builders.Strings(data_dir=tmp_path / "tfds", folder=folder)
    builder.download_and_prepare()
    (validation,), test = (
        builders.to_sessions(builder.as_data_source(split)) for split in ("validation", "test")
    )
    assert validation.name == "speaker02"
    assert validation.turns == (("b", "add x", "bx"), ("a", "add x", "ax"))
    assert [(each.name, len(each.turns)) for each in test] == [("speaker01", 20), ("speaker03", 20)]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("Alchemy", [["purple"], ["green", "green"]]),
        ("Scene", [{"shirt": "red", "hat": "yellow"}, None]),
        ("Tangrams", ["A", "B"]),
        ("Woz", {}),
    ],
)
def test_a_builder_of_conversations_keeps_them_whole_and_in_order(name, first, tmp_path):
    folder = helpers.write_conversations(tmp_path / "files") / name.lower()
    builder = getattr(builders, name)(data_dir=tmp_path / "tfds", folder=folder)
    builder.download_and_prepare()
    (session,) = ff.read_sessions(folder, task="json", split="validation")
    assert (session.turns[0].state[:2] if first else session.turns[0].state) == first
    found = builders.to_sessions(builder.as_data_source("validation"))
    assert [turn for each in found for turn in each.turns] == list(session.turns)
    assert [n for each in found for n in each.positions()] == session.positions()


@pytest.mark.thorough
def test_the_offline_builder_serves_the_corpus(tmp_path):
    builder = builders.BlocksOffline(data_dir=tmp_path)
    builder.download_and_prepare()
    splits = builder.as_data_source()
    assert [len(splits[name]) for name in corpus.SPLITS] == [42_000, 4_000, 4_000]
    example = splits["test"][0]
    turn = corpus.Corpus().split("test")[example["index"]]
    assert readers.states.parse_state(example["target"].decode()) == turn.target


def test_the_regset_builder_serves_published_files(tmp_path):
    folder = helpers.write_regset(tmp_path / "files") / "hard"
    builder = builders.Regset(config="hard", folder=folder, data_dir=tmp_path / "tfds")
    builder.download_and_prepare()
    for split, rows in builder.as_data_source().items():
        assert builders.to_examples(rows) == read_examples(folder / f"{split}.jsonl")


def test_the_generated_regset_builder_keeps_each_plan_apart(tmp_path):
    for seed in (0, 1):
        plan = Generation(("explore",), max_operators=2, min_length=0, regexes=(9, 2, 2), seed=seed)
        builder = builders.RegsetGenerated(plan=plan, data_dir=tmp_path)
        builder.download_and_prepare()
        rows = builders.to_examples(builder.as_data_source("explore_train"))
        assert rows == generate(plan)["explore"]["train"]


def test_a_numpy_seed_names_the_same_plan(tmp_path):
    plain, numpy = (
        builders.RegsetGenerated(plan=Generation(seed=seed), data_dir=tmp_path)
        for seed in (3, np.int64(3))
    )
    assert numpy.data_dir == plain.data_dir
