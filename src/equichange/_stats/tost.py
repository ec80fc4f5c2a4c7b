"""Two one-sided tests that two effects are equal, or opposite, within a margin."""

from dataclasses import dataclass, replace

import numpy as np

from .effects import Effects, combination_error
from .tails import two_sided, upper_tail


@dataclass(frozen=True)
class Tost:
    """One value per gene. `diff`, `se` and `df` describe a − b."""

    diff: np.ndarray
    se: np.ndarray
    df: np.ndarray
    pval_equivalent: np.ndarray
    pval_inverse: np.ndarray
    pval_diff: np.ndarray


def tost(a: Effects, b: Effects, correlation: np.ndarray | float, margin: float) -> Tost:
    """Test that |a − b| and |a + b| are below the margin, and that a − b is not 0."""
    diff = a.log_fc - b.log_fc
    se, df = combination_error(a, b, correlation, 1, -1)
    sum_se, sum_df = combination_error(a, b, correlation, 1, 1)
    pval_equivalent = upper_tail((margin - np.abs(diff)) / se, df)
    pval_inverse = upper_tail((margin - np.abs(a.log_fc + b.log_fc)) / sum_se, sum_df)
    return Tost(diff, se, df, pval_equivalent, pval_inverse, two_sided(diff / se, df))


def as_published(study: Effects, n_samples: int) -> Effects:
    """Treat a standard error as the standard deviation of `n_samples` values, as Neums et al. (2022) do."""
    return replace(study, se=study.se / np.sqrt(n_samples), df=np.full(len(study.se), n_samples - 1.0))
