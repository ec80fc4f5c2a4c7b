"""Which words mean "missing". That depends on what they stand among: numbers, the labels of samples, or genes."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"\s*[-+−–]?[.,]?\d[\d.,' \xa0\u202f]*(e[-+−]?\d+)?\s*", re.IGNORECASE)
# In lower case. Those with # are the errors of a spreadsheet.
_NO_LABEL = frozenset({"", "---", "na", "n/a", "n.a.", "nan", "<na>", "#n/a", "#nv", "#num!", "#div/0!", "#value!"})
# These also name a treatment or a genotype.
NO_NUMBER = _NO_LABEL | {"-", "--", ".", "null"}
# Letter case matters here: `na` and `nan` are genes of the fruit fly.
NO_GENE = frozenset({"", "-", "---", "NA", "N/A", "n/a", "<NA>", "NaN", "#N/A", "NULL"})


def is_number(cell: object) -> bool:
    """Whether a cell spells a number in any locale."""
    return not isinstance(cell, bool) and _NUMBER.fullmatch(str(cell)) is not None


def is_missing_number(cell: object) -> bool:
    """Whether a cell that has to hold a number says that there is none."""
    word = str(cell).strip().lower()
    return word in NO_NUMBER or word == "none"


def missing_labels(column: Iterable[object]) -> np.ndarray:
    """Mark the missing values of a column that describes samples. `-` and `null` are missing only among numbers.

    >>> missing_labels(["+", "-", "NULL", "n/a", None]).tolist()
    [False, False, False, True, True]
    >>> missing_labels(["41", "57", "-", "NULL"]).tolist()
    [False, False, True, True]
    """
    codes, labels = _distinct(column)
    filled = [label for label in labels if label.lower() not in NO_NUMBER]
    words = NO_NUMBER if len(filled) > 1 and all(map(is_number, filled)) else _NO_LABEL
    # Na is sodium.
    return np.array([*(label.lower() in words and label != "Na" for label in labels), True])[codes]


def missing_genes(column: Iterable[object]) -> np.ndarray:
    """Mark the missing names of a column of genes.

    `nan` is a gene, unless no other name is as frequent: then it is what `astype(str)` makes of the gaps.

    >>> missing_genes(["nan", "Act5C", "N/A"]).tolist(), missing_genes(["nan", "ACTB", "nan"]).tolist()
    ([False, False, True], [True, False, True])
    """
    codes, names = _distinct(column)
    missing = np.array([*(name in NO_GENE for name in names), True])
    if "nan" in names:
        counts, nan = np.bincount(codes[~missing[codes]], minlength=len(names)), names.index("nan")
        missing[nan] = counts[nan] > np.delete(counts, nan).max(initial=1)
    return missing[codes]


def _distinct(column: Iterable[object]) -> tuple[np.ndarray, list[str]]:
    """Return each value's position among the distinct texts, or −1 for NaN and None."""
    codes, distinct = pd.factorize(pd.Series(column))
    return codes, [str(value).strip() for value in distinct.tolist()]
