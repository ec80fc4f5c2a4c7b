"""Learn a statistic's null distribution from the p-values beside it, allowing for rounded numbers."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy import special

from ..._numerics.tails import two_sided

# Far below any rounding by hand, and above that of float32 and of different tail algorithms.
_SLACK = 1e-6
_SMALLEST = 1e-300
_AGREEMENT = 0.95
_SAMPLE = 400
# From here on, a t statistic counts as normal.
_NORMAL_DF = 1e7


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
        error[value == 0] = value[usable].min() / 2 if usable.any() else 0
        return cls(value, np.maximum(value - error, 0), value + error)

    def __getitem__(self, rows: np.ndarray) -> "Bounds":
        return Bounds(self.value[rows], self.low[rows], self.high[rows])

    def __truediv__(self, other: "Bounds") -> "Bounds":
        return Bounds(self.value / other.value, self.low / other.high, self.high / other.low)

    def root(self) -> "Bounds":
        return Bounds(np.sqrt(self.value), np.sqrt(self.low), np.sqrt(self.high))


def quantile(pval: np.ndarray, df: np.ndarray | float = np.inf) -> np.ndarray:
    """Return the |t| of a two-sided p-value. It stays finite at p = 0."""
    tail = np.maximum(pval, _SMALLEST) / 2
    return np.abs(special.ndtri(tail) if np.isinf(df).all() else special.stdtrit(df, tail))


def gives(stat: Bounds, pval: Bounds, df: np.ndarray | float) -> bool:
    """Whether the p-values are the statistic's two-sided tails."""
    rows = _comparable(stat, pval)
    return _mostly(_fits(stat[rows], pval[rows], df[rows] if isinstance(df, np.ndarray) else df))


def student_df(stat: Bounds, pval: Bounds, *, may_vary: bool) -> np.ndarray | None:
    """Return each gene's df, infinite for a normal statistic, or None if no df gives these p-values.

    Most genes share one value, and a small or rounded statistic says little about it. So a gene gets its
    own only if the shared value contradicts its p-value, as after missing values or a robust prior.
    """
    rows = _comparable(stat, pval)
    if not len(rows):
        return np.full(len(stat.value), np.inf) if np.isfinite(stat.value).any() else None
    # No t distribution has lighter tails than the normal one.
    if not _mostly(two_sided(stat.high[rows], np.array(np.inf)) <= pval.high[rows]):
        return None
    telling = rows[stat.value[rows] >= min(1.5, np.median(stat.value[rows]))]
    solved = _solve_df(stat.value[_spread(telling)], pval.value[_spread(telling)])
    # Rounding can hide the difference from a normal statistic. Exact agreement rules rounding out.
    is_exact = len(solved) > 1 and np.ptp(1 / solved) < 1e-8
    stat, pval, df = stat[rows], pval[rows], np.empty(len(stat.value))
    fits = _fits(stat, pval, np.inf)
    is_normal = _mostly(fits)
    shared = np.inf if is_normal and not is_exact else float(np.median(solved))
    df[:] = shared
    fits = fits if np.isinf(shared) else _fits(stat, pval, shared)
    if may_vary and not (is_normal and np.isinf(shared)):
        differs = ~fits & (stat.value > 0)
        df[rows[differs]] = own = _solve_df(stat.value[differs], pval.value[differs])
        fits[differs] = _fits(stat[differs], pval[differs], own)
    return df if _mostly(fits) else None


def interval_multiple(size: np.ndarray, pval: np.ndarray) -> float | None:
    """Return how many standard errors an interval reaches out, given each effect's `size` in such half-widths.

    Only the right df turns the p-values into statistics that are proportional to the sizes.
    """
    rows = _spread(np.flatnonzero((size > 0.2) & (pval > _SMALLEST) & (pval < 1)))
    if len(rows) < 5:
        return None

    def log_multiples(inverse_df: float) -> np.ndarray:
        return np.log(quantile(pval[rows], 1 / inverse_df) / size[rows])

    best = scipy.optimize.minimize_scalar(lambda x: log_multiples(x).std(), bounds=(1e-9, 1), options={"xatol": 1e-9})
    return float(np.exp(np.median(log_multiples(best.x)))) if best.fun < 0.1 else None


def _solve_df(stat: np.ndarray, pval: np.ndarray) -> np.ndarray:
    """Bisect on 1/df, in which the tail rises and the normal limit is simply 0."""
    df, is_student = np.full(len(stat), np.inf), special.stdtr(_NORMAL_DF, -stat) < pval / 2
    stat, pval = stat[is_student], pval[is_student]
    low, step = np.zeros(len(stat)), 1.0
    for _ in range(34):
        step /= 2
        low += step * (special.stdtr(1 / (low + step), -stat) < pval / 2)
    df[is_student] = 1 / (low + step)
    return df


def _fits(stat: Bounds, pval: Bounds, df: np.ndarray | float) -> np.ndarray:
    tails = two_sided(stat.value, np.asarray(df))
    fits = (pval.low <= tails) & (tails <= pval.high)
    # Elsewhere, try the end of the statistic's range that moves the tail towards the p-value.
    rest = np.flatnonzero(~fits)
    is_above = tails[rest] > pval.high[rest]
    moved = two_sided(np.where(is_above, stat.high[rest], stat.low[rest]), np.broadcast_to(df, fits.shape)[rest])
    fits[rest] = np.where(is_above, moved <= pval.high[rest], moved >= pval.low[rest])
    return fits


def _comparable(stat: Bounds, pval: Bounds) -> np.ndarray:
    return np.flatnonzero(np.isfinite(stat.value) & (pval.value > _SMALLEST))


def _spread(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _SAMPLE + 1]


def _mostly(agrees: np.ndarray) -> bool:
    return len(agrees) > 0 and bool(agrees.mean() >= _AGREEMENT)
