"""Significance analysis of microarrays (Tusher et al. 2001), with the q-values of Storey and Tibshirani (2003)."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import scipy

from ..._numerics.fdr import benjamini_hochberg
from ..._numerics.parallel import kernel, map_tiles, tiles
from ..._numerics.resample.draws import Resamples
from ..._numerics.resample.engine import Engine, Model
from ..._numerics.resample.pooled_null import PooledNull

# Sorting needs all genes of a resample at once. A batch of resamples holds this many values, or else the fewest rows.
_BATCH_VALUES, _FEWEST_IN_BATCH = 2**23, 32
_MAX_WINDOWS, _GENES_PER_WINDOW, _FEWEST_WINDOWS = 100, 5, 5
# With fewer genes, the share of unchanged ones is too uncertain to lower the FDR by.
_FEWEST_FOR_PI0 = 500
_LAMBDAS = np.arange(20) / 20


@dataclass(frozen=True)
class Sam:
    """Arrays have a value for each of `genes`."""

    genes: np.ndarray
    """The rows of the model that have replicates, by ascending `d`."""
    d: np.ndarray
    expected: np.ndarray
    """The mean, over the permutations, of the d with the same rank."""
    delta: np.ndarray
    """The largest Δ at which the gene is called."""
    n_beyond: np.ndarray
    """How many genes of a permutation lie at or beyond this d, on its side of 0, on average."""
    pval: np.ndarray
    qval: np.ndarray
    s0: float
    pi0: float


def sam(model: Model, resamples: Resamples, *, complete: bool, s0: float | None) -> Sam:
    """Run SAM. The first resample is the data as observed, and `complete` says that the rest are all others."""
    as_observed = Engine(model, resamples[:1])
    fits = [np.broadcast_arrays(*as_observed.least_squares(genes)) for genes in as_observed.tiles()]
    effect, unscaled_variance, variance, df = np.concatenate(fits, axis=1)[:, :, 0]
    genes = np.flatnonzero(df > 0)
    effect, se = effect[genes], np.sqrt(unscaled_variance * variance)[genes]
    smallest_se = float(se[se > 0].min()) if se.any() else 1.0
    s0 = fudge_factor(effect, se) if s0 is None else s0
    d = effect / np.where(se + s0 > 0, se + s0, smallest_se)
    order = np.argsort(d, kind="stable")
    d = d[order]

    permutations = resamples if complete else resamples[1:]
    null = PooledNull(d)
    expected = _sum_order_statistics(model, permutations, genes, s0, smallest_se, null) / len(permutations)
    n_beyond = null.same_side() * len(d)
    if not complete:
        null.add(d)  # the data is one of the arrangements, which keeps p-values above 0
    pval = np.minimum(null.two_sided(), 1)
    pi0 = unchanged_share(pval)
    qval = pi0 * benjamini_hochberg(pval)
    return Sam(genes[order], d, expected, _largest_deltas(d, expected), n_beyond, pval, qval, s0, pi0)


def fudge_factor(effect: np.ndarray, se: np.ndarray) -> float:
    """Choose the s0, among 0 and every fifth percentile of `se`, with which the spread of d depends least on `se`."""
    positive = se[se > 0]
    n_windows = min(_MAX_WINDOWS, len(np.unique(positive)) // _GENES_PER_WINDOW)
    if n_windows < _FEWEST_WINDOWS:
        return float(np.median(positive)) if len(positive) else 0.0
    candidates = np.quantile(positive, np.linspace(0, 1, 21))
    if len(positive) == len(se):
        candidates = np.append(0, candidates)
    order = np.argsort(se)
    effect, se = effect[order], se[order]
    starts = np.searchsorted(se, np.quantile(se, np.arange(n_windows) / n_windows))
    spreads = []
    for start, stop in pairwise(np.unique([*starts, len(se)])):
        d = effect[start:stop] / (se[start:stop] + candidates[:, None])
        spreads.append(_row_medians(np.abs(d - _row_medians(d))))
    spread = np.hstack(spreads)
    return float(candidates[np.argmin(spread.std(axis=1) / np.maximum(spread.mean(axis=1), 1e-300))])


def unchanged_share(pval: np.ndarray) -> float:
    """Estimate π0 from the density of the p-values above λ, smoothed over λ and read at 0.95."""
    if len(pval) < _FEWEST_FOR_PI0:
        return 1.0
    n_above = len(pval) - np.searchsorted(np.sort(pval), _LAMBDAS, side="right")
    widths = len(pval) * (1 - _LAMBDAS)
    return float(np.clip(_spline_weights() @ (n_above / widths), 1 / widths[-1], 1))


def delta_steps(result: Sam) -> dict[str, np.ndarray]:
    """Tabulate the calls at each Δ where they change. A row holds for any Δ above the row before, up to its own."""
    delta = np.append(np.unique(result.delta[result.delta > 0]), np.inf)
    n_called, n_false, cuts = np.zeros(len(delta), int), np.zeros(len(delta)), {}
    for name, sign in (("cut_low", -1), ("cut_high", 1)):
        outwards = np.flatnonzero((sign * result.d > 0) & (result.delta > 0))[::sign]
        first = np.searchsorted(result.delta[outwards], delta)
        n_called += len(outwards) - first
        n_false += np.append(result.n_beyond[outwards], 0)[first]
        cuts[name] = np.append(result.d[outwards], sign * np.inf)[first]
    fdr = np.minimum(result.pi0 * n_false / np.maximum(n_called, 1), 1)
    return {"delta": delta, "n_called": n_called, "fdr": fdr, "n_false": n_false, **cuts}


def _largest_deltas(d: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Walk outwards from the origin: once a gene is Δ from its expected value, all beyond it are called."""
    origin = np.searchsorted(expected, 0)
    down = np.maximum.accumulate((expected - d)[:origin][::-1])[::-1]
    return np.maximum(np.concatenate([down, np.maximum.accumulate((d - expected)[origin:])]), 0)


def _sum_order_statistics(
    model: Model,
    resamples: Resamples,
    genes: np.ndarray,
    s0: float,
    smallest_se: float,
    null: PooledNull,
) -> np.ndarray:
    """Sum the sorted d of all resamples, and add each to `null`."""
    batch_size = min(max(_BATCH_VALUES // len(genes), _FEWEST_IN_BATCH), len(resamples))
    d = np.empty((batch_size, len(genes)), np.float32)

    def fill(job: tuple[Engine, slice]) -> None:
        engine, tile = job
        _write_transposed(_d(*engine.least_squares(genes[tile]), s0, smallest_se), d, tile.start)

    def summarise(rows: slice) -> np.ndarray:
        d[rows].sort(axis=1)
        null.add(d[rows])
        return _sum_ranks(d[rows])

    total = np.zeros(len(genes))
    for start in range(0, len(resamples), batch_size):
        engine = Engine(model, resamples[start : start + batch_size], keep_spread=True)
        list(map_tiles(fill, [(engine, tile) for tile in engine.tiles(len(genes))], label="Permuting"))
        rows = tiles(engine.n_resamples, len(genes), min_rows=8)
        total = sum(map_tiles(summarise, rows, label="Ranking"), total)
    return total


@kernel
def _d(
    effect: np.ndarray,
    unscaled_variance: np.ndarray,
    variance: np.ndarray,
    df: np.ndarray,
    s0: float,
    smallest_se: float,
) -> np.ndarray:
    n_genes, n_resamples = effect.shape
    d = np.empty((n_genes, n_resamples), np.float32)
    for gene in range(n_genes):
        df_row = min(gene, len(df) - 1)
        for r in range(n_resamples):
            scale = np.sqrt(variance[gene, r] * unscaled_variance[df_row, r]) + s0
            d[gene, r] = effect[gene, r] / (scale if scale > 0 else smallest_se) if df[df_row, r] > 0 else np.nan
    return d


@kernel
def _write_transposed(tile: np.ndarray, target: np.ndarray, start: int) -> None:
    for r in range(tile.shape[1]):
        row = target[r, start:]
        for gene in range(len(tile)):
            row[gene] = tile[gene, r]


@kernel
def _sum_ranks(rows: np.ndarray) -> np.ndarray:
    """Sum sorted rows. One that ends in NaN, for genes that it cannot test, is stretched to the full length."""
    n_genes = rows.shape[1]
    total = np.zeros(n_genes)
    for row in rows:
        n_known = n_genes
        while n_known and np.isnan(row[n_known - 1]):
            n_known -= 1
        if n_known == n_genes:
            for rank in range(n_genes):
                total[rank] += row[rank]
        elif n_known:
            for rank in range(n_genes):
                total[rank] += row[int((rank + 0.5) * n_known / n_genes)]
    return total


def _row_medians(values: np.ndarray) -> np.ndarray:
    """Sorting short rows is several times faster than `np.median`."""
    ordered, n = np.sort(values, axis=1), values.shape[1]
    return (ordered[:, [(n - 1) // 2]] + ordered[:, [n // 2]]) / 2


@cache
def _spline_weights() -> np.ndarray:
    """Return the weights that give the last fitted value of a cubic smoothing spline with 3 df over `_LAMBDAS`."""
    n = len(_LAMBDAS)
    bends = np.diff(np.eye(n), 2, axis=0)
    overlap = (4 * np.eye(n - 2) + np.eye(n - 2, k=1) + np.eye(n - 2, k=-1)) / 6
    roughness, shapes = np.linalg.eigh(bends.T @ np.linalg.solve(overlap, bends))
    penalty = scipy.optimize.brentq(lambda penalty: np.sum(1 / (1 + penalty * roughness)) - 3, 1e-3, 1e6)
    return shapes @ (shapes[-1] / (1 + penalty * roughness))
