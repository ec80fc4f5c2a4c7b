import numpy as np
import pytest
from scipy import stats

from equichange._numerics.model.modes import clear_shifts


@pytest.mark.parametrize("first_share", [0.15, 0.3, 0.7])
@pytest.mark.parametrize("first_se", [0.01, 0.2])
def test_the_shift_is_the_higher_of_two_peaks_however_narrow(first_share, first_se):
    rng = np.random.default_rng(0)
    is_first = np.arange(600) < 600 * first_share
    se = np.where(is_first, first_se, 0.2) * rng.uniform(0.8, 1.2, 600)
    log_fc = rng.normal(np.where(is_first, 1.5, 0.6), se)
    grid = np.arange(0.4, 1.7, 0.001)
    highest = grid[stats.norm.pdf(grid[:, None], log_fc, se).sum(axis=1).argmax()]
    assert clear_shifts(log_fc[None], se[None], 0.1)[0] == pytest.approx(highest, abs=0.001)


def test_contrasts_have_the_shifts_that_each_has_alone_on_its_tested_genes():
    rng = np.random.default_rng(0)
    shifts = np.array([0, 0.5, 0.002, -1, 0.8])
    se = rng.uniform(0.1, 0.3, (5, 2000))
    log_fc = rng.normal(shifts[:, None], se)
    log_fc[1, ::2], se[3, :500], log_fc[4, 99:] = np.nan, np.nan, np.nan
    tested = ~np.isnan(log_fc + se)
    alone = [clear_shifts(log_fc[[at]][:, own], se[[at]][:, own], 0.1)[0] for at, own in enumerate(tested)]
    np.testing.assert_allclose(clear_shifts(log_fc, se, 0.1), alone, atol=1e-7)
    np.testing.assert_allclose(alone, [0, 0.5, 0, -1, 0], atol=0.04)
