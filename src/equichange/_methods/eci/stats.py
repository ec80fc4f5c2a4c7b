"""The Equivalent Change Index (Thompson and Koestler 2020), its calibrated test, and the interval of the ratio."""

import numpy as np

from ..._numerics.arrays import divide_or_zero
from ..._numerics.effects import Correlations, Effects, combination_error
from ..._numerics.tails import critical_value, upper_tail


def ratio(a: Effects, b: Effects) -> np.ndarray:
    """Divide the smaller fold change by the larger, keeping the sign."""
    sizes = np.abs(a.log_fc), np.abs(b.log_fc)
    return np.sign(a.log_fc) * np.sign(b.log_fc) * divide_or_zero(np.minimum(*sizes), np.maximum(*sizes))


def index(a: Effects, b: Effects) -> np.ndarray:
    """Weight the ratio by one minus the larger p-value."""
    return ratio(a, b) * (1 - np.maximum(a.fit_pval, b.fit_pval))


def component_pvalues(
    a: Effects, b: Effects, correlations: Correlations, min_ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    """Test that each effect is larger than `min_ratio` times the other. The claim needs both."""
    if not min_ratio:
        return a.pval, b.pval
    sign = np.where(a.log_fc * b.log_fc < 0, -1, 1)
    correlation = np.where(sign > 0, *correlations)

    def exceeds(study: Effects, other: Effects) -> np.ndarray:
        se, df = combination_error(study, other, correlation, 1, -min_ratio * sign)
        t = (np.abs(study.log_fc) - min_ratio * np.abs(other.log_fc)) / se
        # The claim includes a non-zero effect, so the study's own test bounds it.
        return np.maximum(np.minimum(2 * upper_tail(t, df), 1), study.pval)

    return exceeds(a, b), exceeds(b, a)


def ratio_interval(a: Effects, b: Effects, correlations: Correlations, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Return Fieller's interval, folded to [−1, 1] as the ratio is."""
    correlation = np.where(a.log_fc * b.log_fc < 0, *correlations[::-1])
    both_zero = (a.log_fc == 0) & (b.log_fc == 0)
    _, df = combination_error(a, b, correlation, b.log_fc + both_zero, both_zero - a.log_fc)
    t_squared = critical_value(alpha, df) ** 2
    # A ratio r = a/b is plausible where bb·r² − 2·ab·r + aa ≤ 0.
    aa = a.log_fc**2 - t_squared * a.se**2
    bb = b.log_fc**2 - t_squared * b.se**2
    ab = a.log_fc * b.log_fc - t_squared * correlation * a.se * b.se
    larger = ab + np.copysign(np.sqrt(np.maximum(ab**2 - aa * bb, 0)), ab)
    with np.errstate(divide="ignore", invalid="ignore"):
        roots = np.array([larger / bb, aa / larger])
        folded = np.where(np.abs(roots) > 1, 1 / roots, roots)
    low = np.where(aa + 2 * ab + bb <= 0, -1, folded.min(axis=0))
    high = np.where(aa - 2 * ab + bb <= 0, 1, folded.max(axis=0))
    return low, high
