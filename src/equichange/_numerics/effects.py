"""Two studies' estimates of the same genes, and the linear combinations that tests are built from."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import eye_array

from .arrays import divide_or_zero
from .parallel import tiles
from .resample.engine import Model

# The noise correlation to take for a difference of two effects, and for their sum.
Correlations = tuple[np.ndarray | float, np.ndarray | float]


@dataclass(frozen=True)
class Effects:
    """One study's estimates, one value per gene."""

    log_fc: np.ndarray
    se: np.ndarray
    df: np.ndarray
    pval: np.ndarray
    """The study's test against zero, which may come from resampling."""
    fit_pval: np.ndarray
    """The p-value of the fit itself."""


def combination_error(
    a: Effects, b: Effects, correlation: np.ndarray | float, of_a: np.ndarray | float, of_b: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the standard error of `of_a`·a + `of_b`·b, and its degrees of freedom."""
    part_a, part_b = of_a * a.se, of_b * b.se
    covariance = correlation * part_a * part_b
    variance = part_a**2 + part_b**2 + 2 * covariance
    # Satterthwaite's approximation. What links the effects links their variance estimates about as much.
    noise_a, noise_b = (part_a**2 + covariance) / np.sqrt(a.df), (part_b**2 + covariance) / np.sqrt(b.df)
    with np.errstate(divide="ignore"):
        df = variance**2 / (noise_a**2 + noise_b**2 + 2 * np.abs(correlation) * noise_a * noise_b)
    return np.sqrt(variance), df


def influence(model: Model, genes: slice | np.ndarray) -> np.ndarray:
    """Return how far one more copy of each sample moves each gene's effect, to first order."""
    fit = model.project(genes)
    return fit.contrast * fit.residuals


def shared_sample_correlation(models: list[Model], rows: list[np.ndarray], shared: list[np.ndarray]) -> np.ndarray:
    """Return the correlation that the designs give two effects. `shared` lists the same samples in each."""
    correlation = np.empty(len(rows[0]))
    for genes in tiles(len(correlation), sum(model.values.shape[1] for model in models)):
        parts = []
        for model, model_rows, samples in zip(models, rows, shared, strict=True):
            fit = model.project(model_rows[genes])
            parts.append(divide_or_zero(fit.contrast, np.sqrt(fit.weights) * fit.unscaled_se[:, None])[:, samples])
        correlation[genes] = np.vecdot(*parts)
    return correlation


def shared_individual_correlation(
    models: list[Model], rows: list[np.ndarray], effects: list[Effects], units: list[np.ndarray]
) -> np.ndarray:
    """Estimate the correlation of two effects from the residuals of the individuals in both.

    A few individuals say little about one gene, so its estimate is moderated as its variance is.
    """
    n_units = max(study_units.max() for study_units in units) + 1
    membership = [eye_array(n_units, format="csr")[study_units] for study_units in units]
    products = np.empty((3, len(rows[0])))
    for genes in tiles(len(rows[0]), n_units):
        a, b = (
            influence(model, model_rows[genes]) @ members / study.se[genes, None]
            for model, model_rows, study, members in zip(models, rows, effects, membership, strict=True)
        )
        products[:, genes] = np.vecdot(a, b), np.vecdot(a, a), np.vecdot(b, b)
    pooled = products.mean(axis=1, keepdims=True)
    gene_share = 1 - max(np.mean(np.fmin(m.prior.df, e.df) / e.df) for m, e in zip(models, effects, strict=True))
    cross, square_a, square_b = gene_share * products + (1 - gene_share) * pooled
    return divide_or_zero(cross, np.sqrt(square_a * square_b))


def passes_published_filter(study: Effects) -> np.ndarray:
    """Whether a gene is differentially expressed by the rule of Neums et al.: twofold, with p < 0.05."""
    return (np.abs(study.log_fc) > 1) & (study.pval < 0.05)
