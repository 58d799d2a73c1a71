"""The README's tables of the two papers, from the kept figures of each script."""

import statistics
from collections.abc import Mapping

import cells
import table1
import table2
import table3

from fastflex_jax.cli.experiments import Figures
from fastflex_jax.evaluation.page import Table, percent
from fastflex_jax.evaluation.statistics import Estimate

Kept = Mapping[str, Figures]


def tables(figures: Kept) -> list[Table]:
    return [_paper(figures), _regset(figures)]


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
