"""What the edits learner costs, beside the general model: a turn, a save, a load and an undo.

    python benchmarks/edits_cost.py --out runs/edits_cost

About eight minutes on an idle core. If FASTFLEX_EARLIER names a checkout of release 0.4.0, its
edits learner is timed in the same run.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table

# It runs in a new process, with no cache. A state has so many counters, and a turn changes one.
_PROBE = """
import json, pathlib, random, resource, statistics, sys, tempfile, time
import fastflex_jax as ff

kind, values, turns = sys.argv[1], *map(int, sys.argv[2:])
learner, rng = ff.make_learner(kind, task="json" if kind == "edits" else "text"), random.Random(0)
names = ["".join(rng.choices("abcdefghijklmnop", k=6)) for _ in range(values)]
state, seconds, found = dict.fromkeys(names, 5), [], {}
write = dict if kind == "edits" else lambda s: " | ".join(f"{k} {v}" for k, v in s.items())
for turn in range(1, turns + 1):
    name, amount = rng.choice(names), rng.randint(1, 9)
    said, value = rng.choice([("set {} to {}", amount), ("{} up by {}", state[name] + amount)])
    before, state = write(state), {**state, name: value}
    began = time.process_time()
    learner.predict(before, said.format(name, amount))
    learner.learn(before, said.format(name, amount), write(state))
    seconds.append(time.process_time() - began)
    found.setdefault("first_s", time.process_time())
    if turn in (min(50, turns), turns):
        column = "late_ms" if "early_ms" in found else "early_ms"
        found[column] = 1e3 * statistics.median(seconds[-20:])
with tempfile.TemporaryDirectory() as folder:
    learner.save(folder)
    found["saved_mb"] = sum(p.stat().st_size for p in pathlib.Path(folder).rglob("*")) / 1e6
    began = time.process_time()
    learner = ff.load_learner(folder)
    found["load_s"] = time.process_time() - began
    learner.undo()
    found["undo_s"] = time.process_time() - began - found["load_s"]
print(json.dumps({**found, "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3}))
"""
_COLUMNS = {
    "first_s": "up to the first turn's end (s)",
    "early_ms": "turn 50 (ms)",
    "late_ms": "the last turn (ms)",
    "saved_mb": "saved (MB)",
    "load_s": "loading (s)",
    "undo_s": "then an `undo` (s)",
    "peak_mb": "peak memory (MB)",
}


@dataclasses.dataclass(frozen=True)
class Size:
    """Each case has a learner, the values in a state, and the turns of the session."""

    cases: tuple[tuple[str, int, int], ...] = (
        ("meta", 30, 1000),
        ("edits", 30, 1000),
        ("edits", 300, 200),
        ("edits", 3000, 60),
    )


def measure(context: Context, size: Size) -> Figures:
    env = {name: value for name, value in os.environ.items() if "JAX_COMPILATION" not in name}
    rows, earlier = [], os.environ.get("FASTFLEX_EARLIER")
    for kind, *sizes in size.cases:
        sources: dict[str, dict[str, str]] = {"`general`" if kind == "meta" else "`edits`": {}}
        if earlier and kind == "edits":
            sources["`edits` of 0.4.0"] = {"PYTHONPATH": earlier}
        for name, source in sources.items():
            with tempfile.TemporaryDirectory() as cache:
                command, own = [sys.executable, "-c", _PROBE, kind, *map(str, sizes)], env | source
                printed = subprocess.check_output(
                    command, cwd=cache, env=own | {"FASTFLEX_CACHE": cache}
                )
            rows.append([name, *sizes, json.loads(printed)])
    return {"rows": rows}


def present(figures: Figures) -> list[Section]:
    method = (
        "CPU time to predict and then learn, in a new process with no cache, from one run. The "
        "first turn includes importing and compiling. `general` gets the same states as text."
    )
    rows = [
        [
            learner,
            f"{values:,}",
            f"{turns:,}",
            *(f"{row[name]:,.1f}" if name in row else "" for name in _COLUMNS),
        ]
        for learner, values, turns, row in figures["rows"]
    ]
    return [
        Section(
            "The cost of a turn", [method, Table(["", "values", "turns", *_COLUMNS.values()], rows)]
        )
    ]


EXPERIMENT = Experiment(
    "benchmarks/edits_cost.py",
    "The edits learner's cost",
    __doc__,
    {"two_cores": Size(), "paper": Size(), "tiny": Size((("edits", 3, 2),))},
    measure,
    present,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
