import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fastflex_jax as ff
from fastflex_jax.engine import user_tasks
from fastflex_jax.online import replay


def logistic(weights, **options):
    return ff.Task(
        {"w": weights},
        lambda params, inputs: inputs["x"] @ params["w"],
        lambda scores, example: optax.softmax_cross_entropy_with_integer_labels(
            scores, example["y"]
        ),
        lambda path: True,
        **options,
    )


TASK = logistic(np.zeros((2, 2), "f"), restart=lambda key: {"w": jax.random.normal(key, (2, 2))})
SETTINGS = ff.Settings(3, 20, "sgd", 0.3)


def session(seed, turns=40):
    xs = np.random.default_rng(seed).normal(size=(turns, 2)).astype("f")
    return [({"x": x}, {"y": np.int32(x[0] > x[1])}) for x in xs]


def stacked(turns):
    return jax.tree.map(lambda *rows: np.stack(rows), *turns)


@pytest.mark.slow
def test_a_rollout_a_live_learner_and_a_batch_run_agree_and_learn():
    turns, learner = session(0), TASK.learner(SETTINGS)
    trace = ff.rollout(ff.ensemble(TASK, SETTINGS), TASK.params, jax.random.key(0), *stacked(turns))
    for (inputs, answer), probabilities, loss in zip(turns, *trace[:2], strict=True):
        np.testing.assert_allclose(learner.probabilities(inputs), probabilities, atol=1e-4)
        assert loss == pytest.approx(-np.log(probabilities[answer["y"]]), abs=1e-4)
        learner.learn(inputs, answer)
    predicted = trace.probabilities.argmax(-1).tolist()
    for width in (1, 2):
        assert TASK.run([turns, []], SETTINGS, tile_width=width) == [predicted, []]
    assert np.mean((predicted == stacked(turns)[1]["y"])[20:]) >= 0.9


@pytest.mark.parametrize(
    ("rule", "weights", "first"),
    [("greedy", [1, 0, 0], 0.7311), ("one_out", [0, 1, 0], 0.2689), ("vote", [0.5, 0.5, 0], 0.5)],
)
def test_rules_worked_by_hand(rule, weights, first):
    # The first copy always says 0, the second always says 1, and the third has diverged.
    learner = logistic(np.zeros((1, 2), "f")).learner(ff.Settings(3, 0, select=rule))
    x = {"x": np.ones(1, "f")}
    examples = [(x, {"y": y}) for y in [0] * 20 + [1]]
    learner.restore(examples, {"w": np.array([[[1, 0]], [[0, 1]], [[np.nan, 0]]], "f")})
    assert learner._learner.infer(x)[1].weights.tolist() == weights
    assert learner.probabilities(x)[0] == pytest.approx(first, abs=1e-4)


@pytest.mark.slow
def test_a_numpy_rule_gives_the_same_in_a_rollout_and_in_a_wide_batch():
    seen = []

    def worst(losses):
        seen.append(losses.shape)
        return 1.0 * (np.arange(3) == losses.sum(1).argmax())

    settings = dataclasses.replace(SETTINGS, steps=1, select=ff.Rule("worst", worst, scored=4))
    turns = session(1, 12)
    (wide,) = TASK.run([turns], settings, tile_width=2)
    assert seen == [(3, min(turn, 4)) for turn in range(12)]
    play = jax.jit(functools.partial(ff.rollout, ff.ensemble(TASK, settings), TASK.params))
    assert play(jax.random.key(0), *stacked(turns)).probabilities.argmax(-1).tolist() == wide


@pytest.mark.slow
def test_a_session_may_outgrow_the_buffer():
    turns, settings = session(2, 260), dataclasses.replace(SETTINGS, steps=2)
    assert TASK.run([turns], settings) == TASK.run([turns], settings, tile_width=2)


def test_restart_may_be_numpy_code():
    def restart(key):
        return {
            "w": np.random.default_rng(np.asarray(jax.random.key_data(key))).normal(size=(2, 2))
        }

    task = logistic(np.zeros((2, 2), "f"), restart=restart)
    assert len(np.unique(task.learner(SETTINGS).snapshot()["w"])) == 12
    assert task.run([session(0, 5)], SETTINGS, tile_width=2) == task.run([session(0, 5)], SETTINGS)


@pytest.mark.slow
def test_a_folder_keeps_results_and_never_gives_those_of_other_code(tmp_path, monkeypatch):
    sessions, decoded, decode = [session(0, 9), session(1, 4)], [], user_tasks._TaskCodec.decode
    monkeypatch.setattr(user_tasks._TaskCodec, "decode", lambda *a: decoded.append(0) or decode(*a))
    first = TASK.run(sessions, SETTINGS, folder=tmp_path)
    assert dataclasses.replace(TASK).run(sessions, SETTINGS, folder=tmp_path) == first
    assert len(decoded) == 13
    flipped = dataclasses.replace(TASK, loss=lambda *arguments: -TASK.loss(*arguments))
    rules = [ff.Rule("mine", lambda _, row=row: row) for row in np.eye(3)[:2]]
    for number, (task, changes) in enumerate(
        [(flipped, {}), (TASK, {"learning_rate": 0.2}), *((TASK, {"select": r}) for r in rules)],
        start=2,
    ):
        task.run(sessions, dataclasses.replace(SETTINGS, **changes), folder=tmp_path)
        assert len(decoded) == 13 * number


def test_any_algorithm_runs_in_the_engine_and_resumes(tmp_path):
    def learn(params, counts, inputs, answer):
        return counts.at[answer["y"]].add(1), {"loss": -jnp.log(counts[answer["y"]] / counts.sum())}

    counting = ff.Algorithm(
        lambda params, key, inputs, answers: params,
        lambda params, counts, inputs: (counts / counts.sum(), ()),
        learn,
    )
    sessions = [[({}, {"y": y}) for y in ys] for ys in ([0, 0, 1], [1] * 11)]
    for _ in range(2):
        short, long = ff.run_algorithm(counting, np.ones(2, "f"), sessions, folder=tmp_path)
        np.testing.assert_allclose(short[:, 0], [1 / 2, 2 / 3, 3 / 4], rtol=1e-6)
        np.testing.assert_allclose(long[:, 0], 1 / np.arange(2, 13), rtol=1e-6)
    trace = ff.rollout(counting, np.ones(2), jax.random.key(0), *stacked(sessions[0]))
    np.testing.assert_allclose(np.exp(-trace.loss), [1 / 2, 2 / 3, 1 / 4], rtol=1e-6)


def test_each_copy_sees_independent_uniform_draws_although_sizes_line_up():
    sizes, keys = np.array([0, 0, 1, 2, 0]), jax.random.split(jax.random.key(0), 4000)
    draw = jax.vmap(lambda key: replay.draw(key, 4, jnp.asarray(sizes), (64, 2, 1), 50)[:50])
    draws = np.asarray(draw(keys))[..., 0]
    for step in (0, 30):
        pairs = 4 * draws[:, step, 0] + draws[:, step + 1, 0]
        np.testing.assert_allclose(np.bincount(pairs) / 4000, 1 / 16, atol=0.015)
    counts = (draws == 3).sum(axis=1)
    assert abs(np.corrcoef(counts.T)[0, 1]) < 0.05
    assert np.mean(sizes[draws[..., 0]] == sizes[draws[..., 1]]) > 0.8
