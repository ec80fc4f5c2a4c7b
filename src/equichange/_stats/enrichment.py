"""Gene-set statistics. A set is an array of positions among the tested genes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from scipy.stats import hypergeom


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
    own = statistic[members]
    # The normal approximation to flipping each gene's sign.
    return float(ndtr(-np.sign(score) * own.sum() / (np.linalg.norm(own) or 1)))


def overrepresentation(calls: np.ndarray, sets: Sequence[np.ndarray]) -> list[Enrichment]:
    """Test the calls +1 and −1 with hypergeometric tails, and keep each set's stronger side.

    The p-value pays for each side that has calls. The score is observed over expected, with that side's sign.
    """
    signs = np.array([sign for sign in (1, -1) if (calls == sign).any()] or [1])
    sizes = np.array([len(members) for members in sets])[:, None]
    hits = np.array([(calls[members, None] == signs).sum(axis=0) for members in sets])
    n_called = (calls[:, None] == signs).sum(axis=0)
    tails = hypergeom.sf(hits - 1, len(calls), n_called, sizes).clip(min=np.finfo(float).tiny)
    folds = signs * hits / (sizes * np.maximum(n_called, 1) / len(calls))
    return [
        Enrichment(fold[side], min(len(signs) * tail[side], 1.0), members[calls[members] == signs[side]])
        for members, fold, tail, side in zip(sets, folds, tails, tails.argmin(axis=1), strict=True)
    ]
