"""What ships with the package: nine trained models, and tuned settings for each regime."""

import functools
import json
from pathlib import Path

from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.learners.in_context.blocks.model import MetaModel
from fastflex_jax.learners.in_context.text.model import TextModel
from fastflex_jax.learners.prior import network
from fastflex_jax.models import folders
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import Settings
from fastflex_jax.storage import paths

# The scripts in `launch/` make the models, and `launch/write_docs.py` copies the
# settings here from the searches of Tables 2 and 3.
MODEL_FOLDER = folders.BUNDLED / "seq2conv"
AUTOMATON_FOLDER = folders.BUNDLED / "automaton"
PRIOR_FOLDER = folders.BUNDLED / "prior"
META_FOLDER = folders.BUNDLED / "meta"
_NAMES = (
    *("seq2conv", "automaton", "prior", "meta", "strings", "general", "byt5-tiny"),
    *("edits", "edits-minilm"),
)
FOLDERS = {name: folders.BUNDLED / name for name in _NAMES}
TUNED_SETTINGS = folders.BUNDLED / "tuned.json"


def locate(name: str) -> Path:
    """The model folder at this path if there is one, or else the bundled model of this name."""
    folder = paths.locate(name)
    return folder if (folder / folders.CONFIG).is_file() else FOLDERS.get(name, folder)


@functools.cache
def model() -> BlocksModel:
    return BlocksModel.load(MODEL_FOLDER)


@functools.cache
def prior_model() -> network.PriorModel:
    return network.load_prior(PRIOR_FOLDER)


@functools.cache
def meta_model() -> MetaModel:
    return MetaModel.load(META_FOLDER)


@functools.cache
def general_model() -> TextModel:
    return TextModel.load(FOLDERS["general"])


def tuned_settings(regime: Regime) -> Settings:
    """A test on paths has no search of its own, and takes the settings of its `reuse`'s default."""
    named = Regime.default(regime.reuse) if callable(regime.adapt) else regime
    return Settings(**json.loads(TUNED_SETTINGS.read_text())[str(named)])
