"""The getters' tables with the studies' names in their columns, and what each column means."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from inspect import signature
from typing import Any

import pandas as pd

from .._comparison.comparison import by_group
from .._runner.chapter import ResultTable, Stored
from .._runner.getters import study_table
from .._store.results import read_result, remaining_sources, stack_groups

LEGEND = tomllib.loads(files(__package__).joinpath("legend.toml").read_text("utf-8"))
_LABELS = ("group", "study", "rule", "symbol", "gene", "set", "sample")
_OF_STUDIES = ("log_fc", "pval", "padj", "n")
# Of more studies, the fold changes would bury the result's own columns.
_MAX_BESIDE = 50


@dataclass(frozen=True)
class Column:
    """What a column is called in files and on the page, and what it holds."""

    name: str
    label: str
    meaning: str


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
    if "stored" in signature(table.read).parameters:
        return table.read(stored)
    return table.read(stored.adata, key=stored.key)


def sheet_of(table: ResultTable, rows: pd.DataFrame, stored: Stored, legend: Mapping[str, Any], name: str) -> Sheet:
    """Add symbols and the studies' own fold changes, put the telling columns first, and describe them all."""
    studies = stored.params["studies"]
    if table.with_studies and len(studies) <= _MAX_BESIDE:
        rows = _with_fold_changes(rows, stored)
    if stored.gene_symbols is not None and "gene" in rows:
        rows = rows.assign(symbol=stored.symbols.loc[rows["gene"]].to_numpy())
    if stored.gene_symbols is not None and "genes" in rows:
        symbols = stored.symbols.to_dict()
        lists = [";".join(symbols.get(gene, gene) for gene in genes.split(";")) for genes in rows["genes"]]
        rows = rows.assign(genes=lists)
    order = dict.fromkeys([*_LABELS, *table.first, *rows.columns])
    rows = rows[[column for column in order if column in rows]]
    meanings = LEGEND["any"] | legend.get(name, {}) | legend.get(f"{name}_{table.suffix}", {})
    return Sheet(f"{stored.key} {table.suffix}".strip(), table.title, rows, _described(table, rows, meanings, studies))


def _described(
    table: ResultTable, rows: pd.DataFrame, meanings: Mapping[str, list[str]], studies: Sequence[str]
) -> list[Column]:
    """Describe the columns, also those that end in a study's name, or in `_a` and `_b` for the two of a pair."""
    pair = dict(zip("ab", [*studies, ""], strict=False))
    known = {name: Column(name, label, text.format_map(pair)) for name, (label, text) in meanings.items()}
    stems = [stem for stem in _OF_STUDIES if stem in known]
    of_pair = {f"{stem}_{side}": of_study(known[stem], pair[side]) for stem in table.of_pair for side in pair}
    named = {f"{stem}_{study}": of_study(known[stem], study) for stem in stems for study in studies}
    columns = named | known | of_pair
    return [columns.get(name, Column(name, name, "")) for name in rows]


def of_study(column: Column, study: str) -> Column:
    """Name the column that one study has of a statistic."""
    return Column(f"{column.name}_{study}", f"{column.label}, {study}", f"{column.meaning} For {study}.")


def _with_fold_changes(rows: pd.DataFrame, stored: Stored) -> pd.DataFrame:
    studies = remaining_sources(stored.adata, read_result(stored.adata, stored.key, stored.params["kind"]))
    if not studies:
        return rows
    long = stack_groups([(part.group, study_table(study)) for part in by_group(studies) for study in part.studies])
    labels = [column for column in ("group", "gene") if column in long]
    wide = long.pivot(index=labels, columns="study", values="log_fc").reindex(columns=stored.params["studies"])
    return rows.join(wide.add_prefix("log_fc_"), on=labels)
