"""The README's tables, from the kept figures of each script."""

import statistics
from collections.abc import Callable, Mapping

import cells
import conversations
import edits
import general_model
import prior_learner
import strings
import table1
import table2
import table3

from fastflex_jax.cli.experiments import Figures
from fastflex_jax.evaluation.page import Table, percent
from fastflex_jax.evaluation.statistics import Estimate

Kept = Mapping[str, Figures]


def tables(figures: Kept, speed_ups: Callable[[Figures], Table]) -> list[Table]:
    speed = [row[:2] for row in speed_ups(figures["speed"]).rows]
    return [
        _untrained(figures),
        _conversations(figures),
        _people(figures),
        _paper(figures),
        _regset(figures),
        Table(["speed of Algorithm 1, with default settings on two CPU cores", "speed-up"], speed),
    ]


def _untrained(figures: Kept) -> Table:
    names = {
        "WOZ's first 200 validation turns, as JSON": (f"{edits.WOZ}, as JSON", None),
        "Alchemy's first instructions in dev, as text": (
            f"{edits.ALCHEMY}, as text",
            general_model.ALCHEMY,
        ),
        "stacking blocks as text, 96 people, words replaced": (
            f"{edits.BLOCKS}, as text",
            general_model.BLOCKS,
        ),
        "editing words, 14 people, words replaced": (
            f"{edits.EDITORS}, as text",
            general_model.EDITORS,
        ),
    }
    ours, general = figures["edits"]["rows"]["people"], figures["general_model"]["rows"]
    rows = [
        [
            name,
            percent(ours["edits"][case]["accuracy"]),
            percent(general[same]["accuracy"]) if same else "",
            percent(ours["memory"][case]["accuracy"]),
        ]
        for name, (case, same) in names.items()
    ]
    title = "real people, with no training on the domain: online accuracy (%)"
    return Table([title, "**edits**", "general", "edit lookup"], rows)


def _conversations(figures: Kept) -> Table:
    rows = [
        [title, conversations.score(figures["conversations"], name, "test"), published]
        for name, (title, published, _) in conversations.BENCHMARKS.items()
    ]
    title = "conversations, trained on states alone and running free: test accuracy (%)"
    return Table([title, "**edits** (3 seeds, and their range)", "published"], rows)


def _people(figures: Kept) -> Table:
    def editors(row: str) -> list[Estimate]:
        both = (strings.ENGLISH, strings.REPLACED)
        return [figures["strings"][words][row]["accuracy"] for words in both]

    prior = figures["prior_learner"]["people"].values()
    estimates = {
        "stacking blocks, 96 people: **the meta-learner**": [
            row["top_1"] for row in figures["meta_learner"]["people"].values()
        ],
        "the same: **the prior**": [row["ablation"][prior_learner.WHOLE] for row in prior],
        "editing words, 14 people: **the meta-learner**": editors(strings.META),
        "the same: no online learning": editors(strings.FROZEN),
    }
    rows = [[name, *(Estimate(*each).text() for each in pair)] for name, pair in estimates.items()]
    parser = str(prior_learner.PUBLISHED_PARSER)
    rows.insert(2, ["the same: the game's parser, published", parser, "it knows no words"])
    header = ["learning real people: online accuracy (%)", strings.ENGLISH, strings.REPLACED]
    return Table(header, rows)


def _paper(figures: Kept) -> Table:
    seq2conv = next(row for row in figures["table1"]["chosen"] if row["name"] == "seq2conv")
    humans, best = figures["table3"]["rows"], figures["table3"]["best"]
    rows: list[list[object]] = [
        [
            "the pre-trained model, on unseen instructions of its grammar",
            percent(seq2conv["test"]),
            table1.PUBLISHED["seq2conv"][1],
        ],
        [
            "Algorithm 1, with 1, 2, 3 and all of that grammar's words replaced (3 seeds)",
            ", ".join(map(percent, figures["table2"]["accuracy"][table2.FIRST].values())),
            ", ".join(map(str, table2.ROWS[table2.FIRST][1])),
        ],
        [
            "Algorithm 1 on the 96 people, on the paper's subset of their turns",
            Estimate(*humans[best]["accuracy"]).text(),
            max(table3.PUBLISHED.values())[0],
        ],
        ["the same, averaging the k copies", Estimate(*humans[best]["vote"]).text(), ""],
        [
            "the same, with no pre-training",
            Estimate(*humans[table3.SCRATCH]["accuracy"]).text(),
            table3.PUBLISHED[table3.SCRATCH][0],
        ],
    ]
    return Table(["reproducing the first paper: accuracy (%)", "ours", "published"], rows)


def _regset(figures: Kept) -> Table:
    def perf_at_90(script: str, cell: str) -> str:
        runs = figures[script]["cells"][cell]
        if len(runs) == 1:
            return Estimate(runs[0]["perf_at_90"], *runs[0]["intervals"]["perf_at_90"]).text()
        return percent(statistics.mean(run["perf_at_90"] for run in runs))

    models = {
        "**soft automaton** (3 seeds)": "regset_automaton",
        "**tiny T5, pre-trained**": "regset_pretrained",
        "tiny T5, from scratch": "regset_byt5",
    }
    rows = [
        [cells.name(cell), *(perf_at_90(s, cells.name(cell)) for s in models.values()), theirs[2]]
        for cell, theirs in cells.PUBLISHED.items()
    ]
    return Table(["following regexes: perf@90 (%)", *models, "ByT5-Large, published"], rows)
