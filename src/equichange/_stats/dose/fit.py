"""Fit every gene's curve, and trace the profile likelihood of its log EC50.

A grid over slope and EC50 finds the global optimum and the rough profile. Exact fits then replace the part of
the profile that matters.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..parallel import kernel, map_tiles, tiles
from .curve import Bounds, Gene, gentlest, orient, parameters
from .profile import (
    AT,
    CURVATURE,
    LOCAL_NODES,
    LOG_SLOPE,
    RSS,
    around,
    crossing,
    fit_at,
    interpolate,
    merge,
    optimum,
    polish,
)
from .summary import N_PARAMETERS, Summary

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
    log_ec50: np.ndarray
    low: np.ndarray  # the profile-likelihood interval; infinite where the data set no bound
    high: np.ndarray
    nodes: np.ndarray  # genes × ascending log EC50s
    deviance: np.ndarray  # at the nodes, scaled to follow χ²(1)
    slope_sd: np.ndarray  # at the nodes, the uncertainty of the log slope


def fit_curves(
    levels: np.ndarray, summary: Summary, *, alpha: float, n_jobs: int | None, exact_to: float = 14.0
) -> Fits:
    """Fit genes that vary and have at least five values at four doses.

    The profile is exact up to a deviance of `exact_to`, and interpolated from the grid beyond it.
    """
    nodes, log_slopes = _grid(levels)
    shapes = _shapes(levels, nodes, log_slopes)
    df = summary.n_values - N_PARAMETERS
    distinct, index = np.unique(df, return_inverse=True)
    cutoffs = (1 + special.stdtrit(distinct, alpha / 2) ** 2 / distinct)[index]
    n_genes, n_nodes = len(df), len(nodes) + 2 * len(LOCAL_NODES) + 1
    table = np.empty((8, n_genes))
    profiles = np.empty((3, n_genes, n_nodes), dtype=np.float32)

    def work(tile: slice) -> None:
        part = summary[tile]
        data = part.counts, part.means, part.within + part.between, cutoffs[tile]
        # Contiguous results for any tile, so that the kernel compiles once.
        out = np.empty_like(table[:, tile]), np.empty_like(profiles[:, tile])
        _fit_tile(levels, data, nodes, log_slopes, shapes, exact_to, out)
        table[:, tile], profiles[:, tile] = out

    for _ in map_tiles(work, tiles(n_genes, n_nodes + len(levels)), n_jobs=n_jobs, label="Fitting curves"):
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
            sign, shift = orient(levels, slope, nodes[j])
            for k in range(len(levels)):
                z = sign * slope * (levels[k] - nodes[j])
                if z + shift > -200:
                    shapes[k, i * len(nodes) + j] = 1 / (math.exp(-shift) + math.exp(-z - shift))
    return shapes


@kernel
def _fit_tile(
    levels: np.ndarray,
    data: tuple[np.ndarray, ...],
    nodes: np.ndarray,
    log_slopes: np.ndarray,
    shapes: np.ndarray,
    exact_to: float,
    out: tuple[np.ndarray, ...],
) -> None:
    counts, means, totals, cutoffs = data
    table, profiles = out
    slopes = log_slopes[0], log_slopes[-1]
    precision, explained = np.empty(shapes.shape[1]), np.empty(shapes.shape[1])
    known_counts = np.zeros(len(levels))
    for g in range(len(counts)):
        gene, centre, n = _gather(levels, counts[g], means[g], totals[g])
        _update_precision(shapes, counts[g], known_counts, precision)
        _explain(shapes, counts[g], means[g], centre, precision, explained)
        # With this factor, the log ratio of residual sums of squares follows χ²(1) also at small df.
        weight = n - N_PARAMETERS - 0.5

        profile = interpolate(explained, totals[g], nodes, log_slopes)
        polish(gene, profile, max(math.exp(exact_to / weight), 1.2 * cutoffs[g]), slopes)
        best = optimum(gene, profile, slopes)
        least = best[RSS, 0]
        profile = merge(profile, best)
        low = crossing(gene, profile, least, cutoffs[g], -1.0, slopes)
        high = crossing(gene, profile, least, cutoffs[g], 1.0, slopes)
        profile = merge(profile, around(gene, profile, best[AT, 0], (low, high), slopes))

        log_slope, log_ec50 = _least_extreme(gene, profile, best, min(_TIE, cutoffs[g]), slopes)
        low, high = min(low, log_ec50), max(high, log_ec50)
        b, c, d, se, rss = parameters(gene, log_slope, log_ec50)
        for i, value in enumerate((b, c + centre, d + centre, se, rss, log_ec50, low, high)):
            table[i, g] = value
        for j in range(profile.shape[1]):
            fit = max(profile[RSS, j], least)
            profiles[0, g, j] = profile[AT, j]
            profiles[1, g, j] = weight * max(math.log(fit / least), 0.0)
            profiles[2, g, j] = 1 / math.sqrt(weight * profile[CURVATURE, j] / fit + _MAX_SLOPE_SD**-2)


@kernel
def _least_extreme(
    gene: Gene, profile: np.ndarray, best: np.ndarray, tie: float, slopes: Bounds
) -> tuple[float, float]:
    """Along a ridge of the likelihood, return the mildest log slope and log EC50 that fit as well."""
    log_ec50, least, log_slope = best[AT, 0], best[RSS, 0], best[LOG_SLOPE, 0]
    levels = gene[0]
    first, last = levels[0] if np.isfinite(levels[0]) else levels[1], levels[-1]
    if first < log_ec50 < last:
        return gentlest(gene, log_slope, log_ec50, tie * least, slopes, (first, last))
    side, edge = (1.0, last) if log_ec50 > first else (-1.0, first)
    if profile[RSS, -1 if side > 0 else 0] <= tie * least:  # the response has no plateau on this side
        fits_at_edge = fit_at(gene, profile, edge, slopes)[0] <= tie * least
        nearest = edge if fits_at_edge else crossing(gene, profile, least, tie, -side, slopes)
        log_ec50 = nearest if np.isfinite(nearest) else log_ec50
        log_slope = fit_at(gene, profile, log_ec50, slopes)[1]
    if side > 0 or np.isfinite(levels[0]):  # only dose 0 could pin down an asymptote that is far away
        log_ec50 = edge + side * min(side * (log_ec50 - edge), _MAX_LOG_GROWTH / math.exp(log_slope))
    return gentlest(gene, log_slope, log_ec50, tie * least, slopes, (log_ec50, log_ec50))


@kernel
def _gather(levels: np.ndarray, counts: np.ndarray, means: np.ndarray, total: float) -> tuple[Gene, float, float]:
    """Return a gene at the doses where it has values, its overall mean and its number of values."""
    n, centre = 0.0, 0.0
    for k in range(len(levels)):
        n, centre = n + counts[k], centre + counts[k] * means[k]
    rows, used = np.empty((3, len(levels))), 0
    for k in range(len(levels)):
        if counts[k] > 0:
            rows[0, used], rows[1, used], rows[2, used] = levels[k], counts[k], means[k] - centre / n
            used += 1
    return (rows[0, :used], rows[1, :used], rows[2, :used], total), centre / n, n


@kernel
def _update_precision(shapes: np.ndarray, counts: np.ndarray, known: np.ndarray, precision: np.ndarray) -> None:
    """Write 1 / each centred shape's sum of squares, unless the previous gene had the same counts."""
    n, same = 0.0, True
    for k in range(len(counts)):
        n, same, known[k] = n + counts[k], same and known[k] == counts[k], counts[k]
    if same:
        return
    sums, squares = np.zeros(len(precision)), np.zeros(len(precision))
    for k in range(len(counts)):
        for i in range(len(precision)):
            sums[i] += counts[k] * shapes[k, i]
            squares[i] += counts[k] * shapes[k, i] ** 2
    for i in range(len(precision)):
        centred = squares[i] - sums[i] ** 2 / n
        precision[i] = 1 / centred if centred > 1e-9 * squares[i] else 0.0  # constant at the doses present


@kernel
def _explain(
    shapes: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    centre: float,
    precision: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the sum of squares that each shape explains."""
    sums = np.empty(len(counts))
    for k in range(len(counts)):
        sums[k] = counts[k] * (means[k] - centre)
    np.dot(sums, shapes, out)
    for i in range(len(out)):
        out[i] *= out[i] * precision[i]
