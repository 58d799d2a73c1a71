"""Table 3: six regimes on the 96 human test speakers (section 4.3).

    python launch/table3.py --out runs/table3

Allow 100 minutes on two cores, most of it for the three regimes whose decoder adapts. Expect the
best regime above 21%, and 4 points above no pre-training.
"""

import dataclasses
from collections.abc import Sequence

import common

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.reports import plots, statistics
from fastflex_jax.reports.page import Section, Table, percent
from fastflex_jax.reports.statistics import Estimate
from fastflex_jax.tasks.blocks import tuning
from fastflex_jax.tasks.blocks.adaptation import EnsembleMethod
from fastflex_jax.tasks.blocks.outcomes import Outcome, accuracies
from fastflex_jax.tasks.blocks.regimes import Regime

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
CONTRASTS = {
    "random minus pre-trained encoder": ("decoder/encoder", "all/encoder"),
    "adapting the encoder minus only embeddings": ("all/encoder", "all/embeddings"),
    "frozen minus adapted decoder": ("all/encoder", "all/all"),
}


def summarise(selected: Sequence[Outcome], voted: Sequence[Outcome]) -> Figures:
    live = [outcome.session.live_accuracy() or 0.0 for outcome in selected]
    return {
        "speakers": len(selected),
        "turns": sum(len(outcome.predictions) for outcome in selected),
        "accuracy": statistics.estimate(accuracies(selected)),
        "r": statistics.pearson(accuracies(selected), live),
        "vote": statistics.estimate(accuracies(voted)),
        "vote_gain": statistics.paired_difference(accuracies(voted), accuracies(selected)),
    }


def measure(context: Context, size: common.Size) -> Figures:
    model = context.model_or(size.pretraining)
    validation, test = (
        context.sessions("shrdlurn", split, "paper") for split in ("validation", "test")
    )
    searches, rows = (dict(context.earlier.get(part, {})) for part in ("searches", "rows"))
    scores = {}
    for name in context.parts:
        start = EnsembleMethod(model, Regime(*name.split("/")), size.settings())
        method, searches[name] = common.tune(context, size, start, validation)
        selected, voted = tuning.with_and_without_vote(method, test, context.engine)
        rows[name], scores[name] = summarise(selected, voted), accuracies(selected)

    def gain(name: str, over: str) -> Estimate | None:
        if name == over or name not in rows or over not in rows:
            return None
        if name in scores and over in scores:
            return statistics.paired_difference(scores[name], scores[over])
        return Estimate(rows[name]["accuracy"][0] - rows[over]["accuracy"][0], None, None)

    for name, row in rows.items():
        row["over_scratch"] = row.get("over_scratch") or gain(name, SCRATCH)
    contrasts = context.earlier.get("contrasts", {})
    best = max(rows, key=lambda name: rows[name]["accuracy"][0])
    if best == context.earlier.get("best"):
        whole = context.earlier["full_logs"]
    else:
        settings = dataclasses.replace(size.settings(), **searches[best]["settings"])
        method = EnsembleMethod(model, Regime(*best.split("/")), settings)
        logs = context.sessions("shrdlurn", "test")
        whole = summarise(*tuning.with_and_without_vote(method, logs, context.engine))
    return {
        "model": model.fingerprint(),
        "seed": size.seeds[0],
        "rows": rows,
        "best": best,
        "best_on_validation": max(searches, key=lambda name: searches[name]["validation"]),
        "full_logs": whole,
        "contrasts": {text: contrasts.get(text) or gain(*pair) for text, pair in CONTRASTS.items()},
        "searches": searches,
    }


def gain_text(gain: Estimate | None) -> str:
    return "" if gain is None else Estimate(*gain).text("+")


def present(figures: Figures) -> list[Section]:
    rows, best, whole = figures["rows"], figures["best"], figures["full_logs"]
    main = [
        [
            name,
            Estimate(*row["accuracy"]).text(),
            PUBLISHED[name][0],
            common.correlation_text(row["r"]),
            f"{PUBLISHED[name][1]:.2f}",
            gain_text(row["over_scratch"]),
        ]
        for name, row in rows.items()
    ]
    votes = [
        [name, Estimate(*row["vote"]).text(), gain_text(row["vote_gain"])]
        for name, row in rows.items()
    ]
    main += [
        [name, "not run", row[0], "", f"{row[1]:.2f}", ""]
        for name, row in PUBLISHED.items()
        if name not in rows
    ]
    contrasts = [
        [
            text,
            gain_text(figures["contrasts"][text]) or "not run",
            f"{PUBLISHED[a][0] - PUBLISHED[b][0]:+.1f}",
        ]
        for text, (a, b) in CONTRASTS.items()
    ]
    series = {
        "ours": [row["accuracy"][0] for row in rows.values()],
        "published": [PUBLISHED[name][0] / 100 for name in rows],
    }
    method = (
        f"Mean online accuracy in percent over {rows[best]['speakers']} test speakers, on the "
        f"{rows[best]['turns']:,} turns of the paper's subset, with seed {figures['seed']}. "
        "Intervals are 95%, from resampling speakers. r is Pearson's, by speaker, against the "
        "game's live parser; the published r is against Wang et al.'s own figures, which are not "
        "public. A difference between rows of two runs, joined by --extend, has no interval."
    )
    full = (
        f"The table's best regime is {best}; on the validation speakers it was "
        f"{figures['best_on_validation']}. On the full logs, {whole['turns']:,} turns, {best} gets "
        f"{percent(whole['accuracy'][0])}% (r = {common.correlation_text(whole['r'])}), and "
        f"{percent(whole['vote'][0])}% with vote."
    )
    header = ["reuse/adapt", "ours", "published", "r", "published r", "over no pre-training"]
    return [
        Section(
            "Online accuracy",
            [
                method,
                Table(header, main),
                plots.bars("accuracy by regime", list(rows), series),
                full,
            ],
        ),
        Section("The paper's contrasts", [Table(["points", "ours", "published"], contrasts)]),
        Section(
            "Averaging the copies",
            [
                "The same settings with --select vote, which the paper does not try.",
                Table(["reuse/adapt", "with vote", "gain"], votes),
            ],
        ),
        Section(
            "Settings",
            [
                "Chosen on the three validation speakers. They are adapt's defaults, with vote "
                "wherever that did better on them.",
                *common.search_tables(figures["searches"]),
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
    parts=tuple(PUBLISHED),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
