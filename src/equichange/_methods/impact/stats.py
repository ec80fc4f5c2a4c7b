"""The mean square of the true effects: that of the estimates, less that of their noise. Arrays are studies × genes."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.model.linear import divide_or_zero
from ..._numerics.residuals import ASSUMED_DIRECTIONS, TOLERANCE, Noise, independent_directions, precision_weights
from ..._numerics.tails import critical_value, upper_tail

# In a screen, a gene with a larger squared error has too few counts to show its change, and counts ever less.
_LARGEST_VARIANCE = 0.25
# Two or three residuals can miss a factor that moves many genes, so they get an allowance.
_UNSEEN = 0.25
_BISECTIONS = 40


@dataclass(frozen=True)
class Impact:
    """One value per study."""

    impact: np.ndarray
    ci_low: np.ndarray
    ci_high: np.ndarray
    pval: np.ndarray


class _MeanSquare:
    """A weighted mean of the squared estimates of one fit's studies, and how it varies around a given truth."""

    def __init__(self, log_fc: np.ndarray, variance: np.ndarray, weights: np.ndarray, noise: Noise) -> None:
        weights = divide_or_zero(weights, weights.sum(axis=1, keepdims=True))
        self.observed, self.noise = np.vecdot(weights, log_fc**2), np.vecdot(weights, variance)
        self.df, directions = noise.df, float(ASSUMED_DIRECTIONS)
        # The share of the noise that lies along the effects.
        self._along = np.full(len(log_fc), 1 / directions)
        if noise.residuals is not None:
            root = np.sqrt(weights.mean(axis=0))
            residuals, effects = noise.residuals * root, log_fc * root
            gram = residuals @ residuals.T
            directions = independent_directions(gram, noise.df)
            scores = effects @ residuals.T
            self._along = divide_or_zero(np.vecdot(scores, scores), np.trace(gram) * np.vecdot(effects, effects))
        # No noise is smoother than that of independent genes.
        least = divide_or_zero(np.sum((weights * variance) ** 2, axis=1), self.noise**2)
        self._roughness = np.maximum(1 / directions, least) + _UNSEEN / noise.df**2
        self._along = np.maximum(self._along, least)

    def score(self, signal: np.ndarray) -> np.ndarray:
        """Return how far the mean square lies above what a true one predicts, on the scale of a t statistic."""
        of_noise = 2 * self._roughness * (1 + 1 / self.df) + TOLERANCE**2
        mean, variance = signal + self.noise, of_noise * self.noise**2 + 4 * self._along * self.noise * signal
        # A sum of squares is skewed, and its cube root nearly normal (Wilson and Hilferty 1931).
        spread = variance / (9 * mean**2)
        return (np.cbrt(self.observed / mean) - 1 + spread) / np.sqrt(spread)

    def signal_at(self, score: np.ndarray | float) -> np.ndarray:
        """Find the true mean square that has this score, or 0 if even that has a smaller one."""
        low, high = np.zeros(len(self.noise)), 100 * (self.observed + self.noise)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_too_small = self.score(middle) > score
            low, high = np.where(is_too_small, middle, low), np.where(is_too_small, high, middle)
        return low


def impact(log_fc: np.ndarray, variance: np.ndarray, noise: Noise, alpha: float, *, of_cells: bool) -> Impact:
    """Describe the studies of one fit. `variance` is the expected squared error of `log_fc`."""
    tested = ~np.isnan(log_fc + variance)
    log_fc, variance = np.where(tested, [log_fc, variance], 0)
    # From all studies, since the error of one gene in one study may depend on how it changes there.
    level = divide_or_zero(variance.sum(axis=1), tested @ divide_or_zero(variance.sum(axis=0), tested.sum(axis=0)))
    usual = np.outer(level, divide_or_zero(variance.sum(axis=0), level @ tested))
    weights = (_LARGEST_VARIANCE / usual.clip(_LARGEST_VARIANCE)) ** 2 if of_cells else 1.0
    evenly = _MeanSquare(log_fc, variance, tested * weights, noise)
    critical = critical_value(alpha, np.array(noise.df))
    low, high = evenly.signal_at(critical), evenly.signal_at(-critical)
    estimate = np.clip(evenly.observed - evenly.noise, low, high)

    # The test needs no estimate, so there precise genes may count most.
    by_precision = _MeanSquare(log_fc, variance, tested * precision_weights(variance, tested) ** 2, noise)
    pval = upper_tail(by_precision.score(np.zeros(len(log_fc))), np.array(noise.df))
    return Impact(np.sqrt(estimate), np.sqrt(low), np.sqrt(high), pval)
