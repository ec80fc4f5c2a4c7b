"""Decide which rows of a matrix are genes."""

import re

import numpy as np
import pandas as pd

from ..._checks.errors import InputError
from ..._checks.labels import COUNTERS
from ..._checks.messages import listing, logger, warn
from .._table.raw import RawTable
from .._table.values import matching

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
_SUSPECT = f"(?i)^({'|'.join(map(re.escape, [*COUNTERS, *_DECOY_PREFIXES]))}|{_SUMMARY.pattern}$)"


def gene_rows(names: np.ndarray, numbers: np.ndarray, cells: pd.DataFrame, table: RawTable) -> np.ndarray:
    """Mark the rows to keep, and say which others there are.

    `numbers` is samples × rows, and `cells` holds the columns that are no samples.
    """
    is_blank = np.isnan(numbers[0])
    is_blank[is_blank] = np.isnan(numbers[:, is_blank]).all(axis=0)
    is_note, is_summary, is_decoy = np.zeros((3, len(names)), bool)
    is_note[is_blank] = matching(names[is_blank], " ")
    suspects = matching(names, _SUSPECT)
    is_summary[suspects] = [name in COUNTERS or _SUMMARY.fullmatch(name) is not None for name in names[suspects]]
    is_summary |= _is_sum_of_others(numbers, ~is_summary)
    if is_summary.any():
        report = logger.info if COUNTERS.issuperset(names[is_summary]) else logger.warning
        report("Leaving out totals and the reads of no gene: %s.", listing(names[is_summary]))

    is_decoy[suspects] = [name.startswith(_DECOY_PREFIXES) for name in names[suspects]]
    for column, texts in cells.items():
        if table.keys[column] in _FLAGS:
            is_decoy |= texts.astype(str).str.strip().str.lower().isin(["+", "true", "1", "1.0"]).to_numpy()
        elif table.keys[column] in ("protein", "proteinids", "proteingroup"):
            is_decoy |= np.array([str(text).startswith(_DECOY_PREFIXES) for text in texts.tolist()])
    if is_decoy.any():
        logger.info("Leaving out %d decoys, contaminants and proteins only identified by site.", is_decoy.sum())

    if n_lost := ((names == "") & ~is_blank & ~is_decoy & ~is_summary).sum():
        warn("{n} rows without a gene name are left out. {@gene=} picks another column.", n=n_lost)
    kept = (names != "") & ~is_note & ~is_summary & ~is_decoy
    if not kept.any():
        raise InputError("No row has a gene name. Pick another column with {@gene=}.")
    return kept


def _is_sum_of_others(numbers: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Find a total under any name. In a handful of rows, or of values, that may be chance."""
    is_total = np.zeros(len(counted), bool)
    for row in (0, -1) if len(counted) > 20 else ():
        halves = (np.nansum(sample[counted]) / 2 for sample in numbers)
        pairs = zip(numbers[:, row], halves, strict=True)
        is_total[row] = all(half > 1000 and np.isclose(value, half, rtol=1e-6) for value, half in pairs)
    return is_total
