"""`save` follows the rule of `--out`: it replaces its own earlier save, and nothing else."""

import dataclasses
import shutil
import threading
from concurrent import futures
from pathlib import Path

import pytest

import fastflex_jax as ff
from fastflex_jax.play.games import GameStore
from fastflex_jax.play.host import Host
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


def at_once(*saves):
    """Whether each save succeeded."""
    together = threading.Barrier(len(saves))

    def attempt(save):
        together.wait()
        try:
            save("shared")
        except ff.InputError as error:
            return "holds another" not in str(error)
        return True

    with futures.ThreadPoolExecutor() as pool:
        return list(pool.map(attempt, saves))


@pytest.mark.parametrize("attempt", range(3))
def test_of_two_lessons_saved_at_once_one_is_refused_and_the_other_kept(attempt):
    ff.make_learner("memory").save("shared")
    learners = [ff.load_learner("shared") for _ in range(2)]
    for learner, turn in zip(learners, TURNS, strict=False):
        learner.learn(*turn)
    succeeded = at_once(*(each.save for each in learners))
    assert sorted(succeeded) == [False, True]
    assert ff.load_learner("shared").turns == learners[succeeded.index(True)].turns
    assert [path.name for path in Path("shared").iterdir()] == ["learner.safetensors"]


@pytest.mark.parametrize("attempt", range(3))
def test_of_two_models_saved_at_once_one_is_refused_and_the_other_kept(tiny_model, attempt):
    models = other(tiny_model), other(other(tiny_model))
    succeeded = at_once(*(each.save for each in models))
    assert sorted(succeeded) == [False, True]
    assert ff.load_model("shared").fingerprint() == models[succeeded.index(True)].fingerprint()


def test_a_rejection_does_not_replace_a_lesson_with_the_same_turn():
    teacher, doubter = (ff.make_learner(task="json") for _ in range(2))
    teacher.learn(*(turn := ([1], "up", [2])))
    doubter.reject(*turn)
    teacher.save("shared")
    refused(doubter.save, "shared", "holds another learner")


def test_only_its_owner_can_read_a_learner_and_the_next_save_clears_a_killed_ones_files():
    (learner := ff.make_learner("prior")).save("saved")
    for name in ("learner.safetensors", "model/config.json"):
        (path := Path("saved", name)).chmod(0o644)
        path.with_name(f".{path.name}.{'0' * 32}.partial").write_text("half")
    learner.save("saved")
    found = [path for path in Path("saved").rglob("*") if path.is_file()]
    assert [path.stat().st_mode & 0o077 for path in found] == [0, 0, 0]


def test_only_its_owner_can_read_a_game_and_a_restart_clears_a_killed_saves_files():
    (left := Path("games", f".a.json.{'0' * 32}.partial")).parent.mkdir()
    left.write_text("half")
    host = Host(GameStore(Path()), "memory", 1, {})
    game = host.create(None)
    host.confirm(game["id"], "my words", game["state"], game["revision"])
    assert not left.exists()
    assert len(found := list(Path().rglob("*"))) == 3 + 2
    assert not any(path.stat().st_mode & 0o077 for path in found)
