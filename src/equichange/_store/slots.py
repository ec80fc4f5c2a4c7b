"""Entries of `.uns` that this package owns, each with the tables in `.varm` that belong to it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any

import pandas as pd
from anndata import AnnData

FORMAT_VERSION = 1
# The columns that stay categorical when they are read.
_FACTORS = ("call", "direction")


def kind_of(adata: AnnData, key: str) -> str | None:
    """Name the kind of entry under a key; `None` if there is none of ours."""
    entry = adata.uns.get(key)
    params = entry.get("params") if isinstance(entry, Mapping) else None
    return params.get("kind") if isinstance(params, Mapping) and "format_version" in params else None


def check_key(adata: AnnData, key: str, kind: str) -> None:
    """Refuse a key that could not be saved, or that holds something else."""
    if not isinstance(key, str) or not key.strip(".") or any(mark in key for mark in "/\\"):
        raise ValueError(f"`key_added` must be a name without slashes, so that it can be saved; got {key!r}.")
    if key in adata.uns and kind_of(adata, key) != kind:
        raise ValueError(f"`adata.uns[{key!r}]` already holds something else. Choose another `key_added`.")


def read_entry(adata: AnnData, key: str, kind: str, *, made_by: str) -> Mapping[str, Any]:
    """Return an entry, or say which function makes it."""
    if kind_of(adata, key) != kind:
        others = [other for other in adata.uns if kind_of(adata, other) == kind]
        hint = f", or use one of the keys {others}" if others else ""
        raise ValueError(f"There is no result of `{made_by}` under the key {key!r}. Run `{made_by}` first{hint}.")
    entry = _each_table(_unpacked, in_memory(adata.uns[key]))
    if entry["params"]["format_version"] > FORMAT_VERSION:
        raise ValueError(f"A newer equichange wrote `adata.uns[{key!r}]`. Upgrade equichange to read it.")
    return entry


def read_gene_table(adata: AnnData, slot: str, *, made_by: str) -> pd.DataFrame:
    """Return a table of `.varm`, in memory."""
    if slot not in adata.varm:
        raise ValueError(f"`adata.varm[{slot!r}]` is gone. Run `{made_by}` again.")
    return in_memory(adata.varm[slot])


def in_memory(stored: Any) -> Any:
    """Load the tables and arrays that `read_lazy`, a backed file or Dask has not read yet."""
    if hasattr(stored, "to_memory"):
        return stored.to_memory()
    if isinstance(stored, Mapping):
        return {key: in_memory(value) for key, value in stored.items()}
    return stored.compute() if hasattr(stored, "compute") else stored


def free_slots(key: str, taken: set[str]) -> Iterator[str]:
    """Name new tables by number. Users' labels are never keys, since a slash in a key cannot be saved."""
    return (slot for number in count() if (slot := f"{key}_{number}") not in taken)


def write_entry(
    adata: AnnData,
    key: str,
    kind: str,
    params: Mapping[str, Any],
    content: Mapping[str, Any],
    *,
    gene_tables: Mapping[str, pd.DataFrame] | None = None,
    obsolete: Iterable[str] = (),
) -> None:
    """Store an entry with its tables, which are in the order of the genes; all of it or nothing."""
    check_key(adata, key, kind)
    old_varm, old_uns = dict(adata.varm), dict(adata.uns)
    varm = {slot: table for slot, table in old_varm.items() if slot not in set(obsolete)}
    varm |= {slot: table.set_axis(adata.var_names) for slot, table in (gene_tables or {}).items()}
    entry = {"params": {**params, "kind": kind, "format_version": FORMAT_VERSION}, **content}
    entry = _each_table(_packed, entry)
    try:
        adata.uns = old_uns | {key: entry}
        if gene_tables:
            adata.varm = varm
    except BaseException:
        adata.varm, adata.uns = old_varm, old_uns
        raise


def _each_table(convert: Callable[[pd.DataFrame], pd.DataFrame], stored: Any) -> Any:
    if isinstance(stored, Mapping):
        return {key: _each_table(convert, value) for key, value in stored.items()}
    return convert(stored) if isinstance(stored, pd.DataFrame) else stored


def _packed(table: pd.DataFrame) -> pd.DataFrame:
    """Store text as categories, which save a repeated label once and which every version of anndata can save again."""
    table = table.copy(deep=False)
    for name, dtype in table.dtypes.items():
        if pd.api.types.is_string_dtype(dtype):
            table[name] = pd.Categorical.from_codes(*pd.factorize(table[name]))
        if isinstance(table[name].dtype, pd.CategoricalDtype):
            table[name] = table[name].cat.rename_categories(table[name].cat.categories.astype(object))
    return table


def _unpacked(table: pd.DataFrame) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name in table.select_dtypes("category"):
        labels = table[name].cat.rename_categories(table[name].cat.categories.astype(str))
        table[name] = labels if name in _FACTORS else labels.astype(labels.cat.categories.dtype)
    return table
