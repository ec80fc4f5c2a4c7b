"""Remove a shift of all genes, which a flawed normalisation leaves in every fold change."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from .._numerics.model.counts import clear_shift, log_cpm, voom_trend, voom_weights
from .._numerics.model.experiment import Experiment
from .._numerics.model.fit import ModeratedFit, fit_experiment
from .._scale.base_signs import rescale_log1p
from .model import FitModel

# Logs have been normalised before, so their shift must be larger than that of counts, in median standard errors.
_SHIFT_OF_COUNTS, _SHIFT_OF_LOGS = 0.1, 0.25


def remove_shifts(
    fit: ModeratedFit,
    values: np.ndarray,
    samples: pd.DataFrame,
    model: FitModel,
    experiment: Experiment,
    fit_again: Callable[[np.ndarray], ModeratedFit],
) -> tuple[ModeratedFit, pd.DataFrame, np.ndarray]:
    """Return the fit of the log2 `values` without their clear shifts, the samples with that scale, and the shifts."""
    are_counts = "library_size" in samples
    if not are_counts and (np.nanmin(values, axis=0) == 0).all():
        # These are log(1 + x). A factor on x moves them less and less towards 0,
        # so a constant would push the weak genes off it.
        detected = (values > 0).all(axis=1)
        response = 1 - np.exp2(-values[detected]).mean(axis=1, keepdims=True)
        shifts = _clear_shifts(
            model, fit.log_fc[detected] / response, fit.se[detected] / response, _SHIFT_OF_COUNTS, True
        )
        if not shifts.any():
            return fit, samples, shifts
        factors = np.exp2(model.offsets(experiment, shifts))
        return fit_again(rescale_log1p(values, factors)), samples.assign(size_factor=factors), shifts

    shifts = _clear_shifts(
        model, fit.log_fc, fit.se, _SHIFT_OF_COUNTS if are_counts else _SHIFT_OF_LOGS, not are_counts
    )
    if not shifts.any() or not (are_counts or model.is_drift(experiment, fit.log_fc, fit.se, shifts)):
        return fit, samples, 0 * shifts
    # Offsets change neither residuals nor fitted counts, so nothing is fitted again.
    offsets, fit = model.offsets(experiment, shifts), replace(fit, log_fc=fit.log_fc - shifts)
    if are_counts:
        return fit, samples.assign(library_size=(samples["library_size"] + 1) * np.exp2(offsets) - 1), shifts
    return fit, samples.assign(offset=offsets), shifts


def unshifted_sizes(
    counts: np.ndarray, library_sizes: np.ndarray, model: FitModel, experiment: Experiment
) -> np.ndarray:
    """Return the library sizes that a fit of these counts ends with."""
    values = log_cpm(counts, library_sizes)
    weights = voom_weights(values, library_sizes, experiment, voom_trend(values, library_sizes, experiment))
    fit_values = partial(fit_experiment, experiment=experiment, weights=weights)
    samples = pd.DataFrame({"library_size": library_sizes})
    return remove_shifts(fit_values(values), values, samples, model, experiment, fit_values)[1][
        "library_size"
    ].to_numpy()


def _clear_shifts(model: FitModel, log_fc: np.ndarray, se: np.ndarray, least: float, were_logs: bool) -> np.ndarray:
    contrasts = zip(log_fc.T, se.T, strict=True)
    shifts = np.array([clear_shift(*contrast, least, were_normalised=were_logs) for contrast in contrasts])
    if not model.fits_curves:
        return shifts
    # At a high dose most genes may respond, and the mode is then theirs.
    at_mode, at_zero = (np.sum(np.abs(log_fc - centre) < 2 * se, axis=0) for centre in (shifts, 0))
    are_most = at_mode > np.sum(se > 0, axis=0) / 2
    return shifts * are_most * (not were_logs or (are_most & (at_mode > 1.5 * at_zero)).any())
