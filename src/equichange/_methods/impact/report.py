"""What the report says of `tl.impact`."""

import pandas as pd

from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.words import joined, number, sentences
from . import charts, get

_N_NAMED = 5


def _impact(stored: Stored, rows: pd.DataFrame) -> Finding:
    rows = rows.assign(label=get.row_labels(rows))
    changing, unclear = (rows[(rows["padj"] < stored.params["alpha"]) == shown] for shown in (True, False))
    largest = joined(f"{row.label} ({number(row.impact)})" for row in changing.head(_N_NAMED).itertuples())
    # A perturbation that changes just its own gene has a finding, but no impact.
    few = unclear["label"][unclear["n_changed"] > 0]
    detail = sentences(
        f"Largest impact, as a typical log2 fold change: {largest}." if len(changing) else "",
        f"No overall change is shown, though single genes change: {joined(few)}." if len(few) else "",
    )
    if changing.empty:
        return Finding(f"None of {len(rows):,} is shown to change expression overall.", detail)
    verb = "changes" if len(changing) == 1 else "change"
    return Finding(f"{len(changing):,} of {len(rows):,} {verb} expression overall.", detail, len(changing))


IMPACT = Chapter(
    title="How much each one changes",
    tables=[ResultTable("Impact", get.impact)],
    by=(),
    find=_impact,
    caveat="""
        Impact is the typical size of the true log2 fold changes over the genes that each one tested. Unlike the
        number of significant genes, it does not grow with the number of cells or samples. The false discovery rate is
        {{ alpha | percent }}. A change of a few genes alone may not show here.""",
    plots=[Plot(charts.largest, "The largest impacts, with their intervals.", by=())],
    method="""
        The impact of each study was estimated as the root mean square of its log2 fold changes, less the share of their
        noise, and tested with an allowance for co-expression {{ cite("bh") }}.""",
)
