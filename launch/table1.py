"""Table 1: five architectures on unseen instructions and piles (section 4.1).

    python launch/table1.py --out runs/table1

About 8 minutes on two cores. Expect seq2conv at 99% or more on the test split.
"""

import dataclasses
import itertools
from collections.abc import Sequence

import common

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.domains.blocks.corpus import Corpus
from fastflex_jax.evaluation import plots
from fastflex_jax.evaluation.page import Item, Section, Table, percent
from fastflex_jax.learners.ensemble.pretraining import Pretrained, Pretraining, offline_accuracy
from fastflex_jax.models.encoder_decoder import Architecture
from fastflex_jax.training.loop import Schedule

PUBLISHED = {
    "seq2seq": (78, 79),
    "seq2conv": (99, 100),
    "conv2seq": (73, 67),
    "conv2conv": (64, 74),
    "bow2seq": (57, 63),
}

# Width, LSTM layers, convolutional layers and dropout.
Shape = tuple[int, int, int, float]


@dataclasses.dataclass(frozen=True)
class Size:
    """Every shape trains for `search_steps`, and the best starts again for `steps`."""

    shapes: tuple[Shape, ...]
    search_steps: int
    steps: int
    corpus: Corpus = dataclasses.field(default_factory=Corpus)
    seed: int = 0


SIZES = {
    "two_cores": Size(((64, 1, 4, 0.2), (32, 2, 5, 0.2), (64, 1, 4, 0.0)), 800, 5000),
    "paper": Size(
        tuple(itertools.product((32, 64, 128, 256), (1, 2), (4, 5), (0.0, 0.2, 0.5))),
        20_000,
        20_000,
    ),
    "tiny": Size(((8, 1, 1, 0.0),), 2, 2, common.TINY.corpus),
}


def candidates(name: str, shapes: Sequence[Shape]) -> list[Architecture]:
    """Without shapes that differ only in layers of a kind that this architecture lacks."""
    return list(
        dict.fromkeys(
            Architecture(
                name, width, lstm if "seq" in name else 1, conv if "conv" in name else 4, drop
            )
            for width, lstm, conv, drop in shapes
        )
    )


def measure(context: Context, size: Size) -> Figures:
    def train(architectures: list[Architecture], steps: int) -> dict[Architecture, Pretrained]:
        schedule = Schedule(steps, min(steps, 1000), size.seed)
        recipes = [
            # Wide models are unstable at the rate that suits narrow ones.
            Pretraining(a, size.corpus, schedule, learning_rate=3e-3 if a.width <= 64 else 1e-3)
            for a in architectures
        ]
        return dict(zip(architectures, context.pretrain(recipes), strict=True))

    tried = train(
        [a for name in PUBLISHED for a in candidates(name, size.shapes)], size.search_steps
    )
    ranked = sorted(tried, key=lambda a: (-tried[a].best.accuracy, tried[a].best.loss))
    chosen = train([next(a for a in ranked if a.name == name) for name in PUBLISHED], size.steps)
    test = size.corpus.split("test")
    published = {session.name: session.turns for session in context.sessions("offline")}
    return {
        "search_steps": size.search_steps,
        "steps": size.steps,
        "search": [
            {**vars(a), "validation": trained.best.accuracy} for a, trained in tried.items()
        ],
        "chosen": [
            {
                **vars(architecture),
                "validation": trained.best.accuracy,
                "test": offline_accuracy(trained.model, test),
                "authors_test": offline_accuracy(trained.model, published["test"]),
            }
            for architecture, trained in chosen.items()
        ],
    }


def shape(row: Figures) -> str:
    kinds = [("seq", f"{row['lstm_layers']} LSTM"), ("conv", f"{row['conv_layers']} conv")]
    layers = [text for kind, text in kinds if kind in row["name"]]
    return ", ".join([f"{row['width']} wide", *layers, f"dropout {row['dropout']}"])


def present(figures: Figures) -> list[Section]:
    chosen = figures["chosen"]
    header = ["model", "chosen shape", "validation", "test", "authors' test.txt"]
    rows = [
        [
            row["name"],
            shape(row),
            *(percent(row[split]) for split in ("validation", "test", "authors_test")),
            "{} / {}".format(*PUBLISHED[row["name"]]),
        ]
        for row in chosen
    ]
    method = (
        f"Whole states right, in percent. Each architecture tried its shapes for "
        f"{figures['search_steps']:,} steps of 64. The best on validation was trained for "
        f"{figures['steps']:,}, once, and scored on test. The trials are in results.json."
    )
    tests = {
        "ours": [row["test"] for row in chosen],
        "published": [PUBLISHED[row["name"]][1] / 100 for row in chosen],
    }
    items: list[Item] = [
        method,
        Table([*header, "published validation / test"], rows),
        plots.bars("test accuracy", [row["name"] for row in chosen], tests),
    ]
    return [Section("Accuracy", items)]


EXPERIMENT = Experiment(
    "launch/table1.py",
    "Table 1: architectures",
    __doc__,
    SIZES,
    measure,
    present,
    datasets=("offline",),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
