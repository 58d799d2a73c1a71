"""Table 3: seven regimes on the 96 human test speakers (section 4.3).

    python launch/table3.py --out runs/table3

Allow two hours on two cores, or one with --settings docs/results/table3.json, which takes the kept
searches. Expect the best regime above 21%, and 4 points above no pre-training.
"""

from collections.abc import Sequence

import common

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import plots, statistics
from fastflex_jax.evaluation.outcomes import Outcome, accuracies
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.learners.ensemble import tuning
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.online.regimes import Regime

SCRATCH = "none/all"
# Accuracy and Pearson's r, by reuse/adapt.
PUBLISHED = {
    "all/encoder": (22.6, 0.84),
    "decoder/encoder": (23.0, 0.83),
    "all/embeddings": (18.2, 0.74),
    SCRATCH: (13.5, 0.58),
    "all/all": (21.3, 0.72),
    "decoder/all": (21.0, 0.70),
}
# The authors' code copies the trained encoder even where the paper says that it is random. So each
# of these published rows has a second counterpart here.
AS_CODED = {"decoder/encoder": "all/encoder", "decoder/all": "all/all", SCRATCH: "encoder/all"}
REGIMES = (*PUBLISHED, "encoder/all")
CONTRASTS = {
    "random minus pre-trained encoder": ("decoder/encoder", "all/encoder"),
    "the same, with the decoder adapting too": ("decoder/all", "all/all"),
    "the same, with a random decoder": (SCRATCH, "encoder/all"),
    "adapting the encoder minus only embeddings": ("all/encoder", "all/embeddings"),
    "frozen minus adapted decoder": ("all/encoder", "all/all"),
}


def summarise(selected: Sequence[Outcome], voted: Sequence[Outcome]) -> Figures:
    live = [outcome.session.live_accuracy() or 0.0 for outcome in selected]
    return {
        "speakers": len(selected),
        "turns": sum(len(outcome.predictions) for outcome in selected),
        "accuracy": statistics.estimate(accuracies(selected)),
        "by_speaker": [round(accuracy, 5) for accuracy in accuracies(selected)],
        "r": statistics.pearson(accuracies(selected), live),
        "vote": statistics.estimate(accuracies(voted)),
        "vote_gain": statistics.paired_difference(accuracies(voted), accuracies(selected)),
    }


def difference(rows: Figures, name: str, over: str) -> Estimate | None:
    if name == over or name not in rows or over not in rows:
        return None
    return statistics.paired_difference(rows[name]["by_speaker"], rows[over]["by_speaker"])


def measure(context: Context, size: common.Size) -> Figures:
    model = context.model_or(size.pretraining)
    validation, test = (
        context.sessions("shrdlurn", split, "paper") for split in ("validation", "test")
    )
    searches, rows = (dict(context.earlier.get(part, {})) for part in ("searches", "rows"))
    for name in context.parts:
        start = EnsembleMethod(model, Regime(*name.split("/")), size.settings())
        method, searches[name] = common.tune(context, size, name, start, validation)
        rows[name] = summarise(*tuning.with_and_without_vote(method, test, context.engine))

    for name, row in rows.items():
        row["over_scratch"] = row.get("over_scratch") or difference(rows, name, SCRATCH)
    kept = context.earlier.get("contrasts", {})
    return {
        "model": model.fingerprint(),
        "seed": size.seeds[0],
        "rows": rows,
        "best": max(rows, key=lambda name: rows[name]["accuracy"][0]),
        "best_on_validation": max(searches, key=lambda name: searches[name]["validation"]),
        "contrasts": {
            text: kept.get(text) or difference(rows, *pair) for text, pair in CONTRASTS.items()
        },
        "searches": searches,
    }


def gain_text(gain: Estimate | None) -> str:
    return "" if gain is None else Estimate(*gain).text("+")


def present(figures: Figures) -> list[Section]:
    rows, best = figures["rows"], figures["best"]

    def accuracy(name: str) -> str:
        return Estimate(*rows[name]["accuracy"]).text() if name in rows else "not run"

    main = [
        [
            name,
            accuracy(name),
            f"{AS_CODED[name]}: {accuracy(AS_CODED[name])}" if name in AS_CODED else "the same",
            published,
            common.correlation_text(rows.get(name, {}).get("r")),
            f"{published_r:.2f}",
        ]
        for name, (published, published_r) in PUBLISHED.items()
    ]
    gains = [
        [name, *(gain_text(row[gain]) for gain in ("over_scratch", "vote_gain"))]
        for name, row in rows.items()
    ]
    contrasts = [
        [
            text,
            gain_text(figures["contrasts"].get(text) or difference(rows, a, b)) or "not run",
            f"{PUBLISHED[a][0] - PUBLISHED[b][0]:+.1f}" if b in PUBLISHED else "",
        ]
        for text, (a, b) in CONTRASTS.items()
    ]
    shown = [name for name in PUBLISHED if name in rows and AS_CODED.get(name, name) in rows]
    series = {
        "ours, as the paper says": [rows[name]["accuracy"][0] for name in shown],
        "ours, as its code does": [rows[AS_CODED.get(name, name)]["accuracy"][0] for name in shown],
        "published": [PUBLISHED[name][0] / 100 for name in shown],
    }
    method = (
        f"Mean online accuracy in percent over {rows[best]['speakers']} test speakers, on the "
        f"{rows[best]['turns']:,} turns of the paper's subset, with seed {figures['seed']}. "
        "Intervals are 95%, over speakers. r is Pearson's, by speaker, between the "
        "first column and the game's live parser; the published r is against Wang et al.'s own "
        f"figures, which are not public. The best regime is {best}, and on the validation speakers "
        f"it was {figures['best_on_validation']}."
    )
    header = ["reuse/adapt", *series, "r", "published r"]
    plot = [plots.bars("accuracy by regime", shown, series)] if shown else []
    return [
        Section("Online accuracy", [method, Table(header, main), *plot]),
        Section(
            "Contrasts",
            [
                "In points, paired by speaker. The paper does not try --select vote, which "
                "averages the copies.",
                Table(["", "ours", "published"], contrasts),
                Table(["reuse/adapt", "over no pre-training", "gain from vote"], gains),
            ],
        ),
        Section(
            "Settings",
            [
                "Chosen on the three validation speakers. They are adapt's defaults, with vote "
                "wherever that did better on them.",
                common.search_table(figures["searches"]),
            ],
        ),
    ]


EXPERIMENT = Experiment(
    "launch/table3.py",
    "Table 3: human speakers",
    __doc__,
    common.SIZES,
    measure,
    present,
    datasets=("shrdlurn",),
    takes_model=True,
    parts=REGIMES,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
