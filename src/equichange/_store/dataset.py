"""What fits and comparisons may know of an AnnData."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._checks.arguments import check_choice
from .._checks.errors import InputError, Message
from .._checks.messages import listing
from .._numerics.ordering import stable_order
from .._numerics.parallel import run_tiles, tiles
from . import inputs
from .matrix import name_hashes
from .slots import IncompleteError, in_memory, kind_of

# `.raw` is read like a layer of this name.
RAW = ".raw"
_BLOCK_VALUES = 2**23


def chosen_layer(layer: str | None, use_raw: bool) -> str | None:
    """Return the matrix that scanpy's two arguments name."""
    check_choice("use_raw", use_raw, (False, True))
    if use_raw and layer is not None:
        raise InputError("{@layer} and {@use_raw} both say where the values are. Pass one of them.")
    return RAW if use_raw else layer


class Dataset:
    """The samples of an AnnData, to read but not to write. Each part is looked up when first needed, and once."""

    def __init__(self, adata: AnnData) -> None:
        self._adata = adata

    @cached_property
    def genes(self) -> pd.Index:
        return self._adata.var_names

    @cached_property
    def shuffled_genes(self) -> np.ndarray:
        """The positions of the genes, sorted by a hash of the name: as if at random, but whatever their own order."""
        return stable_order(name_hashes(self.genes)[:, 0])

    @cached_property
    def sample_names(self) -> pd.Index:
        return self._adata.obs_names

    @cached_property
    def obs(self) -> pd.DataFrame:
        return in_memory(self._adata.obs)

    @cached_property
    def layers(self) -> list[str | None]:
        """The matrices that there are, with `None` for `X`."""
        named = [name for name in self._adata.layers if name is not None]
        return named if self._adata.X is None else [None, *named]

    @cached_property
    def n_raw_genes(self) -> int:
        return 0 if self._adata.raw is None else self._adata.raw.n_vars

    @cached_property
    def is_combined(self) -> bool:
        """Whether `pp.combine` made it."""
        return kind_of(self._adata, "combine") == "combine"

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """A row per input of `pp.combine`, as `describe_input` gives it; or one for the whole."""
        whole = pd.DataFrame([inputs.describe_input("", self._adata)])
        return inputs.combined_inputs(self._adata, self.measured, whole.iloc[0]) if self.is_combined else whole

    @cached_property
    def input_codes(self) -> np.ndarray:
        """Each sample's row of `inputs`."""
        if self.is_combined and len(self.obs):
            return inputs.positions_of_inputs(self._adata)
        return np.zeros(len(self.sample_names), int)

    @cached_property
    def same_donors(self) -> bool | str | None:
        """What `pp.combine` was told of the individuals in its inputs."""
        return inputs.stated_donors(self._adata) if self.is_combined else None

    @cached_property
    def measured(self) -> np.ndarray:
        """Genes × inputs: whether the input measured the gene."""
        if not self.is_combined:
            return np.ones((len(self.genes), 1), bool)
        if inputs.MEASURED not in self._adata.varm:
            raise IncompleteError("combine", "pp.combine")
        return np.asarray(self._adata.varm[inputs.MEASURED])

    @cached_property
    def cell_counts(self) -> np.ndarray:
        """The number of cells in each pseudobulk sample; NaN for any other sample."""
        return inputs.first_number(self.obs, inputs.CELL_COUNTS)

    @cached_property
    def has_cell_counts(self) -> bool:
        """Whether `cell_counts` are those of sums. Cells that carry their donor's number repeat it with its labels."""
        if not (counted := self.cell_counts > 1).any():
            return False
        labels = self.obs[counted].select_dtypes(exclude="number").astype(str)
        labels = labels.loc[:, labels.nunique() < len(labels) / 2]
        return labels.assign(n_cells=self.cell_counts[counted]).duplicated().mean() < 0.75

    @cached_property
    def pseudobulk_columns(self) -> list[str]:
        """The columns that define a sample; none unless these are pseudobulks."""
        if kind_of(self._adata, "pseudobulk") == "pseudobulk":
            return [str(column) for column in self._adata.uns["pseudobulk"]["params"].get("by", ())]
        is_foreign = inputs.is_aggregate(self._adata) or self.obs.columns.isin(inputs.FOREIGN_CELL_COUNTS).any()
        return inputs.defining_columns(self.obs) if is_foreign else []

    def matrix(self, layer: str | None) -> Any:
        """Return `X`, a layer or `.raw`, however it is stored. `columns` finds the genes in it."""
        if layer == RAW:
            if self._adata.raw is None:
                fix = "Sum each input's cells before `pp.combine`, which keeps none" if self.is_combined else None
                raise InputError("There is no `.raw`. {fix}.", fix=fix or Message("Leave out {@use_raw}"))
            return self._adata.raw.X
        if layer is not None and layer not in self._adata.layers:
            raise ValueError(f"There is no layer {layer!r}. The layers are: {listing(filter(None, self.layers))}.")
        matrix = self._adata.X if layer is None else self._adata.layers[layer]
        if matrix is None and inputs.is_aggregate(self._adata):
            return self._adata.layers["sum"]
        if matrix is None:
            raise InputError("`adata.X` is empty. Name the layer that holds the data with {@layer=}.")
        return matrix

    def columns(self, layer: str | None, genes: np.ndarray | slice = slice(None)) -> np.ndarray | slice:
        """Return the columns of a matrix that hold some genes. Only `.raw` can have others."""
        if layer != RAW or (names := self._adata.raw.var_names).equals(self.genes):
            return genes
        if len(lacking := self.genes[~self.genes.isin(names.drop_duplicates(keep=False))]):
            raise InputError(
                "`.raw` lacks or repeats {genes}. Use its own genes, in `adata.raw.to_adata()`.",
                genes=listing(lacking, 5),
            )
        return np.flatnonzero(~names.duplicated())[names.unique().get_indexer(self.genes[genes])]

    def not_counts(self, layer: str | None, kind: str) -> InputError:
        """Say that a matrix has such a `kind` of values, and where counts may be."""
        logged = ", as after `sc.pp.log1p`" if "log1p" in self._adata.uns else ", as after normalising or a log"
        others = [name for name in self.layers if name not in (None, layer)]
        in_layer = Message("name the layer that holds them with {@layer=} ({names}), or ", names=listing(others))
        rounding = " Counts that were estimated or corrected for ambient RNA can be rounded first."
        return InputError(
            "{where} has {kind} values{cause}, but only raw counts can be summed. To get them, "
            "{in_layer}{in_raw}load the data again and keep the counts in a layer before normalising.{rounding}",
            where={None: "`X`", RAW: "`.raw`"}.get(layer, f"Layer {layer!r}"),
            kind=kind,
            cause={"negative": ", as after scaling or batch correction", "fractional": logged}.get(kind, ""),
            in_layer=in_layer if others else "",
            in_raw=Message("pass {@use_raw:True} if `.raw` holds them, or ")
            if self.n_raw_genes and layer != RAW
            else "",
            rounding=rounding if kind == "fractional" else "",
        )

    def values(self, rows: np.ndarray, layer: str | None, genes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return a dense genes × samples copy, with NaN for genes that a sample's input did not measure."""
        values, codes = _dense(self.matrix(layer), rows, self.columns(layer, genes)), self.input_codes
        if not (measured := self.measured[genes]).all():
            values[~measured[:, codes[rows]]] = np.nan
        return values

    def raw_values(self, rows: np.ndarray) -> np.ndarray:
        """Return a dense genes × samples copy of `.raw`."""
        return _dense(self._adata.raw.X, rows, slice(None))


@dataclass(frozen=True)
class Samples:
    """Some rows of a dataset, in one of its layers."""

    dataset: Dataset
    rows: np.ndarray
    layer: str | None = None
    label: str = "the samples"
    """What messages call them."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Samples":
        return replace(self, rows=self.rows[chosen])

    @cached_property
    def obs(self) -> pd.DataFrame:
        return self.dataset.obs.iloc[self.rows]

    @property
    def names(self) -> pd.Index:
        return self.dataset.sample_names[self.rows]

    @property
    def given_names(self) -> np.ndarray:
        """The names that the samples had before `pp.combine` made them unique."""
        of_inputs = self.dataset.inputs["name"].to_numpy()[self.input_codes]
        return np.array([name.removesuffix(f"-{end}") for name, end in zip(self.names, of_inputs, strict=True)], object)

    @property
    def input_codes(self) -> np.ndarray:
        return self.dataset.input_codes[self.rows]

    @property
    def cell_counts(self) -> np.ndarray:
        return self.dataset.cell_counts[self.rows]

    @property
    def are_pseudobulks(self) -> bool:
        """Whether they are known to be sums of cells."""
        return bool((self.marks("summed") | (~np.isnan(self.cell_counts) & self.dataset.has_cell_counts)).all())

    @property
    def cohorts(self) -> np.ndarray:
        """Codes from 0 that tell the samples apart by their input and their `obs["study"]`."""
        codes = self.input_codes
        if inputs.STUDY_COLUMN in self.obs:
            studies = pd.factorize(self.obs[inputs.STUDY_COLUMN])[0] + 1
            codes = codes * (studies.max() + 1) + studies
        return pd.factorize(codes)[0]

    def marks(self, name: str) -> np.ndarray:
        """Return for each sample what is recorded: `log_base` (or NaN), `scaled`, `variable_genes` or `summed`."""
        return self.dataset.inputs[name].to_numpy()[self.input_codes]

    def whole_inputs(self) -> "Samples":
        """Add all other samples of the same inputs."""
        return replace(self, rows=np.flatnonzero(np.isin(self.dataset.input_codes, self.input_codes)))

    def values(self, genes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return a dense genes × samples copy, with NaN for genes that a sample's input did not measure."""
        return self.dataset.values(self.rows, self.layer, genes)

    def blocks(self, genes: np.ndarray) -> Iterator[Any]:
        """Yield copies of the rows, which must ascend, a block at a time. A sparse matrix gives sparse blocks."""
        matrix = self.dataset.matrix(self.layer)
        n_genes = matrix.shape[1]
        columns = np.arange(n_genes)[self.dataset.columns(self.layer, genes)]
        are_all = np.array_equal(columns, np.arange(n_genes))
        matrix = matrix.tocsr() if sparse.issparse(matrix) else matrix
        step = max(_BLOCK_VALUES // max(n_genes, 1), 1)
        for start in range(0, len(self), step):
            rows = self.rows[start : start + step]
            block = in_memory(matrix[slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows])
            block = sparse.csr_array(block).astype(float) if sparse.issparse(block) else np.array(block, float)
            yield block if are_all else block[:, columns]


def _dense(matrix: Any, rows: np.ndarray, genes: np.ndarray | slice) -> np.ndarray:
    ascending = np.sort(rows)  # files can only be read in order
    if isinstance(matrix, np.ndarray) and len(rows) and (np.diff(ascending) == 1).all():
        block: Any = matrix[ascending[0] : ascending[-1] + 1, genes]
    else:
        block = in_memory(matrix[ascending][:, genes])
    block = block.toarray() if sparse.issparse(block) else np.asarray(block)
    if not np.array_equal(ascending, rows):
        block = block[np.searchsorted(ascending, rows)]
    values = np.empty(block.T.shape)
    run_tiles(lambda some: np.copyto(values[some], block[:, some].T, "unsafe"), tiles(*values.shape, min_rows=64))
    return values
