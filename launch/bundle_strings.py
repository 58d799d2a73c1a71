"""Trains the string editor on simulated speakers. It ships in the package.

    python launch/bundle_strings.py --out runs/bundle_strings
    cp runs/bundle_strings/model/* fastflex_jax/bundled/strings/

From scratch that takes a few hours on one core. The bundled model went on from that of release
0.2.0, which had 7,000 steps on nearly the same speakers: name its folder with --model.
"""

import bundling

from fastflex_jax.sessions.meta_training import Recipe

EXPERIMENT = bundling.experiment(
    "launch/bundle_strings.py",
    "The bundled string editor",
    __doc__,
    "strings",
    Recipe(1800, 300, 2, 56, 2.5e-3),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
