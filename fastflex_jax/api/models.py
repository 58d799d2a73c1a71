"""Loading and training models."""

import contextlib
import reprlib
import tempfile
from collections.abc import Callable, Iterable
from typing import Any

from fastflex_jax import catalog, trainings
from fastflex_jax.catalog import Model
from fastflex_jax.errors import InputError, require_range
from fastflex_jax.evaluation import offline
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.models import folders, layer_names
from fastflex_jax.online.settings import CUSTOM
from fastflex_jax.regset import classifiers, syntax
from fastflex_jax.regset.examples import Example
from fastflex_jax.storage import files, runs
from fastflex_jax.storage.paths import PathLike, locate, reaching
from fastflex_jax.system import hosts
from fastflex_jax.training.loop import Hooks
from fastflex_jax.training.workers import MAX_WORKERS


def load_model(name: PathLike, *, encoder: Any = None, adapter: Any = None) -> Model:
    """A model folder of any kind, or a T5 by its name on the Hugging Face hub.

    The strings "general", "meta", "seq2conv", "prior", "strings", "automaton", "byt5-tiny", "edits"
    and "edits-minilm" name the bundled models. A model that has your own `encoder` or `adapter`
    needs that module again, since a folder holds no code. For "edits-minilm", `encoder` may be a
    folder that holds its sentence encoder, which otherwise comes from the hub.
    """
    modules = {"encoder": encoder, "adapter": adapter}
    given = {part: module for part, module in modules.items() if module is not None}
    return catalog.load_model(name if isinstance(name, str) else locate(name), **given)


def pretrain(
    model: Model | None = None,
    *,
    encoder: Any = None,
    trains: Callable[[str], bool] | None = None,
    folder: PathLike | None = None,
    overwrite: bool = False,
    callback: Callable[[dict[str, float]], object] | None = None,
    workers: int | None = None,
    **options: Any,
) -> Model:
    """`options` are the flags of `fastflex pretrain`, such as `task="json"` and `data`.

    `data` and `validation` may also be `Session`s, and `data` an endless iterator of them. With
    `data`, and for a meta-learner, `optimizer` may be one from Optax.

    Args:
      model: one to go on from. By default, a random one of the architecture that `options` give.
      encoder: your Linen or NNX module, in place of a blocks encoder-decoder's encoder.
      trains: given a weight's path, whether it is trained. By default, all are.
      folder: becomes a run and model folder, from which the same call resumes.
      callback: is given each row of `metrics.jsonl`, as training goes.
      workers: processes that make batches. By default, there is one for each spare core.
    """
    require_range("workers", workers or 0, 0, MAX_WORKERS)
    with reaching():
        devices = runs.devices_of(locate(folder) if folder else None, overwrite)
        training = trainings.choose(model, encoder, trains, **options | devices)
    config, outputs = training.describe_run() | devices, offline.OUTPUTS
    with contextlib.ExitStack() as stack:
        place = locate(folder or stack.enter_context(tempfile.TemporaryDirectory()))
        if config.get("optimizer") == CUSTOM and runs.read_record(place) and not overwrite:
            raise InputError(
                f"{folder} holds a run, and your own optimizer may have changed since; choose "
                "another folder, or pass overwrite=True"
            )
        with runs.open_run(
            place, "pretrain", config, overwrite=overwrite, outputs=outputs, inputs=training.inputs
        ) as run:
            if run.results is None:
                offline.pretrain(run, training, Hooks(on_progress=callback, workers=workers))
        hosts.wait_for_all()
        trained: Any
        if isinstance(start := getattr(training, "start", None), BlocksModel):
            # It may hold your modules, which `load_model` would ask for.
            stored = files.read_weights(place / folders.WEIGHTS)
            trained = training.model(layer_names.from_stored(stored, start.params))
        else:
            trained = load_model(place)
        folders.inherit_saves(trained, model or trained)
        return trained


def match_regexes(pairs: Iterable[tuple[str, str]], model: Model | None = None) -> list[str]:
    """A model's answer to each (regex, string): "True", "False", or whatever else a T5 writes."""
    model = model or load_model("automaton")
    if not isinstance(model, classifiers.Classifier):
        raise InputError("this model follows no regexes; use an automaton or a T5")
    examples = []
    for pair in pairs:
        match pair:
            case [str(regex), str(string)]:
                examples.append(Example(regex, string, False))
            case _:
                raise InputError(f"expected (regex, string) pairs, not {reprlib.repr(pair)}")
    for regex in {example.regex for example in examples}:
        syntax.parse(regex)
    return classifiers.predict(model, examples) if examples else []
