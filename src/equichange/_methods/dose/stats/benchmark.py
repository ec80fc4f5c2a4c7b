"""Benchmark doses: where a gene's curve first leaves the control by so many standard deviations.

The limits are quantiles of the posterior over the curves of all families together. The estimate is that of a simple
curve near its median: the least AICc alone prefers lines, which overshoot a response that rises at once.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ...._numerics.model.linear import regress
from ...._numerics.parallel import kernel, map_tiles
from .curve import RSS_FLOOR
from .families import ShapeTable, tabulate
from .screen import Screen
from .series import Series
from .summary import Summary, scan, scan_space, summarise, summary_tiles

MODELS = ("linear", "exponential", "hill", "bell", "power")
_MODEL_OF_FORM = np.array([0, 1, 2, 3, 3, 4])
SHAPES = ("up", "down", "bell", "U")
# Above this ratio of its limits, a benchmark dose is too uncertain to use (National Toxicology Program 2018).
MAX_RATIO = 40
# No family is exactly right, and the table has steps: this share of the explained sum of squares counts as noise.
_ROUGHNESS = 5e-4
# What a unit of extremity costs, in noise variances. It only breaks ties.
_EXTREMITY_COST = 0.05
_N_CURVES = 200
# A curve whose log BMD is this far from the posterior median pays one unit of AICc.
_TOLERANCE = 0.2
# It pays no more than this, so that a curve which the data clearly prefer still wins.
_MAX_PENALTY = 4.0
# Closer than this, rounding would choose between two curves.
_AICC_TIE = 1e-6


class BmdStatus(IntEnum):
    """What the data say about a gene's benchmark dose, from most to least."""

    fitted = 0
    below_range = 1
    imprecise = 2
    weak = 3
    flat = 4
    not_tested = 5


@dataclass(frozen=True)
class Benchmarks:
    """A value per gene. Codes are −1 and numbers NaN where there is none."""

    status: np.ndarray
    model: np.ndarray  # codes of MODELS
    shape: np.ndarray  # codes of SHAPES
    columns: dict[str, np.ndarray]


def benchmark_doses(series: Series, tests: Screen, *, bmr: float, fdr: float, alpha: float) -> Benchmarks:
    """Fit the genes that respond at the `fdr`. Each limit has the one-sided level 1 − `alpha`."""
    responds = tests.varies & (tests.padj < fdr)
    doses = series.design.doses
    shapes = tabulate(tuple(doses.levels))
    found = np.full((7, len(series)), np.nan)
    found[:, responds] = _fit(series[responds], shapes.table, bmr, alpha)
    chosen, baseline, height, sd, *log_doses = found
    chosen = np.where(responds, chosen, 0).astype(int)
    bmd, bmdl, bmdu = np.where(np.isfinite(log_doses[0]), np.exp(log_doses), np.nan)

    conditions = {  # the first that holds
        BmdStatus.not_tested: np.isnan(tests.pval),
        BmdStatus.flat: ~responds,
        BmdStatus.weak: np.isnan(bmd),
        # However wide its limits, a gene that has surely responded by the lowest dose must not be overlooked.
        BmdStatus.imprecise: (bmdu > MAX_RATIO * bmdl) & (bmdu > 1),
        BmdStatus.below_range: bmd < 1,
    }
    form, (location, steepness, skew) = shapes.form[chosen], shapes.parameters[:, chosen]
    curve = {"form": form, "location": location + doses.origin, "steepness": steepness, "skew": skew}
    unit = np.exp(doses.origin)
    return Benchmarks(
        status=np.select(list(conditions.values()), list(conditions), BmdStatus.fitted),
        model=np.where(responds, _MODEL_OF_FORM[form], -1),
        shape=np.where(responds, 2 * shapes.table.turns[chosen] + (height < 0), -1),
        columns={"bmd": bmd * unit, "bmdl": bmdl * unit, "bmdu": bmdu * unit, "pval": tests.pval, "padj": tests.padj}
        | {"sd": sd, "baseline": baseline, "height": height}
        | {name: np.where(responds, column, np.nan) for name, column in curve.items()},
    )


def _fit(series: Series, table: ShapeTable, bmr: float, alpha: float) -> np.ndarray:
    design, found = series.design, np.empty((7, len(series)))

    def work(tile: slice) -> None:
        part = series[tile]
        scatter = regress(part.values, design.experiment.regression.contrasts(slice(0)), part.weights)
        # Precisions differ between doses, and the benchmark response is in the standard deviations of a control.
        controls = part.observed_weights()[:, design.dose == 0]
        unit_sd = np.sqrt(np.count_nonzero(controls, axis=1) / controls.sum(axis=1))
        noise = np.nan_to_num(scatter.variance), scatter.df, unit_sd
        out = np.empty((7, len(part)))
        _fit_tile(summarise(part), noise, design.is_replicated, table, bmr, alpha, out)
        found[:, tile] = out

    for _ in map_tiles(work, summary_tiles(series, 200), label="Fitting curves"):
        pass
    return found


@kernel
def _fit_tile(
    summary: Summary,
    noise: tuple[np.ndarray, ...],
    replicated: bool,
    table: ShapeTable,
    bmr: float,
    alpha: float,
    out: np.ndarray,
) -> None:
    """Write rows of the chosen shape, its baseline and height, the control's sd, and the log BMD, BMDL and BMDU."""
    scatter, scatter_df, unit_sd = noise
    n_shapes = len(table.prior)
    space, explained, posterior = scan_space(n_shapes), np.empty(n_shapes), np.empty(n_shapes)
    for g in range(len(scatter)):
        products, precision = fits = scan(summary, g, table.at_doses, table.squares, space)
        for j in range(n_shapes):
            explained[j] = products[j] ** 2 * precision[j]
        total, free = summary.total[g], summary.df[g]
        leaders = _best_of_families(explained, table, _EXTREMITY_COST * scatter[g] + 1e-9 * total)
        best, least, most = 0, np.inf, 0.0
        for j in leaders:
            most = max(most, explained[j])
            criterion = _aicc(explained[j], total, free, table.n_parameters[j])
            if criterion < least:
                best, least = j, criterion

        # The scatter within doses is the noise whatever the curve is. Without it, the curve's residuals serve.
        df = free - table.n_parameters[best] + 1
        variance, misfit = max(total - explained[best], RSS_FLOOR * total) / df, 0.0
        if replicated and scatter[g] > 0:
            variance, df = scatter[g], scatter_df[g]
            misfit = max(total - most - variance * free, 0.0)
        sd = math.sqrt(variance) * unit_sd[g]

        blur = variance + misfit + _ROUGHNESS * most
        curves = _plausible_curves(fits, explained, table.prior, most, blur, posterior)
        low, median, high = _quantiles(curves, table, bmr * sd, df, (alpha, 0.5, 1 - alpha))
        # A bell's BMD jumps between its two flanks, so the median says little about it.
        if not table.turns[best]:
            candidates = np.concatenate((leaders, curves[:, 0].astype(np.int64)))
            best = _nearest(candidates, fits, (total, free), table, bmr * sd, median)

        height, mean_shape = products[best] * precision[best], 0.0
        for k in range(len(table.at_doses)):
            mean_shape += summary.weights[g, k] * table.at_doses[k, best]
        out[0, g], out[1, g] = best, summary.mean[g] - height * mean_shape / summary.weights[g].sum()
        out[2, g], out[3, g] = height, sd
        estimate = _crossing(table.levels, table.reach[best], bmr * sd / abs(height))
        out[4, g], out[5, g], out[6, g] = estimate, min(estimate, low), max(estimate, high)


@kernel
def _best_of_families(explained: np.ndarray, table: ShapeTable, cost: float) -> np.ndarray:
    """Return each family's shape that explains the most, less a `cost` per unit of extremity."""
    leaders, extremity = np.zeros(len(table.starts) - 1, np.int64), table.extremity
    for family in range(len(leaders)):
        start, end = table.starts[family], table.starts[family + 1]
        gains, costs, best, top = explained[start:end], extremity[start:end], -start, -np.inf
        for j in range(len(gains)):
            if gains[j] > top and gains[j] - cost * costs[j] > top:
                best, top = j, gains[j] - cost * costs[j]
        leaders[family] = start + best
    return leaders


@kernel
def _nearest(
    candidates: np.ndarray,
    fits: tuple[np.ndarray, np.ndarray],
    gene: tuple[float, float],
    table: ShapeTable,
    response: float,
    median: float,
) -> int:
    """Return the shape with the least AICc, plus a penalty for the distance of its log BMD from the median."""
    total, free = gene
    # Every dose past the highest is as good as any other.
    beyond = table.levels[-1] + _TOLERANCE
    best, least = 0, np.inf
    for j in candidates:
        height = fits[0][j] * fits[1][j]
        criterion = _aicc(height * fits[0][j], total, free, table.n_parameters[j])
        if criterion < least:
            estimate = _crossing(table.levels, table.reach[j], response / abs(height))
            criterion += min(((min(estimate, beyond) - min(median, beyond)) / _TOLERANCE) ** 2, _MAX_PENALTY)
            if criterion < least - _AICC_TIE:
                best, least = j, criterion
    return best


@kernel
def _aicc(explained: float, total: float, free: float, n_parameters: int) -> float:
    """Return a curve's AICc, up to a constant; inf if it has too many parameters."""
    n, k = free + 1, n_parameters + 1
    if not 0 < n_parameters < n:
        return np.inf
    # With few samples the correction has a pole, and a curve that fits far better must still be able to win.
    return n * math.log(max(total - explained, RSS_FLOOR * total)) + 2 * k + 2 * k * (k + 1) / max(n - k - 1, k / 2)


@kernel
def _plausible_curves(
    fits: tuple[np.ndarray, np.ndarray],
    explained: np.ndarray,
    prior: np.ndarray,
    most: float,
    variance: float,
    posterior: np.ndarray,
) -> np.ndarray:
    """Pick shapes at even steps of their posterior. Return rows of shape, share, height and the height's variance."""
    total, rate = 0.0, 1 / (32 * variance)
    for j in range(len(prior)):
        # Close to exp(−excess / (2·variance)), with the heavier tail of an estimated variance, and far quicker.
        posterior[j] = prior[j] / (1 + max(most - explained[j], 0.0) * rate) ** 16
        total += posterior[j]
    curves, n_curves = np.empty((_N_CURVES, 4)), 0
    step, passed = total / _N_CURVES, total / _N_CURVES / 2
    for j in range(len(prior)):
        passed += posterior[j]
        if passed >= step and n_curves < _N_CURVES:
            n_steps = math.floor(passed / step)
            passed -= n_steps * step
            curves[n_curves, 0], curves[n_curves, 1] = j, n_steps / _N_CURVES
            curves[n_curves, 2], curves[n_curves, 3] = abs(fits[0][j]) * fits[1][j], variance * fits[1][j]
            n_curves += 1
    return curves[:n_curves]


@kernel
def _share_past(curves: np.ndarray, reach: np.ndarray, node: int, response: float, df: float) -> float:
    """Return the probability that the curve has reached the response, which is uncertain too, by a dose."""
    share = 0.0
    for i in range(len(curves)):
        size = reach[int(curves[i, 0]), node]
        z = (curves[i, 2] * size - response) / (size * math.sqrt(curves[i, 3] + curves[i, 2] ** 2 / (2 * df)) + 1e-100)
        if z > -4:
            share += curves[i, 1] * (math.erfc(-z / math.sqrt(2)) / 2 if z < 4 else 1.0)
    return share


@kernel
def _quantiles(
    curves: np.ndarray, table: ShapeTable, response: float, df: float, probabilities: tuple[float, ...]
) -> np.ndarray:
    """Return quantiles of the log BMD; inf for one that lies beyond the doses."""
    levels = table.levels
    # The searches begin alike, and so share their first steps.
    shares, found = np.full(len(levels), np.nan), np.empty(len(probabilities))
    for i, probability in enumerate(probabilities):
        left, right = -1, len(levels)
        while right - left > 1:
            middle = (left + right) // 2
            if np.isnan(shares[middle]):
                shares[middle] = _share_past(curves, table.reach, middle, response, df)
            left, right = (middle, right) if shares[middle] < probability else (left, middle)
        if left < 0 or right == len(levels):
            found[i] = levels[0] if left < 0 else np.inf
        else:
            along = (probability - shares[left]) / (shares[right] - shares[left])
            found[i] = levels[left] + along * (levels[right] - levels[left])
    return found


@kernel
def _crossing(levels: np.ndarray, reach: np.ndarray, target: float) -> float:
    """Find the log dose at which a shape reaches the target; inf if it never does."""
    for i in range(len(levels)):
        if reach[i] >= target:
            if i == 0:
                return levels[0]
            share = math.log(target / reach[i - 1]) / math.log(reach[i] / reach[i - 1])
            return levels[i - 1] + share * (levels[i] - levels[i - 1])
    return np.inf
