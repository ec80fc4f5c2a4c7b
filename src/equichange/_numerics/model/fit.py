"""Differential expression: the linear model, donors and uneven samples, then moderation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..arrays import row_sums
from .donors import Repeats, weigh_averages
from .experiment import Experiment
from .linear import Basis, Design, Levels, LinearFit, fit_linear, regress, rows_of
from .moderation import Prior, fit_prior, moderate
from .random_donors import fit_random_donors, has_random_donors
from .uneven import group_inflation, probe_genes, sample_weights


@dataclass(frozen=True)
class ModeratedFit:
    """A row per gene; NaN if it cannot be tested. From `fit_experiment`, estimates have a column per contrast."""

    log_fc: np.ndarray
    se: np.ndarray
    df: np.ndarray
    mean: np.ndarray
    prior: Prior
    no_variance: np.ndarray
    """Genes that the model fits exactly."""
    inflation: np.ndarray | None = None
    """The factor by which unequal variances have raised `se`."""


def fit_limma(
    values: np.ndarray, design: Design, *, weights: np.ndarray | None = None, trend: bool = False
) -> ModeratedFit:
    """Fit a single effect to independent samples: log values, genes × samples."""
    mean = gene_means(values)
    return _moderated(fit_linear(values, design, weights), mean, [mean] if trend else [])


def fit_experiment(
    values: np.ndarray,
    experiment: Experiment,
    *,
    weights: np.ndarray | None = None,
    trend: bool = False,
    uneven: np.ndarray | None = None,
) -> ModeratedFit:
    """Fit every contrast. Given the samples' own weights as `uneven`, it allows for groups of unequal variance."""
    mean = gene_means(values)
    trends = [mean] if trend else []
    if repeats := Repeats.find(experiment):
        averages = repeats.average(values, weights)
        weights, within = weigh_averages(averages, repeats)
        values, experiment, trends = averages.values, repeats.experiment, trends + within
        uneven = None if uneven is None else repeats.units.sums(uneven) / repeats.units.sizes

    cells = Levels(experiment.cells) if uneven is not None and np.bincount(experiment.cells).max() > 1 else None
    linear = of_noise = regress(values, experiment.regression, weights, squares_by=cells)
    # A bad sample's weight cannot suit every gene, so it has no say in their variances.
    if uneven is not None and (uneven < 1).any() and Basis(experiment.regression, (uneven == 1) * 1.0).df[0] > 0:
        uneven = (uneven == 1) * 1.0
        of_noise = regress(
            values, experiment.regression, uneven[None] * (1 if weights is None else weights), squares_by=cells
        )
    fit = _moderated(replace(linear, variance=of_noise.variance, df=of_noise.df), mean, trends)
    if has_random_donors(experiment) and (mixed := fit_random_donors(values, experiment, weights, linear, trends)):
        log_fc, se, df = (np.where(np.isnan(fit.se), np.nan, estimate) for estimate in mixed)
        fit = replace(fit, log_fc=log_fc, se=se, df=df)
    if uneven is not None and cells is not None:
        observed = ~np.isnan(values)
        if unequal := group_inflation(of_noise, observed[:1] if observed.all() else observed, experiment, uneven):
            inflation, added = np.sqrt(unequal[0]), unequal[1]
            fit = replace(fit, se=fit.se * inflation, df=fit.df / (1 + fit.df * added), inflation=inflation)
    return fit


def weigh_samples(values: np.ndarray, experiment: Experiment, weights: np.ndarray | None) -> np.ndarray:
    """Return 1 for each sample but the bad ones. A donor's repeats are judged together, by their average."""
    genes = probe_genes(values)
    values, weights = values[genes], rows_of(weights, genes)
    if (repeats := Repeats.find(experiment)) is None:
        return sample_weights(values, experiment, weights)
    averages = repeats.average(values, weights)
    return sample_weights(averages.values, repeats.experiment, weigh_averages(averages, repeats)[0])[
        repeats.units.codes
    ]


def gene_means(values: np.ndarray) -> np.ndarray:
    """Average each row's values; NaN if it has none."""
    missing = np.isnan(values)
    n_values = values.shape[1] - (missing.sum(axis=1) if missing.any() else 0)
    return row_sums(values) / np.where(n_values > 0, n_values, np.nan)


def shift_of_samples(experiment: Experiment, shifts: np.ndarray) -> np.ndarray:
    """Return offsets of the samples that change the contrasts by `shifts`, and leave the residuals as they are."""
    model = experiment.regression
    on_levels = sparse.csr_array((len(shifts), 0)) if model.on_levels is None else model.on_levels
    contrasts = sparse.hstack([sparse.csr_array(model.on_columns), sparse.csr_array(on_levels)])
    solution = sparse.linalg.lsqr(contrasts, shifts, atol=1e-14, btol=1e-14)[0]
    of_columns, of_levels = np.split(solution, [model.columns.shape[1]])
    offsets = model.columns @ of_columns
    if len(of_levels) and model.absorbed is not None:
        offsets = offsets + model.absorbed.spread(of_levels)
    return offsets - offsets.mean()


def _moderated(fit: LinearFit, mean: np.ndarray, trends: Sequence[np.ndarray]) -> ModeratedFit:
    prior = fit_prior(fit.variance, fit.df, trends)
    variance, df = moderate(fit.variance, fit.df, prior)
    no_variance = fit.variance == 0
    # Transposed, a value per gene broadcasts over any number of contrasts.
    effect = fit.effect.T
    tested = np.isfinite(effect) & (variance > 0) & (df > 0) & ~(no_variance & (effect == 0))
    se, df = fit.unscaled_se.T * np.sqrt(variance), np.broadcast_to(df, effect.shape)
    if not tested.all():
        effect, se, df = (np.where(tested, part, np.nan) for part in (effect, se, df))
    return ModeratedFit(effect.T, se.T, df.T, mean, prior, no_variance)
