"""What fits and comparisons may know of an AnnData."""

from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from .matrix import read_values


class Dataset:
    """The samples of an AnnData, to read but not to write. Each part is looked up when first needed, and once."""

    def __init__(self, adata: AnnData) -> None:
        self._adata = adata

    @cached_property
    def genes(self) -> pd.Index:
        return self._adata.var_names

    @cached_property
    def sample_names(self) -> pd.Index:
        return self._adata.obs_names

    def has_layer(self, layer: str) -> bool:
        """Whether there is such a layer."""
        return layer in self._adata.layers

    def values(self, rows: np.ndarray, layer: str | None, genes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return a dense genes × samples copy, with NaN for genes that a sample's input did not measure."""
        return read_values(self._adata, rows, layer, genes)
