"""The median benchmark dose of gene sets, with limits that allow for co-expression."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ...._numerics.arrays import divide_or_zero
from ...._numerics.model.linear import solve
from ...._numerics.parallel import map_tiles
from .series import Series

# Genes with similar curves are misjudged alike by the families, however many there are. So this share of each
# gene's squared error is taken to be common to all.
_COMMON_SHARE = 0.5


def error_directions(series: Series, rises: np.ndarray) -> np.ndarray:
    """Return genes × samples, rows of length 1 whose products are the correlations of the errors of log BMDs."""
    fit = solve(series.values, series.design.experiment.regression.contrasts(slice(0)), series.weights)
    residuals = np.sqrt(fit.basis.weights) * fit.residuals * np.where(rises, 1, -1)[:, None]
    return divide_or_zero(residuals, np.linalg.norm(residuals, axis=1, keepdims=True))


def set_benchmarks(
    doses: np.ndarray,
    directions: np.ndarray,
    precise: np.ndarray,
    sets: Sequence[np.ndarray],
    *,
    alpha: float,
    n_resamples: int,
    seed: int,
) -> np.ndarray:
    """Return sets × (BMD, BMDL, BMDU) from the same for genes, whose limits must be finite.

    Each resample moves every gene's BMD within its own limits, all by the same random weights on the samples.
    The median is that of the `precise` genes. They are no fair sample, as a BMD near either end of the doses tends to
    be imprecise. So the limits hold for the median of all genes too.
    """
    estimate, low, high = np.log(doses.T)[:, :, None]
    weights = np.random.default_rng(seed).standard_normal((directions.shape[1] + 1, n_resamples))
    critical = -special.ndtri(alpha)

    def work(genes: np.ndarray) -> list[float]:
        z = np.sqrt(_COMMON_SHARE) * weights[0] + np.sqrt(1 - _COMMON_SHARE) * directions[genes] @ weights[1:]
        moved = estimate[genes] + z / critical * np.where(z < 0, (estimate - low)[genes], (high - estimate)[genes])
        counted = precise[genes]
        medians = [_medians(moved[counted]), *([] if counted.all() else [_medians(moved)])]
        limits = np.exp(np.quantile(medians, [alpha, 1 - alpha], axis=1))
        median = np.median(doses[genes[counted], 0])
        return [median, min(*limits[0], median), max(*limits[1], median)]

    return np.array(list(map_tiles(work, sets, label="Gene sets"))).reshape(-1, 3)


def _medians(values: np.ndarray) -> np.ndarray:
    """Return each column's median. Sorting short rows is several times as fast as selecting in them."""
    ascending = np.sort(np.ascontiguousarray(values.T), axis=1)
    return (ascending[:, (len(values) - 1) // 2] + ascending[:, len(values) // 2]) / 2
