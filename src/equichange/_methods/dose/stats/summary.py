"""Reduce samples to what a curve depends on, once the blocks and covariates are fitted.

A curve is a height times a shape s, with a value per dose. It explains (sums · s)² / information of the sum of
squares, where information = weights · s² − (weights · s)² / Σ weights − |loads s|².
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...._numerics.arrays import divide_or_zero
from ...._numerics.model.linear import Levels, solve
from ...._numerics.parallel import TILE_VALUES, even_tiles, inlined, kernel
from .series import Series

# Reading the shapes takes longer than multiplying, so some genes share one reading.
_GENES_AT_ONCE = 16


class Summary(NamedTuple):
    """A row per gene."""

    weights: np.ndarray  # the total at each dose; 0 where the gene has no value
    sums: np.ndarray  # at each dose, the weighted residuals of the model without the dose
    loads: np.ndarray  # genes × directions × doses: what the blocks and covariates could explain too
    total: np.ndarray  # the sum of squares of those residuals
    mean: np.ndarray
    df: np.ndarray  # left to the curve and the noise


def summarise(series: Series) -> Summary:
    """Summarise a tile of genes."""
    design, weights = series.design, series.observed_weights()
    doses, n_blocks = Levels(design.doses.of_sample), design.blocks.max() + 1
    fit = solve(series.values, design.nuisance, series.weights)
    at_dose, whole = doses.sums(weights), weights.sum(axis=1)

    loads = doses.sums(fit.basis.directions * weights[:, None])
    if n_blocks > 1:
        samples, cells = np.arange(len(design.dose)), design.blocks * len(doses) + doses.codes
        in_cell = sparse.csr_array((np.ones(len(cells)), (samples, cells)), (len(cells), n_blocks * len(doses)))
        in_blocks = (weights @ in_cell).reshape(len(weights), n_blocks, len(doses))
        sizes = in_blocks.sum(axis=2, keepdims=True)
        imbalance = in_blocks - sizes * (at_dose / whole[:, None])[:, None]
        loads = np.hstack([loads, divide_or_zero(imbalance, np.sqrt(sizes))])
    if loads.shape[1] > len(doses):
        loads = np.asarray(np.linalg.qr(loads, mode="r"))

    weighted = weights * fit.residuals
    mean = np.vecdot(weights, np.nan_to_num(series.values)) / whole
    parts = at_dose, doses.sums(weighted), loads, np.vecdot(weighted, fit.residuals), mean, fit.basis.df + 0 * mean
    return Summary(*(np.ascontiguousarray(part) for part in parts))


def summary_tiles(series: Series, per_gene: int) -> list[slice]:
    """Cut genes into tiles that `summarise` can hold, beside `per_gene` other values."""
    design = series.design
    n_loads = design.blocks.max() * len(design.doses.levels) + design.covariates.size
    return even_tiles(len(series), max(2 * TILE_VALUES // (per_gene + len(design.dose) + n_loads // 8), 16))


@inlined
def scan_space(n_shapes: int) -> np.ndarray:
    """Return what `scan` keeps from gene to gene."""
    return np.empty((_GENES_AT_ONCE + 1, n_shapes))


@kernel
def scan(
    summary: Summary, g: int, shapes: np.ndarray, squares: np.ndarray, space: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit gene `g`, the next of a tile, to each of doses × shapes. Return sums · s, and 1 / information.

    The second is kept from the gene before, if that has the same weights.
    """
    weights, loads, products, precision = summary.weights[g], summary.loads[g], space[g % _GENES_AT_ONCE], space[-1]
    if g % _GENES_AT_ONCE == 0:
        sums = summary.sums[g : g + _GENES_AT_ONCE]
        np.dot(sums, shapes, space[: len(sums)])
    same = g > 0
    for k in range(len(weights)):
        same = same and weights[k] == summary.weights[g - 1, k]
        for j in range(len(loads)):
            same = same and loads[j, k] == summary.loads[g - 1, j, k]
    if same:
        return products, precision
    whole, along = np.dot(weights, squares), np.dot(weights, shapes)
    per_weight = 1 / weights.sum()
    for i in range(len(precision)):
        precision[i] = whole[i] - along[i] ** 2 * per_weight
    for j in range(len(loads)):
        np.dot(loads[j], shapes, along)
        for i in range(len(precision)):
            precision[i] -= along[i] ** 2
    for i in range(len(precision)):
        precision[i] = 1 / precision[i] if precision[i] > 1e-9 * whole[i] else 0.0  # constant at the doses present
    return products, precision
