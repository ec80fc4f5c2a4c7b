"""Recognise values and names again later."""

from hashlib import blake2b
from zlib import crc32

import numpy as np
import pandas as pd
from scipy import sparse

from .._numerics.parallel import run_tiles, tiles


def checksums(values: np.ndarray, positions: np.ndarray | None = None) -> np.ndarray:
    """Hash each row's values and their order, with the same result on every machine.

    Given their `positions`, the checksums of some sets of columns add up to that of all of them.
    """
    multipliers = _multipliers(np.arange(values.shape[1]) if positions is None else positions)
    sums = np.empty(len(values), np.uint64)

    def add_up(rows: slice) -> None:
        sums[rows] = np.einsum("ij,j->i", _scrambled(values[rows]), multipliers)

    run_tiles(add_up, tiles(*values.shape, larger=3))
    return sums.view(np.int64)


def checksums_by_set(values: np.ndarray, positions: np.ndarray, sets: np.ndarray) -> dict[int, np.ndarray]:
    """Return the `checksums` of the columns that have each of the codes `sets`."""
    codes, members = np.unique(sets, return_inverse=True)
    if len(codes) == 1:
        return {codes[0]: checksums(values, positions)}
    multipliers = sparse.csr_array((_multipliers(positions), (members, np.arange(len(sets)))))
    sums = np.empty((len(codes), len(values)), np.uint64)

    def add_up(rows: slice) -> None:
        sums[:, rows] = multipliers @ _scrambled(values[rows]).T

    run_tiles(add_up, tiles(*values.shape, min_rows=16))
    return dict(zip(codes, sums.view(np.int64), strict=True))


def _multipliers(positions: np.ndarray) -> np.ndarray:
    return (2 * positions + 1).astype(np.uint64)


def _scrambled(values: np.ndarray) -> np.ndarray:
    # One bit pattern for both zeros, and one for all NaNs.
    values = values + 0.0
    bits = np.fmin(values, np.inf, out=values).view(np.uint64)
    bits ^= bits >> 32
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> 29
    return bits


def fingerprint(table: np.ndarray) -> str:
    """Hash a whole table of numbers."""
    return blake2b(checksums(table.T).astype("<i8").tobytes(), digest_size=8).hexdigest()


def name_hashes(genes: pd.Index) -> np.ndarray:
    """Mark each gene by its name. In `.varm`, the marks follow a subset of the genes, but not new names."""
    return np.fromiter(map(crc32, map(str.encode, genes.astype(str).tolist())), np.uint32)[:, None]
