"""The general model on real people, in domains that it was not trained on.

    python launch/general_model.py --out runs/general_model

About 6 minutes on one core.
"""

import dataclasses
import random
import time
from collections.abc import Sequence

import cells
import domains
import numpy as np
import own_domains

import fastflex_jax as ff
from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.domains.text import texts
from fastflex_jax.evaluation import adaptation, outcomes, statistics
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.sessions import discovery, invented_words
from fastflex_jax.sessions.turns import Session, Turn

BLOCKS = "the blocks speakers, as text, words replaced"
EDITORS = "the string editors, words replaced"
ALCHEMY = "Alchemy's first instructions in dev, as one session"


@dataclasses.dataclass(frozen=True)
class Size:
    timed_turns: tuple[int, ...] = (100, 1000)


def rewritten(session: Session, separator: str, renames: bool) -> Session:
    """With another separator, and perhaps an invented name for each token."""

    def token(text: str) -> str:
        if text == "#":
            return separator
        return invented_words.invented(random.Random(text)) if renames else text

    def state(text: str) -> str:
        return " ".join(map(token, text.split()))

    return Session(session.name, tuple(Turn(state(a), u, state(b)) for a, u, b in session.turns))


def timed_session(count: int) -> Session:
    """Its states have 32 tokens."""
    rng, turns = random.Random(0), []
    for _ in range(count):
        piles = [rng.choices("abcdef", k=2 + (n < 3)) for n in range(10)]
        before = " | ".join(map(" ".join, piles))
        piles[chosen := rng.randrange(10)].pop()
        turns.append(
            Turn(before, f"take one from number{chosen}", " | ".join(map(" ".join, piles)))
        )
    return Session("timed", tuple(turns))


def milliseconds_a_turn(turns: Sequence[int]) -> dict[int, float]:
    """To rank and then learn: the median over ten turns up to each."""
    learner, times = ff.make_learner("meta", task="text"), []
    for turn in timed_session(max(turns)).turns:
        began = time.perf_counter()
        learner.rank(*turn[:2])
        learner.learn(*turn)
        times.append(time.perf_counter() - began)
    return {turn: 1000 * float(np.median(times[:turn][-10:])) for turn in turns}


def measure(context: Context, size: Size) -> Figures:
    blocks = map(ff.replace_words, context.sessions("shrdlurn", "test"))
    editors = discovery.read_sessions(texts.domain(), [context.data["strings"]], "test")
    (alchemy,) = domains.alchemy(context.data).users
    cases = {
        BLOCKS: domains.blocks_as_text(list(blocks)),
        ALCHEMY: [alchemy],
        "the same, with its tokens renamed": [rewritten(alchemy, "#", True)],
        "the same, with another separator": [rewritten(alchemy, ";", False)],
        EDITORS: list(map(ff.replace_words, editors)),
    }
    rows: Figures = {}
    for name, sessions in cases.items():
        general, memory, unchanged = (
            adaptation.adapt(catalog.method_of(learner, None, {}, "text"), sessions, context.engine)
            for learner in ("meta", "memory", "unchanged")
        )
        rows[name] = {
            **own_domains.scores(general),
            "sessions": len(sessions),
            "estimate": statistics.estimate(outcomes.accuracies(general)),
            "memory": outcomes.online_accuracy(memory),
            "unchanged": outcomes.online_accuracy(unchanged),
        }
    times = milliseconds_a_turn(size.timed_turns)
    return cells.rounded(
        {"general": ff.load_model("general").fingerprint(), "rows": rows, "turns": times}
    )


def present(figures: Figures) -> list[Section]:
    rows = [
        [
            name,
            row["sessions"],
            Estimate(*row["estimate"]).text(),
            *(percent(row[each]) for each in ("memory", "unchanged")),
            f"{row['calibration_error']:.3f}",
        ]
        for name, row in figures["rows"].items()
    ]
    header = ["", "sessions", "general", "memory", "unchanged", "general's calibration error"]
    cost = "On a state of 32 tokens, ranking and then learning takes " + " and ".join(
        f"{ms:.0f} ms at turn {int(turn):,}" for turn, ms in figures["turns"].items()
    )
    method = "Mean online accuracy in percent, with 95% intervals over sessions."
    return [Section("With no training on the domain", [method, Table(header, rows), f"{cost}."])]


EXPERIMENT = Experiment(
    "launch/general_model.py",
    "The general model",
    __doc__,
    {"two_cores": Size(), "paper": Size(), "tiny": Size((2,))},
    measure,
    present,
    datasets=("shrdlurn", "strings", "alchemy"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
