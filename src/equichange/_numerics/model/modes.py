"""The mode of the fold changes, where the unchanged genes sit."""

import numpy as np

from ..ordering import quantile
from ..parallel import tiles

_LESSER_PEAK = 0.15
# The search starts from the best of these quantiles.
_CANDIDATES, _STRIDE = np.linspace(0.1, 0.9, 41), 5


def clear_shift(log_fc: np.ndarray, se: np.ndarray, least: float, *, were_normalised: bool = False) -> float:
    """Find the precision-weighted mode of the fold changes.

    It is 0 unless it is significant, and larger than `least` times the median standard error. If the values
    `were_normalised`, a lesser peak at 0 shows that this worked, and the higher peak is of genes that change alike.
    """
    if not (tested := np.isfinite(log_fc) & (se > 0)).all():
        log_fc, se = log_fc[tested], se[tested]
    if len(log_fc) < 100:
        return 0.0
    ascending, (shares, ranks) = np.sort(log_fc), np.modf(_CANDIDATES * (len(log_fc) - 1))
    below, above = ascending[ranks.astype(int)], ascending[ranks.astype(int) + 1]
    candidates = below + shares * (above - below)
    mode, is_significant = _climb(log_fc, se, _highest(log_fc, se, candidates))
    if not is_significant or abs(mode) <= least * quantile(se, 0.5):
        return 0.0
    if were_normalised:
        # A peak falls off towards the mode, unlike its flank, and away from it, unlike a spread of changed genes.
        at_zero, at_mode, towards, away = _heights(log_fc, se, mode * np.array([0, 1, 1 / 4, -1 / 2]))
        if at_zero > max(_LESSER_PEAK * at_mode, towards, 1.5 * away):
            return 0.0
    return mode


def _highest(log_fc: np.ndarray, se: np.ndarray, points: np.ndarray) -> float:
    """Return the ascending point with the greatest height.

    The heights bend by at most Σ 1/se³. So a few of them bound those between, and most need not be computed.
    """
    positions, heights = np.arange(len(points)), np.zeros(len(points))
    heights[::_STRIDE] = _heights(log_fc, se, points[::_STRIDE])
    before, after = points[positions // _STRIDE * _STRIDE], points[-(-positions // _STRIDE) * _STRIDE]
    bulge = np.sum(1 / (se * se * se)) / 2 * (points - before) * (after - points)
    bound = np.interp(points, points[::_STRIDE], heights[::_STRIDE]) + bulge
    open_points = (bound >= heights.max()) & (positions % _STRIDE > 0)
    heights[open_points] = _heights(log_fc, se, points[open_points])
    return points[heights.argmax()]


def _heights(log_fc: np.ndarray, se: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Add up the genes' normal densities at some points."""
    changes, precision = log_fc.astype(np.float32), (1 / se).astype(np.float32)
    heights, scale = np.empty(len(points)), -0.5 * precision**2
    for some in tiles(len(points), len(changes) // 2):
        exponents = changes - points[some, None].astype(np.float32)
        exponents *= exponents
        exponents *= scale
        heights[some] = np.dot(np.exp(exponents, out=exponents), precision)
    return heights


def _climb(log_fc: np.ndarray, se: np.ndarray, mode: float) -> tuple[float, bool]:
    """Go up to the nearest peak, and say whether it differs from 0.

    The weighted mean of the genes nearby is a safe step. Newton's is quicker, but could leap over a narrow peak.
    """
    precision, safe_leap = 1 / se**2, se.min() / 4
    for _ in range(200):
        gaps = log_fc - mode
        exponents = -0.5 * precision * gaps * gaps
        pull = np.exp(exponents) * precision
        slope, total = pull @ gaps, pull.sum()
        curvature = total + 2 * pull @ exponents
        leap = min(abs(slope) / curvature, safe_leap) if curvature > 0 else safe_leap
        step = max(abs(slope) / total, leap)
        mode += np.sign(slope) * step
        if step < 1e-8:
            break
    # The mode solves Σ pull·gap = 0, which gives it a sandwich standard error.
    return float(mode), bool(abs(mode) * curvature > 3 * np.linalg.norm(pull * gaps))
