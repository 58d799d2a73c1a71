"""What ships with the package: four trained models, and tuned settings for each regime."""

import functools
import json
from pathlib import Path

from fastflex_jax.models import prior
from fastflex_jax.models.meta_model import MetaModel
from fastflex_jax.online.settings import Settings
from fastflex_jax.tasks.blocks.model import BlocksModel
from fastflex_jax.tasks.blocks.regimes import Regime

# The scripts `launch/bundle_*.py` make the models, and `launch/write_docs.py` copies the
# settings here from the searches of Tables 2 and 3.
MODEL_FOLDER = Path(__file__).parent / "seq2conv"
AUTOMATON_FOLDER = Path(__file__).parent / "automaton"
PRIOR_FOLDER = Path(__file__).parent / "prior"
META_FOLDER = Path(__file__).parent / "meta"
FOLDERS = {f.name: f for f in (MODEL_FOLDER, AUTOMATON_FOLDER, PRIOR_FOLDER, META_FOLDER)}
TUNED_SETTINGS = Path(__file__).parent / "tuned.json"


@functools.cache
def model() -> BlocksModel:
    return BlocksModel.load(MODEL_FOLDER)


@functools.cache
def prior_model() -> prior.PriorModel:
    return prior.load_prior(PRIOR_FOLDER)


@functools.cache
def meta_model() -> MetaModel:
    return MetaModel.load(META_FOLDER)


def tuned_settings(regime: Regime) -> Settings:
    """A test on paths has no search of its own, and takes the settings of its `reuse`'s default."""
    named = Regime.default(regime.reuse) if callable(regime.adapt) else regime
    return Settings(**json.loads(TUNED_SETTINGS.read_text())[str(named)])
