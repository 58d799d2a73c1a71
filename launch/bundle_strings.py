"""Trains the string editor on simulated speakers. It ships in the package.

    python launch/bundle_strings.py --out runs/bundle_strings
    cp runs/bundle_strings/model/* fastflex_jax/bundled/strings/

From scratch that takes a few hours on one core. The bundled model went on, with --model, from one
that had 10,200 steps on nearly the same speakers.
"""

import bundling

from fastflex_jax.sessions.meta_training import Recipe

EXPERIMENT = bundling.experiment(
    "launch/bundle_strings.py",
    "The bundled string editor",
    __doc__,
    "strings",
    Recipe(2400, 600, 2, 56, 2e-3, seed=2),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
