"""The engine's compiled loops. Resamples are the last axis and the innermost loop, which vectorises.

An array that is the same for all genes may have a single row.
"""

import numpy as np

from ..model.linear import RANK_TOLERANCE
from ..parallel import kernel

# Residual squares are a difference of two sums, so below this share of them they are rounding error.
_CANCELLATION = 1e-9


@kernel
def factorise(gram: np.ndarray, df: np.ndarray, n_columns: int) -> None:
    """Overwrite packed lower triangles with their LDLᵀ factors, holding 1/D on the diagonal.

    A column that depends on earlier ones gets 0 there; every other one takes a degree of freedom.
    """
    n_genes, _, n_resamples = gram.shape
    original = np.empty(n_resamples)
    for gene in range(n_genes):
        for row in range(n_columns):
            start = row * (row + 1) // 2
            pivot = gram[gene, start + row]
            for r in range(n_resamples):
                original[r] = pivot[r]
            for column in range(row):
                above = column * (column + 1) // 2
                entry = gram[gene, start + column]
                for earlier in range(column):
                    left, right = gram[gene, start + earlier], gram[gene, above + earlier]
                    for r in range(n_resamples):
                        entry[r] -= left[r] * right[r]
            for column in range(row):
                entry, inverse = gram[gene, start + column], gram[gene, column * (column + 3) // 2]
                for r in range(n_resamples):
                    pivot[r] -= entry[r] * entry[r] * inverse[r]
                    entry[r] *= inverse[r]
            for r in range(n_resamples):
                independent = pivot[r] > RANK_TOLERANCE * original[r]
                pivot[r] = 1 / pivot[r] if independent else 0.0
                df[gene, r] -= independent


@kernel
def solve(factors: np.ndarray, df: np.ndarray, moments: np.ndarray, squares: np.ndarray, n_skipped: int) -> np.ndarray:
    """Return the last column's coefficient, and overwrite `squares` with the residual variance.

    `moments` leaves out the first `n_skipped` columns, whose moments are 0.
    """
    n_genes, n_columns, n_resamples = moments.shape
    effect = np.empty_like(squares)
    explained, per_df = np.empty_like(squares[0]), np.empty_like(squares[0])
    real = squares.dtype.type
    cancellation, zero = real(max(_CANCELLATION, 100 * np.finfo(squares.dtype).eps)), real(0)
    for gene in range(n_genes):
        df_row = min(gene, len(factors) - 1)
        if df_row == gene:
            for r in range(n_resamples):
                per_df[r] = 1 / df[df_row, r] if df[df_row, r] > 0 else 0.0
        for r in range(n_resamples):
            explained[r] = 0
        for row in range(n_columns):
            start = (n_skipped + row) * (n_skipped + row + 1) // 2 + n_skipped
            moment, inverse = moments[gene, row], factors[df_row, start + row]
            for column in range(row):
                factor, earlier = factors[df_row, start + column], moments[gene, column]
                for r in range(n_resamples):
                    moment[r] -= factor[r] * earlier[r]
            for r in range(n_resamples):
                explained[r] += moment[r] * moment[r] * inverse[r]
        moment, inverse = moments[gene, n_columns - 1], factors[df_row, factors.shape[1] - 1]
        for r in range(n_resamples):
            effect[gene, r] = moment[r] * inverse[r] if inverse[r] > 0 else real(np.nan)
        gene_squares = squares[gene]
        for r in range(n_resamples):
            rest = gene_squares[r] - explained[r]
            gene_squares[r] = rest * per_df[r] if rest > cancellation * gene_squares[r] else zero
    return effect


@kernel
def rescale(
    effect: np.ndarray, unscaled_variance: np.ndarray, variance: np.ndarray, df: np.ndarray, null_variance: np.ndarray
) -> None:
    """Scale each resample so that the model without the effect has the gene's `null_variance`."""
    n_genes, n_resamples = effect.shape
    for gene in range(n_genes):
        df_row, target = min(gene, len(df) - 1), null_variance[gene]
        for r in range(n_resamples):
            squares = variance[gene, r] * df[df_row, r] + effect[gene, r] ** 2 / unscaled_variance[df_row, r]
            wanted = target * (df[df_row, r] + 1)
            # Copies of one sample have no spread but rounding error, which must not be blown up.
            factor = wanted / squares if squares > _CANCELLATION * wanted else 1.0
            variance[gene, r] *= factor
            effect[gene, r] *= np.sqrt(factor)


@kernel
def variance_moments(
    variance: np.ndarray,
    logs: np.ndarray,
    df: np.ndarray,
    floor: np.ndarray,
    bias: np.ndarray,
    sampling_variance: np.ndarray,
) -> np.ndarray:
    """Sum what moderation needs over the genes. `bias` and `sampling_variance` are indexed by df.

    Rows: genes with variance, their variances, unbiased logs, squared logs, sampling variances; all df.
    """
    n_genes, n_resamples = variance.shape
    sums = np.zeros((6, n_resamples))
    gene_bias, gene_sampling = np.empty(n_resamples), np.empty(n_resamples)
    for gene in range(n_genes):
        df_row = min(gene, len(df) - 1)
        if df_row == gene:
            for r in range(n_resamples):
                gene_bias[r], gene_sampling[r] = bias[int(df[df_row, r])], sampling_variance[int(df[df_row, r])]
        least, log_least = floor[gene], np.log(floor[gene])
        for r in range(n_resamples):
            sums[1, r] += max(variance[gene, r], least) if variance[gene, r] > 0 else 0.0
            sums[5, r] += df[df_row, r]
        for r in range(n_resamples):
            usable = variance[gene, r] > 0
            sums[0, r] += usable
            sums[4, r] += usable * gene_sampling[r]
        for r in range(n_resamples):
            unbiased = max(logs[gene, r], log_least) - gene_bias[r] if variance[gene, r] > 0 else 0.0
            sums[2, r] += unbiased
            sums[3, r] += unbiased * unbiased
    return sums


@kernel
def moderate(
    unscaled_variance: np.ndarray,
    variance: np.ndarray,
    df: np.ndarray,
    gene_prior: np.ndarray,
    prior_scale: np.ndarray,
    prior_df: np.ndarray,
    pooled_df: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the moderated standard errors, written over `variance`, and their degrees of freedom."""
    n_genes, n_resamples = variance.shape
    total_df = np.empty(df.shape)
    gene_share = np.empty(n_resamples)
    for gene in range(n_genes):
        df_row = min(gene, len(df) - 1)
        if df_row == gene:
            for r in range(n_resamples):
                gene_share[r] = df[df_row, r] / (df[df_row, r] + prior_df[r])
                total_df[df_row, r] = min(df[df_row, r] + prior_df[r], pooled_df[r])
        prior = gene_prior[gene]
        for r in range(n_resamples):
            posterior = gene_share[r] * variance[gene, r] + (1 - gene_share[r]) * prior * prior_scale[r]
            variance[gene, r] = np.sqrt(variance.dtype.type(posterior) * unscaled_variance[df_row, r])
    return variance, total_df
