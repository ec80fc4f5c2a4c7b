"""The t distribution: exact tails for reported p-values, and tables for the millions in resamples."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy import special

from .parallel import inlined, kernel, run_tiles, tiles

# Tables have a row per multiple of 1/_DF_LEVELS in 1/df, from the normal distribution to df = 1.
_DF_LEVELS = 256
_T_CELLS = 128
_CELLS, _ONE, _ZERO = np.float32(_T_CELLS), np.float32(1), np.float32(0)
# Many values with the same df are read off polynomials through the exact tails, on pieces of log(1 + t).
_MANY_VALUES, _PER_PIECE, _DEGREE = 2000, 42, 5
# The pieces end at the first, or where the tail is the second.
_LARGEST_T, _LEAST_TAIL = 200.0, 1e-100
_LOG_HALF = np.log(0.5)


def upper_tail(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return P(T > t), never 0, so that its logarithm is finite. `df` may be infinite."""
    if np.size(t) < _MANY_VALUES:
        return _exact_tail(t, df)
    t, df = np.broadcast_arrays(t, df)
    tails = np.empty(t.shape)

    def fill(part: slice) -> None:
        tails[part] = _mostly_interpolated(t[part], df[part])

    run_tiles(fill, tiles(len(t), 2 * t[0].size))
    return tails


def _exact_tail(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    return np.maximum(special.stdtr(df, -t), np.finfo(float).tiny)


def _mostly_interpolated(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Interpolate the tails that have the most common df, to 12 digits, which takes a tenth of the time."""
    some = df.flat[::64]
    candidates, counts = np.unique(some[some > 0], return_counts=True)
    if 64 * counts.max(initial=0) < _MANY_VALUES:
        return _exact_tail(t, df)
    common_df = float(candidates[counts.argmax()])
    others = ~((t >= 0) & (t < _largest_t(common_df)) & (df == common_df))
    position = np.log1p(np.where(others, 0, t), dtype=float) * _PER_PIECE
    piece = position.astype(np.intp)
    position -= piece
    highest, *lower = _log_tail_polynomials(common_df)
    tails = highest.take(piece)
    for coefficients in lower:
        tails *= position
        tails += coefficients.take(piece)
    np.exp(np.minimum(tails, _LOG_HALF, out=tails), out=tails)
    tails[others] = _exact_tail(t[others], df[others])
    return tails


def _largest_t(df: float) -> float:
    return min(-special.stdtrit(min(df, 1e9), _LEAST_TAIL), _LARGEST_T)


@lru_cache(256)
def _log_tail_polynomials(df: float) -> np.ndarray:
    """Return powers × pieces, with the highest power first."""
    nodes = (1 - np.cos(np.linspace(0, np.pi, _DEGREE + 1))) / 2
    t = np.expm1((np.arange(_PER_PIECE * np.log1p(_largest_t(df)) + 1) + nodes[:, None]) / _PER_PIECE)
    return np.linalg.solve(np.vander(nodes), np.log(special.stdtr(df, -t)))


def two_sided(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return P(|T| > |t|)."""
    return 2 * upper_tail(np.abs(t), df)


def same_tail(t: np.ndarray, df: np.ndarray, other_df: np.ndarray) -> np.ndarray:
    """Return the positive t that has the same p-value with `other_df`."""
    return -special.stdtrit(np.minimum(other_df, 1e9), np.maximum(upper_tail(t, df), 1e-100))


def normal_se(effect: np.ndarray, se: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return the standard error with which a normal test gives the p-value of the t test, as genes × studies."""

    # Study by study, since the genes of one mostly have the same df.
    def of_study(study: int) -> np.ndarray:
        t = np.maximum(np.abs(effect[:, study] / se[:, study]), 1e-4)
        return se[:, study] * t / -special.ndtri(upper_tail(t, df[:, study]))

    return np.column_stack(run_tiles(of_study, range(se.shape[1])))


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
    confidence = np.empty(t.shape, np.float32)
    _look_up(t, row_starts(df), confidence_table(), confidence)
    return confidence


@cache
def confidence_table() -> np.ndarray:
    """Tabulate 1 − p by df level and by |t|/(1 + |t|), row after row. A cell's imaginary part is its slope."""
    position = np.arange(_T_CELLS) / _T_CELLS
    values = np.ones((_DF_LEVELS + 1, _T_CELLS + 2), np.float32)
    values[:, :_T_CELLS] = 1 - two_sided(position / (1 - position), level_df(np.arange(_DF_LEVELS + 1))[:, None])
    return (values[:, :-1] + 1j * np.diff(values)).astype(np.complex64).ravel()


def row_starts(df: np.ndarray) -> np.ndarray:
    """Return where the row of each `df` starts in the `confidence_table`."""
    return (df_level(df) * (_T_CELLS + 1)).astype(np.int32)


@inlined
def table_position(t: Any) -> Any:
    """Return the position of a float32 in a row of the `confidence_table`. Its whole part is the cell."""
    return np.fmax(_CELLS - _CELLS / (_ONE + np.abs(t)), _ZERO)


@inlined
def read_cell(cell: Any, position: Any) -> Any:
    """Interpolate within a cell of the `confidence_table`."""
    return cell.real + (position - np.floor(position)) * cell.imag


@inlined
def fetch_cells(table: np.ndarray, places: np.ndarray, cells: np.ndarray) -> None:
    """Copy cells as whole words. This loop cannot be vectorised, so it does nothing else."""
    words, fetched = table.view(np.uint64), cells.view(np.uint64)
    for r in range(len(places)):
        fetched[r] = words[places[r]]


@kernel
def _look_up(t: np.ndarray, starts: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    n_genes, n_resamples = t.shape
    places, cells = np.empty(n_resamples, np.uint32), np.empty(n_resamples, np.complex64)
    for gene in range(n_genes):
        gene_t, result, own = t[gene], out[gene], starts[min(gene, len(starts) - 1)]
        for r in range(n_resamples):
            result[r] = table_position(np.float32(gene_t[r]))
            places[r] = np.int32(result[r]) + (own[0] if len(own) == 1 else own[r])
        fetch_cells(table, places, cells)
        for r in range(n_resamples):
            result[r] = read_cell(cells[r], result[r])
