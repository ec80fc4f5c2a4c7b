"""The moderated F test (Smyth 2004): how much worse a gene is fitted if all the contrasts are 0."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import sparse, special

from ..._numerics.model.donors import Repeats, weigh_averages
from ..._numerics.model.experiment import Experiment
from ..._numerics.model.linear import Basis, LinearFit, Regression, regress, rows_of
from ..._numerics.model.random_donors import donor_strata, has_random_donors
from ..._numerics.ordering import distinct_rows

_ROUNDING = 1e-9


@dataclass(frozen=True)
class FTest:
    """A value per gene; NaN where no contrast was tested."""

    f: np.ndarray
    rank: np.ndarray
    df: np.ndarray

    @property
    def pval(self) -> np.ndarray:
        return special.fdtrc(self.rank, self.df, self.f)


def f_test(
    values: np.ndarray,
    experiment: Experiment,
    weights: np.ndarray | None,
    trends: Sequence[np.ndarray],
    se: np.ndarray,
    df: np.ndarray,
) -> FTest:
    """Test the contrasts of a fit together, given their moderated `se` and `df` as genes × contrasts.

    Each gene has its own weights, missing values and share of donors in its variance. Where the fit has widened some
    errors, as for a noisy group, each contrast's variance and df count by its t². For independent contrasts, F is then
    the mean of their t².
    """
    if repeats := Repeats.find(experiment):
        averages = repeats.average(values, weights)
        weights, within = weigh_averages(averages, repeats)
        values, experiment, trends = averages.values, repeats.experiment, [*trends, *within]
    model, ratio = experiment.regression, None
    full = regress(values, model, weights)
    if has_random_donors(experiment) and (strata := donor_strata(values, experiment, weights, full, trends)):
        values, model, weights, ratio = strata.mixed_model(values, weights)
        full = regress(values, model, weights, ratio=ratio)

    # The fit may have declined a contrast that it could estimate, which must then stay free.
    declined, tested = np.isnan(se) & ~np.isnan(full.unscaled_se), ~np.isnan(se).all(axis=1)
    gain, rank = np.full((2, len(values)), np.nan)
    _, patterns = distinct_rows(declined)
    for pattern in np.unique(patterns[tested]):
        genes = np.flatnonzero(tested & (patterns == pattern))
        null = _without(model, np.flatnonzero(~declined[genes[0]]))
        fit = regress(values[genes], null, rows_of(weights, genes), ratio=None if ratio is None else ratio[genes])
        gain[genes], rank[genes] = _squares(fit) - _squares(full)[genes], fit.df - full.df[genes]
    shares = (full.effect / se) ** 2 + _ROUNDING
    shares /= np.where(tested, np.nansum(shares, axis=1), np.nan)[:, None]
    variance, inverse_df = (
        np.where(tested, np.nansum(shares * part, axis=1), np.nan) for part in ((se / full.unscaled_se) ** 2, 1 / df)
    )
    with np.errstate(divide="ignore"):  # A prior may have infinite df.
        return FTest(np.maximum(gain, 0) / rank / variance, rank, 1 / inverse_df)


def with_design_correlation(test: FTest, t: np.ndarray, experiment: Experiment, genes: np.ndarray) -> FTest:
    """Give some genes limma's F, which takes the t statistics to be correlated as they would be without weights."""
    directions, sizes, _ = np.linalg.svd(Basis(experiment.regression).standardised_coefficients(), full_matrices=False)
    kept = sizes > 1e-4 * sizes[0]
    f = np.mean((t @ directions[:, kept] / sizes[kept]) ** 2, axis=1)
    return replace(test, f=np.where(genes & ~np.isnan(f), f, test.f))


def _without(model: Regression, contrasts: np.ndarray) -> Regression:
    """Return the model in which some of the contrasts are 0."""
    if model.absorbed is not None and model.on_levels is not None:
        pairs = abs(model.on_levels[contrasts])
        return Regression.of(
            model.columns, sparse.csgraph.connected_components(pairs.T @ pairs)[1][model.absorbed.codes]
        )
    # Unlike a rotation, elimination keeps the zeros by which a gene's missing values lose their columns.
    reach = np.abs(model.columns).max(axis=0)
    reach[reach == 0] = 1
    weights, columns = model.on_columns[contrasts] / reach, model.columns / reach
    triangle, order = scipy.linalg.qr(weights / np.abs(weights).max(axis=1, keepdims=True), mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(triangle)) > _ROUNDING)
    bound = scipy.linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:])
    free = columns[:, order[rank:]] - columns[:, order[:rank]] @ bound
    return Regression(free * (np.abs(free) > _ROUNDING), model.absorbed, np.zeros((0, free.shape[1])))


def _squares(fit: LinearFit) -> np.ndarray:
    return np.nan_to_num(fit.variance) * fit.df
