"""Cross-study results: flat tables in `.uns`, with the arguments and the studies that they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from anndata import AnnData

from .matrix import fingerprint
from .migration import gene_table_of_format_1
from .records import Study
from .selection import select_studies
from .slots import IncompleteError, in_memory, kind_of, read_entry, unpacked, write_entry
from .studies import has_studies, read_set, refuse_outdated


@dataclass(frozen=True)
class Result:
    """A stored result. Its tables have a `group` column first if the studies have groups."""

    params: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]
    same_genes: bool
    """Whether each gene still has the name that it had."""
    fingerprints: frozenset[str]
    """Those of the studies that it was made from."""

    def remaining_genes(self, adata: AnnData, name: str = "table") -> pd.DataFrame:
        """Subset a table that had a row for every gene, as `.uns` is not subset with the genes."""
        table, kind = self.tables[name], self.params["kind"]
        if not self.same_genes or not adata.var_names.isin(table["gene"]).all():
            raise ValueError(f"Genes were renamed or added since `tl.{kind}` ran. Run `tl.{kind}` again.")
        return table[table["gene"].isin(adata.var_names)]


def stack_groups(tables: Sequence[tuple[str | None, pd.DataFrame]]) -> pd.DataFrame:
    """Put the tables of groups below each other, with a `group` column unless there are no groups."""
    stacked = pd.concat([table for _, table in tables], ignore_index=True)
    if any(group is not None for group, _ in tables):
        labels = pd.Series([group for group, _ in tables]).repeat([len(table) for _, table in tables])
        stacked.insert(0, "group", labels.reset_index(drop=True))
    return stacked


def stack_tables(outcomes: Sequence[tuple[str | None, Mapping[str, pd.DataFrame]]]) -> dict[str, pd.DataFrame]:
    """Stack each of the tables that every group has."""
    return {name: stack_groups([(group, tables[name]) for group, tables in outcomes]) for name in outcomes[0][1]}


def write_result(
    adata: AnnData,
    key: str,
    kind: str,
    params: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    studies: Sequence[Study],
) -> None:
    """Store what was made from some studies. `params` holds `de_key`, and `de_kind` if they are not DE results."""
    sources = pd.DataFrame(
        [(study.stored_name, study.fingerprint) for study in studies], None, ["study", "fingerprint"]
    )
    params = {**params, "studies": list(dict.fromkeys(study.name for study in studies))}
    write_entry(adata, key, kind, params, {**tables, "sources": sources}, {"genes": _name_hashes(adata)})


def write_derived(
    adata: AnnData, key: str, kind: str, params: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], origin_key: str
) -> None:
    """Store what was made from the `table` of another result."""
    origin = in_memory(adata.uns[origin_key])
    inherited = {name: origin["params"].get(name) for name in ("de_key", "studies", "across")}
    link = {"origin_key": origin_key, "origin_fingerprint": _fingerprint(origin["table"])}
    content = {**tables, "sources": origin["sources"]}
    write_entry(adata, key, kind, {**params, **inherited, **link}, content, {"genes": _name_hashes(adata)})


def read_result(adata: AnnData, key: str, kind: str) -> Result:
    """Return a result, unless its studies have been fitted again since."""
    made_by = f"tl.{kind}"
    entry, gene_tables = read_entry(adata, key, kind, made_by=made_by)
    params = {"across": "studies"} | entry.pop("params")
    if not {"de_key", "studies"} <= set(params) or len(entry) < 2:
        raise IncompleteError(key, made_by)
    params["studies"] = [str(name) for name in params["studies"]]
    de_key, sources = params["de_key"], unpacked(entry.pop("sources"))
    if has_studies(adata, de_key):
        read_set(adata, de_key)  # a resampled test may itself be outdated
    refuse_outdated(adata, de_key, sources, made_by=made_by, kind=params.get("de_kind", "de"))
    if origin := kind_of(adata, params.get("origin_key", "")):
        table = in_memory(adata.uns[params["origin_key"]].get("table"))
        if table is None or _fingerprint(table) != params["origin_fingerprint"]:
            raise ValueError(f"`tl.{origin}` has run again since `{made_by}` did. Run `{made_by}` again.")
    tables = {name: unpacked(table) for name, table in entry.items()}
    if params["format_version"] == 1 and kind in ("eci", "tost", "replicability"):
        tables["table"] = gene_table_of_format_1(tables["table"], params["studies"], _sources(adata, params))
    same_genes = "genes" not in gene_tables or np.array_equal(gene_tables["genes"], _name_hashes(adata))
    return Result(params, tables, same_genes, frozenset(sources["fingerprint"]))


def _sources(adata: AnnData, params: Mapping[str, Any]) -> list[Study]:
    """Return a result's studies, or none if any has been deleted."""
    try:
        return select_studies(adata, params["studies"], params["de_key"])
    except ValueError:
        return []


def _fingerprint(table: pd.DataFrame) -> str:
    """Hash a table's calls and p-values, or all its numbers if it has no calls."""
    if {"pval", "call"} <= set(table):
        return fingerprint(np.column_stack([table["pval"], table["call"] == "none"]))
    return fingerprint(table.select_dtypes("number").to_numpy(float))


def _name_hashes(adata: AnnData) -> np.ndarray:
    """Mark each gene by its name. In `.varm`, the marks follow a subset of the genes, but not new names."""
    return np.array([crc32(name.encode()) for name in adata.var_names.astype(str)], np.uint32)[:, None]
