"""The mode of the fold changes, where the unchanged genes sit. Arrays are contrasts × genes."""

import numpy as np

from ..ordering import quantile

_LESSER_PEAK, _MIN_GENES = 0.15, 100
# The search starts from the best of these quantiles.
_CANDIDATES, _STRIDE = np.linspace(0.1, 0.9, 41), 5


def clear_shifts(log_fc: np.ndarray, se: np.ndarray, least: float, *, were_normalised: bool = False) -> np.ndarray:
    """Find the precision-weighted mode of each contrast's fold changes.

    It is 0 unless it is significant, and larger than `least` times the median standard error. If the values
    `were_normalised`, a lesser peak at 0 shows that this worked, and the higher peak is of genes that change alike.
    """
    tested, shifts = np.isfinite(log_fc) & (se > 0), np.zeros(len(log_fc))
    if not len(rows := np.flatnonzero(tested.sum(axis=1) >= _MIN_GENES)):
        return shifts
    log_fc, se, tested = log_fc[rows], se[rows], tested[rows]
    log_fc[~tested], se[~tested] = np.inf, np.inf
    candidates = _candidates(np.sort(log_fc), tested.sum(axis=1, keepdims=True))
    log_fc[~tested] = 0
    peaks = _Peaks(log_fc, se)
    negligible = least * np.array([quantile(own[has_test], 0.5) for own, has_test in zip(se, tested, strict=True)])
    modes, are_clear = _climb(log_fc, se, peaks.highest(candidates), negligible)
    if were_normalised and len(clear := np.flatnonzero(are_clear)):
        # A peak falls off towards the mode, unlike its flank, and away from it, unlike a spread of changed genes.
        at_zero, at_mode, towards, away = (peaks.heights(share * modes[clear], clear) for share in (0, 1, 0.25, -0.5))
        are_clear[clear] = at_zero <= np.max([_LESSER_PEAK * at_mode, towards, 1.5 * away], axis=0)
    shifts[rows] = np.where(are_clear, modes, 0)
    return shifts


def _candidates(ascending: np.ndarray, n_tested: np.ndarray) -> np.ndarray:
    shares, ranks = np.modf(_CANDIDATES * (n_tested - 1))
    below, above = (np.take_along_axis(ascending, ranks.astype(int) + step, axis=1) for step in (0, 1))
    return below + shares * (above - below)


class _Peaks:
    """The sum of the genes' normal densities, for each contrast."""

    def __init__(self, log_fc: np.ndarray, se: np.ndarray) -> None:
        self._changes, self._precision = log_fc.astype(np.float32), (1 / se).astype(np.float32)
        self._scale = -0.5 * self._precision**2

    def heights(self, points: np.ndarray, contrasts: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the height of some contrasts, at one point each."""
        exponents = self._changes[contrasts] - points[:, None].astype(np.float32)
        exponents *= exponents
        exponents *= self._scale[contrasts]
        return np.einsum("ij,ij->i", np.exp(exponents, out=exponents), self._precision[contrasts])

    def highest(self, points: np.ndarray) -> np.ndarray:
        """Return the one of each contrast's ascending points that has the greatest height.

        The heights bend by at most Σ 1/se³. So a few of them bound those between, and most need not be computed.
        """
        positions, heights = np.arange(points.shape[1]), np.zeros(points.shape)
        for at in positions[::_STRIDE]:
            heights[:, at] = self.heights(points[:, at])
        before, after = positions // _STRIDE * _STRIDE, -(-positions // _STRIDE) * _STRIDE
        behind, ahead = points - points[:, before], points[:, after] - points
        line = (ahead * heights[:, before] + behind * heights[:, after]) / np.maximum(behind + ahead, 1e-300)
        bulge = -np.einsum("ij,ij->i", self._scale, self._precision, dtype=float)[:, None] * behind * ahead
        is_open = (line + bulge >= heights.max(axis=1, keepdims=True)) & (positions % _STRIDE > 0)
        for at in positions[is_open.any(axis=0)]:
            contrasts = np.flatnonzero(is_open[:, at])
            heights[contrasts, at] = self.heights(points[contrasts, at], contrasts)
        return points[np.arange(len(points)), heights.argmax(axis=1)]


def _climb(
    log_fc: np.ndarray, se: np.ndarray, modes: np.ndarray, negligible: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Go up to the nearest peaks, and say which differ from 0 both significantly and by more than is `negligible`.

    The weighted mean of the genes nearby is a safe step. Newton's is quicker, but could leap over a narrow peak.
    """
    precision, safe_leaps = 1 / (se * se), se.min(axis=1) / 4
    rows, are_significant = np.arange(len(modes)), np.zeros(len(modes), bool)
    for _ in range(200):
        gaps = log_fc - modes[rows, None]
        exponents = -0.5 * precision * gaps * gaps
        pull = np.exp(exponents) * precision
        gaps *= pull
        slope, total = gaps.sum(axis=1), pull.sum(axis=1)
        curvature = total + 2 * np.einsum("ij,ij->i", pull, exponents)
        leaps = np.divide(np.abs(slope), curvature, out=np.full(len(rows), np.inf), where=curvature > 0)
        steps = np.maximum(np.abs(slope) / total, np.minimum(leaps, safe_leaps[rows]))
        # A peak that is all but reached, and too near 0 to count, need not be located any better.
        is_done = (steps < 1e-8) | (np.abs(modes[rows]) + 2 * leaps < negligible[rows])
        modes[rows] += np.sign(slope) * steps
        # The mode solves Σ pull·gap = 0, which gives it a sandwich standard error.
        are_significant[rows] = np.abs(modes[rows]) * curvature > 3 * np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
        if is_done.all():
            break
        rows, log_fc, precision = rows[~is_done], log_fc[~is_done], precision[~is_done]
    return modes, are_significant & (np.abs(modes) > negligible)
