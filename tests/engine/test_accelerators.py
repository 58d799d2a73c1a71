"""What can be checked on a CPU about the programs that a GPU or a TPU would run."""

import functools
import re
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax import trainings
from fastflex_jax.engine import batched, planning, programs
from fastflex_jax.engine.codecs import Template
from fastflex_jax.engine.runner import Engine
from fastflex_jax.evaluation import adaptation
from fastflex_jax.learners.edits import pretraining
from fastflex_jax.models import lookups
from fastflex_jax.regset import automaton_recipe, byt5_recipe, classifiers
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.models import t5
from fastflex_jax.training import loop
from fastflex_jax.training.recipes import Recipe
from tests import helpers

LONG = ff.Turn(((1,),) * 12, "word " * 20, ((1,),) * 12)
SESSIONS = {
    "blocks": ff.Session("", (*helpers.small_session(0, 2).turns, LONG)),
    "text": ff.Session("", (ff.Turn("ab", "add x", "abx"), ff.Turn("c", "add x", "cx"))),
    "json": ff.Session("", (ff.Turn({"a": None}, "a is x", {"a": "x"}),) * 2),
}


@pytest.fixture
def on_a_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    jax.clear_caches()  # Traces from a CPU hold its hand-written layers.
    yield
    jax.clear_caches()


def lowered(function, *arguments, platforms=("cuda",)):
    return jax.export.export(jax.jit(function), platforms=platforms)(*arguments).mlir_module()


def serial_scatters(text):
    """Those whose indices may repeat. Under the determinism flag, a GPU loops over each index."""
    found = re.findall(r'"stablehlo\.scatter".*', text)
    return [line for line in found if "unique_indices = true" not in line]


def plan(learner, session, width):
    return Engine(width).plan(adaptation.jobs([learner._method], [session], width))[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "model", "task"),
    [
        ("ensemble", "seq2conv", "blocks"),
        helpers.thorough("meta", "meta", "blocks"),
        helpers.thorough("ensemble", "strings", "text"),
        ("meta", "strings", "text"),
        ("ensemble", "edits", "json"),
    ],
)
def test_wide_programs_lower_for_accelerators_with_no_serial_scatter(on_a_gpu, kind, model, task):
    options = {"select": "greedy"} if kind == "ensemble" else {}
    batch = plan(ff.make_learner(kind, model=ff.load_model(model), **options), SESSIONS[task], 4)
    capacity, *arguments = batch.deal(batch.entries, jax.devices()[:1])[0].first_call()
    run = functools.partial(batched.run_chunk, capacity)
    flat = jax.jit(lambda *given: jax.tree.leaves(run(*given)))
    text, program = (
        lowered(flat, *arguments, platforms=["cuda", "tpu"]),
        str(flat.trace(*arguments).jaxpr),
    )
    assert not serial_scatters(text)
    assert "callback" not in text
    assert "custom_vjp" not in program
    if model == "seq2conv":
        # The host hears from the device only about blocks, and rounds of training and scoring.
        assert program.count(" while[") - program.count("branches_platforms") == 3


@pytest.mark.slow
def test_live_programs_lower_for_accelerators_and_a_rollout_has_loops_of_fixed_length(on_a_gpu):
    model, session = ff.load_model("seq2conv"), SESSIONS["blocks"]
    program = ff.make_learner("ensemble", select="greedy")._method.program
    turns = program.encode([(turn.request, turn.target) for turn in session.turns]).turns
    layout = programs.Layout.for_turns(Template.tightest(turns, program.shapes), 1)
    state, turn = program.fresh_state(layout), layout.template.pad(turns[0])

    def live(*arguments):
        return jax.tree.leaves(batched.play_turn(program.algorithm, *arguments))

    assert not serial_scatters(lowered(live, model.params, state, *turn, platforms=["cuda", "tpu"]))
    play = functools.partial(ff.rollout, ff.ensemble(model.task(), ff.Settings()), model.params)
    text = str(jax.make_jaxpr(play)(jax.random.key(0), *model.encode(session)))
    assert " scan[" in text
    assert not [name for name in ("while", "cond", "callback", "custom_vjp") if f"{name}[" in text]


def test_the_count_of_serial_scatters_sees_a_lookup():
    table, ids = np.ones((4, 2), "f"), np.array([[1, 1], [3, 0]])
    plain = jax.grad(lambda table: jnp.sum(table[ids].sum(-2) ** 2))
    ours = jax.grad(lambda table: jnp.sum(lookups.sum_rows(table, ids) ** 2))
    assert [len(serial_scatters(lowered(each, table))) for each in (plain, ours)] == [1, 0]


def test_an_accelerators_lookup_has_the_plain_gradient(monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda cpu, default: default())
    table, ids = np.arange(8.0).reshape(4, 2), np.array([[1, 1], [3, 1]])
    plain = jax.grad(lambda table: jnp.sum(table[ids].sum(-2) ** 2))(jnp.asarray(table))
    ours = jax.grad(lambda table: jnp.sum(lookups.sum_rows(table, ids) ** 2))(table)
    np.testing.assert_allclose(ours, plain)


class Caught(Exception):
    pass


def train(name, folder):
    rows = [Example("a*", "a", True), Example("ab", "b", False)]
    if name == "t5":
        shape = t5.Shape(8, 8, heads=2, encoder_layers=1, decoder_layers=1, d_kv=4)
        problem = byt5_recipe.TokenLosses(t5.T5(shape))
        problem.training_batch = lambda _: dict.fromkeys(
            ("inputs", "targets"), np.ones((2, 5), "i4")
        )
        raise Caught(problem)
    if name == "automaton":
        classifiers.Trainer(automaton_recipe.Recipe(), rows, rows).run(folder)
    if name == "edits":
        pretraining.training((), 1, 0, Recipe(1, 1, 1, 4, 0.1)).train(folder)
    if name == "text":
        turns = [ff.Turn(f"a{n}", "add x", f"a{n}x") for n in range(9)]
        data = helpers.write_session(folder, ff.Session("rows", tuple(turns)))
        options = {"task": "text", "data": data, "tokens": "characters", "width": 16, "turns": 4}
    else:
        small = {"held_out_size": 1, "turns": 4} if name == "meta" else {"train_size": 64}
        options = {"arch": name, **small}
    trainings.choose(**options).train(folder, loop.NO_HOOKS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t5", "automaton", "text", "meta", "conv2conv", "edits"])
def test_training_steps_have_no_serial_scatter(on_a_gpu, monkeypatch, tmp_path, name):
    def catch(problem, *_, **__):
        raise Caught(problem)

    monkeypatch.setattr(loop, "train", catch)
    with pytest.raises(Caught) as caught:
        train(name, tmp_path)
    problem, key = caught.value.args[0], jax.random.key(0)
    gradient = jax.grad(lambda *arguments: problem.loss(*arguments).value)
    params = jax.eval_shape(problem.initial_params, key)
    assert not serial_scatters(
        lowered(gradient, params, helpers.batch_at(problem.training_batch, 1), key)
    )


def logistic(logits):
    def loss(scores, example):
        return lookups.cross_entropy(scores, example["y"])

    return ff.Task({"w": np.zeros((2, 2), "f")}, logits, loss, lambda path: True)


def test_a_task_may_close_over_an_array_that_is_on_the_device():
    scale = jax.device_put(jnp.ones(2, jnp.int4))  # Even a CPU must transfer this type to read it.
    task = logistic(lambda params, inputs: (inputs["x"] * scale.astype(float)) @ params["w"])
    session = [({"x": np.ones(2, "f")}, {"y": 1})] * 2
    assert task.run([session], ff.Settings(1, 2), tile_width=2) == [[0, 1]]


@pytest.mark.slow
def test_the_default_width_leaves_room_for_activations(monkeypatch):
    def logits(params, inputs):
        """Its state is a few bytes, and its activations take megabytes."""
        wide = jnp.tanh(inputs["x"] @ params["w"] + jnp.arange(2.0**18)[:, None])
        return jnp.sort(wide, axis=0).mean(0)

    task, limit = logistic(logits), 2**26
    program = task.learner(ff.Settings(1, 1))._learner.program
    job = adaptation.Job(None, [({"x": np.ones(2, "f")}, {"y": 1})] * 8, None, program)
    jobs = [job] * 64
    (unlimited,) = Engine(None).plan(jobs)
    monkeypatch.setattr(planning, "memory_of", lambda device: limit)
    (batch,) = Engine(None).plan(jobs)
    planned = [planning.planned_bytes(b.compile(jax.devices()[0])) for b in (batch, unlimited)]
    assert limit / 4 < planned[0] < limit < planned[1]


def test_compiling_a_batch_leaves_nothing_to_compile(caplog):
    task = logistic(lambda params, inputs: inputs["x"] @ params["w"] * 3)
    program = task.learner(ff.Settings(2, 1))._learner.program
    (batch,) = Engine(2).plan(
        [adaptation.Job(None, [({"x": np.ones(2, "f")}, {"y": 1})], None, program)]
    )
    with jax.log_compiles():
        batch.compile(jax.devices()[0])
        assert "Compiling" in caplog.text
        caplog.clear()
        list(batch.deal(batch.entries, jax.devices()[:1])[0].run(threading.Event()))
    assert "XLA compilation" not in caplog.text


def test_an_edits_session_is_played_on_the_host_unless_a_width_is_chosen(on_a_gpu):
    listed, turns = [], (ff.Turn([1], "up", [2]), ff.Turn([5], "up", [6]))
    learner = ff.make_learner(task="json", families=[lambda *turn: listed.append(turn) or ()])
    ff.run_sessions([ff.Session("", turns)], learner)
    assert listed.count(([5], "up")) == 1
    learner.learn(*turns[0])
    placed = jax.tree.leaves(learner._inner._buffer)
    assert all(each.committed and each.device.platform == "cpu" for each in placed)
