"""One study from start to end: select, fit, shrink, and say how far each gene's numbers can be trusted."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import special

from ...._numerics.model.linear import Levels
from .fit import Fits, fit_curves
from .prior import (
    MIN_GENES,
    Ec50Prior,
    estimate_prior,
    grid_posterior,
    normal_posterior,
    spare_sensitive_genes,
    with_sensitive_genes,
)
from .screen import Screen
from .series import Series


class Ec50Status(IntEnum):
    """What the data say about a gene's EC50, from most to least."""

    fitted = 0
    unbounded = 1
    outside_range = 2
    undetermined = 3
    not_monotone = 4
    weak = 5
    flat = 6
    not_tested = 7


@dataclass(frozen=True)
class Ec50Settings:
    """The choices of an analysis."""

    prior: str | None = "robust"
    posterior: str = "grid"
    select: bool = True
    fdr: float = 0.05
    max_pval: float | None = None
    min_fold_change: float = 1.5
    alpha: float = 0.05


@dataclass(frozen=True)
class Analysis:
    """The result for one study. Log EC50s are natural logs of the user's doses."""

    status: np.ndarray
    columns: dict[str, np.ndarray]
    prior: Ec50Prior | None  # None when none was wanted, or too few genes respond


def analyse(series: Series, tests: Screen, settings: Ec50Settings) -> Analysis:
    """Analyse the genes of one study, given their tests for a response."""
    doses = series.design.doses
    min_log_fc = np.log2(settings.min_fold_change)
    up, down = tests.highest > min_log_fc, tests.lowest < -min_log_fc
    discovered = tests.padj < settings.fdr
    significant = tests.varies & (discovered if settings.max_pval is None else tests.pval < settings.max_pval)
    responds = significant & ((up | down) if settings.select else True)
    turns = responds & ((up & down) | tests.reverses)
    fit = responds & ~turns if settings.select else tests.varies
    fits = fit_curves(series[fit], alpha=settings.alpha)

    def per_gene(fitted: np.ndarray) -> np.ndarray:
        column = np.full(len(fit), np.nan)
        column[fit] = fitted
        return column

    # Missing values can leave a gene a narrower range of doses than the study has.
    at_dose = Levels(doses.of_sample).sums(~np.isnan(series.values[fit]) * 1.0) > 0
    at_dose[:, np.isinf(doses.levels)] = False
    first, last = doses.levels[at_dose.argmax(axis=1)], doses.levels[::-1][at_dose[:, ::-1].argmax(axis=1)]
    # Where the data allow an EC50 on either side of the doses, any number would be the prior's alone.
    unknown = (fits.low < first) & (fits.high > last)

    in_prior = responds & ~turns & discovered & (per_gene(unknown) == 0)
    prior = None
    if settings.prior is not None and in_prior.sum() >= MIN_GENES[settings.prior]:
        # Steep curves pile their estimates up at the tested doses, so a prior that is narrower than an even
        # spread between two doses would describe the design and not the genes.
        resolution = np.median(np.diff(doses.levels[np.isfinite(doses.levels)])) / np.sqrt(12)
        raw_log_ec50 = fits.log_ec50[in_prior[fit]]
        prior = estimate_prior(raw_log_ec50, settings.prior, resolution)
        if settings.posterior == "grid":
            prior = with_sensitive_genes(prior, raw_log_ec50, resolution)
    log_ec50, low, high = _estimate(fits, prior, settings)
    if prior is not None and settings.posterior == "grid":
        log_ec50 = spare_sensitive_genes(fits.log_ec50, log_ec50, in_prior[fit], resolution)
    log_ec50 = np.where(unknown, np.nan, log_ec50)

    outside = (np.minimum(fits.log_ec50, log_ec50) <= first) | (np.maximum(fits.log_ec50, log_ec50) >= last)
    conditions = {  # the first that holds
        Ec50Status.not_tested: np.isnan(tests.pval),
        Ec50Status.not_monotone: turns,
        Ec50Status.flat: ~(significant | discovered),
        Ec50Status.weak: ~responds,
        Ec50Status.undetermined: per_gene(unknown) == 1,
        Ec50Status.outside_range: per_gene(outside) == 1,
        Ec50Status.unbounded: np.isinf(per_gene(fits.high - fits.low)),
    }
    status = np.select(list(conditions.values()), list(conditions), Ec50Status.fitted)
    log_ec = {percent: log_ec50 - np.log(100 / percent - 1) / np.abs(fits.b) for percent in (50, 10, 20)}
    estimates = {
        "b": fits.b,
        "c": fits.c,
        "d": fits.d,
        "log_ec50_raw": fits.log_ec50 + doses.origin,
        "se": fits.se,
        "rss": fits.rss,
        "log_ec50": log_ec50 + doses.origin,
        "ci_low": low + doses.origin,
        "ci_high": high + doses.origin,
        **{f"ec{percent}": np.exp(at + doses.origin) for percent, at in log_ec.items()},
    }
    max_log_fc = np.where(tests.highest > -tests.lowest, tests.highest, tests.lowest)
    columns = {name: per_gene(column) for name, column in estimates.items()}
    columns |= {
        "max_log_fc": np.where(np.isnan(tests.pval), np.nan, max_log_fc),
        "pval": tests.pval,
        "padj": tests.padj,
    }
    for percent in 10, 20:
        columns[f"ec{percent}_in_range"] = per_gene((first <= log_ec[percent]) & (log_ec[percent] <= last)) == 1
    columns["in_prior"] = in_prior
    for percent, least, most in (10, fits.low_10, fits.high_10), (20, fits.low_20, fits.high_20):
        # The shrunken EC50 with the gene's own slope is not always one of the curves that set the limits.
        columns[f"ec{percent}_low"] = per_gene(np.exp(np.minimum(least, log_ec[percent]) + doses.origin))
        columns[f"ec{percent}_high"] = per_gene(np.exp(np.maximum(most, log_ec[percent]) + doses.origin))
    return Analysis(status, columns, prior and Ec50Prior(prior.weights, prior.means + doses.origin, prior.sds))


def _estimate(fits: Fits, prior: Ec50Prior | None, settings: Ec50Settings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the log EC50s to report, and their intervals."""
    if settings.posterior == "normal":
        if prior is not None:
            return normal_posterior(fits.log_ec50, fits.se, prior, settings.alpha)
        margin = -special.stdtrit(fits.df, settings.alpha / 2) * fits.se
        return fits.log_ec50, fits.log_ec50 - margin, fits.log_ec50 + margin
    if prior is None:
        return fits.log_ec50, fits.low, fits.high
    return grid_posterior(fits, prior), fits.low, fits.high
