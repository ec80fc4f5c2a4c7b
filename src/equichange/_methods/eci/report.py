"""What the report says of `tl.eci`."""

import pandas as pd

from ..._plots.charts import fold_changes
from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.findings import alike_and_opposite
from ..._runner.words import genes_that, sentences
from . import get


def _eci(stored: Stored, rows: pd.DataFrame) -> Finding:
    n = rows["call"].value_counts()
    if not (n_calls := n["equivalent"] + n["inverse"]):
        return Finding("No gene is shown to change in both.", alike_and_opposite(stored, rows))
    headline = sentences(
        genes_that(n["equivalent"], "change", "in the same direction") if n["equivalent"] else "",
        genes_that(n["inverse"], "change", "in opposite directions") if n["inverse"] else "",
    )
    if not n["inverse"] or not n["equivalent"]:
        headline += f" None is shown to go {'the same way' if n['inverse'] else 'opposite ways'}."
    return Finding(headline, alike_and_opposite(stored, rows), n_calls)


ECI = Chapter(
    title="Same or opposite change",
    tables=[
        ResultTable("Genes", get.eci, first=["call", "direction", "log_fc_a", "log_fc_b", "padj"], of_pair=["log_fc"])
    ],
    find=_eci,
    caveat="""
        {% if method == "bca" %}These calls come from the published bootstrap test, which makes more false calls than
        its nominal {{ alpha | percent }} when groups are small.{% else %}On average, at most {{ alpha | percent }} of
        such calls are false.{% endif %}
        {% if min_ratio %}In each, the smaller change is shown to be over {{ min_ratio | percent }} of the larger.{%
        else %}The same direction need not mean the same size.{% endif %} A gene without a call may still change in
        both. The two studies are tested together, so a called gene need not be on each one's own list.""",
    plots=[
        Plot(
            fold_changes,
            """Each point is a gene. Blue ones change in the same direction in {{ studies | joined }}, and orange ones
            in opposite directions. On the dashed lines, the two changes are of equal size.""",
        )
    ],
    method="""
        Changes in {{ studies | joined }} were compared by the Equivalent Change Index {{ cite("thompson", "neums") }}.
        {% if method == "bca" %}Genes were called by the published BCa bootstrap test with {{ n_resamples }} resamples,
        at a nominal false discovery rate of {{ alpha | percent }} {{ cite("bh") }}.{% else %}A call needed evidence of
        a change in each study{% if min_ratio %}, and that the smaller change exceeds {{ min_ratio | percent }} of the
        larger{% endif %}, at a false discovery rate of {{ alpha | percent }} in each direction
        {{ cite("bh", "adafilter") }}.{% endif %}""",
)
