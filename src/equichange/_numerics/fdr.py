"""False discovery rates. NaN marks a gene that was not tested: it stays NaN and is not counted."""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

# Added to the estimated number of false calls. A gene has about the same variance in every study, which links its
# moderated p-values in small groups, and AdaFilter alone then makes a lone false call in up to a fifth of data sets.
EXTRA_FALSE_CALLS = 0.1
# Genes with a smaller |z| are mostly noise. Fewer of them than the second number say nothing.
_QUIET, _ENOUGH_QUIET = 2.0, 100
# Candidates are counted at these thresholds on z, from scores that are rounded up to the given step.
_THRESHOLDS, _SCORE_STEP = np.linspace(0, 10, 101), 0.02


def benjamini_hochberg(pvalues: np.ndarray) -> np.ndarray:
    """Adjust p-values as Benjamini and Hochberg (1995) do."""
    return _step_up(pvalues, pvalues * np.count_nonzero(~np.isnan(pvalues)))


def adafilter(selection: np.ndarray, filtering: np.ndarray) -> np.ndarray:
    """Adjust `selection` by AdaFilter-BH (Wang et al. 2022), which needs independent studies.

    At each threshold, only hypotheses whose `filtering` value passes it count towards the multiplicity.
    `filtering` may hold more than one hypothesis per gene.
    """
    return _step_up(selection, selection * count_passing(filtering, selection))


def count_passing(filtering: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Count the values that are at most each threshold."""
    return np.searchsorted(np.sort(filtering[~np.isnan(filtering)]), thresholds, side="right")


def adjust_filtered(pvalues: np.ndarray, expected_false: np.ndarray, extra: float = EXTRA_FALSE_CALLS) -> np.ndarray:
    """Adjust the p-values of a claim about several studies, given the false calls to expect up to each of them."""
    filtered = np.maximum(_step_up(pvalues, expected_false + extra), pvalues)
    return np.minimum(filtered, benjamini_hochberg(pvalues))


def adjust_conjunction(
    pvalues: np.ndarray,
    filtering: np.ndarray,
    scores: np.ndarray,
    correlation: float | None,
    extra: float = EXTRA_FALSE_CALLS,
) -> np.ndarray:
    """Adjust the p-values of a claim that needs a change in each of two studies, whose z `scores` are two rows.

    With a noise `correlation` ρ, a gene that is unchanged in b has a score z_a − ρ·z_b that is independent of z_b,
    and so a known chance of passing in both. At ρ = 0 that is AdaFilter. `None` allows for any dependence.
    """
    if correlation is None:
        return benjamini_hochberg(pvalues)
    n_candidates = count_passing(filtering, pvalues)
    if correlation:
        rest = np.abs(scores - correlation * scores[::-1]).max(axis=0)
        conditional = conditional_candidates(rest, -ndtri(pvalues / 2), abs(correlation), two_sided=True)
        n_candidates = np.maximum(n_candidates, conditional)
    return adjust_filtered(pvalues, pvalues * n_candidates, extra)


def conditional_candidates(
    rest: np.ndarray, thresholds: np.ndarray, correlation: float, *, two_sided: bool
) -> np.ndarray:
    """Sum over `rest` the chance that rest + ρZ passes a threshold, given that the standard normal Z does."""
    reach = 2 * _THRESHOLDS[-1] / _SCORE_STEP
    counts = np.bincount((np.ceil(rest / _SCORE_STEP).clip(-reach, reach) + reach).astype(int))
    occupied = np.flatnonzero(counts)
    score, threshold = (occupied - reach) * _SCORE_STEP, _THRESHOLDS[:, None]

    def given_upper_tail(of: np.ndarray) -> np.ndarray:
        return ndtr(-np.maximum(threshold, (threshold - of) / correlation)) / ndtr(-threshold)

    chance = given_upper_tail(score)
    if two_sided:
        # Z may also pass on the side opposite to the score, which then passes on Z's side or on its own.
        same_side = 1 - given_upper_tail(2 * threshold - score)
        chance = (chance + given_upper_tail(-score) + same_side) / 2
    return np.interp(thresholds, _THRESHOLDS, chance @ counts[occupied])


def signed_scores(log_fc: np.ndarray, pvalues: np.ndarray) -> np.ndarray:
    """Return the normal deviates that have these two-sided p-values and the signs of the changes."""
    return -np.sign(log_fc) * ndtri(np.maximum(pvalues, 1e-300) / 2)


def quiet_correlation(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the noise correlation of each two studies, and its standard error, from z scores: genes × studies.

    It uses the genes that are quiet in both, and corrects for that truncation. It is NaN where they are too few.
    Weak effects that the studies share count as noise.
    """
    quiet = (np.abs(scores) < _QUIET) * 1.0
    scores = np.where(quiet, scores, 0)
    n_genes, squares = quiet.T @ quiet, (scores**2).T @ quiet
    known = (n_genes >= _ENOUGH_QUIET) & (squares * squares.T > 0)
    truncated = scores.T @ scores / np.sqrt(np.where(known, squares * squares.T, np.nan))
    true, observed = _truncated_correlations()
    return np.interp(truncated, observed, true), 1.3 / np.sqrt(np.where(known, n_genes, np.nan))


@cache
def _truncated_correlations() -> tuple[np.ndarray, np.ndarray]:
    """Return some correlations of two standard normal variables, and what remains of each when both are quiet."""
    true = np.linspace(-0.99, 0.99, 45)
    a, b = np.meshgrid(*[(np.arange(-50, 50) + 0.5) / 50 * _QUIET] * 2, sparse=True)
    rho = true[:, None, None]
    density = np.exp(-(a**2 - 2 * rho * a * b + b**2) / (2 - 2 * rho**2))
    return true, (density * a * b).sum(axis=(1, 2)) / (density * a**2).sum(axis=(1, 2))


def _step_up(pvalues: np.ndarray, expected_false: np.ndarray) -> np.ndarray:
    """Return the least estimated false share among the lists that hold each gene."""
    tested = np.flatnonzero(~np.isnan(pvalues))
    order = tested[np.argsort(pvalues[tested])]
    rates = expected_false[order] / np.arange(1, len(order) + 1)
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum(np.minimum.accumulate(rates[::-1])[::-1], 1)
    return adjusted
