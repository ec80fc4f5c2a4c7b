"""Settle a dose series' scale, weights and repeats, and read it again in the same form."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.messages import listing, logger, one_warning
from ..._fit.fitting import fit_each
from ..._fit.individuals import with_alike_blocks
from ..._fit.libraries import normalise_counts
from ..._fit.plans import Plan
from ..._fit.stored import design_columns, read_log_values
from ..._numerics.model.counts import voom_trend, voom_weights
from ..._numerics.model.donors import Repeats
from ..._numerics.model.uneven import sample_weights
from ..._runner.run import run
from ..._scale.values import ScaleRequest, nonempty_samples, read_measured, to_log2
from ..._store.matrix import checksums
from ..._store.records import Fit, Kind, Study
from ..._store.studies import replace_studies
from .design import DoseRequest, design_series, plan_series
from .stats.screen import Screen, sample_shifts, screen
from .stats.series import N_PARAMETERS, DoseDesign, Series

# Takes a series, its tests and its label, and returns the study's columns and its extras.
FitCurves = Callable[[Series, Screen, str], tuple[dict[str, Any], dict[str, Any]]]


@dataclass(frozen=True)
class _Prepared:
    """A series that is ready for its curves."""

    genes: np.ndarray
    """The positions of the genes that `series` and `tests` hold."""
    series: Series
    tests: Screen
    fit: Fit
    checksums: np.ndarray
    """Of all genes."""
    notes: list[str]


def fit_series(adata: AnnData, kind: Kind, fit: FitCurves, request: DoseRequest, mask_obs: Any) -> list[Study]:
    """Make a study of each series, with one warning for all."""

    def fit_plan(plan: Plan) -> list[Study]:
        prepared = _prepare(adata, plan, request)
        columns, extras = fit(prepared.series, prepared.tests, plan.label)
        table = _for_every_gene(pd.DataFrame(columns, prepared.genes), adata.n_vars).assign(checksum=prepared.checksums)
        tally = table["status"].value_counts(sort=False)
        logger.info("Genes of %s: %s.", plan.label, ", ".join(f"{n:,} {status}" for status, n in tally.items() if n))
        (name,) = plan.studies
        return [Study(name, plan.group, table, kind, prepared.fit, notes=tuple(prepared.notes), extras=extras)]

    with one_warning():
        # The threads go to the genes of a series.
        return fit_each(plan_series(adata, kind, request, mask_obs), fit_plan, n_jobs=1)


def _for_every_gene(table: pd.DataFrame, n_genes: int) -> pd.DataFrame:
    whole, flags = table.reindex(range(n_genes)), table.select_dtypes(bool)
    whole[flags.columns] = flags.reindex(whole.index, fill_value=False)
    return whole.assign(status=whole["status"].fillna("not_tested"))


def _prepare(adata: AnnData, plan: Plan, request: DoseRequest) -> _Prepared:
    """Read a series, and test its genes for a response."""
    scale, label = ScaleRequest(request.scale, request.layer, request.log_base, "scale"), plan.label
    filled, notes = nonempty_samples(adata, plan.samples, request.layer, label)
    rows, design, of_design = design_series(adata, replace(plan, samples=filled), request)
    measured = read_measured(adata, rows, scale, label)
    values, counts, notes = measured.stored, measured.scale == "counts", notes + of_design + measured.notes

    samples = pd.DataFrame({"sample": adata.obs_names[rows].to_numpy(object), "dose": design.dose, **measured.columns})
    nuisance = replace(design.experiment, columns=design.covariates)
    samples = pd.concat([samples, design_columns(nuisance)], axis=1).assign(weight=1.0)
    samples["label"] = [f"{dose:g}" for dose in design.dose]
    genes, trend = measured.genes, None
    if counts:
        replicates = max(2, int(np.bincount(design.doses.of_sample).min()))
        libraries = normalise_counts(adata, measured, scale, replicates, label)
        genes, samples["library_size"], notes = libraries.genes, libraries.sizes, notes + libraries.notes
        logger.info("The counts of %s are normalised (TMM) and logged; %d genes have enough.", label, len(genes))
        trend = voom_trend(to_log2(values[genes], samples), libraries.sizes, design.experiment)
    series = _weighted(to_log2(values[genes], samples), design, samples, trend)

    # Without replicates, a sample on a steep part of the curves would pass for a bad one.
    replicated = design.is_replicated or len(design.dose) >= 2 * len(design.doses.levels)
    own = sample_weights(series.values, design.experiment, series.weights) if replicated else np.ones(len(samples))
    if (bad := own < 1).any():
        samples["weight"] = own
        series = _weighted(series.values, design, samples, trend)
        notes.append(f"down-weighted {listing(samples['sample'][bad], 5)}, far noisier than the other samples")
    if counts and libraries.are_own and (shifts := sample_shifts(series)).any():
        # TMM is misled when many genes go the same way.
        samples["library_size"] = (samples["library_size"] + 1) * np.exp2(shifts) - 1
        series = _weighted(to_log2(values[genes], samples), design, samples, trend)
        notes.append("removed a shift that TMM left in the unchanged genes")
    uneven = samples["weight"].to_numpy()
    if request.block is not None and (repeats := _alike_repeats(series)):
        samples["donor"] = design.blocks
        series, uneven = series.averaged(repeats), repeats.units.sums(uneven) / repeats.units.sizes
        notes.append(f"averaged the samples of one {request.block!r} and dose, which are more alike than replicates")

    tests = screen(series, uneven, needs_control=plan.kind == "benchmark_dose")
    corners = None if trend is None else trend.tolist()
    method = "log-logistic" if plan.kind == "dose_response" else "benchmark dose"
    fit = Fit(samples, method, measured.scale, request.dose, request.layer, voom_trend=corners)
    return _Prepared(genes, series, tests, fit, checksums(values), notes)


def load_series(study: Study, genes: np.ndarray) -> tuple[Series, np.ndarray]:
    """Read some genes as their curves saw them, and name the columns."""
    assert study.fit is not None
    samples, trend = study.fit.samples, study.fit.voom_trend
    covariates = samples.filter(like="column_").to_numpy(float)
    design = DoseDesign(samples["dose"].to_numpy(float), covariates, samples["block"].to_numpy())
    series = _weighted(read_log_values(study, genes), design, samples, None if trend is None else np.array(trend))
    if samples["donor"].iloc[0] < 0:
        return series, samples["sample"].to_numpy()
    repeats = Repeats(replace(design.experiment, donors=design.blocks))
    return series.averaged(repeats), samples["sample"].to_numpy()[repeats.first]


def _weighted(values: np.ndarray, design: DoseDesign, samples: pd.DataFrame, trend: np.ndarray | None) -> Series:
    own = samples["weight"].to_numpy()
    if trend is None:
        return Series(values, design, own[None] if (own < 1).any() else None)
    return Series(
        values, design, own * voom_weights(values, samples["library_size"].to_numpy(), design.experiment, trend)
    )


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
    fit: FitCurves,
    request: DoseRequest,
    params: Mapping[str, Any],
    *,
    mask_obs: Any,
    key_added: str,
    copy: bool,
) -> AnnData | None:
    """`fit` each dose series, and store the studies in place of all earlier ones under the key."""

    def compute() -> list[Study]:
        return fit_series(adata, kind, fit, request.checked(adata), mask_obs)

    def store(target: AnnData, studies: list[Study]) -> None:
        replace_studies(target, key_added, kind, studies, {**params, **asdict(request.checked(adata))})

    return run(adata, kind, compute, store, key_added=key_added, copy=copy)
