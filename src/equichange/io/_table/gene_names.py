"""Tell the names in a column of genes that are not genes."""

from collections.abc import Collection

import numpy as np

from .values import matching

_MONTH = "(?:jan|feb|mar|mär|mrz|apr|may|mai|jun|jul|aug|sep|oct|okt|nov|dec|dez)[a-z]{0,6}"
_DATE = (
    rf"(?i)^(\d{{1,2}}([-/ ]|\. ?){_MONTH}\.?([-/ ]\d{{2,4}})?|{_MONTH}[-/ ]\d\d"
    r"|\d{1,4}(-\d{1,2}-|/\d{1,2}/|\.\d{1,2}\.)\d{1,4}([ T][\d:]+)?|\d\.\d+e\+\d+)$"
)


def mangled_names(genes: Collection[str]) -> list[str]:
    """Find the names that a spreadsheet turned into dates or numbers."""
    names = np.asarray(genes, dtype=object)
    names = names[matching(names, rf"^\d|(?i)^{_MONTH}")]
    numeric = names[matching(names, r"^\d+$")]
    # Among symbols, a number in this range is a date from 1995 to 2050, counted in days.
    serials = [gene for gene in numeric if len(gene) == 5 and "34700" <= gene <= "55000"]
    dates = list(names[matching(names, _DATE)])
    return list(dict.fromkeys(dates + (serials if len(serials) == len(numeric) < len(genes) / 2 else [])))
