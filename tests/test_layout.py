import ast
import graphlib
import subprocess
import sys

import pytest

from tests import helpers

PACKAGE = helpers.ROOT / "fastflex_jax"
# Each line may import only from the lines above it.
LAYERS = [
    "__version__ errors",
    "system",
    "storage",
    "models",
    "online",
    "training engine",
    "sessions",
    "domains/blocks domains/json domains/text",
    "evaluation",
    "regset learners/baselines learners/edits learners/ensemble learners/in_context learners/prior",
    "bundled datasets learners/parser",
    "catalog",
    "trainings",
    "api play",
    "cli",
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names.split()}


def layer_of(names):
    return "/".join(names[: 2 if names[0] in ("domains", "learners") else 1])


def imported(path):
    """The dotted name of everything that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
            yield from (".".join([*prefix, alias.name]) for alias in node.names)


def test_imports_point_one_way_and_no_learner_imports_another():
    seen = {"__version__"}
    for path in PACKAGE.rglob("*.py"):
        layer = layer_of(path.relative_to(PACKAGE).with_suffix("").parts)
        if layer.endswith(("__init__", "__main__")):
            continue
        seen.add(layer)
        names = set(imported(path))
        ours = {layer_of(name.split(".")[1:]) for name in names if name.startswith("fastflex_jax.")}
        for other in ours - {layer}:
            assert HEIGHTS[other] < HEIGHTS[layer], f"{path} imports {other}"
            assert not (layer.startswith("learners/") and other.startswith("learners/")), path
        assert layer == "cli" or "absl.flags" not in names
        assert layer == "datasets" or "tensorflow_datasets" not in names
    assert seen == HEIGHTS.keys()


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
for layer in ("models", "online", "engine", "training", "learners/in_context", "learners/edits"):
    for module in pkgutil.iter_modules([f"fastflex_jax/{{layer}}"]):
        importlib.import_module(f"fastflex_jax.{{layer.replace('/', '.')}}.{{module.name}}")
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
