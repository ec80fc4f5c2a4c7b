"""Two one-sided tests that two effects are equal, or opposite, within a margin."""

from dataclasses import dataclass, replace

import numpy as np

from ..._numerics.effects import Correlations, Effects, combination_error
from ..._numerics.tails import two_sided, upper_tail


@dataclass(frozen=True)
class Tost:
    """One value per gene. `diff`, `se` and `df` describe a − b."""

    diff: np.ndarray
    se: np.ndarray
    df: np.ndarray
    pval_equivalent: np.ndarray
    pval_inverse: np.ndarray
    pval_diff: np.ndarray


def calibrated(a: Effects, b: Effects, correlations: Correlations, margin: float) -> Tost:
    """Test that |a − b| and |a + b| are below the margin, and that a − b is not 0."""
    se, sum_se = (combination_error(a, b, rho, 1, sign)[0] for rho, sign in zip(correlations, (-1, 1), strict=True))
    # Given moderated variances, each error is t-distributed, and their sum has heavier tails than Satterthwaite's
    # df allow. Averaging 1/df by variance matches those tails.
    with np.errstate(divide="ignore"):
        df = (a.se**2 + b.se**2) / (a.se**2 / a.df + b.se**2 / b.df)
    return _tests(a, b, se, sum_se, df, margin)


def published(a: Effects, b: Effects, sizes: list[int], margin: float) -> Tost:
    """Treat each standard error as the standard deviation of a study's samples, as Neums et al. (2022) do."""
    a, b = (
        replace(study, se=study.se / np.sqrt(size), df=np.full(len(study.se), size - 1.0))
        for study, size in zip((a, b), sizes, strict=True)
    )
    se, df = combination_error(a, b, 0.0, 1, -1)
    return _tests(a, b, se, se, df, margin)


def _tests(a: Effects, b: Effects, se: np.ndarray, sum_se: np.ndarray, df: np.ndarray, margin: float) -> Tost:
    diff = a.log_fc - b.log_fc
    pval_equivalent = upper_tail((margin - np.abs(diff)) / se, df)
    pval_inverse = upper_tail((margin - np.abs(a.log_fc + b.log_fc)) / sum_se, df)
    return Tost(diff, se, df, pval_equivalent, pval_inverse, two_sided(diff / se, df))
