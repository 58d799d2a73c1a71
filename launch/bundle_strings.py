"""Trains the string editor on simulated speakers. It ships in the package.

    python launch/bundle_strings.py --out runs/bundle_strings
    cp runs/bundle_strings/model/* fastflex_jax/bundled/strings/

Several hours on two cores. It resumes, and uses every core or device. With --model it trains that
model further, at a lower rate.
"""

import bundling

from fastflex_jax.training.recipes import Recipe

EXPERIMENT = bundling.experiment(
    "launch/bundle_strings.py",
    "The bundled string editor",
    __doc__,
    "strings",
    Recipe(2400, 600, 2, 56, 2e-3, seed=2),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
