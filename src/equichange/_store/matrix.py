"""Read samples from `X` or a layer, and recognise them again later."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._checks.messages import listing
from .inputs import input_codes, is_aggregate, measured_mask
from .slots import in_memory

_CHUNK_VALUES, _BLOCK_VALUES = 2**18, 2**23


def matrix_of(adata: AnnData, layer: str | None) -> Any:
    """Return `X` or a layer, however it is stored."""
    if layer is not None and layer not in adata.layers:
        layers = listing(name for name in adata.layers if name is not None)
        raise ValueError(f"There is no layer {layer!r}. The layers are: {layers}.")
    matrix = adata.X if layer is None else adata.layers[layer]
    if matrix is None and is_aggregate(adata):
        return adata.layers["sum"]
    if matrix is None:
        raise ValueError("`adata.X` is empty. Name the layer that holds the data with `layer=`.")
    return matrix


def matrix_names(adata: AnnData) -> list[str | None]:
    """List the layers, with `None` for `X`."""
    return [*([] if adata.X is None else [None]), *(name for name in adata.layers if name is not None)]


def read_raw(adata: AnnData, samples: np.ndarray) -> np.ndarray:
    """Return a dense genes × samples copy of `.raw`."""
    return _dense(adata.raw.X, samples, slice(None))


def read_values(
    adata: AnnData, samples: np.ndarray, layer: str | None, genes: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return a dense genes × samples copy, with NaN for genes that a sample's input did not measure."""
    values = _dense(matrix_of(adata, layer), samples, genes)
    measured = measured_mask(adata)[genes]
    if not measured.all():
        values[~measured[:, input_codes(adata)[samples]]] = np.nan
    return values


def row_blocks(adata: AnnData, rows: np.ndarray, genes: np.ndarray, layer: str | None) -> Iterator[Any]:
    """Yield copies of some ascending rows as floats, a block at a time. A sparse matrix gives sparse blocks."""
    matrix = matrix_of(adata, layer)
    matrix = matrix.tocsr() if sparse.issparse(matrix) else matrix
    step = max(_BLOCK_VALUES // max(adata.n_vars, 1), 1)
    for start in range(0, len(rows), step):
        own = rows[start : start + step]
        block = in_memory(matrix[slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own])
        block = sparse.csr_array(block).astype(float) if sparse.issparse(block) else np.array(block, float)
        yield block if len(genes) == adata.n_vars else block[:, genes]


def _dense(matrix: Any, samples: np.ndarray, genes: np.ndarray | slice) -> np.ndarray:
    ascending = np.sort(samples)  # files can only be read in order
    block = in_memory(matrix[ascending][:, genes])
    block = block.toarray() if sparse.issparse(block) else np.asarray(block)
    if not np.array_equal(ascending, samples):
        block = block[np.searchsorted(ascending, samples)]
    return np.array(block.T, dtype=float, order="C")


def checksums(values: np.ndarray, positions: np.ndarray | None = None) -> np.ndarray:
    """Hash each row's values and their order, with the same result on every machine.

    Given their `positions`, the checksums of some sets of columns add up to that of all of them.
    """
    positions = np.arange(values.shape[1]) if positions is None else positions
    multipliers = (2 * positions + 1).astype(np.uint64)
    sums = np.empty(len(values), np.uint64)
    step = max(_CHUNK_VALUES // max(values.shape[1], 1), 1)
    for start in range(0, len(values), step):
        chunk = values[start : start + step]
        # One bit pattern for all NaNs, and one for both zeros.
        bits = np.where(np.isnan(chunk), np.inf, chunk + 0.0).view(np.uint64)
        bits ^= bits >> 32
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> 29
        sums[start : start + step] = np.einsum("ij,j->i", bits, multipliers)
    return sums.view(np.int64)


def fingerprint(table: np.ndarray) -> str:
    """Hash a whole table of numbers."""
    return blake2b(checksums(table.T).astype("<i8").tobytes(), digest_size=8).hexdigest()
