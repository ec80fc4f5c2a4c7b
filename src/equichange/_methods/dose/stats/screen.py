"""Test which genes respond to the dose, and whether they keep one direction."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...._numerics.fdr import benjamini_hochberg
from ...._numerics.model.fit import fit_experiment
from ...._numerics.model.linear import Levels, regress
from ...._numerics.tails import two_sided
from .noisy_doses import CLEARLY_NOISY, dose_variances
from .series import N_PARAMETERS, Series

# A reversal counts when it is significant at this level and at least this share of the gene's largest change.
_REVERSAL_ALPHA = 0.01
_REVERSAL_SHARE = 0.25


@dataclass(frozen=True)
class Screen:
    """A value per gene, but for the last."""

    pval: np.ndarray  # NaN for a gene with too few values or doses for a curve
    padj: np.ndarray
    varies: np.ndarray
    highest: np.ndarray  # the largest and the smallest difference from the lowest dose
    lowest: np.ndarray
    reverses: np.ndarray  # both rises and falls
    dose_variances: np.ndarray  # per dose: 1, or how many times as noisy as the others the tests took it to be


def screen(series: Series, sample_weights: np.ndarray | None = None, *, needs_control: bool = False) -> Screen:
    """Combine moderated t tests of ten trends over the ranks of the doses."""
    design, n_pairs = series.design, len(series.design.pairs)
    uneven = np.ones(len(design.dose)) if sample_weights is None else sample_weights
    # Precision weights already follow the trend of the variances.
    by_level = series.weights is None or len(series.weights) == 1
    variances = dose_variances(series)
    fit = fit_experiment(
        series.values,
        design.weighted_experiment(1 / variances[design.doses.of_sample]),
        weights=series.with_dose_variances(variances).weights,
        trend=by_level,
        # Such a dose is seldom equally noisy in all genes.
        uneven=uneven if design.is_replicated and variances.max() > CLEARLY_NOISY else None,
    )
    # Data without any noise, as simulated, give the variances no prior.
    if (exact := fit.no_variance & np.isnan(fit.se).all(axis=1)).any():
        plain = regress(series.values[exact], design.experiment.regression)
        fit.log_fc[exact], fit.se[exact], fit.df[exact] = plain.effect, 1e-12 * plain.unscaled_se, plain.df[:, None]
    t = fit.log_fc / fit.se
    pval = _combined(t[:, n_pairs:], fit.df[:, n_pairs:])
    # A gene that lacks a dose has no such trends, and the pairs of its other doses stand in.
    gappy = np.isnan(t[:, n_pairs:]).any(axis=1)
    pval[gappy] = _combined(t[gappy, :n_pairs], fit.df[gappy, :n_pairs])

    counts = Levels(design.doses.of_sample).sums(~np.isnan(series.values) * 1.0)
    n_nuisance = len(design.dose) - design.free_df
    testable = (np.count_nonzero(counts, axis=1) >= N_PARAMETERS) & (counts.sum(axis=1) >= N_PARAMETERS + n_nuisance)
    if needs_control:
        testable &= counts[:, 0] > 0
    varies = testable & (pval < 1) & (np.abs(fit.log_fc) > 0).any(axis=1)
    pval = np.where(testable, np.where(varies, pval, 1), np.nan)

    changes, df = fit.log_fc[:, :n_pairs], np.fmin.reduce(fit.df[:, :n_pairs], axis=1)
    first_knot = design.pairs[np.isfinite(changes).argmax(axis=1), 0]
    from_first = np.where(design.pairs[:, 0] == first_knot[:, None], np.nan_to_num(changes), 0)
    distinct, index = np.unique(np.round(df, 1), return_inverse=True)
    clear = np.abs(t[:, :n_pairs]) > -special.stdtrit(distinct, _REVERSAL_ALPHA / n_pairs)[index, None]
    clear_changes = np.where(clear, changes, 0)
    rise, fall = clear_changes.max(axis=1, initial=0), -clear_changes.min(axis=1, initial=0)
    reverses = np.minimum(rise, fall) > _REVERSAL_SHARE * np.maximum(rise, fall)
    highest, lowest = from_first.max(axis=1, initial=0), from_first.min(axis=1, initial=0)
    return Screen(pval, benjamini_hochberg(pval), varies, highest, lowest, reverses, variances)


def _combined(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Combine each row's t tests, however they are correlated, by the Cauchy method (Liu and Xie 2020)."""
    # One p-value of 1 would cancel all the others.
    pvalues = np.clip(two_sided(t, df), 1e-300, 0.99)
    total, n_tests = np.nansum(1 / np.tan(np.pi * pvalues), axis=1), np.isfinite(pvalues).sum(axis=1)
    return np.where(n_tests > 0, np.arctan2(n_tests, total) / np.pi, 1)
