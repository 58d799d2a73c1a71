"""`version_1/unfinished/` is a run that release 0.1.0 left: one session done, and one paused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.engine.live import LiveLearner
from fastflex_jax.storage import snapshots
from tests import helpers

STORED = Path(__file__).parent / "version_1"
ADAPT = (
    "adapt --sessions unfinished_sessions --model ensemble/model --copies 2 --steps 5 "
    "--learning_rate 0.1 --select greedy --out unfinished"
)


@pytest.mark.slow
def test_it_resumes_where_it_stopped_and_names_both_releases(fastflex, tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    asked, predict = [], LiveLearner.predict
    monkeypatch.setattr(
        LiveLearner, "predict", lambda *a: asked.append(a[0].snapshot()) or predict(*a)
    )
    fastflex(ADAPT)
    assert len(asked) == 3
    results = helpers.read_json(tmp_path / "unfinished" / "results.json")
    assert results["releases"] == ["0.1.0", ff.__version__]
    rows = (tmp_path / "unfinished" / "predictions.jsonl").read_text().splitlines()
    progress = STORED / "unfinished" / "progress"
    copies, paused = snapshots.read(next(progress.glob("*.safetensors")), 1)
    finished = helpers.read_json(next(progress.glob("*.json")))
    kept = finished["predictions"] + paused["predictions"]
    assert [json.loads(row)["predicted"] for row in rows[:9]] == kept
    for name, stored in copies.items():
        np.testing.assert_array_equal(asked[0][name][:, : stored.shape[1]], stored)
