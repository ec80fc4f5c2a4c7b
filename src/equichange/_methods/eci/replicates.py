"""The ECI of every resample, and the few of them that bound an interval.

NumPy does this for the first genes of a program, and a kernel once there have been enough to repay the start of numba.
Both run the same formulas, and give the same bits.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._numerics.parallel import exact_kernel, inlined, tiles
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
    """Genes × resamples, of unit size."""
    stretch: np.ndarray
    """Degrees of freedom × resamples: gives the deviations the tails of t."""
    stretch_row: np.ndarray
    observed_t: np.ndarray
    table_start: np.ndarray


@inlined
def weighted_ratio(a: Any, b: Any, confidence: Any) -> Any:
    """Return the ECI of two effects, given 1 − the larger p."""
    return a * b / np.maximum(np.maximum(a * a, b * b), _TINY) * confidence


@inlined
def _smaller(t_a: Any, t_b: Any) -> Any:
    """With equal degrees of freedom, this t has the larger p, and the other need not be looked up."""
    return np.minimum(np.abs(t_a), np.abs(t_b))


@inlined
def _resampled_t(deviation: Any, stretch: Any, observed_t: Any) -> Any:
    return observed_t + deviation * stretch


def neighbours(a: Draws, b: Draws, se_ratio: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return 2 × ranks × genes: the replicates that have these ranks from 0, and those that have the next."""
    global _n_replicates_so_far
    _n_replicates_so_far += a.deviations.size
    select = _by_kernel if _n_replicates_so_far > _REPAYS_NUMBA else _by_numpy
    return select((a, b), se_ratio, ranks, confidence_table()) / float(_FIXED_POINT)


def _by_numpy(studies: tuple[Draws, Draws], se_ratio: np.ndarray, ranks: np.ndarray, table: np.ndarray) -> np.ndarray:
    def look_up(t: np.ndarray, starts: np.ndarray) -> np.ndarray:
        position = table_position(t)
        return read_cell(table.take(np.intp(position) + starts[:, None], mode="wrap"), position)

    def of_some(genes: slice) -> np.ndarray:
        t_a, t_b = (
            _resampled_t(own.deviations[genes], own.stretch[own.stretch_row[genes]], own.observed_t[genes, None])
            for own in studies
        )
        starts_a, starts_b = (own.table_start[genes] for own in studies)
        smaller, differ = _smaller(t_a, t_b), np.flatnonzero(starts_a != starts_b)
        smaller[differ] = t_a[differ]
        confidence = look_up(smaller, starts_a)
        confidence[differ] = np.minimum(confidence[differ], look_up(t_b[differ], starts_b[differ]))
        replicates = (weighted_ratio(t_a * se_ratio[genes, None], t_b, confidence) * _FIXED_POINT).astype(np.int32)
        replicates.sort(axis=1)
        return replicates.T[[ranks, ranks + 1]]

    return np.concatenate(list(map(of_some, tiles(*studies[0].deviations.shape, larger=2))), axis=2)


@exact_kernel
def _by_kernel(studies: tuple[Draws, Draws], se_ratio: np.ndarray, ranks: np.ndarray, table: np.ndarray) -> np.ndarray:
    n_genes, n_resamples = studies[0].deviations.shape
    found = np.empty((2, len(ranks), n_genes), np.int32)
    t, confidence = np.empty((2, n_resamples), np.float32), np.empty((2, n_resamples), np.float32)
    places, cells = np.empty(n_resamples, np.uint32), np.empty(n_resamples, np.complex64)
    replicates = np.empty(n_resamples, np.int32)
    for gene in range(n_genes):
        for study in range(2):
            own, own_t = studies[study], t[study]
            deviations, stretch = own.deviations[gene], own.stretch[own.stretch_row[gene]]
            observed_t = own.observed_t[gene]
            for r in range(n_resamples):
                own_t[r] = _resampled_t(deviations[r], stretch[r], observed_t)
        differ = studies[0].table_start[gene] != studies[1].table_start[gene]
        for study in range(1 + differ):
            own_t, other_t = t[study], t[study if differ else 1]
            position, start = confidence[study], studies[study].table_start[gene]
            for r in range(n_resamples):
                position[r] = table_position(_smaller(own_t[r], other_t[r]))
                places[r] = np.int32(position[r]) + start
            fetch_cells(table, places, cells)
            for r in range(n_resamples):
                position[r] = read_cell(cells[r], position[r])
        ratio, of_a, of_b = se_ratio[gene], confidence[0], confidence[int(differ)]
        for r in range(n_resamples):
            replicates[r] = np.int32(weighted_ratio(t[0, r] * ratio, t[1, r], min(of_a[r], of_b[r])) * _FIXED_POINT)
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
