"""The mean square of the true effects: that of the estimates, less that of their noise. Arrays are studies × genes."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.arrays import divide_or_zero
from ..._numerics.residuals import ASSUMED_DIRECTIONS, TOLERANCE, Noise, independent_directions, precision_weights
from ..._numerics.tails import critical_value, upper_tail

# In a screen, a gene with a larger squared error has too few counts to show its change, and counts ever less. However
# few the cells, so many of the best genes count in full.
_LARGEST_VARIANCE, _LEAST_GENES = 0.1, 30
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

    def __init__(
        self, log_fc: np.ndarray, variance: np.ndarray, skew: np.ndarray, weights: np.ndarray, noise: Noise
    ) -> None:
        weights = divide_or_zero(weights, weights.sum(axis=1, keepdims=True))
        self.observed, self.noise = np.vecdot(weights, log_fc**2), np.vecdot(weights, variance) * (1 + skew**2)
        along, directions = np.full(len(log_fc), 1 / ASSUMED_DIRECTIONS), float(ASSUMED_DIRECTIONS)
        if noise.residuals is not None:
            root = np.sqrt(weights.mean(axis=0))
            residuals, effects = noise.residuals * root, log_fc * root
            gram, scores = residuals @ residuals.T, effects @ residuals.T
            directions = independent_directions(gram, noise.df)
            along = divide_or_zero(np.vecdot(scores, scores), np.trace(gram) * np.vecdot(effects, effects))
        # No noise is smoother than that of independent genes.
        least = divide_or_zero(np.sum((weights * variance) ** 2, axis=1), self.noise**2)
        roughness = np.maximum(1 / directions, least) + _UNSEEN / noise.df**2

        # The variance has a term for each of noise², noise × signal and signal².
        self.of_noise = 2 * roughness * (1 + 1 / noise.df) + TOLERANCE**2 + skew**4
        self._of_both = 4 * np.maximum(along, least)
        self.of_signal = _variance_by_genes(log_fc, variance, weights)

    def score(self, signal: np.ndarray) -> np.ndarray:
        """Return how far the mean square lies above what a true one predicts, on the scale of a t statistic."""
        mean = signal + self.noise
        variance = self.of_noise * self.noise**2 + self._of_both * self.noise * signal + self.of_signal * signal**2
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


def impact(
    log_fc: np.ndarray, variance: np.ndarray, skew: np.ndarray, noise: Noise, alpha: float, errors: np.ndarray | None
) -> Impact:
    """Describe the studies of one fit.

    `variance` is the expected squared error of `log_fc`, and `skew` each study's bias in standard errors. A screen
    gives its standard `errors`, which tell the genes whose fold changes are shrunken for want of counts.
    """
    tested = ~np.isnan(log_fc + variance)
    log_fc, variance = np.where(tested, [log_fc, variance], 0)
    weights, shrinkage = (tested, 0.0) if errors is None else _well_counted(np.where(tested, errors**2, 0), tested)
    evenly = _MeanSquare(log_fc, variance, skew, weights * 1.0, noise)
    evenly.of_signal += shrinkage**2
    evenly.of_noise += shrinkage**2 / 4
    critical = critical_value(alpha, np.array(noise.df))
    low, high = evenly.signal_at(critical), evenly.signal_at(-critical)
    estimate = np.clip(evenly.observed - evenly.noise, low, high)

    # The test needs no estimate, so there precise genes may count most.
    by_precision = _MeanSquare(log_fc, variance, skew, tested * precision_weights(variance, tested) ** 2, noise)
    pval = upper_tail(by_precision.score(np.zeros(len(log_fc))), np.array(noise.df))
    return Impact(np.sqrt(estimate), np.sqrt(low), np.sqrt(high), pval)


def _well_counted(squared_errors: np.ndarray, tested: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the genes' weights, and by what share each study's mean square may still be shrunken."""
    # From all studies, since the error of one gene in one study depends on how it changes there.
    of_genes = divide_or_zero(squared_errors.sum(axis=0), tested.sum(axis=0))
    level = divide_or_zero(squared_errors.sum(axis=1), tested @ of_genes)
    usual = np.outer(level, divide_or_zero(squared_errors.sum(axis=0), level @ tested))
    best = np.sort(np.where(tested, usual, np.inf), axis=1)[:, :_LEAST_GENES]
    largest = best.max(axis=1, where=np.isfinite(best), initial=_LARGEST_VARIANCE, keepdims=True)
    weights = tested * (largest / np.maximum(usual, largest)) ** 4
    return weights, np.minimum(TOLERANCE + np.vecdot(weights, usual) / weights.sum(axis=1), 0.7)


def _variance_by_genes(log_fc: np.ndarray, variance: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Genes that count more stand for the others, the less surely the fewer genes carry the change."""
    excess, counted = log_fc**2 - variance, weights > 0
    fourth_moment = np.vecdot(weights, excess**2 - 2 * variance * (variance + 2 * excess))
    kurtosis = divide_or_zero(fourth_moment, np.vecdot(weights, excess) ** 2).clip(3, 30)
    return np.sum((weights - counted / counted.sum(axis=1, keepdims=True)) ** 2, axis=1) * (kurtosis - 1)
