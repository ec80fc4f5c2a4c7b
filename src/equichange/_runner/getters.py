"""What the getters share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._store.records import DE_COLUMNS, Study
from .._store.results import Result, read_result
from .._store.slots import kind_of


def most_significant_first(table: pd.DataFrame, strength: str | None = None) -> pd.DataFrame:
    """Sort by `pval` within each group and study. The size of the column `strength` breaks ties."""
    keys = [] if strength is None else [-table[strength].abs()]
    if "pval_diff" in table:  # the only test of a TOST without a margin
        keys.append(table["pval_diff"].where(table["pval"].isna()))
    keys += [table["pval"], *(pd.factorize(table[column])[0] for column in ("study", "group") if column in table)]
    return table.iloc[np.lexsort(keys)].reset_index(drop=True)


def gene_result(adata: AnnData, key: str, kind: str, strength: str) -> pd.DataFrame:
    """Return a cross-study result that has a row per gene."""
    result = read_result(adata, key, kind)
    return with_studies(most_significant_first(result.remaining_genes(), strength), result)


def with_studies(table: pd.DataFrame, result: Result) -> pd.DataFrame:
    """Note a result's `studies` in the table's `attrs`, and those `opposing` the rest if it has looked for them."""
    table.attrs["studies"] = result.params["studies"]
    if (checks := result.tables.get("checks")) is not None:
        table.attrs["opposing"] = checks["study"][checks["opposes"]].unique().tolist()
    return table


def result_kind(adata: AnnData, key: str) -> str | None:
    """Name the kind of result under a key, if there is one."""
    return kind_of(adata, key)


def result_params(adata: AnnData, key: str, kind: str) -> Mapping[str, Any]:
    """Return the arguments that made a result, with the names of its `studies`."""
    return read_result(adata, key, kind).params


def study_table(adata: AnnData, study: Study, columns: Sequence[str] = DE_COLUMNS) -> pd.DataFrame:
    """Return a study's table with the columns `study` and `gene` in front."""
    table = study.table[list(columns)].reset_index(drop=True)
    table.insert(0, "gene", adata.var_names)
    table.insert(0, "study", study.name)
    return table


def with_gene_lists(adata: AnnData, table: pd.DataFrame, members: pd.DataFrame) -> pd.DataFrame:
    """Add the column `genes`: each row's `members` that are left in the AnnData, by `symbol` if they have one."""
    members = members[members["gene"].isin(adata.var_names)]
    keys = [column for column in members if column not in ("gene", "symbol")]
    lists = members.groupby(keys, dropna=False)["symbol" if "symbol" in members else "gene"].agg(";".join)
    table = table.merge(lists.astype(str).reset_index(name="genes").astype(table.dtypes[keys]), on=keys, how="left")
    return table.assign(genes=table["genes"].fillna(""))


def result_table(adata: AnnData, key: str, kind: str, name: str) -> pd.DataFrame:
    """Return a further table of a result, for a plot."""
    return read_result(adata, key, kind).tables[name]
