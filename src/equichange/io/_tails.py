"""Learn a statistic's null distribution from the p-values beside it, allowing for rounded numbers."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._stats.tails import two_sided

# Far below any rounding by hand, and above that of float32 and of different tail algorithms.
_SLACK = 1e-6
_SMALLEST = 1e-300
_AGREEMENT = 0.95
_SAMPLE = 400
_MAX_COEFFICIENTS = 200


@dataclass
class Bounds:
    """Magnitudes, with the range that each had before it was rounded."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Bounds":
        value = np.abs(numbers)
        error = np.zeros(len(value))
        usable = np.isfinite(value) & (value > _SMALLEST)
        unit = 10 ** np.floor(np.log10(value[usable]))
        mantissa, half_digit = value[usable] / unit, np.zeros(len(unit))
        for decimals in range(6, -1, -1):
            half_digit[np.abs(mantissa - mantissa.round(decimals)) < 1e-12] = 0.5 * 10.0**-decimals
        error[usable] = half_digit * unit + _SLACK * value[usable]
        return cls(value, value - error, value + error)

    def __getitem__(self, rows: np.ndarray) -> "Bounds":
        return Bounds(self.value[rows], self.low[rows], self.high[rows])

    def __truediv__(self, other: "Bounds") -> "Bounds":
        return Bounds(self.value / other.value, self.low / other.high, self.high / other.low)

    def root(self) -> "Bounds":
        return Bounds(np.sqrt(self.value), np.sqrt(self.low), np.sqrt(self.high))


def normal_quantile(pval: np.ndarray) -> np.ndarray:
    """Return the |z| of a two-sided p-value. It stays finite at p = 0."""
    return np.abs(special.ndtri(np.maximum(pval, _SMALLEST) / 2))


def is_normal(stat: Bounds, pval: Bounds) -> bool:
    rows = _comparable(stat, pval)
    return _mostly(_fits(stat[rows], pval[rows], np.inf))


def chi_square_df(stat: Bounds, pval: Bounds) -> int | None:
    """Return how many coefficients a likelihood-ratio statistic tests, or None if it is not one."""
    rows = _spread(_comparable(stat, pval))
    stat, pval = stat[rows], pval[rows]
    for df in range(1, _MAX_COEFFICIENTS):
        if _mostly((special.chdtrc(df, stat.high) <= pval.high) & (special.chdtrc(df, stat.low) >= pval.low)):
            return df
    return None


def student_df(stat: Bounds, pval: Bounds) -> np.ndarray | None:
    """Return each gene's df, infinite for a normal statistic, or None if no df gives these p-values.

    Most genes share one value, and a small or rounded statistic says little about it. So a gene gets its
    own only if the shared value contradicts its p-value, as after missing values or a robust prior.
    """
    rows = _comparable(stat, pval)
    # No t distribution has lighter tails than the normal one.
    if not _mostly(two_sided(stat.high[rows], np.array(np.inf)) <= pval.high[rows]):
        return None
    telling = rows[stat.value[rows] >= min(1.5, np.median(stat.value[rows]))]
    solved = _solve_df(stat.value[_spread(telling)], pval.value[_spread(telling)])
    # Rounding can hide the difference from a normal statistic. Exact agreement rules rounding out.
    is_exact = len(solved) > 1 and np.ptp(1 / solved) < 1e-8
    shared = np.inf if not is_exact and is_normal(stat, pval) else float(np.median(solved))
    df = np.full(len(stat.value), shared)
    if np.isinf(shared) and is_normal(stat, pval):
        return df
    own = rows[~_fits(stat[rows], pval[rows], shared) & (stat.value[rows] > 0)]
    df[own] = _solve_df(stat.value[own], pval.value[own])
    return df if _mostly(_fits(stat[rows], pval[rows], df[rows])) else None


def _solve_df(stat: np.ndarray, pval: np.ndarray) -> np.ndarray:
    """Bisect on 1/df, in which the tail rises and the normal limit is simply 0."""
    low, step = np.zeros(len(stat)), 1.0
    for _ in range(34):
        step /= 2
        low += step * (special.stdtr(1 / (low + step), -stat) < pval / 2)
    return np.where(low > 1e-7, 1 / (low + step), np.inf)


def _fits(stat: Bounds, pval: Bounds, df: np.ndarray | float) -> np.ndarray:
    df = np.asarray(df)
    return (two_sided(stat.high, df) <= pval.high) & (two_sided(stat.low, df) >= pval.low)


def _comparable(stat: Bounds, pval: Bounds) -> np.ndarray:
    return np.flatnonzero(np.isfinite(stat.value) & (pval.value > _SMALLEST))


def _spread(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _SAMPLE + 1]


def _mostly(agrees: np.ndarray) -> bool:
    return len(agrees) > 0 and bool(agrees.mean() >= _AGREEMENT)
