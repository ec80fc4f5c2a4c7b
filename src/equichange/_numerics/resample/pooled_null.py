"""Count resampled statistics of all genes against every observed one, without keeping them."""

import threading

import numpy as np

from ..parallel import kernel

_INFINITY_BITS, _MAGNITUDE_BITS = 0x7F800000, 0x7FFFFFFF
_CELLS_PER_EDGE, _RUN = 16, 1024


def tie_thresholds(observed: np.ndarray) -> np.ndarray:
    """Return the sizes that count as at least as extreme: a little lower, so that rounding does not split ties."""
    return np.maximum(np.abs(observed) * (1 - 1e-7) - 1e-9, 0)


class PooledNull:
    """A histogram, by sign, whose edges are the sizes of the observed statistics. Threads can add to it at once.

    The bits of positive floats sort as the floats do, so their leading bits index a table that finds the bin.
    """

    def __init__(self, observed: np.ndarray) -> None:
        self._is_negative = observed < 0
        edges, self._edge_of_gene = np.unique(_bits(tie_thresholds(observed)), return_inverse=True)
        self._lowest = int(edges[len(edges) // 100])
        span = int(edges[-1]) - self._lowest
        self._shift = (span // (_CELLS_PER_EDGE * len(edges))).bit_length()
        cell_starts = self._lowest + (np.arange(1, (span >> self._shift) + 1) << self._shift)
        self._first_edge = np.concatenate([[0], np.searchsorted(edges, cell_starts), [len(edges)]]).astype(np.uint32)
        self._edges = np.append(edges, np.int32(_MAGNITUDE_BITS))
        self._histograms: dict[int, np.ndarray] = {}

    def add(self, statistics: np.ndarray) -> None:
        """Count some statistics. NaN is left out."""
        if (thread := threading.get_ident()) not in self._histograms:
            self._histograms[thread] = np.zeros((2, len(self._edges)), np.int64)
        _count(_bits(statistics), self._edges, self._first_edge, self._lowest, self._shift, self._histograms[thread])

    def two_sided(self) -> np.ndarray:
        """Return the share of the statistics that are at least as large as each gene's."""
        return self._tails().sum(axis=0)

    def same_side(self) -> np.ndarray:
        """Return the share that are at least as large as each gene's and have its sign."""
        return np.choose(self._is_negative, self._tails())

    def _tails(self) -> np.ndarray:
        histogram = np.sum(list(self._histograms.values()), axis=0)
        beyond = np.cumsum(histogram[:, ::-1], axis=1)[:, ::-1]
        return np.take(beyond, self._edge_of_gene + 1, axis=1) / histogram.sum()


def _bits(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32).ravel().view(np.int32)


@kernel
def _count(
    bits: np.ndarray, edges: np.ndarray, first_edge: np.ndarray, lowest: int, shift: int, histogram: np.ndarray
) -> None:
    last_cell = len(first_edge) - 2
    cells, passed = np.empty(_RUN, np.uint32), np.empty(_RUN, np.uint32)
    # Separate short loops let the processor overlap their reads from the tables.
    for start in range(0, len(bits), _RUN):
        run = bits[start : start + _RUN]
        for i in range(len(run)):
            cells[i] = min(max((run[i] & _MAGNITUDE_BITS) - lowest, 0) >> shift, last_cell)
        for i in range(len(run)):
            passed[i] = first_edge[cells[i]]
        for i in range(len(run)):
            size = run[i] & _MAGNITUDE_BITS
            if size > _INFINITY_BITS:
                continue
            # Few cells hold more than one edge, so one step without a branch nearly always finds the bin.
            low = np.uint32(passed[i] + (edges[passed[i]] <= size))
            if edges[low] <= size:
                high = first_edge[cells[i] + 1]
                while low < high:
                    middle = np.uint32((low + high) >> 1)
                    low, high = (np.uint32(middle + 1), high) if edges[middle] <= size else (low, middle)
            histogram[np.uint32(run[i] < 0), low] += 1
