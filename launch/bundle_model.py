"""Trains the model that ships in the package, and scores it on unseen data.

    python launch/bundle_model.py --out runs/bundle_model
    cp runs/bundle_model/model/* fastflex_jax/bundled/seq2conv/

About 2 minutes on two cores. Expect over 98% of whole states right on every split.
"""

import common

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.learners.ensemble.pretraining import Pretraining, offline_accuracy
from fastflex_jax.models import folders
from fastflex_jax.system import hosts


def measure(context: Context, recipe: Pretraining) -> Figures:
    model, best, _ = context.pretrain([recipe])[0]
    if hosts.is_first():
        model.write(context.folder / "model")
    published = {session.name: session.turns for session in context.sessions("offline")}
    return {
        "model": model.fingerprint(),
        "parameters": folders.count_weights(model.params),
        "best_step": best.step,
        "accuracy": {
            "our validation split": best.accuracy,
            "our test split": offline_accuracy(model, recipe.split("test")),
            "the authors' valid.txt": offline_accuracy(model, published["valid"]),
            "the authors' test.txt": offline_accuracy(model, published["test"]),
        },
    }


def present(figures: Figures) -> list[Section]:
    text = (
        f"A seq2conv model of {figures['parameters']:,} parameters, kept at step "
        f"{figures['best_step']:,}, where it did best on our validation split. It saw none of the "
        "instructions or piles of these four sets."
    )
    rows = [[name, percent(accuracy)] for name, accuracy in figures["accuracy"].items()]
    return [Section("Unseen data", [text, Table(["data", "whole states right (%)"], rows)])]


EXPERIMENT = Experiment(
    "launch/bundle_model.py",
    "The bundled model",
    __doc__,
    {"two_cores": common.BUNDLED, "paper": common.AUTHORS, "tiny": common.TINY},
    measure,
    present,
    datasets=("offline",),
    outputs=("model/config.json", "model/model.safetensors"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
