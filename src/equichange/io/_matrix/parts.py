"""Split a table of genes × samples into values and annotations."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.messages import listing, logger, warn
from ..._store.inputs import TRANSCRIPT_LAYERS
from .._table.find import locate
from .._table.gene_names import mangled_names
from .._table.headings import is_identifier, is_row_names, simplify
from .._table.raw import RawTable
from .._table.values import as_categories, column_name, to_annotation, to_genes, to_matrix
from .columns import COUNTS, STRANDS, copies_of, gene_column, numeric_columns, refuse_short_header, sample_columns
from .rows import gene_rows


@dataclass
class Matrix:
    """The parts of an AnnData."""

    values: np.ndarray
    obs: pd.DataFrame
    var: pd.DataFrame
    layers: dict[str, np.ndarray] = field(default_factory=dict)
    """`TRANSCRIPT_LAYERS`, beside the counts of Salmon, kallisto and RSEM."""
    is_named: bool = True
    """Whether the file names its samples."""
    has_genes: bool = False
    """Whether the file says that its rows are genes, not transcripts."""

    def keep(self, *, samples: slice | np.ndarray = slice(None), genes: slice | np.ndarray = slice(None)) -> None:
        self.values, self.obs, self.var = self.values[samples][:, genes], self.obs.iloc[samples], self.var.iloc[genes]
        self.layers = {name: layer[samples][:, genes] for name, layer in self.layers.items()}

    def to_anndata(self) -> AnnData:
        """Hand the arrays over. They are of no use here afterwards."""
        genes = self.var.index
        if dates := mangled_names(genes):
            logger.warning("Gene names look like a spreadsheet's dates or numbers, and are kept: %s.", listing(dates))
        if genes.has_duplicates:
            text = (
                "Some gene names are repeated: {genes}. To combine studies, give a rule for them with {@duplicates=}."
            )
            warn(text, genes=listing(genes[genes.duplicated()].unique(), 5))
        values = np.ascontiguousarray(self.values)
        with np.errstate(invalid="ignore"):
            if all((sample.astype(np.int64) == sample).all() for sample in values):
                # In place, since a copy would double the memory.
                for sample in values:
                    sample.view(np.int64)[:] = sample.astype(np.int64)
                values = values.view(np.int64)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Variable names are not unique")
            return AnnData(values, obs=self.obs, var=self.var, layers=self.layers)


@dataclass(frozen=True)
class Wanted:
    """What the user has said about the columns."""

    gene: str | None = None
    values: str | Sequence[str] | None = None
    listed: Sequence[Collection[str]] = ()
    """Each column of the sample sheet."""
    transcripts: bool = False


def matrix_from_table(table: RawTable, wanted: Wanted) -> Matrix:
    """Decide what each column and each row is, and parse the values."""
    if table.cells.empty:
        raise ValueError(f"It has no rows below the header {listing(table.names)}. Export it again.")
    genes, copies, samples = _columns(table, wanted)
    layers = _layer_columns(table, samples)
    measured = [*samples, *layers.values()]
    described = table.cells.columns.difference(measured)

    numbers, cells = to_matrix(table, measured), table.cells[described]
    names = to_genes(cells[genes])
    repeats = [i for i in copies if i in cells and _repeats_genes(to_genes(cells[i]), names, table.names[i])]
    if (is_infinite := np.isinf(numbers)).any():
        logger.warning("%d infinite values, such as the log of 0, are treated as missing.", is_infinite.sum())
        numbers[is_infinite] = np.nan
    kept = gene_rows(names, numbers[: len(samples)], cells, table)

    annotations = [i for i in described if i not in (genes, *repeats) and not is_row_names(table.keys[i])]
    if annotations:
        headings = listing(table.names[i] for i in annotations)
        logger.info("These columns describe the genes, and go to `var`: %s.", headings)
    var = {column_name(table.names[i]): _annotation(cells[i][kept], table.keys[i]) for i in annotations}
    notes = {column_name(name): pd.Series(row).reindex(list(samples)) for name, row in table.sample_notes.items()}
    obs = {name: to_annotation(row) for name, row in notes.items()}
    numbers = numbers if kept.all() else numbers.compress(kept, axis=1)
    return Matrix(
        numbers[: len(samples)],
        pd.DataFrame(obs, range(len(samples))).set_axis(list(samples.values())),
        pd.DataFrame(var, range(kept.sum())).set_axis(names[kept]),
        {name: numbers[[measured.index(column)]] for name, column in layers.items()},
        is_named=all(samples.values()) and list(samples.values()) != STRANDS,
        has_genes=table.keys[genes] == "geneid" and "transcriptid" not in table.keys,
    )


def _columns(table: RawTable, wanted: Wanted) -> tuple[int, list[int], dict[int, str]]:
    """Return the column of the genes, those that repeat its heading, and those of the samples with their names."""
    numeric = numeric_columns(table)
    asked = [] if isinstance(wanted.values, str | None) else [list(map(str, wanted.values))]
    refuse_short_header(table, numeric, [*wanted.listed, *asked])
    genes = gene_column(table, numeric, wanted.transcripts) if wanted.gene is None else locate(table, wanted.gene)
    copies = copies_of(table, genes) + [i for i in numeric if i != genes and table.cells[i].equals(table.cells[genes])]
    if wanted.values is not None and not isinstance(wanted.values, str):
        return genes, copies, {locate(table, str(name)): str(name) for name in wanted.values}
    numeric = [i for i in numeric if i != genes and i not in copies]
    return genes, copies, sample_columns(table, numeric, wanted.values, wanted.listed)


def _layer_columns(table: RawTable, samples: dict[int, str]) -> dict[str, int]:
    """Find the TPM and the lengths that belong to one sample's estimated counts."""
    lengths = [i for i, key in enumerate(table.keys) if key in ("effectivelength", "efflength")]
    are_counts = len(samples) == 1 and table.keys[min(samples)] in map(simplify, COUNTS)
    if not (are_counts and lengths and "tpm" in table.keys):
        return {}
    return dict(zip(TRANSCRIPT_LAYERS, (table.keys.index("tpm"), lengths[0]), strict=True))


def _repeats_genes(again: np.ndarray, names: np.ndarray, heading: str) -> bool:
    if (again != names).any() and pd.Index(again).isin(names).mean() > 0.5:
        row = np.flatnonzero(again != names)[0]
        raise ValueError(
            f"The column {heading!r} lists the genes again, but has {again[row]!r} in the row of {names[row]!r}. "
            "Join the samples by gene, or pass their files as a list."
        )
    return bool((again == names).all())


def _annotation(cells: pd.Series, key: str) -> pd.Series:
    """Keep IDs as text, since they are matched with names."""
    return as_categories(to_genes(cells)) if is_identifier(key) else to_annotation(cells)
