"""The counts of a screen's cells: where they are, and how deep each cell is."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..._checks.errors import InputError, Message
from ..._checks.messages import listing
from ..._numerics.cell_sums import NotCountsError, flaws, native, refuse_flaws
from ..._store.chunks import Chunk, chunks_of
from ..._store.dataset import Dataset
from ..._store.inputs import recorded_totals

_GLANCE = 2**16


class Counts:
    """`X`, a layer or `.raw`. `genes` are the columns that have the AnnData's own genes."""

    def __init__(self, cells: AnnData, layer: str | None, use_raw: bool) -> None:
        self._dataset, self._layer, self._use_raw = Dataset(cells), layer, use_raw
        self.genes: np.ndarray | slice = slice(None)
        if not use_raw:
            self._matrix = self._dataset.matrix(layer)
        elif layer is not None:
            raise InputError("{@layer} and {@use_raw} both say where the counts are. Pass one of them.")
        elif cells.raw is None:
            raise InputError("There is no `.raw`. Leave out {@use_raw}.")
        else:
            self._matrix, names = cells.raw.X, cells.raw.var_names
            if not names.equals(cells.var_names):
                if len(lacking := cells.var_names[~cells.var_names.isin(names.drop_duplicates(keep=False))]):
                    raise InputError(
                        "`.raw` lacks or repeats {genes}. Test its own genes, in `adata.raw.to_adata()`.",
                        genes=listing(lacking, 5),
                    )
                self.genes = np.flatnonzero(~names.duplicated())[names.unique().get_indexer(cells.var_names)]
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

    def refusal(self, kind: str) -> InputError:
        """Say that the values are of another `kind` than counts."""
        if self._use_raw:
            return InputError(
                "`.raw` has {kind} values, but a screen needs raw counts. Name the layer that holds them with "
                "{@layer=}, or load the data again and keep the counts in a layer before normalising.",
                kind=kind,
            )
        return self._dataset.not_counts(self._layer, kind, Message("pass {@use_raw:True}"))
