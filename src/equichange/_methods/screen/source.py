"""The counts of a screen's cells: where they are, and how deep each cell is."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from ..._numerics.cell_sums import NotCountsError, flaws, native, refuse_flaws
from ..._store.chunks import Chunk, chunks_of
from ..._store.dataset import Dataset
from ..._store.inputs import recorded_totals

_GLANCE = 2**16


class Counts:
    """`X`, a layer or `.raw`. `genes` are the columns that have the AnnData's own genes."""

    def __init__(self, dataset: Dataset, layer: str | None) -> None:
        self._matrix, self.genes = dataset.matrix(layer), dataset.columns(layer)
        self.shape: tuple[int, int] = self._matrix.shape

    def read(self, used: np.ndarray) -> Iterator[Chunk]:
        """Yield parts that cover the `used` cells."""
        return chunks_of(self._matrix, used)

    def depth(self, obs: pd.DataFrame, used: np.ndarray) -> np.ndarray:
        """Return the recorded totals, or else those of the matrix, which takes a pass of its own."""
        if np.isfinite(depth := recorded_totals(obs))[used].all():
            return np.nan_to_num(depth, posinf=0)
        depth = np.zeros(len(obs))
        for cells, _, block in self.read(used):
            # Scaled values sum to nothing, and must not pass for empty cells.
            refuse_flaws(flaws(native(block.data[:_GLANCE] if sparse.issparse(block) else block.flat[:_GLANCE])))
            totals = np.asarray(block.sum(axis=1, dtype=float)).ravel()
            if (missing := np.isnan(totals)).any():
                rows = block.tocsr()[np.flatnonzero(missing)].toarray() if sparse.issparse(block) else block[missing]
                totals[missing] = np.nansum(rows, axis=1, dtype=float)
            depth[cells] += totals
        if np.isinf(depth).any():
            raise NotCountsError("infinite")
        return depth
