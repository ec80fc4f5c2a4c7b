"""What the report says of `tl.replicability`."""

import pandas as pd

from ..._plots.charts import leading_genes
from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.findings import opposing_cautions
from ..._runner.words import genes_that, sentences, up_and_down
from . import get


def _replicability(stored: Stored, rows: pd.DataFrame) -> Finding:
    called = rows[rows["padj"] < stored.params["alpha"]]
    n, n_both = called["direction"].value_counts(), called["both_directions"].sum()
    tested = up_and_down(rows["pval"].count(), n["up"], n["down"])
    where = f"in the same direction in at least {stored.params['min_studies']} {stored.params['across']}"
    if called.empty:
        return Finding(f"No gene is shown to change {where}.", tested)
    both = f"Also replicating in the other direction: {n_both:,}." if n_both else ""
    detail = sentences(tested, both, stored.top(called))
    return Finding(genes_that(len(called), "change", where), detail, len(called))


REPLICABILITY = Chapter(
    title="Changes that replicate",
    tables=[ResultTable("Genes", get.replicability, first=["direction", "log_fc", "padj"], with_studies=True)],
    find=_replicability,
    claim="in at least {{ min_studies }} {{ across }}",
    cautions=opposing_cautions,
    caveat="""On average, at most {{ alpha | percent }} of such calls are false. The test does not say in which of the
        {{ across }} a gene changes.""",
    plots=[
        Plot(
            leading_genes,
            """The fold changes of the genes that rank first, whether or not they are called. A dot marks an
            adjusted p-value below 0.05 in that study.""",
        )
    ],
    method="""
        Genes were tested for a change in the same direction in at least {{ min_studies }} of {{ studies | length }}
        {{ across }}, at a false discovery rate of {{ alpha | percent }} in each direction
        {{ cite("bh", "adafilter") }}. Fold changes were pooled by random effects {{ cite("dersimonian") }}.""",
)
