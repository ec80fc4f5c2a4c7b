"""Remove a shift of all genes, which a flawed normalisation leaves in every fold change."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .._numerics.model.experiment import Experiment
from .._numerics.model.fit import ModeratedFit
from .._numerics.model.linear import regress
from .._numerics.model.modes import clear_shifts
from .._numerics.parallel import run_tiles, tiles
from .._scale.signs import common_total, probe
from .._scale.values import Measured, rescale_log1p
from .._store.columns import Columns
from .model import FitModel

# How a sample's level was set: by us from its counts, by scaling it to a total, or in a way that is not known.
Level = Literal["counts", "total", "linear", "log"]
# The share of the small changes that a shift must explain. For logs it is less if the great majority sit at it.
_MUST_EXPLAIN, _IF_GREAT_MAJORITY = {"log": 0.5, "linear": 0.75}, 0.3
_GREAT_MAJORITY, _FEW_GENES = 0.7, 0.02
# In median standard errors.
_LEAST_SHIFT = 0.1


@dataclass(frozen=True)
class Shifted:
    """A fit without its shifts."""

    estimates: ModeratedFit
    samples: Columns
    """With the columns of the new scale."""
    shifts: np.ndarray
    """What was removed from each contrast."""


def level_of(measured: Measured) -> Level:
    """Say how the levels of some samples came about."""
    if measured.scale == "counts":
        return "counts"
    logs = probe(measured.values, len(measured.values))
    # Arrays have equal totals too, after quantile normalisation, but those are no million and do not reach 0.
    total = common_total(np.exp2(np.minimum(logs, 100)) - (np.nanmin(logs) == 0), 0.03)
    if total is not None and (np.nanmin(logs) == 0 or 0.85e6 < total < 1.15e6):
        return "total"
    return "linear" if measured.scale == "linear" else "log"


def remove_shifts(
    fit: ModeratedFit,
    values: np.ndarray,
    samples: Columns,
    level: Level,
    model: FitModel,
    experiment: Experiment,
    fit_again: Callable[[np.ndarray], ModeratedFit],
) -> Shifted:
    """Take the clear shifts out of a fit of log2 `values`."""
    log_fc, se = fit.log_fc, fit.se
    # A factor on x moves log(1 + x) less and less towards 0, so a constant would push the weak genes off it.
    is_log1p = level != "counts" and all(np.nanmin(sample) == 0 for sample in values.T)
    if is_log1p:
        detected = (values > 0).all(axis=1)
        response = 1 - np.exp2(-values[detected]).mean(axis=1, keepdims=True)
        log_fc, se = log_fc[detected] / response, se[detected] / response
    # The contrasts of a formula are compared with each other, and may be sums of each other.
    are_linked = experiment.contrasts is not None and not model.fits_curves
    shifts = _shifts_of_most(log_fc, se, level, all_or_none=are_linked, of_curves=model.fits_curves)
    if not shifts.any() or not (level == "counts" or model.is_drift(experiment, log_fc, se, shifts)):
        return Shifted(fit, samples, np.zeros(len(shifts)))
    offsets = model.offsets(experiment, shifts)
    if are_linked and len(shifts) > 1:
        shifts = regress(offsets[None], experiment.regression).effect[0].round(12)
    if is_log1p:
        factors = np.exp2(offsets)
        return Shifted(fit_again(rescale_log1p(values, factors)), samples.assign(size_factor=factors), shifts)
    # Offsets change neither residuals nor fitted counts, so nothing is fitted again.
    fit = replace(fit, log_fc=fit.log_fc - shifts)
    if level == "counts":
        return Shifted(fit, samples.assign(library_size=(samples["library_size"] + 1) * np.exp2(offsets) - 1), shifts)
    return Shifted(fit, samples.assign(offset=offsets), shifts)


def _shifts_of_most(
    log_fc: np.ndarray, se: np.ndarray, level: Level, *, all_or_none: bool, of_curves: bool
) -> np.ndarray:
    """Return the mode of each contrast where most genes sit at it, if any contrast shows that the levels are off."""
    contrast_tiles = tiles(*log_fc.T.shape)

    def modes_of(some: slice) -> np.ndarray:
        return clear_shifts(log_fc.T[some], se.T[some], _LEAST_SHIFT, were_normalised=level != "counts")

    def count_genes(some: slice) -> list[np.ndarray]:
        changes, errors = log_fc.T[some], se.T[some]
        from_mode, from_zero = np.abs(changes - modes[some, None]) / errors, np.abs(changes) / errors
        # Genes that are far from both change either way.
        small_changes = (from_zero >= 2) & (np.minimum(from_mode, from_zero) < 4)
        return [genes.sum(axis=1) for genes in (errors > 0, from_mode < 2, from_zero < 2, small_changes)]

    if not (modes := np.concatenate(run_tiles(modes_of, contrast_tiles))).any():
        return modes
    n_genes, at_mode, at_zero, n_small_changes = np.hstack(run_tiles(count_genes, contrast_tiles))
    # Where most genes change, the mode is theirs.
    is_of_most = (at_mode > n_genes / 2) & (at_mode > at_zero - _FEW_GENES * n_genes)
    if level in ("counts", "total") and not of_curves:
        # Here the genes that change have moved the level themselves, so 0 has no better claim than a clear peak.
        is_of_most |= (at_mode > n_genes / 3) & (at_mode > 1.5 * at_zero)
    if all_or_none and modes[~is_of_most].any():
        return np.zeros(len(modes))
    needed = np.zeros(len(modes)) if level == "counts" else _FEW_GENES * n_genes
    if level in _MUST_EXPLAIN:
        are_nearly_all = (level == "log") & (at_mode > _GREAT_MAJORITY * n_genes)
        share = np.where(are_nearly_all, _IF_GREAT_MAJORITY, _MUST_EXPLAIN[level])
        needed = np.maximum(needed, share * n_small_changes + np.sqrt(n_small_changes))
    is_clear = at_mode - at_zero > needed
    return np.where(is_of_most & (is_of_most & is_clear).any(), modes, 0)
