"""Bootstrap intervals of the ECI: the calibrated percentile interval, and BCa as in Neums et al. (2022)."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from ..._numerics.arrays import divide_or_zero
from ..._numerics.effects import Effects, influence
from ..._numerics.parallel import kernel, map_tiles, tiles
from ..._numerics.resample.draws import Resamples
from ..._numerics.resample.engine import Model, ModeratedEngine
from ..._numerics.tails import df_level, level_df, row_starts, tabulated_confidence
from .replicates import Draws, neighbours, weighted_ratio


@dataclass(frozen=True)
class Bootstrap:
    """One study's side of a joint bootstrap."""

    model: Model
    rows: np.ndarray
    """The model's row of each compared gene."""
    counts: np.ndarray
    """Resamples × samples."""


class _Deviations:
    """How a study's effects move in each resample, on the scale of the moderated t distribution."""

    def __init__(
        self, effects: Effects, bootstrap: Bootstrap | None, n_resamples: int, rng: np.random.Generator
    ) -> None:
        self.effects = effects
        # A table has a sample that never moves, as `@` is several times slower with a single row.
        moves = np.zeros((1, n_resamples)) if bootstrap is None else bootstrap.counts.T - 1
        # Evenly spaced quantiles in random order add less Monte Carlo error than random draws.
        moves = np.vstack([moves, special.ndtri(rng.permutation(_even_quantiles(n_resamples)))])
        self.moves, covariance = moves.astype(np.float32), moves @ moves.T / n_resamples
        self.influence = np.empty((len(effects.se), len(moves)), np.float32)
        for genes in tiles(*self.influence.shape, larger=2):
            shifts = np.zeros(self.influence[genes].shape)
            if bootstrap is not None:
                shifts[:, :-1] = influence(bootstrap.model, bootstrap.rows[genes])
            # The normal draws only count for a gene that resampling does not move, or that has no samples.
            shifts[:, -1] = np.copysign(1e-4 * effects.se[genes], effects.log_fc[genes])
            self.influence[genes] = shifts / np.sqrt(np.einsum("ij,ij->i", shifts @ covariance, shifts))[:, None]

        used, self.stretch_row = np.unique(df_level(effects.df), return_inverse=True)
        self.stretch = np.array([_stretch(level, n_resamples) for level in used]).take(rng.permutation(n_resamples), 1)
        self.observed_t, self.table_start = (effects.log_fc / effects.se).astype(np.float32), row_starts(effects.df)

    def tile(self, genes: slice) -> Draws:
        """Resample some genes."""
        deviations = self.influence[genes] @ self.moves
        return Draws(deviations, self.stretch, self.stretch_row[genes], self.observed_t[genes], self.table_start[genes])


def _even_quantiles(n_resamples: int) -> np.ndarray:
    return (np.arange(n_resamples) + 0.5) / n_resamples


@lru_cache(64)
def _stretch(level: np.ndarray, n_resamples: int) -> np.ndarray:
    """Return the factors that turn normal draws into those of t, at one `df_level`."""
    df = np.minimum(level_df(level), 1e6)
    return np.sqrt(df / special.chdtri(df, _even_quantiles(n_resamples))).astype(np.float32)


def percentile_interval(
    effects: list[Effects],
    bootstraps: list[Bootstrap | None],
    *,
    alpha: float,
    n_resamples: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the lower and the upper limits, as two rows."""
    a, b = (_Deviations(*study, n_resamples, rng) for study in zip(effects, bootstraps, strict=True))
    se_ratio = (effects[0].se / effects[1].se).astype(np.float32)
    positions = np.array([alpha / 2, 1 - alpha / 2]) * (n_resamples - 1)
    ranks = np.minimum(positions.astype(int), n_resamples - 2)

    def limits(genes: slice) -> np.ndarray:
        below, above = neighbours(a.tile(genes), b.tile(genes), se_ratio[genes], ranks)
        return below + (positions - ranks)[:, None] * (above - below)

    gene_tiles = tiles(len(se_ratio), n_resamples, min_rows=16, larger=8)
    return np.hstack(list(map_tiles(limits, gene_tiles, label="Bootstrap")))


def bca(estimate: np.ndarray, bootstraps: list[Bootstrap], *, alpha: float, n_resamples: int) -> np.ndarray:
    """Return the lower limits, the upper limits and the approximate p-values, as three rows.

    The counts past the first `n_resamples` are those of the jackknife.
    """
    engines = [ModeratedEngine(b.model, Resamples.from_counts(b.counts), dtype=np.float32) for b in bootstraps]
    z_limits = special.ndtri([[alpha / 2], [1 - alpha / 2]])

    def summarise(genes: slice) -> np.ndarray:
        fits = [engine.refit(b.rows[genes]) for engine, b in zip(engines, bootstraps, strict=True)]
        confidences = [tabulated_confidence(np.divide(fit.effect, fit.se, out=fit.se), fit.df) for fit in fits]
        values = _index(fits[0].effect, fits[1].effect, *confidences)
        replicates = np.sort(values[:, :n_resamples], axis=1)
        n_valid, n_below, n_negative = _count_below(replicates, estimate[genes])
        # Half a resample keeps both proportions, and so the p-value, away from 0.
        n = np.maximum(n_valid, 1)
        bias, z_zero = special.ndtri(np.clip([n_below, n_negative], 0.5, n - 0.5) / n)
        shifted = bias + z_limits
        stretch = np.maximum(1 - _acceleration(values[:, n_resamples:]) * shifted, 1e-9)
        limits = _quantiles(replicates, special.ndtr(bias + shifted / stretch), n)
        pval = np.minimum(2 * special.ndtr(np.sign(estimate[genes]) * (z_zero - 2 * bias)), 1)
        return np.vstack([limits, np.where(n_valid > 0, pval, np.nan)])

    gene_tiles = max((engine.tiles(len(estimate)) for engine in engines), key=len)
    return np.hstack(list(map_tiles(summarise, gene_tiles, label="Bootstrap")))


def _acceleration(jackknife: np.ndarray) -> np.ndarray:
    valid = ~np.isnan(jackknife)
    mean = divide_or_zero(jackknife.sum(axis=1, where=valid, dtype=float), valid.sum(axis=1))
    deviations = np.where(valid, mean[:, None] - jackknife, 0)
    return divide_or_zero(np.vecdot(deviations**2, deviations), 6 * np.vecdot(deviations, deviations) ** 1.5)


def _quantiles(ordered: np.ndarray, probabilities: np.ndarray, n_valid: np.ndarray | int) -> np.ndarray:
    """Interpolate in sorted rows, whose first `n_valid` values count."""
    position = probabilities * (n_valid - 1)
    genes = np.arange(len(ordered))
    below, above = (ordered[genes, np.floor(position).astype(int)], ordered[genes, np.ceil(position).astype(int)])
    return below + position % 1 * (above - below)


@kernel
def _index(a: np.ndarray, b: np.ndarray, confidence_a: np.ndarray, confidence_b: np.ndarray) -> np.ndarray:
    out = np.empty_like(a)
    for gene in range(a.shape[0]):
        for r in range(a.shape[1]):
            out[gene, r] = weighted_ratio(a[gene, r], b[gene, r], min(confidence_a[gene, r], confidence_b[gene, r]))
    return out


@kernel
def _count_below(replicates: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """Count per gene the valid replicates, those below the estimate and those below 0."""
    counts = np.empty((3, len(replicates)), np.int64)
    for gene in range(len(replicates)):
        n_valid = n_below = n_negative = 0
        for r in range(replicates.shape[1]):
            value = replicates[gene, r]
            n_valid += value == value
            n_below += value < estimate[gene]
            n_negative += value < 0
        counts[0, gene], counts[1, gene], counts[2, gene] = n_valid, n_below, n_negative
    return counts
