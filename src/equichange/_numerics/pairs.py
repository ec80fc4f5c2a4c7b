"""Which studies are compared, and Spearman's correlation of each two. Arrays are studies × genes."""

from dataclasses import dataclass

import numpy as np

from .ordering import distinct_rows
from .parallel import kernel

# Pairs × genes that NumPy ranks in the time that it takes to load numba.
_WORTH_COMPILING = 2**22


@dataclass(frozen=True)
class Pairs:
    """Pairs of studies: all of them, or the first study with each other one."""

    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, n_studies: int, *, query: bool) -> "Pairs":
        """List the pairs. With `query`, study 0 is in all of them."""
        if query:
            return cls(np.zeros(n_studies - 1, int), np.arange(1, n_studies))
        return cls(*np.triu_indices(n_studies, 1))

    def products(self, rows: np.ndarray) -> np.ndarray:
        """Return the inner product of each pair's two rows."""
        return (rows[: self.first[-1] + 2] @ rows.T)[self.first, self.second].astype(float)


def spearman(values: np.ndarray, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's rank correlation on the genes that both have, and the number of those genes."""
    known = ~np.isnan(values)
    examples, kind = distinct_rows(known)
    patterns = known[examples].astype(np.float32)
    n_genes = (patterns @ patterns.T).astype(int)[kind[pairs.first], kind[pairs.second]]
    ranks = np.zeros(values.shape, np.float32)
    for study_values, is_known, ranked in zip(values, known, ranks, strict=True):
        ranked[is_known] = _centred_ranks(study_values[is_known])
    lengths = np.sqrt(np.vecdot(ranks, ranks), dtype=float)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = pairs.products(ranks) / (lengths[pairs.first] * lengths[pairs.second])
    uneven = np.flatnonzero(kind[pairs.first] != kind[pairs.second])
    if len(uneven) * values.shape[1] > _WORTH_COMPILING:
        levels = np.where(known, 2 * ranks + known.sum(axis=1, keepdims=True), 0).astype(np.uint32)
        correlation[uneven] = _spearman_of_common_genes(levels, pairs.first[uneven], pairs.second[uneven])
    else:
        for pair in uneven[n_genes[uneven] >= 3]:
            both = [pairs.first[pair], pairs.second[pair]]
            correlation[pair] = spearman(values[both][:, known[both].all(axis=0)], Pairs.of(2, query=False))[0][0]
    return np.where(n_genes >= 3, correlation.clip(-1, 1), np.nan), n_genes


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Give ties their mean rank, and the middle 0."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts + len(values)) / 2)[level]


@kernel
def _spearman_of_common_genes(levels: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Rank each pair's common genes anew, by counting. `levels` are whole numbers in order; 0 is missing."""
    n_genes = levels.shape[1]
    correlation, ranks = np.empty(len(first)), np.empty((2, 2 * n_genes))
    for pair in range(len(first)):
        a, b = levels[first[pair]], levels[second[pair]]
        ranks[:] = 0
        n_common = 0
        for gene in range(n_genes):
            common = a[gene] > 0 and b[gene] > 0
            ranks[0, a[gene]] += common
            ranks[1, b[gene]] += common
            n_common += common
        for by_level in ranks:
            below = -n_common / 2
            for level in range(len(by_level)):
                by_level[level], below = below + by_level[level] / 2, below + by_level[level]
        product = squares_a = squares_b = 0.0
        for gene in range(n_genes):
            if a[gene] > 0 and b[gene] > 0:
                product += ranks[0, a[gene]] * ranks[1, b[gene]]
                squares_a += ranks[0, a[gene]] ** 2
                squares_b += ranks[1, b[gene]] ** 2
        correlation[pair] = product / np.sqrt(squares_a * squares_b)
    return correlation
