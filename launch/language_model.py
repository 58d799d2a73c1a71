"""The general model beside a prompted language model, on the same turns. Needs `.[benchmarks]`.

    python launch/language_model.py --out runs/language_model

About 8 minutes on one core. It downloads the language model.
"""

import dataclasses
import random
import runpy
import time
from pathlib import Path
from typing import Any

import cells
import domains
import general_model
import numpy as np

import fastflex_jax as ff
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table, percent

LEARNERS = ("general", "the language model")


@dataclasses.dataclass(frozen=True)
class Size:
    """With no `name`, the language model is a tiny one with random weights."""

    name: str | None = "HuggingFaceTB/SmolLM2-135M-Instruct"
    turns: int = 40
    timed: int = 5


def random_model(folder: Path) -> str:
    import transformers

    sizes: Any = {"vocab_size": 384, "n_positions": 4096, "n_embd": 8, "n_layer": 1, "n_head": 1}
    config = transformers.GPT2Config(**sizes, eos_token_id=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    transformers.ByT5Tokenizer().save_pretrained(folder)
    return str(folder)


def measure(context: Context, size: Size) -> Figures:
    few_shot = runpy.run_path(str(domains.EXAMPLES / "few_shot.py"))["FewShot"]
    name = size.name or random_model(context.progress / "model")

    def play(session: ff.Session, scored: list[int]) -> list[tuple[list[bool], list[float]]]:
        """For each learner, whether each scored turn was right, and its seconds."""
        learners: list[Any] = [ff.make_learner("meta", task="text"), few_shot(name)]
        found: list[tuple[list[bool], list[float]]] = [([], []) for _ in learners]
        for learner, (right, seconds) in zip(learners, found, strict=True):
            for number, (state, said, target) in enumerate(session.turns[: max(scored) + 1]):
                began = time.perf_counter()
                guess = learner.predict(state, said) if number in scored else None
                learner.learn(state, said, target)
                if number in scored:
                    right.append(str(guess).split() == target.split())
                    seconds.append(time.perf_counter() - began)
        return found

    rng, rows = random.Random(0), {}
    speakers = map(ff.replace_words, context.sessions("shrdlurn", "test"))
    cases = {
        general_model.BLOCKS: domains.blocks_as_text(list(speakers)),
        general_model.ALCHEMY: domains.alchemy(context.data).users,
    }
    for case, sessions in cases.items():
        turns = [(s, t) for s, each in enumerate(sessions) for t in range(len(each.turns))]
        sample = rng.sample(turns, min(size.turns, len(turns)))
        played = [
            play(sessions[number], [t for s, t in sample if s == number])
            for number in sorted({s for s, _ in sample})
        ]
        rows[case] = [sum(sum(each[n][0]) for each in played) / len(sample) for n in range(2)]
    session = general_model.timed_session(10 + size.timed)
    times = [
        1000 * float(np.median(each[1])) for each in play(session, [*range(10, 10 + size.timed)])
    ]
    made = {"general": ff.load_model("general").fingerprint(), **dataclasses.asdict(size)}
    return cells.rounded({**made, "rows": rows, "milliseconds": times})


def present(figures: Figures) -> list[Section]:
    method = (
        "Each row is {turns} turns, drawn at random. The language model, `{name}`, sees the last "
        "eight turns, under the first prompt tried. The time is the median of {timed} warm turns."
    )
    rows = [[f"{case} (%)", *map(percent, row)] for case, row in figures["rows"].items()]
    rows.append(["a turn on 32 tokens (ms)", *(f"{ms:,.0f}" for ms in figures["milliseconds"])])
    table = Table(["", *LEARNERS], rows)
    return [Section("Beside a small language model", [method.format(**figures), table])]


EXPERIMENT = Experiment(
    "launch/language_model.py",
    "A prompted language model",
    __doc__,
    {"two_cores": Size(), "paper": Size(turns=1000), "tiny": Size(None, 1, 1)},
    measure,
    present,
    datasets=("shrdlurn", "alchemy"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
