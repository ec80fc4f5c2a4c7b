import numpy as np
import pytest
from scipy import stats

from equichange._numerics.model.modes import clear_shift


@pytest.mark.parametrize("first_share", [0.15, 0.3, 0.7])
@pytest.mark.parametrize("first_se", [0.01, 0.2])
def test_the_shift_is_the_higher_of_two_peaks_however_narrow(first_share, first_se):
    rng = np.random.default_rng(0)
    is_first = np.arange(600) < 600 * first_share
    se = np.where(is_first, first_se, 0.2) * rng.uniform(0.8, 1.2, 600)
    log_fc = rng.normal(np.where(is_first, 1.5, 0.6), se)
    grid = np.arange(0.4, 1.7, 0.001)
    highest = grid[stats.norm.pdf(grid[:, None], log_fc, se).sum(axis=1).argmax()]
    assert clear_shift(log_fc, se, 0.1) == pytest.approx(highest, abs=0.001)
