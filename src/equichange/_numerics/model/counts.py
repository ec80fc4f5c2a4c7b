"""From counts to weighted log values: the expression filter, TMM and voom. Arrays are genes × samples."""

import numpy as np

from .experiment import Experiment
from .linear import Basis, Design, Levels, Regression, divide_or_zero, model_tiles, regress, solve
from .lowess import lowess

_TOTAL_PER_COUNT, _LARGE_GROUP, _LARGE_GROUP_SHARE = 1.5, 10, 0.7
_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05
_LESSER_PEAK = 0.15
# Conditions are far apart in depth from this factor on.
_FAR_APART, _CLEAR_COUNT, _MAX_POINTS = 5, 10, 30_000


def expressed_genes(counts: np.ndarray, smallest_group: float, min_count: float = 10) -> np.ndarray:
    """Keep genes with a worthwhile count in about as many samples as the smaller group has (Chen et al. 2016)."""
    library_sizes = np.nansum(counts, axis=0)
    worthwhile = counts / library_sizes >= min_count / np.median(library_sizes)
    return in_enough_samples(worthwhile, smallest_group) & (
        np.nansum(counts, axis=1) >= np.clip(_TOTAL_PER_COUNT * min_count, 1, 15)
    )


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
    samples = np.nan_to_num(np.array(counts.T, order="C"), copy=False)
    totals = samples.sum(axis=1)
    # Sorting first is faster than selecting.
    upper_quartiles = np.quantile(np.sort(samples, axis=1), 0.75, axis=1, overwrite_input=True) / totals
    if np.median(upper_quartiles) > 0:
        reference = np.argmin(np.abs(upper_quartiles - upper_quartiles.mean()))
    else:
        reference = np.argmax(np.sqrt(samples).sum(axis=1))
    log_factors = np.array([_trimmed_log_ratio(sample, samples[reference]) for sample in samples])
    return totals * np.exp2(log_factors - log_factors.mean())


def log_cpm(counts: np.ndarray, library_sizes: np.ndarray) -> np.ndarray:
    """Return log2 counts per million, with voom's offsets."""
    return np.log2((counts + 0.5) / (library_sizes + 1) * 1e6)


def voom_trend(values: np.ndarray, library_sizes: np.ndarray, design: Design | Experiment) -> np.ndarray:
    """Smooth √sd against the mean log count (Law et al. 2014). Returns the curve's corners, as rows of (x, y)."""
    root_sd = regress(values, design.regression.contrasts(slice(0))).variance ** 0.25
    log_count = np.nanmean(values, axis=1) + _log_millions(library_sizes).mean()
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
    for genes in model_tiles(values, model):
        fitted = values[genes] - solve(values[genes], model).residuals
        root_sd = np.interp(fitted + _log_millions(library_sizes), trend[:, 0], trend[:, 1])
        weights[genes] = 1 / np.square(np.square(np.maximum(root_sd, 1e-10)))
    return weights


def clear_shift(log_fc: np.ndarray, se: np.ndarray, least: float, *, were_normalised: bool = False) -> float:
    """Find the precision-weighted mode of the fold changes, where unchanged genes sit.

    It is 0 unless it is significant, and larger than `least` times the median standard error. If the values
    `were_normalised`, a lesser peak at 0 shows that this worked, and the higher peak is of genes that change alike.
    """
    tested = np.isfinite(log_fc) & (se > 0)
    log_fc, se = log_fc[tested], se[tested]
    if len(log_fc) < 100:
        return 0.0
    candidates = np.quantile(log_fc, np.linspace(0.1, 0.9, 41))
    changes, precision = log_fc.astype(np.float32), (1 / se).astype(np.float32)

    def height(at: float) -> float:
        return float(np.exp(-0.5 * ((changes - np.float32(at)) * precision) ** 2) @ precision)

    mode = max(candidates, key=height)
    for _ in range(200):
        z = (log_fc - mode) / se
        pull = np.exp(-0.5 * z**2) / se**2
        step = np.sum(pull * z * se) / pull.sum()
        mode += step
        if abs(step) < 1e-8:
            break
    # A peak falls off towards the mode, unlike its flank, and away from it, unlike a spread of changed genes.
    if were_normalised and height(0) > max(_LESSER_PEAK * height(mode), height(mode / 4), 1.5 * height(-mode / 2)):
        return 0.0
    # The mode solves Σ pull·z·se = 0, which gives it a sandwich standard error.
    curvature = np.sum(pull * (1 - z**2))
    significant = abs(mode) * curvature > 3 * np.sqrt(np.sum((pull * z * se) ** 2))
    return float(mode) if significant and abs(mode) > least * np.median(se) else 0.0


def _are_far_apart(library_sizes: np.ndarray, cells: Levels, chosen: np.ndarray | slice = slice(None)) -> bool:
    depths = (cells.sums(library_sizes) / cells.sizes)[chosen]
    return bool(depths.max() > _FAR_APART * depths.min())


def _log_millions(library_sizes: np.ndarray) -> np.ndarray:
    return np.log2((library_sizes + 1) / 1e6)


def _trimmed_log_ratio(sample: np.ndarray, reference: np.ndarray) -> float:
    both = (sample > 0) & (reference > 0)
    total, reference_total = sample.sum(), reference.sum()
    if not both.all():
        sample, reference = sample[both], reference[both]
    share, reference_share = sample / total, reference / reference_total
    log_ratio = np.log2(share / reference_share)
    abundance = (np.log2(share) + np.log2(reference_share)) / 2
    kept = _untrimmed(log_ratio, _RATIO_TRIM) & _untrimmed(abundance, _ABUNDANCE_TRIM)
    variance = (1 - share) / sample + (1 - reference_share) / reference
    weights = divide_or_zero(kept, variance)
    return float(log_ratio @ weights / weights.sum()) if weights.any() else 0.0


def _untrimmed(values: np.ndarray, trim: float) -> np.ndarray:
    """Mark the values outside both tails. Ties go together, by their mean rank."""
    n_trimmed, ordered = int(len(values) * trim), np.sort(values)
    if not len(values):
        return np.zeros(0, bool)
    low, high = ends = ordered[[n_trimmed, -1 - n_trimmed]]
    low_rank, high_rank = (np.searchsorted(ordered, ends, "left") + np.searchsorted(ordered, ends, "right") + 1) / 2
    above = values >= low if low_rank >= n_trimmed + 1 else values > low
    return above & (values <= high if high_rank <= len(values) - n_trimmed else values < high)
