"""Trains the general model on random worlds. It ships in the package.

    python launch/bundle_general.py --out runs/bundle_general
    cp runs/bundle_general/model/* fastflex_jax/bundled/general/

About 80 minutes on one core. It resumes, and uses every core or device. With --model it goes on
from that model, for as many steps again.
"""

import dataclasses

import bundling

from fastflex_jax import simulators

EXPERIMENT = bundling.experiment(
    "launch/bundle_general.py",
    "The bundled general model",
    __doc__,
    "general",
    dataclasses.replace(simulators.RECIPES["general"], learning_rate=3.5e-3, seed=1),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
