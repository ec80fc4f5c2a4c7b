"""Change in the same direction in several studies. Arrays are genes × studies, NaN where not tested."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..._numerics.fdr import (
    EXTRA_FALSE_CALLS,
    adjust_filtered,
    benjamini_hochberg,
    conditional_candidates,
    count_passing,
    signed_scores,
)
from ..._numerics.model.linear import divide_or_zero


@dataclass(frozen=True)
class Replication:
    """One value per gene."""

    up: np.ndarray
    """Whether the evidence is stronger for an increase."""
    pval: np.ndarray
    padj: np.ndarray
    pval_opposite: np.ndarray
    """The p-value of the same claim in the other direction."""

    def both_ways(self, alpha: float) -> np.ndarray:
        """Mark those whose other direction would be called too."""
        called = self.padj < alpha
        # Strong calls leave a gap above the largest called p-value, in which Benjamini and Hochberg would call more.
        threshold = alpha * called.sum() / max(np.count_nonzero(~np.isnan(self.pval)), 1)
        return called & (self.pval_opposite <= self.pval.max(where=called, initial=threshold))


@dataclass(frozen=True)
class RandomEffects:
    """One value per gene."""

    log_fc: np.ndarray
    se: np.ndarray
    tau2: np.ndarray
    i2: np.ndarray


def partial_conjunction(pvalues: np.ndarray, min_studies: int) -> tuple[np.ndarray, np.ndarray]:
    """Return AdaFilter's selection and filtering values for a signal in `min_studies` of a gene's studies."""
    spare = np.count_nonzero(~np.isnan(pvalues), axis=1) - min_studies + 1
    ordered = np.sort(pvalues, axis=1) * np.where(spare > 0, spare, np.nan)[:, None]
    return ordered[:, min_studies - 1], ordered[:, min_studies - 2]


def replicate(
    log_fc: np.ndarray,
    pvalues: np.ndarray,
    min_studies: int,
    *,
    correlations: np.ndarray | None,
    extra: float = EXTRA_FALSE_CALLS,
) -> Replication:
    """Test each direction on one-sided p-values, and pay for having tried both.

    `correlations` are those of the noise, studies × studies with 0 on the diagonal. `None` allows for any dependence.
    """
    (up, filter_up), (down, filter_down) = (
        partial_conjunction(np.where(sign * log_fc > 0, pvalues / 2, 1 - pvalues / 2), min_studies) for sign in (1, -1)
    )
    selection = np.minimum(up, down)
    pval = np.minimum(2 * selection, 1)
    if correlations is None:
        padj = benjamini_hochberg(pval)
    else:
        n_candidates = count_passing(np.concatenate([filter_up, filter_down]), selection)
        if len(positive := correlations[correlations > 0]):
            # The largest of many estimates is too large, and their mean too small for the most closely linked studies.
            correlation = (positive.max() + positive.mean()) / 2
            conditional = _candidates(signed_scores(log_fc, pvalues), selection, min_studies, correlation)
            # Most genes below the filter change nowhere, and their false calls are counted `min_studies` times.
            n_candidates = n_candidates + np.maximum(conditional - n_candidates, 0) / min_studies
        padj = adjust_filtered(pval, np.where(pval < 1, selection * n_candidates, np.inf), extra)
    return Replication(up < down, pval, padj, np.minimum(2 * np.maximum(up, down), 1))


def _candidates(scores: np.ndarray, selection: np.ndarray, min_studies: int, correlation: float) -> np.ndarray:
    """Count the genes that could be false calls at each `selection` value, if the studies' noise is correlated.

    A false call needs an unchanged study to pass together with `min_studies` − 1 others. So each study outside a
    gene's strongest is in turn taken as unchanged, and its part is removed from the weakest of those.
    """
    spare = np.count_nonzero(~np.isnan(scores), axis=1) - min_studies + 1
    descending = -np.sort(-np.stack([scores, -scores]), axis=2)
    rest = descending[:, :, min_studies - 2, None] - correlation * descending[:, :, min_studies - 1 :]
    total = np.zeros(len(selection))
    for n_spare in np.unique(spare[spare > 0]):
        residual, thresholds = rest[:, spare == n_spare, :n_spare].ravel(), -ndtri(np.minimum(selection / n_spare, 0.5))
        total += conditional_candidates(residual, thresholds, correlation, two_sided=False) / n_spare
    return total


def random_effects(log_fc: np.ndarray, se: np.ndarray, correlation: np.ndarray | None = None) -> RandomEffects:
    """Pool the estimates by the moments of DerSimonian and Laird (1986).

    `correlation` is that of the estimates' noise, studies × studies. It enters the expectation of Cochran's Q and
    the standard error.
    """
    known = ~np.isnan(log_fc + se)
    estimates, variance = np.where(known, log_fc, 0), np.where(known, se**2, np.inf)

    def pool(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        total = np.where(known.any(axis=1), weights.sum(axis=1), np.nan)
        cross: np.ndarray | float = 0.0
        if correlation is not None:
            parts = weights * np.where(known, se, 0)
            cross = np.vecdot(parts @ (correlation - np.eye(len(correlation))), parts)
        return np.vecdot(weights, estimates) / total, total, cross / total

    precision = 1 / variance
    mean, total, cross = pool(precision)
    q = np.vecdot(precision, (estimates - mean[:, None]) ** 2)
    excess = np.maximum(q - (known.sum(axis=1) - 1 - cross), 0) * (known.sum(axis=1) > 1)
    tau2 = divide_or_zero(excess, total - np.vecdot(precision, precision) / total)
    mean, total, cross = pool(1 / (variance + np.nan_to_num(tau2)[:, None]))
    return RandomEffects(mean, np.sqrt(np.maximum(1 + cross, 0) / total), tau2, 100 * divide_or_zero(excess, q))
