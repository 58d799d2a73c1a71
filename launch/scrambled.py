"""The control of section 4.3: does pre-training help through its language, or through the task?

    python launch/scrambled.py --out runs/scrambled --share runs/table3

About 7 minutes on two cores, or 11 without Table 3's run. Expect little loss from scrambling.
"""

import dataclasses

import common

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import statistics
from fastflex_jax.evaluation.outcomes import accuracies
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.learners.ensemble import tuning
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.online.regimes import Regime

PUBLISHED = {"the grammar": 23.0, "a scrambled language": 20.7}


def measure(context: Context, size: common.Size) -> Figures:
    regime = Regime("decoder", "encoder")
    scrambled = dataclasses.replace(size.pretraining or common.BUNDLED, scrambled=True)
    models = [context.model_or(size.pretraining), context.pretrain([scrambled])[0].model]
    validation, test = (
        context.sessions("shrdlurn", split, "paper") for split in ("validation", "test")
    )
    scores, settings = [], []
    for model in models:
        method = EnsembleMethod(model, regime, size.default_settings(regime))
        if size.exhaustive:
            method, _ = common.tune(context, size, model.fingerprint(), method, validation)
        played, _ = tuning.with_and_without_vote(method, test, context.engine)
        scores.append(accuracies(played))
        settings.append(method.settings.describe())
    return {
        "model": models[0].fingerprint(),
        "accuracy": [statistics.estimate(score) for score in scores],
        "settings": settings,
        "difference": statistics.paired_difference(scores[1], scores[0]),
    }


def present(figures: Figures) -> list[Section]:
    method = (
        "A second model was pre-trained with every word replaced and the word order shuffled, in "
        "one consistent way. Each model kept only its decoder, and learned a new encoder for each "
        f"test speaker, on the paper's subset, with seed {figures['settings'][0]['seed']}. "
        "Accuracy is in percent, with 95% intervals over speakers."
    )
    rows = [
        [name, Estimate(*accuracy).text(), published, common.settings_text(settings)]
        for (name, published), accuracy, settings in zip(
            PUBLISHED.items(), figures["accuracy"], figures["settings"], strict=True
        )
    ]
    original, scrambled = PUBLISHED.values()
    difference = Estimate(*figures["difference"]).text("+")
    rows.append(["difference", difference, f"{scrambled - original:+.1f}", ""])
    table = Table(["pre-trained on", "ours", "published", "settings"], rows)
    return [Section("Online accuracy", [method, table])]


EXPERIMENT = Experiment(
    "launch/scrambled.py",
    "The scrambled-language control",
    __doc__,
    common.SIZES,
    measure,
    present,
    datasets=("shrdlurn",),
    takes_model=True,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
