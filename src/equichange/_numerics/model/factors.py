"""Hidden factors, such as batches that nobody recorded.

The residuals show a factor's loadings, and how it varies beside the model. They cannot show how far it goes along with
what is tested. As in RUV-4 (Gagnon-Bartsch, Jacob and Speed 2013), that comes from regressing the genes' effects on
their loadings. The genes that change must have no say in this, so each counts by the chance that it is quiet.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import divide_or_zero
from .donors import Repeats, weigh_averages
from .experiment import Experiment
from .fit import shift_of_samples
from .linear import Levels, regress, rows_of, solve
from .moderation import fit_prior, moderate
from .random_donors import donor_strata, has_random_donors, with_donors_absorbed
from .uneven import probe_genes

MIN_GENES = 50
_ITERATIONS = 30
_QUIET_SHARES = 0.2, 0.99
# The changed genes scatter by at least this multiple of the noise. With less, they could stand in for the quiet ones.
_LEAST_SCATTER = 4
# The t distribution of the changed genes, and its peak relative to that of the normal one.
_TAIL_DF, _TAIL_PEAK = 4, 0.94


@dataclass(frozen=True)
class Residuals:
    """What the model leaves of the genes that can tell of factors, each in units of its own standard deviation."""

    values: np.ndarray
    """Genes × units, on a scale on which the units are independent."""
    effects: np.ndarray
    """Genes × contrasts."""
    unscaled_se: np.ndarray
    df: int
    experiment: Experiment
    """Of the units: the samples, or the means of a donor's repeats."""
    units: np.ndarray
    """Each sample's unit."""
    donor_ratio: float
    """The typical variance between donors, as a multiple of that within them."""
    variance: np.ndarray
    """Each gene's, by whose root it has been divided."""


def standardised_residuals(values: np.ndarray, experiment: Experiment, weights: np.ndarray | None) -> Residuals:
    """Fit log values, genes × samples, without factors."""
    genes = probe_genes(values)
    values, weights, units = values[genes], rows_of(weights, genes), np.arange(len(experiment))
    if repeats := Repeats.find(experiment):
        averages = repeats.average(values, weights)
        values, weights = averages.values, weigh_averages(averages, repeats)[0]
        experiment, units = repeats.experiment, repeats.units.codes
    model, ratio = experiment.regression, None
    if has_random_donors(experiment) and (strata := donor_strata(values, experiment, None, regress(values, model), [])):
        model, ratio = with_donors_absorbed(experiment), np.array([np.nanmedian(strata.ratio())])
    fit = solve(values, model, None, ratio)
    df = np.broadcast_to(fit.basis.df, len(values))
    variance = divide_or_zero(np.vecdot(fit.residuals, fit.residuals), df)
    usable = (variance > 0) & (df > df.max() / 2)
    scale = np.sqrt(variance[usable])[:, None]
    unscaled_se = np.broadcast_to(fit.basis.unscaled_se, fit.effect.shape)[usable]
    return Residuals(
        fit.residuals[usable] / scale,
        fit.effect[usable] / scale,
        unscaled_se,
        int(df.max()),
        experiment,
        units,
        0.0 if ratio is None else float(ratio[0]),
        scale[:, 0] ** 2,
    )


def count_factors(residuals: Residuals) -> int:
    """Count the directions in which the samples vary more than those of independent genes would."""
    n_genes, df = len(residuals.values), residuals.df
    variances = np.linalg.svd(residuals.values, compute_uv=False)[:df] ** 2
    return int(np.sum(variances > variances.mean() * (1 + np.sqrt(df / n_genes)) ** 2))


def estimate_factors(residuals: Residuals, n_factors: int) -> np.ndarray:
    """Return samples × factors, each with mean 0 and standard deviation 1."""
    directions = np.linalg.svd(residuals.values, full_matrices=False)[2][:n_factors]
    loadings = residuals.values @ directions.T
    rest = np.maximum(np.vecdot(residuals.values, residuals.values) - np.vecdot(loadings, loadings), 0)
    df = np.full(len(rest), float(residuals.df - n_factors))
    rest = rest / df * residuals.variance
    noise = moderate(rest, df, fit_prior(rest, df))[0] / residuals.variance
    shares = np.array(
        [
            _along_contrast(effect, se, loadings, noise)
            for effect, se in zip(residuals.effects.T, residuals.unscaled_se.T, strict=True)
        ]
    )
    experiment = residuals.experiment
    if residuals.donor_ratio and experiment.donors is not None:
        donors = Levels(experiment.donors)
        stretch = (np.sqrt(1 + residuals.donor_ratio * donors.sizes) - 1) / donors.sizes
        directions = directions + donors.spread(donors.sums(directions) * stretch)
    factors = directions + np.array([shift_of_samples(experiment, share) for share in shares.T])
    factors = factors.T[residuals.units]
    return (factors - factors.mean(axis=0)) / factors.std(axis=0)


def _along_contrast(effect: np.ndarray, unscaled_se: np.ndarray, loadings: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return each factor's own contrast: the slopes of the quiet genes' effects on their loadings.

    Real effects run along the co-expression too, so the changed genes get slopes of their own, and a wide scatter with
    heavy tails. The mixture is fitted by EM, starting from factors that have nothing to do with the contrast.
    """
    known = np.isfinite(effect)
    effect, loadings, variance = effect[known], loadings[known], (noise * unscaled_se**2)[known]

    def slopes(weights: np.ndarray) -> np.ndarray:
        weighted = loadings.T * weights
        return np.linalg.lstsq(weighted @ loadings, weighted @ effect)[0]

    if known.sum() < MIN_GENES:
        return np.zeros(loadings.shape[1])
    of_quiet, of_changed = np.zeros(loadings.shape[1]), slopes(1 / variance)
    quiet_share, scatter = 0.5, 4 * np.mean(unscaled_se[known] ** 2)
    for _ in range(_ITERATIONS):
        wide, from_changed = variance + scatter, (effect - loadings @ of_changed) ** 2
        tail = 1 + from_changed / wide / _TAIL_DF
        as_quiet = quiet_share * np.exp(-0.5 * (effect - loadings @ of_quiet) ** 2 / variance) / np.sqrt(variance)
        as_changed = (1 - quiet_share) * _TAIL_PEAK * tail ** (-(_TAIL_DF + 1) / 2) / np.sqrt(wide)
        is_changed = as_changed / (as_quiet + as_changed)
        pull = is_changed * (1 + 1 / _TAIL_DF) / tail
        quiet_share = np.clip(1 - is_changed.mean(), *_QUIET_SHARES)
        scatter = (pull @ from_changed - is_changed @ variance) / is_changed.sum()
        scatter = max(scatter, _LEAST_SCATTER * variance.mean())
        of_quiet, of_changed = slopes((1 - is_changed) / variance), slopes(pull / wide)
    return of_quiet
