"""Trains the blocks world's meta-learner on simulated speakers. It ships in the package.

    python launch/bundle_meta.py --out runs/bundle_meta
    cp runs/bundle_meta/model/* fastflex_jax/bundled/meta/

Several hours on two cores. It resumes, and uses every core or device. With --model it trains that
model further, at a lower rate.
"""

import bundling

from fastflex_jax.training.recipes import Recipe

EXPERIMENT = bundling.experiment(
    "launch/bundle_meta.py",
    "The bundled meta-learner",
    __doc__,
    "blocks",
    Recipe(6000, 750, 4, 80, 3e-3, seed=1),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
