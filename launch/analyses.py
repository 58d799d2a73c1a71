"""The analyses of section 5: what re-learned words mean, and where the network fails.

    python launch/analyses.py --out runs/analyses --share runs/table3

About a minute on two cores, or 6 without Table 3's run. Expect r above 0.7 against the parser.
"""

from collections.abc import Sequence
from typing import Any

import common
import numpy as np

from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.evaluation import adaptation, outcomes, plots, report, statistics
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.evaluation.turn_tables import draw_turns
from fastflex_jax.learners.ensemble import tuning
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.online.regimes import Regime

FIGURE_3A_SESSION = "remove_brown_every"
ORIGINALS = {"braun": "brown", "rmv": "remove", "evr": "every"}


def relearned_words(context: Context, size: common.Size, model: BlocksModel) -> Figures:
    regime = Regime("all", "new_words")
    learner: Any = EnsembleMethod(model, regime, size.default_settings(regime)).learner()
    session = {session.name: session for session in context.sessions("word_recovery")}[
        FIGURE_3A_SESSION
    ]
    for turn in session.turns:
        learner.learn(turn.request, turn.target)
    known = model.params["words"][1:]
    known = known / np.linalg.norm(known, axis=1, keepdims=True)
    cosines = {
        word: (known @ vector / np.linalg.norm(vector)).astype(float).round(3).tolist()
        for word, vector in learner.program.codec.embeddings(learner).items()
    }
    return {"vocabulary": model.vocabulary, "cosines": {word: cosines[word] for word in ORIGINALS}}


def worst_failures(ours: Sequence[Outcome], parser: Sequence[Outcome]) -> list[Figures]:
    """For the speakers on whom we trail most, the last turns that only the parser got right."""
    pairs = sorted(zip(ours, parser, strict=True), key=lambda p: p[0].accuracy - p[1].accuracy)
    failures = []
    for mine, theirs in pairs[:6]:
        rows = zip(outcomes.prediction_rows([mine]), theirs.correct, strict=True)
        failures += [row for row, parsed in rows if parsed and not row["correct"]][-2:]
    return failures


def measure(context: Context, size: common.Size) -> Figures:
    model, regime = context.model_or(size.pretraining), Regime()
    test = context.sessions("shrdlurn", "test", "paper")
    method = EnsembleMethod(model, regime, size.default_settings(regime))
    played = {"network": tuning.with_and_without_vote(method, test, context.engine)[0]}
    for name in ("parser", "memory"):
        played[name] = adaptation.adapt(catalog.method_of(name, None, {}), test, context.engine)
    by_speaker = {
        name: [round(o.accuracy, 4) for o in played[name]] for name in ("network", "parser")
    }
    return {
        "model": model.fingerprint(),
        "regime": str(regime),
        "settings": method.settings.describe(),
        "relearned": relearned_words(context, size, model),
        "by_speaker": by_speaker,
        "by_turn": {
            name: np.round(outcomes.accuracy_by_turn(run), 4).tolist()
            for name, run in played.items()
        },
        "by_novelty": {name: outcomes.accuracy_by_novelty(run) for name, run in played.items()},
        # These quote the speakers, so `write_docs.py` leaves them out of the repository.
        "quotations": worst_failures(played["network"], played["parser"]),
    }


def relearned_section(figures: Figures) -> Section:
    vocabulary, cosines = figures["vocabulary"], figures["cosines"]
    rows = []
    for word, original in ORIGINALS.items():
        ranked = sorted(zip(cosines[word], vocabulary, strict=True), reverse=True)
        rank = [known for _, known in ranked].index(original)
        nearest = f"{ranked[0][1]} ({ranked[0][0]:.2f})"
        rows.append(
            [word, original, f"{ranked[rank][0]:.2f}", f"{rank + 1} of {len(ranked)}", nearest]
        )
    return Section(
        "Re-learned words (Figure 3a)",
        [
            "The cosine similarity of each re-learned embedding to each pre-trained one, in the "
            f"copy with the lowest loss after the session {FIGURE_3A_SESSION}. In the published "
            "figure, brown is closer to rmv than to braun.",
            plots.similarities("similarities", list(cosines), vocabulary, list(cosines.values())),
            Table(["word", "original", "similarity", "its rank", "nearest word"], rows),
        ],
    )


def present(figures: Figures) -> list[Section]:
    ours, parser = figures["by_speaker"]["network"], figures["by_speaker"]["parser"]
    speakers = (
        f"The network is {figures['regime']} ({common.settings_text(figures['settings'])}, seed "
        f"{figures['settings']['seed']}), on the paper's subset. Against our parser r = "
        f"{common.correlation_text(statistics.pearson(ours, parser))}, and it is ahead on "
        f"{sum(np.greater(ours, parser))} of {len(ours)} speakers."
    )
    novelty = figures["by_novelty"]
    kinds = {f"{kind} ({part['turns']:,} turns)": kind for kind, part in novelty["network"].items()}
    series = {
        name: [run[k]["accuracy"] or 0.0 for k in kinds.values()] for name, run in novelty.items()
    }
    sections = [
        relearned_section(figures["relearned"]),
        Section(
            "By speaker",
            [speakers, plots.scatter("by speaker", parser, ours, "parser (%)", "network (%)")],
        ),
        Section("By turn", report.learning_curves(figures["by_turn"])),
        Section(
            "New and repeated utterances",
            [
                "Accuracy in percent over all turns. An utterance is repeated if its speaker has "
                "used exactly those words before.",
                plots.bars("by novelty", list(kinds), series),
                Table(["", *kinds], [[name, *map(percent, row)] for name, row in series.items()]),
            ],
        ),
    ]
    if figures.get("quotations"):
        text = (
            "For the speakers on whom the network trails most, late turns that only the parser got."
        )
        sections.append(
            Section("The worst failures", [text, draw_turns(BLOCKS, figures["quotations"])])
        )
    return sections


EXPERIMENT = Experiment(
    "launch/analyses.py",
    "Analyses",
    __doc__,
    common.SIZES,
    measure,
    present,
    datasets=("shrdlurn", "word_recovery"),
    takes_model=True,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
