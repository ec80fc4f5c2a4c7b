"""One gene's profile: the best fit at each of many log EC50s.

A profile is an array with a column per log EC50, ascending, and the rows named below.
"""

import math

import numpy as np

from ...._numerics.parallel import kernel
from .curve import TIE, Bounds, Gene, best_slope, evaluate, refine

AT, RSS, LOG_SLOPE, CURVATURE = range(4)
# Extra nodes on each side of the optimum, as multiples of the distance to the interval's end.
LOCAL_NODES = np.array([0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 1.9, 2.5])
# How far the log EC10 and the log EC20 lie below the log EC50, at a slope of 1.
LOG_ODDS = np.log(np.array([9.0, 4.0]))


@kernel
def interpolate(explained: np.ndarray, total: float, nodes: np.ndarray, log_slopes: np.ndarray) -> np.ndarray:
    """Make a rough profile from the sums of squares that a grid explains, with a parabola between slopes."""
    n, step = len(nodes), log_slopes[1] - log_slopes[0]
    tie = TIE * total
    top, best = np.zeros(n), np.zeros(n, dtype=np.int64)
    for i in range(len(log_slopes)):
        row = explained[i * n : (i + 1) * n]
        for j in range(n):
            better = row[j] > top[j] + tie
            best[j] = i if better else best[j]
            top[j] = row[j] if better else top[j]
    profile = np.empty((4, n))
    for j in range(n):
        i, offset, tilt, bend = best[j], 0.0, 0.0, 0.0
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
    # The second term allows for the parabola's error.
    limit = ratio * best_slope(gene, profile[LOG_SLOPE, best], profile[AT, best], slopes)[0] + 2e-3 * gene[1]
    for j in range(profile.shape[1]):
        if profile[RSS, j] <= limit:
            _put(profile, j, best_slope(gene, profile[LOG_SLOPE, j], profile[AT, j], slopes))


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
    node = np.empty((4, 1))
    node[AT, 0] = best[2]
    _put(node, 0, best_slope(gene, best[1], best[2], slopes))
    return node


@kernel
def fit_at(gene: Gene, profile: np.ndarray, log_ec50: float, slopes: Bounds) -> tuple[float, float, float]:
    """Fit the slope at one log EC50, starting from those of its neighbours."""
    j = 1
    while j < profile.shape[1] - 1 and profile[AT, j] < log_ec50:
        j += 1
    left, right = profile[LOG_SLOPE, j - 1], profile[LOG_SLOPE, j]
    if abs(right - left) > 0.5:  # the neighbours may lie in different valleys
        one, other = best_slope(gene, left, log_ec50, slopes), best_slope(gene, right, log_ec50, slopes)
        return other if other[0] < one[0] * (1 - TIE) else one
    share = (log_ec50 - profile[AT, j - 1]) / max(profile[AT, j] - profile[AT, j - 1], 1e-12)
    return best_slope(gene, left + share * (right - left), log_ec50, slopes)


@kernel
def crossing(gene: Gene, profile: np.ndarray, least: float, ratio: float, side: float, slopes: Bounds) -> float:
    """Find the outermost log EC50 on one side (±1) whose RSS is `ratio` times the least, or ±inf."""
    j = edge = profile.shape[1] - 1 if side > 0 else 0
    while profile[RSS, j] > ratio * least:
        j -= int(side)
    if j == edge:
        return side * np.inf
    # False position (Illinois) on the root of the excess RSS, which is nearly linear.
    target = math.sqrt((ratio - 1) * least)
    inner, below = profile[AT, j], math.sqrt(max(profile[RSS, j] - least, 0.0)) - target
    outer, above = profile[AT, j + int(side)], math.sqrt(profile[RSS, j + int(side)] - least) - target
    guess, moved = inner, 0
    for _ in range(20):
        guess = inner + (outer - inner) * below / min(below - above, -1e-300)
        miss = math.sqrt(max(fit_at(gene, profile, guess, slopes)[0] - least, 0.0)) - target
        if abs(miss) < 1e-3 * target:
            break
        if miss < 0:
            inner, below, above, moved = guess, miss, above / 2 if moved < 0 else above, -1
        else:
            outer, above, below, moved = guess, miss, below / 2 if moved > 0 else below, 1
    return guess


@kernel
def around(gene: Gene, profile: np.ndarray, centre: float, interval: Bounds, slopes: Bounds) -> np.ndarray:
    """Profile the surroundings of the optimum, which may be narrower than a step of the grid."""
    n = len(LOCAL_NODES)
    local = np.empty((4, 2 * n))
    first, last = profile[AT, 0], profile[AT, -1]
    for i in range(n):
        local[AT, n - 1 - i] = max(centre - LOCAL_NODES[i] * (centre - max(interval[0], first)), first)
        local[AT, n + i] = min(centre + LOCAL_NODES[i] * (min(interval[1], last) - centre), last)
    for i in range(2 * n):
        _put(local, i, fit_at(gene, profile, local[AT, i], slopes))
    return local


@kernel
def merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge two profiles."""
    merged = np.empty((4, first.shape[1] + second.shape[1]))
    i = 0
    for k in range(merged.shape[1]):
        j = k - i
        from_first = j == second.shape[1] or (i < first.shape[1] and first[AT, i] <= second[AT, j])
        for row in range(4):
            merged[row, k] = first[row, i] if from_first else second[row, j]
        i += from_first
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
    for i in range(2):
        _put(ends, i, fit_at(gene, profile, ends[AT, i], slopes))
    profile = merge(profile, ends)
    previous = -np.inf
    for j in range(profile.shape[1]):
        at = profile[AT, j]
        if profile[RSS, j] > (ratio + 0.01 * (ratio - 1)) * least or at - previous < 0.02 * min(last - first, 4):
            continue
        previous = at
        for side in range(2):
            if np.isinf(interval[side]):
                continue
            log_slope = _slope_limit(gene, profile[:, j], ratio * least, 2.0 * side - 1, slopes[side])
            for i in range(2):
                dose = at - LOG_ODDS[i] / math.exp(log_slope)
                limits[i, side] = max(limits[i, side], dose) if side else min(limits[i, side], dose)
    return limits


@kernel
def _slope_limit(gene: Gene, node: np.ndarray, max_rss: float, side: float, bound: float) -> float:
    """Move the log slope to one side (±1) until the RSS is `max_rss`, or up to the bound."""
    start, room = node[LOG_SLOPE], max(side * (bound - node[LOG_SLOPE]), 0.0)
    target = math.sqrt(max(max_rss - node[RSS], 0.0))
    if target == 0:
        return start
    inner, outer, step = 0.0, np.inf, min(target / math.sqrt(node[CURVATURE] + 1e-300), 1.0, room)
    for _ in range(12):
        # The root of the excess RSS is nearly proportional to the step.
        reached = math.sqrt(max(evaluate(gene, start + side * step, node[AT])[0] - node[RSS], 0.0))
        if abs(reached - target) < 0.02 * target or (reached < target and step >= room):
            break
        inner, outer = (step, outer) if reached < target else (inner, step)
        step = min(step * target / max(reached, target / 4) * (1.0 if outer < np.inf or step < 0.5 else 1.5), room)
        if not inner < step < outer:
            step = (inner + outer) / 2
    return start + side * step
