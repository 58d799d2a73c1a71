"""Flags and files that the `regset` commands share."""

from pathlib import Path

from absl import flags

from fastflex_jax import bundled
from fastflex_jax.datasets import sources
from fastflex_jax.errors import InputError
from fastflex_jax.regset import readers
from fastflex_jax.storage import files, paths

# Beside a trained model, one a line.
TRAINING_REGEXES = "training_regexes.txt"


def define_data_flags(values: flags.FlagValues, help_text: str) -> None:
    flags.DEFINE_string("data", None, help_text, flag_values=values)
    published = ["explore", "hard", "both"]
    help_text = "A published set to download instead."
    flags.DEFINE_enum("dataset", None, published, help_text, flag_values=values)


def data_file(values: flags.FlagValues, split: str) -> Path:
    """The file that `--data` names, or that split of the folder or the published set."""
    if bool(values.data) == bool(values.dataset):
        raise InputError("give either --data PATH or --dataset NAME")
    path = paths.locate(values.data) if values.data else sources.fetch(f"regset_{values.dataset}")
    return file_of(path, split)


def file_of(path: Path, split: str) -> Path:
    return readers.split_file(path, split) if path.is_dir() else path


def model_name(name: str) -> str:
    """A bundled model's name becomes its folder. A name on the hub must stay a string."""
    return str(bundled.locate(name)) if name in bundled.FOLDERS else name


def define_train_flag(values: flags.FlagValues) -> None:
    help_text = "A training set, against which unseen sub-expressions are counted."
    flags.DEFINE_string("train", None, help_text, flag_values=values)


def train_file(values: flags.FlagValues) -> Path:
    return file_of(paths.locate(values.train), "train")


def training_regexes(values: flags.FlagValues, model: Path | None = None) -> list[str] | None:
    """Those of `--train`, or else those that were kept with the model."""
    if values.train:
        examples = readers.read_examples(train_file(values))
        return sorted({example.regex for example in examples})
    if model and (model / TRAINING_REGEXES).is_file():
        return files.read_text(model / TRAINING_REGEXES).split()
    return None
