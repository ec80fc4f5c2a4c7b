"""Cross-study results: flat tables in `.uns`, with the arguments and the studies that they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .comparisons import Comparison
from .matrix import fingerprint
from .slots import in_memory, kind_of, read_entry, write_entry
from .studies import has_studies, read_studies, refuse_outdated


@dataclass(frozen=True)
class Result:
    """A stored result. Its tables have a `group` column first if the studies have groups."""

    params: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]


def _fingerprint(table: pd.DataFrame) -> str:
    return fingerprint(np.column_stack([table["pval"], table["call"] == "none"]))


def stack_groups(tables: Sequence[tuple[str | None, pd.DataFrame]]) -> pd.DataFrame:
    """Put the tables of groups below each other, with a `group` column unless there are no groups."""
    stacked = pd.concat([table for _, table in tables], ignore_index=True)
    if any(group is not None for group, _ in tables):
        labels = pd.Series([group for group, _ in tables]).repeat([len(table) for _, table in tables])
        stacked.insert(0, "group", labels.reset_index(drop=True))
    return stacked


def write_result(
    adata: AnnData,
    key: str,
    kind: str,
    params: Mapping[str, Any],
    outcomes: Sequence[tuple[Comparison, Mapping[str, pd.DataFrame]]],
) -> None:
    """Store each comparison's tables. `params` holds `de_key`; those that are `None` are left out."""
    tables = {name: stack_groups([(c.group, own[name]) for c, own in outcomes]) for name in outcomes[0][1]}
    used = [study for comparison, _ in outcomes for study in comparison.studies]
    sources = pd.DataFrame({"study": [s.name for s in used], "fingerprint": [s.fingerprint for s in used]})
    given = {name: value for name, value in params.items() if value is not None}
    given["studies"] = list(dict.fromkeys(sources["study"]))
    write_entry(adata, key, kind, given, {**tables, "sources": sources})


def write_derived(
    adata: AnnData, key: str, kind: str, params: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], origin_key: str
) -> None:
    """Store what was made from the calls of another result."""
    origin = adata.uns[origin_key]
    inherited = {name: origin["params"][name] for name in ("de_key", "studies")}
    link = {"origin_key": origin_key, "origin_fingerprint": _fingerprint(origin["table"])}
    write_entry(adata, key, kind, {**params, **inherited, **link}, {**tables, "sources": origin["sources"]})


def read_result(adata: AnnData, key: str, kind: str) -> Result:
    """Return a result, unless its studies have been fitted again since."""
    entry = read_entry(adata, key, kind, made_by=f"tl.{kind}")
    params = entry["params"]
    if has_studies(adata, params["de_key"]):
        read_studies(adata, params["de_key"])  # a resampled test may itself be outdated
    for source in entry["sources"].itertuples():
        refuse_outdated(adata, params["de_key"], source.study, source.fingerprint, made_by=f"tl.{kind}")
    if origin := kind_of(adata, params.get("origin_key", "")):
        table = in_memory(adata.uns[params["origin_key"]].get("table"))
        if table is None or "call" not in table or _fingerprint(table) != params["origin_fingerprint"]:
            raise ValueError(f"`tl.{origin}` has run again since `tl.{kind}` did. Run `tl.{kind}` again.")
    tables = {name: table for name, table in entry.items() if name not in ("params", "sources")}
    return Result({**params, "studies": [str(name) for name in params["studies"]]}, tables)


def remaining_genes(adata: AnnData, table: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Subset a table that had a row for every gene, as `.uns` is not subset with the genes."""
    if not adata.var_names.isin(table["gene"]).all():
        raise ValueError(f"Genes were renamed or added since `tl.{kind}` ran. Run `tl.{kind}` again.")
    return table[table["gene"].isin(adata.var_names)]
