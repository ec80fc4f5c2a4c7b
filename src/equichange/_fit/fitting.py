"""The one path from values to a fit: settle the scale, normalise, weigh the samples, fit, and remove shifts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from .._checks.errors import InputError, Message, UnfitStudyError
from .._checks.messages import listing, logger
from .._numerics.model.counts import shallow_bias
from .._numerics.model.experiment import Experiment
from .._numerics.model.fit import ModeratedFit, fit_experiment, weigh_samples
from .._numerics.parallel import map_tiles
from .._scale.values import read_measured
from .._store.inputs import STUDY_COLUMN
from .._store.records import Fit, Study
from .design import FitDesign
from .hidden import factor_columns, factor_note, hidden_factors
from .individuals import describe_samples, with_alike_blocks, with_donors
from .normalising import normalise, with_new_weights
from .notes import report_notes
from .plans import FitPlan
from .revisions import revised_design
from .shifts import level_of, remove_shifts

_CONTENTS = {"counts": "counts", "linear": "linear values", "intensities": "intensities", "log": "log values"}
# In standard errors.
_LARGEST_BIAS = 0.25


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
    too_shallow: np.ndarray
    """Genes × contrasts: where unequal depths alone would look like a change, so that there is no estimate."""
    record: Fit
    notes: list[str]


def fit_each(
    plans: Sequence[FitPlan], fit: Callable[[FitPlan], list[Study]], *, in_threads: bool = True
) -> list[Study]:
    """Fit every plan, skip the optional ones whose samples do not suffice, and say what was decided."""

    def attempt(plan: FitPlan) -> list[Study] | Message:
        try:
            return fit(plan)
        except UnfitStudyError as error:
            if not plan.optional:
                raise
            return error.message

    # A single fit shows the progress of its own steps.
    outcomes = list(
        map_tiles(attempt, plans, label="Fitting", in_threads=in_threads) if len(plans) > 1 else map(attempt, plans)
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
    measured = read_measured(design.samples, options.request, _batches(design) if options.adapts else ())
    samples = describe_samples(design.samples, measured.stored, options.donor or options.block)
    experiment = model.experiment(design.nuisance)
    if options.donor is not None:
        experiment = with_donors(experiment, samples["individual"], options.donor, label)
    method = options.method
    if options.adapts:
        method = {"counts": "voom", "linear": "limma-trend"}.get(measured.scale, "limma")
        logger.info("Using %s for %s, which holds %s.", method, label, _CONTENTS[measured.scale])
    normalised = normalise(measured, design, experiment, method)
    values, weights = normalised.values, normalised.weights
    library_sizes = normalised.columns.get("library_size")
    if options.adapts and (revised := revised_design(design, experiment, values, library_sizes)):
        return fit_values(revised)
    samples, notes = samples.assign(**normalised.columns), [*design.notes, *measured.notes, *normalised.notes]

    if options.donor is None and options.block is not None and not model.fits_curves:
        experiment = with_alike_blocks(experiment, values, weights)
        if experiment.donors is not None:
            notes.append(f"modelled repeated samples of one {options.block!r} as correlated")
    if options.hidden:
        factors = hidden_factors(design, experiment, values, weights)
        experiment = experiment.with_columns(factors, experiment.blocks)
        normalised = with_new_weights(normalised, design, experiment)
        weights, samples = normalised.weights, samples.assign(**factor_columns(factors))
        notes.append(factor_note(factors))
    sample_weights = np.ones(len(samples))
    if options.adapts and model.shows_bad_samples(design.nuisance):
        sample_weights = weigh_samples(values, experiment, weights)
    if (bad := sample_weights < 1).any():
        weights = sample_weights[None] if weights is None else weights * sample_weights
        notes.append(f"down-weighted {listing(samples['sample'][bad], 5)}, far noisier than the other samples")
    uneven = sample_weights if options.adapts and not model.fits_curves and (model.has_baseline or bad.any()) else None
    fit = partial(fit_experiment, experiment=experiment, weights=weights, trend=method == "limma-trend", uneven=uneven)

    estimates, shifts = fit(values), np.zeros(len(experiment.sides))
    too_shallow = np.zeros(estimates.se.shape, bool)
    if options.adapts and measured.scale == "counts":
        bias = shallow_bias(measured.values[normalised.genes], normalised.columns["library_size"], experiment, weights)
        too_shallow = np.abs(bias) > _LARGEST_BIAS * estimates.se
        estimates = _without(estimates, too_shallow)
    if options.normalize == "auto" and normalised.may_shift:
        shifted = remove_shifts(estimates, values, samples, level_of(measured), model, experiment, fit)
        estimates, samples, shifts = shifted.estimates, shifted.samples, shifted.shifts
    samples = samples.assign(**model.sample_columns(experiment, design.nuisance).arrays)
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
        design,
        experiment,
        measured.stored,
        normalised.genes,
        values,
        weights,
        estimates,
        shifts,
        too_shallow,
        record,
        notes,
    )


def _batches(design: FitDesign) -> list[np.ndarray]:
    """Return the codes of each label that the model allows for without testing it."""
    obs, cells = design.samples.obs, design.model.cells
    columns = [column for column in (*design.options.columns, STUDY_COLUMN) if column in obs]
    codings = [pd.factorize(obs[column], use_na_sentinel=False)[0] for column in columns]
    # A gene that one condition lacks is a finding, so a batch must hold several.
    return [codes for codes in codings if codes.any() and (pd.Series(cells).groupby(codes).nunique() > 1).all()]


def _without(estimates: ModeratedFit, untested: np.ndarray) -> ModeratedFit:
    if not untested.any():
        return estimates
    log_fc, se, df = (np.where(untested, np.nan, part) for part in (estimates.log_fc, estimates.se, estimates.df))
    return replace(estimates, log_fc=log_fc, se=se, df=df)
