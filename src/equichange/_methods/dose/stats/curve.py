"""Least squares for one gene's curve.

The asymptotes enter the curve linearly and are projected out, which leaves two parameters: the log of the
slope's size, and the log EC50. A `gene` is an array with a column per dose at which it has values and the rows
named below, its total sum of squares, the degrees of freedom that a curve leaves, and working space for `lanes`.
"""

import math

import numpy as np

from ...._numerics.parallel import inlined, kernel
from ...._numerics.vector_math import exp

Gene = tuple[np.ndarray, float, float, np.ndarray]
# The log dose (−inf for dose 0); three rows of working space; and the gene's weights, sums and loads.
LEVEL, _S, _P, _Q, WEIGHT, SUM, FIRST_LOAD = range(7)
Bounds = tuple[float, float]

# A residual sum of squares below this share of the total is rounding error.
RSS_FLOOR = 1e-13
# A step between two doses fits equally well at any steep slope. Fits that differ by less than this share are a tie,
# which goes to the first: otherwise rounding, and so the processor, would choose where the search goes on.
TIE = 1e-9
# If the slope takes all but this share of the information on the EC50, what is left is rounding error.
_LEAST_SHARE = 1e-8
# A shape counts as 0 below the first, and as constant if it varies by less than the second share.
NEGLIGIBLE_LOG, LEAST_INFORMATION = -40.0, 1e-12


@inlined
def orient(first: float, last: float, slope: float, log_ec50: float) -> tuple[float, float]:
    """Choose how to write the sigmoid so that it keeps its precision far outside the doses.

    With z = sign·slope·(level − log_ec50), the shape is exp(shift) / (1 + exp(−z)).
    """
    sign = 1.0 if 2 * log_ec50 > first + last else -1.0
    nearest = last if sign > 0 else first
    return sign, max(0.0, sign * slope * (log_ec50 - nearest))


@kernel
def evaluate(gene: Gene, log_slope: float, log_ec50: float) -> tuple[float, ...]:
    """Return the residual sum of squares, the Gauss-Newton system, and the shape's coefficient and mean.

    The system is two gradients and three curvatures; `p` stands for the log slope and `q` for the log EC50.
    """
    rows, total = gene[0], gene[1]
    slope = exp(log_slope)
    sign, shift = orient(rows[LEVEL, 0], rows[LEVEL, -1], slope, log_ec50)
    scale = exp(-shift) if shift > 0 else 1.0
    n = s1 = p1 = q1 = ss = sp = sq = pp = pq = qq = ys = yp = yq = 0.0
    for k in range(rows.shape[1]):
        w, wy = rows[WEIGHT, k], rows[SUM, k]
        n += w
        z = sign * slope * (rows[LEVEL, k] - log_ec50)
        if z + shift < NEGLIGIBLE_LOG:
            rows[_S, k] = rows[_P, k] = rows[_Q, k] = 0.0
            continue
        tail = exp(-z - shift)
        s = 1 / (scale + tail)
        rate = s * s * tail
        p, q = rate * z, -rate * sign * slope
        rows[_S, k], rows[_P, k], rows[_Q, k] = s, p, q
        s1, p1, q1 = s1 + w * s, p1 + w * p, q1 + w * q
        ss, sp, sq = ss + w * s * s, sp + w * s * p, sq + w * s * q
        pp, pq, qq = pp + w * p * p, pq + w * p * q, qq + w * q * q
        ys, yp, yq = ys + wy * s, yp + wy * p, yq + wy * q
    for load in range(FIRST_LOAD, len(rows)):
        s = p = q = 0.0
        for k in range(rows.shape[1]):
            s, p, q = s + rows[load, k] * rows[_S, k], p + rows[load, k] * rows[_P, k], q + rows[load, k] * rows[_Q, k]
        ss, sp, sq, pp, pq, qq = ss - s * s, sp - s * p, sq - s * q, pp - p * p, pq - p * q, qq - q * q
    ss, sp, sq = ss - s1 * s1 / n, sp - s1 * p1 / n, sq - s1 * q1 / n
    if not ss > LEAST_INFORMATION * s1 * s1 / n:  # the blocks and covariates could explain all of this shape
        return total, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, s1 / n
    height = ys / ss
    return (
        max(total - height * ys, RSS_FLOOR * total),
        height * (yp - height * sp),
        height * (yq - height * sq),
        height**2 * max(pp - p1 * p1 / n - sp * sp / ss, 0.0),
        height**2 * (pq - p1 * q1 / n - sp * sq / ss),
        height**2 * max(qq - q1 * q1 / n - sq * sq / ss, 0.0),
        height,
        s1 / n,
    )


@kernel
def refine(gene: Gene, log_slope: float, log_ec50: float, slopes: Bounds, ec50s: Bounds) -> tuple[float, float, float]:
    """Minimise over both parameters by Levenberg-Marquardt steps within their bounds."""
    rss, gp, gq, pp, pq, qq, _, _ = evaluate(gene, log_slope, log_ec50)
    damping = 1e-4
    for _attempt in range(60):
        a, b = pp * (1 + damping) + damping * 1e-3 * rss, qq * (1 + damping) + damping * 1e-3 * rss
        dp, dq = (b * gp - pq * gq) / (a * b - pq * pq), (a * gq - pq * gp) / (a * b - pq * pq)
        if not slopes[0] <= log_slope + dp <= slopes[1]:
            dp = min(max(log_slope + dp, slopes[0]), slopes[1]) - log_slope
            dq = (gq - pq * dp) / b
        if not ec50s[0] <= log_ec50 + dq <= ec50s[1]:
            dq = min(max(log_ec50 + dq, ec50s[0]), ec50s[1]) - log_ec50
            dp = min(max(log_slope + (gp - pq * dq) / a, slopes[0]), slopes[1]) - log_slope
        if not abs(dp * gp + dq * gq) > 1e-9 * rss:
            break
        trial = evaluate(gene, log_slope + dp, log_ec50 + dq)
        if trial[0] < rss:
            rss, gp, gq, pp, pq, qq, _, _ = trial
            log_slope, log_ec50, damping = log_slope + dp, log_ec50 + dq, max(damping / 8, 1e-10)
        else:
            damping = max(10 * damping, 1e-3)
    return rss, log_slope, log_ec50


@kernel
def gentlest(
    gene: Gene, log_slope: float, log_ec50: float, max_rss: float, slopes: Bounds, ec50s: Bounds
) -> tuple[float, float]:
    """Flatten a step between two doses, whose slope the data leave open, for as long as it fits as well."""
    while log_slope - 0.25 > slopes[0]:
        rss, _, moved = refine(gene, log_slope - 0.25, log_ec50, (log_slope - 0.25, log_slope - 0.25), ec50s)
        if rss > max_rss:
            break
        log_slope, log_ec50 = log_slope - 0.25, moved
    return log_slope, log_ec50


@kernel
def parameters(gene: Gene, log_slope: float, log_ec50: float) -> tuple[float, ...]:
    """Return b, the centred c and d with c ≤ d, the Wald standard error of the log EC50, and the RSS."""
    rows, df = gene[0], gene[2]
    rss, _, _, pp, pq, qq, height, mean_shape = evaluate(gene, log_slope, log_ec50)
    slope = math.exp(log_slope)
    sign, shift = orient(rows[LEVEL, 0], rows[LEVEL, -1], slope, log_ec50)
    near = -height * mean_shape
    far = near + height * math.exp(shift)
    information = qq - pq * pq / pp if pp > 0 else qq
    se = math.sqrt(rss / df / information) if information > _LEAST_SHARE * qq else np.inf
    return -sign * slope if height > 0 else sign * slope, min(near, far), max(near, far), se, rss
