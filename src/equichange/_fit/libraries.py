"""Choose the expressed genes of counts, and give each sample its library size."""

from dataclasses import dataclass

import numpy as np

from .._checks.errors import InputError, UnfitStudyError
from .._checks.messages import listing
from .._numerics.arrays import row_sums
from .._numerics.model.counts import expressed_genes, tmm_library_sizes
from .._scale.signs import are_counts
from .._scale.values import Measured
from .._store.dataset import Samples
from .._store.inputs import TOTALS, recorded_totals
from .options import FitOptions

# Fewer genes define neither a normalisation nor a mean-variance trend.
_MIN_EXPRESSED = 10
# A sample is tiny with fewer cells than these, or if the usual sample is so many times as deep.
_FEW_CELLS, _TINY, _TINY_PSEUDOBULK = (10, 5), (10,), (3, 6, 10)
# Up to so many genes may have been picked for their changes, if they hold less than this share of the reads.
_LARGEST_PANEL, _SHARE_OF_PANEL = 5_000, 0.5
_LEAST_REST = 0.2
# In log2, between the tested conditions.
_LARGEST_DISAGREEMENT = 0.3


@dataclass(frozen=True)
class Libraries:
    """How counts become logs."""

    genes: np.ndarray
    """The positions of the expressed genes."""
    sizes: np.ndarray
    notes: list[str]
    are_from_these_genes: bool
    """Whether the sizes come from these very genes, on the assumption that most do not change."""
    whole: np.ndarray | None = None
    """The counts that the sizes come from instead, if `.raw` has them."""


def normalise_counts(
    measured: Measured, options: FitOptions, smallest_group: float, cells: np.ndarray, *, are_groups: bool
) -> Libraries:
    """Filter and normalise. `cells` are the codes of the samples' tested conditions."""
    counts, samples, min_count, label = measured.values, measured.samples, options.min_count, measured.samples.label
    if np.nanmin(counts) < 0:
        raise InputError(
            'There are negative values in {label}, so they are not counts. For logs, pass {@scale:"log"}.', label=label
        )

    def totals_of(chosen: np.ndarray) -> np.ndarray:
        if not (totals := row_sums(chosen.T)).all():
            raise UnfitStudyError(
                "In {label}, the samples {names} have no counts in expressed genes. Remove them.",
                label=label,
                names=listing(samples.names[totals == 0], 4),
            )
        return totals

    totals, notes = totals_of(counts), []
    expressed = expressed_genes(counts, smallest_group, min_count)
    n_by_all = expressed.sum()
    # Tiny samples lower the median depth and enlarge the groups, and both make the filter stricter.
    for deep in _without_tiny(samples, totals) if options.adapts else ():
        size = np.bincount(cells, deep).min() if are_groups else smallest_group * deep.mean()
        if size >= min(2, smallest_group if are_groups else smallest_group / 2):
            expressed |= expressed_genes(counts[:, deep], size, min_count)
    if expressed.sum() > n_by_all:
        notes.append("kept the genes that are expressed in the deep samples, though others are tiny")
    if expressed.sum() < _MIN_EXPRESSED:
        raise UnfitStudyError(
            "In {label}, only {n_genes} genes have enough counts, and normalising needs {limit}. Give it all the "
            'genes, or pass {@scale:"log"} if these are log values.',
            label=label,
            n_genes=expressed.sum(),
            limit=_MIN_EXPRESSED,
        )
    counts = counts if expressed.all() else counts[expressed]
    sizes = totals_of(counts)
    genes, is_open = np.flatnonzero(expressed), options.adapts and options.normalize == "auto"
    if options.normalize == "total":
        return Libraries(genes, _stated_sizes(samples), notes, are_from_these_genes=False)
    if is_open and are_picked_genes(measured):
        whole = _whole_counts(samples, smallest_group, min_count)
        sizes = _recorded_sizes(samples, totals) if whole is None else tmm_library_sizes(whole)
        notes.append("normalised by the whole transcriptome, of which these genes are a part")
        return Libraries(genes, sizes, notes, are_from_these_genes=False, whole=whole)
    if options.normalize != "none":
        sizes = tmm_library_sizes(counts)
    if is_open and _are_small_part(measured):
        _refuse_other_totals(samples, sizes, cells)
    return Libraries(genes, sizes, notes, are_from_these_genes=True)


def _without_tiny(samples: Samples, totals: np.ndarray) -> list[np.ndarray]:
    """Return masks of the samples that are not tiny, by several measures. There are none if no sample is."""
    masks: list[np.ndarray] = []
    factors: tuple[int, ...] = _TINY_PSEUDOBULK if samples.are_pseudobulks else _TINY
    if not np.isnan(n_cells := samples.cell_counts).any():
        masks, factors = [n_cells >= least for least in _FEW_CELLS], _TINY
    # Half of all reads lie in samples that are at least this deep.
    ascending = np.sort(totals)
    usual = ascending[np.searchsorted(np.cumsum(ascending), totals.sum() / 2)]
    masks += [totals * factor > usual for factor in factors]
    return [mask for mask in np.unique(masks, axis=0) if not mask.all()]


def are_picked_genes(measured: Measured) -> bool:
    """Whether the genes are a selection, most of which may change. They then say nothing about a sample's level."""
    samples, dataset = measured.samples, measured.samples.dataset
    if samples.marks("variable_genes").any():
        return True
    if len(dataset.genes) < _SHARE_OF_PANEL * dataset.n_raw_genes and _are_few(measured):
        return measured.scale != "counts" or are_counts(dataset.raw_values(samples.rows[:1]))
    # The totals of cells are those of the same counts. A sample sheet may give those of other reads too.
    return measured.scale == "counts" and samples.are_pseudobulks and _are_small_part(measured)


def _are_few(measured: Measured) -> bool:
    return bool(np.count_nonzero(~np.isnan(measured.values[:, 0])) <= _LARGEST_PANEL)


def _are_small_part(measured: Measured) -> bool:
    """Whether `obs` has totals of which these few genes hold the lesser part."""
    if np.isnan(recorded := recorded_totals(measured.samples.obs)).any() or not _are_few(measured):
        return False
    totals = np.nansum(measured.values, axis=0)
    return bool((totals <= recorded).all() and totals.sum() < _SHARE_OF_PANEL * recorded.sum())


def _refuse_other_totals(samples: Samples, sizes: np.ndarray, cells: np.ndarray) -> None:
    gaps = np.bincount(cells, np.log2(recorded_totals(samples.obs) / sizes)) / np.bincount(cells)
    if np.ptp(gaps) > _LARGEST_DISAGREEMENT:
        raise InputError(
            "In {label}, the genes make up {factor:.2g} times as much of {@obs:{column!r}} in one condition as in "
            'another. If that column counts other reads too, pass {@normalize:"tmm"}. If these genes were picked from '
            'those reads for their changes, pass {@normalize:"total"}.',
            label=samples.label,
            factor=2 ** np.ptp(gaps),
            column=next(column for column in TOTALS if column in samples.obs),
        )


def _stated_sizes(samples: Samples) -> np.ndarray:
    if not ((sizes := recorded_totals(samples.obs)) > 0).all():
        raise InputError(
            '{@normalize:"total"} needs a positive library size for each sample of {label}, in {@obs:"total_counts"}.',
            label=samples.label,
        )
    return sizes


def _whole_counts(samples: Samples, smallest_group: float, min_count: float) -> np.ndarray | None:
    dataset = samples.dataset
    if dataset.n_raw_genes <= len(dataset.genes) or not are_counts(whole := dataset.raw_values(samples.rows)):
        return None
    expressed = expressed_genes(whole, smallest_group, min_count)
    return whole[expressed] if expressed.sum() >= _MIN_EXPRESSED else whole[whole.any(axis=1)]


def _recorded_sizes(samples: Samples, totals: np.ndarray) -> np.ndarray:
    recorded = recorded_totals(samples.obs)
    if (recorded >= 0.999 * totals).all() and recorded.sum() > 1.001 * totals.sum():
        # The genes that were not picked are the steady ones, so their counts tell the depth best.
        rest = recorded - totals
        return rest * recorded.sum() / rest.sum() if (rest > _LEAST_REST * recorded).all() else recorded
    raise InputError(
        "The counts of {label} are cut to highly variable genes, which cannot normalise themselves: too many of them "
        'change. Use all genes, or put the totals from before the cut into {@obs:"total_counts"}. If most of these '
        'genes do not change, pass {@normalize:"tmm"}.',
        label=samples.label,
    )
