"""One study from start to end: select, fit, shrink, and say how far each gene's numbers can be trusted."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import special

from ..fdr import benjamini_hochberg
from .fit import Fits, fit_curves
from .prior import MIN_GENES, Prior, estimate_prior, grid_posterior, normal_posterior
from .screen import anova, f_test, is_replicated, pool_neighbours, trend
from .summary import N_PARAMETERS, Doses, summarise

# Genes inform the prior only at this FDR: among thousands, dozens pass the selection by chance.
_PRIOR_FDR = 0.05


class Status(IntEnum):
    """What the data say about a gene's EC50, from most to least."""

    fitted = 0
    unbounded = 1
    outside_range = 2
    not_monotone = 3
    weak = 4
    flat = 5
    not_tested = 6


@dataclass(frozen=True)
class Settings:
    """The choices of an analysis."""

    prior: str | None = "robust"
    posterior: str = "grid"
    select: bool = True
    max_pval: float = 0.001
    min_fold_change: float = 1.5
    alpha: float = 0.05


@dataclass(frozen=True)
class Analysis:
    """The result for one study. Log EC50s are natural logs of the user's doses."""

    status: np.ndarray
    columns: dict[str, np.ndarray]
    in_prior: np.ndarray  # the genes that respond clearly enough to inform the prior
    prior: Prior | None  # None when none was wanted, or too few genes respond


def analyse(values: np.ndarray, dose: np.ndarray, settings: Settings, *, n_jobs: int | None = None) -> Analysis:
    """Analyse samples × genes of log2 expression, with NaN for missing values."""
    doses = Doses.of(dose)
    summary = summarise(values, doses.of_sample)
    testable = (summary.n_groups >= N_PARAMETERS) & (summary.n_values > N_PARAMETERS)
    replicated = is_replicated(doses)
    changes = trend(summary if replicated else summarise(values, pool_neighbours(doses)))
    min_log_fc = np.log2(settings.min_fold_change)
    up, down = changes.highest > min_log_fc, changes.lowest < -min_log_fc

    pval = anova(summary)
    # Without replicates there is no ANOVA, and the curve itself is tested against a constant.
    by_curve = np.isnan(pval) | (not replicated)
    # The second condition leaves out genes whose dose means differ by rounding alone.
    fit = testable & (summary.between > 1e-26 * (summary.counts * summary.means**2).sum(axis=1))
    pval[~fit] = np.where(testable[~fit], 1, np.nan)
    if settings.select:
        fit &= by_curve | ((pval < settings.max_pval) & (up != down))
    fits = fit_curves(doses.levels, summary[fit], alpha=settings.alpha, n_jobs=n_jobs)
    df = summary.n_values[fit] - N_PARAMETERS
    explained = (summary.within + summary.between)[fit] - fits.rss
    pval[fit & by_curve] = f_test(explained, N_PARAMETERS - 1, fits.rss, df)[by_curve[fit]]
    padj = benjamini_hochberg(pval)

    responds = (pval < settings.max_pval) & ((up | down) if settings.select else True)
    turns = (responds & ((up & down) | changes.reverses)) | (testable & by_curve & changes.reverses)
    in_prior = responds & ~turns & (padj < _PRIOR_FDR)
    prior = None
    if settings.prior is not None and in_prior.sum() >= MIN_GENES[settings.prior]:
        # Steep curves pile their estimates up at the tested doses, so a prior that is narrower than an even
        # spread between two doses would describe the design and not the genes.
        resolution = np.median(np.diff(doses.levels[np.isfinite(doses.levels)])) / np.sqrt(12)
        prior = estimate_prior(fits.log_ec50[in_prior[fit]], settings.prior, resolution)
    log_ec50, low, high = _estimate(fits, df, prior, settings, n_jobs)

    shown = (responds & (up != down)) if settings.select else fit

    def per_gene(fitted: np.ndarray) -> np.ndarray:
        column = np.full(len(fit), np.nan)
        column[fit] = fitted
        return np.where(shown, column, np.nan)

    # Missing values can leave a gene a narrower range of doses than the study has.
    tested = np.where((summary.counts > 0) & np.isfinite(doses.levels), doses.levels, np.nan)[fit]
    first, last = np.nanmin(tested, axis=1), np.nanmax(tested, axis=1)
    outside = (np.minimum(fits.log_ec50, log_ec50) <= first) | (np.maximum(fits.log_ec50, log_ec50) >= last)
    conditions = {  # the first that holds
        Status.not_tested: ~testable,
        Status.not_monotone: turns,
        Status.flat: ~(pval < settings.max_pval),
        Status.weak: ~responds,
        Status.outside_range: per_gene(outside) == 1,
        Status.unbounded: np.isinf(per_gene(fits.high - fits.low)),
    }
    status = np.select(list(conditions.values()), list(conditions), Status.fitted)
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
    max_log_fc = np.where(changes.highest > -changes.lowest, changes.highest, changes.lowest)
    screening = {"max_log_fc": np.where(testable, max_log_fc, np.nan), "pval": pval, "padj": padj}
    columns = {name: per_gene(column) for name, column in estimates.items()} | screening
    for percent in 10, 20:
        columns[f"ec{percent}_in_range"] = per_gene((first <= log_ec[percent]) & (log_ec[percent] <= last)) == 1
    return Analysis(status, columns, in_prior, prior and Prior(prior.weights, prior.means + doses.origin, prior.sds))


def _estimate(
    fits: Fits, df: np.ndarray, prior: Prior | None, settings: Settings, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the log EC50s to report, and their intervals."""
    if settings.posterior == "normal":
        if prior is not None:
            return normal_posterior(fits.log_ec50, fits.se, prior, settings.alpha)
        margin = -special.stdtrit(df, settings.alpha / 2) * fits.se
        return fits.log_ec50, fits.log_ec50 - margin, fits.log_ec50 + margin
    if prior is None:
        return fits.log_ec50, fits.low, fits.high
    # The other genes may move an estimate only as far as the gene's own data allow.
    return np.clip(grid_posterior(fits, prior, n_jobs=n_jobs), fits.low, fits.high), fits.low, fits.high
