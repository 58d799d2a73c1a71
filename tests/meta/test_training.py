"""Training a model further on people."""

import itertools

import jax
import numpy as np
import optax
import pytest

import fastflex_jax as ff
from fastflex_jax import simulators, trainings
from fastflex_jax.models import folders
from tests import helpers

STORED = helpers.ROOT / "tests" / "compatibility" / "version_1_meta" / "model"
PEOPLE = list(itertools.islice(ff.simulate("blocks", 5, 6), 12))
SMALL = {"steps": 20, "validate_every": 10, "batch_size": 1, "turns": 6}


def changed(before, after):
    old, new = folders.flat(before.params), folders.flat(after.params)
    return {path for path in old if not np.array_equal(old[path], new[path])}


def test_whole_speakers_are_held_out_and_the_rest_are_mixed():
    halves = [ff.Session(s.name, turns) for s in PEOPLE for turns in (s.turns[:3], s.turns[3:])]
    speakers = trainings.choose(ff.load_model("meta"), data=halves, turns=6).speakers
    held_out, drawn = {each.name for each in speakers.validation}, speakers.draw(0, 200)
    names = {each.name for each in PEOPLE}
    real = [each for each in drawn if each.name in names]
    assert held_out
    assert {each.name for each in real} == names - held_out
    assert (len(real), sum(each not in halves for each in real)) == (150, 70)
    assert speakers.draw(0, 200) == drawn != speakers.draw(1, 200)


def test_a_resumed_run_takes_from_an_endless_iterator_what_an_unbroken_one_does():
    model = ff.load_model("meta")
    whole, resumed = (
        trainings.choose(model, data=ff.simulate("blocks", 0, 3), simulated=0).speakers
        for _ in "ab"
    )
    pools = [whole.draw(pool, 100) for pool in range(4)]
    assert (resumed.draw(0, 100), resumed.draw(3, 100)) == (pools[0], pools[3])
    trained = {each.name for pool in pools for each in pool}
    assert len(trained) == 400
    assert trained.isdisjoint(each.name for each in whole.validation)


@pytest.mark.slow
def test_a_model_of_version_1_gains_the_new_parts_and_keeps_a_frozen_layer(tmp_path):
    start = ff.load_model(STORED)
    options = {"data": PEOPLE, "optimizer": optax.adam(0.01), **SMALL}

    def trains(path):
        return not path.startswith("reader/spellings")

    tuned = ff.pretrain(start, trains=trains, folder=tmp_path / "run", **options)
    assert set(tuned.params) == {"reader", "labeller", "gate"}
    assert "labeller/output/kernel" in changed(start, tuned)
    assert "reader/spellings/embedding" not in changed(start, tuned)
    history = helpers.read_json(tmp_path / "run/results.json")["history"]
    assert history[-1]["loss"] < 0.8 * history[0]["loss"]
    with pytest.raises(ff.InputError, match="your own optimizer may have changed"):
        ff.pretrain(start, trains=trains, folder=tmp_path / "run", **options)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "frozen"), [("seq2conv", "decoder"), ("prior", "executor")])
def test_the_other_blocks_models_train_on_files_too(name, frozen, fastflex, tmp_path):
    for number, session in enumerate(PEOPLE):
        helpers.write_session(tmp_path / "people", ff.Session(f"p{number}", session.turns * 2))
    flags = "--validation people/p0.jsonl --steps 10 --batch_size 8 --simulated 0.1"
    fastflex(f"pretrain --start {name} --data people --freeze {frozen} {flags} --out m")
    training = trainings.choose(start := ff.load_model(name), data=PEOPLE)
    assert {each.name for each in training.training}.isdisjoint(e.name for e in training.validation)
    assert not [path for path in changed(start, ff.load_model(tmp_path / "m")) if frozen in path]
    history = helpers.read_json(tmp_path / "m/results.json")["history"]
    assert history[0]["loss"] != history[1]["loss"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (None, {"data": PEOPLE}, "add --start meta"),
        ("meta", {"data": PEOPLE[:1]}, "at least two speakers"),
        ("meta", {"data": [1]}, "must be a Session"),
        ("meta", {"data": PEOPLE, "width": 8}, "the model decides width"),
        ("meta", {"data": PEOPLE, "optimizer": max}, "a name or from Optax"),
        ("meta", {"data": PEOPLE, "trains": lambda _: False}, "none of the weights"),
        ("meta", {"data": PEOPLE, "task": "text"}, "not for the text task"),
        ("strings", {"data": PEOPLE}, "must be text"),
        ("automaton", {"data": PEOPLE}, "for blocks or text"),
    ],
)
def test_bad_options_are_named(model, options, message):
    with pytest.raises(ff.InputError, match=message):
        ff.pretrain(model and ff.load_model(model), **options)


def test_a_batch_depends_only_on_its_step():
    recipe = simulators.RECIPES["general"].with_options(turns=4)
    start = simulators.untrained("general", 8)
    first, second = (simulators.training(start, recipe, 1)._problem() for _ in "ab")
    earlier, later = first.training_batch(3), first.training_batch(40)
    assert jax.tree.all(jax.tree.map(np.array_equal, later, second.training_batch(40)))
    assert not jax.tree.all(jax.tree.map(np.array_equal, earlier, later))


def test_every_training_target_can_be_written_though_some_spellings_are_dropped():
    start, recipe = simulators.untrained("general", 8), simulators.RECIPES["general"]
    encode = simulators.training(start, recipe.with_options(turns=2), 1).encode
    for session in itertools.islice(ff.simulate("strings", 0, 10), 10):
        for turn in encode(session):
            at_hand = {*turn["cell_tokens"][:, -1], *turn["pieces"][:, -1], 2}
            assert set(turn["target"]) <= at_hand
