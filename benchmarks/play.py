"""How long a player waits for the game's server, alone and among many.

    python benchmarks/play.py --out runs/play

About a minute on two idle cores.
"""

import dataclasses
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent import futures
from typing import Any

import numpy as np

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.domains.blocks.simulation import speakers
from fastflex_jax.evaluation.page import Section, Table


@dataclasses.dataclass(frozen=True)
class Crowd:
    """Each player waits about `pause` seconds before each request."""

    players: int
    turns: int
    pause: float


@dataclasses.dataclass(frozen=True)
class Size:
    crowds: tuple[Crowd, ...]
    model: str = "meta"


def play(url: str, crowd: Crowd, player: int) -> list[float]:
    """The seconds that guessing and confirming took, by turns."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    rng, seconds = random.Random(player), []

    def post(path: str, **body: Any) -> Any:
        time.sleep(rng.uniform(0, 2 * crowd.pause))
        began, kind = time.perf_counter(), {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{url}api/games{path}", json.dumps(body).encode(), kind)
        with opener.open(request) as response:
            answer = json.load(response)
        seconds.append(time.perf_counter() - began)
        return answer

    game = post("")
    said = (t.utterance for s in speakers.sessions(player) if s.name == "english" for t in s.turns)
    for utterance in list(itertools.islice(said, crowd.turns)):
        turn = {"utterance": utterance, "revision": game["revision"]}
        post(f"/{game['id']}/guesses", **turn)
        target = game["goal"] or " ".join(reversed(game["state"].split()))
        game = post(f"/{game['id']}/turns", **turn, target=target)
    if game["turns"] != crowd.turns:
        raise RuntimeError(f"the server kept {game['turns']} of {crowd.turns} turns")
    return seconds[1:]


def measure(_lab: Context, size: Size) -> Figures:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "fastflex_jax", "play", "--port=0", f"--out={folder}"]
        command.append(f"--model={size.model}")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().split()[-1]  # type: ignore[union-attr]
                for crowd in size.crowds:
                    with futures.ThreadPoolExecutor(crowd.players) as pool:
                        games = [pool.submit(play, url, crowd, n) for n in range(crowd.players)]
                    seconds = np.reshape([game.result() for game in games], (-1, 2))
                    waits = np.percentile(1000 * seconds, [50, 95, 100], axis=0).T.round().tolist()
                    rows.append([*dataclasses.astuple(crowd), *waits])
            finally:
                server.terminate()
    return {"rows": rows}


def present(figures: Figures) -> list[Section]:
    method = (
        "Simulated players use the default learner over HTTP, on the server's own machine. Times "
        "are in milliseconds: the median, the 95th percentile and the longest. Confirming includes "
        "writing the turn to disk and learning from it. The benchmark fails if a turn is lost."
    )
    rows = [
        [*row[:3], *(", ".join(f"{wait:.0f}" for wait in waits) for waits in row[3:])]
        for row in figures["rows"]
    ]
    header = ["players", "turns each", "pause (s)", "guesses", "confirming"]
    return [Section("Waiting for the server", [method, Table(header, rows)])]


_USUAL = Size((Crowd(1, 150, 0), Crowd(20, 15, 1)))

EXPERIMENT = Experiment(
    "benchmarks/play.py",
    "The game's server",
    __doc__,
    {"two_cores": _USUAL, "paper": _USUAL, "tiny": Size((Crowd(2, 2, 0),))},
    measure,
    present,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
