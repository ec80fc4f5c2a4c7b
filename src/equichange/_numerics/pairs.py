"""Which studies are compared, and Spearman's correlation of each two. Arrays are studies × genes."""

from dataclasses import dataclass

import numpy as np

from .parallel import kernel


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


def distinct_rows(marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows of a boolean array into kinds. Return the first row of each kind, and each row's kind."""
    numbers: dict[bytes, int] = {}
    kinds = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in np.packbits(marks, axis=1)])
    return np.unique(kinds, return_index=True)[1], kinds


def spearman(values: np.ndarray, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's rank correlation on the genes that both have, and the number of those genes."""
    known = ~np.isnan(values)
    examples, kind = distinct_rows(known)
    patterns = known[examples].astype(np.float32)
    n_genes = (patterns @ patterns.T).astype(int)[kind[pairs.first], kind[pairs.second]]
    ranks = np.empty(values.shape, np.float32)
    for study_values, ranked in zip(values, ranks, strict=True):
        # NumPy's fast sort gives way to a slow one if it meets NaN.
        _centred_ranks(study_values, np.argsort(np.where(np.isnan(study_values), np.inf, study_values)), ranked)
    lengths = np.sqrt(np.vecdot(ranks, ranks), dtype=float)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = pairs.products(ranks) / (lengths[pairs.first] * lengths[pairs.second])
    if len(uneven := np.flatnonzero(kind[pairs.first] != kind[pairs.second])):
        levels = np.where(known, 2 * ranks + known.sum(axis=1, keepdims=True), 0).astype(np.uint32)
        correlation[uneven] = _spearman_of_common_genes(levels, pairs.first[uneven], pairs.second[uneven])
    return np.where(n_genes >= 3, correlation.clip(-1, 1), np.nan), n_genes


@kernel
def _centred_ranks(values: np.ndarray, order: np.ndarray, ranks: np.ndarray) -> None:
    """Give ties their mean rank, and missing values the 0 in the middle."""
    n_known = 0
    for gene in range(len(values)):
        n_known += not np.isnan(values[gene])
        ranks[gene] = 0
    start = 0
    for stop in range(1, n_known + 1):
        if stop == n_known or values[order[stop]] != values[order[start]]:
            for place in range(start, stop):
                ranks[order[place]] = (start + stop - n_known) / 2
            start = stop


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
