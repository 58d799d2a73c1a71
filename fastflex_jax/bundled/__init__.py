"""What ships with the package: a pre-trained model, and tuned settings for each regime."""

import functools
import json
from pathlib import Path

from fastflex_jax.blocks.regimes import Regime
from fastflex_jax.models import folders
from fastflex_jax.online.settings import Settings

# `launch/bundle_model.py` makes the model, and `launch/write_docs.py` copies the settings here
# from the searches of Tables 2 and 3.
MODEL_FOLDER = Path(__file__).parent / "seq2conv"
AUTOMATON_FOLDER = Path(__file__).parent / "automaton"
TUNED_SETTINGS = Path(__file__).parent / "tuned.json"


@functools.cache
def model() -> folders.Model:
    return folders.load_model(MODEL_FOLDER)


def tuned_settings(regime: Regime) -> Settings:
    return Settings(**json.loads(TUNED_SETTINGS.read_text())[str(regime)])
