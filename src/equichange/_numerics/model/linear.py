"""The linear model: weighted least squares for every gene, with missing values and any number of contrasts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..arrays import as_dense, divide_or_zero
from ..parallel import run_tiles, tiles

# A column that keeps less than this share of its sum of squares depends on the columns before it.
RANK_TOLERANCE = 1e-10
# Below this share of the values' sum of squares, a sum of squares is rounding error.
_ROUNDING = 1e-26
# A contrast that leans on a dependent column by more than this, relative to its size, cannot be estimated.
_ESTIMABLE = 1e-6
# Up to so many levels, a product with their indicators is faster than a sparse one.
FEW_LEVELS = 32


class Levels:
    """Codes from 0 that sort samples into sets, such as blocks. Samples are the last axis of an array."""

    def __init__(self, codes: np.ndarray) -> None:
        self.codes, self.sizes = codes, np.bincount(codes)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def indicators(self) -> np.ndarray:
        """Samples × levels."""
        return (self.codes[:, None] == np.arange(len(self))) * 1.0

    @cached_property
    def _members(self) -> sparse.csr_array:
        """Levels × samples."""
        return sparse.csr_array((np.ones(len(self.codes)), (self.codes, np.arange(len(self.codes)))))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up each level's samples."""
        if len(self) <= FEW_LEVELS:
            return values @ self.indicators
        sums = self._members @ values.reshape(-1, len(self.codes)).T
        return np.ascontiguousarray(sums.T).reshape(*values.shape[:-1], len(self))

    def spread(self, per_level: np.ndarray) -> np.ndarray:
        """Give each sample its level's value, in a shape that broadcasts."""
        return per_level if len(self) == 1 else per_level.take(self.codes, axis=-1)


@dataclass(frozen=True)
class Regression:
    """A model and its contrasts. One factor is absorbed, so that its levels cost no columns."""

    columns: np.ndarray
    """Samples × columns."""
    absorbed: Levels | None
    on_columns: np.ndarray
    """Contrasts × columns."""
    on_levels: np.ndarray | sparse.csr_array | None = None
    """Contrasts × absorbed levels, if a contrast involves them."""

    @classmethod
    def of(cls, columns: np.ndarray, absorbed: np.ndarray | None) -> "Regression":
        """Make a model without contrasts, for its residuals."""
        return cls(columns, None if absorbed is None else Levels(absorbed), np.zeros((0, columns.shape[1])))

    def contrasts(self, chosen: slice) -> "Regression":
        """Keep some of the contrasts."""
        on_levels = None if self.on_levels is None else self.on_levels[chosen]
        return Regression(self.columns, self.absorbed, self.on_columns[chosen], on_levels)


@dataclass(frozen=True)
class Design:
    """One contrast, as the coefficient of a column of its own: the form in which studies are resampled."""

    effect: np.ndarray
    """The tested column, such as 1 for cases and 0 for controls."""
    covariates: np.ndarray
    """Samples × covariates."""
    blocks: np.ndarray | None
    """Codes from 0, each with an intercept of its own. `None` is a model without an intercept."""

    @cached_property
    def regression(self) -> Regression:
        columns = np.column_stack([self.covariates, self.effect])
        return Regression(columns, None if self.blocks is None else Levels(self.blocks), np.eye(columns.shape[1])[-1:])

    @cached_property
    def block_sizes(self) -> np.ndarray:
        return np.zeros(0, int) if self.blocks is None else np.bincount(self.blocks)

    @property
    def paired(self) -> bool:
        """Whether blocks are many and small, like subjects, rather than few and large, like batches."""
        return are_small_clusters(self.block_sizes)

    def block_totals(self, values: np.ndarray) -> np.ndarray:
        """Put in each sample's place the sum over its block. Samples are columns."""
        blocks = self.regression.absorbed
        return np.zeros_like(values) if blocks is None else blocks.spread(blocks.sums(values))


@dataclass(frozen=True)
class LinearFit:
    """A row per gene. From `regress`, `effect` and `unscaled_se` have a column per contrast."""

    effect: np.ndarray
    unscaled_se: np.ndarray
    variance: np.ndarray
    df: np.ndarray
    squares: np.ndarray | None = None
    """The residual sum of squares within each of the sets of samples that were asked for."""


def are_small_clusters(sizes: np.ndarray) -> bool:
    """Whether there are enough clusters, for their size, to resample them whole."""
    return len(sizes) > 1 and len(sizes) >= sizes.max()


class Basis:
    """A model's columns, made orthonormal under each gene's weights.

    Gram-Schmidt lets each gene lose the columns that its data cannot tell apart. A contrast goes through the same
    steps as a sample without weight, whose prediction is the estimate.

    With a `ratio` per gene, the absorbed levels are random effects whose variance is that multiple of the residuals'.
    """

    def __init__(self, model: Regression, weights: np.ndarray | None = None, ratio: np.ndarray | None = None) -> None:
        n_samples, n_columns = model.columns.shape
        self._is_weighted = weights is not None
        weights = np.ones((1, n_samples)) if weights is None else np.atleast_2d(weights)
        if ratio is not None:
            weights = np.broadcast_to(weights, (len(ratio), n_samples))
        self.model, self.weights = model, weights
        totals = np.zeros((len(weights), 1)) if model.absorbed is None else model.absorbed.sums(weights)
        self._per_total = divide_or_zero(1.0, totals)
        if ratio is not None:
            self._per_total *= 1 - 1 / np.sqrt(1 + ratio[:, None] * totals)

        self.directions = np.zeros((len(weights), n_columns, n_samples))
        self.at_contrasts = np.zeros((len(weights), n_columns, len(model.on_columns)))
        self.independent = np.zeros((len(weights), n_columns), bool)
        estimable = np.ones((len(weights), len(model.on_columns)), bool)
        reach = np.abs(model.columns).max(axis=0, initial=0)
        size = divide_or_zero(np.abs(model.on_columns), reach).max(axis=1, initial=0)
        if model.on_levels is not None:
            estimable &= (totals == 0) @ abs(model.on_levels).T == 0
            size += abs(model.on_levels).sum(axis=1)
        for number, column in enumerate(model.columns.T):
            rest, explained, _ = self.split(column[None], number)
            rest_at_contrasts = model.on_columns[:, number] - explained
            squares = self.squares(rest)
            self.independent[:, number] = independent = squares > RANK_TOLERANCE * (weights @ column**2)
            scale = divide_or_zero(1.0, np.sqrt(squares) * independent)[:, None]
            np.multiply(rest, scale, out=self.directions[:, number])
            self.at_contrasts[:, number] = rest_at_contrasts * scale
            estimable &= independent[:, None] | (np.abs(rest_at_contrasts) <= _ESTIMABLE * size * reach[number])

        variance = np.sum(self.at_contrasts**2, axis=1)
        if model.on_levels is not None:
            variance += self._per_total @ (model.on_levels**2).T
        self.unscaled_se = np.where(estimable & (variance > 0), np.sqrt(variance), np.nan)
        n_fixed_levels = (totals > 0).sum(axis=1) if ratio is None else 0
        n_weighted = np.full(len(weights), n_samples) if (weights > 0).all() else (weights > 0).sum(axis=1)
        self.df = (n_weighted - n_fixed_levels - self.independent.sum(axis=1)).astype(float)

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """Multiply by the weights."""
        return values * self.weights if self._is_weighted else values

    def squares(self, values: np.ndarray) -> np.ndarray:
        """Return each row's weighted sum of squares."""
        if self._is_weighted:
            return np.einsum("...j,...j,...j->...", values, values, self.weights)
        return np.einsum("...j,...j->...", values, values)

    def split(self, values: np.ndarray, n_columns: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit finite values to the first columns: return the residuals, the contrasts and the coordinates."""
        model, directions = self.model, self.directions[:, :n_columns]
        estimates = np.zeros((1, len(model.on_columns)))
        if model.absorbed is not None:
            means = model.absorbed.sums(self.weighted(values)) * self._per_total
            values = values - model.absorbed.spread(means)
            if model.on_levels is not None:
                estimates = (model.on_levels @ means.T).T
            if not directions.shape[1]:
                return values, np.broadcast_to(estimates, (len(values), estimates.shape[1])), values[:, :0]
        along = _row_products(self.weighted(values), directions.swapaxes(1, 2))
        estimates = estimates + _row_products(along, self.at_contrasts[:, :n_columns])
        return values - _row_products(along, directions), estimates, along

    def leverage(self) -> np.ndarray:
        """Return how far each sample pulls its own fitted value."""
        of_level = 0 if self.model.absorbed is None else self.model.absorbed.spread(self._per_total)
        return self.weights * (of_level + np.sum(self.directions**2, axis=1))

    def standardised_coefficients(self) -> np.ndarray:
        """Return contrasts × samples under the first weights: rows of length 1, whose products are correlations."""
        coefficients = self.at_contrasts[0].T @ self.directions[0]
        if self.model.on_levels is not None and self.model.absorbed is not None:
            coefficients += self.model.absorbed.spread(as_dense(self.model.on_levels) * self._per_total[0])
        return coefficients * np.sqrt(self.weights[0]) / self.unscaled_se[0, :, None]


@dataclass(frozen=True)
class Solution:
    """The least-squares fit of a tile of genes."""

    basis: Basis
    effect: np.ndarray
    """Genes × contrasts."""
    residuals: np.ndarray
    """0 where a value is missing, and where the model fits to within rounding."""
    along: np.ndarray
    """The coordinates in the basis."""
    squares: np.ndarray
    """The weighted sum of squares of the residuals."""


def solve(
    values: np.ndarray, model: Regression, weights: np.ndarray | None = None, ratio: np.ndarray | None = None
) -> Solution:
    """Fit genes × samples. `weights` may have a single row."""
    if not (missing := np.isnan(values)).any():
        return _solve_in(Basis(model, weights, ratio), values)
    weights = np.where(missing, 0, 1.0 if weights is None else weights)
    fit = _solve_in(Basis(model, weights, ratio), np.where(missing, 0, values))
    np.multiply(fit.residuals, ~missing, out=fit.residuals)
    return fit


def _solve_in(basis: Basis, values: np.ndarray) -> Solution:
    residuals, effect, along = basis.split(values)
    squares, rounding = basis.squares(residuals), _ROUNDING * basis.squares(values)[:, None]
    exact = np.flatnonzero(squares <= rounding[:, 0])
    residuals[exact], squares[exact] = 0, 0
    # NaN stays NaN.
    effect = effect * (np.abs(effect) > np.sqrt(rounding) * basis.unscaled_se) + 0 * basis.unscaled_se
    return Solution(basis, effect, residuals, along * (along**2 > rounding), squares)


def solver(
    values: np.ndarray, model: Regression, weights: np.ndarray | None = None, ratio: np.ndarray | None = None
) -> Callable[[slice], Solution]:
    """Return a function that fits a tile of the genes. Complete tiles with the same weights share their basis."""
    common = Basis(model, weights) if ratio is None and (weights is None or len(weights) == 1) else None

    def solve_tile(genes: slice) -> Solution:
        if common is not None and not np.isnan(values[genes]).any():
            return _solve_in(common, values[genes])
        return solve(values[genes], model, rows_of(weights, genes), None if ratio is None else ratio[genes])

    return solve_tile


def regress(
    values: np.ndarray,
    model: Regression,
    weights: np.ndarray | None = None,
    ratio: np.ndarray | None = None,
    *,
    squares_by: Levels | None = None,
) -> LinearFit:
    """Fit every gene, tile by tile. The variance is NaN without residual degrees of freedom."""
    # What follows goes contrast by contrast, so the genes of each lie together.
    effect, unscaled_se = (np.empty((len(values), len(model.on_columns)), order="F") for _ in range(2))
    total, df = np.empty((2, len(values)))
    by_level = None if squares_by is None else np.empty((len(values), len(squares_by)), order="F")
    solve_tile = solver(values, model, weights, ratio)

    def fit(genes: slice) -> None:
        part = solve_tile(genes)
        effect[genes], unscaled_se[genes] = part.effect, part.basis.unscaled_se
        total[genes], df[genes] = part.squares, part.basis.df
        if squares_by is not None and by_level is not None:
            by_level[genes] = squares_by.sums(part.basis.weighted(part.residuals**2))

    run_tiles(fit, model_tiles(values, model))
    return LinearFit(effect, unscaled_se, total / np.where(df > 0, df, np.nan), df, by_level)


def model_tiles(values: np.ndarray, model: Regression) -> list[slice]:
    """Cut genes into tiles, smaller ones where each gene needs a basis of many columns."""
    return tiles(len(values), values.shape[1] * (1 + model.columns.shape[1] // 8), min_rows=16, larger=2)


def rows_of(weights: np.ndarray | None, genes: slice | np.ndarray) -> np.ndarray | None:
    """Return some genes' weights. A single row serves all genes."""
    return weights if weights is None or len(weights) == 1 else weights[genes]


class Projection:
    """The fit of a tile of genes, sample by sample. An array that is the same for all of them has one row."""

    def __init__(self, fit: Solution) -> None:
        self._fit, self.effect, self.residuals, self.df = fit, fit.effect[:, 0], fit.residuals, fit.basis.df
        self.weights = fit.basis.weights
        """0 where a value is missing."""
        self.unscaled_se = fit.basis.unscaled_se[:, 0]
        """The effect's standard error at a residual variance of 1; NaN where it cannot be estimated."""

    @property
    def contrast(self) -> np.ndarray:
        """Each sample's coefficient in the effect."""
        basis = self._fit.basis
        return basis.weights * basis.directions[:, -1] * basis.at_contrasts[:, -1]

    @cached_property
    def null_residuals(self) -> np.ndarray:
        """The residuals of the model without the effect."""
        return self.residuals + self._fit.along[:, -1:] * (self._fit.basis.directions[:, -1] * (self.weights > 0))


def project(values: np.ndarray, design: Design, weights: np.ndarray | None = None) -> Projection:
    """Fit a tile of genes × samples, with and without the effect."""
    return Projection(solve(values, design.regression, weights))


def fit_linear(values: np.ndarray, design: Design, weights: np.ndarray | None = None) -> LinearFit:
    """Fit every gene for a single effect."""
    fit = regress(values, design.regression, weights)
    return LinearFit(fit.effect[:, 0], fit.unscaled_se[:, 0], fit.variance, fit.df)


def residual_df(design: Design) -> int | None:
    """Count the residual degrees of freedom of a complete gene; `None` if the effect is confounded."""
    basis = Basis(design.regression)
    return None if np.isnan(basis.unscaled_se[0, 0]) else int(basis.df[0])


def _row_products(rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Multiply each row by its own matrix, or all rows by the only one."""
    if len(matrices) == 1 and rows.shape[-1] > 1:
        return rows @ matrices[0]
    if not rows.shape[-1]:
        # Over an empty axis, einsum multiplies 0 by unset memory, which may hold NaN.
        return np.zeros((len(matrices), matrices.shape[-1]))
    if rows.shape[-1] == 1:
        return rows * matrices[:, 0]
    return np.einsum("...i,...ij->...j", rows, matrices)
