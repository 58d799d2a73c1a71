"""Enumerates the regular languages, and checks our attributes against the published sets.

    python launch/regset_languages.py --out runs/regset_languages

About a minute on one core. Expect 43,385 languages, 34,252 of them star-free, and every published
Hard row to pass our filter.
"""

import dataclasses
import resource
import sys
import time

import cells

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.regset import attributes, enumeration, readers
from fastflex_jax.regset.examples import SPLITS, Example
from fastflex_jax.regset.generation import HardFilter

PUBLISHED = (2, 7, 33, 172, 968, 5_773, 36_430)
PUBLISHED_STAR_FREE = 34_252


@dataclasses.dataclass(frozen=True)
class Size:
    operators: int


def measure(context: Context, size: Size) -> Figures:
    began = time.perf_counter()
    levels = enumeration.shortest_regexes("ab", size.operators)
    star_free = [sum(language.is_star_free() for language in level) for level in levels]
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rows = {n: [row for split in SPLITS for row in context.examples(n, split)] for n in cells.SETS}
    explored, wanted = {row.regex for row in context.examples("explore", "train")}, HardFilter()

    def is_hard(row: Example) -> bool:
        language = attributes.of_regex(row.regex).language
        admitted = wanted.admits_language(language) and wanted.admits_string(language, row.string)
        return admitted and row.regex not in explored

    both = rows["explore"] + rows["hard"]
    return {
        "languages": list(map(len, levels)),
        "star_free": star_free,
        "enumeration_seconds": round(seconds, 1),
        "megabytes": peak // (2**20 if sys.platform == "darwin" else 2**10),
        "hard": [sum(map(is_hard, rows["hard"])), len(rows["hard"])],
        "labels": [len(both) - sum(map(readers.contradicts, both)), len(both)],
    }


def present(figures: Figures) -> list[Section]:
    counts, star_free = figures["languages"], figures["star_free"]
    rows = [
        ["languages", *(f"{n:,}" for n in (*counts, sum(counts)))],
        [
            "published",
            *(f"{n:,}" for n in (*PUBLISHED[: len(counts)], sum(PUBLISHED[: len(counts)]))),
        ],
        ["star-free", *(f"{n:,}" for n in (*star_free, sum(star_free)))],
    ]
    cost = (
        f"The published count of star-free languages up to 6 operators is {PUBLISHED_STAR_FREE:,}. "
        f"Finding the languages and testing them took {figures['enumeration_seconds']:.0f} "
        f"seconds, and the process peaked at {figures['megabytes']:,} MB."
    )
    agreement = "{:,} of the {:,} published Hard rows pass our Hard filter. ".format(
        *figures["hard"]
    ) + "{:,} of the {:,} labels of both sets agree with our DFAs.".format(*figures["labels"])
    table = Table(["operators", *map(str, range(len(counts))), "all"], rows)
    return [Section("Languages by size", [table, cost, agreement])]


EXPERIMENT = Experiment(
    "launch/regset_languages.py",
    "RegSet: the languages",
    __doc__,
    {"two_cores": Size(6), "paper": Size(6), "tiny": Size(3)},
    measure,
    present,
    datasets=cells.DATASETS,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
