import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fastflex_jax.online import bucketing

SHAPES = [{"x": 2}, {"x": 3}, {"x": 5}]


def play(shapes, fits, own, shared):
    """A hash that depends on the order of the steps, their shapes, and what they close over."""

    def step(shape, number, carry):
        return {"hash": carry["hash"] * 31 + shape["x"] * own + number + shared}

    return bucketing.loop(step, shapes, fits, {"hash": jnp.uint32(1).astype(int)})["hash"]


def by_hand(shapes, fits, own, shared):
    total = 1
    for number, fit in enumerate(fits.tolist()):
        if fit < 0:
            break
        total = (
            total * 31 + shapes[min(fit, len(shapes) - 1)]["x"] * own + number + shared
        ) % 2**32
    return total


@pytest.mark.parametrize("copy_back", [bucketing._copy_back, bucketing._scatter])
@pytest.mark.parametrize(("lanes", "shapes"), [(1, SHAPES), (7, SHAPES), (4, SHAPES[:1])])
def test_every_lane_takes_its_own_steps_in_order(monkeypatch, copy_back, lanes, shapes):
    monkeypatch.setattr(bucketing, "_copy_back", copy_back)  # The second is an accelerator's.
    alone = jax.jit(lambda *arguments: play(shapes, *arguments))
    together = jax.jit(jax.vmap(lambda *arguments: play(shapes, *arguments), (0, 0, None)))
    rng, own = np.random.default_rng(0), np.arange(3, 3 + lanes)
    for _ in range(30):
        fits = rng.choice([-1, 0, 1, 2, 3], (lanes, 20), p=[0.06, 0.5, 0.3, 0.1, 0.04])
        expected = [by_hand(shapes, *pair, 9) for pair in zip(fits, own.tolist(), strict=True)]
        assert np.asarray(together(fits, own, 9)).astype(np.uint32).tolist() == expected
        assert np.asarray(alone(fits[0], own[0], 9)).astype(np.uint32) == expected[0]


def count_rounds(fits, shapes):
    """How many rounds the lanes take at each shape."""

    def count(taken, _, counts):
        return counts + (jnp.arange(shapes) == taken.shape)

    fits = jnp.pad(fits, [(0, 0), (0, 1)], constant_values=bucketing._END)
    return bucketing._over_rounds(count, fits, shapes, jnp.zeros(shapes, jnp.int32))


def test_one_long_example_costs_one_round_and_idle_lanes_cost_none():
    fits = np.full((6, 10), -1)
    fits[:2] = 0
    assert count_rounds(jnp.array(fits), 3).tolist() == [10, 0, 0]
    fits[0, 4] = 2
    assert count_rounds(jnp.array(fits), 3).tolist()[1:] == [0, 1]
