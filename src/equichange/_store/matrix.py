"""Read samples from `X` or a layer, and recognise them again later."""

from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._messages import listing
from .inputs import input_codes, measured_mask
from .slots import in_memory

_CHUNK_VALUES = 2**18


def matrix_of(adata: AnnData, layer: str | None) -> Any:
    """Return `X` or a layer, however it is stored."""
    if layer is not None and layer not in adata.layers:
        layers = listing(name for name in adata.layers if name is not None)
        raise ValueError(f"There is no layer {layer!r}. The layers are: {layers}.")
    matrix = adata.X if layer is None else adata.layers[layer]
    if matrix is None:
        raise ValueError("`adata.X` is empty. Name the layer that holds the data with `layer=`.")
    return matrix


def read_values(
    adata: AnnData, samples: np.ndarray, layer: str | None, genes: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return a dense genes × samples copy, with NaN for genes that a sample's input did not measure."""
    ascending = np.sort(samples)  # files can only be read in order
    block = in_memory(matrix_of(adata, layer)[ascending][:, genes])
    block = block.toarray() if sparse.issparse(block) else np.asarray(block)
    if not np.array_equal(ascending, samples):
        block = block[np.searchsorted(ascending, samples)]
    values = np.array(block.T, dtype=float, order="C")
    measured = measured_mask(adata)[genes]
    if not measured.all():
        values[~measured[:, input_codes(adata)[samples]]] = np.nan
    return values


def to_log2(values: np.ndarray, samples: pd.DataFrame) -> np.ndarray:
    """Bring genes × samples to the scale of a fit, by each sample's `library_size` or `log_base`."""
    if "library_size" in samples:
        return np.log2((values + 0.5) / (samples["library_size"].to_numpy() + 1) * 1e6)
    factors = np.log2(samples["log_base"].to_numpy())
    return values if (factors == 1).all() else values * factors


def read_again(
    adata: AnnData,
    samples: pd.DataFrame,
    layer: str | None,
    expected: pd.Series,
    genes: np.ndarray,
    *,
    label: str,
    run: str,
) -> np.ndarray:
    """Read fitted samples as log2 values, and say what to `run` unless they still have the `expected` checksums."""
    names = samples["sample"]
    positions = adata.obs_names.get_indexer_for(names)
    if len(positions) != len(names) or (positions < 0).any():
        gone = listing(names[~names.isin(adata.obs_names)], 4)
        raise ValueError(f"Samples of {label} were dropped, renamed or repeated (missing: {gone}). Run {run}.")
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"The layer {layer!r}, which {label} was fitted on, is gone. Run {run}.")
    every_gene = np.array_equal(genes, np.arange(adata.n_vars))
    values = read_values(adata, positions, layer, slice(None) if every_gene else genes)
    if not np.array_equal(checksums(values), expected.to_numpy()[genes]):
        raise ValueError(f"The values of {label} have changed since it was fitted. Run {run}.")
    return to_log2(values, samples)


def checksums(values: np.ndarray) -> np.ndarray:
    """Hash each row's values and their order, with the same result on every machine."""
    multipliers = np.arange(1, 2 * values.shape[1], 2, dtype=np.uint64)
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
