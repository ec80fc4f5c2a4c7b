"""Bring the values of a fit to log2, and choose the genes that are expressed well enough to test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._checks.errors import UnfitStudyError
from .._numerics.model.counts import in_enough_samples, log_cpm, voom_trend, voom_trend_by_cell, voom_weights
from .._numerics.model.experiment import Experiment
from .._numerics.model.fit import fit_experiment
from .._scale.signs import are_shares
from .._scale.values import Measured
from .._store.columns import Columns
from .design import FitDesign
from .libraries import are_picked_genes, normalise_counts
from .model import FitModel
from .shifts import remove_shifts


@dataclass(frozen=True)
class Normalised:
    """The tested genes as log2 values."""

    genes: np.ndarray
    values: np.ndarray
    columns: dict[str, np.ndarray]
    """For the fit's samples."""
    may_shift: bool
    """Whether a shift of all genes can be taken for an error of normalisation."""
    notes: Sequence[str] = ()
    weights: np.ndarray | None = None
    voom_trend: list[list[float]] | None = None


def normalise(measured: Measured, design: FitDesign, experiment: Experiment, method: str) -> Normalised:
    """Filter counts and linear values, and give counts their library sizes, and for voom their weights."""
    if measured.scale == "counts":
        return _of_counts(measured, design, experiment, weighted=method == "voom")
    genes, values = np.arange(len(measured.values)), measured.values
    if measured.scale == "linear":
        # Up to what was added before the log, a value says more about that than about the gene.
        is_expressed = np.exp2(values) > 2 * measured.columns["added"]
        genes = np.flatnonzero(in_enough_samples(is_expressed, design.model.smallest_group(experiment)))
        if not len(values := values[genes]):
            raise UnfitStudyError("No gene of {label} is expressed in a whole group.", label=design.plan.label)
    may_shift = design.options.adapts and design.model.has_baseline
    may_shift = may_shift and (measured.scale != "log" or not are_shares(measured.stored))
    return Normalised(genes, values, measured.columns, may_shift and not are_picked_genes(measured))


def _of_counts(measured: Measured, design: FitDesign, experiment: Experiment, *, weighted: bool) -> Normalised:
    smallest_group, are_groups = design.model.smallest_group(experiment), design.plan.kind == "groups"
    libraries = normalise_counts(measured, design.options, smallest_group, experiment.cells, are_groups=are_groups)
    genes, library_sizes = libraries.genes, libraries.sizes
    if libraries.whole is not None:
        library_sizes = _unshifted_sizes(libraries.whole, library_sizes, design.model, experiment)
    values = log_cpm(measured.values if len(genes) == len(measured.values) else measured.values[genes], library_sizes)
    columns = measured.columns | {"library_size": library_sizes}
    normalised = Normalised(genes, values, columns, libraries.are_from_these_genes, libraries.notes)
    return _with_voom(normalised, design, experiment) if weighted else normalised


def with_new_weights(normalised: Normalised, design: FitDesign, experiment: Experiment) -> Normalised:
    """Keep the genes and their values, and suit any weights to a model that has grown."""
    return normalised if normalised.voom_trend is None else _with_voom(normalised, design, experiment)


def _with_voom(normalised: Normalised, design: FitDesign, experiment: Experiment) -> Normalised:
    values, library_sizes = normalised.values, normalised.columns["library_size"]
    trend = (voom_trend_by_cell if design.options.adapts else voom_trend)(values, library_sizes, experiment)
    weights = voom_weights(values, library_sizes, experiment, trend)
    return replace(normalised, weights=weights, voom_trend=trend.tolist())


def _unshifted_sizes(counts: np.ndarray, sizes: np.ndarray, model: FitModel, experiment: Experiment) -> np.ndarray:
    """Return the library sizes that a fit of these counts ends with."""
    values, samples = log_cpm(counts, sizes), Columns({"library_size": sizes})
    weights = voom_weights(values, sizes, experiment, voom_trend(values, sizes, experiment))
    fit = partial(fit_experiment, experiment=experiment, weights=weights)
    shifted = remove_shifts(fit(values), values, samples, "counts", model, experiment, fit)
    return shifted.samples["library_size"]
