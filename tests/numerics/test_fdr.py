import numpy as np
from scipy import stats

from equichange._numerics.fdr import adafilter, benjamini_hochberg


def test_benjamini_hochberg_skips_missing_values():
    pvalues = np.random.default_rng(0).random(300).round(2) ** 3
    adjusted = benjamini_hochberg(np.append(pvalues, np.nan))
    np.testing.assert_allclose(adjusted[:-1], stats.false_discovery_control(pvalues))
    assert np.isnan(adjusted[-1])


def test_adafilter_follows_its_definition():
    smaller, larger = np.sort(np.random.default_rng(0).random((2, 300)).round(2) ** 4, axis=0)
    rates = np.array([at * (smaller <= at).sum() / (larger <= at).sum() for at in larger])
    np.testing.assert_allclose(adafilter(larger, smaller), [min(1, rates[larger >= at].min()) for at in larger])
