import numpy as np
import pytest
from scipy import stats

from fastflex_jax.evaluation import statistics


def speakers(rng, shape, count):
    """Accuracies over 60 turns, of speakers whose own chances follow a beta distribution."""
    return rng.binomial(60, rng.beta(*shape, count)) / 60


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, 14, 96])
@pytest.mark.parametrize("shape", [(2, 2), (2, 6), (9, 2), (5, 0.7)], ids=str)
def test_intervals_cover_the_true_mean(count, shape):
    rng, mean = np.random.default_rng(count), shape[0] / sum(shape)
    alone, paired = [], []
    for _ in range(2000):
        chances = rng.beta(*shape, count)
        ours, theirs = rng.binomial(60, [chances, 0.9 * chances]) / 60
        _, low, high = statistics.estimate(ours)
        alone.append(low <= mean <= high)
        _, low, high = statistics.paired_difference(ours, theirs)
        paired.append(low <= 0.1 * mean <= high)
    assert 0.93 <= np.mean(alone) < 0.995
    assert 0.93 <= np.mean(paired) < 0.97


def test_a_comparison_is_the_paired_t_test():
    rng = np.random.default_rng(0)
    ours, theirs = (speakers(rng, shape, 14) for shape in ((3, 2), (2, 3)))
    test = stats.ttest_rel(ours, theirs)
    assert statistics.p_value([ours], [theirs]) == pytest.approx(test.pvalue)
    assert statistics.paired_difference(ours, theirs)[1:] == pytest.approx(
        test.confidence_interval()
    )
    assert statistics.p_value([ours], [ours]) == 1
    assert statistics.p_value([ours - 0.05, ours + 0.05], [theirs]) > 2 * test.pvalue


def test_a_perfect_score_is_not_certain():
    assert statistics.estimate([1.0] * 20).text() == "100.0 (82.0 to 100.0)"
