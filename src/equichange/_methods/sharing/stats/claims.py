"""Where each gene changes, so that every pattern is a list with its own error rate. Arrays are genes × studies.

A posterior is right on average over all genes. The few that stand out from the rest can still be mostly noise, and
wholly so if no gene has that pattern. So a claim that the studies differ must also hold by their own estimates.
"""

import numpy as np
from scipy import special

from ...._numerics.arrays import divide_or_zero
from ...._numerics.fdr import benjamini_hochberg
from .analysis import SharingFit
from .mixture import NormalEstimates

PATTERNS = ["shared", "subset", "specific", "opposite", "unclear"]
# How sure it must be that the other studies' effects are small.
_SURE = 0.9
# A pattern is common if so many genes show it by their own estimates.
_COMMON = 20


def classify(fit: SharingFit, called: np.ndarray, alpha: float, off: np.ndarray, on: np.ndarray) -> np.ndarray:
    """Return each gene's position in `PATTERNS`.

    Of the studies that did not test a gene, `off` marks those that show it not to be expressed, and `on` those in which
    it seems to be.
    """
    mean, effect, se, z = fit.posterior.mean, fit.estimates.effect, fit.estimates.se, fit.z
    tested, up, down = ~np.isnan(effect), called & (mean > 0), called & (mean < 0)
    n_tested, n_called, both_ways = tested.sum(axis=1), called.sum(axis=1), up.any(axis=1) & down.any(axis=1)
    is_off, is_on = off.any(axis=1), on.any(axis=1)
    several = (n_called > 1) & ~both_ways

    # A weak study cannot rule out an effect as large as the largest, whatever the posterior says.
    largest = np.take_along_axis(mean, np.argmax(np.abs(mean) * called, axis=1)[:, None], axis=1)
    below = ~called & (np.abs(largest) - np.sign(largest) * effect > special.ndtri(_SURE) * se)
    small = below & (fit.posterior.small > _SURE)
    alone = (n_called == 1) & (fit.posterior.alone > _SURE) & (below.sum(axis=1) == n_tested - 1)
    alone &= (n_tested > 1) | (is_off & ~is_on)

    # Each p-value is multiplied by the number of studies, or of their sets, that could have given it.
    weaker_way = np.minimum(np.max(z, axis=1, where=up, initial=0), np.max(-z, axis=1, where=down, initial=0))
    p_opposite = (n_tested - 1) * special.ndtr(-weaker_way)
    p_equal, p_reversed = (_differ(fit.normal, called, below, alone, factor) for factor in (1, -1))
    # Any gene can be equal in all studies, but only one that changes can be reversed.
    p_specific = np.maximum(n_tested * p_equal, np.mean(n_called > 0) * p_reversed)
    in_subset = several & small.any(axis=1)
    p_equal, p_reversed = (_differ(fit.normal, called, small, in_subset, factor) for factor in (1, -1))
    p_subset = special.comb(n_tested, small.sum(axis=1)) * np.maximum(p_equal, p_reversed)
    found = {
        "opposite": _listed(both_ways, p_opposite, n_called > 0, alpha),
        "subset": _listed(in_subset, p_subset, n_called > 1, alpha) | (several & is_off),
        "shared": several & (n_called == n_tested),
        "specific": _listed(alone, p_specific, n_tested > 0, alpha),
    }
    return np.select(list(found.values()), [PATTERNS.index(name) for name in found], PATTERNS.index("unclear"))


def _differ(
    estimates: NormalEstimates, these: np.ndarray, those: np.ndarray, genes: np.ndarray, factor: int = 1
) -> np.ndarray:
    """Test for some genes that the mean effect of `these` studies is `factor` times that of `those`, if any, or 0."""
    effect, se = np.nan_to_num([estimates.effect[genes], estimates.se[genes]])
    precisions = (divide_or_zero(1.0 * studies[genes], se**2) for studies in (these, those))
    first, second = (divide_or_zero(precision, precision.sum(axis=1, keepdims=True)) for precision in precisions)
    contrast, pvalues = first - factor * second, np.ones(len(genes))
    variance = np.vecdot(contrast * se @ estimates.noise, contrast * se)
    pvalues[genes] = 2 * special.ndtr(-np.abs(np.vecdot(contrast, effect)) / np.sqrt(variance))
    return pvalues


def _listed(claimed: np.ndarray, pvalues: np.ndarray, among: np.ndarray, alpha: float) -> np.ndarray:
    """Keep the claims that hold at a false discovery rate, `among` the genes of which they could have been made.

    If many do, the pattern is common enough for the posterior to have learnt it, and all claims stand.
    """
    holds = benjamini_hochberg(np.where(among, np.where(claimed, np.minimum(pvalues, 1), 1), np.nan)) < alpha
    return claimed if holds.sum() >= _COMMON else holds
