import contextlib
from unittest import mock

import jax
import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.engine.programs import Program
from fastflex_jax.learners.in_context import method
from tests import helpers

TEXT = [ff.Turn(word, "zorp the blick", f"{word}s") for word in ("pile", "stone", "milk", "rye")]


@contextlib.contextmanager
def compilations():
    """The names of the programs that are compiled, or fetched from the cache on disk."""
    names = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def growing_turns(task, words):
    """Every word is new, so the vocabulary grows as well."""
    for n in range(70):
        utterance = " ".join(f"w{n}x{k}" for k in range(1 + n * (words - 1) // 69))
        if task == "text":
            yield ff.Turn(state := "abc"[n % 3] * (1 + n // 3), utterance, state[1:])
        else:
            yield ff.Turn(((n % 4, 1),) * (1 + n // 7), utterance, ((n % 4,),) * (1 + n // 7))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "task", "words"),
    [
        helpers.thorough("ensemble", "blocks", 14),
        helpers.thorough("meta", "blocks", 30),
        ("prior", "blocks", 30),
        ("meta", "text", 9),
    ],
)
def test_nothing_compiles_after_warming_up(kind, task, words, tmp_path):
    options = {"model": ff.load_model("strings")} if task == "text" else {}
    if kind == "ensemble":
        options = {"model": helpers.random_model("bow2conv", conv_layers=1), "steps": 2}
    learner, turns = ff.make_learner(kind, **options), list(growing_turns(task, words))
    turns = turns[::23] if kind == "meta" else turns  # It keeps no vocabulary.
    with compilations() as compiled:
        learner.warm_up(*turns[-1].request)
    assert compiled or kind != "ensemble"  # No other test has this model.
    with compilations() as compiled:
        for turn in turns:
            learner.predict(*turn.request)
            learner.learn(*turn)
        learner.save(tmp_path)
        others = [ff.load_learner(tmp_path)]
        if kind == "ensemble":
            others += [ff.make_learner(kind, **options | {"steps": n}) for n in (0, 7, 300)]
        for other in others:
            other.learn(*turns[-1])
            other.rank(*turns[0].request)
    assert compiled == []


@pytest.mark.slow
@pytest.mark.parametrize("task", [helpers.thorough("blocks"), "text"])
def test_a_longer_turn_does_not_make_a_meta_learner_learn_its_session_again(task, monkeypatch):
    *turns, long = helpers.small_session(0).turns if task == "blocks" else TEXT
    long = long._replace(utterance=" ".join([long.utterance] * 12))

    def ranked():
        learner = ff.make_learner("meta", task=task)
        for turn in turns:
            learner.learn(*turn)
        before, learned = learner._inner._layout, type(learner._inner.program).learned
        with mock.patch.object(type(learner._inner.program), "learned", autospec=True) as spy:
            spy.side_effect = learned
            learner.rank(*long.request)
            learner.learn(*long)
        assert learner._inner._layout != before
        return spy.call_count, dict(learner.rank(*turns[0].request))

    calls, padded = ranked()
    monkeypatch.setattr(method._MetaProgram, "pads_state_with_zeros", False)
    more_calls, replayed = ranked()
    assert calls == 1 < more_calls
    assert padded == pytest.approx(replayed, abs=1e-5)


@pytest.mark.slow
def test_warming_up_changes_no_prediction(tiny_model):
    warm, cold = (ff.make_learner("ensemble", model=tiny_model, copies=2, steps=5) for _ in "ab")
    for number, turn in enumerate(helpers.small_session(0, 3).turns):
        if number < 2:
            warm._inner.warm_up(turn.request, 80)
        assert warm.rank(*turn.request) == cold.rank(*turn.request)
        for learner in (warm, cold):
            learner.learn(*turn)


def test_a_turn_is_encoded_and_predicted_once(tiny_model, monkeypatch):
    learner = ff.make_learner("ensemble", model=tiny_model, copies=2, steps=5)
    first, second = helpers.small_session(0, 2).turns
    learner.learn(*first)
    calls = []
    for owner, name in ((type(learner._method.program.codec), "encode"), (Program, "predicted")):
        real = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *a, real=real: calls.append(real.__name__) or real(*a)
        )
    assert learner.rank(*second.request)
    learner.predict(*second.request)
    learner.learn(*second)
    assert calls == ["encode", "predicted"]


@pytest.mark.slow
def test_steps_past_one_block_of_draws_are_those_of_a_rollout():
    def loss(scores, example):
        return (scores - example["y"]) ** 2

    task = ff.Task({"w": 0.0}, lambda p, x: p["w"] * x["x"], loss, bool, regression=True)
    settings = ff.Settings(2, 300, learning_rate=1e-3, select="vote")
    inputs, answers = {"x": np.arange(1, 5, dtype="f")}, {"y": np.array([3, -1, 4, 1], "f")}
    trace = ff.rollout(ff.ensemble(task, settings), task.params, jax.random.key(0), inputs, answers)
    session = [({"x": x}, {"y": y}) for x, y in zip(inputs["x"], answers["y"], strict=True)]
    assert trace.probabilities[1] == pytest.approx(2 * 0.3, abs=0.02)  # Adam moves at its rate.
    for width in (1, 2):
        outputs = task.run([session], settings, tile_width=width)[0]
        np.testing.assert_allclose(outputs, trace.probabilities, atol=1e-4)


@pytest.mark.thorough
def test_the_gradient_of_a_session_keeps_one_turn_of_weights():
    """Keeping every step's activations would take over 4 GiB."""
    model = ff.load_model("seq2conv")
    algorithm, arrays = ff.ensemble(model.task()), model.encode(helpers.small_session(0, 4))
    gradient = jax.grad(lambda p: ff.rollout(algorithm, p, jax.random.key(0), *arrays).loss.sum())
    assert (
        jax.jit(gradient).lower(model.params).compile().memory_analysis().temp_size_in_bytes < 2**29
    )
