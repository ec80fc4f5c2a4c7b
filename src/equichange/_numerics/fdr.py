"""False discovery rates. NaN marks a gene that was not tested: it stays NaN and is not counted.

A claim about several studies is adjusted for each direction by itself, since users read each list by itself. Arrays
with several studies are genes × studies, and their p-values are two-sided.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

# Genes with a smaller |z| are mostly noise. Fewer of them than the second number say nothing.
_QUIET, _ENOUGH_QUIET = 2.0, 100
# An unchanged study leans the claimed way, but only faintly, with this chance: its z is between 0 and about 1.
_FAINT = 0.35
# The guard against lone false calls is at most so many times the false calls, so that an extreme gene passes alone.
_LONE_FACTOR = 19
# With correlated noise, candidates are counted at these thresholds on z, from scores rounded up to the given step.
_THRESHOLDS, _SCORE_STEP = np.linspace(0, 10, 51), 0.02


@dataclass(frozen=True)
class Caution:
    """The margins on the estimate of a list's false calls. They rest on the test bed of the benchmarks."""

    factor: float
    """On the unchanged candidates, since co-expression makes the signs of a whole data set lean one way."""
    candidates: float
    """Added to the unchanged candidates, of which a short list may show none by chance."""
    calls: float
    """Added to the false calls, times the share of candidates that are unchanged. A gene has about the same variance in
    every study, which links its p-values in small groups, and gives a fifth of data sets a lone false call."""


FOR_GENES = Caution(factor=1.1, candidates=3, calls=0.15)
# Sets overlap and move together, so their signs tell nothing, and one or two of them may be all that there is to find.
FOR_SETS = Caution(factor=1, candidates=np.inf, calls=0.03)


@dataclass(frozen=True)
class Replication:
    """One value per gene."""

    up: np.ndarray
    """Whether the evidence is stronger for an increase."""
    pval: np.ndarray
    padj: np.ndarray
    padj_opposite: np.ndarray
    """What the gene would get in the list of the other direction."""

    def both_ways(self, alpha: float) -> np.ndarray:
        """Mark the called genes whose other direction would be called too."""
        return np.maximum(self.padj, self.padj_opposite) < alpha


def benjamini_hochberg(pvalues: np.ndarray) -> np.ndarray:
    """Adjust p-values as Benjamini and Hochberg (1995) do."""
    tested = np.flatnonzero(~np.isnan(pvalues))
    order = tested[np.argsort(pvalues[tested])]
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = _least_from_here(pvalues[order] * len(order) / np.arange(1, len(order) + 1))
    return adjusted


def simes_pvalue(pvalues: np.ndarray) -> float:
    """Test that any gene changes, as Simes (1986) does: the least of the adjusted p-values."""
    ascending = np.sort(pvalues[~np.isnan(pvalues)])
    return float(np.min(ascending * len(ascending) / np.arange(1, len(ascending) + 1), initial=1))


def adjust_signed(effects: np.ndarray, pvalues: np.ndarray) -> np.ndarray:
    """Adjust as Benjamini and Hochberg do, so that the increases, the decreases and both together hold the rate."""
    tested = ~np.isnan(pvalues)
    up, down = (benjamini_hochberg(np.where(tested, _one_sided(sign * effects, pvalues), np.nan)) for sign in (1, -1))
    return np.maximum(benjamini_hochberg(pvalues), np.where(effects > 0, up, down))


def adjust_pair(
    effects: np.ndarray,
    pvalues: np.ndarray,
    correlation: float | None,
    *,
    stricter: np.ndarray | None = None,
    caution: Caution = FOR_GENES,
    up_to: float = 1,
) -> np.ndarray:
    """Adjust the claim that a gene changes in both of two studies, among the genes whose signs agree or the others.

    `correlation` is that of the noise; `None` allows for any dependence. `stricter` has the p-values of a claim that
    asks for more than the two changes. To save time, a gene whose p-value is above `up_to` gets 1.
    """
    claims = np.maximum(*pvalues.T) if stricter is None else stricter
    tested = ~np.isnan(claims)
    adjusted = np.where(tested, 1.0, np.nan)
    agreement = np.sign(effects[:, 0]) * np.sign(effects[:, 1])
    a_up, b_up, a_down, b_down = (
        _one_sided(sign * effects[:, study], pvalues[:, study])[tested] for sign in (1, -1) for study in (0, 1)
    )
    a = np.concatenate([a_up, a_down])
    for direction, b in ((1, np.concatenate([b_up, b_down])), (-1, np.concatenate([b_down, b_up]))):
        along = None if correlation is None else direction * correlation
        hypotheses = _Hypotheses(np.minimum(a, b), np.maximum(a, b)[:, None], np.ones(len(a)), 2, along, tested.sum())
        listed = np.flatnonzero((agreement == direction) & (claims <= up_to))
        adjusted[listed] = _adjust_list(claims[listed], claims[listed], hypotheses, caution, of_signs=stricter is None)
    return adjusted


def replicate(
    effects: np.ndarray,
    pvalues: np.ndarray,
    min_studies: int,
    correlations: np.ndarray | None,
    *,
    caution: Caution = FOR_GENES,
) -> Replication:
    """Test that a gene goes up, or down, in `min_studies` of the studies that tested it.

    `correlations` are those of the noise, studies × studies with 0 on the diagonal. `None` allows for any dependence.
    """
    n_spare = np.count_nonzero(~np.isnan(pvalues), axis=1) - min_studies + 1
    tested = n_spare > 0
    correlation = None
    if correlations is not None:
        # The largest of many estimates is too large, and their mean too small for the most closely linked studies.
        positive = correlations[correlations > 0]
        correlation = (positive.max() + positive.mean()) / 2 if len(positive) else 0.0
    ordered = (np.sort(_one_sided(sign * effects[tested], pvalues[tested]), axis=1) for sign in (1, -1))
    ways = [
        _Hypotheses(p[:, min_studies - 2], p[:, min_studies - 1 :], n_spare[tested], min_studies, correlation, len(p))
        for p in ordered
    ]
    claims, adjusted = np.full((2, 2, len(tested)), np.nan)
    claims[:, tested] = [2 * way.n_spare * way.spare[:, 0] for way in ways]
    is_up, claims = claims[0] < claims[1], np.minimum(claims, 1)
    for side, listed in enumerate((is_up, tested & ~is_up)):
        adjusted[side, tested] = _adjust_list(claims[side, tested], claims[side, listed], ways[side], caution)
    padj, padj_opposite = np.where(is_up, adjusted, adjusted[::-1])
    return Replication(is_up, claims.min(axis=0), padj, padj_opposite)


@dataclass(frozen=True)
class _Hypotheses:
    """The claims of one list that r studies go a given way, as one-sided p-values."""

    leading: np.ndarray
    """The largest of the r − 1 smallest. A claim is a candidate at each threshold that this passes."""
    spare: np.ndarray
    """The others in rising order, of which one more must pass; NaN fills the row."""
    n_spare: np.ndarray
    min_studies: int
    correlation: float | None
    n_genes: int


def _adjust_list(
    pvalues: np.ndarray, listed: np.ndarray, hypotheses: _Hypotheses, caution: Caution, *, of_signs: bool = True
) -> np.ndarray:
    """Adjust `pvalues` for the list whose genes have the p-values `listed`.

    A false call needs a candidate with a spare study that passes by chance. AdaFilter (Wang et al. 2022) takes all
    candidates to be unchanged there. But an unchanged study goes the other way half of the time, and is faint at a
    known rate. True genes of the other list inflate the first count, and weak ones of this list the second, so the
    smaller is taken. Neither shows who fails a claim that is not just `of_signs`: then all that lean its way count.
    """
    order = np.argsort(pvalues)
    thresholds = pvalues[order]
    false_calls = thresholds * hypotheses.n_genes
    if hypotheses.correlation is not None:
        every, contrary, faint = _candidates(hypotheses, thresholds / 2, hypotheses.correlation)
        if of_signs:
            estimate = caution.factor * np.minimum(2 * contrary, faint / _FAINT) + caution.candidates
            unchanged = np.minimum(estimate, every)
        else:
            unchanged = 2 * (every - contrary)
        expected = thresholds / 2 * unchanged
        guard = caution.calls * np.minimum(unchanged / np.maximum(every, 1), 1)
        false_calls = np.minimum(false_calls, expected + np.minimum(guard, _LONE_FACTOR * expected))
    n_calls = np.maximum(np.searchsorted(np.sort(listed), thresholds, side="right"), 1)
    adjusted = np.empty(len(pvalues))
    adjusted[order] = _least_from_here(np.maximum(false_calls / n_calls, thresholds))
    return adjusted


def _candidates(hypotheses: _Hypotheses, thresholds: np.ndarray, correlation: float) -> np.ndarray:
    """Count at each one-sided threshold all candidates, those whose spare studies are contrary, and the faint ones."""
    leading, spare, n_spare = hypotheses.leading, hypotheses.spare, hypotheses.n_spare
    near = np.flatnonzero(n_spare * leading <= thresholds.max(initial=0))
    # The p-value of the best spare study, allowing for their number.
    best = 1 - (1 - spare[near, 0]) ** n_spare[near]
    counts = _count_passing(n_spare[near] * leading[near], _kinds(best), thresholds)
    if correlation <= 0:
        return counts
    added = np.zeros(counts.shape)
    for n in np.unique(n_spare).astype(int):
        rows = n_spare == n
        added += _added_candidates(leading[rows].repeat(n), spare[rows, :n].ravel(), thresholds / n, correlation) / n
    # A gene that changes nowhere is counted r times, and one that lacks a single study once. This takes the middle.
    return counts + (1 + 1 / hypotheses.min_studies) / 2 * np.maximum(added, 0)


def _added_candidates(leading: np.ndarray, spare: np.ndarray, thresholds: np.ndarray, correlation: float) -> np.ndarray:
    """Count the candidates of each kind that a noise correlation ρ adds.

    If a spare study is unchanged, its score Z is independent of the rest, z − ρZ, of the leading one. So each claim
    counts by the chance that rest + ρZ passes a threshold, given that Z does.
    """
    rest = correlation * ndtri(spare.clip(1e-300, 1 - 1e-16)) - ndtri(leading.clip(1e-300, 1 - 1e-16))
    reach, kinds = round(_THRESHOLDS[-1] / _SCORE_STEP), _kinds(spare)
    bins = np.ceil(rest / _SCORE_STEP).clip(-reach, reach).astype(int) + reach
    counts = np.array([np.bincount(bins, kind) for kind in kinds])
    occupied = np.flatnonzero(counts[0])
    needed = (_THRESHOLDS - (occupied[:, None] - reach) * _SCORE_STEP) / correlation
    chance = ndtr(-np.maximum(needed, _THRESHOLDS)) / ndtr(-_THRESHOLDS)
    at = -ndtri(thresholds)
    linked = np.array([np.interp(at, _THRESHOLDS, total) for total in counts[:, occupied] @ chance])
    return linked - _count_passing(leading, kinds, thresholds)


def _kinds(pvalues: np.ndarray) -> np.ndarray:
    """Mark all one-sided p-values, the contrary ones, and the faint ones."""
    return np.array([np.ones(len(pvalues), bool), pvalues >= 0.5, (pvalues < 0.5) & (pvalues > 0.5 - _FAINT)])


def _count_passing(pvalues: np.ndarray, kinds: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    order = np.argsort(pvalues)
    counts = np.pad(np.cumsum(kinds.take(order, axis=1), axis=1), ((0, 0), (1, 0)))
    return counts.take(np.searchsorted(pvalues[order], thresholds, side="right"), axis=1)


def _one_sided(effects: np.ndarray, pvalues: np.ndarray) -> np.ndarray:
    """Return the p-values of an increase."""
    return np.where(effects > 0, pvalues / 2, 1 - pvalues / 2)


def _least_from_here(rates: np.ndarray) -> np.ndarray:
    """Return the least false share among the lists that hold each gene, given those of ever longer lists."""
    return np.minimum(np.minimum.accumulate(rates[::-1])[::-1], 1)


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
