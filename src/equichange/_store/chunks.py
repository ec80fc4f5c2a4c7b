"""Read a matrix chunk by chunk, wherever it is stored."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from anndata.abc import CSCDataset, CSRDataset
from scipy import sparse

from .._checks.messages import progress_bar

# Stored values read at a time: at most 130 MB with their indices.
CHUNK_VALUES = 2**23
# Dask computes its blocks in batches of about so many cells × genes, and of at least two blocks.
_BATCH_VALUES = 2**26

# Its cells, its genes, and its values, dense or sparse.
Chunk = tuple[slice, slice, Any]


def is_dask(matrix: Any) -> bool:
    """Whether this is a Dask array."""
    return hasattr(matrix, "__dask_graph__")


def chunks_of(matrix: Any, used: np.ndarray) -> Iterator[Chunk]:
    """Yield parts that cover the `used` cells. A matrix in memory is one part."""
    if isinstance(matrix, np.ndarray) or sparse.issparse(matrix):
        yield slice(None), slice(None), matrix
        return
    read = _sparse_chunks if isinstance(matrix, CSRDataset | CSCDataset) else _dense_chunks
    with progress_bar("Reading", int(np.prod(matrix.shape))) as bar:
        for cells, genes, block in (_dask_chunks if is_dask(matrix) else read)(matrix, used):
            yield cells, genes, block
            bar.update(block.shape[0] * block.shape[1])


def _sparse_chunks(matrix: Any, used: np.ndarray) -> Iterator[Chunk]:
    """Cut by the number of stored values, since cells and genes differ widely in it."""
    by_cell = matrix.format == "csr"
    indptr = matrix.group["indptr"][:].astype(np.int64)
    data, indices = matrix.group["data"], matrix.group["indices"]
    width = matrix.shape[1] if by_cell else matrix.shape[0]
    cuts = np.searchsorted(indptr, np.arange(0, indptr[-1], CHUNK_VALUES), side="right") - 1
    for start, stop in pairwise(np.unique([*cuts, len(indptr) - 1])):
        if by_cell and not used[start:stop].any():
            continue
        stored = slice(int(indptr[start]), int(indptr[stop]))
        values, positions = data[stored], indices[stored]
        # The kernels do not check bounds.
        if len(positions) and not 0 <= positions.min() <= positions.max() < width:
            raise ValueError("The file's sparse matrix points outside its own shape. Write the file again.")
        arrays = (values, positions, (indptr[start : stop + 1] - indptr[start]).astype(np.int32))
        if by_cell:
            yield slice(start, stop), slice(None), sparse.csr_array(arrays, shape=(stop - start, width))
        else:
            yield slice(None), slice(start, stop), sparse.csc_array(arrays, shape=(width, stop - start))


def _dense_chunks(matrix: Any, used: np.ndarray) -> Iterator[Chunk]:
    """Follow the file's own chunks, so that none is unpacked twice."""
    n_cells, n_genes = matrix.shape
    height, width = getattr(matrix, "chunks", None) or (1, n_genes)
    width = min(width * max(CHUNK_VALUES // (height * width), 1), n_genes)
    height *= max(CHUNK_VALUES // (height * width), 1)
    for top in range(0, n_cells, height):
        cells = slice(top, top + height)
        if used[cells].any():
            for left in range(0, n_genes, width):
                genes = slice(left, left + width)
                yield cells, genes, np.asarray(matrix[cells, genes])


def dask_blocks(matrix: Any, used: np.ndarray) -> list[Chunk]:
    """List the delayed blocks that hold `used` cells. The others are never computed."""
    cell_edges, gene_edges = (np.cumsum([0, *sizes]) for sizes in matrix.chunks)
    blocks = matrix.to_delayed()
    return [
        (slice(top, bottom), slice(left, right), blocks[i, j])
        for i, (top, bottom) in enumerate(pairwise(cell_edges))
        for j, (left, right) in enumerate(pairwise(gene_edges))
        if right > left and used[top:bottom].any()
    ]


def _dask_chunks(matrix: Any, used: np.ndarray) -> Iterator[Chunk]:
    """Compute a few blocks at a time, on the scheduler that the user has set up."""
    import dask

    wanted = dask_blocks(matrix, used)
    step = max(_BATCH_VALUES // int(np.prod(matrix.chunksize)), 2)
    for start in range(0, len(wanted), step):
        cells, genes, delayed = zip(*wanted[start : start + step], strict=True)
        yield from zip(cells, genes, dask.compute(*delayed), strict=True)
