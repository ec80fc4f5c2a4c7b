"""Put the samples of several inputs below each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique
from scipy import sparse

from .._checks.labels import as_label
from .._store.inputs import INPUT_COLUMN, STUDY_COLUMN


def stack_matrices(matrices: Sequence[Any], positions: Sequence[np.ndarray], n_genes: int) -> Any:
    """Stack samples × genes, given each column's place (−1 to drop it). Gaps are NaN, or empty if sparse."""
    dtype = np.result_type(*(matrix.dtype for matrix in matrices))
    if any(map(sparse.issparse, matrices)):
        parts = []
        for matrix, place in zip(matrices, positions, strict=True):
            part = sparse.csr_matrix(matrix if (place >= 0).all() else matrix[:, place >= 0], dtype=dtype)
            columns = place[place >= 0].astype(part.indices.dtype)[part.indices]
            parts.append(sparse.csr_matrix((part.data, columns, part.indptr), (part.shape[0], n_genes)))
        stacked = sparse.vstack(parts, format="csr")
        stacked.sort_indices()
        return stacked
    shape = sum(map(len, matrices)), n_genes
    has_gaps = any((place >= 0).sum() < n_genes for place in positions)
    stacked = np.full(shape, np.nan, np.result_type(dtype, np.float32)) if has_gaps else np.empty(shape, dtype)
    start = 0
    for matrix, place in zip(matrices, positions, strict=True):
        kept = place >= 0
        stacked[start : start + len(matrix), place[kept]] = matrix if kept.all() else matrix[:, kept]
        start += len(matrix)
    return stacked


def stack_obs(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Stack the sample tables, name each sample's study, and make the sample names unique."""
    study = pd.Categorical(np.repeat(list(tables), [len(table) for table in tables.values()]), list(tables))
    names = pd.Index(np.concatenate([table.index.astype(str) for table in tables.values()]))
    if not names.is_unique:
        names = make_index_unique(names + "-" + np.asarray(study, object))
    obs = _stack_columns(list(tables.values())).set_axis(names)
    if STUDY_COLUMN in obs and (obs[STUDY_COLUMN].astype(str) != study.astype(str)).any():
        obs[f"{STUDY_COLUMN}_original"] = obs[STUDY_COLUMN]
    return obs.assign(**{STUDY_COLUMN: study, INPUT_COLUMN: study.copy()})


def merge_var(tables: Sequence[pd.DataFrame], genes: pd.Index) -> pd.DataFrame:
    """Keep the gene annotations on which the inputs agree."""
    owners = np.concatenate([table.index for table in tables])
    merged = pd.DataFrame(index=genes)
    for name, values in _stack_columns(tables).items():
        known = pd.DataFrame({"gene": owners, "value": values}).dropna().drop_duplicates()
        if known["gene"].is_unique:
            merged[name] = _writable(known.set_index("gene")["value"].reindex(genes))
    return merged


def _stack_columns(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        parts = [table[name] for table in tables if name in table]
        if len(parts) == len(tables) and all(part.dtype == parts[0].dtype for part in parts):
            columns[name] = pd.concat(parts, ignore_index=True)
            continue
        padded = (table[name] if name in table else np.full(len(table), np.nan) for table in tables)
        values = pd.Series(np.concatenate([np.asarray(part, object) for part in padded]), dtype=object)
        levels = [level for part in parts if part.dtype == "category" for level in part.cat.categories]
        order = pd.Index(list(dict.fromkeys([*levels, *values.dropna().unique()])) if levels else [])
        is_factor = levels and not order.inferred_type.startswith("mixed")
        columns[name] = pd.Categorical(values, order) if is_factor else _writable(values)
    return pd.DataFrame(columns, index=range(sum(map(len, tables))))


def _writable(values: pd.Series) -> pd.Series:
    """Give a column with gaps or mixed types a type that h5ad and zarr can hold."""
    if values.dtype != object:
        return values
    kind = pd.api.types.infer_dtype(values)
    if kind == "boolean":
        return values.astype("boolean")
    if kind in ("integer", "floating", "mixed-integer-float", "empty"):
        return pd.to_numeric(values)
    return values.map(as_label, na_action="ignore").astype("category")
