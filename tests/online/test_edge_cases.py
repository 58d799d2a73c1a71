"""Sessions at the edges: fitted turns, full buffers, odd weights and reused results."""

import dataclasses

import jax
import numpy as np
import optax
import pytest

import fastflex_jax as ff
from fastflex_jax.engine import user_tasks


def line(params, adapts=lambda path: True):
    return ff.Task(
        params,
        lambda params, inputs: inputs["x"] * params["w"],
        lambda output, example: (output - example["y"]) ** 2,
        adapts,
        regression=True,
    )


TASK, KEY = line({"w": np.float32(3)}), jax.random.key(0)


def arrays(*targets):
    return {"x": np.ones(len(targets), "f")}, {"y": np.array(targets, "f")}


@pytest.mark.slow
@pytest.mark.parametrize("steps", [3, 100])
@pytest.mark.parametrize("first", [3.0, np.nextafter(np.float32(3), 4)], ids=["exactly", "nearly"])
def test_a_fitted_turn_leaves_the_gradient_through_adam_ordinary(steps, first):
    algorithm = ff.ensemble(TASK, ff.Settings(2, steps))
    loss = jax.grad(lambda p: ff.rollout(algorithm, p, KEY, *arrays(first, 4, 4, 4)).loss.sum())
    assert 0.1 < abs(loss(TASK.params)["w"]) < 20


@pytest.mark.slow
def test_learning_on_from_a_trace_is_a_longer_rollout():
    algorithm = ff.ensemble(TASK, ff.Settings(2, 5, "sgd", 0.1))
    short, long = (
        ff.rollout(algorithm, TASK.params, KEY, *a) for a in (arrays(1, 2), arrays(1, 2, 9))
    )
    turn = {"x": np.float32(1)}, {"y": np.float32(9)}
    state, _ = algorithm.learn(TASK.params, short.state, *turn)
    np.testing.assert_allclose(state.copies["w"], long.state.copies["w"], rtol=1e-5)
    assert (state.buffer.size, state.buffer.dropped) == (3, 0)


def test_inside_jit_a_full_buffer_keeps_the_newest_examples_and_says_so():
    algorithm = ff.ensemble(TASK, ff.Settings(1, 40, "sgd", 0.3, select="one_out"))
    state, learn = (
        ff.rollout(algorithm, TASK.params, KEY, *arrays(1, 2)).state,
        jax.jit(algorithm.learn),
    )
    for newest, older in ((5, 2), (7, 5), (8, 7)):
        state, _ = learn(TASK.params, state, {"x": np.float32(1)}, {"y": np.float32(newest)})
        # It trains on all but the newest example, and is scored on that one.
        output, info = algorithm.predict(TASK.params, state, {"x": np.float32(1)})
        assert output == pytest.approx(older, abs=1e-3)
        assert info.buffer_losses[0, 0] == pytest.approx((newest - older) ** 2, rel=1e-2)
    assert (state.buffer.size, state.buffer.dropped) == (2, 3)


def test_weights_that_are_named_like_statistics_adapt_only_if_they_are_singled_out():
    norm = dict.fromkeys(["mean", "var", "scale"], 1.0)
    params = {
        "w": 1.0,
        "norm": norm,
        "bn.running_mean": 0.0,
        "bn_moving_variance": 1.0,
        "mean": 0.0,
    }
    assert set(line(params).adapted_paths) == {"w", "norm/scale", "mean"}
    assert line(params, lambda path: path.startswith("norm")).adapted_paths == ("norm/scale",)
    assert line(params, lambda path: path.endswith("var")).adapted_paths == ("norm/var",)


@pytest.mark.parametrize("rate", [0.01, 0.5, optax.constant_schedule(0.1)])
def test_a_rate_beside_an_optax_optimiser_is_refused(tiny_model, rate):
    options = {"optimizer": optax.sgd(0.1), "learning_rate": rate}
    with pytest.raises(ff.InputError, match="brings its own learning rate"):
        ff.Settings(**options)
    with pytest.raises(ff.InputError, match="brings its own learning rate"):
        ff.make_learner("ensemble", model=tiny_model, **options)


def test_results_are_reused_only_where_the_code_is_known_to_be_the_same(tmp_path, monkeypatch):
    decoded, decode = [], user_tasks._TaskCodec.decode
    monkeypatch.setattr(user_tasks._TaskCodec, "decode", lambda *a: decoded.append(0) or decode(*a))
    greedy, session = ff.Settings().rule, [({"x": 1.0}, {"y": 2.0})]
    on_the_host = ff.Rule("mine", lambda losses: np.ones(len(losses)))
    rules = [greedy, greedy, *(dataclasses.replace(greedy, scored=n) for n in (2, 3, 3))]
    played = []
    for rule in [*rules, on_the_host, on_the_host]:
        TASK.run([session], ff.Settings(2, 1, select=rule), folder=tmp_path)
        played.append(len(decoded))
    assert played == [1, 1, 2, 3, 3, 4, 5]


def test_a_fault_in_the_users_model_is_not_hidden():
    def logits(params, inputs):
        if len(inputs["x"]) < 4:
            raise ZeroDivisionError
        return inputs["x"] * params["w"]

    task = dataclasses.replace(TASK, logits=logits, shapes=[{"x": 4}])
    with pytest.raises(ZeroDivisionError):
        task.learner(ff.Settings(1, 1)).predict({"x": np.ones(2, "f")})
