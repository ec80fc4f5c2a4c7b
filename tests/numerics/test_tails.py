import numpy as np
import pytest
from scipy import stats

from equichange._numerics.tails import upper_tail


@pytest.mark.parametrize("common_df", [0.7, 4.3, 150, np.inf])
def test_interpolated_tails_are_scipys_beside_any_others(common_df):
    rng = np.random.default_rng(0)
    t = np.abs(rng.standard_t(1, 20_000)).clip(max=35)
    t[:5] = 0, -1, np.nan, 20, np.nextafter(20, 0)
    df = np.where(rng.random(len(t)) < 0.8, common_df, rng.uniform(1, 30, len(t)))
    df[5] = np.nan
    np.testing.assert_allclose(upper_tail(t, df), stats.t.sf(t, df), rtol=1e-10)
    np.testing.assert_allclose(upper_tail(t.reshape(-1, 4), common_df).ravel(), stats.t.sf(t, common_df), rtol=1e-10)
