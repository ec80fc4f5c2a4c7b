"""What a study of counts says of a gene that it did not test: with enough depth, that the gene stays off."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ..._fit.stored import read_log_values, study_design
from ..._numerics.model.linear import Levels
from ..._store.records import Study

# A gene is off below this share of its lowest level among the studies that call it, with this confidence.
_OFF, _CONFIDENCE = 0.2, 0.95


def off_and_on(studies: Sequence[Study], tested: np.ndarray, called: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark in genes × studies where an untested gene is shown to be off, and where it seems to be on."""
    genes = np.flatnonzero(called.any(axis=1) & ~tested.all(axis=1))
    level, at_most = np.full((2, len(genes), len(studies)), np.nan)
    for number, study in enumerate(studies):
        if len(genes) and study.fit is not None and "library_size" in study.samples:
            level[:, number], at_most[:, number] = _highest_level(study, genes)
    threshold = _OFF * np.min(level, axis=1, where=called[genes], initial=np.inf, keepdims=True)
    off, on = np.zeros((2, *tested.shape), bool)
    off[genes], on[genes] = at_most < threshold, level >= threshold
    return off & ~tested, on & ~tested


def _highest_level(study: Study, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's share of the reads in the condition that has most of it, and an upper limit of that share."""
    rows = study_design(study).rows
    sizes, cells = (study.samples[column][rows] for column in ("library_size", "cell"))
    conditions = Levels(np.unique(cells, return_inverse=True)[1])
    counts = np.maximum(np.exp2(read_log_values(study, genes, rows)) * (sizes + 1) / 1e6 - 0.5, 0)
    counts, depth = conditions.sums(counts), conditions.sums(sizes[None])
    return np.max(counts / depth, axis=1), np.max(special.gammaincinv(counts + 1, _CONFIDENCE) / depth, axis=1)
