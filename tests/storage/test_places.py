"""Home folders, URLs, and buckets on a storage emulator."""

import functools
import json
import os
import signal
import subprocess
import sys
import types
import urllib.request
from pathlib import Path

import pytest

import fastflex_jax as ff
from fastflex_jax.storage import sharing
from tests import helpers

SERVE = """
import http, sys, threading
from gcp_storage_emulator.handlers import objects

# The real service names a download's generation, and TensorStore needs it when it reads back.
def download(request, response, storage, plain=objects.download):
    plain(request, response, storage)
    if response.status < 300:
        stored = storage.get_file_obj(request.params["bucket_name"], request.params["object_id"])
        response["x-goog-generation"] = stored["generation"]

# It also refuses to create an object that exists, if it is asked to.
def insert(request, response, storage, plain=objects.insert):
    is_new = request.query.get("ifGenerationMatch") == ["0"]
    name = request.data["meta"]["name"] if request.query["uploadType"] == ["multipart"] else None
    if is_new and name and storage.get_file_list("lab", name)[0]:
        response.status = http.HTTPStatus.PRECONDITION_FAILED
        response.json({"error": {"code": 412, "message": "conditionNotMet"}})
    else:
        plain(request, response, storage)

objects.download, objects.insert = download, insert
from gcp_storage_emulator.server import create_server
create_server("127.0.0.1", int(sys.argv[1]), in_memory=True, default_bucket="lab").start()
print("ready", flush=True)
threading.Event().wait()
"""
ADAPT = "adapt --sessions in --learner memory"


class Bucket:
    """The emulator's one bucket, seen through its HTTP interface and not through fastflex."""

    def __init__(self, url):
        self._url = url
        self._open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open

    def names(self, prefix):
        with self._open(f"{self._url}/storage/v1/b/lab/o?prefix={prefix}") as response:
            return {o["name"]: o["generation"] for o in json.load(response).get("items", [])}

    def read(self, name):
        with self._open(f"{self._url}/lab/{name}") as response:
            return response.read()

    def write(self, name, data):
        url = f"{self._url}/upload/storage/v1/b/lab/o?uploadType=media&name={name}"
        self._open(urllib.request.Request(url, data, {"Content-Type": "text/plain"})).close()


@pytest.fixture
def bucket(monkeypatch):
    """Only subprocesses use it, since the clients keep their settings for a process's life."""
    pytest.importorskip("gcp_storage_emulator")
    port = helpers.free_port()
    with subprocess.Popen(
        [sys.executable, "-c", SERVE, str(port)], stdout=subprocess.PIPE
    ) as server:
        try:
            assert server.stdout.readline()
            monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
            monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "none.json")
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            yield Bucket(f"http://127.0.0.1:{port}")
        finally:
            server.kill()


@pytest.mark.slow
def test_a_save_to_a_bucket_is_refused_while_another_is_under_way(bucket):
    bucket.write("held/.saving.lock", b"held")
    code = """
import fastflex_jax as ff
for folder in ("free", "held"):
    try:
        ff.make_learner("memory").save(f"gs://lab/{folder}")
    except ff.InputError as error:
        print(error)
"""
    assert "gs://lab/held is under way" in helpers.finish(helpers.start("-c", code))
    assert [*bucket.names("free"), *bucket.names("held")] == [
        "free/learner.safetensors",
        "held/.saving.lock",
    ]


def test_a_tilde_is_the_home_folder(fastflex, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    fastflex("adapt --sessions=~/in --learner memory --out=~/run")
    ff.make_learner("memory").save("~/learner")
    assert {path.name for path in tmp_path.iterdir()} == {"in", "run", "learner"}


@pytest.mark.parametrize("url", ["s3://b/run", "https://example.org/run", "file:///run"])
def test_other_urls_are_refused_by_name(fastflex, tmp_path, url):
    message = f"{url.partition(':')[0]}:// is not supported"
    for line in (f"{ADAPT} --out {url}", f"adapt --sessions {url} --out o", f"play --out {url}"):
        assert message in fastflex(line, status=2)
    with pytest.raises(ff.InputError, match="s3:// is not supported"):
        ff.load_model(Path("s3://b/model"))
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_bucket_needs_its_extra(fastflex, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    assert "fastflex-jax[gcs]" in fastflex(f"{ADAPT} --out gs://lab/run", status=1)


@pytest.mark.thorough
def test_two_processes_are_killed_and_resume_in_a_bucket(bucket, fastflex, tmp_path):
    for seed in range(12):
        path = helpers.write_session(tmp_path / "in", helpers.small_session(seed, turns=60))
        bucket.write(f"in/{path.name}", path.read_bytes())
    bucket.write("run/progress/notes.md", b"mine")
    command = ["adapt", "--learner=parser", "--sessions=gs://lab/in", "--out=gs://lab/run"]
    processes = helpers.start_two(*command)
    try:
        helpers.wait_until(lambda: len(bucket.names("run/progress")) > 2, processes[0])
    finally:
        for process in processes:
            process.send_signal(signal.SIGKILL)
            process.communicate()
    kept = bucket.names("run/progress")
    assert not bucket.names("run/results.json")
    helpers.on_two_processes(*command)
    assert bucket.names("run/progress").items() >= kept.items()
    fastflex("adapt --learner parser --sessions in --out local")
    assert (
        bucket.read("run/predictions.jsonl") == (tmp_path / "local/predictions.jsonl").read_bytes()
    )
    overwrite = ["compare", tmp_path / "local", "--out=gs://lab/run", "--overwrite"]
    helpers.finish(helpers.start_fastflex(*overwrite))
    fastflex("compare local --out compared")
    figures = list((tmp_path / "compared" / "figures").iterdir())
    assert set(bucket.names("run/")) == {
        f"run/{name}"
        for name in (
            "progress/notes.md",
            "run.json",
            "results.json",
            "report.html",
            "table.csv",
            "table.tex",
            *(f"figures/{path.name}" for path in figures),
        )
    }


@pytest.mark.slow
def test_bfloat16_weights_and_a_failing_server_in_a_bucket(bucket):
    code = """
import gcsfs.core, gcsfs.retry, jax.numpy as jnp, numpy as np, pytest, safetensors.numpy
import fastflex_jax as ff
from fastflex_jax.cli import main
from fastflex_jax.storage import files, paths
path = paths.locate("gs://lab/half.safetensors")
files.write_whole(path, safetensors.numpy.save({"w": np.full(2, 1.5, jnp.bfloat16)}))
assert files.read_weights(path)["w"].tolist() == [1.5, 1.5]
ff.make_learner("prior").save("gs://lab/learner")
call = gcsfs.core.GCSFileSystem._call

async def unavailable(self, method, url, *arguments, **options):
    if "prefix" in options and not options["prefix"]:  # The bucket itself still lists.
        return await call(self, method, url, *arguments, **options)
    raise gcsfs.retry.HttpError({"code": 503, "message": "Service Unavailable"})

gcsfs.core.GCSFileSystem._call = unavailable
for use in (ff.load_learner, ff.make_learner("memory").save, ff.load_model, ff.read_sessions):
    with pytest.raises(ff.FastflexError, match="503"):
        use("gs://lab/learner")
assert main.run("adapt --learner memory --sessions gs://lab/in --out gs://lab/run".split()) == 1
"""
    assert "503" in helpers.finish(helpers.start("-c", code))


def test_a_gated_model_is_called_gated(monkeypatch):
    hub = pytest.importorskip("huggingface_hub")

    def refuse(*_):
        raise hub.errors.GatedRepoError.__new__(hub.errors.GatedRepoError)

    monkeypatch.setattr(hub, "hf_hub_download", refuse)
    with pytest.raises(ff.InputError, match="lab/t5 is gated"):
        ff.load_model("lab/t5")


@pytest.mark.slow
def test_checkpoints_models_and_learners_live_in_a_bucket(bucket):
    code = """
import fastflex_jax as ff
from fastflex_jax.cli import main
from fastflex_jax.storage import paths
line = "pretrain --arch bow2conv --width 4 --conv_layers 1 --train_size 64 --held_out_size 8"
line = f"{line} --steps 6 --validate_every 2 --out gs://lab/model".split()
assert main.run(line) == 0
first = ff.load_model("gs://lab/model").fingerprint()
for name in ("results.json", "model.safetensors"):
    paths.locate(f"gs://lab/model/{name}").unlink()
from fastflex_jax.training.steps import Stepper
Stepper.start = None  # It must come from the checkpoint.
assert main.run(line) == 0
model = ff.load_model("gs://lab/model")
assert model.fingerprint() == first
ff.make_learner("ensemble", model=model).save("gs://lab/learner")
assert ff.load_learner("gs://lab/learner").turns == ()
assert main.run("demo --out gs://absent/run".split()) == 2
"""
    helpers.finish(helpers.start("-c", code))
    assert {name.split("/")[2] for name in bucket.names("model/progress/")} - {""} == {"4", "6"}


def test_a_host_waits_for_a_folder_as_long_as_nfs_may_hide_it(tmp_path, monkeypatch):
    clock = [0.0]

    def sleep(seconds):
        clock[0] += seconds
        if clock[0] > 61:
            (tmp_path / ".hosts.name.partial").touch()

    answers = iter(["name", "", None])
    monkeypatch.setattr(
        sharing, "time", types.SimpleNamespace(monotonic=lambda: clock[0], sleep=sleep)
    )
    monkeypatch.setattr("jax.process_count", lambda: 2)
    monkeypatch.setattr("jax.process_index", lambda: 1)
    monkeypatch.setattr(
        "fastflex_jax.system.hosts.from_each", lambda text: [next(answers) or "", text]
    )
    sharing.require_shared(tmp_path)
    assert 61 < clock[0] < 62


@pytest.mark.slow
def test_hosts_that_share_no_folder_all_say_so(tmp_path, monkeypatch):
    helpers.write_session(tmp_path / "in", helpers.small_session(0))
    impatient = "import fastflex_jax.storage.sharing as s; s.PATIENCE_SECONDS = 1"
    launch = ("-c", f"{impatient}; from fastflex_jax.cli import main; main.main()")
    monkeypatch.setattr(helpers, "start_fastflex", functools.partial(helpers.start, *launch))
    command = ["adapt", "--learner=memory", f"--sessions={tmp_path / 'in'}"]
    for process in helpers.start_two(*command, each=[f"--out={tmp_path / n}" for n in "ab"]):
        assert "process 1 cannot see what process 0 writes" in helpers.finish(process, 2)


@pytest.mark.parametrize(("host", "bound"), [("node7:12", None), ("127.0.0.1:12", "127.0.0.1:12")])
def test_a_named_coordinator_listens_on_every_interface(fastflex, monkeypatch, host, bound):
    calls = []
    monkeypatch.setattr("jax.distributed.initialize", lambda *_, **options: calls.append(options))
    fastflex(f"{ADAPT} --out out --coordinator {host} --process_count 1 --process_id 0")
    assert calls[0]["coordinator_bind_address"] == bound


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "env", "devices"),
    [
        ("node7", {}, None),
        ("node7", {"OMPI_COMM_WORLD_LOCAL_RANK": "2", "OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, [2]),
        ("node7", {"SLURM_LOCALID": "1", "SLURM_STEP_NUM_NODES": "4"}, [1]),
        ("node7", {"SLURM_LOCALID": "0", "SLURM_STEP_NUM_NODES": "8"}, None),
        ("localhost", {}, [5]),
        ("localhost", {"CUDA_VISIBLE_DEVICES": "5"}, None),
        ("localhost", {"JAX_LOCAL_DEVICE_IDS": "2,3"}, None),
    ],
)
def test_processes_that_share_a_node_take_a_gpu_each(fastflex, monkeypatch, host, env, devices):
    calls = []
    monkeypatch.setattr("jax.distributed.initialize", lambda *_, **options: calls.append(options))
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    fastflex(f"{ADAPT} --out out --coordinator {host}:12 --process_count 8 --process_id 5")
    assert calls[0]["local_device_ids"] == devices
    assert "--xla_gpu_shard_autotuning=false" in os.environ["XLA_FLAGS"]


def test_under_open_mpi_5_the_job_is_found_through_mpi(fastflex, monkeypatch):
    calls = []
    monkeypatch.setattr("jax.distributed.initialize", lambda **options: calls.append(options))
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert "fastflex-jax[mpi]" in fastflex(f"{ADAPT} --out out --distributed", status=1)
    monkeypatch.setitem(sys.modules, "mpi4py", types.ModuleType("mpi4py"))
    fastflex(f"{ADAPT} --out out --distributed")
    assert calls == [{"cluster_detection_method": "mpi4py"}]
