"""What is known about where samples came from: the inputs of `pp.combine`, and the cells of a pseudobulk."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.labels import as_label
from .slots import IncompleteError, in_memory, kind_of, read_entry, write_entry

STUDY_COLUMN = "study"
# A second column, because users rename and reuse the first.
INPUT_COLUMN = "combine_input"
_MASK = "measured"
# The number of cells in a sum, as scanpy and decoupler call it, and as this package does.
_FOREIGN_CELL_COUNTS = ["n_obs_aggregated", "psbulk_cells", "psbulk_n_cells"]
_CELL_COUNTS = ["n_cells", *_FOREIGN_CELL_COUNTS]
# A library's size, as scanpy, Seurat, decoupler and edgeR call it.
TOTALS_COLUMN = "total_counts"
_TOTALS = [TOTALS_COLUMN, "n_counts", "nCount_RNA", "psbulk_counts", "lib.size", "lib_size", "library_size"]
_USUAL_VARIABILITY = {"dispersions_norm": 0, "variances_norm": 1}


def describe_input(name: str, data: AnnData | None) -> dict[str, object]:
    """Say what scanpy has recorded about an input's scale and genes. A table has no `data`."""
    if data is None:
        return {"name": name, "log_base": np.nan, "scaled": False, "variable_genes": False}
    marks = {"log_base": _own_log_mark(data), "scaled": _own_scale_mark(data), "variable_genes": _own_cut_mark(data)}
    return {"name": name, **marks}


def mark_combined(adata: AnnData, inputs: Sequence[Mapping[str, object]], measured: np.ndarray) -> None:
    """Record the inputs, and the genes × inputs mask of what each one measured."""
    adata.varm[_MASK] = measured
    write_entry(adata, "combine", "combine", {}, {"inputs": pd.DataFrame(inputs)})


def carry_inputs(source: AnnData, target: AnnData) -> None:
    """Give an object with the same genes and unlogged values what `pp.combine` recorded in another."""
    if is_combined(source):
        inputs = _inputs(source).assign(log_base=np.nan, scaled=False)
        mark_combined(target, inputs.to_dict("records"), measured_mask(source))


def mark_pseudobulk(adata: AnnData, by: Sequence[str]) -> None:
    """Record the columns that define a sample."""
    write_entry(adata, "pseudobulk", "pseudobulk", {"by": list(by)}, {})


def is_combined(adata: AnnData) -> bool:
    """Whether `pp.combine` made this object."""
    return kind_of(adata, "combine") == "combine"


def is_aggregate(adata: AnnData) -> bool:
    """Whether this is a result of `sc.get.aggregate`, which leaves `X` empty."""
    return "sum" in adata.layers and adata.X is None


def pseudobulk_columns(adata: AnnData) -> list[str]:
    """Return the columns that define a sample; none unless this object is a pseudobulk."""
    if kind_of(adata, "pseudobulk") == "pseudobulk":
        return [str(column) for column in adata.uns["pseudobulk"]["params"].get("by", ())]
    if not is_aggregate(adata) and not any(column in adata.obs for column in _FOREIGN_CELL_COUNTS):
        return []
    # Other tools put the sample's column first. decoupler adds all that are constant, of which the finest can go.
    labels = adata.obs.select_dtypes(exclude="number")
    columns = list(labels)
    if not columns or labels.duplicated().any():
        return []
    for column in sorted(columns[:0:-1], key=lambda column: -labels[column].nunique()):
        if not labels.duplicated(others := [other for other in columns if other != column]).any():
            columns = others
    return columns


def are_pseudobulks(adata: AnnData, samples: np.ndarray) -> bool:
    """Whether the samples are known to be sums of cells."""
    if is_aggregate(adata):
        return True
    counts = cell_counts(adata)
    return bool(not np.isnan(counts[samples]).any() and (counts > 1).any())


def cell_counts(adata: AnnData) -> np.ndarray:
    """Return the number of cells in each pseudobulk sample; NaN for any other sample."""
    return _first_number(adata.obs, _CELL_COUNTS)


def recorded_totals(obs: pd.DataFrame) -> np.ndarray:
    """Return the library size that `obs` holds for each sample or cell, or NaN."""
    return _first_number(obs, _TOTALS)


def _first_number(obs: pd.DataFrame, columns: list[str]) -> np.ndarray:
    numbers = np.full(len(obs), np.nan)
    for column in columns:
        if column in obs and (own := obs[column]).dtype.kind in "iuf":
            numbers = np.where(np.isnan(numbers), own.to_numpy(float, na_value=np.nan), numbers)
    return numbers


def cohort_codes(adata: AnnData, samples: np.ndarray) -> np.ndarray:
    """Tell some samples apart by their input and their `obs["study"]`, with codes from 0."""
    codes = input_codes(adata)[samples]
    if STUDY_COLUMN in adata.obs:
        studies = pd.factorize(adata.obs[STUDY_COLUMN].iloc[samples])[0] + 1
        codes = codes * (studies.max() + 1) + studies
    return pd.factorize(codes)[0]


def input_codes(adata: AnnData) -> np.ndarray:
    """Return the position of each sample's input; all 0 unless the object was combined."""
    if not is_combined(adata) or not adata.n_obs:
        return np.zeros(adata.n_obs, int)
    labels = np.asarray(adata.obs[INPUT_COLUMN]) if INPUT_COLUMN in adata.obs else [None]
    codes = pd.Index(list(_inputs(adata)["name"])).get_indexer(labels)
    if (codes < 0).any() or _MASK not in adata.varm:
        raise ValueError(
            f"`obs[{INPUT_COLUMN!r}]` and `varm[{_MASK!r}]` say which genes each sample measured, but one was "
            "changed or removed. Run `pp.combine` again."
        )
    return codes


def measured_mask(adata: AnnData) -> np.ndarray:
    """Return genes × inputs: whether the input measured the gene."""
    if not is_combined(adata):
        return np.ones((adata.n_vars, 1), bool)
    if _MASK not in adata.varm:
        raise IncompleteError("combine", "pp.combine")
    return np.asarray(adata.varm[_MASK])


def log_marks(adata: AnnData) -> np.ndarray:
    """Return the base that `sc.pp.log1p` recorded for each sample, here or in its input, or NaN. It may be stale."""
    if is_combined(adata) and "log1p" not in adata.uns:
        return _inputs(adata)["log_base"].to_numpy(float)[input_codes(adata)]
    return np.full(adata.n_obs, _own_log_mark(adata))


def variable_gene_marks(adata: AnnData) -> np.ndarray:
    """Return for each sample whether scanpy's traces say that only highly variable genes are left."""
    marks = np.full(adata.n_obs, _own_cut_mark(adata))
    if is_combined(adata) and "variable_genes" in (inputs := _inputs(adata)):
        cut, measured = inputs["variable_genes"].to_numpy(bool), measured_mask(adata)
        # An inner join cuts the other inputs too.
        cut = cut | ~measured[~measured[:, cut].any(axis=1)].any(axis=0)
        # The column may stem from one input, which says nothing about the others.
        marks = cut[input_codes(adata)] | (marks & measured.all())
    return marks


def scale_marks(adata: AnnData) -> np.ndarray:
    """Return for each sample whether `sc.pp.scale` has left its traces, on whichever layer it ran."""
    if is_combined(adata) and _inputs(adata)["scaled"].any():
        return _inputs(adata)["scaled"].to_numpy(bool)[input_codes(adata)]
    return np.full(adata.n_obs, _own_scale_mark(adata))


def _inputs(adata: AnnData) -> pd.DataFrame:
    return read_entry(adata, "combine", "combine", made_by="pp.combine")[0]["inputs"]


def _own_scale_mark(adata: AnnData) -> bool:
    return "mean" in adata.var and "std" in adata.var


def _own_log_mark(adata: AnnData) -> float:
    return float(adata.uns["log1p"].get("base") or np.e) if "log1p" in adata.uns else np.nan


def _own_cut_mark(adata: AnnData) -> bool:
    if "highly_variable" not in adata.var:
        return False
    var = in_memory(adata.var)
    # With too few genes to choose from, scanpy marks them all, the less variable half included.
    dull = [(var[column] < usual).mean() for column, usual in _USUAL_VARIABILITY.items() if column in var]
    return bool(var["highly_variable"].isin([True]).all() and max(dull, default=0) < 0.4)


def label_colors(adata: AnnData, column: str) -> dict[str, str]:
    """Return scanpy's colours for the labels of a column, if it has any."""
    if column not in adata.obs or f"{column}_colors" not in adata.uns:
        return {}
    labels = in_memory(adata.obs[[column]])[column].astype("category").cat.categories
    return dict(zip(map(as_label, labels), np.asarray(adata.uns[f"{column}_colors"]).tolist(), strict=False))


def carry_colors(colors: Mapping[str, Mapping[str, str]], target: AnnData) -> None:
    """Set scanpy's colours for the categorical columns whose every label has one in `colors[column]`."""
    for column in target.obs.select_dtypes("category"):
        labels = [as_label(label) for label in target.obs[column].cat.categories]
        if labels and set(labels) <= set(colors.get(column, ())):
            target.uns[f"{column}_colors"] = np.array([colors[column][label] for label in labels])
