"""Small operations on arrays that NumPy lacks."""

import numpy as np
from scipy import sparse


def divide_or_zero(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """Divide, with 0 where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def row_sums(values: np.ndarray) -> np.ndarray:
    """Add up each row, without its NaN. Only rows that have any pay for that."""
    sums = np.einsum("ij->i", values)
    gappy = np.flatnonzero(np.isnan(sums))
    sums[gappy] = np.nansum(values[gappy], axis=1)
    return sums


def as_dense(matrix: np.ndarray | sparse.csr_array) -> np.ndarray:
    """Spell out a matrix that may be sparse."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def row_codes(*columns: np.ndarray) -> np.ndarray:
    """Give equal codes, from 0, to the rows that agree in all the columns."""
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()
