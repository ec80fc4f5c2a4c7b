"""Robust locally weighted regression (Cleveland 1979), with the span and the steps that voom uses."""

import numpy as np

from ..ordering import quantile
from ..parallel import tiles

_SPAN, _ROBUST_ROUNDS = 0.5, 3
# Lines are fitted at points that lie at most this share of the range apart, and joined.
_STEP = 0.01


def lowess(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the corners of the smooth curve, as rows of (x, y). Points without a y are left out."""
    known = np.flatnonzero(~np.isnan(x + y))
    order = known[np.argsort(x[known])]
    x, y = x[order], y[order]
    anchors, n_near = _anchors(x), min(max(int(_SPAN * len(x) + 1e-7), 2), len(x))
    starts = np.searchsorted((x[: len(x) - n_near] + x[n_near:]) / 2, anchors)
    reach = np.maximum(anchors - x[starts], x[starts + n_near - 1] - anchors)
    groups = [_closeness(x, anchors[rows], reach[rows]) for rows in tiles(len(anchors), n_near, larger=2)]

    centred, at = x - x.mean(), anchors - x.mean()
    terms, trust = np.array([np.ones(len(x)), centred, y, centred**2, centred * y]), np.ones(len(x))
    for _ in range(_ROBUST_ROUNDS + 1):
        trusted = np.ascontiguousarray((terms * trust).T)
        # Unlike `@`, `dot` lets other threads run even if its result is small.
        total, *sums = np.vstack([np.dot(closeness, trusted[near]) for near, closeness in groups]).T
        mean_x, mean_y, mean_xx, mean_xy = sums / np.maximum(total, 1e-300)
        spread = mean_xx - mean_x**2
        slope = (mean_xy - mean_x * mean_y) / np.where(spread > (1e-3 * np.ptp(x)) ** 2, spread, np.inf)
        fitted = np.where(total > 0, mean_y + slope * (at - mean_x), np.interp(anchors, x, y))
        residuals = np.abs(y - np.interp(x, anchors, fitted))
        if (scale := 6 * quantile(residuals, 0.5)) <= 1e-7 * residuals.mean():
            break
        trust = (1 - np.minimum(residuals / scale, 1) ** 2) ** 2
    return np.column_stack([anchors, fitted])


def _closeness(x: np.ndarray, anchors: np.ndarray, reach: np.ndarray) -> tuple[slice, np.ndarray]:
    """Return the points within reach of some anchors, and their tricube weights as anchors × points."""
    near = slice(np.searchsorted(x, (anchors - reach).min()), np.searchsorted(x, (anchors + reach).max(), "right"))
    distance = x[near] - anchors[:, None]
    distance /= np.maximum(reach[:, None], 1e-300)
    np.minimum(np.abs(distance, out=distance), 1, out=distance)
    rest = distance * distance
    rest *= distance
    np.subtract(1, rest, out=rest)
    closeness = np.multiply(rest, rest, out=distance)
    closeness *= rest
    return near, closeness


def _anchors(x: np.ndarray) -> np.ndarray:
    """From each anchor, go to the last point within a step, or else to the next one."""
    anchors, step = [x[0]], _STEP * np.ptp(x)
    while anchors[-1] < x[-1]:
        following, beyond = x.searchsorted(anchors[-1], "right"), x.searchsorted(anchors[-1] + step, "right")
        anchors.append(x[max(following, beyond - 1)])
    return np.array(anchors)
