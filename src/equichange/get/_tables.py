"""What the getters share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.dose import DoseStudy
from .._store.results import read_result, remaining_genes
from .._store.slots import kind_of
from .._store.studies import DE_COLUMNS, Study


def most_significant_first(table: pd.DataFrame, strength: str | None = None) -> pd.DataFrame:
    """Sort by `pval` within each group and study. The size of the column `strength` breaks ties."""
    keys = [] if strength is None else [-table[strength].abs()]
    keys += [table["pval"], *(pd.factorize(table[column])[0] for column in ("study", "group") if column in table)]
    return table.iloc[np.lexsort(keys)].reset_index(drop=True)


def gene_result(adata: AnnData, key: str, kind: str, strength: str) -> pd.DataFrame:
    """Return a cross-study result that has a row per gene."""
    result = read_result(adata, key, kind)
    table = most_significant_first(remaining_genes(adata, result.tables["table"], kind), strength)
    table.attrs["studies"] = result.params["studies"]
    return table


def has_result(adata: AnnData, key: str, kind: str) -> bool:
    """Whether a result that a plot can do without is to be read. One under a key of the user's must exist."""
    return key != kind or kind_of(adata, key) == kind


def result_params(adata: AnnData, key: str, kind: str) -> Mapping[str, Any]:
    """Return the arguments that made a result, with the names of its `studies`."""
    return read_result(adata, key, kind).params


def study_table(adata: AnnData, study: Study | DoseStudy, columns: Sequence[str] = DE_COLUMNS) -> pd.DataFrame:
    """Return a study's table with the columns `study` and `gene` in front."""
    table = study.table[list(columns)].reset_index(drop=True)
    table.insert(0, "gene", adata.var_names)
    table.insert(0, "study", study.name)
    return table
