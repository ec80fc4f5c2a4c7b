"""Several samples of one donor. Repeats of a condition are averaged, and a donor across conditions is a random effect.

Each gene has a variance within donors and one between them. The first helps to predict the second, so moderation
borrows from it as far as the data allow, and the degrees of freedom otherwise come from the donors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .experiment import Experiment
from .linear import Basis, Levels, LinearFit, Regression, divide_or_zero, regress, row_codes, rows_of, solve
from .moderation import fit_prior, moderate
from .uneven import probe_genes

# Samples count as alike if their sets' variance exceeds that within by this factor, and by so many standard errors.
_CLEAR_RATIO, _CLEAR_Z = 1.05, 2.5
_STEP, _LEAST_RATIO = 0.02, 1e-15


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
    within, _ = _moderated(averages.within, [])
    sizes = averages.sizes
    if (sizes == sizes.max()).all():
        return averages.weights, [np.log(within)]
    between, _ = _moderated(_between_units(averages, repeats), [np.log(within)])
    ratio = divide_or_zero(np.maximum(between / within - 1, 0), sizes.mean(axis=1))
    precision = sizes / (1 + ratio[:, None] * sizes)
    # Only the units' relative weights may depend on the gene's own variance, or it would be moderated twice.
    precision = divide_or_zero(precision, precision.mean(axis=1, keepdims=True))
    return precision if averages.weights is None else precision * averages.weights, [np.log(within)]


def has_random_donors(experiment: Experiment) -> bool:
    """Whether donors have samples in several conditions, and the blocks do not already account for them."""
    donors, blocks = experiment.donors, experiment.blocks
    if donors is None or donors.max() + 1 in (1, len(donors)):
        return False
    return blocks is None or row_codes(blocks, donors).max() > blocks.max()


class MixedModel(NamedTuple):
    """The arguments of `regress`."""

    values: np.ndarray
    model: Regression
    weights: np.ndarray | None
    ratio: np.ndarray | None


@dataclass(frozen=True)
class Strata:
    """Each gene's moderated variances within and between donors."""

    experiment: Experiment
    variance_within: np.ndarray
    excess: np.ndarray
    """The mean square between donors, as a multiple of that."""
    per_donor: np.ndarray | float
    """How much of the donors' variance that mean square holds: about the samples per donor."""
    df_within: np.ndarray
    df_between: np.ndarray

    def ratio(self, nudge: float = 0.0) -> np.ndarray:
        """Return the donors' variance over that within them, with `excess` larger by a share `nudge`."""
        return (self.excess * (1 + nudge) - 1) / self.per_donor

    def mixed_model(self, values: np.ndarray, weights: np.ndarray | None, nudge: float = 0.0) -> MixedModel:
        """Return what makes `regress` fit by generalised least squares."""
        experiment, ratio = self.experiment, self.ratio(nudge)
        if not _donors_are_few(experiment):
            return MixedModel(values, with_donors_absorbed(experiment), weights, ratio)
        # Henderson's equations: each donor has a column, and two made-up samples that pull its effect towards 0.
        # With opposite signs, in a cell and a block of their own, they leave all else alone.
        fixed = _with_donor_columns(experiment)
        pulls = np.eye(fixed.columns.shape[1])[: fixed.columns.shape[1] - experiment.columns.shape[1]]
        added = 0, 2 * len(pulls)
        assert fixed.blocks is not None
        blocks, cells = (np.pad(codes, added, constant_values=codes.max() + 1) for codes in (fixed.blocks, fixed.cells))
        model = Experiment(np.vstack([fixed.columns, pulls, -pulls]), blocks, cells, fixed.sides, fixed.contrasts)
        precisions = np.empty((len(values), len(model)))
        precisions[:, : len(fixed)] = 1 if weights is None else weights
        precisions[:, len(fixed) :] = 0.5 / np.maximum(ratio, _LEAST_RATIO)[:, None]
        return MixedModel(np.pad(values, ((0, 0), added)), model.regression, precisions, None)


def _donors_are_few(experiment: Experiment) -> bool:
    """Whether to absorb the cells or blocks instead. Each gene's fit takes the square of the columns that are left."""
    assert experiment.donors is not None
    absorbed = experiment.regression.absorbed
    return absorbed is not None and len(absorbed) > experiment.donors.max() + 3


def with_donors_absorbed(experiment: Experiment) -> Regression:
    """Spell out the cells and blocks, so that `Basis` can take the donors as random effects."""
    explicit = experiment.with_cells_as_columns().with_blocks_as_columns(None)
    assert explicit.contrasts is not None
    assert experiment.donors is not None
    return Regression(explicit.columns, Levels(experiment.donors), explicit.contrasts)


def _with_donor_columns(experiment: Experiment) -> Experiment:
    assert experiment.donors is not None
    return experiment.with_columns(Levels(experiment.donors).indicators, experiment.blocks)


def donor_strata(
    values: np.ndarray,
    experiment: Experiment,
    weights: np.ndarray | None,
    fixed: LinearFit,
    trends: Sequence[np.ndarray],
) -> Strata | None:
    """Part the variance by Henderson's third method, given the `fixed` fit without donors; `None` if it does not."""
    assert experiment.donors is not None
    model = (
        _with_donor_columns(experiment).regression if _donors_are_few(experiment) else with_donors_absorbed(experiment)
    )
    within = regress(values, model.contrasts(slice(0)), weights)
    df_between = fixed.df - within.df
    if not (within.variance > 0).any() or not (df_between > 0).any():
        return None
    squares = np.nan_to_num(fixed.variance) * fixed.df - np.nan_to_num(within.variance) * within.df
    mean_square = np.maximum(squares, 0) / np.where(df_between > 0, df_between, np.nan)
    variance_within, df_within = _moderated(within, trends)
    variance_between, df_between = _moderated(
        replace(within, variance=mean_square, df=df_between), [*trends, np.log(variance_within)]
    )

    of_indicators = regress(Levels(experiment.donors).indicators.T, experiment.regression)
    per_donor = np.sum(of_indicators.variance * of_indicators.df) / (fixed.df - within.df).max()
    if weights is not None:
        per_donor = per_donor * np.nanmean(weights, axis=1)
    excess = np.maximum(variance_between / variance_within, 1)
    return Strata(experiment, variance_within, excess, per_donor, df_within, df_between)


def fit_random_donors(
    values: np.ndarray,
    experiment: Experiment,
    weights: np.ndarray | None,
    fixed: LinearFit,
    trends: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return the effects, standard errors and df by generalised least squares; `None` without `donor_strata`."""
    if (strata := donor_strata(values, experiment, weights, fixed, trends)) is None:
        return None
    fit, nudged = (regress(*strata.mixed_model(values, weights, nudge)) for nudge in (0, _STEP))
    share_between = np.clip(((nudged.unscaled_se / fit.unscaled_se) ** 2 - 1) / _STEP, 0, 1)
    df = 1 / (share_between / strata.df_between[:, None] + (1 - share_between) / strata.df_within[:, None])
    return fit.effect, np.sqrt(strata.variance_within)[:, None] * fit.unscaled_se, df


def _between_units(averages: Averages, repeats: Repeats) -> LinearFit:
    """Fit the averages on the scale of single samples."""
    weights = averages.sizes if averages.weights is None else averages.sizes * averages.weights
    return regress(averages.values, repeats.experiment.regression.contrasts(slice(0)), weights)


def _moderated(fit: LinearFit, trends: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    variance, df = moderate(fit.variance, fit.df, fit_prior(fit.variance, fit.df, trends))
    return np.maximum(variance, np.finfo(float).tiny), np.maximum(df, 1e-9)
