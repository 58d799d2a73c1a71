"""Trains the prior learner's networks on simulated speakers. These ship in the package.

    python launch/bundle_prior.py --out runs/bundle_prior
    cp runs/bundle_prior/model/* fastflex_jax/bundled/prior/

About 12 minutes on one core. Expect the executor to be exact, and the reader right on 70% of the
turns of held-out simulated speakers.
"""

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.learners.prior import training
from fastflex_jax.models import folders
from fastflex_jax.system import hosts
from fastflex_jax.training.loop import Schedule


def measure(context: Context, recipe: training.Recipe) -> Figures:
    (trained,) = context.train_each(training.train, [recipe])
    if hosts.is_first():
        trained.model.write(context.folder / "model")
    return {
        "prior": trained.model.fingerprint(),
        "speakers": recipe.speakers,
        "words": len(trained.model.vocabulary),
        "networks": {
            name: [folders.count_weights(params), *getattr(trained, name)]
            for name, params in trained.model.params.items()
        },
    }


def present(figures: Figures) -> list[Section]:
    method = (
        f"The reader was trained on {figures['speakers']:,} simulated speakers, and knows "
        f"{figures['words']:,} words. It is validated on turns of further speakers, some of whom "
        "talk nonsense. The executor is validated on random selectors and states of 1 to 12 piles, "
        "and must get every verb right."
    )
    rows = [
        [name, f"{size:,}", f"{step:,}", percent(accuracy)]
        for name, (size, step, accuracy, _) in figures["networks"].items()
    ]
    table = Table(["network", "parameters", "step kept", "right on validation (%)"], rows)
    return [Section("The offline phase", [method, table])]


EXPERIMENT = Experiment(
    "launch/bundle_prior.py",
    "The bundled prior",
    __doc__,
    {
        "two_cores": training.Recipe(),
        "paper": training.Recipe(96, reader=Schedule(100_000, 5000), speakers=30_000),
        "tiny": training.Recipe(4, Schedule(2, 2), Schedule(1, 1), speakers=2, turns=4),
    },
    measure,
    present,
    outputs=("model/config.json", "model/model.safetensors"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
