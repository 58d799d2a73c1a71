"""Writes simulated people who describe edits to words, as a session file.

python examples/string_editors.py FOLDER [SPEAKERS]
"""

import csv
import itertools
import sys
from pathlib import Path

import fastflex_jax as ff


def write_sessions(folder: Path, speakers: int = 6000, turns: int = 64, seed: int = 0) -> None:
    """One file, in which the column `speaker` tells the sessions apart."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "speakers.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["speaker", "state", "utterance", "target"])
        for session in itertools.islice(ff.simulate("strings", seed, turns), speakers):
            writer.writerows([session.name, *turn] for turn in session.turns)


if __name__ == "__main__":
    write_sessions(Path(sys.argv[1]), *map(int, sys.argv[2:]))
