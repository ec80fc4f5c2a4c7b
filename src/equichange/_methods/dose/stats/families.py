"""The families of curves for benchmark doses, and a dense table of their shapes.

A shape is 0 at dose 0. It has a `form`, a `location` on the log dose, a `steepness` and a `skew`. The table is fine
enough to stand for every curve of the families.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

# Benchmark doses are sought down to this far, in natural logs, below the lowest dose.
DEPTH = np.log(1000)
_N_BELOW, _N_INSIDE = 30, 130
# A bell must rise, and fall again, by this share of its range; and a tested dose must show this share of its peak.
_MIN_TURN, _MIN_SEEN = 0.15, 0.7
_BELL_ENDS = (-2.0, -1.0, -0.6, -0.3, 0.3, 0.6, 0.9)
# The prior of a Hill curve's log slope is normal.
_TYPICAL_SLOPE, _LOG_SLOPE_SD = 1.8, 1.1


class Form(IntEnum):
    """The formulas. Their numbers are stored. The bells are over the dose and over its log."""

    linear = 0
    exponential = 1
    hill = 2
    bell = 3
    log_bell = 4
    power = 5


_BELLS = (Form.bell, Form.log_bell)


def shape(form: int, level: np.ndarray, location: np.ndarray, steepness: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """Evaluate shapes at log doses. With `skew`, a Hill curve levels off sooner, and a bell ends at that height."""
    distance = level - location
    if form in (Form.linear, Form.power):
        return np.exp(steepness * distance)
    if form == Form.exponential:
        return np.expm1(steepness * np.exp(distance)) * steepness
    if form == Form.hill:
        return np.exp(special.log_expit(steepness * (1 + skew) * distance) / (1 + skew))

    def bell(z: np.ndarray) -> np.ndarray:
        return np.exp(-(z**2) / 2) + skew * special.ndtr(z)

    if form == Form.log_bell:
        return bell(steepness * distance)
    return bell(steepness * np.expm1(distance)) - bell(-steepness)


class ShapeTable(NamedTuple):
    """A column per shape, those of a family together."""

    at_doses: np.ndarray
    squares: np.ndarray
    prior: np.ndarray
    extremity: np.ndarray  # decides between shapes that fit equally well
    levels: np.ndarray  # a fine grid of log doses, up to the highest
    reach: np.ndarray  # shapes × those: the furthest that the shape has been from 0
    starts: np.ndarray  # where each family begins, and the last ends
    n_parameters: np.ndarray  # of each shape's curve, with its baseline and height; 0 if there are too few doses
    turns: np.ndarray  # whether it is a bell


@dataclass(frozen=True)
class Shapes:
    """The table, and the formula of each of its shapes."""

    table: ShapeTable
    form: np.ndarray
    parameters: np.ndarray
    """Rows of location, steepness and skew."""


class _CurveFamily(NamedTuple):
    form: Form
    n_parameters: int
    prior: float
    grid: np.ndarray  # rows of location, steepness, skew, and the stretch of locations that the shape stands for


@lru_cache(maxsize=2)
def tabulate(levels: tuple[float, ...]) -> Shapes:
    """Tabulate the shapes for log doses that begin with −inf, for the control, and 0."""
    doses = np.array(levels)
    tested, span = doses[1:], doses[-1]
    position = (tested / span + np.linspace(0, 1, len(tested))) / 2
    inside = np.interp(np.linspace(0, 1, _N_INSIDE), position, tested)
    fine = np.concatenate([-np.geomspace(DEPTH, 0.05, _N_BELOW), inside])

    parts, n_parameters = [], []
    for family in _families(span, inside):
        grid = family.grid
        at_doses, between = (shape(family.form, at[:, None], *grid[:3]) for at in (doses, fine))
        if family.form in _BELLS:
            kept = _turns_in_sight(at_doses, between)
            grid, at_doses, between = grid[:, kept], at_doses[:, kept], between[:, kept]
        location, steepness, _, stretch = grid
        outside = np.maximum(-location, 0) + np.maximum(location - span, 0) / 2
        oddness = np.log(np.abs(steepness) / _TYPICAL_SLOPE) / _LOG_SLOPE_SD
        prior = stretch * np.exp(-outside - (oddness**2 / 2 if family.form == Form.hill else 0))
        extremity = outside + np.abs(oddness) + 1e-3 * location
        reach = np.maximum.accumulate(np.abs(between), axis=0)
        parts.append(
            [np.full(len(prior), family.form), grid[:3], at_doses, family.prior * prior / prior.sum(), extremity, reach]
        )
        n_parameters += [family.n_parameters if family.n_parameters <= len(doses) else 0] * len(prior)
    forms, parameters, at_doses, prior, extremity, reach = (
        np.hstack(by_family) for by_family in zip(*parts, strict=True)
    )
    # Tiny numbers would make the products slow.
    at_doses = np.ascontiguousarray(at_doses * (np.abs(at_doses) > 1e-100))
    reach = np.ascontiguousarray(np.maximum(reach, 1e-100).T)
    starts = np.cumsum([0, *(len(part[0]) for part in parts)])
    turns = np.isin(forms, _BELLS)
    table = ShapeTable(at_doses, at_doses**2, prior, extremity, fine, reach, starts, np.array(n_parameters), turns)
    return Shapes(table, forms, parameters)


def _families(span: float, inside: np.ndarray) -> list[_CurveFamily]:
    """List the families from the simplest."""
    growing, saturating = span - np.linspace(4, -3, 200), np.linspace(-DEPTH, span + 3, 500)
    slopes = np.geomspace(min(0.4, 4 / span), max(18, 30 / span), 36)

    def hills(slopes: np.ndarray, skew: float, step: float) -> np.ndarray:
        grids = []
        for slope in slopes:
            stride = int(np.clip(step / slope / (span / len(inside)), 1, 6))
            below = -np.geomspace(DEPTH, min(step / slope, 0.5), 16)
            above = span + np.geomspace(step, 8, 16) / slope
            grids.append(_grid(np.concatenate([below, inside[::stride], above]), slope, skew))
        return np.hstack(grids)

    in_dose, in_log = np.geomspace(0.2, 8, 20), np.geomspace(1 / span, max(30 / span, 4), 30)
    peaks = np.concatenate([np.linspace(-1, -0.1, 6), inside[::2]])
    return [
        _CurveFamily(Form.linear, 2, 0.06, _product(span, 1, 0, 1)),
        _CurveFamily(Form.exponential, 3, 0.09, np.hstack([_grid(growing, 1, 0), _grid(saturating, -1, 0)])),
        # Powers below 1 rise at once and never level off. The others mistake them most, so they weigh the most.
        _CurveFamily(Form.power, 3, 0.28, _product(span, np.linspace(0.4, 0.75, 60), 0, 1)),
        _CurveFamily(Form.power, 3, 0.08, _product(span, np.geomspace(1.1, 6, 60), 0, 1)),
        _CurveFamily(Form.hill, 4, 0.20, hills(slopes, 0, 0.12)),
        _CurveFamily(Form.bell, 4, 0.05, _grid(peaks, in_dose, 0)),
        _CurveFamily(Form.log_bell, 4, 0.07, _grid(peaks, in_log, 0)),
        _CurveFamily(Form.bell, 5, 0.02, _grid(peaks[::2], in_dose[::2], _BELL_ENDS)),
        _CurveFamily(Form.log_bell, 5, 0.04, _grid(peaks[::2], in_log[::3], _BELL_ENDS)),
        # A symmetric curve infers its foot from its shoulder, and these do not.
        _CurveFamily(Form.hill, 5, 0.11, hills(slopes[1:24:2], 15, 0.08)),
    ]


def _grid(locations: np.ndarray, *others: np.ndarray | tuple[float, ...] | float) -> np.ndarray:
    """Combine each location with all values of the others. Locations vary fastest."""
    grid = _product(*others, np.arange(len(locations)))
    index = grid[-1].astype(int)
    return np.array([locations[index], *grid[:-1], np.gradient(locations)[index]])


def _product(*axes: np.ndarray | tuple[float, ...] | float) -> np.ndarray:
    return np.array(np.meshgrid(*axes, indexing="ij"), float).reshape(len(axes), -1)


def _turns_in_sight(at_doses: np.ndarray, between: np.ndarray) -> np.ndarray:
    """Keep the bells that the doses can show: a peak that hides between two of them would fit any data."""
    peak = between.max(axis=0)
    turn = np.minimum(peak, peak - between[-1])
    return (turn > _MIN_TURN * np.ptp(between, axis=0)) & (at_doses.max(axis=0) >= _MIN_SEEN * peak)
