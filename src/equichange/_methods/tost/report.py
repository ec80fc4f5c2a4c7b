"""What the report says of `tl.tost`."""

import pandas as pd

from ..._plots.charts import fold_changes
from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.findings import alike_and_opposite
from ..._runner.words import genes_that, sentences
from . import get


def _tost(stored: Stored, rows: pd.DataFrame) -> Finding:
    n, different = rows["call"].value_counts(), rows[rows["call"] == "different"].sort_values("pval_diff")
    differ = genes_that(len(different), "change", "differently") if len(different) else "No change is shown to differ."
    lines = alike_and_opposite(stored, rows, ", by as much"), stored.top(different, "Clearest differences")
    detail = "\n".join(filter(None, lines))
    if "margin" not in stored.params:
        return Finding(differ, detail, len(different))
    if n["inverse"]:  # their changes differ too, but each gene has one call
        differ = genes_that(len(different), "change", "differently", "further gene") if len(different) else ""
    equal = genes_that(n["equivalent"], "change", "equally") if n["equivalent"] else "No change is shown to be equal."
    inverse = genes_that(n["inverse"], "change", "by as much in opposite directions") if n["inverse"] else ""
    return Finding(sentences(equal, inverse, differ), detail, len(rows) - n["none"])


TOST = Chapter(
    title="Equal or different size of change",
    tables=[
        ResultTable(
            "Genes",
            get.tost,
            first=["call", "direction", "log_fc_a", "log_fc_b", "diff", "padj_diff", "padj"],
            of_pair=["log_fc"],
        )
    ],
    find=_tost,
    caveat="""
        {% if margin %}Equal means that the two log2 fold changes are shown to lie within {{ margin | number }} of each
        other, which takes many samples.{% else %}Only differences were tested.{% endif %}
        {% if method == "published" %}The published formulas understate the noise, so more than {{ alpha | percent }}
        of the calls may be false.{% else %}The false discovery rate is {{ alpha | percent }}{% if margin %}, for
        equality and for differences each{% endif %}.{% endif %} For a gene without a call, nothing is shown
        either way.""",
    plots=[
        Plot(
            fold_changes,
            """Each point is a gene. Pink ones change differently in {{ studies | joined }}.{% if margin %} Blue ones
            change equally and orange ones inversely, within the shaded margin.{% endif %}""",
        )
    ],
    method="""
        The log2 fold changes in {{ studies | joined }} were tested for a difference{% if margin %}, and for equal or
        inverse change within a margin of {{ margin | number }} by two one-sided tests {{ cite("schuirmann", "neums")
        }}{% endif %}, at a {% if method == "published" %}nominal {% endif %}false discovery rate of {{ alpha | percent
        }} {{ cite("bh", "adafilter") if margin and method != "published" else cite("bh") }}.""",
)
