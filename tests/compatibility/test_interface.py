"""`interface.txt` lists what users may rely on. A line goes only with an upgrade step."""

import importlib
import inspect
from pathlib import Path

from absl import flags

import fastflex_jax as ff
from fastflex_jax.cli import main
from fastflex_jax.datasets import builders
from fastflex_jax.play import server
from fastflex_jax.play.games import GameStore
from fastflex_jax.play.host import Host
from tests import helpers


def described(name, value):
    """A line for the name, and for each parameter with its position and whether it is required."""
    yield name
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    if callable(value) and not is_error and value not in (ff.Learner, ff.TaskLearner, ff.Objective):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            place = (
                position
                if parameter.kind == parameter.POSITIONAL_OR_KEYWORD
                else parameter.kind.name.lower()
            )
            default = "" if parameter.default is parameter.empty else "=..."
            yield f"{name}({place}: {parameter.name}{default})"
    if inspect.isclass(value):
        for member, inner in vars(value).items():
            if not member.startswith("_") and (
                inspect.isfunction(inner) or isinstance(inner, property)
            ):
                yield from described(f"{name}.{member}", inner)


def flags_of(name, command):
    values = flags.FlagValues()
    command.define_flags(values)
    for flag in values:
        yield f"{name} --{flag}"
        yield from (f"{name} --{flag}={v}" for v in getattr(values[flag].parser, "enum_values", ()))


def interface(folder):
    for module in (ff, builders):
        for name in module.__all__:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    for name, inner in main.COMMANDS.items():
        for words in [[name, each] for each in inner] if inner else [[name]]:
            yield from flags_of(" ".join(["fastflex", *words]), main.command(words))
    for path in sorted((helpers.ROOT / "launch").glob("*.py")):
        if experiment := getattr(importlib.import_module(path.stem), "EXPERIMENT", None):
            yield from flags_of(experiment.script, experiment)
    host = Host(GameStore(folder), "memory", 1, {})
    for route in server.make_app(host).routes:
        yield from (f"{method} {route.path}" for method in sorted(getattr(route, "methods", ())))
    yield from (f"a game's {field}" for field in host.create(None))


def test_the_public_interface_is_the_listed_one(tmp_path):
    listed = set(Path(__file__).with_name("interface.txt").read_text().splitlines())
    current = set(interface(tmp_path))
    assert not listed - current, "these are promised to users"
    assert not current - listed, "add these to interface.txt, if they are meant to be public"


def test_the_docs_name_every_export():
    page = (helpers.ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in ff.__all__ if name not in page] == []
