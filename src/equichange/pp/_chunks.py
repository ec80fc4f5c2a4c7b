"""Sum a matrix chunk by chunk, wherever it is stored."""

import threading
from typing import Any

import numpy as np
from scipy import sparse

from .._numerics.cell_sums import add_cells
from .._store.chunks import chunks_of, dask_blocks, is_dask

# A cluster's task returns dense sums, so it must cover many more cells than samples to be worth sending.
_TASK_CELLS = 2**14
_TASK_DENSE_VALUES = 2**25
_FAN_IN = 4

# The samples that some cells belong to, and their sums.
Partial = tuple[np.ndarray, np.ndarray]


def sum_cells(matrix: Any, samples: np.ndarray, n_samples: int) -> np.ndarray:
    """Return samples × genes. `samples` numbers each cell's sample, or is −1."""
    sums = np.zeros((n_samples, matrix.shape[1]))
    if is_dask(matrix):
        _add_dask(sums, matrix, samples)
    else:
        for cells, genes, block in chunks_of(matrix, samples >= 0):
            add_cells(sums[:, genes], block, samples[cells])
    return sums


def _add_dask(sums: np.ndarray, matrix: Any, samples: np.ndarray) -> None:
    """Run on the scheduler that the user has set up."""
    import dask

    # The blocks of the same genes, by their first and last.
    strips: dict[tuple[int, int], list[tuple[Any, np.ndarray]]] = {}
    for cells, genes, block in dask_blocks(matrix, samples >= 0):
        strips.setdefault((genes.start, genes.stop), []).append((block, samples[cells]))

    if dask.base.get_scheduler() in (None, dask.threaded.get, dask.local.get_sync):
        # Threads share the result, which saves the memory of partial sums.
        lock = threading.Lock()

        def add(genes: slice, block: Any, its_samples: np.ndarray) -> None:
            with lock:
                add_cells(sums[:, genes], block, its_samples, in_threads=False)

        task = dask.delayed(add, pure=False)
        dask.compute(*(task(slice(*ends), *part) for ends, parts in strips.items() for part in parts))
        return

    totals = []
    for (left, right), parts in strips.items():
        is_sparse = sparse.issparse(matrix._meta)
        n_cells = _TASK_CELLS if is_sparse else min(_TASK_CELLS, _TASK_DENSE_VALUES // (right - left))
        step = max(n_cells // max(matrix.chunks[0]), 1)
        level = [dask.delayed(_sum_blocks)(parts[i : i + step]) for i in range(0, len(parts), step)]
        while len(level) > 1:
            level = [dask.delayed(_merge)(level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        totals += level
    for (left, right), (present, total) in zip(strips, dask.compute(*totals), strict=True):
        sums[present, left:right] = total


def _sum_blocks(parts: list[tuple[Any, np.ndarray]]) -> Partial:
    present = np.unique(np.concatenate([samples[samples >= 0] for _, samples in parts]))
    sums = np.zeros((len(present), parts[0][0].shape[1]))
    for block, samples in parts:
        add_cells(sums, block, np.where(samples < 0, -1, np.searchsorted(present, samples)), in_threads=False)
    return present, sums


def _merge(partials: list[Partial]) -> Partial:
    present = np.unique(np.concatenate([samples for samples, _ in partials]))
    sums = np.zeros((len(present), partials[0][1].shape[1]))
    for samples, part in partials:
        for row, values in zip(np.searchsorted(present, samples), part, strict=True):
            sums[row] += values
    return present, sums
