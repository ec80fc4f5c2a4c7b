"""Search the slope of one gene at many log EC50s at once, each in a lane of the processor's vectors.

`nodes` have a column per log EC50, and the rows of a profile. The working space is flat, with its rows a fixed
distance apart: only then does the compiler see that they cannot overlap, and vectorise.
"""

import math

import numpy as np

from ...._numerics.parallel import inlined, kernel
from ...._numerics.vector_math import exp
from .curve import FIRST_LOAD, LEAST_INFORMATION, LEVEL, NEGLIGIBLE_LOG, RSS_FLOOR, SUM, WEIGHT, Bounds, Gene, orient

AT, RSS, LOG_SLOPE, CURVATURE = range(4)
# No profile has more nodes.
MAX_LANES, _VECTOR = 132, 4
# Where the rows start: the trials, what `_evaluate` finds for them, and a search's state for each node.
_AT, _TRIAL, _NODE, _RSS, _GRADIENT, _CURVATURE, _PULL, _STEP, _INNER, _OUTER = range(0, 10 * MAX_LANES, MAX_LANES)
# The terms of `_evaluate`, named as in `curve.evaluate`. Last come two sums for each load, which are 0 between calls.
_RATE, _SHIFT, _SCALE, _S, _P = range(10 * MAX_LANES, 15 * MAX_LANES, MAX_LANES)
_S1, _P1, _SS, _SP, _PP, _YS, _YP, _LOADS = range(15 * MAX_LANES, 23 * MAX_LANES, MAX_LANES)


@inlined
def working_space(n_loads: int) -> np.ndarray:
    """Return what a gene needs for these searches."""
    return np.zeros(_LOADS + 2 * MAX_LANES * n_loads)


@kernel
def _evaluate(gene: Gene, n_trials: np.intp) -> None:
    """Find the RSS of each trial, and its Gauss-Newton system in the log slope.

    For a plain `int` that starts as 0, numba would compile this twice.
    """
    rows, total, _, work = gene
    n_lanes, n_doses, n = (n_trials + _VECTOR - 1) // _VECTOR * _VECTOR, rows.shape[1], 0.0
    first, last, n_loads = rows[LEVEL, 0], rows[LEVEL, -1], len(rows) - FIRST_LOAD
    for i in range(n_lanes):
        slope = exp(work[_TRIAL + i])
        sign, shift = orient(first, last, slope, work[_AT + i])
        work[_RATE + i], work[_SHIFT + i], work[_SCALE + i] = sign * slope, shift, exp(-shift)
        work[_S1 + i] = work[_P1 + i] = work[_SS + i] = work[_SP + i] = work[_PP + i] = 0.0
        work[_YS + i] = work[_YP + i] = 0.0
    for k in range(n_doses):
        level, w, wy = rows[LEVEL, k], rows[WEIGHT, k], rows[SUM, k]
        n += w
        if level == -np.inf:  # Every shape is 0 at dose 0.
            continue
        for i in range(n_lanes):
            z = work[_RATE + i] * (level - work[_AT + i])
            work[_S + i], work[_P + i] = exp(min(-z - work[_SHIFT + i], -NEGLIGIBLE_LOG)), z
        for i in range(n_lanes):
            tail, z = work[_S + i], work[_P + i]
            s = 1 / (work[_SCALE + i] + tail)
            p = s * s * tail * z
            work[_S + i], work[_P + i] = s, p
            work[_S1 + i] += w * s
            work[_P1 + i] += w * p
            work[_SS + i] += w * s * s
            work[_SP + i] += w * s * p
            work[_PP + i] += w * p * p
            work[_YS + i] += wy * s
            work[_YP + i] += wy * p
        for load in range(n_loads):
            along, share = _LOADS + 2 * MAX_LANES * load, rows[FIRST_LOAD + load, k]
            for i in range(n_lanes):
                work[along + i] += share * work[_S + i]
                work[along + MAX_LANES + i] += share * work[_P + i]
    for load in range(n_loads):
        along = _LOADS + 2 * MAX_LANES * load
        for i in range(n_lanes):
            s, p = work[along + i], work[along + MAX_LANES + i]
            work[along + i] = work[along + MAX_LANES + i] = 0.0
            work[_SS + i] -= s * s
            work[_SP + i] -= s * p
            work[_PP + i] -= p * p
    for i in range(n_lanes):
        s1, p1, ys = work[_S1 + i], work[_P1 + i], work[_YS + i]
        ss, sp, pp = work[_SS + i] - s1 * s1 / n, work[_SP + i] - s1 * p1 / n, work[_PP + i] - p1 * p1 / n
        inverse = 1 / ss if ss > LEAST_INFORMATION * s1 * s1 / n else 0.0
        height = ys * inverse
        work[_RSS + i] = max(total - height * ys, RSS_FLOOR * total)
        work[_GRADIENT + i] = height * (work[_YP + i] - height * sp)
        work[_CURVATURE + i] = height * height * max(pp - sp * sp * inverse, 0.0)


@inlined
def _try(work: np.ndarray, lane: int, node: int, log_ec50: float, log_slope: float) -> None:
    work[_NODE + lane], work[_AT + lane], work[_TRIAL + lane] = node, log_ec50, log_slope


@kernel
def fit_slopes(gene: Gene, nodes: np.ndarray, max_rss: float, slopes: Bounds) -> None:
    """Minimise over the slope at the nodes whose RSS is not above `max_rss`, starting from their own slopes."""
    work, n_trials = gene[3], 0
    for j in range(nodes.shape[1]):
        if not nodes[RSS, j] > max_rss:
            _try(work, n_trials, j, nodes[AT, j], nodes[LOG_SLOPE, j])
            nodes[RSS, j], work[_STEP + j] = np.inf, 0.5
            n_trials += 1
    for _attempt in range(31):
        if not n_trials:
            break
        _evaluate(gene, np.intp(n_trials))
        n_evaluated, n_trials = n_trials, 0
        for i in range(n_evaluated):
            j = int(work[_NODE + i])
            if work[_RSS + i] < nodes[RSS, j]:
                nodes[RSS, j], nodes[LOG_SLOPE, j] = work[_RSS + i], work[_TRIAL + i]
                nodes[CURVATURE, j], work[_PULL + j] = work[_CURVATURE + i], work[_GRADIENT + i]
            else:
                work[_STEP + j] = abs(work[_TRIAL + i] - nodes[LOG_SLOPE, j]) / 3
            rss, log_slope, curvature = nodes[RSS, j], nodes[LOG_SLOPE, j], nodes[CURVATURE, j]
            gradient, reach = work[_PULL + j], work[_STEP + j]
            step = min(max(gradient / (curvature + 1e-12 * rss), -reach), reach)
            step = min(max(log_slope + step, slopes[0]), slopes[1]) - log_slope
            _try(work, n_trials, j, nodes[AT, j], log_slope + step)
            n_trials += step * (2 * gradient - step * curvature) >= 1e-6 * rss


@kernel
def slope_limits(gene: Gene, nodes: np.ndarray, max_rss: float, side: float, bound: float) -> np.ndarray:
    """Move each node's log slope to one side (±1) until the RSS is `max_rss`, or up to the bound."""
    work, n_trials, limits = gene[3], 0, np.empty(nodes.shape[1])
    for j in range(nodes.shape[1]):
        limits[j], room = nodes[LOG_SLOPE, j], max(side * (bound - nodes[LOG_SLOPE, j]), 0.0)
        if max_rss > nodes[RSS, j]:
            step = min(math.sqrt((max_rss - nodes[RSS, j]) / (nodes[CURVATURE, j] + 1e-300)), 1.0, room)
            work[_STEP + j], work[_INNER + j], work[_OUTER + j] = step, 0.0, np.inf
            limits[j] += side * step
            _try(work, n_trials, j, nodes[AT, j], limits[j])
            n_trials += 1
    for _attempt in range(12):
        if not n_trials:
            break
        _evaluate(gene, np.intp(n_trials))
        n_evaluated, n_trials = n_trials, 0
        for i in range(n_evaluated):
            j = int(work[_NODE + i])
            step, room = work[_STEP + j], max(side * (bound - nodes[LOG_SLOPE, j]), 0.0)
            # The root of the excess RSS is nearly proportional to the step.
            reached, target = math.sqrt(max(work[_RSS + i] - nodes[RSS, j], 0.0)), math.sqrt(max_rss - nodes[RSS, j])
            if abs(reached - target) < 0.02 * target or (reached < target and step >= room):
                continue
            work[(_INNER if reached < target else _OUTER) + j] = step
            inner, outer = work[_INNER + j], work[_OUTER + j]
            step = min(step * target / max(reached, target / 4) * (1.0 if outer < np.inf or step < 0.5 else 1.5), room)
            work[_STEP + j] = step if inner < step < outer else (inner + outer) / 2
            limits[j] = nodes[LOG_SLOPE, j] + side * work[_STEP + j]
            _try(work, n_trials, j, nodes[AT, j], limits[j])
            n_trials += 1
    return limits
