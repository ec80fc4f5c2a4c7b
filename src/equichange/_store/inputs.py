"""What is known about where samples came from: the inputs of `pp.combine`, and the cells of a pseudobulk."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.labels import as_label, labels_in
from .slots import in_memory, kind_of, read_entry, write_entry

STUDY_COLUMN = "study"
# A second column, because users rename and reuse the first.
INPUT_COLUMN = "combine_input"
MEASURED = "measured"
# Beside the estimated counts of transcripts, for `length_scaled_counts`.
TRANSCRIPT_LAYERS = ("tpm", "effective_length")
# In `obs`, each sample's sum, where its file said that the values are estimated counts.
ESTIMATED_READS = "estimated_reads"
# The number of cells in a sum, as scanpy and decoupler call it, and as this package does.
FOREIGN_CELL_COUNTS = ["n_obs_aggregated", "psbulk_cells", "psbulk_n_cells"]
CELL_COUNTS = ["n_cells", *FOREIGN_CELL_COUNTS]
# A library's size, as scanpy, Seurat, decoupler and edgeR call it.
TOTALS_COLUMN = "total_counts"
TOTALS = [TOTALS_COLUMN, "n_counts", "nCount_RNA", "psbulk_counts", "lib.size", "lib_size", "library_size"]
_USUAL_VARIABILITY = {"dispersions_norm": 0, "variances_norm": 1}


def describe_input(name: str, data: AnnData | None) -> dict[str, object]:
    """Say what scanpy has recorded about an input's scale and genes, which may be stale. A table has no `data`."""
    if data is None:
        return {"name": name, "log_base": np.nan, "scaled": False, "variable_genes": False, "summed": False}
    return {
        "name": name,
        "log_base": float(data.uns["log1p"].get("base") or np.e) if "log1p" in data.uns else np.nan,
        "scaled": "mean" in data.var and "std" in data.var,
        "variable_genes": _is_cut_to_variable_genes(data),
        "summed": is_aggregate(data) or kind_of(data, "pseudobulk") == "pseudobulk",
    }


def is_aggregate(adata: AnnData) -> bool:
    """Whether this is a result of `sc.get.aggregate`, which leaves `X` empty."""
    return "sum" in adata.layers and adata.X is None


def mark_combined(
    adata: AnnData, inputs: Sequence[Mapping[str, object]], measured: np.ndarray, same_donors: bool | str | None = None
) -> None:
    """Record the inputs, and the genes × inputs mask of what each one measured."""
    adata.varm[MEASURED] = measured
    write_entry(adata, "combine", "combine", {"same_donors": same_donors}, {"inputs": pd.DataFrame(inputs)})


def stated_donors(adata: AnnData) -> bool | str | None:
    """Return the `same_donors` of `pp.combine`."""
    stated = _combine_entry(adata)["params"].get("same_donors")
    return stated if stated is None or isinstance(stated, str) else bool(stated)


def carry_inputs(source: AnnData, target: AnnData) -> None:
    """Give an object with the same genes and unlogged values what `pp.combine` recorded in another."""
    if kind_of(source, "combine") == "combine":
        inputs = _combine_entry(source)["inputs"].assign(log_base=np.nan, scaled=False, summed=True)
        mark_combined(target, inputs.to_dict("records"), np.asarray(source.varm[MEASURED]), stated_donors(source))


def mark_pseudobulk(adata: AnnData, by: Sequence[str], of_cells: Mapping[str, Any] | None = None) -> None:
    """Record the columns that define a sample, and which labels `of_cells` in them no sample is left with."""
    before = {} if of_cells is None else {column: labels_in(of_cells[column]) for column in by}
    lost = [(column, label) for column in before for label in sorted(before[column] - labels_in(adata.obs[column]))]
    content = {"lost": pd.DataFrame(lost, columns=["column", "label"])} if lost else {}
    write_entry(adata, "pseudobulk", "pseudobulk", {"by": list(by)}, content)


def lost_labels(adata: AnnData, column: str) -> list[str]:
    """List the labels of a column that had cells, but too few for any pseudobulk sample."""
    if kind_of(adata, "pseudobulk") != "pseudobulk" or "lost" not in adata.uns["pseudobulk"]:
        return []
    lost = in_memory(adata.uns["pseudobulk"]["lost"])
    return list(lost["label"][lost["column"] == column])


def combined_inputs(adata: AnnData, measured: np.ndarray, whole: pd.Series) -> pd.DataFrame:
    """Return what `pp.combine` recorded, with what scanpy has done to the `whole` since."""
    inputs = _combine_entry(adata)["inputs"].copy()
    if not np.isnan(whole["log_base"]):
        inputs["log_base"] = whole["log_base"]
    inputs["summed"] = inputs.get("summed", whole["summed"])
    if not inputs["scaled"].any():
        inputs["scaled"] = whole["scaled"]
    if "variable_genes" not in inputs:
        return inputs.assign(variable_genes=whole["variable_genes"])
    cut = inputs["variable_genes"].to_numpy(bool)
    # An inner join cuts the other inputs too.
    cut = cut | ~measured[~measured[:, cut].any(axis=1)].any(axis=0)
    # The column of `var` may stem from one input, which says nothing about the others.
    return inputs.assign(variable_genes=cut | (whole["variable_genes"] & measured.all()))


def positions_of_inputs(adata: AnnData) -> np.ndarray:
    """Return the position of each sample's input in `pp.combine`."""
    labels = np.asarray(adata.obs[INPUT_COLUMN]) if INPUT_COLUMN in adata.obs else [None]
    codes = pd.Index(list(_combine_entry(adata)["inputs"]["name"])).get_indexer(labels)
    if (codes < 0).any() or MEASURED not in adata.varm:
        raise ValueError(
            f"`obs[{INPUT_COLUMN!r}]` and `varm[{MEASURED!r}]` say which genes each sample measured, but one was "
            "changed or removed. Run `pp.combine` again."
        )
    return codes


def defining_columns(obs: pd.DataFrame) -> list[str]:
    """Find the columns by which another tool has summed cells."""
    # Other tools put the sample's column first. decoupler adds all that are constant, of which the finest can go.
    labels = obs.select_dtypes(exclude="number")
    columns = list(labels)
    if not columns or labels.duplicated().any():
        return []
    for column in sorted(columns[:0:-1], key=lambda column: -labels[column].nunique()):
        if not labels.duplicated(others := [other for other in columns if other != column]).any():
            columns = others
    return columns


def recorded_totals(obs: pd.DataFrame) -> np.ndarray:
    """Return the library size that `obs` holds for each sample or cell, or NaN."""
    return first_number(obs, TOTALS)


def first_number(obs: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Return each row's number in the first of the columns that has one, or NaN."""
    numbers = np.full(len(obs), np.nan)
    for column in columns:
        if column in obs and obs[column].dtype.kind in "iuf":
            numbers = np.where(np.isnan(numbers), obs[column].to_numpy(float, na_value=np.nan), numbers)
    return numbers


def _combine_entry(adata: AnnData) -> dict[str, Any]:
    return read_entry(adata, "combine", "combine", made_by="pp.combine")[0]


def _is_cut_to_variable_genes(adata: AnnData) -> bool:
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
