"""Trains the general model on random worlds. It ships in the package.

    python launch/bundle_general.py --out runs/bundle_general
    cp runs/bundle_general/model/* fastflex_jax/bundled/general/

Several hours on two cores. It resumes, and uses every core or device. With --model it trains that
model further, at a lower rate.
"""

import bundling

from fastflex_jax.training.recipes import Recipe

EXPERIMENT = bundling.experiment(
    "launch/bundle_general.py",
    "The bundled general model",
    __doc__,
    "general",
    Recipe(5600, 700, 2, 48, 2.2e-3, seed=3),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
