"""The t distribution: exact tails for reported p-values, and tables for the millions in resamples."""

from functools import cache

import numpy as np
from scipy import special

from .parallel import kernel

# Tables have a row per multiple of 1/_DF_LEVELS in 1/df, from the normal distribution to df = 1.
_DF_LEVELS = 256
_T_CELLS = 128


def upper_tail(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return P(T > t), never 0, so that its logarithm is finite. `df` may be infinite."""
    return np.maximum(special.stdtr(df, -t), np.finfo(float).tiny)


def two_sided(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return P(|T| > |t|)."""
    return 2 * upper_tail(np.abs(t), df)


def same_tail(t: np.ndarray, df: np.ndarray, other_df: np.ndarray) -> np.ndarray:
    """Return the positive t that has the same p-value with `other_df`."""
    return -special.stdtrit(np.minimum(other_df, 1e9), np.maximum(upper_tail(t, df), 1e-100))


def normal_se(effect: np.ndarray, se: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return the standard error with which a normal test gives the p-value of the t test."""
    t = np.maximum(np.abs(effect / se), 1e-4)
    return se * t / -special.ndtri(upper_tail(t, df))


def critical_value(alpha: float, df: np.ndarray) -> np.ndarray:
    """Return the two-sided critical t, interpolated, because a quantile per gene is slow."""
    inverse_df = np.linspace(1e-12, 1, _DF_LEVELS + 1)
    return np.exp(np.interp(1 / df, inverse_df, np.log(-special.stdtrit(1 / inverse_df, alpha / 2))))


def df_level(df: np.ndarray) -> np.ndarray:
    """Return the table row of each `df`."""
    return np.rint(_DF_LEVELS / np.maximum(df, 1)).astype(np.intp)


def level_df(level: np.ndarray) -> np.ndarray:
    """Return the degrees of freedom of each table row."""
    return _DF_LEVELS / np.maximum(level, 1e-9)


def tabulated_confidence(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Look up 1 − p to within 0.001, for genes × resamples. `df` may have a single row or column; NaN gives 0."""
    return _look_up(t, df_level(df), _confidence_table())


@cache
def _confidence_table() -> np.ndarray:
    """Tabulate 1 − p by df level and by |t|/(1 + |t|) in `_T_CELLS` steps, with a spare column at the end."""
    position = np.arange(_T_CELLS) / _T_CELLS
    table = np.ones((_DF_LEVELS + 1, _T_CELLS + 2), np.float32)
    table[:, :_T_CELLS] = 1 - two_sided(position / (1 - position), level_df(np.arange(_DF_LEVELS + 1))[:, None])
    return table


@kernel
def _look_up(t: np.ndarray, level: np.ndarray, table: np.ndarray) -> np.ndarray:
    n_genes, n_resamples = t.shape
    out = np.empty(t.shape, np.float32)
    flat, cells = table.ravel(), np.empty(n_resamples, np.uint32)
    one, n_cells = np.float32(1), np.float32(_T_CELLS)
    for gene in range(n_genes):
        gene_t, result, levels = t[gene], out[gene], level[min(gene, len(level) - 1)]
        for r in range(n_resamples):
            position = n_cells - n_cells / (one + abs(np.float32(gene_t[r])))
            position = position if position > 0 else np.float32(0)
            cells[r] = np.uint32(position)
            result[r] = position - np.float32(cells[r])
        if len(levels) == 1:
            start = np.uint32(levels[0] * table.shape[1])
            for r in range(n_resamples):
                cells[r] += start
        else:
            for r in range(n_resamples):
                cells[r] += np.uint32(levels[r] * table.shape[1])
        for r in range(n_resamples):
            below = flat[cells[r]]
            result[r] = below + result[r] * (flat[cells[r] + np.uint32(1)] - below)
    return out
