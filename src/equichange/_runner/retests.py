"""What RBM and SAM share: choosing the fits to test again, and describing the new tests."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from .._checks.messages import listing, logger
from .._store.gene_tables import for_every_gene
from .._store.records import Retest, Study, maker, refuse_screens
from .._store.selection import select_studies
from .._store.studies import existing_set

# The level at which messages judge whether anything can be significant.
USUAL_ALPHA = 0.05


def fits_to_retest(
    adata: AnnData, names: Sequence[str] | None, de_key: str, key_added: str, retest: str
) -> list[Study]:
    """Return the chosen studies that have samples, and make sure that the result will replace nothing but its like."""
    studies, method = select_studies(adata, names, de_key), f"tl.{retest}"
    if retested := [study for study in studies if study.retest]:
        raise ValueError(
            f"The key {de_key!r} holds a result of `{retested[0].made_by}`, but `{method}` starts from the fit. "
            f"Pass `de_key={retested[0].extras['de_key']!r}`."
        )
    if (stored := existing_set(adata, key_added)) and len(others := stored.catalogue.query("retest != @retest")):
        raise ValueError(
            f"The key {key_added!r} holds results of `{maker(*others[['kind', 'retest']].iloc[0])}`, which `{method}` "
            "must not overwrite. Choose another `key_added`."
        )
    refuse_screens(studies, f"`{method}`", "Its p-values are calibrated as they are: see `get.de` and `pl.guides`.")
    imported = dict.fromkeys(study.name for study in studies if study.kind == "table")
    fitted = [study for study in studies if study.kind != "table"]
    problem = f"`{method}` resamples samples, which imported tables lack: {listing(imported)}."
    if imported and (names is not None or not fitted):
        raise ValueError(f"{problem} Use their own p-values, or fit their samples with `tl.de`.")
    if imported:
        logger.warning("%s They are skipped, and keep their own p-values in comparisons.", problem)
    for study in fitted:
        if not study.table.count("se"):
            raise ValueError(f"None of the remaining genes was tested in {study.label}. Leave it out with `studies=`.")
    return fitted


def retested_study(
    fit: Study,
    de_key: str,
    retest: Retest,
    genes: np.ndarray,
    columns: Mapping[str, np.ndarray],
    extras: dict[str, Any],
) -> Study:
    """Copy a fit with new columns, which cover `genes`."""
    table = fit.table.assign(**{name: for_every_gene(its, genes, len(fit.table)) for name, its in columns.items()})
    source = {"de_key": de_key, "fingerprint": fit.fingerprint}
    return replace(fit, table=table, retest=retest, extras=extras | source, fingerprint="")


def log_resamples(method: str, fit: Study, n_resamples: int, *, complete: bool) -> None:
    """Say whether the test was exact."""
    how = f"all {n_resamples:,} arrangements" if complete else f"{n_resamples - 1:,} random resamples"
    logger.info("`%s` tested %s against %s.", method, fit.label, how)


def warn_too_few_samples(fit: Study, n_arrangements: int, smallest: float, column: str, hint: str = "") -> None:
    """Say that the design allows no significant result."""
    logger.warning(
        "In %s, no gene can reach significance: the samples have only %d arrangements, so no %s can be below %.2g. "
        "Add replicates, or use the p-values of the fit, which need no resampling.%s",
        fit.label,
        n_arrangements,
        column,
        smallest,
        hint,
    )
