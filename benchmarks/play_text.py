"""How long a player waits for a server that teaches the general model, alone and among many.

    python benchmarks/play_text.py --out runs/play_text

About a minute on two idle cores.
"""

import dataclasses

import play

EXPERIMENT = dataclasses.replace(
    play.EXPERIMENT,
    script="benchmarks/play_text.py",
    title="The server of a game of text",
    help=__doc__,
    sizes={
        name: dataclasses.replace(size, model="general")
        for name, size in play.EXPERIMENT.sizes.items()
    },
)

if __name__ == "__main__":
    EXPERIMENT.launch()
