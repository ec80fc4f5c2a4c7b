"""Find the zeros with which a sparse `anndata.concat(join="outer")` fills the genes that a batch lacks."""

from collections.abc import Sequence

import numpy as np


def filled_batches(values: np.ndarray, batches: Sequence[np.ndarray]) -> np.ndarray | None:
    """Return the first of some codings of the samples in which batches lack genes, with −1 for the other batches."""
    if not batches or not (zeros := values == 0).any():
        return None
    # A shallow batch lacks genes too, but weak ones, and then some of its samples have them.
    levels = np.nansum(values, axis=1) / np.maximum(np.sum(values > 0, axis=1), 1)
    zeros = zeros[levels > np.median(levels)]
    n_zeros = zeros.sum(axis=1)
    for codes in batches:
        filled = np.full(len(codes), -1)
        for code in np.flatnonzero((sizes := np.bincount(codes)) > 1):
            inside = zeros[:, codes == code].sum(axis=1)
            n_lacking = int(np.sum((inside == sizes[code]) & (n_zeros < len(codes))))
            n_patchy = int(np.sum((inside > 0) & (inside < sizes[code])))
            if n_lacking >= max(5, 0.005 * len(zeros), n_patchy) and 5 * n_patchy < len(zeros) - n_lacking:
                filled[codes == code] = code
        if (filled >= 0).any():
            return filled
    return None


def without_filled_zeros(values: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """Put NaN where a gene is 0 throughout one of the `filled` batches."""
    values = values.copy()
    for code in np.unique(filled[filled >= 0]):
        values[np.ix_((values[:, filled == code] == 0).all(axis=1), filled == code)] = np.nan
    return values
