"""Training a model further on people."""

import dataclasses
import itertools

import jax
import numpy as np
import optax
import pytest

import fastflex_jax as ff
from fastflex_jax import trainings
from fastflex_jax.learners.in_context import simulators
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


def small_problem(batch_size=2):
    recipe = simulators.RECIPES["general"].with_options(turns=4, batch_size=batch_size)
    return simulators.training(simulators.untrained("general", 8), recipe, 1).problem()


def are_equal(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def test_a_batch_depends_only_on_its_step():
    first, second = (small_problem().training_batch for _ in "ab")
    earlier, later = helpers.batch_at(first, 3), helpers.batch_at(first, 40)
    assert are_equal(later, helpers.batch_at(second, 40))
    assert not are_equal(earlier, later)


@pytest.mark.slow
def test_workers_make_the_same_batches():
    source = small_problem().training_batch
    alone, helped = (list(source.batches(range(5, 30), range(2), count)) for count in (0, 2))
    assert len(alone) == 25
    assert are_equal(alone, helped)


def test_a_host_makes_only_its_own_rows():
    source, made = small_problem(4).training_batch, []
    counting = dataclasses.replace(source, make=lambda n: made.append(n) or source.make(n))
    batch = next(counting.batches(range(1), [2, 3], 0))
    assert made == [2, 3]
    assert batch["labels"].any((1, 2)).tolist() == [False, False, True, True]


def test_a_turn_of_any_size_is_trained_on_and_validated():
    large = ff.Turn(((1,),) * 30, "word " * 200, ((1,),) * 30)
    people = [
        ff.Session(s.name, (*s.turns[:2], large._replace(utterance=f"{n} " * 200)))
        for n, s in enumerate(PEOPLE)
    ]
    training = trainings.choose(ff.load_model("meta"), data=people, turns=3, simulated=0)
    problem = training.problem()
    assert helpers.batch_at(problem.training_batch, 0)["labels"].any(-1).all()
    scored = sum(batch["labels"].any(-1).sum() for batch in problem.validation_batches())
    assert scored == sum(len(each.turns) for each in training.speakers.validation)


def test_the_default_batch_fills_the_devices_and_a_given_one_stands():
    sizes = [
        trainings.choose(arch="meta", devices=8, held_out_size=1, **given).recipe.batch_size
        for given in ({}, {"batch_size": 2})
    ]
    assert sizes == [8, 2]


def test_every_training_target_can_be_written_though_some_spellings_are_dropped():
    start, recipe = simulators.untrained("general", 8), simulators.RECIPES["general"]
    encode = simulators.training(start, recipe.with_options(turns=2), 1).encode
    for session in itertools.islice(ff.simulate("strings", 0, 10), 10):
        for turn in encode(session):
            at_hand = {*turn["cell_tokens"][:, -1], *turn["pieces"][:, -1], 2}
            assert set(turn["target"]) <= at_hand
