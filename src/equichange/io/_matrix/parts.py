"""Split a table of genes × samples into values and annotations."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.errors import InputError, Message
from ..._checks.labels import COUNTERS
from ..._checks.messages import listing, logger
from ..._checks.missing import is_missing_number, is_number
from .._table.find import find_genes, locate
from .._table.gene_names import mangled_names
from .._table.headings import NUMBER_NAMES, NUMBERS, is_identifier, is_row_names, simplify
from .._table.raw import RawTable
from .._table.values import column_name, matrix_decimal_mark, to_annotation, to_genes, to_matrix

# Columns of numbers that describe the gene.
_ANNOTATION = re.compile(
    r"(gene|transcript|tx|exon|feature|eff|effective)?"
    r"(chr|chrom|chromosome(name)?|seqnames?|(start|end|stop)(position|bp)?|strand|len|length(bp|kb)?|width|size)"
    r"|(percent(age)?)?(gene)?gc(content|percent)?|tax(on)?id|hgnc(id)?|(row)?(total|sum|mean|average)|gid|gweight"
)
# What tools measure, where they write several things per sample. The first that a table has is read.
_QUANTITIES = (
    "LFQ intensity",
    "Reporter intensity corrected",
    "Intensity",
    "NumReads",
    "est_counts",
    "expected_count",
    "read count",
    "counts",
    "count",
)
_RELATIVE = re.compile("fpkm|rpkm|tpm|cpm")
_MAXQUANT_FLAGS = ("reverse", "potentialcontaminant", "contaminant", "onlyidentifiedbysite")
STRANDS = ["unstranded", "forward", "reverse"]
_GDC_STRANDS = ("unstranded", "strandedfirst", "strandedsecond")


@dataclass
class Matrix:
    """The parts of an AnnData."""

    values: np.ndarray
    obs: pd.DataFrame
    var: pd.DataFrame
    is_named: bool = True
    """Whether the file names its samples."""

    def to_anndata(self) -> AnnData:
        genes = self.var.index
        if dates := mangled_names(genes.tolist()):
            logger.warning("Gene names look like a spreadsheet's dates or numbers, and are kept: %s.", listing(dates))
        if genes.has_duplicates:
            repeated = listing(genes[genes.duplicated()].unique(), 5)
            logger.warning(
                Message(
                    "Some gene names are repeated: {repeated}. `pp.combine` takes a rule as {@duplicates=}.",
                    repeated=repeated,
                )
            )
        with np.errstate(invalid="ignore"):
            whole = self.values.astype(np.int64)
        values = whole if np.array_equal(whole, self.values) else self.values
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Variable names are not unique")
            return AnnData(values, obs=self.obs, var=self.var)


def matrix_from_pieces(pieces: Iterator[RawTable], *, gene: str | None, values: str | Sequence[str] | None) -> Matrix:
    """Decide from the first rows what each column is, and then read them all."""
    first = next(pieces)
    if first.cells.empty:
        raise ValueError(f"It has no rows below the header {listing(first.names)}. Export it again.")
    numeric = _numeric_columns(first)
    genes = locate(first, gene) if gene is not None else _gene_column(first, numeric)
    numeric = [i for i in numeric if i != genes]
    samples = _sample_columns(first, numeric, values) if first.has_header else _unnamed_columns(first, numeric)
    described = [i for i in first.cells.columns if i not in samples]
    mark = matrix_decimal_mark(first.cells[list(samples)])

    parts, texts = [], []
    for piece in chain([first], pieces):
        parts.append(to_matrix(piece, list(samples), mark))
        texts.append(piece.cells[described])
    numbers, cells = np.concatenate(parts), pd.concat(texts)
    names = to_genes(cells[genes])
    kept = _gene_rows(names, numbers, cells, first)
    if np.isinf(numbers).any():
        logger.warning("%d infinite values, such as the log of 0, are treated as missing.", np.isinf(numbers).sum())
        numbers[np.isinf(numbers)] = np.nan

    annotations = [i for i in described if i != genes and not is_row_names(first.keys[i])]
    if annotations:
        logger.info(
            "These columns describe the genes, and go to `var`: %s.", listing(first.names[i] for i in annotations)
        )
    var = pd.DataFrame(
        {column_name(first.names[i]): _annotation(cells[i][kept], first.keys[i]) for i in annotations},
        range(kept.sum()),
    )
    notes = {name[2:]: row for name, row in first.column_notes.items() if name[:2] in ("C:", "N:")}
    obs = pd.DataFrame(
        {column_name(name): to_annotation(pd.Series(row).reindex(list(samples))) for name, row in notes.items()},
        range(len(samples)),
    )
    return Matrix(
        np.ascontiguousarray(numbers[kept].T),
        obs.set_axis(list(samples.values())),
        var.set_axis(names[kept].tolist()),
        is_named=all(samples.values()) and list(samples.values()) != STRANDS,
    )


def _numeric_columns(table: RawTable) -> list[int]:
    """Count a column with a few words among its numbers too, so that they are reported."""
    numeric = []
    for column, cells in enumerate(table.cells[:: 1 + len(table.cells) // 30].to_numpy().T):
        filled = [cell for cell in cells if not is_missing_number(cell)]
        filled = filled or [cell for cell in table.cells[column] if not is_missing_number(cell)]
        # A sample may lack values in the first rows only.
        is_untold = not filled and not table.is_whole and bool(table.names[column])
        if is_untold or 2 * sum(map(is_number, filled)) > len(filled):
            numeric.append(column)
    return numeric


def _gene_column(table: RawTable, numeric: list[int]) -> int:
    if not table.has_header:
        return 0
    values = {i for i in numeric if not is_identifier(table.keys[i]) and not _is_numbering(table, i)}
    # Entrez IDs under any heading come first, and unlike counts hardly repeat.
    if table.cells[0].nunique() > 0.9 * len(table.cells):
        values.discard(0)
    return find_genes(table, values)


def _is_numbering(table: RawTable, column: int) -> bool:
    return column < 2 and table.keys[column] in ("", "index", "unnamed0", "x")


def _sample_columns(table: RawTable, numeric: list[int], values: str | Sequence[str] | None) -> dict[int, str]:
    """Return the samples' columns and their names. A lone column that is named after its quantity has none."""
    if values is not None and not isinstance(values, str):
        return {locate(table, str(name)): str(name) for name in values}
    if set(_GDC_STRANDS) <= set(table.keys) and values in (None, *STRANDS):
        return {table.keys.index(key): strand for key, strand in zip(_GDC_STRANDS, STRANDS, strict=True)}
    if values is not None:
        if found := _measuring(table, numeric, values):
            return found
        raise ValueError(
            f"No column of numbers is called {values!r}, or starts or ends so: {listing(table.names, 30)}."
        )
    if (kinds := table.column_notes.get("Type")) and "E" in kinds:
        return {i: table.names[i] for i, kind in enumerate(kinds) if kind == "E"}

    is_result = all(any(key in NUMBERS[meaning] for key in table.keys) for meaning in ("log_fc", "pval"))
    free = [
        i
        for i in numeric
        if not (is_identifier(key := table.keys[i]) or _ANNOTATION.fullmatch(key) or _is_numbering(table, i))
        and not (is_result and key in (*NUMBER_NAMES, "b", "pct1", "pct2"))
    ]
    if unnamed := [i + 1 for i in free if not table.names[i]]:
        raise ValueError(f"Column {unnamed[0]} has numbers but no name. Name its sample, or remove it.")
    has_several = any(_RELATIVE.search(table.keys[i]) or "intensity" in table.keys[i] for i in free)
    for quantity in _QUANTITIES if has_several else ():
        if found := _measuring(table, free, quantity):
            logger.info("Reading the columns of %r. `values=` picks another quantity.", quantity)
            return found
    if not free:
        instead = "It is a table of results, which {@io.read_de} reads." if is_result else "Name them with {@values=}."
        raise InputError(
            "No column holds a sample's values: the columns are {names}. " + instead, names=listing(table.names, 30)
        )
    return {i: table.names[i] for i in free}


def _measuring(table: RawTable, columns: list[int], quantity: str) -> dict[int, str]:
    words = r"[\W_]*".join(re.findall(r"[^\W_]+", quantity))
    affix = re.compile(rf"^{words}([\W_]+|$)|[\W_]+{words}$", re.IGNORECASE)
    found = {i: affix.sub("", table.names[i], count=1) for i in columns if affix.search(table.names[i])}
    # Beside the samples, MaxQuant writes their sum.
    return {i: name for i, name in found.items() if name} or found


def _unnamed_columns(table: RawTable, numeric: list[int]) -> dict[int, str]:
    """Read HTSeq's counts, which follow any attributes, or STAR's three columns."""
    genes = table.cells[0].astype(str).str.strip()
    if len(numeric) == len(STRANDS) and genes.str.match("N_(unmapped|noFeature)").any():
        return dict(zip(numeric, STRANDS, strict=True))
    if len(numeric) != 1:
        raise ValueError(
            f"It has {len(numeric)} columns of numbers and no header. Start it with `gene` and the samples' names."
        )
    return {numeric[0]: ""}


def _gene_rows(names: np.ndarray, numbers: np.ndarray, cells: pd.DataFrame, table: RawTable) -> np.ndarray:
    is_blank = np.isnan(numbers).all(axis=1)
    is_note = is_blank & np.array([" " in name for name in names])
    for last in np.flatnonzero(~is_blank)[-1:]:
        is_note[last] = simplify(names[last]) == "total"
    counters = np.array([name in COUNTERS for name in names])
    if counters.any():
        logger.info("Leaving out the reads of no gene: %s.", listing(names[counters]))
    flags = cells[[i for i in cells if table.keys[i] in _MAXQUANT_FLAGS]]
    is_flagged = (flags.astype(str).map(str.strip) == "+").any(axis=1).to_numpy()
    if is_flagged.any():
        logger.info("Leaving out %d decoys, contaminants and proteins only identified by site.", is_flagged.sum())
    if n_lost := ((names == "") & ~is_blank & ~is_flagged).sum():
        logger.warning(
            Message("{n_lost} rows without a gene name are left out. {@gene=} picks another column.", n_lost=n_lost)
        )
    kept = (names != "") & ~is_note & ~counters & ~is_flagged
    if not kept.any():
        raise InputError("No row has a gene name. Pick another column with {@gene=}.")
    return kept


def _annotation(cells: pd.Series, key: str) -> pd.Series:
    """Keep IDs as text, since they are matched with names."""
    if not is_identifier(key):
        return to_annotation(cells)
    labels = pd.Series(to_genes(cells), dtype=object)
    return labels.where(labels != "").astype("category")
