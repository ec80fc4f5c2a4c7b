"""The resampling engine: refit and moderate a tile of genes in every resample at once.

The sufficient statistics of all resamples are matrix products with the centred data. Compiled kernels solve
the small normal equations that they form. Arrays of a tile are genes × resamples.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from ..arrays import divide_or_zero
from ..model.linear import Design, Projection, fit_linear, project
from ..model.moderation import Prior, log_variance_moments, prior_from_moments, variance_floor
from ..parallel import map_tiles, tiles
from . import kernels
from .draws import Resamples

# The largest array that describes the resampled designs, in values: 2 GB.
MAX_DESIGN_VALUES = 2**28


@dataclass(frozen=True)
class Model:
    """A fitted study, as far as resampling needs it."""

    values: np.ndarray
    """Log2 values, genes × samples; NaN where missing."""
    design: Design
    weights: np.ndarray | None
    prior: Prior

    def project(self, genes: slice | np.ndarray) -> Projection:
        """Fit some of the genes."""
        return project(self.values[genes], self.design, None if self.weights is None else self.weights[genes])

    @cached_property
    def null_residuals(self) -> np.ndarray:
        """The residuals of the model without the effect; 0 where a value is missing."""
        residuals = np.empty(self.values.shape)
        for genes in tiles(*self.values.shape):
            residuals[genes] = self.project(genes).null_residuals
        return residuals

    @cached_property
    def null_variance(self) -> np.ndarray:
        """The residual variance of the model without the effect."""
        variance = np.empty(len(self.values))
        for genes in tiles(*self.values.shape):
            fit = self.project(genes)
            variance[genes] = np.vecdot(fit.null_residuals, fit.weights * fit.null_residuals) / (fit.df + 1)
        return variance

    @cached_property
    def variance_floor(self) -> float:
        """The floor of the study's own fit, which its resamples keep."""
        return variance_floor(fit_linear(self.values, self.design, self.weights).variance)

    @cached_property
    def weighted(self) -> np.ndarray:
        """The genes whose samples do not all count alike."""
        return np.isnan(self.values).any(axis=1) | (self.weights is not None)


@dataclass(frozen=True)
class Refits:
    """Effects with their standard errors; NaN where a resample cannot estimate a gene's effect."""

    effect: np.ndarray
    se: np.ndarray
    df: np.ndarray


class Engine:
    """The least-squares fits of one study in a set of resamples.

    It resamples the residuals of the model without the effect. That leaves a bootstrap as it is, and makes a
    permutation that of Freedman and Lane. Weights and missing values move with their sample.

    Covariates absorb part of the moved residuals, and drawing with replacement shrinks them. That is too kind to a
    statistic with a fixed term in its denominator, so `keep_spread` scales each resample to the gene's `null_variance`.

    A `dtype` of float32 halves the time. It suits quantiles of the resamples, but not tests that must see exact ties.
    """

    def __init__(
        self, model: Model, resamples: Resamples, *, keep_spread: bool = False, dtype: type = np.float64
    ) -> None:
        self.model = model
        self.n_resamples, n_samples = resamples.samples.shape
        self._residuals: np.ndarray = model.null_residuals.astype(dtype, copy=False)
        self._weighted = model.weighted

        columns = _columns(model.design)
        self._n_columns = columns.shape[1]
        self._pairs = _pairs(model.design) if model.design.paired else None
        n_terms = self._n_columns * (self._n_columns + 1) // 2 if self._weighted.any() else self._n_columns
        n_units = n_samples if self._pairs is None else max(n_samples, self._pairs.shape[1])
        if n_terms * n_units * self.n_resamples > MAX_DESIGN_VALUES:
            raise ValueError(
                f"{self.n_resamples:,} resamples of {n_samples:,} samples with {self._n_columns} model columns "
                "would need over 2 GB. Lower `n_resamples`, or run `tl.de` with fewer covariates."
            )
        self._counts: np.ndarray = _gather(resamples.samples, resamples.counts, n_samples).astype(dtype)
        self._uses_each_once = bool((self._counts == 1).all())
        spread_changes = model.design.covariates.size or not self._uses_each_once
        self._spread = model.null_variance if keep_spread and spread_changes else None
        signed = resamples.counts * resamples.signs
        gathered = [_gather(resamples.samples, signed * column, n_samples) for column in columns.T]
        # Residuals are orthogonal to a nuisance column that no resample changes, such as a permutation's intercept.
        while len(gathered) > 1 and (gathered[0] == columns[:, [-len(gathered)]]).all():
            del gathered[0]
        self._columns: np.ndarray = np.hstack(gathered, dtype=dtype)

        unit_weights, unit_df = self._units(np.ones((1, n_samples)))
        gram, gram_terms = [], []
        for term in self._gram_terms(columns, resamples):
            gram.append(unit_weights @ term)
            if self._weighted.any():
                gram_terms.append(term)
        self._terms = np.hstack(gram_terms) if gram_terms else None
        self._complete = self._factorise(np.hstack(gram), unit_df)

    def tiles(self, n_genes: int | None = None) -> list[slice]:
        """Cut the genes into tiles of a size that suits `refit`."""
        n_genes = len(self._residuals) if n_genes is None else n_genes
        min_rows = min(128, 1 + 2**22 // (self.n_resamples * self._n_columns**2))
        return tiles(n_genes, max(self.n_resamples, 64), min_rows=min_rows)

    def least_squares(self, genes: slice | np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the effect, its variance at a residual variance of 1, the residual variance and its df.

        The second and the last have a single row where they are the same for all the genes.
        """
        weighted = residuals = self._residuals[genes]
        factors, df = self._complete
        if self._weighted[genes].any():
            observed = ~np.isnan(self.model.values[genes])
            weights = np.where(observed, 1.0 if self.model.weights is None else self.model.weights[genes], 0)
            unit_weights, unit_df = self._units(weights)
            factors, df = self._factorise(unit_weights @ self._terms, unit_df)
            weighted = (weights * residuals).astype(residuals.dtype, copy=False)
        moments = (weighted @ self._columns).reshape(len(residuals), -1, self.n_resamples)
        if self._uses_each_once:
            squares = np.repeat(np.vecdot(weighted, residuals)[:, None], self.n_resamples, axis=1)
        else:
            squares = (weighted * residuals) @ self._counts
        effect = kernels.solve(factors, df, moments, squares, self._n_columns - moments.shape[1])
        unscaled_variance = np.ascontiguousarray(factors[:, -1])
        if self._spread is not None:
            kernels.rescale(effect, unscaled_variance, squares, df, self._spread[genes])
        return effect, unscaled_variance, squares, df

    def _factorise(self, gram: np.ndarray, unit_df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factors = gram.reshape(len(gram), -1, self.n_resamples)
        df = np.rint(unit_df @ self._counts)
        kernels.factorise(factors, df, self._n_columns)
        return factors.astype(self._counts.dtype, copy=False), df

    def _units(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of the Gram terms, and each sample's share of the degrees of freedom.

        A paired design sheds its many intercepts by regressing on the differences within blocks.
        """
        observed = (weights > 0) * 1.0
        if self._pairs is None:
            return weights, observed
        first, second = self._pairs
        totals = self.model.design.block_totals
        pair_weights = divide_or_zero(weights, totals(weights))[:, first] * weights[:, second]
        return pair_weights, observed - divide_or_zero(observed, totals(observed))

    def _gram_terms(self, columns: np.ndarray, resamples: Resamples) -> Iterator[np.ndarray]:
        """Yield, for each entry in the lower triangle of the Gram matrix, its terms: units × resamples."""
        units, counts, n_units = resamples.samples, resamples.counts, len(columns)
        if self._pairs is not None:
            first, second = self._pairs
            low, high = np.sort([units[:, first], units[:, second]], axis=0)
            units = np.searchsorted(first * n_units + second, low * n_units + high)
            columns, counts, n_units = columns[first] - columns[second], counts[:, first], len(first)
        for row, column in zip(*np.tril_indices(self._n_columns), strict=True):
            yield _gather(units, counts * (columns[:, row] * columns[:, column]), n_units)


class ModeratedEngine(Engine):
    """An engine that estimates the prior anew in each resample. A variance trend keeps its shape.

    With `hold_prior`, every resample is moderated towards the study's own prior instead, and keeps its spread.
    """

    def __init__(
        self,
        model: Model,
        resamples: Resamples,
        *,
        hold_prior: bool = False,
        dtype: type = np.float64,
    ) -> None:
        super().__init__(model, resamples, keep_spread=hold_prior, dtype=dtype)
        if hold_prior:
            self._prior_scale = np.ones(self.n_resamples)
            self._prior_df = np.full(self.n_resamples, model.prior.df)
            self._pooled_df = np.full(self.n_resamples, float(model.values.size))
        else:
            self._estimate_priors()

    def _estimate_priors(self) -> None:
        model = self.model
        largest_df = int(self._counts.sum(axis=0).max())
        bias, sampling_variance = log_variance_moments(np.arange(largest_df + 1).clip(min=1))
        floor = model.variance_floor / model.prior.variance

        def moments(genes: slice) -> np.ndarray:
            _, _, variance, df = self.least_squares(genes)
            variance *= (1 / model.prior.variance[genes, None]).astype(variance.dtype)
            with np.errstate(divide="ignore"):
                return kernels.variance_moments(variance, np.log(variance), df, floor[genes], bias, sampling_variance)

        totals: np.ndarray = sum(map_tiles(moments, self.tiles(), label="Moderating"), np.zeros(1))
        n_genes, ratios, logs, squares, sampling, self._pooled_df = totals
        n = np.maximum(n_genes, 2)
        prior_df, scale = prior_from_moments((squares - logs**2 / n) / (n - 1) - sampling / n, logs / n, ratios / n)
        # A resample can repeat one sample per group and so have no variance: it keeps the study's prior.
        self._prior_df = np.where(n_genes < 2, model.prior.df, prior_df)
        self._prior_scale = np.where(n_genes < 2, 1, scale)

    def refit(self, genes: slice | np.ndarray) -> Refits:
        """Refit and moderate some of the genes."""
        effect, unscaled_variance, variance, df = self.least_squares(genes)
        prior = self.model.prior.variance[genes], self._prior_scale, self._prior_df, self._pooled_df
        return Refits(effect, *kernels.moderate(unscaled_variance, variance, df, *prior))


def resolution(design: Design, resamples: Resamples) -> float:
    """Return the share of resamples that repeat or mirror the first, and so the smallest p-value of a complete gene."""
    probe = np.sin(np.arange(1, 3 * len(design.effect) + 1) ** 2).reshape(3, -1)  # any values without a pattern
    effect = Engine(Model(probe, design, None, Prior(np.ones(3), 0)), resamples).least_squares(slice(None))[0]
    return float(np.isclose(np.abs(effect), np.abs(effect[:, :1]), rtol=1e-9, atol=0).all(axis=0).mean())


def _columns(design: Design) -> np.ndarray:
    """Return the design matrix with the effect last, without the intercepts of a paired design."""
    explicit = design.blocks is not None and not design.paired
    intercepts = [np.eye(len(design.block_sizes))[design.blocks]] if explicit else []
    return np.column_stack([*intercepts, design.covariates, design.effect])


def _pairs(design: Design) -> np.ndarray:
    """List the pairs of samples that share a block, in sorted order, as two rows."""
    members = (np.flatnonzero(design.blocks == block) for block in range(len(design.block_sizes)))
    return np.array(sorted(pair for block in members for pair in combinations(block, 2))).T


def _gather(units: np.ndarray, amounts: np.ndarray, n_units: int) -> np.ndarray:
    """Add up, per resample, the amounts of the rows that each unit fills. Returns units × resamples."""
    n_resamples = len(units)
    cells = units * n_resamples + np.arange(n_resamples)[:, None]
    return np.bincount(cells.ravel(), amounts.ravel(), n_units * n_resamples).reshape(n_units, n_resamples)
