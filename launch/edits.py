"""The edits learner with no training: real people, everyday domains, and each part switched off.

    python launch/edits.py --out runs/edits

About fifteen minutes on two cores.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cells
import domains
import everyday
import numpy as np

import fastflex_jax as ff
from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.domains.blocks.world import COLOURS
from fastflex_jax.evaluation import adaptation, confidence
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.learners.edits.codec import PARTS
from fastflex_jax.sessions import training_data
from fastflex_jax.system import runtime
from fastflex_jax.training import workers

Cases = Mapping[str, Sequence[ff.Session]]
WOZ, ALCHEMY = "WOZ's first 200 validation turns", "Alchemy's first instructions in dev"
BLOCKS, EDITORS = "the 96 blocks speakers, words replaced", "the 14 string editors, words replaced"


@dataclasses.dataclass(frozen=True)
class Size:
    """`turns` is of the everyday speakers, and `ablated_turns` of each domain in the ablation."""

    speakers: int = 2
    turns: int = 50
    ablated_turns: int = 100
    without: tuple[str, ...] = PARTS


def as_lists(session: ff.Session) -> ff.Session:
    def lists(state: Any) -> list[list[str]]:
        return [[COLOURS[block] for block in pile] for pile in state]

    return ff.Session(
        session.name, tuple(ff.Turn(lists(a), u, lists(b)) for a, u, b in session.turns)
    )


def first_turns(folder: Path, count: int) -> ff.Session:
    (session,) = ff.read_sessions(folder, task="json", split="validation")
    starts = tuple(n for n in session.conversations if n < count)
    return ff.Session(session.name, session.turns[:count], conversations=starts)


def people(context: Context) -> Cases:
    blocks = list(map(ff.replace_words, context.sessions("shrdlurn", "test")))
    (alchemy,) = ff.read_sessions(context.data["alchemy"], task="json", split="validation")
    editors = ff.read_sessions(context.data["strings"], task="text", split="test")
    return {
        f"{WOZ}, as JSON": [first_turns(context.data["woz"], 200)],
        f"{ALCHEMY}, as JSON": [
            ff.Session("", tuple(alchemy.turns[n] for n in alchemy.conversations))
        ],
        f"{ALCHEMY}, as text": domains.alchemy(context.data).users,
        f"{BLOCKS}, as JSON": list(map(as_lists, blocks)),
        f"{BLOCKS}, as text": domains.blocks_as_text(blocks),
        f"{EDITORS}, as text": list(map(ff.replace_words, editors)),
    }


def ablated(context: Context, size: Size) -> Cases:
    """Validation data only."""
    count, names = size.ablated_turns, [n for n in everyday.DOMAINS if n not in everyday.HELD_BACK]
    speaker = ff.replace_words(context.sessions("shrdlurn", "validation")[0])
    return {
        **{
            name: [first_turns(context.data[name.lower()], count)]
            for name in ("WOZ", "Alchemy", "Scene", "Tangrams")
        },
        "blocks": [as_lists(ff.Session("", speaker.turns[:count]))],
        "word edits": [next(ff.simulate("strings", 1, -(-count // 2)))],
        "everyday": [everyday.speaker(name, 0, -(-count // 3)) for name in names],
    }


def play(session: ff.Session, learner: str, without: Sequence[str]) -> list[tuple[bool, float]]:
    """For each turn, whether the guess was right, and its confidence."""
    task = "text" if isinstance(session.turns[0].state, str) else "json"
    method = catalog.method_of(learner, None, {"without": without} if without else {}, task)
    played = adaptation.played_here(method, training_data.parsed(method.domain, session))
    return [
        (is_right, turn["confidence"])
        for is_right, turn in zip(played.correct, played.details or (), strict=True)
    ]


def scores(
    cases: Cases, learner: str = "edits", parts: Sequence[str] = ("",)
) -> dict[str, Figures]:
    """By the part that is switched off, and then by case."""
    jobs = [
        (each, learner, [part] * bool(part))
        for part in parts
        for case in cases.values()
        for each in case
    ]
    count = runtime.usable_cores() * (sum(len(job[0].turns) for job in jobs) > 500)
    results = workers.map_ahead(play, jobs, len(jobs), len(jobs), count)
    found: dict[str, Figures] = {part: {} for part in parts}
    for part, (name, sessions) in itertools.product(parts, cases.items()):
        played = [np.array(next(results)) for _ in sessions]
        right, sure = np.concatenate(played).T
        found[part][name] = {
            "accuracy": np.mean([each[:, 0].mean() for each in played]),
            "second_half": np.mean([each[len(each) // 2 :, 0].mean() for each in played]),
            "calibration_error": confidence.reliability(sure, right).calibration_error,
        }
    results.close()
    return found


def measure(context: Context, size: Size) -> Figures:
    rows = {**context.earlier.get("rows", {})}
    if "people" in context.parts:
        rows["people"] = {each: scores(people(context), each)[""] for each in ("edits", "memory")}
    if "everyday" in context.parts:
        cases = {}
        for name in everyday.DOMAINS:
            cases[f"{name}/JSON"] = own = [
                everyday.speaker(name, 100 + n, size.turns) for n in range(size.speakers)
            ]
            cases |= {
                f"{name}/{form}": [everyday.written(each, form) for each in own]
                for form in everyday.WRITINGS
            }
        rows["everyday"] = scores(cases)[""]
    if "ablation" in context.parts:
        found = scores(ablated(context, size), parts=["", *size.without])
        rows["ablation"] = {
            part: {name: each["accuracy"] for name, each in row.items()}
            for part, row in found.items()
        }
    return cells.rounded({**dataclasses.asdict(size), "rows": rows})


def present(figures: Figures) -> list[Section]:
    sections = []
    if found := figures["rows"].get("people"):
        rows = [
            [
                name,
                percent(row["accuracy"]),
                percent(found["memory"][name]["accuracy"]),
                f"{row['calibration_error']:.3f}",
            ]
            for name, row in found["edits"].items()
        ]
        table = Table(["", "edits", "memory", "calibration error"], rows)
        sections.append(Section("Real people", ["Mean online accuracy in percent.", table]))
    if found := figures["rows"].get("everyday"):
        forms = ["JSON", *everyday.WRITINGS]
        rows = [
            [
                name + " (held back)" * (name in everyday.HELD_BACK),
                *(
                    "{} ({})".format(
                        *(percent(found[f"{name}/{form}"][n]) for n in ("accuracy", "second_half"))
                    )
                    for form in forms
                ),
            ]
            for name in everyday.DOMAINS
        ]
        method = (
            "Online accuracy in percent for {speakers} simulated speakers of {turns} turns, with "
            "the second half in brackets. The last three columns write the same states as text."
        )
        sections.append(
            Section("Everyday domains", [method.format(**figures), Table(["", *forms], rows)])
        )
    if found := figures["rows"].get("ablation"):
        whole = found[""]
        rows = [
            [f"without `{part}`", *(f"{100 * (row[name] - whole[name]):+.0f}" for name in whole)]
            for part, row in found.items()
            if part
        ]
        method = (
            "Online accuracy in percent on up to {ablated_turns} turns of each domain's validation "
            "data, and its change when one part is switched off. A few points may be noise."
        )
        table = Table(
            ["", *whole], [["all parts", *(f"{100 * each:.0f}" for each in whole.values())], *rows]
        )
        sections.append(Section("Each part switched off", [method.format(**figures), table]))
    return sections


EXPERIMENT = Experiment(
    "launch/edits.py",
    "The edits learner",
    __doc__,
    {"two_cores": Size(), "paper": Size(20, ablated_turns=800), "tiny": Size(1, 2, 2, ("names",))},
    measure,
    present,
    datasets=("shrdlurn", "strings", "alchemy", "scene", "tangrams", "woz"),
    parts=("people", "everyday", "ablation"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
