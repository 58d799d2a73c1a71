"""The meta-learner on the 96 test speakers and on word recovery, alone and with Algorithm 1.

    python launch/meta_learner.py --out runs/meta_learner

About 8 minutes on one core.
"""

import dataclasses
import itertools
import time
from collections.abc import Sequence

import cells
import jax
import numpy as np
import prior_learner
import table2

import fastflex_jax as ff
from fastflex_jax import bundled, user_tasks
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.engine.codecs import Template
from fastflex_jax.models.meta import Turns
from fastflex_jax.models.meta_model import MetaModel, Network, label_loss
from fastflex_jax.online import padding
from fastflex_jax.reports import statistics
from fastflex_jax.reports.page import Section, Table, percent
from fastflex_jax.reports.statistics import Estimate
from fastflex_jax.sessions import adaptation, outcomes
from fastflex_jax.sessions.turns import Session
from fastflex_jax.tasks.blocks.learners import in_context
from fastflex_jax.tasks.blocks.methods import MetaMethod
from fastflex_jax.tasks.blocks.simulation import wide


@dataclasses.dataclass(frozen=True)
class Size:
    """`rates` are SGD's, for Algorithm 1, which is tried on validation and `simulated` speakers."""

    timed_turns: tuple[int, ...] = (100, 2000)
    rates: tuple[float, ...] = (3e-4, 1e-3, 3e-3)
    steps: int = 10
    simulated: int = 16


def milliseconds_a_turn(turns: Sequence[int]) -> dict[int, float]:
    """To rank and then learn each of these turns: the median over it and the nine before it."""
    learner, times = ff.make_learner("meta"), []
    stream = (turn for session in wide.sessions("timing", 80) for turn in session.turns)
    for turn in itertools.islice(stream, max(turns)):
        began = time.perf_counter()
        learner.rank(*turn.request)
        learner.learn(*turn)
        times.append(time.perf_counter() - began)
    return {turn: 1000 * float(np.median(times[:turn][-10:])) for turn in turns}


def labelling_task(model: MetaModel) -> ff.Task:
    """Copies of the labeller learn by gradient, from the reader's vectors for each turn."""
    network = Network(model.sizes)
    return ff.Task(
        model.params,
        lambda params, turn: network.logits(params, turn["vectors"][None], turn["labels"][None])[0],
        lambda logits, turn: label_loss(logits, turn["labels"]),
        adapts=lambda path: path.startswith("labeller"),
        decode=lambda params, turn: network.search(params, turn["vectors"], turn["piles"])[1][0],
    )


def as_vectors(model: MetaModel, sessions: Sequence[Session]) -> list[user_tasks.Session]:
    """The reader is causal, so a turn's vectors owe nothing to its answer or to later turns."""
    program, read = in_context.program_of(model), jax.jit(Network(model.sizes).read_session)
    found: list[user_tasks.Session] = []
    for session in sessions:
        _, turns = program.encode([(turn.request, turn.target) for turn in session.turns])
        inputs, answers = Template.tightest(turns, program.shapes).stack(
            turns, padding.bucket(len(turns), [128])
        )
        fields = Turns(**inputs, labels=answers["labels"])  # type: ignore[arg-type]
        vectors = np.asarray(read(model.params, fields).cells)
        rows = zip(session.turns, vectors, answers["labels"], strict=False)
        found.append([({"vectors": v, "piles": len(t.state)}, {"labels": y}) for t, v, y in rows])
    return found


def with_algorithm_1(context: Context, size: Size, speakers: dict[str, list[Session]]) -> Figures:
    model = bundled.meta_model()
    rows: Figures = {}
    task, encoded = labelling_task(model), {n: as_vectors(model, s) for n, s in speakers.items()}
    grid = {"none": ff.Settings(1, 0, select="vote")} | {
        f"7 copies, {size.steps} steps of SGD at {rate:g}": ff.Settings(
            7, size.steps, "sgd", rate, select="vote"
        )
        for rate in size.rates
    }
    scores: dict[tuple[str, str], list[float]] = {}
    for (label, settings), (name, sessions) in itertools.product(grid.items(), encoded.items()):
        outputs = user_tasks.run_task(task, sessions, settings, context.engine)
        scores[label, name] = [
            float(np.mean([out == y["labels"].tolist() for out, (_, y) in zip(*pair, strict=True)]))
            for pair in zip(outputs, sessions, strict=True)
        ]
        gain = statistics.paired_difference(scores[label, name], scores["none", name])
        rows.setdefault(label, {})[name] = [np.mean(scores[label, name]), gain]
    return rows


def measure(context: Context, size: Size) -> Figures:
    method = MetaMethod(bundled.meta_model())

    def played(sessions: Sequence[Session]) -> dict[str, list[outcomes.Outcome]]:
        ways = prior_learner.both_ways(sessions)
        return {way: adaptation.adapt(method, each, context.engine) for way, each in ways.items()}

    test, validation = (context.sessions("shrdlurn", split) for split in ("test", "validation"))
    recovery, checks = context.sessions("word_recovery"), played(validation)
    simulated = list(
        itertools.islice(wide.sessions("tuning", len(validation[0].turns)), size.simulated)
    )
    figures = {
        "meta": method.model.fingerprint(),
        "speakers": len(test),
        "people": {
            way: {
                "top_1": statistics.estimate(outcomes.accuracies(each)),
                "top_5": statistics.estimate([outcome.top_5_accuracy for outcome in each]),
                "validation": outcomes.online_accuracy(checks[way]),
            }
            for way, each in played(test).items()
        },
        "recovery": {
            way: {
                name: part.mean()
                for name, part in table2.by_condition(
                    recovery, np.array(outcomes.accuracies(each))
                ).items()
            }
            for way, each in played(recovery).items()
        },
        "turns": milliseconds_a_turn(size.timed_turns),
        "algorithm_1": with_algorithm_1(
            context, size, {"validation speakers": validation, "simulated speakers": simulated}
        ),
    }
    return cells.rounded(figures)


def present(figures: Figures) -> list[Section]:
    method = (
        f"Mean online accuracy in percent over the full logs of {figures['speakers']} test "
        "speakers, with 95% intervals over them."
    )
    people = [
        [way, *(Estimate(*row[n]).text() for n in ("top_1", "top_5")), percent(row["validation"])]
        for way, row in figures["people"].items()
    ]
    cost = "Ranking and then learning takes " + " and ".join(
        f"{ms:.0f} ms at turn {int(turn):,}" for turn, ms in figures["turns"].items()
    )
    recovery = [[way, *map(percent, row.values())] for way, row in figures["recovery"].items()]
    joined = [
        [
            label,
            *(
                percent(m) + f", {Estimate(*g).text('+')}" * (label != "none")
                for m, g in row.values()
            ),
        ]
        for label, row in figures["algorithm_1"].items()
    ]
    how = (
        "Copies of the labeller take gradient steps on the turns so far, and vote. The rest "
        "stays frozen. Each cell is the share of turns with every edit right, and its paired gain."
    )
    return [
        Section(
            "Human speakers",
            [method, Table(["", "top 1", "top 5", "validation speakers"], people), f"{cost}."],
        ),
        Section(
            "Word recovery",
            [Table(["corrupted", *figures["recovery"][prior_learner.TYPED]], recovery)],
        ),
        Section(
            "With Algorithm 1",
            [how, Table(["online steps", *figures["algorithm_1"]["none"]], joined)],
        ),
    ]


EXPERIMENT = Experiment(
    "launch/meta_learner.py",
    "The meta-learner",
    __doc__,
    {"two_cores": Size(), "paper": Size(simulated=256), "tiny": Size((2,), (1e-3,), 1, 1)},
    measure,
    present,
    datasets=("shrdlurn", "word_recovery"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
