"""Trains on random grammars, and scores MiniSCAN: ten queries, after studying 14 items.

    python launch/composition.py --out runs/composition

About 8 minutes on one core. The model is in progress/grammars/ of the run's folder.
"""

import dataclasses
import itertools
import random
import runpy
from pathlib import Path

import cells

import fastflex_jax as ff
from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.errors import StoppedError
from fastflex_jax.evaluation import adaptation, outcomes
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.sessions import invented_words
from fastflex_jax.sessions.turns import Session, Turn, after_studying
from fastflex_jax.storage import files

PUBLISHED = {"people, published": 80.7, "MLC, sampling, published": 82.4}


@dataclasses.dataclass(frozen=True)
class Size:
    steps: int = 300
    sessions: int = 100


def miniscan(folder: Path, rng: random.Random) -> Session:
    """With invented words and tokens, since as stored a primitive spells its own output."""
    lines = files.read_text(folder / "mini_scan.txt").partition("*GRAMMAR*")[0].splitlines()
    items = [line[3:].split("OUT:") for line in lines if line.startswith("IN:")]
    names: dict[tuple[int, str], str] = {}

    def renamed(side: int, text: str) -> str:
        for word in text.split():
            while (side, word) not in names:
                if (new := invented_words.invented(rng)) not in names.values():
                    names[side, word] = new
        return " ".join(names[side, word] for word in text.split())

    return Session("miniscan", tuple(Turn("", renamed(0, a), renamed(1, b)) for a, b in items))


def measure(context: Context, size: Size) -> Figures:
    def heed_stop(_: object) -> None:
        if context.engine.stop.is_set():
            raise StoppedError("stopped; training will start again")

    example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "grammars.py"))
    folder, study = context.progress / "grammars", example["STUDY"]
    example["train"](folder, size.steps, overwrite=True, callback=heed_stop)
    cases = {
        "MiniSCAN": [
            dataclasses.replace(miniscan(context.data["miniscan"], random.Random(n)), name=str(n))
            for n in range(size.sessions)
        ],
        "new random grammars": list(itertools.islice(example["speakers"](1), size.sessions)),
    }
    learners = {
        "trained on grammars": ("meta", ff.load_model(folder)),
        "general": ("meta", None),
        "memory": ("memory", None),
    }
    rows: Figures = {name: {} for name in learners}
    for (name, (learner, model)), case in itertools.product(learners.items(), cases):
        method = catalog.method_of(learner, model, {}, "text", "words")
        sessions = [after_studying(each, study) for each in cases[case]]
        played = adaptation.adapt(method, sessions, context.engine)
        rows[name][case] = outcomes.online_accuracy(played)
    made = {"general": ff.load_model("general").fingerprint(), **dataclasses.asdict(size)}
    return cells.rounded({**made, "rows": rows})


def present(figures: Figures) -> list[Section]:
    method = (
        "Whole queries right, in percent, over {sessions} renamings of MiniSCAN and {sessions} "
        "grammars. The first model had {steps:,} steps on grammars, with seed 0, after `general`."
    )
    rows = [[name, *map(percent, row.values())] for name, row in figures["rows"].items()]
    rows += [[name, str(accuracy), ""] for name, accuracy in PUBLISHED.items()]
    table = Table(["", *figures["rows"]["general"]], rows)
    return [Section("After 14 study items", [method.format(**figures), table])]


EXPERIMENT = Experiment(
    "launch/composition.py",
    "Composition",
    __doc__,
    {"two_cores": Size(), "paper": Size(20_000), "tiny": Size(1, 2)},
    measure,
    present,
    datasets=("miniscan",),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
