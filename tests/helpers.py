import json
import os
import random
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import pytest

from fastflex_jax.domains.blocks import corpus, grammar
from fastflex_jax.domains.json import forms
from fastflex_jax.learners.ensemble.pretraining import Pretraining
from fastflex_jax.models.encoder_decoder import Architecture, initial_params
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import files

ROOT = Path(__file__).parent.parent


def thorough(*values):
    """A costly case, which only `make thorough` runs."""
    return pytest.param(*values, marks=pytest.mark.thorough)


def random_model(name="seq2conv", width=8, lstm_layers=1, conv_layers=2):
    recipe = Pretraining(Architecture(name, width, lstm_layers, conv_layers))
    params = initial_params(recipe.module(), jax.random.key(0), len(grammar.WORDS))
    return recipe.model(jax.device_get(params))


def small_session(seed, turns=6, name=None):
    """Three-word utterances, partly in new words, about two or three low piles."""
    rng = random.Random(seed)
    piles = corpus.PileSampler([(0,), (1,), (2,), (1, 2), (0, 1)])
    played = []
    for _ in range(turns):
        words = (
            rng.choice(["add", "remove"]),
            rng.choice(["red", "brown"]),
            rng.choice(["1st", "odd"]),
        )
        turn = piles.turn(rng, grammar.Instruction(*words), [2, 3])
        played.append(turn._replace(utterance=f"{words[0]} my{words[1]} {words[2]}"))
    return Session(name or f"s{seed}", tuple(played))


def write_session(folder, session):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{session.name}.jsonl"
    path.write_text("".join(json.dumps(turn._asdict()) + "\n" for turn in session.turns))
    return path


def sempre_log(turns):
    def text(state):
        return json.dumps(state, separators=(",", ":"))

    return "".join(
        f"(example\n  (id session:x)\n"
        f"  (context (date 2016 1 29) (graph G ((string {text(turn.state)}) (name b) (name c))))\n"
        f"  (NBestInd {index % 2})\n  (utterance {json.dumps(turn.utterance)})\n"
        f"  (targetFormula (call f (string no)))\n  (targetValue (string {text(turn.target)}))\n)\n"
        for index, turn in enumerate(turns)
    )


def paper_lines(turns):
    def text(state):
        return " # ".join(" ".join([*map(str, pile), *"XXX"][:3]) for pile in state)

    return "".join(f"{text(t.state)}\t{t.utterance}\t{text(t.target)}\n" for t in turns)


def write_speakers(folder, count=9, turns=4):
    """A made-up folder in SHRDLURN's layout."""
    (folder / "turk_logs").mkdir(parents=True)
    (folder / "turkers.txt").write_text("".join(f"ID{n}\n" for n in range(count)))
    for n in range(count):
        (folder / "turk_logs" / f"ID{n}.lisp").write_text(sempre_log(small_session(n, turns).turns))
    return folder


def write_string_editors(folder):
    """A made-up file in the published layout, with two test speakers and one for validation."""
    lines = ["WorkerId,SubmitTime,Input.test_before,Answer.hint_text,Input.test_after"]
    for worker, count in (("C", 20), ("A", 2), ("B", 20)):
        lines += [
            f"{worker},Sat Jun 10 09:00:{59 - n} PDT 2017,{'ab'[n % 2]},add x,{'ab'[n % 2]}x"
            for n in range(count)
        ]
    files.write_whole(folder / "Batch_2843440_batch_results.csv", "\n".join(lines))
    return folder


def write_conversations(root):
    """Made-up files in the layouts of SCONE's three worlds and of WOZ."""
    empty = " ".join(f"{n}:_" for n in range(3, 8))
    stage = " ".join(f"{n}:__" for n in range(3, 11))
    worlds = {
        "alchemy": (f"1:p 2:gg {empty}", f"1:_ 2:gg {empty}"),
        "scene": (f"1:ry 2:__ {stage}", f"1:__ 2:ry {stage}"),
        "tangrams": ("1:A 2:B 3:C", "1:B 2:A 3:C"),
    }
    for name, states in worlds.items():
        for split, words in (("train", "abcd"), ("dev", "efgh"), ("test", "ijkl")):
            conversations = [
                {
                    "initial_env": states[0],
                    "utterances": [
                        {"instruction": f"drain {word}" + " more" * n, "after_env": states[1]}
                        for n in range(5)
                    ],
                }
                for word in words
            ]
            files.write_whole(root / name / f"{split}_sequences.json", json.dumps(conversations))
    for split in ("train", "validate", "test"):
        beliefs = (
            [{"act": "inform", "slots": [["food", food]]}] for food in ("thai", "greek", "uk")
        )
        dialogues = [
            {
                "dialogue": [
                    {"transcript": f"{split} {each[0]['slots'][0][1]}", "belief_state": each}
                ]
            }
            for each in beliefs
        ]
        files.write_whole(root / "woz" / f"woz_{split}_en.json", json.dumps(dialogues))
    return root


def write_forms(root):
    """Made-up files in the layouts of SGD and SLURP."""
    slots = [
        {"name": name, "is_categorical": name == "seats"} for name in ("city", "seats", "phone")
    ]
    intents = [{"required_slots": ["city"], "optional_slots": {"seats": "1"}}]
    schema = [{"service_name": "Tables", "slots": slots, "intents": intents}]

    def turn(speaker, utterance, *informed):
        actions = [
            {"act": "INFORM", "slot": slot, "values": [said], "canonical_values": [canonical]}
            for slot, said, canonical in informed
        ]
        return {"speaker": speaker, "utterance": utterance, "frames": [{"actions": actions}]}

    turns = [
        turn("USER", "two in SF", ("city", "SF", "San Francisco"), ("seats", "two", "2")),
        turn("SYSTEM", "in LA?", ("city", "LA", "LA")),
        turn("USER", "thanks"),
    ]
    for first, *others in forms.SGD_FILES.values():
        files.write_whole(root / "sgd" / first, json.dumps(schema))
        for name in others:
            files.write_json(root / "sgd" / name, [{"services": ["Tables"], "turns": turns}])
    marked = ["wake me at [time : five am]", "[date : today] or [date : monday]", "on [date : may]"]
    rows = [
        {
            "scenario": "alarm",
            "sentence": re.sub(r"\[\w+ : |]", "", each),
            "sentence_annotation": each,
        }
        for each in marked
    ]
    for (name,) in forms.SLURP_FILES.values():
        files.write_json_lines(root / "slurp" / name, rows)
    return root


def start(*arguments, devices=None, **options):
    """Starts `python ARGUMENTS` with its output captured."""
    env = dict(os.environ)
    if devices:
        env["JAX_NUM_CPU_DEVICES"] = str(devices)
    command = [sys.executable, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=env, cwd=ROOT, text=True, **pipes, **options)


def finish(process, status=0):
    try:
        output, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def start_fastflex(*arguments, **options):
    return start("-m", "fastflex_jax", *arguments, **options)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start_two(*arguments, each=None):
    """The two processes of one job. `each` has a further flag for each."""
    job = [f"--coordinator=127.0.0.1:{free_port()}", "--process_count=2"]
    own = [[f"--process_id={n}", *(each or [])[n : n + 1]] for n in range(2)]
    return [start_fastflex(*arguments, *job, *flags) for flags in own]


def on_two_processes(*arguments):
    processes = start_two(*arguments)
    try:
        return [finish(process) for process in processes]
    finally:
        for process in processes:
            process.kill()


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.005)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


class Server:
    """`fastflex play` on a free loopback port. Leaving the block kills it, with no warning."""

    def __init__(self, folder, *flags):
        self.folder = folder
        self._process = start_fastflex("play", f"--out={folder}", "--port=0", *flags)
        line = next((line for line in self._process.stdout if line.startswith("Play at")), None)
        assert line, "the server did not start"
        self.url = line.split()[-1]
        self.port = int(self.url.rpartition(":")[2].strip("/"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        assert "Traceback" not in self._process.communicate()[0]


def write_regset(folder):
    """Made-up sets in the published layout. Every row fits one compiled shape."""
    for name, regexes in (("explore", ["a*", "a|b"]), ("hard", ["(aa)*", "ab*"])):
        rows = [
            {"context": f"{regex} {string}", "answer": str(bool(re.fullmatch(regex, string)))}
            for regex in regexes
            for string in ("a", "aa", "b")
        ]
        for split in ("train", "dev", "test"):
            files.write_json_lines(folder / name / f"{split}.jsonl", rows)
    return folder


def batch_at(source, step):
    """From a problem's `training_batch`."""
    if callable(source):
        return source(step)
    return next(source.batches(range(step, step + 1), range(source.batch_size), 0))
