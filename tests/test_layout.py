import ast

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
