import errno
import os

import pytest

from fastflex_jax.errors import FastflexError, InputError
from fastflex_jax.storage import files, runs


def finish(folder, config, score, **options):
    with runs.open_run(folder, "test", config, **options) as run:
        return run.results or run.finish(
            {"score": score}, runs.Report("<p>"), [{"text": "a\u2028b"}]
        )


def test_a_finished_run_is_replaced_only_when_asked(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    finish(tmp_path, {"seed": 1, "in": {}}, score=1)
    assert finish(tmp_path, {"seed": 1, "in": {}}, score=2)["score"] == 1
    with pytest.raises(InputError, match=r"seed was 1 and is now 2; in\.x was absent and is now 3"):
        finish(tmp_path, {"seed": 2, "in": {"x": 3}}, score=2)
    assert runs.read_results(tmp_path)["score"] == 1
    assert finish(tmp_path, {"seed": 2}, score=2, overwrite=True)["score"] == 2
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert len((tmp_path / runs.PREDICTIONS).read_text().splitlines()) == 1


def test_results_of_unknown_origin_are_not_overwritten(tmp_path):
    (tmp_path / runs.REPORT).write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        finish(tmp_path, {}, score=1)


def test_a_live_run_holds_its_folder_even_against_overwrite(tmp_path):
    with runs.open_run(tmp_path, "test", {}), pytest.raises(InputError, match="in use"):
        finish(tmp_path, {}, score=1, overwrite=True)


def test_a_full_disk_leaves_the_old_file_and_no_scraps(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    files.write_whole(tmp_path / "a", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FastflexError, match="no space left"):
        files.write_whole(tmp_path / "a", "new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "old"}
