"""Find the genes whose fit has run away, as it can where one group has no counts."""

import numpy as np
import pandas as pd

from ..._checks.messages import listing, logger

_LARGEST_LOG_FC = 15
# Against a group of zeros, a DESeq2 fit that holds stays within so many doublings of the gene's mean count.
_ABOVE_MEAN_COUNT = 6


def without_failed_fits(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Take the test from each gene of `io.read_de`'s table whose fold change no measurement can show."""
    # A test of cells does not rest on the fold change beside it.
    if table.attrs["cells_as_replicates"]:
        return table
    limit = _LARGEST_LOG_FC
    if table.attrs["tool"] == "DESeq2":
        limit = np.fmax(limit, np.log2(table["mean_expr"].clip(lower=1)) + _ABOVE_MEAN_COUNT)
    failed = table["log_fc"].abs() > limit
    if not failed.any():
        return table
    logger.warning(
        "%d genes of %r count as untested, since a log2 fold change beyond ±%d comes from a fit that failed: %s.",
        failed.sum(),
        name,
        _LARGEST_LOG_FC,
        listing(table["gene"][failed], 5),
    )
    table = table.copy()
    table.loc[failed, ["log_fc", "se", "stat", "df", "pval", "padj"]] = np.nan
    return table
