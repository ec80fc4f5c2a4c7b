"""Fit each dose series, and read it again in the same form."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from ..._checks.arguments import check_choice
from ..._checks.labels import as_label
from ..._checks.messages import logger, one_warning
from ..._fit.design import design_fit
from ..._fit.fitting import Fitted, fit_each, fit_values
from ..._fit.individuals import with_alike_blocks
from ..._fit.notes import shift_note
from ..._fit.options import SCALES, FitOptions
from ..._fit.plans import FitPlan
from ..._fit.selection import study_column
from ..._fit.stored import read_log_values
from ..._numerics.model.counts import voom_weights
from ..._numerics.model.donors import Repeats
from ..._runner.registry import methods
from ..._runner.run import run
from ..._scale.values import to_log2
from ..._store.columns import Columns
from ..._store.dataset import Dataset
from ..._store.gene_tables import for_every_gene
from ..._store.matrix import checksums
from ..._store.records import Fit, Kind, Study
from ..._store.studies import replace_studies
from .design import DoseModel, DoseRequest, plan_series
from .stats.noisy_doses import CLEARLY_NOISY
from .stats.screen import Screen, screen
from .stats.series import N_PARAMETERS, DoseDesign, Doses, Series

# Takes a series, its tests and its label, and returns the study's columns and its extras.
FitCurves = Callable[[Series, Screen, str], tuple[dict[str, Any], dict[str, Any]]]


def _series_study(fitted: Fitted, fit_curves: FitCurves) -> Study:
    """Test a series' genes for a response, and fit their curves."""
    plan, block, notes = fitted.design.plan, fitted.design.options.block, list(fitted.notes)
    record = replace(fitted.record, method="log-logistic" if plan.kind == "dose_response" else "benchmark dose")
    present = ~np.isnan(fitted.values).all(axis=1) & ~fitted.too_shallow.any(axis=1)
    genes, uneven = fitted.genes[present], record.samples["weight"]
    series = _series(to_log2(fitted.stored[genes], record.samples), record)
    if shift := float(max(fitted.shifts, key=abs)):
        notes.append(shift_note(shift))
    if block is not None and (repeats := _alike_repeats(series)):
        record = replace(record, samples=record.samples.assign(donor=series.design.blocks))
        series, uneven = series.averaged(repeats), repeats.units.sums(uneven) / repeats.units.sizes
        notes.append(f"averaged the samples of one {block!r} and dose, which are more alike than replicates")

    tests = screen(series, uneven, needs_control=plan.kind == "benchmark_dose")
    # A single odd sample may be a response, so only replicates can tell the curves of a noisy dose.
    variances = np.where(series.design.is_replicated & (tests.dose_variances > CLEARLY_NOISY), tests.dose_variances, 1)
    if (variances > 1).any():
        series, samples = series.with_dose_variances(variances), record.samples
        of_samples = variances[Doses.of(samples["dose"]).of_sample]
        record = replace(record, samples=samples.assign(weight=samples["weight"] / of_samples))
        noisy = samples.take(of_samples > 1).frame().sort_values("dose")["label"].unique()
        notes.append(f"down-weighted dose {', '.join(noisy)}, noisier than the other doses")
    columns, extras = fit_curves(series, tests, plan.label)
    untested = {name: False for name, column in columns.items() if column.dtype == bool} | {"status": "not_tested"}
    table = {name: for_every_gene(its, genes, len(fitted.stored), untested.get(name)) for name, its in columns.items()}
    tally = zip(table["status"].categories, np.bincount(table["status"].codes), strict=False)
    logger.info("Genes of %s: %s.", plan.label, ", ".join(f"{n:,} {status}" for status, n in tally if n))
    table["checksum"] = checksums(fitted.stored)
    (name,) = plan.studies
    return Study(name, plan.group, Columns(table), plan.kind, record, shift=shift, notes=tuple(notes), extras=extras)


def load_series(study: Study, genes: np.ndarray) -> tuple[Series, np.ndarray]:
    """Read some genes as their curves saw them, and name the columns."""
    assert study.fit is not None
    series, names = _series(read_log_values(study, genes), study.fit), study.samples["sample"]
    if study.samples["donor"][0] < 0:
        return series, names
    repeats = Repeats(replace(series.design.experiment, donors=series.design.blocks))
    return series.averaged(repeats), names[repeats.first]


def _series(values: np.ndarray, fit: Fit) -> Series:
    """Give log2 values the design and the weights that a fit has recorded."""
    samples, weights = fit.samples, fit.samples["weight"]
    design = DoseDesign(samples["dose"], samples.matrix("column_"), samples["block"])
    if fit.voom_trend is None:
        return Series(values, design, weights[None] if (weights < 1).any() else None)
    precisions = voom_weights(values, samples["library_size"], design.experiment, np.array(fit.voom_trend))
    return Series(values, design, weights * precisions)


def _alike_repeats(series: Series) -> Repeats | None:
    """Find repeats that are technical, like the wells of one culture, if their means are enough for a curve."""
    design = series.design
    if not design.is_replicated or not design.blocks.any():
        return None
    repeats = Repeats.find(with_alike_blocks(design.experiment, series.values, series.weights))
    return repeats if repeats and series[:1].averaged(repeats).design.free_df >= N_PARAMETERS else None


def run_doses(
    adata: AnnData,
    kind: Kind,
    fit_curves: FitCurves,
    request: DoseRequest,
    options: FitOptions,
    params: Mapping[str, Any],
    *,
    mask_obs: Any,
    key_added: str,
    copy: bool,
) -> AnnData | None:
    """Fit each dose series, and store the studies in place of all earlier ones under the key."""
    check_choice("scale", options.scale, SCALES)
    dataset = Dataset(adata)

    def fit(plan: FitPlan) -> list[Study]:
        return [_series_study(fit_values(design_fit(dataset, plan, options, DoseModel)), fit_curves)]

    def compute() -> tuple[list[Study], DoseRequest]:
        control = None if request.control is None else as_label(request.control)
        settled = replace(request, study=study_column(dataset, request.study), control=control)
        with one_warning():
            # The threads go to the genes of a series.
            studies = fit_each(plan_series(dataset, kind, settled, mask_obs), fit, in_threads=False)
        options.refuse_unused_base(studies)
        return studies, settled

    def store(target: AnnData, outcome: tuple[list[Study], DoseRequest]) -> None:
        studies, settled = outcome
        of_fit = {
            name: getattr(options, name) for name in ("block", "covariates", "scale", "normalize", "log_base", "layer")
        }
        replace_studies(target, key_added, kind, studies, {**params, **vars(settled), **of_fit})

    return run(adata, methods()[kind], compute, store, key_added=key_added, copy=copy)
