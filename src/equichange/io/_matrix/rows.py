"""Decide which rows of a matrix are genes."""

import re

import numpy as np
import pandas as pd

from ..._checks.errors import InputError
from ..._checks.labels import COUNTERS
from ..._checks.messages import listing, logger, warn
from .._table.raw import RawTable

# Sums and the reads of no gene, but not "Total cholesterol".
_AROUND = r"n|x|all|of|grand|sub|col|column|ercc|spike|ins?|reads?|counts?|genes?|mapped|assigned|aligned"
_SUMMARY = re.compile(
    rf"[\W_]*(({_AROUND})[\W_]*){{0,3}}"
    r"(totals?|sums?|mean|average|lib(rary)?[\W_]?size|un(mapped|assigned|aligned)|multi[\W_]?mapp(ing|ed)|ambiguous"
    r"|no[\W_]?features?|too[\W_]low[\W_]aqual|not[\W_]aligned|alignment[\W_]not[\W_]unique)"
    rf"([\W_]*({_AROUND}|nofeatures|ambiguity|multimapping|unmapped)){{0,3}}[\W_]*",
    re.IGNORECASE,
)
_FLAGS = ("reverse", "decoy", "potentialcontaminant", "contaminant", "onlyidentifiedbysite")
# As MaxQuant and FragPipe name them.
_DECOY_PREFIXES = ("REV__", "CON__", "rev_sp|", "rev_tr|", "contam_")


def gene_rows(names: np.ndarray, numbers: np.ndarray, cells: pd.DataFrame, table: RawTable) -> np.ndarray:
    """Mark the rows to keep, and say which others there are. `cells` holds the columns that are no samples."""
    is_blank = np.isnan(numbers).all(axis=1)
    is_note = is_blank & np.array([" " in name for name in names])
    is_summary = np.array([name in COUNTERS or _SUMMARY.fullmatch(name) is not None for name in names])
    is_summary |= _is_sum_of_others(np.where(is_summary[:, None], 0, numbers) if is_summary.any() else numbers)
    if is_summary.any():
        report = logger.info if COUNTERS.issuperset(names[is_summary]) else logger.warning
        report("Leaving out totals and the reads of no gene: %s.", listing(names[is_summary]))

    is_decoy = np.array([name.startswith(_DECOY_PREFIXES) for name in names])
    for column, texts in cells.items():
        if table.keys[column] in _FLAGS:
            is_decoy |= texts.astype(str).str.strip().str.lower().isin(["+", "true", "1", "1.0"]).to_numpy()
        elif table.keys[column] in ("protein", "proteinids", "proteingroup"):
            is_decoy |= np.array([str(text).startswith(_DECOY_PREFIXES) for text in texts])
    if is_decoy.any():
        logger.info("Leaving out %d decoys, contaminants and proteins only identified by site.", is_decoy.sum())

    if n_lost := ((names == "") & ~is_blank & ~is_decoy & ~is_summary).sum():
        warn("{n} rows without a gene name are left out. {@gene=} picks another column.", n=n_lost)
    kept = (names != "") & ~is_note & ~is_summary & ~is_decoy
    if not kept.any():
        raise InputError("No row has a gene name. Pick another column with {@gene=}.")
    return kept


def _is_sum_of_others(numbers: np.ndarray) -> np.ndarray:
    """Find a total under any name. In a handful of rows, or of values, that may be chance."""
    is_total = np.zeros(len(numbers), bool)
    half = np.nansum(numbers, axis=0) / 2
    if len(numbers) > 20 and (half > 1000).all():
        is_total[[0, -1]] = np.isclose(numbers[[0, -1]], half, rtol=1e-6).all(axis=1)
    return is_total
