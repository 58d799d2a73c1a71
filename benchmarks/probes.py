"""Single measurements for `engine.py` and `live_turn.py`. Each runs in a process of its own.

They use only public names, so an earlier release can run them too.
"""

import itertools
import json
import sys
import time
from typing import Any

TURNS = {
    "blocks": ("red # cyan # red", "no more red", "X # cyan # X"),
    "text": ("table", "add x at the end", "tablex"),
}


def first_turn(kind: str, model: str) -> list[float]:
    """Seconds from loading the model to the first prediction, and to the end of that turn."""
    import fastflex_jax as ff

    ff.one_core_per_program()
    make, turn = ff.make_learner, TURNS["text" if model == "strings" else "blocks"]
    began = time.perf_counter()
    learner = make(kind, model=ff.load_model(model))
    learner.predict(*turn[:2])
    predicted = time.perf_counter()
    learner.learn(*turn)
    return [predicted - began, time.perf_counter() - began]


def live_turns(model: str) -> None:
    """Reads lists of turns, one to a line. It prints the milliseconds of each list's last turn."""
    import fastflex_jax as ff

    ff.one_core_per_program()
    learner = ff.make_learner("meta", model=ff.load_model(model))
    for line in sys.stdin:
        for state, utterance, target in json.loads(line):
            began = time.perf_counter()
            learner.rank(state, utterance, 5)
            learner.learn(state, utterance, target)
        print(1000 * (time.perf_counter() - began), flush=True)


def gradient_memory(steps: str) -> float:
    """GiB of temporary memory that the compiler plans for the gradient of four turns."""
    import jax

    import fastflex_jax as ff

    model: Any = ff.load_model("seq2conv")
    arrays = model.encode(ff.Session("", tuple(itertools.repeat(ff.Turn(*TURNS["blocks"]), 4))))
    algorithm = ff.ensemble(model.task(), ff.Settings(steps=int(steps)))

    def loss(params: Any) -> Any:
        trace: Any = ff.rollout(algorithm, params, jax.random.key(0), *arrays)
        return trace.loss.sum()

    sizes: Any = jax.jit(jax.grad(loss)).lower(model.params).compile().memory_analysis()
    return sizes.temp_size_in_bytes / 2**30


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
