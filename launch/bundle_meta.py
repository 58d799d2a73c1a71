"""Trains the blocks world's meta-learner on simulated speakers. It ships in the package.

    python launch/bundle_meta.py --out runs/bundle_meta
    cp runs/bundle_meta/model/* fastflex_jax/bundled/meta/

From scratch that takes several hours on one core. The bundled model went on, with --model, from one
that had 17,200 steps on nearly the same speakers.
"""

import bundling

from fastflex_jax.sessions.meta_training import Recipe

EXPERIMENT = bundling.experiment(
    "launch/bundle_meta.py",
    "The bundled meta-learner",
    __doc__,
    "blocks",
    Recipe(6000, 750, 4, 80, 3e-3, seed=1),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
