"""Choose the expressed genes of counts, and give each sample its library size."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from .._checks.errors import UnfitStudyError
from .._checks.messages import listing
from .._numerics.model.counts import expressed_genes, tmm_library_sizes
from .._scale.signs import are_counts
from .._scale.values import Measured, ScaleRequest
from .._store.inputs import are_pseudobulks, cell_counts, recorded_totals, variable_gene_marks
from .._store.matrix import read_raw

# Fewer genes define neither a normalisation nor a mean-variance trend.
_MIN_EXPRESSED = 10
# A sample is tiny with fewer cells than these, or if the usual sample is so many times as deep.
_FEW_CELLS, _TINY, _TINY_PSEUDOBULK = (10, 5), (10,), (3, 6, 10)
# Up to so many genes may have been picked for their changes, if they hold less than this share of the reads.
_LARGEST_PANEL, _SHARE_OF_PANEL = 5_000, 0.5
_LEAST_REST = 0.2


@dataclass(frozen=True)
class Libraries:
    """How counts become logs."""

    genes: np.ndarray
    """The positions of the expressed genes."""
    sizes: np.ndarray
    notes: list[str]
    are_own: bool
    """Whether the sizes come from these very genes, on the assumption that most do not change."""
    whole: np.ndarray | None = None
    """The counts that the sizes come from instead, if `.raw` has them."""


def normalise_counts(
    adata: AnnData,
    measured: Measured,
    request: ScaleRequest,
    smallest_group: float,
    label: str,
    *,
    groups: np.ndarray | None = None,
    normalize: str = "auto",
    min_count: float = 10,
) -> Libraries:
    """Filter and normalise. `groups` are the samples' codes, if the fit compares groups."""
    counts, names, adapt = measured.values, adata.obs_names[measured.rows], request.scale == "auto"
    if np.nanmin(counts) < 0:
        raise ValueError(
            f"There are negative values in {label}, so they are not counts. For logs, pass `{request.as_logs}`."
        )

    def totals_of(own: np.ndarray) -> np.ndarray:
        if not (totals := np.nansum(own, axis=0)).all():
            raise UnfitStudyError(
                f"In {label}, the samples {listing(names[totals == 0], 4)} have no counts in expressed genes. "
                "Remove them."
            )
        return totals

    totals, notes = totals_of(counts), []
    expressed = expressed_genes(counts, smallest_group, min_count)
    n_by_all = expressed.sum()
    # Tiny samples lower the median depth and enlarge the groups, and both make the filter stricter.
    for deep in _without_tiny(adata, measured.rows, totals) if adapt else ():
        size = smallest_group * deep.mean() if groups is None else np.bincount(groups, deep).min()
        if size >= min(2, smallest_group / 2 if groups is None else smallest_group):
            expressed |= expressed_genes(counts[:, deep], size, min_count)
    if expressed.sum() > n_by_all:
        notes.append("kept the genes that are expressed in the deep samples, though others are tiny")
    if expressed.sum() < _MIN_EXPRESSED:
        raise UnfitStudyError(
            f"In {label}, only {expressed.sum()} genes have enough counts, and normalising needs {_MIN_EXPRESSED}. "
            f"Give it all the genes, or pass `{request.as_logs}` if these are log values."
        )
    counts = counts if expressed.all() else counts[expressed]
    sizes = totals_of(counts)
    picked = adapt and normalize == "auto" and are_picked_genes(adata, measured)
    whole = _whole_counts(adata, measured.rows, smallest_group, min_count) if picked else None
    if picked:
        sizes = (
            _recorded_sizes(adata, measured.rows, totals, request, label) if whole is None else tmm_library_sizes(whole)
        )
        notes.append("normalised by the whole transcriptome, of which these genes are a part")
    elif normalize != "none":
        sizes = tmm_library_sizes(counts)
    return Libraries(np.flatnonzero(expressed), sizes, notes, not picked, whole)


def _without_tiny(adata: AnnData, rows: np.ndarray, totals: np.ndarray) -> list[np.ndarray]:
    """Return masks of the samples that are not tiny, by several measures. There are none if no sample is."""
    masks: list[np.ndarray] = []
    factors: tuple[int, ...] = _TINY_PSEUDOBULK if are_pseudobulks(adata, rows) else _TINY
    if not np.isnan(n_cells := cell_counts(adata)[rows]).any():
        masks, factors = [n_cells >= least for least in _FEW_CELLS], _TINY
    # Half of all reads lie in samples that are at least this deep.
    ascending = np.sort(totals)
    usual = ascending[np.searchsorted(np.cumsum(ascending), totals.sum() / 2)]
    masks += [totals * factor > usual for factor in factors]
    return [mask for mask in np.unique(masks, axis=0) if not mask.all()]


def are_picked_genes(adata: AnnData, measured: Measured) -> bool:
    """Whether the genes are a selection, most of which may change. They then say nothing about a sample's level."""
    if variable_gene_marks(adata)[measured.rows].any():
        return True
    if np.count_nonzero(~np.isnan(measured.values[:, 0])) > _LARGEST_PANEL:
        return False
    if adata.raw is not None and adata.n_vars < _SHARE_OF_PANEL * adata.raw.n_vars:
        return measured.scale != "counts" or are_counts(read_raw(adata, measured.rows[:1]))
    if measured.scale != "counts" or np.isnan(recorded := recorded_totals(adata.obs)[measured.rows]).any():
        return False
    totals = np.nansum(measured.values, axis=0)
    return bool((totals <= recorded).all() and totals.sum() < _SHARE_OF_PANEL * recorded.sum())


def _whole_counts(adata: AnnData, rows: np.ndarray, smallest_group: float, min_count: float) -> np.ndarray | None:
    if adata.raw is None or adata.raw.n_vars <= adata.n_vars or not are_counts(whole := read_raw(adata, rows)):
        return None
    expressed = expressed_genes(whole, smallest_group, min_count)
    return whole[expressed] if expressed.sum() >= _MIN_EXPRESSED else whole[whole.any(axis=1)]


def _recorded_sizes(
    adata: AnnData, rows: np.ndarray, totals: np.ndarray, request: ScaleRequest, label: str
) -> np.ndarray:
    recorded = recorded_totals(adata.obs)[rows]
    if (recorded >= 0.999 * totals).all() and recorded.sum() > 1.001 * totals.sum():
        # The genes that were not picked are the steady ones, so their counts tell the depth best.
        rest = recorded - totals
        return rest * recorded.sum() / rest.sum() if (rest > _LEAST_REST * recorded).all() else recorded
    raise ValueError(
        f"The counts of {label} are cut to highly variable genes, which cannot normalise themselves: too many of them "
        'change. Use all genes, or put the totals from before the cut into `obs["total_counts"]`. If most of these '
        f"genes do not change, pass `{request.as_counts}`."
    )
