import gc
import os
import tempfile
from pathlib import Path

import hypothesis
import jax
import pytest

from fastflex_jax.cli import main
from fastflex_jax.storage.cache import cache_compilation
from fastflex_jax.system import runtime
from tests import helpers

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    """Tests and their subprocesses share compiled programs, and leave the user's cache alone."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="fastflex-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["FASTFLEX_CACHE"] = cache.name
    os.environ["JAX_PLATFORMS"] = "cpu"
    # Compiling is most of the suite's time, and these halve it. The demo's test runs without them.
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    jax.config.update("jax_disable_most_optimizations", True)
    if jax.__version_info__ < (0, 11):
        os.environ["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false"
    cache_compilation()
    runtime.collect_garbage_seldom()
    runtime.one_core_per_program()


@pytest.fixture(scope="module", autouse=True)
def room_for_programs():
    """Each compiled program takes memory maps, and XLA crashes at Linux's limit of 65,530."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 20_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def optimised():
    """Turns most optimisations back on, for a test that takes longer to compute than to compile."""

    def switch(on):
        jax.config.update("jax_disable_most_optimizations", not on)
        # Cached programs keep the old setting, and round differently from a subprocess's.
        jax.clear_caches()

    switch(on=True)
    yield
    switch(on=False)


@pytest.fixture(scope="module")
def optimised_edits():
    """The edits learner's programs are small and run often, so they repay the optimisations."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("FASTFLEX_TEST_DATA") or helpers.ROOT.parent / "shared" / "data")
    if not (folder / "shrdlurn").is_dir():
        pytest.skip("needs the public data: set FASTFLEX_TEST_DATA to a folder that holds it")
    return folder.resolve()


@pytest.fixture(scope="session")
def tiny_model():
    return helpers.random_model()


@pytest.fixture(scope="session")
def tiny_model_folder(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tiny_model.save(folder)
    return folder


@pytest.fixture
def fastflex(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in (1, 0):
        helpers.write_session(tmp_path / "in", helpers.small_session(seed))

    def run(line, status=0):
        assert main.run(line.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run
