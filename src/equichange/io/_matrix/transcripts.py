"""Turn the transcripts of Salmon, kallisto and RSEM into genes."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from ..._checks.errors import InputError
from ..._checks.messages import listing, logger
from ..._numerics.transcripts import length_scaled_counts
from ..._store.inputs import TRANSCRIPT_LAYERS
from .._table.headings import simplify
from .._table.raw import naming
from .._table.source import open_bytes, read_rows
from .._table.values import to_genes
from .parts import Matrix

TranscriptMap: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series | Mapping[str, str] | bool

# GENCODE's names, and Trinity's.
_GENE_IN_NAME = r"^[^|]+\|(ENS[^|]+)|^(.+_g\d+)_i\d+$"
_GTF_LINE = re.compile(rb'\t(?:[^\t\n]*; *)?transcript_id "')
_GTF_IDS = [re.compile(rb'%s_id "([^"]+)"' % kind) for kind in (b"transcript", b"gene")]


def summed_to_genes(matrix: Matrix, tx2gene: TranscriptMap) -> Matrix:
    """Sum the transcripts of each gene, and leave out those that have none."""
    transcripts = matrix.var.index.to_series()
    genes = _carried_genes(matrix.var) if tx2gene is True else _look_up(transcripts, _pairs(tx2gene, transcripts))
    is_lost = genes.isna().to_numpy()
    lost_share = np.nansum(matrix.values[:, is_lost]) / (np.nansum(matrix.values) or 1)
    if is_lost.all() or lost_share > 0.5:
        raise InputError(
            "{@tx2gene} gives no gene for {n_lost:,} of the {n:,} transcripts, such as {lost}. Pass a table of "
            "transcripts and genes, or the GTF, of the annotation that the samples were quantified with.",
            n_lost=is_lost.sum(),
            n=len(is_lost),
            lost=listing(transcripts[is_lost], 3),
        )
    if is_lost.any():
        logger.warning(
            "%d transcripts without a gene, which hold %.1f%% of the values, are left out: %s.",
            is_lost.sum(),
            100 * lost_share,
            listing(transcripts[is_lost], 3),
        )
    return _summed(matrix, *pd.factorize(genes))


def corrected_genes(matrix: Matrix) -> Matrix:
    """Correct counts that are already those of genes, whose lengths differ between samples with their isoforms."""
    differ = np.ptp(matrix.layers[TRANSCRIPT_LAYERS[1]], axis=0).any()
    corrected = _summed(matrix, np.arange(len(matrix.var)), matrix.var.index) if differ else matrix
    return Matrix(corrected.values, matrix.obs, matrix.var)


def _summed(matrix: Matrix, codes: np.ndarray, genes: pd.Index) -> Matrix:
    kept = np.flatnonzero(codes >= 0)
    members = sparse.csr_matrix((np.ones(len(kept)), (kept, codes[kept])), (len(codes), len(genes)))
    if matrix.layers:
        logger.info("The counts are corrected for the genes' lengths in each sample, as by `lengthScaledTPM`.")
        tpm, lengths = (matrix.layers[name] for name in TRANSCRIPT_LAYERS)
        values = length_scaled_counts(matrix.values, tpm, lengths, members)
    else:
        values = matrix.values @ members
    # What describes the genes is the same for all their transcripts.
    by_gene = matrix.var.select_dtypes("category").iloc[kept].groupby(codes[kept])
    var = by_gene.first().loc[:, by_gene.nunique().max() == 1]
    return Matrix(values, matrix.obs, var.set_axis(list(genes)))


def _carried_genes(var: pd.DataFrame) -> pd.Series:
    for name, column in var.items():
        if simplify(name) == "geneid":
            return column.astype(object)
    found = var.index.to_series().str.extract(_GENE_IN_NAME).astype(object)
    return found[0].where(found[0].notna(), found[1])


def _look_up(transcripts: pd.Series, pairs: pd.Series) -> pd.Series:
    """Match whole names, or else their IDs without a version. A transcript of several genes has none."""
    genes = pd.Series(None, transcripts.index, dtype=object)
    for spell in (lambda names: names, _bare):
        known = pd.DataFrame({"transcript": spell(pairs.index), "gene": pairs.to_numpy()}).drop_duplicates()
        by_transcript = known.drop_duplicates("transcript", keep=False).set_index("transcript")["gene"]
        genes = genes.where(genes.notna(), spell(transcripts).map(by_transcript).astype(object))
    return genes


def _bare(names: Any) -> Any:
    return names.str.replace(r"(\.\d+)?(\|.*)?$", "", n=1, regex=True)


def _pairs(source: Any, transcripts: pd.Series) -> pd.Series:
    """Return genes by transcript. The genes stand under a heading with "gene", or else next to the transcripts."""
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()))
    elif isinstance(source, str | os.PathLike):
        with naming(source):
            source = read_map(Path(source).expanduser())
    elif not isinstance(source, pd.DataFrame):
        raise TypeError(f"`tx2gene` must be a path, a DataFrame, a dictionary or True, not {type(source).__name__}.")
    elif not pd.api.types.is_integer_dtype(source.index):
        source = source.reset_index(allow_duplicates=True)
    if source.shape[1] < 2:
        raise InputError("{@tx2gene} needs a column of transcripts and one of genes.")
    columns = [pd.Series(to_genes(cells), dtype=object) for _, cells in source.items()]
    wanted = set(_bare(transcripts))
    old = int(np.argmax([len(wanted.intersection(_bare(column))) for column in columns]))
    others = [*range(old + 1, len(columns)), *range(old)[::-1]]
    new = next((i for i in sorted(others) if "gene" in simplify(source.columns[i])), others[0])
    return columns[new].set_axis(columns[old]).loc[lambda genes: genes != ""]


def read_map(path: Path) -> pd.DataFrame:
    """Read a file of names and what they stand for. A header is also the first row."""
    # A GTF has gigabytes, so it is read line by line.
    with open_bytes(path) as file:
        is_gtf = _GTF_LINE.search(file.read(2**18))
        file.seek(0)
        if is_gtf:
            lines = ((_GTF_IDS[0].search(line), _GTF_IDS[1].search(line)) for line in file)
            pairs = {transcript[1]: gene[1] for transcript, gene in lines if transcript and gene}
            return pd.DataFrame([(transcript.decode(), gene.decode()) for transcript, gene in pairs.items()])
    rows = [list(row) for _, row in read_rows(path, None, lambda row: 0)]
    if len(rows) > 1 and len(rows[0]) == len(rows[1]) - 1:  # R's header
        rows[0].insert(0, "")
    # The first row may be a header or a transcript, and serves as both.
    table = pd.DataFrame(rows, dtype=object)
    return table if table.empty else table.set_axis([_heading(cell) for cell in table.iloc[0]], axis=1)


def _heading(cell: object) -> str:
    return "" if re.search(r"\d", str(cell)) else str(cell)
