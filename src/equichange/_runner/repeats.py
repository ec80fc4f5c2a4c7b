"""A table that is given twice is one study."""

import re
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from .._checks.messages import logger
from .._comparison.comparison import Comparison
from .declaration import Method

# With a number, it is a study's own.
_PVALUE = re.compile(r"(pval|padj)(_\D+)?")


def counted_once(comparison: Comparison, method: Method) -> Comparison:
    """Leave out the repeats of a study, if the method can do without them."""
    studies, repeats = comparison.studies, comparison.dependence.repeats
    can_drop = not method.needs.every_study and len(studies) - len(repeats) >= method.needs.min_studies
    for repeat, original in repeats.items():
        logger.warning(
            "The results of %s repeat those of %s, so they are one study, and `%s` %s.",
            studies[repeat].label,
            studies[original].label,
            method.function,
            "leaves out the repeat" if can_drop else "makes no call",
        )
    if not repeats or not can_drop:
        return comparison
    return replace(comparison, studies=[study for at, study in enumerate(studies) if at not in repeats])


def without_calls(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Keep the estimates of a study's comparison with itself, and take away the evidence."""
    emptied = {name: table.copy() for name, table in tables.items()}
    for table in emptied.values():
        for column in filter(_PVALUE.fullmatch, table.columns):
            table[column] = table[column].where(table[column].isna(), 1.0)
        if "call" in table:
            table.loc[table["call"].notna(), "call"] = "none"
    return emptied
