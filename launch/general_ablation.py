"""The general model with each of its hand-made parts switched off.

    python launch/general_ablation.py --out runs/general_ablation

About five minutes on two cores.
"""

import dataclasses
import itertools
import runpy

import cells
import domains

import fastflex_jax as ff
from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import adaptation, outcomes
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.learners.in_context.codec import PARTS
from fastflex_jax.sessions.turns import after_studying


@dataclasses.dataclass(frozen=True)
class Size:
    grammars: int = 12
    editors: int = 4


def measure(context: Context, size: Size) -> Figures:
    grammars = runpy.run_path(str(domains.EXAMPLES / "grammars.py"))
    speakers = itertools.islice(grammars["speakers"](1), size.grammars)
    cases = {
        "blocks speakers": domains.blocks_as_text(
            list(map(ff.replace_words, context.sessions("shrdlurn", "validation")))
        ),
        "Alchemy": domains.alchemy(context.data).users,
        "simulated word editors": [
            ff.replace_words(each)
            for each in itertools.islice(ff.simulate("strings", 1, 60), size.editors)
        ],
        "shelves": domains.shelves(context.data).users,
        "random grammars": [after_studying(each, grammars["STUDY"]) for each in speakers],
    }

    def accuracy(name: str, part: str) -> float:
        # A grammar's states are empty, so they do not show that its tokens are words.
        tokens = "words" if name == "random grammars" else None
        method = catalog.method_of("meta", None, {"without": part}, "text", tokens)
        return outcomes.online_accuracy(adaptation.adapt(method, cases[name], context.engine))

    rows = {part: {name: accuracy(name, part) for name in cases} for part in ("", *PARTS)}
    return cells.rounded({"general": ff.load_model("general").fingerprint(), "rows": rows})


def present(figures: Figures) -> list[Section]:
    method = (
        "Mean online accuracy in percent, on validation data. The network was trained with all its "
        "parts, so a row shows how much it leans on one, and not how it would do if it were "
        "trained without."
    )
    rows = [
        [f"without `{part}`" if part else "`general`", *map(percent, row.values())]
        for part, row in figures["rows"].items()
    ]
    return [Section("Each part switched off", [method, Table(["", *figures["rows"][""]], rows)])]


EXPERIMENT = Experiment(
    "launch/general_ablation.py",
    "The general model's parts",
    __doc__,
    {"two_cores": Size(), "paper": Size(100, 40), "tiny": Size(1, 1)},
    measure,
    present,
    datasets=("shrdlurn", "alchemy"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
