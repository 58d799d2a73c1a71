"""Loads the class that `--learner FILE.py:Name` names, and tells an edited one from the old."""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fastflex_jax.errors import InputError
from fastflex_jax.evaluation.methods import OutsideMethod
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.storage import paths


def load(spec: str, domain: Domain) -> OutsideMethod:
    """Runs the code that the user named."""
    place, _, name = spec.rpartition(":")
    before = set(sys.modules)
    if place.endswith(".py"):
        if not (path := paths.locate(place)).is_file():
            raise InputError(f"--learner {spec}: no such file")
        sys.path.append(str(path.parent.resolve()))  # So that it can import the files beside it.
        found: Any = importlib.util.spec_from_file_location(f"fastflex_learner_{path.stem}", path)
        module = sys.modules[found.name] = importlib.util.module_from_spec(found)
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    else:
        sys.path.append(str(Path.cwd()))
        try:
            module = importlib.import_module(place)
        except (ModuleNotFoundError, ValueError, TypeError) as error:
            raise InputError(f"--learner {spec}: {error}") from None
    if not callable(make := getattr(module, name, None)):
        raise InputError(f"--learner {spec}: {place} defines no class {name}")
    # So that a class without the two methods is refused before a run begins.
    OutsideMethod(domain, make, spec).learner()
    defining = _files([module, inspect.getmodule(make)])
    loaded = filter(_is_users, _files(sys.modules[new] for new in set(sys.modules) - before))
    code = b"".join(file.read_bytes() for file in sorted(_with_imports([*defining, *loaded])))
    return OutsideMethod(domain, make, spec, hashlib.sha256(code).hexdigest()[:16])


def _files(modules: Iterable[Any]) -> list[Path]:
    names = (vars(module).get("__file__") for module in modules if inspect.ismodule(module))
    return [path for name in names if name and (path := Path(name).resolve()).is_file()]


def _with_imports(waiting: list[Path]) -> set[Path]:
    """These files, and all of the user's that they import, even inside a function."""
    found: set[Path] = set()
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += filter(_is_users, _imports(file)) if file.suffix == ".py" else []
    return found


def _imports(file: Path) -> Iterator[Path]:
    """Any file that an import in `file` may load. Looking for them runs no code."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        package, level = getattr(node, "module", None), getattr(node, "level", 0)
        for alias in node.names:
            parts = [*(package.split(".") if package else []), *alias.name.split(".")]
            roots = [file.parents[level - 1]] if level else _roots_of(parts[0])
            for root in roots:
                for depth in range(1, len(parts) + 1):
                    stem = root.joinpath(*parts[:depth])
                    files = (stem.with_name(f"{stem.name}.py"), stem / "__init__.py")
                    yield from (each.resolve() for each in files if each.is_file())


def _roots_of(package: str) -> list[Path]:
    """The folders that hold a top-level module or package."""
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # It was made at run time, and has no file.
        return []
    places: Any = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return [Path(place).parent for place in places if place]


def _is_users(file: Path) -> bool:
    """Not a file of Python, of an installed library or of fastflex."""
    installed: Any = [
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
    roots = [Path(root).resolve() for root in (*installed, Path(__file__).parent.parent)]
    return not any(map(file.is_relative_to, roots))
