"""Signatures for one study from the others. `z` is genes × studies, NaN where not tested."""

import numpy as np
import scipy
from scipy import special

from .arrays import divide_or_zero
from .ordering import distinct_rows
from .signature import chance_variance

# A gene's weight is how far its z score in the other studies lies beyond this, or beyond all but the top genes.
_THRESHOLD, _MAX_GENES = 2.5, 300
_LARGEST_NOISE = 3.0
# Studies whose noise correlates by more than this are linked, as by a control.
_LINKED = 0.1
# A linked study counts half if its squared excess over the threshold has this mean. That of pure noise is 0.002.
_HALF_SIGNAL = 0.05
# A study takes a side if it follows the studies' main direction at least by this share of the one that does most.
_CLEAR_SIDE = 0.4
# Tables cannot show how a signature's genes are co-expressed, so their noise is taken to correlate this much.
_ASSUMED_CORRELATION = 0.05
# A study's z scores are cut at that of its top 1% of genes, counted within these bounds, and never below this.
_N_CAPPED, _LOWEST_CAP = (10, 100), 4.0


def capped(z: np.ndarray) -> np.ndarray:
    """Limit each study's strongest scores, so that a few genes with tiny errors cannot outvote all others."""
    n_capped = min(np.clip(len(z) // 100, *_N_CAPPED), len(z))
    caps = np.maximum(np.partition(np.nan_to_num(np.abs(z)), -n_capped, axis=0)[-n_capped], _LOWEST_CAP)
    return np.clip(z, -caps, caps)


class Signatures:
    """Pools the z scores of some studies, genes × studies, for each other study in turn."""

    def __init__(self, z: np.ndarray) -> None:
        self._known, self._z = ~np.isnan(z), np.nan_to_num(z)
        self._activity = _activity(self._z, self._known)
        # The pooled noise is the same for all genes that the same studies tested.
        examples, self._set_of_gene = distinct_rows(self._known)
        self._sets = self._known[examples]

    def for_study(self, study: int, others: np.ndarray, correlation: np.ndarray) -> np.ndarray:
        """Return two rows of gene weights for a study, from the `others`, a mask.

        Noise that they share with the study pulls the first row towards it. The second row is purged of that noise.
        Some of the study's own effects go with it, which pulls the other way, so a claim must hold for both.
        """
        # The purge takes from the signature for every linked study, so one without effects would only do harm.
        linked = others & (np.abs(correlation[:, study]) > _LINKED)
        study_weights = np.where(linked, self._activity, others)
        if others.any():
            study_weights /= study_weights.max()
        used, with_study = (self._sets * study_weights)[:, others], correlation[others, study]
        shared = np.outer([0, 1], (used @ with_study)[self._set_of_gene])
        variance = np.vecdot(used @ correlation[np.ix_(others, others)], used)[self._set_of_gene] - shared**2
        total = self._z @ study_weights - shared * np.clip(self._z[:, study], -_LARGEST_NOISE, _LARGEST_NOISE)
        pooled = divide_or_zero(total, np.sqrt(np.where(variance > 0.05, variance, 0)))
        pooled *= self._known[:, study]
        left_out = np.sort(np.abs(pooled), axis=1)[:, :-_MAX_GENES]
        thresholds = left_out.max(axis=1, initial=_THRESHOLD, keepdims=True)
        if linked.any():
            # After the purge, the top genes are those in which the study happens to change least.
            thresholds[1] = _THRESHOLD
        return _beyond(pooled, thresholds)


def _activity(z: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return nearly 1 for any study with clear effects, and nearly 0 for one without."""
    signal = divide_or_zero(np.sum(_beyond(z, _THRESHOLD) ** 2, axis=0), known.sum(axis=0))
    return (signal + _HALF_SIGNAL / 50) / (signal + _HALF_SIGNAL)


def _beyond(z: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
    return np.sign(z) * np.maximum(np.abs(z) - threshold, 0)


def table_test(z: np.ndarray, gene_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the score and the two-sided p-value of each signature in a study without samples."""
    known = ~np.isnan(z)
    z, gene_weights = z[known] - np.median(z[known]), gene_weights[:, known]
    noise = (1 - _ASSUMED_CORRELATION) * np.vecdot(gene_weights, gene_weights)
    noise += _ASSUMED_CORRELATION * np.abs(gene_weights).sum(axis=1) ** 2
    score = gene_weights @ z
    statistic = divide_or_zero(score, np.sqrt(noise + chance_variance(gene_weights, z, np.ones(len(z)))))
    return score, np.where(noise > 0, 2 * special.ndtr(-np.abs(statistic)), np.nan)


def agreement(z: np.ndarray) -> np.ndarray:
    """Correlate each study with the sum of the others. All count alike, so that no large study sets the direction."""
    z = _directions(z)
    with_all = z.sum(axis=1) @ z
    with_itself = np.sum(z**2, axis=0)
    return divide_or_zero(with_all - with_itself, np.sqrt(np.maximum(with_all.sum() - 2 * with_all + with_itself, 0)))


def sides(z: np.ndarray) -> np.ndarray:
    """Split the studies along their main direction: 1 for the larger side, -1 for the other, 0 for neither."""
    z = _directions(z)
    cosines = z.T @ z
    loadings = np.linalg.eigh(cosines - np.diag(np.diag(cosines)))[1][:, -1]
    side = np.sign(loadings) * (np.abs(loadings) >= _CLEAR_SIDE * np.abs(loadings).max())
    return side if side.sum() >= 0 else -side


def _directions(z: np.ndarray) -> np.ndarray:
    z = _beyond(np.nan_to_num(z), 1.5)
    return divide_or_zero(z, np.linalg.norm(z, axis=0))


def concordance(scores: np.ndarray, effect: np.ndarray) -> float:
    """Return the share of pairs of samples that the scores order as `effect` does: for two groups, the AUC."""
    levels, counts = np.unique(effect, return_counts=True)
    if len(levels) < 2:
        return np.nan
    untied = [(len(effect) ** 2 - np.sum(n**2)) / 2 for n in (np.unique(scores, return_counts=True)[1], counts)]
    # Kendall's tau-b gives back the whole number of pairs in order less those out of order.
    surplus = np.round(np.nan_to_num(scipy.stats.kendalltau(effect, scores).statistic) * np.sqrt(untied[0] * untied[1]))
    return float(1 + surplus / untied[1]) / 2
