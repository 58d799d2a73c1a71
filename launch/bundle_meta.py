"""Trains the meta-learner on simulated speakers. It ships in the package.

    python launch/bundle_meta.py --out runs/bundle_meta
    cp runs/bundle_meta/model/* fastflex_jax/bundled/meta/

60 to 90 minutes on one core. The kept run was quicker for these settings, which only suit a CPU:

    XLA_FLAGS="--xla_cpu_experimental_ynn_fusion_type=individual_dot
               --xla_cpu_prefer_vector_width=512"
    MALLOC_MMAP_THRESHOLD_=4000000000 MALLOC_TRIM_THRESHOLD_=4000000000
"""

from fastflex_jax import hosts
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.models import folders
from fastflex_jax.reports.page import Section, Table, percent
from fastflex_jax.tasks.blocks.simulation.meta_training import MetaTraining
from fastflex_jax.training.loop import Schedule


def measure(context: Context, recipe: MetaTraining) -> Figures:
    (trained,) = context.train_each(MetaTraining.train, [recipe])
    model = recipe.model(trained.params)
    if hosts.is_first():
        model.write(context.folder / "model")
    return {
        "meta": model.fingerprint(),
        "parameters": folders.count_weights(model.params),
        "sessions": recipe.schedule.steps * recipe.batch_size,
        "turns": recipe.turns,
        "best": trained.best,
        "history": trained.history,
    }


def present(figures: Figures) -> list[Section]:
    method = (
        "It saw {sessions:,} simulated sessions of {turns} turns, each once. It is validated on "
        "further simulated speakers, some of whom talk nonsense.".format(**figures)
    )
    step, accuracy, loss = figures["best"]
    row = [f"{figures['parameters']:,}", f"{step:,}", percent(accuracy), f"{loss:.3f}"]
    header = ["parameters", "step kept", "turns right on validation (%)", "loss of a turn (nats)"]
    return [Section("The offline phase", [method, Table(header, [row])])]


EXPERIMENT = Experiment(
    "launch/bundle_meta.py",
    "The bundled meta-learner",
    __doc__,
    {
        "two_cores": MetaTraining(),
        "paper": MetaTraining(128, Schedule(100_000, 5000), batch_size=16, learning_rate=4e-3),
        "tiny": MetaTraining(4, Schedule(1, 1), batch_size=1, turns=4, held_out_size=1),
    },
    measure,
    present,
    outputs=("model/config.json", "model/model.safetensors"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
