"""What the getters share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.results import read_result, remaining_genes


def most_significant_first(table: pd.DataFrame, strength: str | None = None) -> pd.DataFrame:
    """Sort by `pval` within each group and study. The size of the column `strength` breaks ties."""
    keys = [] if strength is None else [-table[strength].abs()]
    keys += [table["pval"], *(pd.factorize(table[column])[0] for column in ("study", "group") if column in table)]
    return table.iloc[np.lexsort(keys)].reset_index(drop=True)


def gene_result(adata: AnnData, key: str, kind: str, strength: str) -> pd.DataFrame:
    """Return a cross-study result that has a row per gene."""
    table = read_result(adata, key, kind).tables["table"]
    return most_significant_first(remaining_genes(adata, table, kind), strength)


def result_params(adata: AnnData, key: str, kind: str) -> Mapping[str, Any]:
    """Return the arguments that made a result, with the names of its `studies`."""
    return read_result(adata, key, kind).params
