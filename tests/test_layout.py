import ast
import subprocess
import sys

import pytest

from tests import helpers

PACKAGE = helpers.ROOT / "fastflex_jax"
BASE = {"__version__", "errors", "extras", "files", "hosts", "records", "runs", "runtime"}
MAY_IMPORT = {
    "models": BASE,
    "online": BASE,
    "training": BASE,
    "reports": BASE,
    "blocks": BASE | {"models", "online", "training", "reports"},
    "regset": BASE | {"models", "online", "training", "reports"},
    "datasets": BASE | {"blocks", "regset"},
    "bundled": BASE | {"blocks", "models", "online"},
    "play": BASE | {"api", "blocks"},
}


def imported(folder):
    """The dotted name of everything that the folder's files import."""
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
                yield from (".".join([*prefix, alias.name]) for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    names = set(imported(PACKAGE / layer))
    ours = {name.split(".")[1] for name in names if name.startswith("fastflex_jax.")}
    assert ours <= MAY_IMPORT[layer] | {layer}
    assert "absl.flags" not in names
    assert layer == "datasets" or "tensorflow_datasets" not in names


def test_every_folder_has_its_place():
    folders = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert folders == {*MAY_IMPORT, "cli"}


def test_the_core_imports_without_tfds_automata_or_web_libraries():
    code = """
import importlib, pkgutil, sys
for name in ("tensorflow_datasets", "automata", "starlette", "uvicorn", "huggingface_hub", "torch"):
    sys.modules[name] = None
for layer in ("models", "online", "training"):
    for module in pkgutil.iter_modules([f"fastflex_jax/{layer}"]):
        importlib.import_module(f"fastflex_jax.{layer}.{module.name}")
import fastflex_jax.cli.adapt, fastflex_jax.cli.pretrain
from fastflex_jax.models import t5_folders
t5_folders.load_t5("some/model")
"""
    ran = subprocess.run(
        [sys.executable, "-c", code], cwd=helpers.ROOT, capture_output=True, text=True
    )
    assert ran.stderr.strip().endswith("install it with: pip install 'fastflex-jax[hub]'")
