"""Entries of `.uns` that this package owns, each with the tables in `.varm` that belong to it."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

FORMAT_VERSION = 3
# Held from reading an entry to writing it back, so that threads neither lose nor mix each other's studies.
LOCK = threading.RLock()
# The columns that stay categorical when they are read.
_FACTORS = ("call", "direction", "status")


class IncompleteError(ValueError):
    """Parts of an entry have been removed."""

    def __init__(self, key: str, made_by: str) -> None:
        super().__init__(
            f"Parts of the result {key!r} are gone from `adata.uns` or `adata.varm`, as after `anndata.concat`. "
            f"Run `{made_by}` again; `pp.combine` is the way to join experiments."
        )


def kind_of(adata: AnnData, key: str) -> str | None:
    """Name the kind of entry under a key; `None` if there is none of ours."""
    entry = adata.uns.get(key)
    params = entry.get("params") if isinstance(entry, Mapping) else None
    return params.get("kind") if isinstance(params, Mapping) and "format_version" in params else None


def keys_of(adata: AnnData, kind: str) -> list[str]:
    """List the keys that hold entries of a kind."""
    return [key for key in adata.uns if kind_of(adata, key) == kind]


def params_of(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return the arguments of an entry, whether or not it can still be read."""
    return in_memory(adata.uns[key]["params"])


def check_key(adata: AnnData, key: str, kind: str) -> None:
    """Refuse a key that could not be saved, or that holds something else."""
    if not isinstance(key, str) or not key.strip(".") or any(mark in key for mark in "/\\"):
        raise ValueError(f"`key_added` must be a name without slashes, so that it can be saved; got {key!r}.")
    if key in adata.uns and kind_of(adata, key) != kind:
        raise ValueError(f"`adata.uns[{key!r}]` already holds something else. Choose another `key_added`.")


def read_entry(adata: AnnData, key: str, kind: str, *, made_by: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return an entry as it is stored and its tables from `.varm`, or say which function makes it."""
    with LOCK:
        if kind_of(adata, key) != kind:
            hint = f", or use one of the keys {others}" if (others := keys_of(adata, kind)) else ""
            raise ValueError(f"There is no result of `{made_by}` under the key {key!r}. Run `{made_by}` first{hint}.")
        entry, varm = in_memory(adata.uns[key]), adata.varm
        params = entry["params"]
        if params["format_version"] > FORMAT_VERSION:
            raise ValueError(f"A newer equichange wrote `adata.uns[{key!r}]`. Upgrade equichange to read it.")
        slots = _owned_slots(key, entry)
        if not _is_whole(entry) or any(slot not in varm for slot in slots):
            raise IncompleteError(key, made_by)
        return entry, {slot.removeprefix(f"{key}_"): in_memory(varm[slot]) for slot in slots}


def write_entry(
    adata: AnnData,
    key: str,
    kind: str,
    params: Mapping[str, Any],
    content: Mapping[str, Any],
    gene_tables: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Store an entry with its tables, which have a row per gene; all of it or nothing."""
    params = {name: value for name, value in params.items() if value is not None}
    params |= {"kind": kind, "format_version": FORMAT_VERSION}
    params["parts"] = "/".join([*params, *content])
    if gene_tables:
        params["varm"] = "/".join(gene_tables)
    entry = {"params": params} | {name: _packed(table) for name, table in content.items()}
    _replace(adata, key, entry, {f"{key}_{name}": table for name, table in (gene_tables or {}).items()})


def move_entry(adata: AnnData, key: str, new_key: str, marks: Mapping[str, Any]) -> None:
    """Store a result with its tables under another key, with more `params`."""
    with LOCK:
        entry = in_memory(adata.uns[key])
        slots = [slot for slot in _owned_slots(key, entry) if slot in adata.varm]
        tables = {new_key + slot.removeprefix(key): adata.varm[slot] for slot in slots}
        _replace(adata, new_key, entry | {"params": entry["params"] | marks}, tables)
        remove_entry(adata, key)


def remove_entry(adata: AnnData, key: str) -> None:
    """Delete an entry with its tables."""
    _replace(adata, key, None, {})


def copy_of(adata: AnnData) -> AnnData:
    """Copy an AnnData, into memory if it is backed by a file."""
    return adata.to_memory(copy=True) if adata.isbacked else adata.copy()


def results_only(adata: AnnData, key: str) -> AnnData:
    """Return an AnnData without values that shares one entry, so that a result can be made without storing it."""
    entry = in_memory(adata.uns[key])
    varm = {slot: in_memory(adata.varm[slot]) for slot in _owned_slots(key, entry)}
    return AnnData(var=pd.DataFrame(index=adata.var_names), varm=varm, uns={key: entry})


def in_memory(stored: Any) -> Any:
    """Load the tables and arrays that `read_lazy`, a backed file or Dask has not read yet."""
    if hasattr(stored, "to_memory"):
        return stored.to_memory()
    if isinstance(stored, Mapping):
        return {key: in_memory(value) for key, value in stored.items()}
    return stored.compute() if hasattr(stored, "compute") else stored


def unpacked(table: pd.DataFrame) -> pd.DataFrame:
    """Turn stored categories back into text."""
    columns = dict(table.items())
    for name, column in columns.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            labels, codes = column.dtype.categories.astype(str), column.array.codes
            is_factor = name in _FACTORS
            columns[name] = (
                pd.Categorical.from_codes(codes, labels) if is_factor else labels.array.take(codes, allow_fill=True)
            )
    return pd.DataFrame(columns, table.index, copy=False)


def _packed(table: pd.DataFrame) -> pd.DataFrame:
    """Store text as categories, which save a repeated label once and which every version of anndata can save again."""
    columns = dict(table.items())
    for name, column in columns.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, labels = column.array.codes, column.dtype.categories
        elif pd.api.types.is_string_dtype(column.dtype):
            codes, labels = pd.factorize(column)
        else:
            continue
        dtype = pd.CategoricalDtype(pd.Index(labels, object), getattr(column.dtype, "ordered", False))
        columns[name] = pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
    return pd.DataFrame(columns, table.index, copy=False)


def _replace(adata: AnnData, key: str, entry: Mapping[str, Any] | None, tables: Mapping[str, np.ndarray]) -> None:
    with LOCK:
        if entry is not None:
            check_key(adata, key, entry["params"]["kind"])
        old_varm, old_uns = dict(adata.varm), dict(adata.uns)
        obsolete = set(_owned_slots(key, in_memory(old_uns[key]))) if key in old_uns else set()
        uns = old_uns | {key: entry}
        if entry is None:
            del uns[key]
        try:
            adata.uns = uns
            if tables or obsolete:
                adata.varm = {slot: table for slot, table in old_varm.items() if slot not in obsolete} | dict(tables)
        except BaseException:
            adata.varm, adata.uns = old_varm, old_uns
            raise


def _owned_slots(key: str, entry: Mapping[str, Any]) -> list[str]:
    if entry["params"]["format_version"] == 1:
        return list(entry["studies"]["table"]) if "studies" in entry else []
    return [f"{key}_{name}" for name in entry["params"].get("varm", "").split("/") if name]


def _is_whole(entry: Mapping[str, Any]) -> bool:
    """Check an entry against the list of its parts, as merging `.uns` keeps only what two objects agree on."""
    params = entry["params"]
    if params["format_version"] == 1:
        return bool({"studies", "sources", "inputs"} & set(entry))
    return "parts" in params and all(part in params or part in entry for part in params["parts"].split("/"))


def result_kinds(adata: AnnData) -> dict[str, str]:
    """Return the kind of each key that holds studies or a result, as opposed to where the samples came from."""
    kinds = {key: kind_of(adata, key) for key in adata.uns}
    return {key: kind for key, kind in kinds.items() if kind is not None and kind not in ("combine", "pseudobulk")}
