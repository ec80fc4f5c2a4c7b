"""What the values show to be wrong with a design: copied samples, and batches that were regressed out beforehand."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from .._checks.errors import UnfitStudyError
from .._checks.labels import clean_labels
from .._checks.messages import listing
from .._numerics.arrays import divide_or_zero
from .._numerics.model.experiment import Experiment
from .._numerics.model.linear import Basis
from .._numerics.model.uneven import probe_genes
from .._numerics.profiles import MIN_GENES, find_copies, residual_noise
from .columns import MAX_COVARIATE_COLUMNS, label_codes
from .design import FitDesign, design_fit
from .variables import is_numbering

_MOST_GENES, _MOST_SAMPLES = 300, 5000
# A column was regressed out if the typical gene varies with it by less than this share of what chance gives. The
# larger share is for batches that are uneven, by which the error of a contrast grows so much.
_REMOVED, _MOSTLY_REMOVED, _UNEVEN = 0.003, 0.1, 1.02


def revised_design(
    design: FitDesign, experiment: Experiment, values: np.ndarray, library_sizes: np.ndarray | None
) -> FitDesign | None:
    """Return a better design for log2 values, genes × samples, if they call for one."""
    if len(values) < MIN_GENES or len(experiment) > _MOST_SAMPLES:
        return None
    genes = probe_genes(values)
    values = values[genes[:: max(len(genes) // _MOST_GENES, 1)]]
    sizes = np.full(len(experiment), np.nan) if library_sizes is None else library_sizes
    if revised := _without_copies(design, experiment, values, sizes):
        return revised
    return _with_removed_batch(design, experiment, values) if library_sizes is None else None


def _without_copies(
    design: FitDesign, experiment: Experiment, values: np.ndarray, library_sizes: np.ndarray
) -> FitDesign | None:
    """Leave out a sample that repeats another, unless `donor` has said that they belong together."""
    noise = np.full(len(experiment), residual_noise(values.T, experiment.regression))
    originals = find_copies(values.T, library_sizes, noise)
    are_copies = originals >= 0
    if experiment.donors is not None:
        are_copies &= experiment.donors != experiment.donors[originals]
    if not are_copies.any():
        return None
    names = design.samples.names
    if (crossed := are_copies & (experiment.cells != experiment.cells[originals])).any():
        raise UnfitStudyError(
            "In {label}, the values of {copies} are those of {originals}, but their conditions differ. Correct the "
            "matrix, or leave out the wrongly labelled samples with {@mask_obs}.",
            label=design.plan.label,
            copies=listing(names[crossed], 20),
            originals=listing(names[originals[crossed]], 20),
        )
    copies, of = listing(names[are_copies], 20), listing(names[originals[are_copies]], 20)
    note = f"left out {copies}, whose values are those of {of}"
    plan = replace(design.plan, samples=design.samples.rows[~are_copies])
    try:
        revised = design_fit(design.samples.dataset, plan, design.options, design.make_model)
    except UnfitStudyError as error:
        raise UnfitStudyError(
            "The values of {copies} are those of {originals}, and a copy is no replicate. {rest}",
            copies=copies,
            originals=of,
            rest=error.message,
        ) from None
    return _with_notes(revised, [*design.notes, note])


def _with_removed_batch(design: FitDesign, experiment: Experiment, values: np.ndarray) -> FitDesign | None:
    """Add a column of `obs` that explains no variance at all. Its removal took noise that the model must know of."""
    values = values[~np.isnan(values).any(axis=1)]
    if len(values) < MIN_GENES or not design.model.has_baseline:
        return None
    options, basis = design.options, Basis(experiment.regression)
    values = values - values.mean(axis=0)
    centred, residuals = values - values.mean(axis=1, keepdims=True), basis.split(values)[0]
    for name, column in design.samples.obs.items():
        if name in options.columns or name in (design.plan.condition, options.donor) or not isinstance(name, str):
            continue
        if (columns := _centred_columns(column)) is None:
            continue
        alone, beside_model = _orthonormal(columns), _orthonormal(basis.split(columns)[0])
        if not len(beside_model) or (df := basis.df[0] - len(beside_model)) < 1:
            continue
        rest = residuals - residuals @ beside_model.T @ beside_model
        if (varies := (noise := np.vecdot(rest, rest) / df) > 1e-12).sum() < MIN_GENES:
            continue
        # It may have been removed by itself, or with the groups kept.
        share = min(
            np.median(np.mean(along[varies] ** 2, axis=1) / noise[varies]) / special.fdtri(along.shape[1], df, 0.5)
            for along in (centred @ alone.T, residuals @ beside_model.T)
        )
        if share > _MOSTLY_REMOVED:
            continue
        # A column can miss the strong factors of the noise by chance, so the typical direction is the measure.
        variances = np.linalg.svd(rest[varies] / np.sqrt(noise[varies, None]), compute_uv=False)[: int(df)] ** 2
        if (share := share * variances.mean() / max(np.median(variances), 1e-9)) > _MOSTLY_REMOVED:
            continue
        widened = Basis(experiment.with_columns(alone.T, experiment.blocks).regression).unscaled_se / basis.unscaled_se
        if np.isnan(widened).any() or (share > _REMOVED and widened.max() < _UNEVEN):
            continue
        options = replace(options, covariates=[*options.covariates, name])
        revised = design_fit(design.samples.dataset, design.plan, options, design.make_model)
        return _with_notes(
            revised, [*design.notes, f"allowed for {name!r}, which has been regressed out of the values"]
        )
    return None


def _centred_columns(column: pd.Series) -> np.ndarray | None:
    """Spell out a complete column as columns × samples, as a covariate would be."""
    if column.dtype.kind in "Mm" or (column.dtype == object and not column.map(np.isscalar).all()):
        return None
    if (column := clean_labels(column)).isna().any():
        return None
    if column.dtype.kind in "iuf" and not is_numbering(column, by_values=True):
        columns = column.to_numpy(float)[None]
    elif (codes := label_codes(column)).max() < min(len(codes) / 2, MAX_COVARIATE_COLUMNS / 2):
        columns = np.eye(codes.max() + 1)[1:, codes]
    else:
        return None
    if not columns.size or not np.isfinite(columns).all():
        return None
    columns = columns - columns.mean(axis=1, keepdims=True)
    return divide_or_zero(columns, np.linalg.norm(columns, axis=1, keepdims=True))


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    _, lengths, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[lengths > 1e-6]


def _with_notes(design: FitDesign, earlier: list[str]) -> FitDesign:
    return replace(design, notes=list(dict.fromkeys([*earlier, *design.notes])))
