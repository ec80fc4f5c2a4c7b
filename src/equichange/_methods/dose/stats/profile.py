"""One gene's profile: the best fit at each of many log EC50s.

A profile is an array with a column per log EC50, ascending, and the rows `AT`, `RSS`, `LOG_SLOPE` and `CURVATURE`.
"""

import math

import numpy as np

from ...._numerics.parallel import kernel
from ...._numerics.vector_math import exp
from .curve import TIE, Bounds, Gene, refine
from .lanes import AT, CURVATURE, LOG_SLOPE, RSS, fit_slopes, slope_limits

# Extra nodes on each side of the optimum, as multiples of the distance to the interval's end.
LOCAL_NODES = np.array([0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 1.9, 2.5])
# How far the log EC10 and the log EC20 lie below the log EC50, at a slope of 1.
LOG_ODDS = np.log(np.array([9.0, 4.0]))
# A search for a crossing holds its inner and its outer end, by how much each misses, and which moved last, from 1.
_MISS, _MOVED = 2, 4


@kernel
def interpolate(explained: np.ndarray, total: float, nodes: np.ndarray, log_slopes: np.ndarray) -> np.ndarray:
    """Make a rough profile from the sums of squares that a grid explains, with a parabola between slopes."""
    n, step = len(nodes), log_slopes[1] - log_slopes[0]
    tie = TIE * total
    top, best = np.zeros(n), np.zeros(n)
    for i in range(len(log_slopes)):
        row = explained[i * n : (i + 1) * n]
        for j in range(n):
            # Arithmetic, as a condition would compile to masked stores, at which some processors are slow.
            new, old, so_far = row[j], top[j], best[j]
            better = 1.0 if new > old + tie else 0.0
            best[j] = so_far + better * (i - so_far)
            top[j] = max(old, better * new)
    profile = np.empty((4, n))
    for j in range(n):
        i, offset, tilt, bend = int(best[j]), 0.0, 0.0, 0.0
        if 0 < i < len(log_slopes) - 1:
            before, after = explained[(i - 1) * n + j], explained[(i + 1) * n + j]
            tilt, bend = after - before, max(2 * top[j] - after - before, 0.0)
            offset = min(max(tilt / (2 * bend), -0.5), 0.5) if bend > tie else 0.0
        profile[AT, j] = nodes[j]
        _put(
            profile,
            j,
            (total - top[j] - tilt * offset / 4, log_slopes[i] + offset * step, bend / 2 / step**2),
        )
    return profile


@kernel
def _put(profile: np.ndarray, j: int, fit: tuple[float, float, float]) -> None:
    profile[RSS, j], profile[LOG_SLOPE, j], profile[CURVATURE, j] = fit


@kernel
def _lowest(values: np.ndarray) -> int:
    # Compiles in a fraction of the time that `argmin` takes.
    best = 0
    for j in range(len(values)):
        if values[j] < values[best] * (1 - TIE):
            best = j
    return best


@kernel
def polish(gene: Gene, profile: np.ndarray, ratio: float, slopes: Bounds) -> None:
    """Make the profile exact wherever it may be within `ratio` of its minimum."""
    best = _lowest(profile[RSS])
    least = _node(gene, profile[AT, best], profile[LOG_SLOPE, best], slopes)[RSS, 0]
    # The second term allows for the parabola's error.
    fit_slopes(gene, profile, ratio * least + 2e-3 * gene[1], slopes)


@kernel
def _node(gene: Gene, log_ec50: float, log_slope: float, slopes: Bounds) -> np.ndarray:
    """Fit the slope from a nearby start, and return a profile of one node."""
    node = np.zeros((4, 1))
    node[AT, 0], node[LOG_SLOPE, 0] = log_ec50, log_slope
    fit_slopes(gene, node, np.inf, slopes)
    return node


@kernel
def optimum(gene: Gene, profile: np.ndarray, slopes: Bounds) -> np.ndarray:
    """Refine the three deepest valleys, and return the best as a profile of one node."""
    rss, last = profile[RSS], profile.shape[1] - 1
    depth = np.empty(last + 1)
    for j in range(last + 1):
        valley = (j == 0 or rss[j] < rss[j - 1] * (1 - TIE)) and (j == last or rss[j] * (1 - TIE) <= rss[j + 1])
        depth[j] = rss[j] if valley else np.inf
    best = np.inf, 0.0, 0.0
    for _ in range(3):
        j = _lowest(depth)
        if not depth[j] < 1.2 * best[0] + 0.01 * gene[1]:
            break
        depth[j] = np.inf
        found = refine(gene, profile[LOG_SLOPE, j], profile[AT, j], slopes, (profile[AT, 0], profile[AT, last]))
        if found[0] < best[0] * (1 - TIE):
            best = found
    return _node(gene, best[2], best[1], slopes)


@kernel
def _fit_between(gene: Gene, profile: np.ndarray, nodes: np.ndarray, slopes: Bounds) -> None:
    """Fit the slopes at the ascending log EC50s of some nodes, starting from those of their neighbours."""
    n, j = nodes.shape[1], 1
    # Neighbours may lie in different valleys. Then the second gives a start of its own.
    starts = np.zeros((4, 2 * n))
    for i in range(n):
        at = starts[AT, i] = starts[AT, n + i] = nodes[AT, i]
        while j < profile.shape[1] - 1 and profile[AT, j] < at:
            j += 1
        left, right = profile[LOG_SLOPE, j - 1], profile[LOG_SLOPE, j]
        if abs(right - left) > 0.5:
            starts[LOG_SLOPE, i], starts[LOG_SLOPE, n + i] = left, right
        else:
            share = (at - profile[AT, j - 1]) / max(profile[AT, j] - profile[AT, j - 1], 1e-12)
            starts[LOG_SLOPE, i], starts[RSS, n + i] = left + share * (right - left), np.inf
    fit_slopes(gene, starts, 0.0, slopes)
    for i in range(n):
        best = n + i if starts[RSS, n + i] < starts[RSS, i] * (1 - TIE) else i
        _put(nodes, i, (starts[RSS, best], starts[LOG_SLOPE, best], starts[CURVATURE, best]))


@kernel
def fit_at(gene: Gene, profile: np.ndarray, log_ec50: float, slopes: Bounds) -> tuple[float, float]:
    """Return the least RSS at one log EC50, and its log slope."""
    node = np.empty((4, 1))
    node[AT, 0] = log_ec50
    _fit_between(gene, profile, node, slopes)
    return node[RSS, 0], node[LOG_SLOPE, 0]


@kernel
def crossings(gene: Gene, profile: np.ndarray, least: float, ratio: float, slopes: Bounds) -> Bounds:
    """Find the outermost log EC50 on each side whose RSS is `ratio` times the least, or ±inf."""
    # False position (Illinois) on the root of the excess RSS, which is nearly linear. The sides advance together.
    target, n_nodes = math.sqrt((ratio - 1) * least), profile.shape[1]
    guesses, searches = np.empty((4, 2)), np.zeros((2, 5))
    is_open, is_bounded = np.empty(2, np.bool_), np.empty(2, np.bool_)
    for side in range(2):
        j = edge = side * (n_nodes - 1)
        outwards = 2 * side - 1
        while profile[RSS, j] > ratio * least:
            j -= outwards
        guesses[AT, side] = profile[AT, j]
        is_open[side] = is_bounded[side] = j != edge
        for end in range(2 * is_bounded[side]):
            searches[side, end] = profile[AT, j + end * outwards]
            searches[side, _MISS + end] = math.sqrt(max(profile[RSS, j + end * outwards] - least, 0.0)) - target
    for _ in range(20):
        if not (is_open[0] or is_open[1]):
            break
        for side in range(2):
            if is_open[side]:
                inner, outer = searches[side, 0], searches[side, 1]
                below, above = searches[side, _MISS], searches[side, _MISS + 1]
                guesses[AT, side] = inner + (outer - inner) * below / min(below - above, -1e-300)
        _fit_between(gene, profile, guesses, slopes)
        for side in range(2):
            miss = math.sqrt(max(guesses[RSS, side] - least, 0.0)) - target
            is_open[side] &= not abs(miss) < 1e-3 * target
            end = 0 if miss < 0 else 1
            if searches[side, _MOVED] == end + 1:
                searches[side, _MISS + 1 - end] /= 2
            searches[side, end], searches[side, _MISS + end], searches[side, _MOVED] = guesses[AT, side], miss, end + 1
    return guesses[AT, 0] if is_bounded[0] else -np.inf, guesses[AT, 1] if is_bounded[1] else np.inf


@kernel
def around(gene: Gene, profile: np.ndarray, centre: float, interval: Bounds, slopes: Bounds) -> np.ndarray:
    """Profile the surroundings of the optimum, which may be narrower than a step of the grid."""
    n = len(LOCAL_NODES)
    local = np.empty((4, 2 * n))
    first, last = profile[AT, 0], profile[AT, -1]
    for i in range(n):
        local[AT, n - 1 - i] = max(centre - LOCAL_NODES[i] * (centre - max(interval[0], first)), first)
        local[AT, n + i] = min(centre + LOCAL_NODES[i] * (min(interval[1], last) - centre), last)
    _fit_between(gene, profile, local, slopes)
    return local


@kernel
def merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge two profiles."""
    merged = np.empty((4, first.shape[1] + second.shape[1]))
    i = 0
    for k in range(merged.shape[1]):
        j = k - i
        from_first = j == second.shape[1] or (i < first.shape[1] and first[AT, i] <= second[AT, j])
        if from_first:
            for row in range(4):
                merged[row, k] = first[row, i]
            i += 1
        else:
            for row in range(4):
                merged[row, k] = second[row, j]
    return merged


@kernel
def low_effect_limits(
    gene: Gene, profile: np.ndarray, least: float, ratio: float, interval: Bounds, slopes: Bounds
) -> np.ndarray:
    """Return the extreme log EC10 and log EC20 of the curves with at most `ratio` times the least RSS.

    At each log EC50, those of the gentlest and of the steepest such curve are the candidates.
    """
    limits = np.empty((2, 2))
    limits[:, 0], limits[:, 1] = (
        np.inf if interval[0] > -np.inf else -np.inf,
        -np.inf if interval[1] < np.inf else np.inf,
    )
    # Near its ends the region is round, and its extremes fall between the profile's nodes.
    first, last = max(interval[0], profile[AT, 0]), min(interval[1], profile[AT, -1])
    ends = np.empty((4, 2))
    ends[AT, 0], ends[AT, 1] = first + 0.03 * (last - first), last - 0.03 * (last - first)
    _fit_between(gene, profile, ends, slopes)
    profile = merge(profile, ends)
    n_nodes, previous = 0, -np.inf
    for j in range(profile.shape[1]):
        at = profile[AT, j]
        if profile[RSS, j] > (ratio + 0.01 * (ratio - 1)) * least or at - previous < 0.02 * min(last - first, 4):
            continue
        for row in range(4):
            profile[row, n_nodes] = profile[row, j]
        n_nodes, previous = n_nodes + 1, at
    for side in range(2):
        if np.isinf(interval[side]):
            continue
        log_slopes = slope_limits(gene, profile[:, :n_nodes], ratio * least, 2.0 * side - 1, slopes[side])
        for j in range(n_nodes):
            width = exp(-log_slopes[j])
            for i in range(2):
                dose = profile[AT, j] - LOG_ODDS[i] * width
                limits[i, side] = max(limits[i, side], dose) if side else min(limits[i, side], dose)
    return limits
