"""Find a table that repeats another study, also rounded or with case and control swapped."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from .._store.records import Study

# Outside this range, p-values agree by rounding, or because tools cut them off.
_TELLING_PVALUES = (1e-8, 0.5)
# The z scores of so many genes are this close only if the noise correlates by 0.98 or more.
_CLOSE, _MOST, _MIN_GENES = 0.25, 0.75, 20
# Pairs of studies × genes that are compared, unless that leaves fewer genes than the second number.
_MAX_VALUES, _MIN_PROBE = 10**7, 200


def repeated_studies(studies: Sequence[Study]) -> dict[int, int]:
    """Map the position of each repeat to that of its original, which is a fitted study or else the first."""
    order = sorted(range(len(studies)), key=lambda at: studies[at].fit is None)
    if studies[order[-1]].fit is not None:
        return {}
    pvalues = np.array([studies[at].table["pval"] for at in order])
    genes = np.flatnonzero(np.sum(~np.isnan(pvalues), axis=0) > 1)
    pvalues = pvalues[:, genes[:: max(len(genes) // max(_MAX_VALUES // len(order) ** 2, _MIN_PROBE), 1)]]
    is_telling = (pvalues > _TELLING_PVALUES[0]) & (pvalues < _TELLING_PVALUES[1])
    size = -ndtri(np.maximum(pvalues, 1e-300) / 2)
    # Rounding turns small p-values into 0, which says no more than that they are small.
    size[pvalues == 0] = np.nan
    fingerprints = np.array([studies[at].fingerprint for at in order], object)

    repeats: dict[int, int] = {}
    for row, at in enumerate(order):
        if studies[at].fit is not None:
            continue
        distance = np.abs(size[:row] - size[row])
        counted = (is_telling[:row] | is_telling[row]) & ~np.isnan(distance)
        n_counted, n_close = counted.sum(axis=1), np.sum(counted & (distance < _CLOSE), axis=1)
        same = ((n_counted >= _MIN_GENES) & (n_close >= _MOST * n_counted)) | (fingerprints[:row] == fingerprints[row])
        if same.any():
            original = order[same.argmax()]
            repeats[at] = repeats.get(original, original)
    return repeats
