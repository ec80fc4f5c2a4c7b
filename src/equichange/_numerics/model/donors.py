"""Several samples of one donor in one condition, which are averaged.

Each gene has a variance within donors and one between them. The first helps to predict the second, so moderation
borrows from it as far as the data allow, and the degrees of freedom otherwise come from the donors.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import divide_or_zero, row_codes
from .experiment import Experiment
from .linear import Basis, Levels, LinearFit, Regression, regress, rows_of, solve
from .moderation import moderated
from .uneven import probe_genes

# Samples count as alike if their sets' variance exceeds that within by this factor, and by so many standard errors.
_CLEAR_RATIO, _CLEAR_Z = 1.05, 2.5


@dataclass(frozen=True)
class Averages:
    """Genes × units."""

    values: np.ndarray
    weights: np.ndarray | None
    """The mean weight of a unit's samples."""
    sizes: np.ndarray
    """The number of values in each mean."""
    within: LinearFit


class Repeats:
    """Samples of one donor in one condition, which form a unit."""

    def __init__(self, samples: Experiment) -> None:
        assert samples.donors is not None
        self.units = Levels(row_codes(samples.donors, samples.cells))
        self.first = np.unique(self.units.codes, return_index=True)[1]
        if samples.blocks is not None and (samples.blocks[self.first][self.units.codes] != samples.blocks).any():
            samples = samples.with_blocks_as_columns(np.zeros(len(samples), int))

        # A column that varies mostly within units, such as the cell type, is fitted there. The others are averaged.
        means = (self.units.sums(samples.columns.T) / self.units.sizes).T
        within = np.sum((samples.columns - means[self.units.codes]) ** 2, axis=0)
        inside = within > 0.5 * len(samples) * samples.columns.var(axis=0) + 1e-12
        if samples.contrasts is not None:
            inside &= ~samples.contrasts.any(axis=0)
        columns = samples.columns[:, inside]
        columns = columns[:, Basis(Regression.of(columns, self.units.codes)).independent[0]]
        self.within = Regression(columns - columns.mean(axis=0), self.units, np.eye(columns.shape[1]))
        contrasts = None if samples.contrasts is None else samples.contrasts[:, ~inside]
        self.experiment = replace(samples.take(self.first), columns=means[:, ~inside], contrasts=contrasts)

    @classmethod
    def find(cls, samples: Experiment) -> "Repeats | None":
        """Return the repeats, if there are any."""
        if samples.donors is None or row_codes(samples.donors, samples.cells).max() + 1 == len(samples):
            return None
        return cls(samples)

    def average(self, values: np.ndarray, weights: np.ndarray | None) -> Averages:
        """Average each unit's values, genes × samples."""
        within = regress(values, self.within, weights)
        adjusted = values - np.nan_to_num(within.effect) @ self.within.columns.T
        observed = ~np.isnan(values)
        observed = observed[:1] if observed.all() else observed
        weight = np.where(observed, 1.0 if weights is None else weights, 0)
        totals, sizes = self.units.sums(weight), self.units.sums(observed * 1.0)
        means = self.units.sums(np.nan_to_num(adjusted) * weight) / np.where(totals > 0, totals, np.nan)
        return Averages(means, None if weights is None else divide_or_zero(totals, sizes), sizes, within)


def are_alike(values: np.ndarray, weights: np.ndarray | None, repeats: Repeats) -> bool:
    """Test whether the samples of a unit are clearly more alike than those of different units.

    Co-expressed genes count as few, in a number that the residuals within units tell.
    """
    genes = probe_genes(values)
    values, weights = values[genes], rows_of(weights, genes)
    averages = repeats.average(values, weights)
    between, within = _between_units(averages, repeats), averages.within
    usable = (between.variance > 0) & (within.variance > 0)
    if usable.sum() < 2:
        return False
    df_between, df_within = np.median(between.df[usable]), np.median(within.df[usable])
    pooled = (df_between * between.variance + df_within * within.variance)[usable]
    ratio = np.sum(between.variance[usable] / pooled) / np.sum(within.variance[usable] / pooled)

    fit = solve(values, repeats.within, weights)
    standardised = (np.sqrt(fit.basis.weights) * fit.residuals)[usable] / np.sqrt(within.variance[usable, None])
    products = standardised.T @ standardised / len(standardised)
    scatter = np.sum(products**2) * (df_within / np.trace(products)) ** 2 - df_within
    per_independent_gene = max(scatter / max(df_within**2 + df_within - 2, 1), 1 / len(standardised))
    se = np.sqrt(2 * per_independent_gene * (1 / df_between + 1 / df_within))
    return bool(ratio > max(_CLEAR_RATIO, 1 + _CLEAR_Z * se))


def weigh_averages(averages: Averages, repeats: Repeats) -> tuple[np.ndarray | None, list[np.ndarray]]:
    """Return the units' weights, and the trend that their variances may follow: that within units."""
    if not (averages.within.variance > 0).any():
        return averages.weights, []
    within, _ = moderated(averages.within, [])
    sizes = averages.sizes
    if (sizes == sizes.max()).all():
        return averages.weights, [np.log(within)]
    between, _ = moderated(_between_units(averages, repeats), [np.log(within)])
    ratio = divide_or_zero(np.maximum(between / within - 1, 0), sizes.mean(axis=1))
    precision = sizes / (1 + ratio[:, None] * sizes)
    # Only the units' relative weights may depend on the gene's own variance, or it would be moderated twice.
    precision = divide_or_zero(precision, precision.mean(axis=1, keepdims=True))
    return precision if averages.weights is None else precision * averages.weights, [np.log(within)]


def _between_units(averages: Averages, repeats: Repeats) -> LinearFit:
    """Fit the averages on the scale of single samples."""
    weights = averages.sizes if averages.weights is None else averages.sizes * averages.weights
    return regress(averages.values, repeats.experiment.regression.contrasts(slice(0)), weights)
