"""The signature score of every sample or cell, a block of rows at a time, so that sparse data stays sparse."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ..._numerics.arrays import divide_or_zero

# Rows × genes: a NumPy array, or a sparse CSR array.
Block: TypeAlias = Any
# Every gene's variance gets this share of the median, so that a gene seen in a few cells cannot carry a score.
_VARIANCE_FLOOR = 0.25
_MIN_BACKGROUND = 50


def score_rows(blocks: Callable[[], Iterator[Block]], gene_weights: np.ndarray, *, are_amounts: bool) -> np.ndarray:
    """Return rows × signatures: the weighted mean of the standardised genes, less what the other genes do.

    `blocks` yields fresh copies of the rows, as floats. `gene_weights` are genes × signatures. Amounts are
    normalised and logged first.
    """
    totals = np.concatenate([block.sum(axis=1) for block, _ in map(_without_gaps, blocks())])
    n_rows, factors = len(totals), None
    if are_amounts and (totals > 0).any():
        factors = divide_or_zero(np.median(totals[totals > 0]), totals)
    sums, squares, n_gaps = np.zeros((3, len(gene_weights)))
    for values, gaps in _logs(blocks(), factors):
        sums += values.sum(axis=0)
        squares += (values * values).sum(axis=0)
        n_gaps += gaps.sum(axis=0)
    mean, mean_square = divide_or_zero(np.array([sums, squares]), n_rows - n_gaps)
    variance = mean_square - mean**2
    varies = variance > 1e-12 * mean_square
    if not varies.any():
        return np.full((n_rows, gene_weights.shape[1]), np.nan)

    weights = gene_weights * varies[:, None]
    total = np.abs(weights).sum(axis=0)
    background = varies[:, None] & (weights == 0)
    n_background = background.sum(axis=0)
    weights -= background * divide_or_zero(weights.sum(axis=0), n_background * (n_background >= _MIN_BACKGROUND))
    weights /= np.sqrt(np.maximum(variance, 0) + _VARIANCE_FLOOR * np.median(variance[varies]))[:, None]
    # A missing value counts as its gene's mean.
    scores = [values @ weights + gaps @ (mean[:, None] * weights) for values, gaps in _logs(blocks(), factors)]
    return (np.vstack(scores) - mean @ weights) / np.where(total > 0, total, np.nan)


def _logs(blocks: Iterator[Block], factors: np.ndarray | None) -> Iterator[tuple[Block, sparse.csr_array]]:
    """Yield each block as logs, with the places of its missing values."""
    start = 0
    for block, gaps in map(_without_gaps, blocks):
        if factors is not None:
            block_factors, start = factors[start : start + block.shape[0]], start + block.shape[0]
            if sparse.issparse(block):
                block.data = np.log1p(block.data * np.repeat(block_factors, np.diff(block.indptr)))
            else:
                block = np.log1p(block * block_factors[:, None])
        yield block, gaps


def _without_gaps(block: Block) -> tuple[Block, sparse.csr_array]:
    """Set missing values to 0, and say where they were."""
    stored = block.data if sparse.issparse(block) else block
    if np.isinf(stored).any():
        raise ValueError("There are infinite values. Add a pseudocount before taking logs, or set them to NaN.")
    missing = np.isnan(stored)
    if not missing.any():
        return block, sparse.csr_array(block.shape)
    stored[missing] = 0
    if sparse.issparse(block):
        return block, sparse.csr_array((missing * 1.0, block.indices, block.indptr), block.shape)
    return block, sparse.csr_array(missing * 1.0)
