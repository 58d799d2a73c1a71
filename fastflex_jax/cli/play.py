"""Teach a model your own language, in the browser.

    fastflex play [--out DIR] [--port PORT]
    fastflex play --model general [--states FILE]

The model decides whether the states are blocks or text. Every confirmed turn is kept.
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
from fastflex_jax.domains.text import texts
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
    help_text = "A new game's learner. By default, the one that --model is for, or else meta."
    flags.DEFINE_enum("learner", None, list(catalog.LEARNERS), help_text, flag_values=values)
    text("model", None, "A model folder for that learner, or a bundled model's name.")
    text("states", None, "With a text model, a file that has a state on each line.")
    integer("max_learners", 32, "Learners kept in memory. Others are read from disk when needed.")


def main(call: shell.Call) -> None:
    values = call.flags
    require_range("--port", values.port, 0, 65_535)
    require_range("--max_learners", values.max_learners, 1, 10**6)
    shell.start_devices(values, online=True)
    model: Any = values.model and load_model(bundled.locate(values.model))
    learner = values.learner or catalog.learner_for(model) or "meta"
    world: worlds.World = worlds.Blocks()
    models = {learner: model} if model else {}
    if catalog.task_of(model) == texts.TASK:
        states = values.states and worlds.read_states(paths.locate(values.states), model.domain)
        world = worlds.Texts(model.domain, learner, states or ())
        models = dict.fromkeys(("meta", "ensemble"), model)
    elif values.states:
        raise InputError("--states needs a text model, such as --model general")
    usual = "play" if world.task == "blocks" else "play_text"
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
