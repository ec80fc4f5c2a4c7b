"""Gene-set statistics. A set is an array of positions among the tested genes, or a row of a sparse matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy import sparse
from scipy.special import ndtr

from ..._numerics.arrays import divide_or_zero
from ..._numerics.fdr import signed_scores
from ..._numerics.signature import chance_variance
from ..._numerics.tails import two_sided


@dataclass(frozen=True)
class Enrichment:
    """The result for one set. A positive score points to equivalent change, a negative one to inverse."""

    score: float
    pval: float
    genes: np.ndarray
    """The members that carry the result."""


def lean_pvalue(statistic: np.ndarray, members: np.ndarray, score: float) -> float:
    """Test that a set's own statistics lean the way of its score, if those of all genes lean the other way.

    Among genes that mostly agree, a set of unchanged ones ranks low without being inverse. With the overall lean,
    being enriched already implies leaning, so the p-value is 0.
    """
    if score * statistic.mean() > 0:
        return 0.0
    in_set = statistic[members]
    # The normal approximation to flipping each gene's sign.
    return float(ndtr(-np.sign(score) * in_set.sum() / (np.linalg.norm(in_set) or 1)))


def overrepresentation(calls: np.ndarray, sets: Sequence[np.ndarray]) -> list[Enrichment]:
    """Test the calls +1 and −1 with hypergeometric tails, and keep each set's stronger side.

    The p-value pays for each side that has calls. The score is observed over expected, with that side's sign.
    """
    signs = np.array([sign for sign in (1, -1) if (calls == sign).any()] or [1])
    sizes = np.array([len(members) for members in sets])[:, None]
    hits = np.array([(calls[members, None] == signs).sum(axis=0) for members in sets])
    n_called = (calls[:, None] == signs).sum(axis=0)
    tails = scipy.stats.hypergeom.sf(hits - 1, len(calls), n_called, sizes).clip(min=np.finfo(float).tiny)
    folds = signs * hits / (sizes * np.maximum(n_called, 1) / len(calls))
    return [
        Enrichment(fold[side], min(len(signs) * tail[side], 1.0), members[calls[members] == signs[side]])
        for members, fold, tail, side in zip(sets, folds, tails, tails.argmin(axis=1), strict=True)
    ]


def assumed_correlation_scores(
    scores: np.ndarray, members: sparse.csr_array, correlation: float, *, calibrated: bool
) -> np.ndarray:
    """Return each set's z score from those of the genes, if its members' noise has at least this `correlation`.

    It is the signature score for a study without samples. Scores that are not `calibrated` take their noise from their
    own spread.
    """
    scores, sizes = scores - scores.mean(), np.diff(members.indptr)
    noise = 1.0 if calibrated else max(scipy.stats.median_abs_deviation(scores, scale="normal") ** 2, 1)
    # Members with a correlation r scatter by only 1 − r of the noise, which gives away sets such as the ribosome's.
    df = np.maximum(sizes - 1, 1)
    scatter = (members @ scores**2 - divide_or_zero((members @ scores) ** 2, sizes)) / df / noise
    correlations = np.maximum(correlation, 1 - scatter * (1 + np.sqrt(2 / df)))
    by_noise = noise * sizes * (1 + (sizes - 1) * correlations)
    by_genes = chance_variance(members, scores, np.full(len(scores), noise))
    return divide_or_zero(members @ scores, np.sqrt(by_noise + by_genes))


def residual_scores(scores: np.ndarray, members: sparse.csr_array, residuals: np.ndarray) -> np.ndarray:
    """Return each set's z score from those of the genes, given standardised draws of their noise: genes × draws."""
    # Rare genes cannot reach large scores, so the noise of a score is at most 1.
    scores, residuals = scores - scores.mean(), residuals - residuals.mean(axis=0)
    by_noise = np.mean((members @ residuals.astype(float)) ** 2, axis=1)
    by_genes = chance_variance(members, scores, np.ones(len(scores)))
    t = divide_or_zero(members @ scores, np.sqrt(by_noise + by_genes))
    return signed_scores(t, two_sided(t, np.array(max(residuals.shape[1] - 1, 1))))
