import dataclasses

import numpy as np
import optax
import pytest

from fastflex_jax.online import selection
from fastflex_jax.online.ensemble import Ensemble, draw_examples
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.tiles import Shared


@dataclasses.dataclass(frozen=True)
class Logistic:
    shapes = ({},)

    def logits(self, frozen, adapted, inputs):
        return frozen * inputs["x"] @ adapted

    def loss(self, logits, example):
        return optax.softmax_cross_entropy_with_integer_labels(logits, example["y"])


def test_the_ensemble_learns_a_task_that_is_not_blocks():
    rng = np.random.default_rng(0)
    copies = rng.normal(size=(3, 2, 2)).astype("f")
    ensemble = Ensemble(Logistic(), Shared(2.0), copies, Settings(3, 20, "sgd", 0.3))
    right = []
    for x in rng.normal(size=(40, 2)).astype("f"):
        y = np.int32(x[0] > x[1])
        right.append(ensemble.predict({"x": x}).argmax() == y)
        ensemble.learn({"x": x, "y": y})
    assert np.mean(right[20:]) >= 0.9


@pytest.mark.parametrize(
    ("rule", "weights"), [("greedy", [1, 0, 0]), ("one_out", [0, 1, 0]), ("vote", [1, 1, 1])]
)
def test_rules_worked_by_hand(rule, weights):
    # The first copy always says 0, the second always says 1, and the third has diverged.
    copies = np.array([[[1, 0]], [[0, 1]], [[np.nan, 0]]], "f")
    ensemble = Ensemble(Logistic(), Shared(1.0), copies, Settings(3, 0, select=rule))
    x = np.ones(1, "f")
    for y in [0] * 20 + [1]:
        ensemble.learn({"x": x, "y": np.int32(y)})
    assert ensemble.weights(selection.RULES[rule]).tolist() == weights
    first = {"greedy": 0.7311, "one_out": 0.2689, "vote": 0.5}[rule]
    assert ensemble.predict({"x": x})[0] == pytest.approx(first, abs=1e-4)


def test_each_copy_sees_independent_uniform_draws_although_sizes_line_up():
    sizes = np.array([0, 0, 1, 2])
    draws = np.array([draw_examples(Settings(2, 50), turn, sizes) for turn in range(4000)])
    for step in (0, 30):
        pairs = 4 * draws[:, step, 0] + draws[:, step + 1, 0]
        np.testing.assert_allclose(np.bincount(pairs) / 4000, 1 / 16, atol=0.015)
    counts = (draws == 3).sum(axis=1)
    assert abs(np.corrcoef(counts.T)[0, 1]) < 0.05
    assert np.mean(sizes[draws[..., 0]] == sizes[draws[..., 1]]) > 0.8
