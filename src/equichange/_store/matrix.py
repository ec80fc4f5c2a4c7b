"""Recognise values and names again later."""

from hashlib import blake2b
from zlib import crc32

import numpy as np
import pandas as pd

_CHUNK_VALUES = 2**15


def checksums(values: np.ndarray, positions: np.ndarray | None = None) -> np.ndarray:
    """Hash each row's values and their order, with the same result on every machine.

    Given their `positions`, the checksums of some sets of columns add up to that of all of them.
    """
    positions = np.arange(values.shape[1]) if positions is None else positions
    multipliers = (2 * positions + 1).astype(np.uint64)
    sums = np.empty(len(values), np.uint64)
    step = max(_CHUNK_VALUES // max(values.shape[1], 1), 1)
    for start in range(0, len(values), step):
        # One bit pattern for both zeros, and one for all NaNs.
        chunk = values[start : start + step] + 0.0
        bits = np.fmin(chunk, np.inf, out=chunk).view(np.uint64)
        bits ^= bits >> 32
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> 29
        sums[start : start + step] = np.einsum("ij,j->i", bits, multipliers)
    return sums.view(np.int64)


def fingerprint(table: np.ndarray) -> str:
    """Hash a whole table of numbers."""
    return blake2b(checksums(table.T).astype("<i8").tobytes(), digest_size=8).hexdigest()


def name_hashes(genes: pd.Index) -> np.ndarray:
    """Mark each gene by its name. In `.varm`, the marks follow a subset of the genes, but not new names."""
    return np.fromiter(map(crc32, map(str.encode, genes.astype(str).tolist())), np.uint32)[:, None]
