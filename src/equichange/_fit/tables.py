"""Make a study of each contrast of a fit, with its table of genes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .._checks.errors import UnfitStudyError
from .._checks.messages import listing, logger
from .._numerics.fdr import benjamini_hochberg
from .._numerics.model.fit import ModeratedFit
from .._numerics.model.slopes import allow_for_random_slopes
from .._numerics.parallel import run_tiles, tiles
from .._numerics.tails import two_sided
from .._store.columns import Columns
from .._store.records import Study
from .fitting import Fitted
from .notes import shift_note
from .stored import study_checksums


def contrast_studies(fitted: Fitted) -> list[Study]:
    """Return the studies that the fit's plan asks for."""
    plan, options, experiment, estimates = (
        fitted.design.plan,
        fitted.design.options,
        fitted.experiment,
        fitted.estimates,
    )
    _check_variances(fitted)
    uneven_cause = "unequal variances of the groups"
    if options.adapts and fitted.design.model.has_slope:
        named = options.donor is not None
        if widened := allow_for_random_slopes(estimates, fitted.values, fitted.weights, experiment, named=named):
            estimates, uneven_cause = widened, "slopes that differ between donors"
    studies, tables = [], _de_tables(estimates, fitted.genes, len(fitted.stored))
    n_too_shallow, has_untested = fitted.too_shallow.sum(axis=0), np.isnan(fitted.estimates.se).any(axis=0)
    every_checksum = study_checksums(fitted.stored, experiment)
    for number, (name, contrast) in enumerate(plan.studies.items()):
        table, notes = tables[number], list(fitted.notes)
        if "inflation" in table:
            notes.append(f"allowed for {uneven_cause}")
        if shift := float(fitted.shifts[number]):
            notes.append(shift_note(shift))
        if n_shallow := n_too_shallow[number]:
            notes.append(f"did not test {n_shallow:,} genes that are too weak for the shallow samples")
        if has_untested[number] and (only_in := _only_in_one_group(fitted, number)) is not None:
            table["only_in"] = only_in
            notes += _on_off_notes(only_in, fitted.design.samples.dataset.genes)
        table["checksum"] = next(every_checksum)
        weights = None if experiment.contrasts is None else tuple(experiment.contrasts[number])
        contrast = replace(contrast, sides=tuple(experiment.sides[number]), weights=weights)
        studies.append(Study(name, plan.group, Columns(table), plan.kind, fitted.record, contrast, shift, tuple(notes)))
    return studies


def _check_variances(fitted: Fitted) -> None:
    samples, no_variance = fitted.design.samples, fitted.estimates.no_variance
    n_tested, method = np.isfinite(fitted.estimates.se).any(axis=1).sum(), fitted.record.method
    if not n_tested:
        raise UnfitStudyError(
            "No gene of {label} varies between replicates. Check {@layer} and the labels.", label=samples.label
        )
    logger.info("Fitted %s with %s: %d samples, %d genes tested.", samples.label, method, len(samples), n_tested)
    if no_variance.any():
        logger.warning(
            "In %s, %d genes have zero variance between replicates (%s). They do not inform the prior, and those "
            "that are constant are not tested.",
            samples.label,
            no_variance.sum(),
            listing(samples.dataset.genes[fitted.genes[no_variance]], 3),
        )


def _only_in_one_group(fitted: Fitted, contrast: int) -> np.ndarray | None:
    """Mark each gene with 1 if only the cases have values, and with −1 if only the controls do."""
    sides, untested = _sides(fitted, contrast), np.flatnonzero(np.isnan(fitted.estimates.se[:, contrast]))
    if sides is None:
        return None
    cases, controls = (np.isfinite(fitted.values[np.ix_(untested, side)]).any(axis=1) for side in sides)
    only_in = np.full(len(fitted.stored), np.nan)
    only_in[fitted.genes[untested]] = cases.astype(int) - controls
    return only_in if (cases != controls).any() else None


def _sides(fitted: Fitted, contrast: int) -> list[np.ndarray] | None:
    """Mark the cases and the controls. For a contrast, they are the conditions that it adds and subtracts."""
    experiment = fitted.experiment
    if (experiment.sides[contrast] >= 0).all():
        return [experiment.cells == side for side in experiment.sides[contrast]]
    if fitted.design.plan.kind != "contrast":
        return None
    model = experiment.only(contrast).with_blocks_as_columns(None)
    assert model.contrasts is not None
    of_cells = np.bincount(experiment.cells, model.contrasts[0] @ np.linalg.pinv(model.columns))
    sides = [(sign * of_cells > 1e-8 * np.abs(of_cells).max())[experiment.cells] for sign in (1, -1)]
    return sides if all(side.any() for side in sides) else None


def _on_off_notes(only_in: np.ndarray, genes: pd.Index) -> list[str]:
    return [
        f"cannot test {len(names):,} genes that only the {side} have: {listing(names, 3)}"
        for side, names in (("cases", genes[only_in == 1]), ("controls", genes[only_in == -1]))
        if len(names)
    ]


def _de_tables(fit: ModeratedFit, genes: np.ndarray, n_genes: int) -> list[dict[str, np.ndarray]]:
    """Return the columns of each contrast, for all genes."""

    def of_every_gene(values: np.ndarray) -> np.ndarray:
        if len(genes) == n_genes:
            return values
        filled = np.full((*values.shape[:-1], n_genes), np.nan)
        filled[..., genes] = values
        return filled

    log_fc, se, df = fit.log_fc.T, fit.se.T, fit.df.T
    stat, pval, padj = np.empty((3, *se.shape))

    def test(contrasts: slice) -> None:
        np.divide(log_fc[contrasts], se[contrasts], out=stat[contrasts])
        pval[contrasts] = two_sided(stat[contrasts], df[contrasts])
        padj[contrasts] = list(map(benjamini_hochberg, pval[contrasts]))

    run_tiles(test, tiles(*se.shape))
    statistics = {"log_fc": log_fc, "se": se, "stat": stat, "df": df, "pval": pval, "padj": padj}
    common = {"mean_expr": of_every_gene(fit.mean), "prior_variance": of_every_gene(fit.prior.variance)}
    by_contrast = zip(*map(of_every_gene, statistics.values()), strict=True)
    tables = [dict(zip(statistics, own, strict=True)) | common for own in by_contrast]
    for table, inflation in zip(tables, () if fit.inflation is None else fit.inflation.T, strict=False):
        if (inflation > 1).any():
            table["inflation"] = of_every_gene(inflation)
    return tables
