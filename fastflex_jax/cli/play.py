"""Teach a model your own language, in the browser.

    fastflex play [--out DIR] [--port PORT]
    fastflex play --task text|json [--states FILE]
    fastflex play --model MODEL [--states FILE]

The states are blocks, unless --task or the model says otherwise. Every confirmed turn is kept.
DIR/sessions/ holds a session file for each game, which `fastflex adapt` reads. There are no
accounts: whoever can reach the port can play, and whoever has a game's link can change that game.
"""

import contextlib
import functools
import socket
from typing import Any

import platformdirs
import uvicorn
from absl import flags

from fastflex_jax import bundled, catalog
from fastflex_jax.api.models import load_model
from fastflex_jax.cli import shell
from fastflex_jax.domains.json import json_schemas
from fastflex_jax.errors import InputError, require_range
from fastflex_jax.play import server, worlds
from fastflex_jax.play.games import GameStore
from fastflex_jax.play.host import Host
from fastflex_jax.storage import paths, runs

_MAX_CONNECTIONS = 1000


def define_flags(values: flags.FlagValues) -> None:
    text = functools.partial(flags.DEFINE_string, flag_values=values)
    integer = functools.partial(flags.DEFINE_integer, flag_values=values)
    text("out", None, "Folder for the games. By default, one in your user data folder.")
    text("host", "127.0.0.1", "The address to listen on.")
    integer("port", 8000, "The port. 0 takes any free one.")
    help_text = "A further name or address by which players reach this server. Repeatable."
    flags.DEFINE_multi_string("allow_host", [], help_text, flag_values=values)
    help_text = "A new game's learner. By default, the one that --model is for, or the task's."
    flags.DEFINE_enum("learner", None, [*catalog.LEARNERS, "edits"], help_text, flag_values=values)
    flags.DEFINE_enum("task", None, list(catalog.TASKS), "The kind of state.", flag_values=values)
    text("model", None, "A model folder for that learner, or a bundled model's name.")
    text(
        "states",
        None,
        "A file of states: JSON, or text with one on each line or between blank lines.",
    )
    text("schema", None, "A file with a JSON Schema that every state keeps to. It needs --states.")
    integer("max_learners", 32, "Learners kept in memory. Others are read from disk when needed.")


def main(call: shell.Call) -> None:
    values = call.flags
    require_range("--port", values.port, 0, 65_535)
    require_range("--max_learners", values.max_learners, 1, 10**6)
    shell.start_devices(values, online=True)
    model: Any = values.model and load_model(bundled.locate(values.model))
    task = values.task or catalog.task_of(model) or "blocks"
    if values.schema:
        if values.learner not in (None, "edits") or not values.states or task != "json":
            raise InputError(
                "--schema is for the edits learner, and needs --task json and --states"
            )
        model = model or load_model("edits")
    if model and catalog.task_of(model := catalog.for_task(model, task)) != task:
        raise InputError(f"--model {values.model} is not for the {task} task")
    if values.schema:
        model = model.with_schema(json_schemas.read(paths.locate(values.schema)))
    learner = values.learner or catalog.default_learner(task, model or None, {})
    models = {catalog.learner_for(model) or learner: model, learner: model} if model else {}
    models = {kind: each for kind, each in models.items() if catalog.learner_kind(kind, task).model}
    world: worlds.World = worlds.Blocks()
    if task != "blocks":
        domain = model.domain if model else catalog.method_of(learner, None, {}, task).domain
        states = values.states and worlds.read_states(paths.locate(values.states), domain)
        world = worlds.Texts(domain, learner, states or ())
    elif values.states:
        raise InputError("--states needs a text model, or --task text or json")
    catalog.learner_kind(learner, task)
    usual = "play" if task == "blocks" else f"play_{task}"
    folder = paths.locate(values.out or platformdirs.user_data_path("fastflex") / usual)
    with _listening(values.host, values.port) as listener, runs.locked(folder):
        (store := GameStore(folder, world)).require_one_task()
        host = Host(store, learner, values.max_learners, models)
        shell.warn("Preparing the learners. The first time, this takes about a minute.")
        host.warm_up()
        everywhere = values.host in ("0.0.0.0", "::")
        name = "localhost" if everywhere else values.host
        app = server.make_app(host, [*server.LOOPBACK, name, *values.allow_host])
        if everywhere and not values.allow_host:
            shell.warn("Players on other machines need --allow_host NAME, for this machine's name.")
        address = f"{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"
        shell.say(
            f"Play at http://{address}/\nGames are kept in {folder}. Ctrl-C stops the server."
        )
        config = uvicorn.Config(app, log_level="warning", limit_concurrency=_MAX_CONNECTIONS)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, each answer waits 40 ms between its header and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
