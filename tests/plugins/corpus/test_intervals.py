import numpy as np
import pytest
from scipy import stats

from workbench.plugins.corpus.intervals import rate_difference, share, share_difference


@pytest.mark.parametrize("hits", [0, 7, 22])
def test_a_share_has_wilsons_interval(hits):
    expected = stats.binomtest(hits, 22).proportion_ci(method="wilson")
    assert share(np.arange(22) < hits) == pytest.approx((hits / 22, *expected), abs=1e-6)


def test_on_equal_lengths_the_interval_is_the_paired_t_tests():
    a, b = np.random.default_rng(0).poisson(5, (2, 15))
    expected = stats.ttest_rel(a / 20, b / 20).confidence_interval()
    assert rate_difference(a, b, np.full(15, 20))[1:] == pytest.approx(tuple(expected))


def test_intervals_hold_the_truth_about_95_times_in_100():
    random, rates, shares = np.random.default_rng(0), [], []
    for _ in range(1000):
        lengths = random.integers(3, 60, 40)
        common = random.poisson(lengths * random.exponential(0.5, 40))
        a, b = common + random.poisson(0.05 * lengths), common + random.poisson(0.02 * lengths)
        _, low, high = rate_difference(a, b, lengths)
        rates.append(low <= 0.03 <= high)
        hard = random.random(40)
        _, low, high = share_difference((hard < 0.3) | (hard > 0.95), hard < 0.15)
        shares.append(low <= 0.2 <= high)
    assert np.mean(rates) == pytest.approx(0.95, abs=0.025)
    assert np.mean(shares) == pytest.approx(0.95, abs=0.025)


def test_too_little_data_gives_no_false_certainty():
    assert np.isnan(rate_difference(np.array([3]), np.array([1]), np.array([10]))[1])
    _, low, high = share_difference(np.zeros(5, bool), np.zeros(5, bool))
    assert low < -0.2 and high > 0.2
