"""From counts to weighted log values: the expression filter, TMM and voom. Arrays are genes × samples."""

import numpy as np

from ..arrays import divide_or_zero, row_sums
from ..ordering import quantile, ranked
from ..parallel import run_tiles, tiles
from .experiment import Experiment
from .fit import gene_means
from .linear import Basis, Design, Levels, Regression, model_tiles, regress, solver
from .lowess import lowess

_TOTAL_PER_COUNT, _LARGE_GROUP, _LARGE_GROUP_SHARE = 1.5, 10, 0.7
_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05
# Conditions are far apart in depth from this factor on.
_FAR_APART, _CLEAR_COUNT, _MAX_POINTS = 5, 10, 30_000


def expressed_genes(counts: np.ndarray, smallest_group: float, min_count: float = 10) -> np.ndarray:
    """Keep genes with a worthwhile count in about as many samples as the smaller group has (Chen et al. 2016)."""
    library_sizes = row_sums(counts.T)
    worthwhile = counts / library_sizes >= min_count / np.median(library_sizes)
    least_total = np.clip(_TOTAL_PER_COUNT * min_count, 1, 15)
    return in_enough_samples(worthwhile, smallest_group) & (row_sums(counts) >= least_total)


def in_enough_samples(is_expressed: np.ndarray, smallest_group: float) -> np.ndarray:
    """Mark the genes that the smallest group alone could express, or most of it if it is large."""
    needed = min(smallest_group, _LARGE_GROUP + (smallest_group - _LARGE_GROUP) * _LARGE_GROUP_SHARE)
    return is_expressed.sum(axis=1) >= needed - 1e-9


def shallow_bias(
    counts: np.ndarray, library_sizes: np.ndarray, experiment: Experiment, weights: np.ndarray | None
) -> np.ndarray:
    """Return genes × contrasts: the log2 fold change that unequal depths alone could give an unchanged gene.

    Half a count is added before the log. Where few are expected, that makes a gene look higher than it is.
    """
    if not _are_far_apart(library_sizes, Levels(experiment.cells)):
        return np.zeros((len(counts), len(experiment.sides)))
    rates = np.nansum(counts, axis=1) / (~np.isnan(counts) @ library_sizes)
    # A gene that a shallow sample clearly has is not near that floor.
    expected = np.maximum(rates[:, None] * library_sizes, np.where(counts < _CLEAR_COUNT, 1e-9, counts))
    return regress(np.log2(1 + 0.5 / expected), experiment.regression, weights).effect


def tmm_library_sizes(counts: np.ndarray) -> np.ndarray:
    """Scale library sizes by the trimmed mean of M-values (Robinson and Oshlack 2010)."""
    samples = np.array(counts.T, order="C")
    samples[np.isnan(samples)] = 0
    totals = samples.sum(axis=1)
    upper_quartiles = quantile(samples, 0.75) / totals
    if np.median(upper_quartiles) > 0:
        reference = np.argmin(np.abs(upper_quartiles - upper_quartiles.mean()))
    else:
        reference = np.argmax(np.sqrt(samples).sum(axis=1))
    log_factors = _trimmed_log_ratios(samples, samples[reference])
    return totals * np.exp2(log_factors - log_factors.mean())


def log_cpm(counts: np.ndarray, library_sizes: np.ndarray) -> np.ndarray:
    """Return log2 counts per million, with voom's offsets."""
    values = (counts + 0.5) / (library_sizes + 1)
    values *= 1e6
    return np.log2(values, out=values)


def voom_trend(values: np.ndarray, library_sizes: np.ndarray, design: Design | Experiment) -> np.ndarray:
    """Smooth √sd against the mean log count (Law et al. 2014). Returns the curve's corners, as rows of (x, y)."""
    root_sd = regress(values, design.regression.contrasts(slice(0))).variance ** 0.25
    log_count = gene_means(values) + _log_millions(library_sizes).mean()
    return lowess(log_count, root_sd)


def voom_trend_by_cell(values: np.ndarray, library_sizes: np.ndarray, experiment: Experiment) -> np.ndarray:
    """As `voom_trend`, but if the conditions are far apart in depth, with a point for each gene in each of them.

    A gene's mean count would then describe none of its samples.
    """
    cells, model = Levels(experiment.cells), experiment.regression.contrasts(slice(0))
    depths = cells.sums(_log_millions(library_sizes)) / cells.sizes
    df = cells.sums(1 - Basis(model).leverage())[0]
    if len(replicated := np.flatnonzero(df > 0.9)) < 2 or not _are_far_apart(library_sizes, cells, replicated):
        return voom_trend(values, library_sizes, experiment)
    values = values[:: 1 + len(values) * len(replicated) // _MAX_POINTS]
    squares = regress(values, model, squares_by=cells).squares
    assert squares is not None
    log_counts, root_sd = (
        (cells.sums(values) / cells.sizes + depths)[:, replicated],
        (squares[:, replicated] / df[replicated]) ** 0.25,
    )
    trend = lowess(log_counts.ravel(), root_sd.ravel())
    # Values that are all 0 agree, and are no more precise for it.
    trend[:, 1] = np.maximum.accumulate(trend[::-1, 1])[::-1]
    return trend


def voom_weights(
    values: np.ndarray, library_sizes: np.ndarray, design: Design | Experiment, trend: np.ndarray, *, null: bool = False
) -> np.ndarray:
    """Read each value's precision off the trend, at its fitted count.

    With `null`, the count is fitted without the effect, so the weights know nothing of the labels.
    """
    weights = np.empty(values.shape)
    model = design.regression.contrasts(slice(0))
    if null:
        assert isinstance(design, Design)
        model = Regression.of(design.covariates, design.blocks)
    solve_tile = solver(values, model)

    def weigh(genes: slice) -> None:
        log_counts = values[genes] - solve_tile(genes).residuals
        log_counts += _log_millions(library_sizes)
        variance = np.maximum(np.interp(log_counts, trend[:, 0], trend[:, 1]), 1e-10, out=log_counts)
        variance *= variance
        variance *= variance
        np.divide(1, variance, out=weights[genes])

    run_tiles(weigh, model_tiles(values, model))
    return weights


def _are_far_apart(library_sizes: np.ndarray, cells: Levels, chosen: np.ndarray | slice = slice(None)) -> bool:
    depths = (cells.sums(library_sizes) / cells.sizes)[chosen]
    return bool(depths.max() > _FAR_APART * depths.min())


def _log_millions(library_sizes: np.ndarray) -> np.ndarray:
    return np.log2((library_sizes + 1) / 1e6)


def _trimmed_log_ratios(samples: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Compare each of samples × genes with the reference, on the genes that both have."""
    present = np.flatnonzero(reference)
    reference_share = reference[present] / reference.sum()
    log_reference, of_reference = np.log2(reference_share), (1 - reference_share) / reference[present]

    def of_some(rows: slice) -> np.ndarray:
        counts = samples[rows].take(present, axis=1)
        share, absent = counts / samples[rows].sum(axis=1, keepdims=True), counts == 0
        share[absent], n_genes = np.inf, counts.shape[1] - np.count_nonzero(absent, axis=1)
        log_ratio, abundance = np.log2(share / reference_share), np.log2(share) + log_reference
        kept = _untrimmed(log_ratio, n_genes, _RATIO_TRIM) & _untrimmed(abundance, n_genes, _ABUNDANCE_TRIM)
        variance, log_ratio[absent] = (1 - share) / counts + of_reference, 0
        kept &= variance > 0
        weights = kept / np.maximum(variance, 1e-300)
        return divide_or_zero(np.einsum("ij,ij->i", log_ratio, weights), weights.sum(axis=1))

    return np.concatenate(run_tiles(of_some, tiles(*samples.shape, larger=3)))


def _untrimmed(values: np.ndarray, n_finite: np.ndarray, trim: float) -> np.ndarray:
    """Mark each row's finite values outside both tails. Ties go together, by their mean rank."""
    first = (n_finite * trim).astype(int)
    last = n_finite - 1 - first
    low, high = np.array(list(map(ranked, values, first, np.maximum(last, 0)))).T[:, :, None]

    def mean_rank(value: np.ndarray) -> np.ndarray:
        return (np.count_nonzero(values < value, axis=1) + np.count_nonzero(values <= value, axis=1) - 1) / 2

    low = np.where((mean_rank(low) >= first)[:, None], low, np.nextafter(low, np.inf))
    high = np.where((mean_rank(high) <= last)[:, None], high, np.nextafter(high, -np.inf))
    return (values >= low) & (values <= high)
