"""Functions for the inside of kernels, written without calls or branches so that the loop around them vectorises."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from .parallel import inlined

_MANTISSA_BITS, _LOG_TERMS, _TAIL_TERMS = 52, 10, 18
_LEAST_EXPONENT = -700.0
# Adding this rounds to a whole number, which then stands in the lowest bits.
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS
_HALF_ROOT_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# The series of artanh(s) / s in s², highest power first.
_ARTANH = 1 / np.arange(2 * _LOG_TERMS - 1, 0, -2)


def _fitted_series(function: Any, n_terms: int) -> np.ndarray:
    """Return the polynomial that follows a function from −1 to 1, with the lowest power first."""
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(function, n_terms - 1))


def _tail_series() -> np.ndarray:
    """Fit P(|Z| > z)·exp(z² / 2)·(z + 4), which is smooth in (z − 4) / (z + 4), with the highest power first."""

    def scaled_tail(position: Any) -> Any:
        z = 4 * (1 + position) / (1 - position)
        return special.erfcx(z / math.sqrt(2)) * (z + 4)

    return _fitted_series(scaled_tail, _TAIL_TERMS)[::-1].copy()


_TAIL = _tail_series()
# For x from −½ to ½.
_POWER_OF_TWO = _fitted_series(lambda x: 2 ** (x / 2), 10) * 2.0 ** np.arange(10)


@inlined
def log(x: float) -> float:
    """Return the logarithm of a positive, finite number, to 15 digits."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _HALF_ROOT_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for power in range(_LOG_TERMS):
        series = series * (s * s) + _ARTANH[power]
    return exponent * math.log(2) + 2 * s * series


@inlined
def _line(x: float, at: int) -> float:
    return _POWER_OF_TWO[at] + _POWER_OF_TWO[at + 1] * x


@inlined
def exp(x: float) -> float:
    """Return eˣ for x up to 700, to 13 digits. Below −700, it stays at e⁻⁷⁰⁰."""
    halvings = max(x, _LEAST_EXPONENT) * (1 / math.log(2))
    whole = np.rint(halvings)
    rest = halvings - whole
    # These parts do not wait for each other, as the terms of Horner's rule would.
    square = rest * rest
    fourth = square * square
    upper = (_line(rest, 4) + square * _line(rest, 6)) + fourth * _line(rest, 8)
    series = (_line(rest, 0) + square * _line(rest, 2)) + fourth * upper
    shift = np.float64(whole + _ROUNDER).view(np.int64) << _MANTISSA_BITS
    return np.int64(np.float64(series).view(np.int64) + shift).view(np.float64)


@inlined
def log_two_sided(z: float) -> float:
    """Return log P(|Z| > z) of the normal distribution for z ≥ 0, to 10 decimals."""
    inverse = 1 / (z + 4)
    position, series = (z - 4) * inverse, 0.0
    for power in range(_TAIL_TERMS):
        series = series * position + _TAIL[power]
    return min(log(series * inverse) - z * z / 2, 0.0)
