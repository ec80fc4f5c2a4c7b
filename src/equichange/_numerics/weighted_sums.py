"""Weighted sums of cells' counts and of their squares, for any number of overlapping sets of cells."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .cell_sums import flaws, native, refuse_flaws, unsigned
from .parallel import kernel, map_tiles

# Additions per thread task: a few milliseconds of work.
_TASK_VALUES = 2**22


def add_weighted(sums: np.ndarray, block: Any, weights: sparse.csr_array) -> None:
    """Add `weights.T @ block` to `sums[..., 0]`, and the same of the squared counts to `sums[..., 1]`.

    `block` is cells × genes, dense or sparse, `weights` cells × rows, and `sums` rows × genes × 2.
    """
    is_sparse = sparse.issparse(block)
    if is_sparse:
        block = block if block.format in ("csr", "csc") else block.tocsr()
        arrays: tuple[np.ndarray, ...] = (native(block.data), unsigned(block.indices), block.indptr)
    else:
        arrays = (native(np.asarray(block)),)
    n_tasks = int(arrays[0].size * weights.nnz / max(block.shape[0], 1)) // _TASK_VALUES + 1

    # Tasks own whole genes or whole rows, so no two threads write to one sum.
    if is_sparse and block.format == "csc":
        add, ends, members = _add_sparse_genes, block.indptr, weights
    else:
        members = weights.tocsc()
        add, ends = _add_sparse_cells if is_sparse else _add_dense_cells, members.indptr
    cuts = np.unique([0, *np.searchsorted(ends, np.linspace(0, ends[-1], n_tasks + 1)), len(ends) - 1])
    factors = members.data.astype(sums.dtype)

    def work(task: tuple[int, int]) -> None:
        refuse_flaws(add(sums, *task, factors, members.indices, members.indptr, *arrays))

    for _ in map_tiles(work, list(pairwise(cuts)), label="Summing"):
        pass


@kernel
def _add_sparse_cells(
    sums: np.ndarray,
    first: int,
    last: int,
    weights: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
) -> int:
    found = 0
    for row in range(first, last):
        total = sums[row]
        for member in range(starts[row], starts[row + 1]):
            cell, weight = cells[member], weights[member]
            values, genes = data[indptr[cell] : indptr[cell + 1]], indices[indptr[cell] : indptr[cell + 1]]
            found |= flaws(values)
            for i in range(len(values)):
                value = sums.dtype.type(values[i])
                total[genes[i], 0] += weight * value
                total[genes[i], 1] += weight * value * value
    return found


@kernel
def _add_dense_cells(
    sums: np.ndarray,
    first: int,
    last: int,
    weights: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    block: np.ndarray,
) -> int:
    found = 0
    plain, squared = np.empty(block.shape[1], sums.dtype), np.empty(block.shape[1], sums.dtype)
    for row in range(first, last):
        if starts[row] == starts[row + 1]:
            continue
        plain[:], squared[:] = 0, 0
        for member in range(starts[row], starts[row + 1]):
            values, weight = block[cells[member]], weights[member]
            found |= flaws(values)
            for gene in range(len(values)):
                value = sums.dtype.type(values[gene])
                plain[gene] += weight * value
                squared[gene] += weight * value * value
        for gene in range(len(plain)):
            sums[row, gene, 0] += plain[gene]
            sums[row, gene, 1] += squared[gene]
    return found


@kernel
def _add_sparse_genes(
    sums: np.ndarray,
    first: int,
    last: int,
    weights: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
) -> int:
    found = 0
    total = np.empty((len(sums), 2), sums.dtype)
    for gene in range(first, last):
        values, cells = data[indptr[gene] : indptr[gene + 1]], indices[indptr[gene] : indptr[gene + 1]]
        found |= flaws(values)
        total[:] = 0
        for i in range(len(values)):
            value = sums.dtype.type(values[i])
            for member in range(starts[cells[i]], starts[np.intp(cells[i]) + 1]):
                total[rows[member], 0] += weights[member] * value
                total[rows[member], 1] += weights[member] * value * value
        for row in range(len(sums)):
            sums[row, gene, 0] += total[row, 0]
            sums[row, gene, 1] += total[row, 1]
    return found
