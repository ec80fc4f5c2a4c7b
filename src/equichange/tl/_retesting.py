"""What RBM and SAM share: choosing the fits to test again, and storing the new tests beside them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._messages import listing, logger
from .._store.comparisons import select_studies
from .._store.slots import check_key
from .._store.studies import Study, makers

# The level at which messages judge whether anything can be significant.
USUAL_ALPHA = 0.05


def fits_to_retest(
    adata: AnnData, names: Sequence[str] | None, de_key: str, key_added: str, method: str
) -> list[Study]:
    """Return the chosen studies that have samples, and make sure that the result will replace nothing but its like."""
    check_key(adata, key_added, "de")
    studies = select_studies(adata, names, de_key)
    if retested := [study for study in studies if study.made_by in ("tl.rbm", "tl.sam")]:
        raise ValueError(
            f"The key {de_key!r} holds a result of `{retested[0].made_by}`, but `{method}` starts from the fit. "
            f"Pass `de_key={retested[0].extras['source']['de_key']!r}`."
        )
    if others := makers(adata, key_added) - {method}:
        raise ValueError(
            f"The key {key_added!r} holds results of `{min(others)}`, which `{method}` must not overwrite. "
            "Choose another `key_added`."
        )
    imported = dict.fromkeys(study.name for study in studies if study.record is None)
    fitted = [study for study in studies if study.record is not None]
    problem = f"`{method}` resamples samples, which imported tables lack: {listing(imported)}."
    if imported and (names is not None or not fitted):
        raise ValueError(f"{problem} Use their own p-values, or fit their samples with `tl.de`.")
    if imported:
        logger.warning("%s They are skipped, and keep their own p-values in comparisons.", problem)
    for study in fitted:
        if study.table["se"].isna().all():
            raise ValueError(f"None of the remaining genes was tested in {study.label}. Leave it out with `studies=`.")
    return fitted


def retested_study(
    fit: Study, de_key: str, method: str, genes: np.ndarray, columns: Mapping[str, np.ndarray], extras: dict[str, Any]
) -> Study:
    """Copy a fit with new columns, which cover `genes`."""
    new = pd.DataFrame(columns, index=genes).reindex(range(len(fit.table)))
    table = fit.table.assign(**{column: new[column].to_numpy() for column in new})
    source = {"de_key": de_key, "fingerprint": fit.fingerprint}
    return Study(fit.name, fit.group, table, fit.record, method, extras | {"source": source})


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
