"""The standard grid: every learner on every data set. The docs' table of learners comes from it.

    python launch/suite.py --out runs/suite
    python launch/suite.py --split test --out runs/suite_test

On two cores, the validation split takes about 30 minutes and the test split about an hour.
It needs `.[benchmarks,hub]`, and downloads two models, unless --only leaves those learners out.
"""

import dataclasses
import random
import runpy
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cells

import fastflex_jax as ff
from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.datasets import named
from fastflex_jax.errors import InputError, StoppedError
from fastflex_jax.evaluation import grid, outside
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.storage import files

ROOT = Path(__file__).parent.parent
FEW_SHOT, MINILM, FREE_ENGLISH = "few_shot", "edits-minilm", "free_english"
# These rows have a learner, a model and options.
VARIANTS: dict[str, Any] = {
    MINILM: ("edits", MINILM, {}),
    "one_copy": ("ensemble", None, {"copies": 1}),
}
_BASELINES = ("parser", FEW_SHOT, "memory", "unchanged")
LEARNERS = ("edits", MINILM, "crf", "meta", "ensemble", "one_copy", "prior", *_BASELINES)
# The data sets whose domain each learner was trained or tuned on.
_FOR_EDITS = ("sgd", "slurp", "woz", "alchemy", "everyday", "shrdlurn", "strings", FREE_ENGLISH)
SEEN = {
    **dict.fromkeys(("edits", "ensemble", *VARIANTS), _FOR_EDITS),
    "crf": ("sgd", "slurp"),
    "meta": ("alchemy", "shrdlurn", "strings"),
    **dict.fromkeys(("prior", "parser"), ("shrdlurn",)),
}


@dataclasses.dataclass(frozen=True)
class Size:
    """Sessions are cut to `turns`. The language model answers a `sample` of each data set's."""

    turns: int | None = None
    sample: int = 12
    language_model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Case(NamedTuple):
    dataset: str
    task: str
    altered: Callable[[ff.Session], ff.Session] = lambda session: session


def first_turns(session: ff.Session, count: int | None = 200) -> ff.Session:
    starts = tuple(n for n in session.conversations if n < (count or len(session.turns)))
    return dataclasses.replace(session, turns=session.turns[:count], conversations=starts)


def first_instructions(session: ff.Session) -> ff.Session:
    return ff.Session(session.name, tuple(session.turns[n] for n in session.conversations))


CASES = {
    "SGD": Case("sgd", "json"),
    "SLURP": Case("slurp", "json"),
    "WOZ, the first 200 turns": Case("woz", "json", first_turns),
    "Alchemy, first instructions": Case("alchemy", "json", first_instructions),
    "everyday, as JSON": Case("everyday", "json"),
    "everyday, as text": Case("everyday", "text"),
    "free English": Case(FREE_ENGLISH, "json"),
    "blocks": Case("shrdlurn", "blocks"),
    "blocks as JSON, words replaced": Case("shrdlurn", "json", ff.replace_words),
    "blocks as text, words replaced": Case("shrdlurn", "text", ff.replace_words),
    "editing words, words replaced": Case("strings", "text", ff.replace_words),
}


def sessions_of(context: Context, case: Case, domain: Domain, size: Size) -> list[ff.Session]:
    if case.dataset == FREE_ENGLISH:  # It has no split.
        sessions = ff.read_sessions(ROOT / "examples" / FREE_ENGLISH, task="json")
    else:
        folder = context.data.get(case.dataset)
        sessions = named.read(case.dataset, domain, context.split, folder=folder)[0]
    return [first_turns(case.altered(each), size.turns) for each in sessions]


def prompted(
    context: Context, domain: Domain, sessions: Sequence[ff.Session], size: Size
) -> grid.Cell:
    """The language model of `examples/few_shot.py`, which sees every turn and answers a few."""
    make = runpy.run_path(str(ROOT / "examples" / "few_shot.py"))["FewShot"]
    places = [(each, n) for each in sessions for n in range(len(each.turns))]
    turns, predictions, seconds = [], [], []
    for session, number in random.Random(0).sample(places, min(size.sample, len(places))):
        if context.engine.stop.is_set():
            raise StoppedError("stopped and saved")
        learner = outside.OutsideLearner(domain, make(size.language_model))
        for earlier in session.turns[:number]:
            learner.learn(earlier.request, earlier.target)
        began = time.process_time()
        predictions.append(learner.predict((turn := session.turns[number]).request))
        seconds.append(time.process_time() - began)
        turns.append(turn)
    sample = Outcome.of(ff.Session("sample", tuple(turns)), predictions)
    return grid.figures([sample], seconds) | {"first_ten_accuracy": None}


def cell(context: Context, size: Size, learner: str, name: str) -> grid.Cell:
    domain = catalog.domain_of({"task": (case := CASES[name]).task})
    if learner == FEW_SHOT:
        if not (kept := context.progress / f"case{list(CASES).index(name)}.json").is_file():
            sessions = sessions_of(context, case, domain, size)
            files.write_json(kept, prompted(context, domain, sessions, size))
        return files.read_json(kept)
    kind, model, options = VARIANTS.get(learner, (learner, None, {}))
    if kind == "ensemble" and case.task == "text":
        return "it is too slow on text for this grid"
    try:
        method = catalog.method_of(
            kind, ff.load_model(model) if model else None, options, case.task
        )
        sessions = sessions_of(context, case, method.domain, size)
    except InputError as error:
        sessions_of(context, case, domain, size)  # A fault in the data is no learner's.
        return str(error).partition(";")[0]
    return grid.play([(method, sessions)], context.engine)[0][1]


def measure(context: Context, size: Size) -> Figures:
    rows = context.earlier.get("rows", {}) | {
        learner: {name: cell(context, size, learner, name) for name in CASES}
        for learner in context.parts
    }
    ordered = {learner: rows[learner] for learner in LEARNERS if learner in rows}
    return cells.rounded({"split": context.split, "sample": size.sample, "rows": ordered})


def headline(figures: Figures) -> list[Any]:
    """Data sets are the rows, since their names are the longer."""

    def text(learner: str, name: str) -> str:
        if isinstance(found := figures["rows"][learner].get(name, ""), str):
            return ""
        is_seen = CASES[name].dataset in SEEN.get(learner, ())
        return grid.text(found, "online_accuracy") + "†" * is_seen

    rows = [[name, *(text(learner, name) for learner in figures["rows"])] for name in CASES]
    note = (
        "† marks a domain that the learner was trained or tuned on. A learner cannot take, or was "
        f"not run on, a data set whose cell is empty. `{FEW_SHOT}` is a prompted language model of "
        f"135 million weights, scored on only {figures['sample']} turns of each. "
        "`one_copy` is `ensemble` with one copy in place of seven. Free English has no test split."
    )
    return [Table([f"online accuracy (%), {figures['split']}", *figures["rows"]], rows), note]


def present(figures: Figures) -> list[Section]:
    blank = dict.fromkeys(CASES, "it was not run")
    rows = {learner: blank | row for learner, row in figures["rows"].items()}
    return [Section("Learners by data sets", headline(figures)), *grid.sections(rows)]


EXPERIMENT = Experiment(
    "launch/suite.py",
    "The suite",
    __doc__,
    {"two_cores": Size(), "paper": Size(sample=1000), "tiny": Size(2, 1)},
    measure,
    present,
    datasets=("sgd", "slurp", "woz", "alchemy", "shrdlurn", "strings"),
    parts=LEARNERS,
    takes_split=True,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
