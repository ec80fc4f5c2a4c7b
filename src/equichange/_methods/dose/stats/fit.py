"""Fit every gene's curve, and trace the profile likelihood of its log EC50.

A grid over slope and EC50 finds the global optimum and the rough profile. Exact fits then replace the part of
the profile that matters.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...._numerics.parallel import kernel, map_tiles
from ...._numerics.vector_math import log
from .curve import FIRST_LOAD, LEVEL, SUM, WEIGHT, Bounds, Gene, gentlest, orient, parameters
from .lanes import AT, CURVATURE, LOG_SLOPE, MAX_LANES, RSS, working_space
from .profile import LOCAL_NODES, around, crossings, fit_at, interpolate, low_effect_limits, merge, optimum, polish
from .series import N_PARAMETERS, Series
from .summary import Summary, scan, scan_space, summarise, summary_tiles

# EC50s are sought up to this far, in natural logs, beyond the tested doses.
REACH = math.log(1e4)
_N_INSIDE, _N_OUTSIDE, _N_SLOPES = 65, 18, 22
# How uncertain the log slope is taken to be where the data say nothing about it.
_MAX_SLOPE_SD = 1.0
# Fits whose residual sums of squares differ by less than this factor are as good as each other.
_TIE = 1.001
# A curve that shows less than exp(−12) of its effect is a power law, wherever its EC50 lies.
_MAX_LOG_GROWTH = 12.0


@dataclass(frozen=True)
class Fits:
    """Least-squares curves, a row per gene. Log EC50s are on the scale of the dose levels."""

    b: np.ndarray
    c: np.ndarray
    d: np.ndarray
    se: np.ndarray
    rss: np.ndarray
    df: np.ndarray
    log_ec50: np.ndarray
    low: np.ndarray  # the profile-likelihood interval; infinite where the data set no bound
    high: np.ndarray
    low_10: np.ndarray  # the same for the log EC10 and the log EC20
    high_10: np.ndarray
    low_20: np.ndarray
    high_20: np.ndarray
    nodes: np.ndarray  # genes × ascending log EC50s
    deviance: np.ndarray  # at the nodes, scaled to follow χ²(1)
    slope_sd: np.ndarray  # at the nodes, the uncertainty of the log slope


def fit_curves(series: Series, *, alpha: float, exact_to: float = 0.0) -> Fits:
    """Fit genes that vary, have values at four doses, and leave a curve some residual degrees of freedom.

    The profile is exact well beyond the interval, or up to a deviance of `exact_to`. The rest is interpolated.
    """
    levels = series.design.doses.levels
    nodes, log_slopes = _grid(levels)
    shapes = _shapes(levels, nodes, log_slopes)
    grid = nodes, log_slopes, shapes, shapes**2
    df = np.arange(series.design.free_df).clip(1)
    cutoffs = 1 + special.stdtrit(df, alpha / 2) ** 2 / df
    n_nodes = len(nodes) + 2 * len(LOCAL_NODES) + 1
    assert n_nodes + 2 <= MAX_LANES
    table = np.empty((13, len(series)))
    profiles = np.empty((3, len(series), n_nodes), dtype=np.float32)

    def work(tile: slice) -> None:
        # Contiguous results for any tile, so that the kernel compiles once.
        out = np.empty_like(table[:, tile]), np.empty_like(profiles[:, tile])
        _fit_tile(levels, summarise(series[tile]), cutoffs, grid, exact_to, out)
        table[:, tile], profiles[:, tile] = out

    for _ in map_tiles(work, summary_tiles(series, n_nodes), label="Fitting curves"):
        pass
    return Fits(*table, *profiles)


def _grid(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log EC50s, dense where the doses are and ever wider outside them, and even log slopes."""
    tested = levels[np.isfinite(levels)]
    span = tested[-1]
    position = (tested / span + np.linspace(0, 1, len(tested))) / 2
    inside = np.interp(np.linspace(0, 1, _N_INSIDE), position, tested)
    first = min(span / _N_INSIDE, 0.2)
    outside = np.geomspace(3 * first, REACH + 2 * first, _N_OUTSIDE) - 2 * first
    # From a curve that is straight in log dose to one that steps between close doses.
    slopes = np.geomspace(min(0.3 / span, 0.1), max(200 / span, 20), _N_SLOPES)
    return np.concatenate([-outside[::-1], inside, span + outside]), np.log(slopes)


@kernel
def _shapes(levels: np.ndarray, nodes: np.ndarray, log_slopes: np.ndarray) -> np.ndarray:
    """Tabulate the sigmoid: doses × (slopes · nodes)."""
    shapes = np.zeros((len(levels), len(log_slopes) * len(nodes)))
    for i in range(len(log_slopes)):
        slope = math.exp(log_slopes[i])
        for j in range(len(nodes)):
            sign, shift = orient(levels[0], levels[-1], slope, nodes[j])
            for k in range(len(levels)):
                z = sign * slope * (levels[k] - nodes[j])
                if z + shift > -200:
                    shapes[k, i * len(nodes) + j] = 1 / (math.exp(-shift) + math.exp(-z - shift))
    return shapes


@kernel
def _fit_tile(
    levels: np.ndarray,
    summary: Summary,
    cutoffs: np.ndarray,
    grid: tuple[np.ndarray, ...],
    exact_to: float,
    out: tuple[np.ndarray, ...],
) -> None:
    nodes, log_slopes, shapes, squares = grid
    table, profiles = out
    slopes = log_slopes[0], log_slopes[-1]
    space, explained = scan_space(shapes.shape[1]), np.empty(shapes.shape[1])
    work = working_space(summary.loads.shape[1])
    for g in range(len(summary.total)):
        total, df, centre = summary.total[g], summary.df[g] - (N_PARAMETERS - 1), summary.mean[g]
        gene = _gather(levels, summary, g), total, df, work
        cutoff = cutoffs[int(df)]
        products, precision = scan(summary, g, shapes, squares, space)
        for i in range(len(explained)):
            explained[i] = products[i] ** 2 * precision[i]
        # With this factor, the log ratio of residual sums of squares follows χ²(1) also at small df.
        weight = df - 0.5

        profile = interpolate(explained, total, nodes, log_slopes)
        polish(gene, profile, max(math.exp(exact_to / weight), 1.2 * cutoff), slopes)
        best = optimum(gene, profile, slopes)
        least = best[RSS, 0]
        profile = merge(profile, best)
        low, high = crossings(gene, profile, least, cutoff, slopes)
        profile = merge(profile, around(gene, profile, best[AT, 0], (low, high), slopes))

        log_slope, log_ec50 = _least_extreme(gene, profile, best, min(_TIE, cutoff), slopes)
        low, high = min(low, log_ec50), max(high, log_ec50)
        b, c, d, se, rss = parameters(gene, log_slope, log_ec50)
        for i, value in enumerate((b, c + centre, d + centre, se, rss, df, log_ec50, low, high)):
            table[i, g] = value
        limits = low_effect_limits(gene, profile, least, cutoff, (low, high), slopes)
        table[9, g], table[10, g], table[11, g], table[12, g] = limits[0, 0], limits[0, 1], limits[1, 0], limits[1, 1]
        for j in range(profile.shape[1]):
            fit = max(profile[RSS, j], least)
            profiles[0, g, j] = profile[AT, j]
            profiles[1, g, j] = weight * max(log(fit / least), 0.0)
            profiles[2, g, j] = math.sqrt(fit / (weight * profile[CURVATURE, j] + fit / _MAX_SLOPE_SD**2))


@kernel
def _least_extreme(
    gene: Gene, profile: np.ndarray, best: np.ndarray, tie: float, slopes: Bounds
) -> tuple[float, float]:
    """Along a ridge of the likelihood, return the mildest log slope and log EC50 that fit as well."""
    log_ec50, least, log_slope = best[AT, 0], best[RSS, 0], best[LOG_SLOPE, 0]
    levels = gene[0][LEVEL]
    first, last = levels[0] if np.isfinite(levels[0]) else levels[1], levels[-1]
    if first < log_ec50 < last:
        return gentlest(gene, log_slope, log_ec50, tie * least, slopes, (first, last))
    side, edge = (1.0, last) if log_ec50 > first else (-1.0, first)
    if profile[RSS, -1 if side > 0 else 0] <= tie * least:  # the response has no plateau on this side
        fits_at_edge = fit_at(gene, profile, edge, slopes)[0] <= tie * least
        nearest = edge if fits_at_edge else crossings(gene, profile, least, tie, slopes)[int(side < 0)]
        log_ec50 = nearest if np.isfinite(nearest) else log_ec50
        log_slope = fit_at(gene, profile, log_ec50, slopes)[1]
    if side > 0 or np.isfinite(levels[0]):  # only dose 0 could pin down an asymptote that is far away
        log_ec50 = edge + side * min(side * (log_ec50 - edge), _MAX_LOG_GROWTH / math.exp(log_slope))
    return gentlest(gene, log_slope, log_ec50, tie * least, slopes, (log_ec50, log_ec50))


@kernel
def _gather(levels: np.ndarray, summary: Summary, g: int) -> np.ndarray:
    """Return a gene's rows, at the doses where it has values."""
    n_doses = 0
    for k in range(len(levels)):
        n_doses += summary.weights[g, k] > 0
    rows, used = np.empty((FIRST_LOAD + summary.loads.shape[1], n_doses)), 0
    for k in range(len(levels)):
        if summary.weights[g, k] > 0:
            rows[LEVEL, used], rows[WEIGHT, used], rows[SUM, used] = (
                levels[k],
                summary.weights[g, k],
                summary.sums[g, k],
            )
            for load in range(summary.loads.shape[1]):
                rows[FIRST_LOAD + load, used] = summary.loads[g, load, k]
            used += 1
    return rows
