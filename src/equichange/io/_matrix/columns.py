"""Decide which columns of a matrix name the genes, and which are samples."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from ..._checks.errors import InputError
from ..._checks.messages import listing, logger
from ..._checks.missing import is_missing_number, is_number
from .._table.find import find_genes
from .._table.headings import NUMBER_NAMES, NUMBERS, is_identifier, simplify
from .._table.raw import RawTable
from .._table.values import matching, spread, to_genes

# From this many cells on, a named column without any value is a sample that failed.
_LARGE = 2**19
STRANDS = ["unstranded", "forward", "reverse"]
_GDC_STRANDS = ("unstranded", "strandedfirst", "strandedsecond")

# Columns of numbers that describe the gene or protein: a property, among words that qualify it.
_PROPERTY = (
    "chr|chrom|chromosome|seqnames?|seqid|scaffold|contig|start|end|stop|position|strand|len|length|width|size|tss|gc"
    "|(exon|transcript)count|version|taxid|taxonid|hgnc|total|sum|mean|average|gid|gweight|decoy|exons|transcripts|isoforms"
    "|sequences|peptides|psms|proteotypic|coverage|charge|molweight|(ncbi|mgi|rgd|omim)id"
)
_QUALIFIER = (
    "gene|transcript|tx|exon|exonic|cds|feature|protein|precursor|sequence|row|eff|effective|ensembl|combined|unique"
    "|razor|all|name|id|n|no|num|number|of|pos|bp|kb|kda|percent|percentage|content"
)
_ANNOTATION = re.compile(rf"({_QUALIFIER}){{0,3}}({_PROPERTY})({_PROPERTY}|{_QUALIFIER}){{0,3}}")
# Columns that only a test writes. Others, such as `P`, `T` or `logCPM`, may as well hold a sample.
_OF_A_TEST = {"lfcse"}.union(*(NUMBERS[key] for key in ("log_fc", "pval", "padj", "mean_expr"))) - {"p", "logcpm"}
# The headings of genes that `is_identifier` leaves to the content.
_FEATURE = re.compile(r"(mirna|locus|locustag|orf|tag|otu|metabolite|compound|accession|uniprot|peptide|refseq)(s|id)?")
_REFERENCE = re.compile(
    "control|ctr|^(con|ctl|wt|ref|reference|nc|veh)$|wildtype|untreated|vehicle|dmso|mock|normal|input|igg|pool|blank"
    "|baseline|parental|plasmid"
)

# What tools measure, where they write several things per sample. The first that a table has is read.
COUNTS = ("NumReads", "est_counts", "expected_count")
_QUANTITIES = (
    *("LFQ intensity", "MaxLFQ Intensity", "Reporter intensity corrected", "Intensity", "iBAQ"),
    *("Abundances (Normalized)", "PG.Quantity", *COUNTS, "read count", "counts", "count"),
)
_RELATIVE = ("TPM", "FPKM", "RPKM", "CPM")
_SEVERAL = re.compile("fpkm|rpkm|tpm|cpm|intensity|ibaq|abundances|pgquantity")
# Words that make another quantity of one: `iBAQ peptides`, `pme_TPM`, `wt Unique Intensity`.
_OTHER_QUANTITY = re.compile(
    r"(?<![^\W_])(maxlfq|unique|razor|total|combined|corrected|count|peptides|uq|(isopct_from_)?pme"
    r"|conf_(lo|hi)|ci_(lower|upper)_bound|coefficient_of_quartile_variation)(?![^\W_])",
    re.IGNORECASE,
)


def numeric_columns(table: RawTable) -> list[int]:
    """Count a column with a few words among its numbers too, so that they are reported."""
    numeric = []
    for column, cells in table.cells.items():
        filled = [cell for cell in spread(cells, 30) if not is_missing_number(cell)]
        filled = filled or [cell for cell in cells.tolist() if not is_missing_number(cell)]
        is_empty_sample = not filled and table.cells.size >= _LARGE and bool(table.names[column])
        if is_empty_sample or 2 * sum(map(is_number, filled)) > len(filled):
            numeric.append(column)
    return numeric


def gene_column(table: RawTable, numeric: list[int], of_transcripts: bool) -> int:
    """Find the names of the rows. Transcripts may have their genes beside them."""
    if not table.has_header:
        return 0
    if of_transcripts or "expectedcount" in table.keys:
        for column, key in enumerate(table.keys):
            if re.fullmatch(r"(tx|transcript)(id|name)?", key):
                return column
    values = {i for i in numeric if not _holds_ids(table.names[i]) and not _is_numbering(table, i)}
    # Entrez IDs under any heading come first, and unlike counts hardly repeat.
    if 0 in values and table.cells[0].nunique() > 0.9 * len(table.cells):
        values.discard(0)
    return find_genes(table, values)


def copies_of(table: RawTable, column: int) -> list[int]:
    """Find where a heading comes again, as when files are pasted side by side. R and pandas number such copies."""
    heading, cells = re.compile(rf"{re.escape(table.names[column])}([._]+(\d+|[xy]))?"), table.cells[column]
    return [
        i
        for i, name in enumerate(table.names)
        # The samples below "ID" may be called ID_1 and ID_2.
        if i != column
        and heading.fullmatch(name)
        and table.cells[i].isin(cells).mean() > 0.1
        and table.cells[i].nunique() >= 0.95 * cells.nunique()
    ]


def sample_columns(
    table: RawTable, numeric: list[int], values: str | None, listed: Sequence[Collection[str]]
) -> dict[int, str]:
    """Return the samples' columns and their names. A lone column that is named after its quantity has none.

    `listed` holds each column of the sample sheet.
    """
    if not table.has_header:
        return _unnamed_columns(table, numeric)
    if set(_GDC_STRANDS) <= set(table.keys) and values in (None, *STRANDS):
        return {table.keys.index(key): strand for key, strand in zip(_GDC_STRANDS, STRANDS, strict=True)}
    if values is not None:
        if found := _measuring(table, numeric, values):
            return found
        raise ValueError(
            f"No column of numbers is called {values!r}, or starts or ends so: {listing(table.names, 30)}."
        )
    if table.declared_samples:
        return {i: table.names[i] for i in table.declared_samples}

    is_result = all(any(key in NUMBERS[meaning] for key in table.keys) for meaning in ("log_fc", "pval"))
    described = {
        i
        for i in numeric
        if _holds_ids(table.names[i])
        or _ANNOTATION.fullmatch(table.keys[i])
        or _is_numbering(table, i)
        or table.keys[i] in _OF_A_TEST
        or (is_result and table.keys[i] in (*NUMBER_NAMES, "b", "pct1", "pct2"))
    }
    # Beside `ctrl_count`, `tx_count` is the treated sample, and not the number of transcripts.
    counts = {i for i in numeric if i not in described and table.keys[i].endswith("count")}
    if {table.keys[i] for i in counts} == {"txcount"}:
        described |= counts
    described.update(*(copies_of(table, i) for i in described))
    named, n_listed = _listed_columns(table, numeric, listed)
    # The sheet may call a sample Start. A column of it that matches annotations alone is about something else.
    if named - described or len(described) == len(numeric):
        described -= named
    free = [i for i in numeric if i not in described]
    if unnamed := [i + 1 for i in free if not table.names[i]]:
        raise ValueError(f"Column {unnamed[0]} has numbers but no name. Name its sample, or remove it.")
    if not free:
        fix = "It is a table of results, which {@io.read_de} reads." if is_result else "Name them with {@values=}."
        raise InputError(
            "No column holds a sample's values: the columns are {names}. " + fix, names=listing(table.names, 30)
        )
    is_as_listed = len(named) == n_listed > 1
    return (not is_as_listed and _first_quantity(table, free)) or {i: table.names[i] for i in free}


def _holds_ids(name: str) -> bool:
    """Whether numbers under this heading are IDs. Those of Ensembl and symbols are text, and a path is a sample."""
    return is_identifier(re.sub("ensembl|symbol", "", simplify(name))) and not re.search(r"[/\\].*[./\\]", name)


def _is_numbering(table: RawTable, column: int) -> bool:
    return column < 2 and table.keys[column] in ("", "index", "unnamed0", "x")


def _listed_columns(table: RawTable, numeric: list[int], listed: Sequence[Collection[str]]) -> tuple[set[int], int]:
    """Return the most columns that one column of the sheet names, and how many labels it has."""
    keys = [set(map(simplify, labels)) - {""} for labels in listed]
    found = [({i for i in numeric if table.keys[i] in labels}, len(labels)) for labels in keys]
    return max(found, key=lambda pair: len(pair[0]), default=(set(), 0))


def refuse_short_header(table: RawTable, numeric: list[int], listed: Sequence[Collection[str]]) -> None:
    """R's header has no name for the genes. If one that is no sample's stands over values, a sample's is missing."""
    columns = [i for i in numeric if i]
    if not table.lacks_first_name or len(columns) < 2:
        return
    named, n_listed = _listed_columns(table, numeric, listed)
    key, *others = (table.keys[i] for i in columns)
    if is_identifier(key) or _FEATURE.fullmatch(key):
        first, second = (pd.to_numeric(table.cells[i].astype(object), errors="coerce").rank() for i in columns[:2])
        # IDs are distinct, and say nothing about the values beside them.
        is_shifted = first.nunique() < 0.8 * first.count() or np.nanmean(np.abs(first - second)) < len(first) / 5
    else:
        stems = [re.sub(r"\d", "", name) for name in (key, *others)]
        is_unlike = columns[0] not in named and stems[0] not in stems[1:]
        # Among numbered samples, a plain word is a heading, unless it names a reference.
        are_numbered = len(others) > 1 and all(re.search(r"\d", name) for name in others)
        is_heading = are_numbered and key == stems[0] and not _REFERENCE.search(key)
        is_described = _ANNOTATION.fullmatch(key) or key in NUMBER_NAMES
        is_shifted = is_unlike and not is_described and (is_heading or 0 < len(named) < n_listed)
    if is_shifted:
        raise ValueError(
            f"The header has one name fewer than the rows have fields, and {table.names[columns[0]]!r} would stand "
            "over a sample's values. Add the name that is missing, so that the genes and each sample have one."
        )


def _first_quantity(table: RawTable, columns: list[int]) -> dict[int, str]:
    """Pick one of several quantities. Beside `a_tpm`, the counts may be called just `a`."""
    if not any(_SEVERAL.search(table.keys[i]) for i in columns):
        return {}
    relative = [quantity for quantity in _RELATIVE if _measuring(table, columns, quantity)]
    stems = set(_measuring(table, columns, relative[0]).values()) if relative else set()
    if stems and len(plain := {i: table.names[i] for i in columns if table.names[i] in stems}) == len(stems):
        return plain
    for quantity in (*_QUANTITIES, *(relative if len(relative) > 1 else ())):
        if found := _measuring(table, columns, quantity):
            logger.info("Reading the columns of %r. `values=` picks another quantity.", quantity)
            return found
    return {}


def _measuring(table: RawTable, columns: list[int], quantity: str) -> dict[int, str]:
    words = r"[\W_]*".join(re.findall(r"[^\W_]+", quantity))
    affix = re.compile(rf"^[\W_]*{words}([\W_]+|$)|[\W_]+{words}$", re.IGNORECASE)
    found = {i: affix.sub("", table.names[i], count=1) for i in columns if affix.search(table.names[i])}
    keys = {"", *map(simplify, found.values())}
    found = {
        i: name
        for i, name in found.items()
        if not (_OTHER_QUANTITY.search(name) and simplify(_OTHER_QUANTITY.sub("", name)) in keys)
    }
    # Beside the samples, MaxQuant writes their sum.
    return {i: name for i, name in found.items() if name} or found


def _unnamed_columns(table: RawTable, numeric: list[int]) -> dict[int, str]:
    """Read HTSeq's counts, which follow any attributes, or STAR's three columns."""
    if len(numeric) == len(STRANDS) and matching(to_genes(table.cells[0]), "^N_(unmapped|noFeature)").any():
        return dict(zip(numeric, STRANDS, strict=True))
    if len(numeric) != 1:
        raise ValueError(
            f"It has {len(numeric)} columns of numbers and no header. Start it with `gene` and the samples' names."
        )
    return {numeric[0]: ""}
