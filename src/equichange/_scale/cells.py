"""Refuse single cells where samples are needed."""

import numpy as np
from anndata import AnnData

from .._store.inputs import are_pseudobulks, input_codes, log_marks
from .._store.matrix import read_values
from .base_signs import undo_log
from .signs import LARGEST_LOG, are_counts, are_rounded_logs, sampling_depths, zeros_stand_apart

_PROBE_SAMPLES, _PROBE_GENES = 100, 300
# Few experiments have so many samples, and few have fewer cells.
_MANY = 100
_BARCODE = "[ACGT]{14}"
# As scanpy and Seurat call the number of genes in a cell.
_COLUMNS_OF_CELLS = ["n_genes_by_counts", "n_genes", "nFeature_RNA"]


def refuse_cells(adata: AnnData, rows: np.ndarray, layer: str | None, label: str, argument: str) -> None:
    """Refuse single cells. It reads only a few samples, so it is quick also for an atlas."""
    if are_pseudobulks(adata, rows) or (depths := _depths(adata, rows, layer)) is None:
        return
    zeros, depth, typical_count = np.median(depths, axis=1)
    inputs = input_codes(adata)
    same_input = np.flatnonzero(np.isin(inputs, inputs[rows]))
    obs, are_many = adata.obs.iloc[rows[:_MANY]], len(same_input) >= _MANY
    has_traces = obs.index.astype(str).str.contains(_BARCODE).all() or (
        are_many and not obs.filter(_COLUMNS_OF_CELLS).empty
    )
    # A panel of well expressed genes has fewer zeros.
    is_panel = (
        (has_traces and depth < 50_000 and typical_count <= 20)
        or (are_many and zeros > 0.05 and depth < 10_000 and typical_count <= 5)
        or (len(same_input) >= 5 * _MANY and zeros > 0.01 and depth < 5_000)
    )
    if (is_panel or _are_sparse(zeros, depth)) and not _are_among_sums(adata, same_input, layer, depth):
        raise ValueError(
            f"The samples of {label} look like single cells: {zeros:.0%} of their values are 0, and their "
            f"library size is about {depth:,.0f}. Cells of one donor are not replicates, so sum their counts "
            f"per sample with `pp.pseudobulk`. If these are true samples, name the `{argument}`."
        )


def _depths(adata: AnnData, rows: np.ndarray, layer: str | None) -> np.ndarray | None:
    """Return the `sampling_depths` of some of the samples, if they can stem from shallow counts."""
    probed = rows[:: 1 + len(rows) // _PROBE_SAMPLES]
    glance = read_values(
        adata, probed[:: 1 + len(probed) // 10], layer, slice(None, None, 1 + adata.n_vars // _PROBE_GENES)
    )
    # Most bulk data is told at once.
    if not (glance == 0).any() or (glance < 0).any() or np.mean(glance > LARGEST_LOG) > 0.3:
        return None
    values = read_values(adata, probed, layer)
    n_zeros = np.count_nonzero(values == 0)
    if not n_zeros or not (values > 0).any() or (values < 0).any() or np.isinf(values).any():
        return None
    if np.nanmax(values) <= LARGEST_LOG and not are_counts(values):
        # One count of a cell is far from 0, unlike the smallest values of noise that was cut off there.
        is_cut_off = n_zeros < 0.8 * values.size and np.median(values.min(0, where=values > 0, initial=np.inf)) < 0.15
        if is_cut_off or zeros_stand_apart(values):
            return None
        values = undo_log(values, np.e if np.isnan(base := log_marks(adata)[probed[0]]) else base)
    elif np.nanmedian(values[:200]) > 20 or are_rounded_logs(values):
        return None
    return np.array(sampling_depths(values))


def _are_sparse(zeros: float, depth: float) -> bool:
    return (zeros > 0.5 and depth < 4_000) or (zeros > 0.8 and depth < 50_000)


def _are_among_sums(adata: AnnData, others: np.ndarray, layer: str | None, depth: float) -> bool:
    """Whether samples so shallow are sums of a rare cell type: all have labels of their own, and some are deep."""
    labels = adata.obs.iloc[others].select_dtypes(exclude="number").astype(str)
    labels = labels.loc[:, labels.nunique() < len(labels)]
    if labels.empty or labels.duplicated().any() or (depths := _depths(adata, others, layer)) is None:
        return False
    zeros, deep, _ = np.median(depths[:, depths[1] >= np.quantile(depths[1], 0.8)], axis=1)
    return deep > 3 * depth and not _are_sparse(zeros, deep)
