"""The one path from values to a fit: settle the scale, normalise, weigh the samples, fit, and remove shifts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from .._checks.errors import InputError, Message, UnfitStudyError
from .._checks.messages import listing, logger
from .._numerics.model.counts import log_cpm, voom_trend, voom_weights
from .._numerics.model.experiment import Experiment
from .._numerics.model.fit import ModeratedFit, fit_experiment, weigh_samples
from .._numerics.parallel import map_tiles
from .._scale.signs import are_shares
from .._scale.values import Measured, read_measured
from .._store.records import Fit, Study
from .design import FitDesign
from .individuals import describe_samples, with_alike_blocks, with_donors
from .libraries import are_picked_genes, normalise_counts
from .notes import report_notes
from .plans import FitPlan
from .shifts import remove_shifts, unshifted_sizes


@dataclass(frozen=True)
class Fitted:
    """A fit, from which a tool makes its studies."""

    design: FitDesign
    experiment: Experiment
    """With its donors."""
    stored: np.ndarray
    """All genes × samples, as they are in the AnnData."""
    genes: np.ndarray
    """The positions of the genes that `values`, `weights` and `estimates` hold."""
    values: np.ndarray
    """Log2 values, with the shifts still in them."""
    weights: np.ndarray | None
    estimates: ModeratedFit
    shifts: np.ndarray
    """What was removed from each contrast."""
    record: Fit
    notes: list[str]


@dataclass(frozen=True)
class _Normalised:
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


def fit_each(plans: Sequence[FitPlan], fit: Callable[[FitPlan], list[Study]], n_jobs: int | None = None) -> list[Study]:
    """Fit every plan, skip the optional ones whose samples do not suffice, and say what was decided."""

    def attempt(plan: FitPlan) -> list[Study] | Message:
        try:
            return fit(plan)
        except UnfitStudyError as error:
            if not plan.optional:
                raise
            return error.message

    # Ctrl-C waits for the threads, so a single fit, which may be large, stays out of them.
    outcomes = list(
        map_tiles(attempt, plans, n_jobs=n_jobs, label="Fitting") if len(plans) > 1 else map(attempt, plans)
    )
    studies = [study for outcome in outcomes if not isinstance(outcome, Message) for study in outcome]
    reasons = [outcome for outcome in outcomes if isinstance(outcome, Message)]
    if not studies:
        message = Message("No group can be fitted.")
        for reason in reasons[:3]:
            message = Message("{before} {reason}", before=message, reason=reason)
        raise InputError("{message}", message=message)
    for reason in reasons:
        logger.warning(Message("Skipped. {reason}", reason=reason))
    report_notes(studies)
    return studies


def fit_values(design: FitDesign) -> Fitted:
    """Read the values of a design's samples, and fit them."""
    model, options, label = design.model, design.options, design.plan.label
    measured = read_measured(design.samples, options.request)
    samples = describe_samples(design.samples, measured.stored, options.donor or options.block)
    experiment = model.experiment(design.nuisance)
    if options.donor is not None:
        experiment = with_donors(experiment, samples["individual"], options.donor, label)
    method = options.method
    if options.adapts:
        method, content = ("voom", "counts") if measured.scale == "counts" else ("limma", "log values")
        logger.info("Using %s for %s, which holds %s.", method, label, content)
    normalised = _of_counts(measured, design, experiment) if method == "voom" else _of_logs(measured, design)
    values, weights = normalised.values, normalised.weights
    samples, notes = samples.assign(**normalised.columns), [*design.notes, *measured.notes, *normalised.notes]

    if options.donor is None and options.block is not None and not model.fits_curves:
        experiment = with_alike_blocks(experiment, values, weights)
        if experiment.donors is not None:
            notes.append(f"modelled repeated samples of one {options.block!r} as correlated")
    sample_weights = np.ones(len(samples))
    if options.adapts and model.shows_bad_samples(design.nuisance):
        sample_weights = weigh_samples(values, experiment, weights)
    if (bad := sample_weights < 1).any():
        weights = sample_weights[None] if weights is None else weights * sample_weights
        notes.append(f"down-weighted {listing(samples['sample'][bad], 5)}, far noisier than the other samples")
    uneven = sample_weights if options.adapts and not model.fits_curves and (model.has_baseline or bad.any()) else None
    fit = partial(fit_experiment, experiment=experiment, weights=weights, trend=method == "limma-trend", uneven=uneven)

    estimates, shifts = fit(values), np.zeros(len(experiment.sides))
    if options.normalize == "auto" and normalised.may_shift:
        estimates, samples, shifts = remove_shifts(estimates, values, samples, model, experiment, fit)
    samples = pd.concat([samples, model.sample_columns(experiment, design.nuisance)], axis=1)
    record = Fit(
        samples.assign(weight=sample_weights),
        method,
        measured.scale,
        design.plan.condition,
        options.layer,
        estimates.prior.df,
        normalised.voom_trend,
    )
    return Fitted(
        design, experiment, measured.stored, normalised.genes, values, weights, estimates, shifts, record, notes
    )


def _of_logs(measured: Measured, design: FitDesign) -> _Normalised:
    may_shift = design.options.adapts and design.model.has_baseline
    may_shift = may_shift and not are_shares(measured.stored) and not are_picked_genes(measured)
    return _Normalised(np.arange(len(measured.values)), measured.values, measured.columns, may_shift)


def _of_counts(measured: Measured, design: FitDesign, experiment: Experiment) -> _Normalised:
    groups = experiment.cells if design.plan.kind == "groups" else None
    libraries = normalise_counts(measured, design.options, design.model.smallest_group(experiment), groups)
    genes, library_sizes = libraries.genes, libraries.sizes
    if libraries.whole is not None:
        library_sizes = unshifted_sizes(libraries.whole, library_sizes, design.model, experiment)
    counts = measured.values if len(genes) == len(measured.values) else measured.values[genes]
    values = log_cpm(counts, library_sizes)
    trend = voom_trend(values, library_sizes, experiment)
    weights = voom_weights(values, library_sizes, experiment, trend)
    columns = measured.columns | {"library_size": library_sizes}
    return _Normalised(genes, values, columns, libraries.are_from_these_genes, libraries.notes, weights, trend.tolist())
