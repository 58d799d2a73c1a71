"""`version_1_attention/` is as release 0.2.0 stores an `attn2attn`, whose layers it numbered.

It has a run that stopped at step 2 of 4, and an ensemble that has taken one step of Adam.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import fastflex_jax as ff
from tests import helpers

STORED = Path(__file__).parent / "version_1_attention"
BEHAVIOUR = helpers.read_json(STORED / "behaviour.json")
pytestmark = pytest.mark.slow


def test_a_learner_ranks_as_it_did_and_each_weight_keeps_its_own_moments(tmp_path):
    learner = ff.load_learner(STORED / "learner")
    chances = [guess.probability for guess in learner.rank("red # cyan # red", "remove red", 3)]
    assert chances == pytest.approx([chance for _, chance in BEHAVIOUR["guesses"]], rel=1e-3)

    # Adam's first step goes against the sign of the first moment.
    state, start = learner._inner._state, ff.load_model(STORED / "learner/model").params
    assert "decoder/block_0/cross_query/kernel" in state.copies
    for path in state.copies.keys() & start.keys():
        moment = np.asarray(state.optimizer[1][0].mu[path][0])
        is_clear = np.abs(moment) > 1e-6
        step = np.asarray(state.copies[path][0]) - start[path]
        assert (np.sign(step) == -np.sign(moment))[is_clear].all(), path

    learner.save(tmp_path)
    for name in ("config.json", "model.safetensors"):
        files = (folder / "model" / name for folder in (tmp_path, STORED / "learner"))
        assert len({file.read_bytes() for file in files}) == 1


def test_a_checkpoint_resumes(tmp_path):
    folder = shutil.copytree(STORED / "checkpoint", tmp_path / "run")
    sizes = {"width": 4, "conv_layers": 1, "train_size": 64, "held_out_size": 8}
    model = ff.pretrain(arch="attn2attn", steps=4, validate_every=2, folder=folder, **sizes)
    history = helpers.read_json(folder / "results.json")["history"]
    assert history[1]["loss"] == pytest.approx(BEHAVIOUR["loss"], rel=1e-4)
    further = ff.pretrain(model, steps=1, train_size=64, held_out_size=8)
    assert further.params.keys() == model.params.keys()
