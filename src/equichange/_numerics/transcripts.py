"""Counts of genes that do not depend on which isoforms a sample uses (Soneson, Love and Robinson 2015)."""

import numpy as np
from scipy import sparse


def length_scaled_counts(
    counts: np.ndarray, tpm: np.ndarray, lengths: np.ndarray, genes: sparse.csr_matrix
) -> np.ndarray:
    """Return samples × genes: each gene's TPM times its mean length, scaled to the sample's number of reads.

    The arrays are samples × transcripts, and `genes` is transcripts × genes. A gene's length in a sample is that of its
    transcripts, weighted by their TPM. Where the gene is silent, it is the geometric mean of the other samples'.
    """
    abundance, weighted = tpm @ genes, (tpm * lengths) @ genes
    is_known = weighted > 0
    length = np.divide(weighted, abundance, out=np.ones_like(weighted), where=is_known)
    typical = np.exp(np.log(length).sum(axis=0) / np.maximum(is_known.sum(axis=0), 1))
    scaled = abundance * np.where(is_known, length, typical).mean(axis=0)
    reads, total = (np.nansum(values, axis=1, keepdims=True) for values in (counts @ genes, scaled))
    return scaled * np.divide(reads, total, out=np.zeros_like(total), where=total > 0)
