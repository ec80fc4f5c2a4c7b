"""The ECI of every resample, and the few of them that bound an interval.

NumPy does this for the first genes of a program, and a kernel once there have been enough to repay the start of numba.
Both run the same formulas, and give the same bits.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._numerics.parallel import exact_kernel, inlined
from ..._numerics.tails import confidence_table, fetch_cells, read_cell, table_position

# NumPy needs about as long for so many replicates as numba needs to start.
_REPAYS_NUMBA = 30_000_000
# Replicates are kept as whole multiples of its inverse, since integers are the quickest to compare.
_FIXED_POINT = np.float32(2**29)
_TINY = np.float32(1e-36)

_n_replicates_so_far = 0


class Draws(NamedTuple):
    """The resamples of one study for some genes, in float32. All but `stretch` have a row per gene."""

    deviations: np.ndarray
    """Genes × resamples."""
    scale: np.ndarray
    """Gives the deviations unit size."""
    stretch: np.ndarray
    """Degrees of freedom × resamples: gives the deviations the tails of t."""
    stretch_row: np.ndarray
    observed_t: np.ndarray
    table_start: np.ndarray


@inlined
def weighted_ratio(a: Any, b: Any, confidence_a: Any, confidence_b: Any) -> Any:
    """Return the ECI of two effects, given 1 − p for each."""
    return a * b / np.maximum(np.maximum(a * a, b * b), _TINY) * np.minimum(confidence_a, confidence_b)


@inlined
def _resampled_t(deviation: Any, scale: Any, stretch: Any, observed_t: Any) -> Any:
    return observed_t + deviation * scale * stretch


def neighbours(a: Draws, b: Draws, se_ratio: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return 2 × ranks × genes: the replicates that have these ranks from 0, and those that have the next."""
    global _n_replicates_so_far
    _n_replicates_so_far += a.deviations.size
    select = _by_kernel if _n_replicates_so_far > _REPAYS_NUMBA else _by_numpy
    return select((a, b), se_ratio, ranks, confidence_table()) / float(_FIXED_POINT)


def _by_numpy(studies: tuple[Draws, Draws], se_ratio: np.ndarray, ranks: np.ndarray, table: np.ndarray) -> np.ndarray:
    t, confidence = [], []
    for own in studies:
        t.append(
            _resampled_t(own.deviations, own.scale[:, None], own.stretch[own.stretch_row], own.observed_t[:, None])
        )
        position = table_position(t[-1])
        confidence.append(read_cell(table.take(np.int32(position) + own.table_start[:, None]), position))
    replicates = (weighted_ratio(t[0] * se_ratio[:, None], t[1], *confidence) * _FIXED_POINT).astype(np.int32)
    replicates.sort(axis=1)
    return replicates.T[[ranks, ranks + 1]]


@exact_kernel
def _by_kernel(studies: tuple[Draws, Draws], se_ratio: np.ndarray, ranks: np.ndarray, table: np.ndarray) -> np.ndarray:
    n_genes, n_resamples = studies[0].deviations.shape
    found = np.empty((2, len(ranks), n_genes), np.int32)
    t, confidence = np.empty((2, n_resamples), np.float32), np.empty((2, n_resamples), np.float32)
    places, cells = np.empty(n_resamples, np.uint32), np.empty(n_resamples, np.complex64)
    replicates = np.empty(n_resamples, np.int32)
    for gene in range(n_genes):
        for study in range(2):
            own, own_t, position = studies[study], t[study], confidence[study]
            deviations, stretch = own.deviations[gene], own.stretch[own.stretch_row[gene]]
            scale, observed_t, start = own.scale[gene], own.observed_t[gene], own.table_start[gene]
            for r in range(n_resamples):
                own_t[r] = _resampled_t(deviations[r], scale, stretch[r], observed_t)
            for r in range(n_resamples):
                position[r] = table_position(own_t[r])
                places[r] = np.int32(position[r]) + start
            fetch_cells(table, places, cells)
            for r in range(n_resamples):
                position[r] = read_cell(cells[r], position[r])
        ratio = se_ratio[gene]
        for r in range(n_resamples):
            index = weighted_ratio(t[0, r] * ratio, t[1, r], confidence[0, r], confidence[1, r])
            replicates[r] = np.int32(index * _FIXED_POINT)
        for number in range(len(ranks)):
            found[0, number, gene], found[1, number, gene] = _around_cut(replicates, ranks[number] + 1)
    return found


@exact_kernel
def _around_cut(values: np.ndarray, n_lower: int) -> tuple[int, int]:
    """Return the values on both sides of the cut after the `n_lower` least. Counting is far quicker than sorting."""
    low, high = -(2**29 + 2**10), 2**29 + 2**10
    while high - low > 1:
        cut, count = np.int32((low + high) // 2), np.int32(0)
        for r in range(len(values)):
            count = np.int32(count + (values[r] <= cut))
        if count == n_lower:
            below, above = np.int32(low), np.int32(high)
            for r in range(len(values)):
                below = max(below, values[r] if values[r] <= cut else np.int32(low))
                above = min(above, values[r] if values[r] > cut else np.int32(high))
            return int(below), int(above)
        low, high = (int(cut), high) if count < n_lower else (low, int(cut))
    return high, high  # The cut lies within a tie.
