"""A real session of the bundled model, as one pure function."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fastflex_jax as ff
from tests import helpers

MODEL = ff.load_model("seq2conv")


@pytest.fixture(scope="module")
def session(request):
    """A validation speaker's first turns, or made-up ones where the public data is absent."""
    try:
        folder = request.getfixturevalue("public_data") / "shrdlurn"
    except pytest.skip.Exception:
        return helpers.small_session(0, 4)
    return ff.Session("", ff.read_sessions(folder, split="validation")[0].turns[:4])


@pytest.mark.slow
def test_it_can_be_jitted_and_vmapped_and_is_what_a_live_learner_does(session):
    options = {"copies": 3, "steps": 4, "optimizer": "sgd", "learning_rate": 0.01}
    algorithm = ff.ensemble(MODEL.task(), ff.Settings(**options))
    play = jax.jit(jax.vmap(functools.partial(ff.rollout, algorithm), (None, 0, None, None)))
    traces = play(MODEL.params, jax.vmap(jax.random.key)(jnp.arange(2)), *MODEL.encode(session))
    assert traces.predict_info.weights.shape == traces.learn_info.copy_losses.shape == (2, 4, 3)
    for seed, losses in enumerate(traces.loss):
        learner = ff.make_learner("ensemble", select="greedy", seed=seed, **options)
        for turn, loss in zip(session.turns, losses, strict=True):
            chance = dict(learner.rank(turn.state, turn.utterance, 1000)).get(turn.target)
            assert chance is not None or loss > 10
            assert chance is None or -np.log(chance) == pytest.approx(
                float(loss), rel=1e-3, abs=1e-3
            )
            learner.learn(*turn)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", [helpers.thorough("sgd"), "adam"])
def test_the_gradient_of_its_loss_agrees_with_finite_differences(session, optimizer):
    settings = ff.Settings(2, 3, optimizer, learning_rate=1e-3, select="vote")
    algorithm, arrays = ff.ensemble(MODEL.task(), settings), MODEL.encode(session)
    with jax.enable_x64():

        @jax.jit
        @jax.value_and_grad
        def loss(params):
            return ff.rollout(algorithm, params, jax.random.key(0), *arrays).loss.sum()

        params, rng = jax.tree.map(np.float64, MODEL.params), np.random.default_rng(0)
        gradient = loss(params)[1]
        for path in ("words", "encoder/lstm_0/hidden_kernel", "decoder/conv_1/window/kernel"):
            step = 1e-9 * rng.normal(size=params[path].shape)
            up, down = (loss(params | {path: params[path] + s * step})[0] for s in (1, -1))
            expected = float(np.vdot(gradient[path], step))
            assert float(up - down) / 2 == pytest.approx(expected, rel=1e-3, abs=0)
