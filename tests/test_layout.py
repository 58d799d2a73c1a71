import ast
import graphlib
import subprocess
import sys

import pytest

from tests import helpers

PACKAGE = helpers.ROOT / "fastflex_jax"
BASE = {"__version__", "compilation", "errors", "extras", "hosts", "phases", "runtime", "storage"}
CORE = BASE | {"models", "online", "training", "reports", "cpu", "engine", "user_tasks", "meta"}
MAY_IMPORT = {
    "storage": BASE,
    "models": BASE,
    "online": BASE,
    "training": BASE | {"models"},
    "reports": BASE,
    "meta": BASE | {"models", "online", "training"},
    "cpu": BASE | {"models", "online"},
    "engine": BASE | {"cpu", "online", "models"},
    "sessions": CORE,
    "tasks/blocks": CORE | {"sessions"},
    "tasks/text": CORE | {"sessions"},
    "tasks/regset": CORE,
    "datasets": BASE | {"sessions", "tasks/blocks", "tasks/regset", "tasks/text"},
    "bundled": BASE | {"sessions", "tasks/blocks", "tasks/text", "models", "online"},
    "play": BASE | {"catalog", "sessions", "tasks/blocks", "tasks/text"},
}


def imported(path):
    """The dotted name of everything that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
            yield from (".".join([*prefix, alias.name]) for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    names = {name for path in (PACKAGE / layer).rglob("*.py") for name in imported(path)}
    ours = {
        name.replace(".tasks.", ".tasks/").split(".")[1]
        for name in names
        if name.startswith("fastflex_jax.")
    }
    assert ours <= MAY_IMPORT[layer] | {layer}
    assert "absl.flags" not in names
    assert layer == "datasets" or "tensorflow_datasets" not in names


def test_every_folder_has_its_place():
    found = [*PACKAGE.glob("*/__init__.py"), *PACKAGE.glob("tasks/*/__init__.py")]
    folders = {path.parent.relative_to(PACKAGE).as_posix() for path in found}
    assert folders == {*MAY_IMPORT, "cli", "tasks"}


def test_no_files_import_each_other():
    modules = {
        ".".join(path.relative_to(helpers.ROOT).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in PACKAGE.rglob("*.py")
    }
    del modules["fastflex_jax"]  # It imports its exports only on first use.
    graph = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imported(path)}
        for module, path in modules.items()
    }
    assert "fastflex_jax.online.copies" in graph["fastflex_jax.online.inner_loop"]
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.slow
def test_batch_jobs_run_with_only_the_libraries_of_an_accelerator_image(tmp_path):
    helpers.write_session(tmp_path / "in", helpers.small_session(0, 2))
    helpers.write_regset(tmp_path)
    code = f"""
import importlib, os, pathlib, pkgutil, sys
for name in (
    "tensorflow_datasets automata starlette uvicorn huggingface_hub torch platformdirs rapidfuzz "
    "upath"
).split():
    sys.modules[name] = None
for layer in ("models", "online", "cpu", "engine", "training", "meta"):
    for module in pkgutil.iter_modules([f"fastflex_jax/{{layer}}"]):
        importlib.import_module(f"fastflex_jax.{{layer}}.{{module.name}}")
sys.path.append("benchmarks")
import accelerator, fastflex_jax.cli.pretrain, fastflex_jax.cli.regset.train
from fastflex_jax.storage import cache
from fastflex_jax.cli import main
from fastflex_jax.regset import readers
os.chdir({str(tmp_path)!r})
assert main.run("adapt --sessions in --learner parser --out out".split()) == 0
assert len(readers.read_examples(pathlib.Path("hard/dev.jsonl"))) == 6
del os.environ["FASTFLEX_CACHE"]
assert cache.cache_folder().name == "fastflex"
from fastflex_jax.regset.models import t5_folders
t5_folders.load_t5("some/model")
"""
    ran = subprocess.run(
        [sys.executable, "-c", code], cwd=helpers.ROOT, capture_output=True, text=True
    )
    assert ran.stderr.strip().endswith("install it with: pip install 'fastflex-jax[hub]'")
