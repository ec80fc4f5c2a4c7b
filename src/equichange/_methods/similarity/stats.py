"""Correct the correlation of fold changes for noise, and test it. Arrays are studies × genes.

The noise's expected share is taken out of the weighted cross-product and of both sums of squares. The variance of the
cross-product is that of the signature score, for all pairs at once: each study's residuals are projected on the other
study's effects, and the variance from which genes happen to change is added.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..._numerics.arrays import divide_or_zero
from ..._numerics.fdr import benjamini_hochberg
from ..._numerics.ordering import distinct_rows
from ..._numerics.pairs import Pairs
from ..._numerics.residuals import ASSUMED_DIRECTIONS, TOLERANCE, Noise, independent_directions, precision_weights
from ..._numerics.tails import critical_value, two_sided

# The level at which a study counts as showing an effect.
_EFFECT_LEVEL = 0.025


@dataclass(frozen=True)
class Similarity:
    """One value per pair. The estimates are NaN unless both studies show an effect."""

    correlation: np.ndarray
    ci_low: np.ndarray
    ci_high: np.ndarray
    slope: np.ndarray
    """The second study's true effects per unit of the first one's."""
    pval: np.ndarray
    padj: np.ndarray
    alike: np.ndarray
    """Whether the effects lean the same way, with or without an estimate."""
    called: np.ndarray


@dataclass(frozen=True)
class _Side:
    """One study's part in each pair."""

    signal: np.ndarray
    """The weighted sum of squares of its true effects."""
    noise: np.ndarray
    """That of its noise."""
    along_other: np.ndarray
    """The variance of its noise along the other study's effects."""
    along_itself: np.ndarray
    along_both: np.ndarray
    directions: np.ndarray
    """The number of independent genes whose noise would vary as much as this study's."""
    df: np.ndarray


def similarity(
    log_fc: np.ndarray,
    variance: np.ndarray,
    noise_correlation: np.ndarray,
    doubt: np.ndarray,
    fits: Sequence[Noise],
    pairs: Pairs,
    smallest_padj: np.ndarray,
    hides_noise: np.ndarray,
    alpha: float,
) -> Similarity:
    """Compare the pairs. `variance` is the expected squared error of `log_fc`, and `noise_correlation` is per pair.

    The true one may lie `doubt` away from it. `smallest_padj` is that of each study's genes, since a single gene can
    prove that there is an effect. A study that `hides_noise` has a `variance` of 0, but may be all noise.
    """
    sums = _Sums(log_fc, variance, fits)
    a, b = sums.side(pairs.first, pairs.second), sums.side(pairs.second, pairs.first)
    shared = noise_correlation * np.sqrt(a.noise * b.noise)
    product = pairs.products(sums.effects) - shared
    product = np.sign(product) * np.maximum(np.abs(product) - doubt * np.sqrt(a.noise * b.noise), 0)
    by_genes = np.maximum(pairs.products(sums.squared_effects), 0)
    n_hiding = hides_noise[pairs.first] * 1 + hides_noise[pairs.second]
    hidden = n_hiding * np.maximum(a.signal * b.signal, 0) / ASSUMED_DIRECTIONS
    by_genes = np.maximum(by_genes, hidden)
    both_scores = a.along_other + b.along_other
    # Both scores count the product of the two noises. If the noise is shared, that product varies more.
    noise_product = a.noise * b.noise / np.sqrt(a.directions * b.directions)
    twice = np.minimum(noise_product, np.minimum(a.along_other, b.along_other))
    by_samples = both_scores - twice * (1 - 2 * noise_correlation**2)
    known = by_genes + (TOLERANCE * shared) ** 2

    with np.errstate(divide="ignore", invalid="ignore"):
        same_residuals = sums.fit[pairs.first] == sums.fit[pairs.second]
        uncertainty = (a.along_other**2 + 2 * same_residuals * a.along_both * b.along_both) / a.df
        df = np.fmax((both_scores + hidden) ** 2 / (uncertainty + b.along_other**2 / b.df), 1)
        pval = two_sided(product / np.sqrt(by_samples + known), df)
        padj = benjamini_hochberg(pval)

        shows_effect = np.fmin(smallest_padj, sums.effect_pval) < _EFFECT_LEVEL
        # A match shows an effect too, if it stands out among all those that its studies had the chance of.
        defined = (shows_effect[pairs.first] & shows_effect[pairs.second]) | (pval * (len(log_fc) - 1) < alpha)
        scale = np.sqrt(np.where(defined & (a.signal > 0) & (b.signal > 0), a.signal * b.signal, np.nan))
        estimate = product / scale
        correlation = estimate.clip(-1, 1)
        # The variance of the estimate if the truth is r, as constant − 2·linear·r + quadratic·r².
        constant = (by_samples + known) / scale**2
        linear = (a.along_both / a.signal + b.along_both / b.signal) * np.sqrt(divide_or_zero(by_samples, both_scores))
        linear = linear / scale + correlation * by_genes / scale**2
        quadratic = correlation**2 * by_genes / scale**2
        for side in (a, b):
            quadratic += (side.along_itself + (TOLERANCE * side.noise / 2) ** 2) / side.signal**2
        low, high = _fieller(estimate, constant, linear, quadratic, critical_value(alpha, df) ** 2)
        slope = correlation * scale / a.signal
    low, high = np.minimum(low, correlation), np.maximum(high, correlation)
    return Similarity(correlation, low, high, slope, pval, padj, product > 0, defined & (padj < alpha))


class _Sums:
    """The weighted sums over genes. A gene's weight in a pair is the product of its weights in the two studies."""

    def __init__(self, log_fc: np.ndarray, variance: np.ndarray, fits: Sequence[Noise]) -> None:
        n_studies = len(log_fc)
        self.effects, self.squared_effects, squares, noise = np.zeros((4, *log_fc.shape), np.float32)
        self.fit, self._kind = np.zeros((2, n_studies), int)
        self._df, self._directions, self.effect_pval = np.ones((3, n_studies))
        kinds: list[np.ndarray] = []
        fit_weights = []
        for number, fit in enumerate(fits):
            studies = fit.studies
            tested = ~np.isnan(log_fc[studies] + variance[studies])
            effects, errors = (np.where(tested, values[studies], 0) for values in (log_fc, variance))
            fit_weights.append(precision_weights(errors, tested))
            weights = fit_weights[-1] * tested
            effects -= divide_or_zero(np.vecdot(effects, weights**2), np.vecdot(weights, weights))[:, None]
            self.effects[studies] = weights * effects
            noise[studies], squares[studies] = weights * errors, weights * effects**2
            self.squared_effects[studies] = weights * (squares[studies] - noise[studies])
            examples, kind = distinct_rows(tested)
            self.fit[studies], self._kind[studies], self._df[studies] = number, len(kinds) + kind, fit.df
            kinds.extend(weights[examples])
        by_kind = np.array(kinds, np.float32).T
        self._squares, self._noise = (squares @ by_kind).astype(float), (noise @ by_kind).astype(float)
        study_noise = self._noise[np.arange(n_studies), self._kind]
        ratio = divide_or_zero(self._squares[np.arange(n_studies), self._kind], study_noise)

        # Per unit of a study's noise: its variance along each study's effects, and its covariance with its own.
        self._spread, self._joint = np.zeros((len(fits), n_studies)), np.zeros((n_studies, n_studies), np.float32)
        for number, (fit, weights) in enumerate(zip(fits, fit_weights, strict=True)):
            directions = float(ASSUMED_DIRECTIONS)
            if fit.residuals is not None:
                residuals = (fit.residuals * weights).astype(np.float32)
                residuals -= np.outer(divide_or_zero(residuals @ weights, weights @ weights), weights)
                gram = (residuals @ residuals.T).astype(float)
                scores = divide_or_zero(residuals @ self.effects.T, np.sqrt(np.trace(gram)))
                self._spread[number] = np.vecdot(scores.T, scores.T)
                self._joint[fit.studies] = scores[:, fit.studies].T @ scores
                directions = independent_directions(gram, fit.df)
            self._directions[fit.studies] = directions
            directions = 1 / (1 / directions + TOLERANCE**2 / 2)
            self.effect_pval[fit.studies] = special.fdtrc(directions, min(directions * fit.df, 1e9), ratio[fit.studies])
        self._is_table = np.array([fit.residuals is None for fit in fits])[self.fit]

    def side(self, study: np.ndarray, other: np.ndarray) -> _Side:
        """Describe the part of `study` in each pair."""
        squares, noise = self._squares[study, self._kind[other]], self._noise[study, self._kind[other]]
        # Co-expression skews the noise: most data sets have less than its mean, which would correct too much.
        directions = self._directions[study]
        noise = noise * directions / (directions + 2)
        in_pair = divide_or_zero(squares, self._squares[study, self._kind[study]])
        unit = self._noise[study, self._kind[study]]
        along_other = unit * self._spread[self.fit[study], other]
        along_itself = unit * self._spread[self.fit[study], study] * in_pair**2
        along_both = unit * self._joint[study, other] * in_pair
        if (table := self._is_table[study]).any():
            along_other[table] = (noise * self._squares[other, self._kind[study]] / ASSUMED_DIRECTIONS)[table]
            along_itself[table] = (noise * squares / ASSUMED_DIRECTIONS)[table]
        return _Side(squares - noise, noise, along_other, along_itself, along_both, directions, self._df[study])


def _fieller(
    estimate: np.ndarray, constant: np.ndarray, linear: np.ndarray, quadratic: np.ndarray, critical: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the correlations that the test would not reject. Without a bound, the interval runs to ±1."""
    curvature, middle = 1 - critical * quadratic, estimate - critical * linear
    offset = estimate**2 - critical * constant
    root = np.sqrt(middle**2 - curvature * offset)
    # In this form, the end nearer to 0 also holds where the other end is infinite.
    side = np.sign(middle)
    near, far = offset / (middle + side * root), np.where(curvature > 0, (middle + side * root) / curvature, side)
    near = np.where(np.isnan(root), -side, near)
    missing = 0 * estimate
    return np.minimum(near, far).clip(-1, 1) + missing, np.maximum(near, far).clip(-1, 1) + missing
