"""Tell the names in a column of genes that are not genes."""

import re
from collections.abc import Collection

_MONTH = "(?:jan|feb|mar|mär|mrz|apr|may|mai|jun|jul|aug|sep|oct|okt|nov|dec|dez)[a-z]{0,6}"
_DATE = re.compile(
    rf"\d{{1,2}}(?:[-/ ]|\. ?){_MONTH}\.?(?:[-/ ]\d{{2,4}})?|{_MONTH}[-/ ]\d\d"
    r"|\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?:[ T][\d:]+)?|\d\.\d+e\+\d+",
    re.IGNORECASE,
)


def mangled_names(genes: Collection[str]) -> list[str]:
    """Find the names that a spreadsheet turned into dates or numbers."""
    numeric = [gene for gene in genes if gene.isdecimal()]
    # Among symbols, a number in this range is a date from 1995 to 2050, counted in days.
    serials = [gene for gene in numeric if len(gene) == 5 and "34700" <= gene <= "55000"]
    dates = [gene for gene in genes if _DATE.fullmatch(gene)]
    return list(dict.fromkeys(dates + (serials if len(serials) == len(numeric) < len(genes) / 2 else [])))
