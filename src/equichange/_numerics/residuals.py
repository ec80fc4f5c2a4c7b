"""What the samples tell of a fit's noise."""

from dataclasses import dataclass

import numpy as np

from .arrays import divide_or_zero
from .model.linear import Basis, Regression, model_tiles, solve

# More residuals than this would tell the co-expression little better.
_MOST_RESIDUALS = 200
# A table's noise is taken to vary as this many independent genes would. Real samples give 10 to 200.
ASSUMED_DIRECTIONS = 50
# Standard errors tell the noise's share only to within about this fraction.
TOLERANCE = 0.1
# Added to each gene's variance, as a share of the typical one, before it becomes a weight.
_VARIANCE_OFFSET = 0.25
_FAR_IN_DEPTH = 3


@dataclass(frozen=True)
class Noise:
    """What the samples of one fit tell of the co-expression in its studies' noise."""

    studies: np.ndarray
    residuals: np.ndarray | None
    """Samples × genes, at any scale, and 0 where missing. `None` for a table."""
    df: float


@dataclass(frozen=True)
class SampleNoise:
    """Each sample's variance beyond what its weight says, relative to that of the average sample."""

    expected: np.ndarray
    """As the fit takes it."""
    least: np.ndarray
    most: np.ndarray
    """Where a sample has replicates, both are what its residuals show."""


def independent_residuals(values: np.ndarray, model: Regression, weights: np.ndarray) -> np.ndarray:
    """Return residuals as df × genes. `values` are genes × samples, and `weights` has one precision per sample."""
    basis = Basis(model, weights)
    # Every orthonormal basis of the residuals' space gives the same results, so any vectors can start it.
    start = np.random.default_rng(0).normal(size=(min(int(basis.df[0]), _MOST_RESIDUALS), len(weights)))
    directions = np.linalg.qr((basis.split(start)[0] * np.sqrt(weights)).T)[0]
    return (_weighted_residuals(values, model, weights) @ directions).T


def sample_noise(
    values: np.ndarray, model: Regression, weights: np.ndarray, precision: np.ndarray, depths: np.ndarray
) -> SampleNoise:
    """Compare how noisy each sample is with what the `precision` of its values, genes × samples, predicts."""
    squares, kept = _weighted_residuals(values, model, weights) ** 2, 1 - Basis(model, weights).leverage()[0]
    of_genes, observed = squares.sum(axis=1), ~np.isnan(values)
    # Much as the similarity weighs the genes, but a gene's own residuals would hide the sample that made them large.
    gene_weights = divide_or_zero(1.0, of_genes + 2 * np.median(of_genes))
    of_samples = divide_or_zero(gene_weights @ squares, gene_weights @ observed)
    measured = divide_or_zero(of_samples * kept.sum(), kept * of_samples.sum())
    expected = divide_or_zero(gene_weights @ np.nan_to_num(1 / precision), gene_weights @ observed)
    expected = np.where(expected > 0, divide_or_zero(expected * kept.sum(), expected @ kept), 1)

    # A sample without replicates shows no noise. If it is far deeper or shallower than those that do, as a pooled
    # control is, its noise may follow the trend of the counts or, as that of summed cells does, its depth.
    by_depth = np.exp(divide_or_zero(np.log(depths) @ kept, kept.sum())) / depths
    by_depth = np.where(np.abs(np.log(by_depth)) > np.log(_FAR_IN_DEPTH), by_depth, expected)
    is_measured = (kept > 1e-6) & (measured > 0)
    least, most = np.where(is_measured, measured, np.sort([expected, by_depth], axis=0))
    return SampleNoise(expected, least, most)


def independent_directions(gram: np.ndarray, df: float) -> float:
    """Estimate (tr Σ)² / tr Σ², the number of independent genes that vary as much, from the residuals' products."""
    if df < 2 or not gram.any():
        return ASSUMED_DIRECTIONS
    trace_of_square = (np.sum(gram**2) - np.trace(gram) ** 2 / df) / ((df - 1) * (df + 2))
    return 1 / max(trace_of_square / (np.trace(gram) / df) ** 2, 1e-9)


def precision_weights(variance: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Weigh the genes of studies × genes. Noisy ones count less, and no quiet one much more than a typical one."""
    mean = divide_or_zero(variance.sum(axis=0), tested.sum(axis=0))
    typical = np.median(mean[mean > 0]) if mean.any() else 1
    return (tested.any(axis=0) / np.sqrt(_VARIANCE_OFFSET + mean / typical)).astype(np.float32)


def _weighted_residuals(values: np.ndarray, model: Regression, weights: np.ndarray) -> np.ndarray:
    residuals = [solve(values[genes], model, weights[None]).residuals for genes in model_tiles(values, model)]
    return np.concatenate(residuals) * np.sqrt(weights)
