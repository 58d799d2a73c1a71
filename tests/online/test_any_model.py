"""Any pytree of weights, and any inner loop, through public names."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import fastflex_jax as ff

LABELS, POINTS = [0, 1, 2] * 4, np.eye(3, dtype="f4")
SESSION = [({"x": POINTS[label]}, {"y": label}) for label in LABELS]
SETTINGS = ff.Settings(copies=2, steps=10, learning_rate=0.1)


def cross_entropy(scores, example):
    return optax.softmax_cross_entropy_with_integer_labels(scores, example["y"])


def linear(params, inputs):
    return inputs["x"] @ params["w"]


def task_of(params, logits=linear, loss=cross_entropy, **options):
    return ff.Task(params, logits, loss, lambda path: True, **options)


def linen(model):
    return task_of(model.init(jax.random.key(0), POINTS[0]), lambda p, i: model.apply(p, i["x"]))


def from_nnx():
    rngs = nnx.Rngs(0)
    layers = nnx.Linear(3, 3, rngs=rngs), nnx.BatchNorm(3, use_running_average=True, rngs=rngs)
    graph, state = nnx.split(nnx.Sequential(*layers))
    return task_of(state, lambda params, inputs: nnx.merge(graph, params)(inputs["x"]))


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x):
        start = nn.with_partitioning(nn.initializers.lecun_normal(), (None, "model"))
        x = nn.BatchNorm(use_running_average=True)(nn.Dense(4, kernel_init=start)(x))
        return nn.WeightNorm(nn.Dense(3))(x)


TASKS = {
    "linen": lambda: linen(Normed()),
    "nnx": from_nnx,
    "bfloat16": lambda: task_of({"w": jnp.zeros((3, 3), "bfloat16"), "count": jnp.int32(0)}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_any_weights_learn_but_never_statistics_or_integers(name):
    task = TASKS[name]()
    assert task.run([SESSION], SETTINGS)[0][6:] == LABELS[6:]
    adapted = task.learner(SETTINGS).snapshot()
    assert not [path for path in adapted if path.endswith(("mean", "var", "count"))]


def test_a_first_input_of_zero_does_not_make_later_ones_integers():
    weights = []
    for zero in (0, 0.0):
        learner = task_of({"w": np.zeros((2, 2), "f")}).learner(SETTINGS)
        learner.learn({"x": [zero, zero]}, {"y": 0})
        learner.learn({"x": [0.5, 0.9]}, {"y": 1})
        weights.append(learner.snapshot()["w"])
    assert np.abs(weights[0]).max() > 0.1
    np.testing.assert_array_equal(*weights)


def test_one_score_is_refused_as_a_class_and_taken_as_a_number_without_its_padding():
    def scaled(params, inputs):
        return inputs["x"][:, None] * params["w"]

    def error(output, example):
        return jnp.square(output[:, 0] - example["y"]).sum()

    arguments, shapes = ({"w": np.zeros(1, "f")}, scaled, error), [{"x": 4, "y": 4}]
    session = [({"x": np.ones(n, "f")}, {"y": np.full(n, 2.0)}) for n in (1, 3, 2)]
    with pytest.raises(ff.InputError, match="always predicts class 0"):
        task_of(*arguments, shapes=shapes).run([session])
    task = task_of(*arguments, shapes=shapes, regression=True)
    (outputs,) = task.run([session], ff.Settings(2, 50, "sgd", 0.1))
    assert list(map(len, outputs)) == [1, 3, 2]
    np.testing.assert_allclose(outputs[-1], [[2], [2]], atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "optimizer"),
    [
        ({"optimizer": optax.lion(0.1), "batch_size": 4}, optax.lion(0.1)),
        ({"learning_rate": jnp.float32(0.25), "keep_optimizer": True}, optax.adam(0.25)),
        (
            {"optimizer": "sgd", "learning_rate": (rate := optax.linear_schedule(1.0, 0.0, 5))},
            optax.sgd(rate),
        ),
    ],
)
def test_an_inner_loop_takes_the_steps_that_optax_takes(options, optimizer):
    params, (inputs, answer) = {"w": np.zeros((3, 3), "f")}, SESSION[0]
    learner, state = task_of(params).learner(ff.Settings(1, 3, **options)), None
    for _ in range(2):  # Every draw is the same example.
        learner.learn(inputs, answer)
        state = state if state and options.get("keep_optimizer") else optimizer.init(params)
        for _ in range(3):
            gradient = jax.grad(lambda p: cross_entropy(linear(p, inputs), answer))(params)
            updates, state = optimizer.update(gradient, state, params)
            params = optax.apply_updates(params, updates)
    np.testing.assert_allclose(learner.snapshot()["w"][0], params["w"], atol=1e-5)


def test_each_copy_has_dropout_of_its_own_in_training_only():
    def dropped(params, example, key):
        return (example["x"] * jax.random.bernoulli(key, shape=(3,))) @ params["w"]

    learner = task_of({"w": np.zeros((3, 3), "f")}, training_logits=dropped).learner(SETTINGS)
    learner.learn({"x": np.ones(3, "f")}, {"y": 1})
    assert not np.allclose(*learner.snapshot()["w"])
    assert learner.predict({"x": np.ones(3, "f")}) == 1
