"""Cross-study results: flat tables in `.uns`, with the arguments and the studies that they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from anndata import AnnData

from .freshness import origin_marks, refuse_renamed_genes, refuse_replaced_origin, refuse_replaced_studies
from .matrix import name_hashes
from .migration import genes_of_format_1, tables_of_format_1
from .records import Study
from .selection import select_studies
from .slots import IncompleteError, in_memory, kind_of, read_entry, unpacked, write_entry
from .studies import read_set


@dataclass(frozen=True)
class Result:
    """A stored result that is up to date. Its tables have a `group` column first if the studies have groups."""

    key: str
    params: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]
    genes: pd.Index
    """Those that are left in the AnnData."""
    fingerprints: frozenset[str]
    """Those of the studies that it was made from."""

    def remaining_genes(self, name: str = "table") -> pd.DataFrame:
        """Subset a table with the column `gene`, as `.uns` is not subset with the genes."""
        table = self.tables[name]
        return table[table["gene"].isin(self.genes)]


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
    sources = pd.DataFrame({"study": study.stored_name, "fingerprint": study.fingerprint} for study in studies)
    params = {**params, "studies": list(dict.fromkeys(study.name for study in studies))}
    write_entry(adata, key, kind, params, {**tables, "sources": sources}, {"genes": name_hashes(adata.var_names)})


def write_derived(
    adata: AnnData, key: str, kind: str, params: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], origin_key: str
) -> None:
    """Store what was made from the `table` of another result."""
    origin = in_memory(adata.uns[origin_key])
    inherited = {name: origin["params"].get(name) for name in ("de_key", "studies", "across")}
    link = {"origin_key": origin_key, **origin_marks(origin)}
    content = {**tables, "sources": origin["sources"]}
    write_entry(adata, key, kind, {**params, **inherited, **link}, content, {"genes": name_hashes(adata.var_names)})


def read_result(adata: AnnData, key: str, kind: str) -> Result:
    """Return a result, unless it is out of date."""
    made_by = f"tl.{kind}"
    entry, gene_tables = read_entry(adata, key, kind, made_by=made_by)
    params = {"across": "studies"} | entry.pop("params")
    if not {"de_key", "studies"} <= set(params) or len(entry) < 2:
        raise IncompleteError(key, made_by)
    params["studies"] = [str(name) for name in params["studies"]]
    tables = {name: unpacked(table) for name, table in entry.items()}
    sources, de_key, de_kind = tables.pop("sources"), params["de_key"], params.get("de_kind", "de")
    if kind_of(adata, de_key) == de_kind:
        refuse_replaced_studies(sources, read_set(adata, de_key, de_kind).catalogue, made_by)
    if kind_of(adata, params.get("origin_key", "")):
        refuse_replaced_origin(params, in_memory(adata.uns[params["origin_key"]]), made_by)
    result = Result(key, params, tables, adata.var_names, frozenset(sources["fingerprint"]))
    if params["format_version"] == 1:
        hashes = name_hashes(genes_of_format_1(tables, result.genes))
        result = replace(result, tables=tables_of_format_1(params, tables, remaining_sources(adata, result)))
    else:
        hashes = gene_tables["genes"]
    refuse_renamed_genes(result.genes, hashes, made_by)
    return result


def remaining_sources(adata: AnnData, result: Result) -> list[Study]:
    """Return the studies that a result was made from, or none if any has been deleted."""
    params = result.params
    try:
        studies = select_studies(adata, params["studies"], params["de_key"], params["across"])
    except ValueError:
        return []
    return [study for study in studies if study.fingerprint in result.fingerprints]
