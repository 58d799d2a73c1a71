"""`save` follows the rule of `--out`: it replaces its own earlier save, and nothing else."""

import dataclasses
import shutil
from pathlib import Path

import pytest

import fastflex_jax as ff
from tests import helpers

TURNS = helpers.small_session(0, 3).turns
STORED = helpers.ROOT / "tests" / "compatibility"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refused(save, folder, message, **options):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    with pytest.raises(ff.InputError, match=message):
        save(folder, **options)
    assert contents() == before


def other(model):
    return dataclasses.replace(model, params={path: w + 1 for path, w in model.params.items()})


def test_another_model_is_replaced_only_on_request(tiny_model):
    for _ in range(2):
        tiny_model.save("project/model")
    refused(other(tiny_model).save, "project/model", "holds another model")
    refused(ff.make_learner("prior").save, "project", "holds another model")
    ff.load_model("byt5-tiny").save("project/model", overwrite=True)
    refused(tiny_model.save, "project/model", "holds another model")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer_config.json"])
def test_a_users_file_is_never_replaced(name):
    Path(name).write_text('{"kind": "mine"}')
    refused(ff.load_model("byt5-tiny").save, ".", "fastflex did not write it", overwrite=True)
    Path("learner.safetensors").write_text("mine")
    refused(ff.make_learner("memory").save, ".", "fastflex did not write it", overwrite=True)


def test_a_model_that_has_changed_replaces_its_own_earlier_save(tiny_model):
    tiny_model.save("original")
    model = ff.load_model("original")
    refused(other(model).save, "original", "holds another model")
    for _ in range(2):
        model.params["words"] = model.params["words"] + 1
        model.save("mine")
    assert ff.load_model("mine").fingerprint() == model.fingerprint()
    refused(model.save, "original", "holds another model")


def test_a_learner_is_saved_again_after_undo():
    learner = ff.make_learner("memory")
    for turn in TURNS[:2]:
        learner.learn(*turn)
    learner.save("saved")
    for each in (learner, ff.load_learner("saved")):
        each.save("saved", overwrite=True)
        each.undo()
        each.learn(*TURNS[2])
        each.save("saved")
        assert ff.load_learner("saved").turns == (TURNS[0], TURNS[2])


@pytest.mark.slow
def test_a_run_keeps_its_model_and_further_training_may_replace_its_start():
    size = {"train_size": 64, "held_out_size": 8, "steps": 2}
    first = ff.pretrain(arch="bow2conv", width=4, conv_layers=1, folder="run", **size)
    first.save("run")
    first.save("copy")
    second = ff.pretrain(first, **size)
    refused(second.save, "run", "belongs to the run", overwrite=True)
    second.save("copy")
    assert ff.load_model("copy").fingerprint() == second.fingerprint() != first.fingerprint()


def test_a_learner_replaces_only_itself_at_an_earlier_turn(tiny_model):
    learner, rival = ff.make_learner("memory"), ff.make_learner("memory")
    for turn in TURNS:
        learner.learn(*turn)
        learner.save("saved")
    rival.learn(*TURNS[1])
    refused(rival.save, "saved", "holds another learner")
    refused(ff.make_learner("parser").save, "saved", "holds another learner")
    ff.make_learner("ensemble", model=tiny_model).save("saved", overwrite=True)
    refused(other(tiny_model).save, "saved/model", "belongs to a saved learner", overwrite=True)
    assert ff.load_learner("saved").turns == ()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["version_1/prior", "version_1/ensemble", "version_1_text"])
def test_a_learner_from_a_release_is_saved_over_itself(name):
    shutil.copytree(STORED / name, "old")
    (learner := ff.load_learner("old")).save("old")
    assert ff.load_learner("old").turns == learner.turns


def test_what_is_saved_under_a_bundled_name_is_what_loads(tiny_model):
    for name in ("prior", "meta", "seq2conv", "automaton"):
        tiny_model.save(name)
        assert ff.load_model(name).fingerprint() == tiny_model.fingerprint()
