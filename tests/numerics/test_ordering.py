import numpy as np
import pytest

from equichange._numerics.ordering import quantile, stable_order


@pytest.mark.parametrize("n_values", [0, 1, 2, 500])
def test_the_order_is_that_of_a_stable_sort(n_values):
    rng = np.random.default_rng(0)
    values = rng.choice([*rng.normal(size=300), 0.0, -0.0, *[np.nan, np.inf, -np.inf] * 10], n_values)
    tie_breaker = rng.choice([1, 2, np.nan], n_values)
    np.testing.assert_array_equal(stable_order(values), np.argsort(values, kind="stable"))
    np.testing.assert_array_equal(stable_order(values, tie_breaker), np.lexsort([tie_breaker, values]))


@pytest.mark.parametrize("n_values", [1, 2, 5, 500])
@pytest.mark.parametrize("share", [0, 0.5, 0.75, 1])
def test_a_quantile_is_numpys_and_leaves_the_values_alone(n_values, share):
    values = np.random.default_rng(0).normal(size=n_values)
    before = values.copy()
    assert quantile(values, share) == pytest.approx(np.quantile(before, share), abs=1e-14)
    np.testing.assert_array_equal(values, before)
