"""The protocols of the named data sets, and the tagger that is their peer."""

import lzma

import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.datasets import named
from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.domains.json.states import JSON
from fastflex_jax.domains.text import texts
from tests import helpers


def test_sgd_has_the_users_turns_and_the_slots_that_an_intent_takes(tmp_path):
    folder = helpers.write_forms(tmp_path) / "sgd"
    (plain := folder / "dev/dialogues_001.json").with_suffix(".json.xz").write_bytes(
        lzma.compress(plain.read_bytes())
    )
    plain.unlink()
    (session,) = ff.read_sessions(folder, task="json", split="validation")
    filled = {"city": "SF", "seats": "2"}
    first = dict.fromkeys(filled), "two in SF", filled
    assert session.turns[:3] == (first, (filled, "thanks", filled), first)
    assert session.conversations == tuple(range(0, 14, 2))


def test_slurp_starts_each_turn_from_an_empty_form_and_skips_a_repeated_slot(tmp_path):
    folder = helpers.write_forms(tmp_path) / "slurp"
    (folder / "test.jsonl").write_text((folder / "test.jsonl").read_text() + "\n \n")
    (session,) = ff.read_sessions(folder, task="json", split="test")
    empty = {"date": None, "time": None}
    assert session.turns == (
        (empty, "wake me at five am", {**empty, "time": "five am"}),
        (empty, "on may", {**empty, "date": "may"}),
    )
    assert session.conversations == (0, 1)
    with pytest.raises(ff.InputError, match="no train split"):
        ff.read_sessions(folder, task="json", split="train")
    (folder / "test.jsonl").write_text("{}")
    with pytest.raises(ff.InputError, match="not in the published form"):
        ff.read_sessions(folder, task="json", split="test")


def test_a_data_set_is_written_for_a_later_task_and_not_for_an_earlier_one(tmp_path):
    folder = helpers.write_speakers(tmp_path / "speakers")
    states = [
        named.read("shrdlurn", domain, "validation", folder=folder)[0][0].turns[0].state
        for domain in (BLOCKS, JSON, texts.domain())
    ]
    assert [[("cyan", "brown", "red").index(c) for c in pile] for pile in states[1]] == [
        list(pile) for pile in states[0]
    ]
    assert [pile.split() for pile in states[2].split("#")] == states[1]
    with pytest.raises(ff.InputError, match="states of everyday are json"):
        named.read("everyday", BLOCKS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "turns", "unchanged", "least"),
    [("sgd", 1700, 0.612, 0.74), ("slurp", 1415, 0.347, 0.51)],
)
def test_the_tagger_is_a_fair_peer_on_validation(public_data, name, turns, unchanged, least):
    sessions, _ = named.read(name, JSON, "validation", folder=public_data / name)
    learners = [ff.make_learner(kind, task="json") for kind in ("unchanged", "crf")]
    still, tagged = (np.mean([o.accuracy for o in each]) for each in ff.sweep(sessions, learners))
    assert sum(len(session.turns) for session in sessions) == turns
    assert still == pytest.approx(unchanged, abs=0.001)
    assert tagged >= least
