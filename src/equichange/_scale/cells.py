"""Refuse single cells where samples are needed."""

import numpy as np

from .._checks.errors import InputError
from .._store.dataset import Samples
from .log_base import undo_log
from .signs import LARGEST_LOG, are_counts, probe, scale_of, smallest_positive, zeros_stand_apart

_PROBE_SAMPLES, _PROBE_GENES = 100, 300
# Few experiments have so many samples, and few have fewer cells.
_MANY = 100
_DEEPEST_CELL = 50_000
_BARCODE = "[ACGT]{14}"
# As scanpy and Seurat call the number of genes in a cell.
_COLUMNS_OF_CELLS = ["n_genes_by_counts", "n_genes", "nFeature_RNA"]


def refuse_cells(samples: Samples) -> None:
    """Refuse single cells. It reads only a few samples, so it is quick also for an atlas."""
    if samples.are_pseudobulks or (depths := _depths(samples, _DEEPEST_CELL)) is None:
        return
    zeros, depth, typical_count = np.median(depths, axis=1)
    same_input = samples.whole_inputs()
    obs, are_many = samples[:_MANY].obs, len(same_input) >= _MANY
    have_barcodes = obs.index.astype(str).str.contains(_BARCODE).all()
    has_traces = have_barcodes or (are_many and not obs.filter(_COLUMNS_OF_CELLS).empty)
    # A panel of well expressed genes has fewer zeros.
    is_panel = (
        (has_traces and depth < _DEEPEST_CELL and typical_count <= 20)
        or (are_many and zeros > 0.05 and depth < 10_000 and typical_count <= 5)
        or (len(same_input) >= 5 * _MANY and zeros > 0.01 and depth < 5_000)
    )
    if (is_panel or _are_sparse(zeros, depth)) and not _are_among_sums(same_input, depth):
        raise InputError(
            "The samples of {label} look like single cells: {zeros:.0%} of their values are 0, and their library size "
            "is about {depth:,.0f}. Cells of one donor are not replicates, so sum their counts per sample with "
            "{@pp.pseudobulk}. For a pooled screen, use {@tl.screen}. If these are true samples, name their {@scale}.",
            label=samples.label,
            zeros=zeros,
            depth=depth,
        )


def _depths(samples: Samples, deepest: float = np.inf) -> np.ndarray | None:
    """Return the share of zeros, library size and median count of some samples, if they can be shallow counts."""
    probed = samples[:: 1 + len(samples) // _PROBE_SAMPLES]
    glance = probed[:: 1 + len(probed) // 10].values(slice(None, None, 1 + len(samples.dataset.genes) // _PROBE_GENES))
    # Most bulk data is told at once.
    if not (glance == 0).any() or (glance < 0).any() or np.mean(glance > LARGEST_LOG) > 0.3:
        return None
    values = probed.values()
    if np.median(np.nansum(values, axis=0)) >= deepest and are_counts(values):
        return None
    n_zeros = np.count_nonzero(values == 0)
    if not n_zeros or not (values > 0).any() or (values < 0).any() or np.isinf(values).any():
        return None
    if np.nanmax(values) <= LARGEST_LOG and not are_counts(values):
        # One count of a cell is far from 0, unlike the smallest values of noise that was cut off there.
        is_cut_off = n_zeros < 0.8 * values.size and np.median(smallest_positive(values)) < 0.15
        if is_cut_off or zeros_stand_apart(values):
            return None
        values = undo_log(values, np.e if np.isnan(base := probed.marks("log_base")[0]) else base)
    elif np.nanmedian(values[:200]) > 20 or (are_counts(values) and scale_of(values) == "log"):
        return None
    detected = values[(values > 0).any(axis=1)]
    zeros = (detected == 0).sum(axis=0) / np.maximum((detected >= 0).sum(axis=0), 1)
    # The smallest positive value stands for one count, so the depth of normalised data is recovered too.
    counts = np.nan_to_num(detected) / (1 if are_counts(detected) else smallest_positive(detected))
    return np.array([zeros, counts.sum(axis=0), np.median(probe(counts, 1000, counts.shape[1]), axis=0)])


def _are_sparse(zeros: float, depth: float) -> bool:
    return (zeros > 0.5 and depth < 4_000) or (zeros > 0.8 and depth < _DEEPEST_CELL)


def _are_among_sums(others: Samples, depth: float) -> bool:
    """Whether samples so shallow are sums of a rare cell type: all have labels of their own, and some are deep."""
    labels = others.obs.select_dtypes(exclude="number").astype(str)
    labels = labels.loc[:, labels.nunique() < len(labels)]
    if labels.empty or labels.duplicated().any() or (depths := _depths(others)) is None:
        return False
    zeros, deep, _ = np.median(depths[:, depths[1] >= np.quantile(depths[1], 0.8)], axis=1)
    return deep > 3 * depth and not _are_sparse(zeros, deep)
