"""Fit a plan: read its samples, settle their scale, donors and weights, and make its studies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.errors import UnfitStudyError
from .._checks.messages import listing, logger
from .._numerics.fdr import benjamini_hochberg
from .._numerics.model.counts import log_cpm, voom_trend, voom_weights
from .._numerics.model.experiment import Experiment
from .._numerics.model.fit import ModeratedFit, fit_experiment, weigh_samples
from .._numerics.model.linear import Basis
from .._numerics.model.slopes import allow_for_random_slopes
from .._numerics.parallel import map_tiles
from .._numerics.tails import two_sided
from .._scale.signs import are_shares
from .._scale.values import Measured, ScaleRequest, nonempty_samples, read_measured
from .._store.records import Fit, Study
from .cohorts import with_cohorts
from .columns import Built, build_experiment, complete_samples
from .formulas import Formula
from .individuals import describe_samples, pseudobulk_repeats, with_alike_blocks, with_donors
from .libraries import are_picked_genes, normalise_counts
from .notes import report_notes, shift_note
from .plans import Plan
from .shifts import remove_shifts, unshifted_sizes
from .stored import design_columns, study_checksums


@dataclass(frozen=True)
class Settings:
    """The arguments of `tl.de` that say how to fit."""

    method: str
    normalize: str = "none"
    log_base: float | None = None
    layer: str | None = None
    min_count: float = 10
    formula: Formula | None = None
    block: str | None = None
    donor: str | None = None
    covariates: Sequence[str] = ()

    @property
    def scale(self) -> ScaleRequest:
        scale = {"auto": "auto", "voom": "counts"}.get(self.method, "log")
        return ScaleRequest(scale, self.layer, self.log_base)


@dataclass(frozen=True)
class _Scaled:
    """The tested genes as log2 values."""

    genes: np.ndarray
    values: np.ndarray
    samples: pd.DataFrame
    """With the columns of the scale."""
    may_shift: bool
    """Whether a shift of all genes can be taken for an error of normalisation."""
    notes: Sequence[str] = ()
    weights: np.ndarray | None = None
    voom_trend: np.ndarray | None = None


def fit_each(plans: Sequence[Plan], fit: Callable[[Plan], list[Study]], n_jobs: int | None = None) -> list[Study]:
    """Fit every plan, skip the optional ones whose samples do not suffice, and say what was decided."""

    def attempt(plan: Plan) -> list[Study] | str:
        try:
            return fit(plan)
        except UnfitStudyError as error:
            if not plan.optional:
                raise
            return str(error)

    # Ctrl-C waits for the threads, so a single fit, which may be large, stays out of them.
    outcomes = list(
        map_tiles(attempt, plans, n_jobs=n_jobs, label="Fitting") if len(plans) > 1 else map(attempt, plans)
    )
    studies = [study for outcome in outcomes if not isinstance(outcome, str) for study in outcome]
    reasons = [outcome for outcome in outcomes if isinstance(outcome, str)]
    if not studies:
        raise ValueError(" ".join(["No group can be fitted.", *reasons[:3]]))
    for reason in reasons:
        logger.warning("Skipped. %s", reason)
    report_notes(studies)
    return studies


def fit_plan(adata: AnnData, plan: Plan, settings: Settings) -> list[Study]:
    """Build a plan's model and fit it."""
    needed = [(column, "covariates") for column in settings.covariates]
    needed += [] if settings.block is None else [(settings.block, "block")]
    needed += [(plan.condition, "condition")] if plan.kind == "slope" else []
    needed += [] if settings.formula is None else [(column, "formula") for column in settings.formula.variables]
    complete, notes = complete_samples(adata.obs.iloc[plan.samples], list(dict(needed).items()), plan.label)
    rows, of_empty = nonempty_samples(adata, plan.samples[complete], settings.layer, plan.label)
    plan, notes = replace(plan, samples=rows), notes + of_empty
    obs = adata.obs.iloc[plan.samples]
    build = partial(build_experiment, obs, plan, settings.formula, settings.block)
    built = build(settings.covariates)

    donor, parts = pseudobulk_repeats(adata, obs, built.experiment.cells, settings.donor or settings.block, plan.label)
    if donor is not None:
        modelled = [*settings.covariates, settings.block, *(settings.formula.variables if settings.formula else ())]
        if parts := [column for column in parts if column not in modelled]:
            built = build([*settings.covariates, *parts])
            notes.append(f"fitted all levels of {listing(parts)} together, as repeats of each {donor!r}")
        settings = replace(settings, donor=settings.donor or donor)
    trusted = settings.method != "auto" or settings.formula is not None
    built, of_cohorts = with_cohorts(built, obs, plan, trusted=trusted)
    measured = read_measured(adata, plan.samples, settings.scale, plan.label)
    return fit_built(adata, plan, built, measured, settings, notes + of_cohorts + measured.notes)


def fit_built(
    adata: AnnData, plan: Plan, built: Built, measured: Measured, settings: Settings, notes: list[str]
) -> list[Study]:
    """Fit a model to its values. `notes` are the decisions so far."""
    experiment, method, adapt = built.experiment, settings.method, settings.method == "auto"
    samples = describe_samples(adata, plan.samples, measured.stored, settings.donor or settings.block)
    samples = samples.assign(label=built.labels, level=built.levels, **measured.columns)
    if settings.donor is not None:
        experiment = with_donors(experiment, samples["individual"], settings.donor, plan.label)
    if adapt:
        counts = measured.scale == "counts"
        method = "voom" if counts else "limma"
        logger.info("Using %s for %s, which holds %s.", method, plan.label, "counts" if counts else "log values")
    if method == "voom":
        scaled = _scaled_counts(adata, measured, samples, experiment, plan, settings)
    else:
        may_shift = adapt and not are_shares(measured.stored) and not are_picked_genes(adata, measured)
        scaled = _Scaled(np.arange(adata.n_vars), measured.values, samples, may_shift)
    notes = [*notes, *scaled.notes]

    weights, own_weights = scaled.weights, np.ones(len(samples))
    if settings.donor is None and settings.block is not None:
        experiment = with_alike_blocks(experiment, scaled.values, weights)
        if experiment.donors is not None:
            notes = [*notes, f"modelled repeated samples of one {settings.block!r} as correlated"]
    if adapt and (bad := (own_weights := weigh_samples(scaled.values, experiment, weights)) < 1).any():
        weights = own_weights[None] if weights is None else weights * own_weights
        notes = [*notes, f"down-weighted {listing(samples['sample'][bad], 5)}, far noisier than the other samples"]
    trend, uneven = method == "limma-trend", own_weights if adapt else None
    fit_values = partial(fit_experiment, experiment=experiment, weights=weights, trend=trend, uneven=uneven)
    fit = fit_values(scaled.values)
    _check_fit(adata, plan, fit, scaled.genes, method)

    samples, shifts = scaled.samples, np.zeros(len(built.contrasts))
    if settings.normalize == "auto" and scaled.may_shift:
        fit, samples, shifts = remove_shifts(fit, scaled.values, samples, experiment, fit_values)
    uneven_cause = "unequal variances of the groups"
    if adapt and plan.kind == "slope":
        widened = allow_for_random_slopes(fit, scaled.values, weights, experiment, named=settings.donor is not None)
        if widened is not None:
            fit, uneven_cause = widened, "slopes that differ between donors"
    record = Fit(
        pd.concat([samples, design_columns(experiment).assign(weight=own_weights)], axis=1),
        method,
        measured.scale,
        plan.condition,
        settings.layer,
        fit.prior.df,
        None if scaled.voom_trend is None else scaled.voom_trend.tolist(),
    )
    studies = []
    every_checksum = study_checksums(measured.stored, experiment)
    for number, (name, contrast) in enumerate(built.contrasts.items()):
        table, own_notes = _de_table(fit, number, scaled.genes, adata.n_vars), list(notes)
        if "inflation" in table:
            own_notes.append(f"allowed for {uneven_cause}")
        if shifts[number]:
            own_notes.append(shift_note(shifts[number]))
        table["checksum"] = next(every_checksum)
        study = Study(name, plan.group, pd.DataFrame(table, copy=False), plan.kind, record, contrast)
        studies.append(replace(study, shift=float(shifts[number]), notes=tuple(own_notes)))
    return studies


def _scaled_counts(
    adata: AnnData, measured: Measured, samples: pd.DataFrame, experiment: Experiment, plan: Plan, settings: Settings
) -> _Scaled:
    if plan.kind == "groups":
        smallest_group = float(np.bincount(experiment.cells).min())
    else:
        smallest_group = 1 / Basis(experiment.regression).leverage().max()
    libraries = normalise_counts(
        adata,
        measured,
        settings.scale,
        smallest_group,
        plan.label,
        groups=experiment.cells if plan.kind == "groups" else None,
        normalize=settings.normalize,
        min_count=settings.min_count,
    )
    genes, library_sizes = libraries.genes, libraries.sizes
    if libraries.whole is not None:
        library_sizes = unshifted_sizes(libraries.whole, library_sizes, experiment)
    counts = measured.values if len(genes) == adata.n_vars else measured.values[genes]
    values = log_cpm(counts, library_sizes)
    trend = voom_trend(values, library_sizes, experiment)
    weights = voom_weights(values, library_sizes, experiment, trend)
    samples = samples.assign(library_size=library_sizes)
    return _Scaled(genes, values, samples, libraries.are_own, libraries.notes, weights, trend)


def _check_fit(adata: AnnData, plan: Plan, fit: ModeratedFit, genes: np.ndarray, method: str) -> None:
    n_tested = np.isfinite(fit.se).any(axis=1).sum()
    if not n_tested:
        raise UnfitStudyError(f"No gene of {plan.label} varies between replicates. Check `layer` and the labels.")
    logger.info("Fitted %s with %s: %d samples, %d genes tested.", plan.label, method, len(plan.samples), n_tested)
    if fit.no_variance.any():
        logger.warning(
            "In %s, %d genes have zero variance between replicates (%s). They do not inform the prior, and those "
            "that are constant are not tested.",
            plan.label,
            fit.no_variance.sum(),
            listing(adata.var_names[genes[fit.no_variance]], 3),
        )


def _de_table(fit: ModeratedFit, contrast: int, genes: np.ndarray, n_genes: int) -> dict[str, np.ndarray]:
    log_fc, se, df = fit.log_fc[:, contrast], fit.se[:, contrast], fit.df[:, contrast]
    pval = two_sided(log_fc / se, df)
    columns = {"log_fc": log_fc, "se": se, "stat": log_fc / se, "df": df, "pval": pval}
    columns |= {"padj": benjamini_hochberg(pval), "mean_expr": fit.mean, "prior_variance": fit.prior.variance}
    if fit.inflation is not None and (fit.inflation[:, contrast] > 1).any():
        columns["inflation"] = fit.inflation[:, contrast]
    filled = np.full((len(columns), n_genes), np.nan)
    filled[:, genes] = list(columns.values())
    return dict(zip(columns, filled, strict=True))
