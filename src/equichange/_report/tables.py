"""The getters' tables with the studies' names in their columns, and what each column means."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from .._comparison.comparison import by_group
from .._plots.charts import studies_of
from .._runner.chapter import ResultTable, Stored
from .._runner.getters import with_symbols
from .._runner.words import joined
from .._store.results import read_result, remaining_sources

LEGEND = tomllib.loads(files(__package__).joinpath("legend.toml").read_text("utf-8"))
_LABELS = ("group", "study", "rule", "symbol", "gene", "set", "sample")
_OF_STUDIES = ("log_fc", "pval", "padj", "n")
_NO_RESULTS = ["mean_expr", "df"]
# Of more studies, the fold changes would bury the result's own columns.
_MAX_BESIDE = 50


@dataclass(frozen=True)
class Column:
    """What a column is called in files and on the page, and what it holds."""

    name: str
    label: str
    meaning: str
    shrunken_in: Sequence[str] = ()
    """For the studies' own fold changes, the studies whose tool has shrunken them."""


@dataclass(frozen=True)
class Sheet:
    """A table as the report shows it."""

    name: str
    title: str
    rows: pd.DataFrame
    """With the getter's names for its columns."""
    columns: list[Column]


def read_rows(table: ResultTable, stored: Stored) -> pd.DataFrame:
    """Call a table's getter."""
    parameters = signature(table.read).parameters
    if "stored" in parameters:
        return table.read(stored)
    if "gene_symbols" in parameters and stored.gene_symbols is not None:
        return table.read(stored.adata, key=stored.key, gene_symbols=stored.gene_symbols)
    return stored.read(table.read)


def sheet_of(table: ResultTable, rows: pd.DataFrame, stored: Stored, legend: Mapping[str, Any], name: str) -> Sheet:
    """Keep what has a result, add symbols and the studies' own fold changes, and order and describe the columns."""
    studies, rows = stored.params["studies"], _with_results(rows)
    if table.with_studies and len(studies) <= _MAX_BESIDE:
        rows = _with_fold_changes(rows, stored)
    if "gene" in rows and "symbol" not in rows:
        rows = with_symbols(rows, stored.adata, stored.gene_symbols)
    order = dict.fromkeys([*_LABELS, *table.first, *rows.columns])
    rows = rows[[column for column in order if column in rows and (rows.empty or has_values(rows[column]))]]
    meanings = LEGEND["any"] | legend.get(name, {}) | legend.get(f"{name}_{table.suffix}", {})
    pair = dict(zip("ab", [*studies, ""], strict=False))
    for column in rows:
        for words in meanings.get(column, [])[2:]:
            spelt = {code: text.format_map(pair) for code, text in words.items()}
            rows = rows.assign(**{column: rows[column].astype("category").cat.rename_categories(spelt)})
    columns = _described(table, rows, meanings, studies, _shrunken_studies(stored))
    return Sheet(f"{stored.key} {table.suffix}".strip(), table.title, rows, columns)


def has_values(column: pd.Series) -> bool:
    """Whether any cell would show something."""
    return bool((column.notna() if column.dtype.kind in "iufb" else column.notna() & (column != "")).any())


def _with_results(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the genes that have no estimate or test. That one group lacks a gene is a result."""
    results = rows.select_dtypes("floating").drop(columns=_NO_RESULTS, errors="ignore")
    if "gene" not in rows or results.columns.empty:
        return rows
    kept = results.notna().any(axis=1)
    if "status" in rows:
        kept |= rows["status"].isin(["only_case", "only_control"])
    return rows if kept.all() else rows[kept]


def _shrunken_studies(stored: Stored) -> list[str]:
    """Name the imported tables whose tool has shrunken their fold changes."""
    try:
        studies = stored.read(studies_of, stored.params.get("de_key")).values()
    except ValueError:  # they were deleted
        return []
    return list(dict.fromkeys(study.name for study in studies if study.extras.get("shrunken")))


def _described(
    table: ResultTable,
    rows: pd.DataFrame,
    meanings: Mapping[str, list[Any]],
    studies: Sequence[str],
    shrunken: Sequence[str],
) -> list[Column]:
    """Describe the columns, also those that end in a study's name, or in `_a` and `_b` for the two of a pair."""
    pair = dict(zip("ab", [*studies, ""], strict=False))
    known = {name: Column(name, label, text.format_map(pair)) for name, (label, text, *_) in meanings.items()}
    # A study's own fold change is the plain one, whatever the method means by its `log_fc`.
    own = known | {"log_fc": replace(Column("log_fc", *LEGEND["any"]["log_fc"]), shrunken_in=shrunken)}
    if shrunken and "study" in rows:
        names = joined(shrunken, 3)
        label, meaning = f"log2 fold change (shrunken in {names})", f"{known['log_fc'].meaning} Shrunken in {names}."
        known["log_fc"] = replace(own["log_fc"], label=label, meaning=meaning)
    of_pair = {f"{stem}_{side}": of_study(own[stem], pair[side]) for stem in table.of_pair for side in pair}
    named = {f"{stem}_{study}": of_study(own[stem], study) for stem in _OF_STUDIES if stem in own for study in studies}
    columns = named | known | of_pair
    return [columns.get(name, Column(name, name, "")) for name in rows]


def of_study(column: Column, study: str) -> Column:
    """Name the column that one study has of a statistic."""
    if column.shrunken_in:
        name = "log_fc_shrunk" if study in column.shrunken_in else "log_fc"
        column = Column(name, *LEGEND["any"][name])
    return Column(f"{column.name}_{study}", f"{column.label}, {study}", f"{column.meaning} For {study}.")


def _with_fold_changes(rows: pd.DataFrame, stored: Stored) -> pd.DataFrame:
    studies = remaining_sources(stored.adata, read_result(stored.adata, stored.key, stored.params["kind"]))
    if not studies:
        return rows
    genes = stored.adata.var_names.get_indexer(rows["gene"])
    columns = {name: np.full(len(rows), np.nan) for name in stored.params["studies"]}
    for part in by_group(studies):
        own = (rows["group"] == part.group).to_numpy() if "group" in rows else slice(None)
        for study in part.studies:
            columns[study.name][own] = study.table["log_fc"][genes[own]]
    return pd.concat([rows, pd.DataFrame(columns, rows.index).add_prefix("log_fc_")], axis=1)
