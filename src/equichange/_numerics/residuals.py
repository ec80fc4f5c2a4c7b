"""What the samples tell of a fit's noise."""

from dataclasses import dataclass

import numpy as np

from .model.linear import Basis, Regression, divide_or_zero, model_tiles, solve

# More residuals than this would tell the co-expression little better.
_MOST_RESIDUALS = 200


def describe_residuals(values: np.ndarray, model: Regression, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return independent residuals, df × genes, and each sample's noise level, which is 1 on average.

    `values` are genes × samples, and `weights` has one precision per sample.
    """
    residuals = np.concatenate(
        [solve(values[genes], model, weights[None]).residuals for genes in model_tiles(values, model)]
    )
    residuals *= np.sqrt(weights)
    basis = Basis(model, weights)

    # Every orthonormal basis of the residuals' space gives the same results, so any vectors can start it.
    start = np.random.default_rng(0).normal(size=(min(int(basis.df[0]), _MOST_RESIDUALS), len(weights)))
    directions = np.linalg.qr((basis.split(start)[0] * np.sqrt(weights)).T)[0]

    squares, kept = residuals**2, 1 - basis.leverage()[0]
    of_genes, observed = squares.sum(axis=1), ~np.isnan(values)
    # Much as the similarity weighs the genes, but a gene's own residuals would hide the sample that made them large.
    gene_weights = divide_or_zero(1.0, of_genes + 2 * np.median(of_genes))
    of_samples = divide_or_zero(gene_weights @ squares, gene_weights @ observed)
    levels = divide_or_zero(of_samples * kept.sum(), kept * of_samples.sum())
    return (residuals @ directions).T, np.where((kept > 1e-6) & (levels > 0), levels, 1)


@dataclass(frozen=True)
class Noise:
    """What the samples of one fit tell of the co-expression in its studies' noise."""

    studies: np.ndarray
    residuals: np.ndarray | None
    """Samples × genes, at any scale, and 0 where missing. `None` for a table."""
    df: float
