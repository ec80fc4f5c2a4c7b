"""Compare a gene's EC50 between two studies, by the sum of their profile deviances."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...._numerics.arrays import divide_or_zero
from ...._numerics.model.linear import solve
from ...._numerics.parallel import kernel
from .fit import Fits, fit_curves
from .series import Series

# The deviance at a p-value of about 1e-10.
_EXACT_TO = 42.0
_N_SPLITS = 33
# The columns of two series that are the same samples, in pairs.
Shared = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Potency:
    """The interval of log EC50(a) − log EC50(b), and the p-value of their being equal."""

    low: np.ndarray
    high: np.ndarray
    pval: np.ndarray


def compare_potency(a: Series, b: Series, *, alpha: float, shared: Shared | None = None) -> Potency:
    """Compare two studies. Every gene must have a curve in both."""
    fits_a, fits_b = (fit_curves(series, alpha=alpha, exact_to=_EXACT_TO) for series in (a, b))
    inflation = np.ones(len(a))
    if shared is not None and len(shared[0]):
        # A control that is too high moves the EC50s of a rising and of a falling curve apart. This is the most that
        # can add to the variance of their difference. Errors that cancel are not counted on.
        correlation = np.vecdot(_influence(a, fits_a)[:, shared[0]], _influence(b, fits_b)[:, shared[1]])
        inflation -= np.minimum(correlation, 0)
    profiles = fits_a.nodes, fits_a.deviance, fits_b.nodes, fits_b.deviance
    offset = b.design.doses.origin - a.design.doses.origin
    low, high, deviance = _compare(*profiles, offset, -special.ndtri(alpha / 2) * np.sqrt(inflation))
    return Potency(low, high, special.chdtrc(1, deviance / inflation))


def _influence(series: Series, fits: Fits) -> np.ndarray:
    """Return genes × samples, rows of length 1: how each sample's standardised error moves the log EC50."""
    doses, root_weights = series.design.doses, np.sqrt(series.observed_weights())
    z = np.clip(-fits.b[:, None] * (doses.levels[doses.of_sample] - fits.log_ec50[:, None]), -300, 300)
    sigmoid, rate = special.expit(z), special.expit(z) * special.expit(-z)
    directions: list[np.ndarray] = []
    # The curve's derivatives by its height, slope and log EC50. What the last has to itself is the influence.
    for derivative in sigmoid, rate * z, rate * fits.b[:, None]:
        observed = np.where(root_weights > 0, derivative, np.nan)
        direction = root_weights * solve(observed, series.design.nuisance, series.weights).residuals
        for earlier in directions:
            direction -= np.vecdot(direction, earlier)[:, None] * earlier
        directions.append(divide_or_zero(direction, np.linalg.norm(direction, axis=1, keepdims=True)))
    return directions[-1]


@kernel
def _compare(
    nodes_a: np.ndarray,
    deviance_a: np.ndarray,
    nodes_b: np.ndarray,
    deviance_b: np.ndarray,
    offset: float,
    critical: np.ndarray,
) -> np.ndarray:
    out = np.empty((3, len(nodes_a)))
    for g in range(len(nodes_a)):
        a, b = _signed_root(nodes_a[g], deviance_a[g], 0.0), _signed_root(nodes_b[g], deviance_b[g], offset)
        # The ends are the extreme differences over all splits of the critical deviance between studies.
        low, high = np.inf, -np.inf
        for i in range(_N_SPLITS):
            angle = math.pi / 2 * (i + 1e-3) / (_N_SPLITS - 1 + 2e-3)
            z_a, z_b = critical[g] * math.cos(angle), critical[g] * math.sin(angle)
            low = min(low, _log_ec50_at(a, -z_a) - _log_ec50_at(b, z_b))
            high = max(high, _log_ec50_at(a, z_a) - _log_ec50_at(b, -z_b))
        out[0, g], out[1, g], out[2, g] = low, high, _common_deviance(a, b)
    return out


@kernel
def _signed_root(nodes: np.ndarray, deviance: np.ndarray, offset: float) -> np.ndarray:
    """Return rows of log EC50 and z, where ±z bounds the hull of all EC50s with a deviance below z²."""
    n, best = len(nodes), 0
    curve = np.empty((2, n))
    for j in range(n):
        curve[0, j] = nodes[j] + offset
        best = j if deviance[j] < deviance[best] else best
    for j in range(best):
        curve[1, j] = max(-math.sqrt(deviance[j]), curve[1, j - 1] if j else -np.inf)
    for j in range(n - 1, best - 1, -1):
        curve[1, j] = min(math.sqrt(deviance[j]), curve[1, j + 1] if j < n - 1 else np.inf)
    return curve


@kernel
def _log_ec50_at(curve: np.ndarray, z: float) -> float:
    if not curve[1, 0] < z < curve[1, -1]:
        return math.copysign(np.inf, z)
    left, right = 0, curve.shape[1] - 1
    while right - left > 1:
        middle = (left + right) // 2
        left, right = (middle, right) if curve[1, middle] < z else (left, middle)
    share = (z - curve[1, left]) / (curve[1, right] - curve[1, left])
    return curve[0, left] + share * (curve[0, right] - curve[0, left])


@kernel
def _z_at(curve: np.ndarray, following: int, log_ec50: float) -> float:
    """Interpolate before the node `following`. Beyond the ends, the profile is level."""
    left, right = max(following - 1, 0), min(following, curve.shape[1] - 1)
    share = (log_ec50 - curve[0, left]) / max(curve[0, right] - curve[0, left], 1e-12)
    return curve[1, left] + share * (curve[1, right] - curve[1, left])


@kernel
def _common_deviance(a: np.ndarray, b: np.ndarray) -> float:
    """Minimise z_a² + z_b² over a common EC50. Between the nodes of both studies it is a parabola."""
    i = j = 0
    z_a, z_b, least = a[1, 0], b[1, 0], np.inf
    while i < a.shape[1] or j < b.shape[1]:
        from_a = j == b.shape[1] or (i < a.shape[1] and a[0, i] <= b[0, j])
        step_a = (a[1, i] if from_a else _z_at(a, i, b[0, j])) - z_a
        step_b = (_z_at(b, j, a[0, i]) if from_a else b[1, j]) - z_b
        share = min(max(-(z_a * step_a + z_b * step_b) / max(step_a**2 + step_b**2, 1e-300), 0.0), 1.0)
        least = min(least, (z_a + share * step_a) ** 2 + (z_b + share * step_b) ** 2)
        z_a, z_b, i, j = z_a + step_a, z_b + step_b, i + from_a, j + (not from_a)
    return least
