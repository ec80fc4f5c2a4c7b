"""Find doses whose samples are noisier than the others', as those of a toxic dose are."""

import numpy as np

from ...._numerics.arrays import divide_or_zero
from ...._numerics.model.linear import Levels, solve
from ...._numerics.model.uneven import probe_genes
from .series import Series

# Ratios of variances. The trends rest most on the lowest and the highest dose, where a small one already counts.
CLEARLY_NOISY, _NOISY_END = 2.0, 1.25
# In standard errors, were the genes independent.
_CLEAR_Z = 4.0
_ITERATIONS = 8
# A noisy dose raises the variances that it is measured against, so plain steps would fall short.
_STEP = 1.3


def dose_variances(series: Series) -> np.ndarray:
    """Return each dose's variance over that of a typical dose, if it is clearly larger, and otherwise 1."""
    series = series[probe_genes(series.values)]
    variances = np.ones(len(series.design.doses.levels))
    # Without replicates, a dose on a steep part of the curves would pass for a noisy one.
    thresholds = np.full(len(variances), CLEARLY_NOISY if series.design.is_replicated else np.inf)
    thresholds[[0, -1]] = _NOISY_END
    for _ in range(_ITERATIONS):
        ratios, df = _variance_ratios(series.with_dose_variances(variances))
        needed = np.maximum(thresholds, np.exp(_CLEAR_Z * np.sqrt(2 / np.maximum(df, 0.01))))
        previous, variances = variances, variances * ratios**_STEP
        variances[variances**2 < needed] = 1
        if np.allclose(variances, previous, rtol=0.03):
            break
    return np.where(variances > needed, variances, 1)


def _variance_ratios(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each dose's variance over the median dose's, and the degrees of freedom behind it.

    They come from the half of the genes that respond least, since only a gene without a response can be false.
    """
    design, doses = series.design, Levels(series.design.doses.of_sample)
    fit = solve(series.values, design.experiment.regression.contrasts(slice(0)), series.weights)
    squares = fit.basis.weights * fit.residuals**2
    rss = squares.sum(axis=1)
    total = np.vecdot(fit.basis.weights, solve(series.values, design.nuisance, series.weights).residuals ** 2)
    unexplained = divide_or_zero(rss, total)
    quiet = unexplained >= max(np.quantile(unexplained, 0.5), 1e-12)
    free = quiet @ np.broadcast_to((1 - fit.basis.leverage()) * (fit.basis.weights > 0), squares.shape)
    of_samples = divide_or_zero(divide_or_zero(quiet * fit.basis.df, rss) @ squares, free)

    ratios, df = np.full(len(doses), np.nan), doses.sums(free[None])[0]
    for dose in np.flatnonzero(df >= 1):
        at_dose = of_samples[(doses.codes == dose) & (free > 0)]
        # One odd sample makes no noisy dose. Its error spills into the residuals of its replicates, and is taken out.
        spill = (at_dose.mean() - np.median(at_dose)) / (len(at_dose) - 2) if len(at_dose) > 2 else 0
        ratios[dose] = max(np.median(at_dose) - spill, 0.05)
    return np.where(df >= 1, ratios / np.median(ratios[df >= 1]), 1) if (df >= 1).any() else np.ones(len(df)), df
