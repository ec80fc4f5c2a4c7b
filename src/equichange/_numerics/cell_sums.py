"""Sum cells into samples. Sums are float64, which holds whole numbers exactly up to 2**53."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .parallel import kernel, map_tiles

# Stored values per thread task: a few milliseconds of work.
_TASK_VALUES = 2**21
_NEGATIVE, _FRACTION = 1, 2


class NotCountsError(ValueError):
    """Its argument says what the values are instead."""


def add_cells(sums: np.ndarray, block: Any, samples: np.ndarray, *, in_threads: bool = True) -> None:
    """Add row `i` of a dense or sparse cells × genes block to `sums[samples[i]]`, unless that is −1."""
    if sparse.issparse(block):
        block = block if block.format in ("csr", "csc") else block.tocsr()
        by_gene, n_values = block.format == "csc", block.nnz
        arrays: tuple[np.ndarray, ...] = (native(block.data), unsigned(block.indices), block.indptr)
        add = _add_sparse_genes if by_gene else _add_sparse_cells
    else:
        block = native(np.asarray(block))
        by_gene, n_values = block.strides[0] < block.strides[1], block.size
        arrays = (block.T if by_gene else block,)
        add = _add_dense_genes if by_gene else _add_dense_cells

    # Tasks own whole genes or whole samples, so no two threads write to one sum.
    n_tasks = n_values // _TASK_VALUES + 1
    if by_gene:
        tasks = np.array_split(np.arange(block.shape[1]), n_tasks)
    else:
        # NumPy sorts small integers in linear time.
        keys = samples.astype(np.min_scalar_type(-len(sums) - 1))
        cells = np.argsort(keys, kind="stable")[np.count_nonzero(samples < 0) :]
        ordered = samples[cells]
        cuts = np.unique(np.searchsorted(ordered, ordered[:: len(cells) // n_tasks + 1]))
        tasks = [cells[start:stop] for start, stop in pairwise([*cuts, len(cells)])]

    def work(task: np.ndarray) -> None:
        refuse_flaws(add(sums, samples, task, *arrays))

    for _ in map_tiles(work, tasks, label="Summing") if in_threads and len(tasks) > 1 else map(work, tasks):
        pass


def refuse_flaws(found: int) -> None:
    """Raise what `flaws` found."""
    if found:
        raise NotCountsError("negative" if found & _NEGATIVE else "fractional")


def native(values: np.ndarray) -> np.ndarray:
    """Convert what numba cannot read."""
    if values.dtype.kind not in "biuf":
        raise NotCountsError("non-numeric")
    readable = values.dtype.isnative and values.dtype not in (np.float16, np.longdouble, bool)
    return np.asarray(values) if readable else values.astype(float)


def unsigned(indices: np.ndarray) -> np.ndarray:
    """Spare the kernels numba's check for negative indices."""
    return indices.view(f"u{indices.itemsize}")


@kernel
def flaws(values: np.ndarray) -> int:
    """NaN is a missing count, not a flaw."""
    negative = fractional = False
    for i in range(len(values)):
        negative |= values[i] < 0
        fractional |= values[i] > np.floor(values[i])
    return negative * _NEGATIVE + fractional * _FRACTION


@kernel
def _add_sparse_cells(
    sums: np.ndarray, samples: np.ndarray, cells: np.ndarray, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray
) -> int:
    found = 0
    for cell in cells:
        values, genes = data[indptr[cell] : indptr[cell + 1]], indices[indptr[cell] : indptr[cell + 1]]
        total = sums[samples[cell]]
        for i in range(len(values)):
            total[genes[i]] += values[i]
        found |= flaws(values)
    return found


@kernel
def _add_dense_cells(sums: np.ndarray, samples: np.ndarray, cells: np.ndarray, block: np.ndarray) -> int:
    found = 0
    for cell in cells:
        values, total = block[cell], sums[samples[cell]]
        for gene in range(len(values)):
            total[gene] += values[gene]
        found |= flaws(values)
    return found


@kernel
def _add_sparse_genes(
    sums: np.ndarray, samples: np.ndarray, genes: np.ndarray, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray
) -> int:
    found = 0
    total = np.empty(len(sums) + 1)  # the first entry takes the cells that are left out
    for gene in genes:
        values, cells = data[indptr[gene] : indptr[gene + 1]], indices[indptr[gene] : indptr[gene + 1]]
        total[:] = 0
        for i in range(len(values)):
            total[np.uintp(samples[cells[i]] + 1)] += values[i]
        for sample in range(len(sums)):
            sums[sample, gene] += total[sample + 1]
        found |= flaws(values)
    return found


@kernel
def _add_dense_genes(sums: np.ndarray, samples: np.ndarray, genes: np.ndarray, block: np.ndarray) -> int:
    found = 0
    total = np.empty(len(sums) + 1)
    for gene in genes:
        values = block[gene]
        total[:] = 0
        for cell in range(len(values)):
            total[np.uintp(samples[cell] + 1)] += values[cell]
        for sample in range(len(sums)):
            sums[sample, gene] += total[sample + 1]
        found |= flaws(values)
    return found
