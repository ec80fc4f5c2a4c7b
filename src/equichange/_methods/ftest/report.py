"""What the report says of `tl.ftest`."""

import pandas as pd

from ..._plots.charts import leading_genes
from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.words import genes_that, joined, sentences, up_and_down
from . import get


def _ftest(stored: Stored, rows: pd.DataFrame) -> Finding:
    called, studies = rows[rows["padj"] < stored.params["alpha"]], joined(stored.params["studies"], 6)
    tested = up_and_down(rows["pval"].count(), 0, 0)
    if called.empty:
        return Finding(f"No gene is shown to change in any of {studies}.", tested)
    headline = genes_that(len(called), "change", f"in at least one of {studies}")
    return Finding(headline, sentences(tested, stored.top(called)), len(called))


FTEST = Chapter(
    title="Changes in any study",
    tables=[ResultTable("Genes", get.ftest, first=["padj", "top_study", "log_fc"], with_studies=True)],
    find=_ftest,
    claim="in at least one study",
    caveat="""On average, at most {{ alpha | percent }} of such calls are false. The test does not say in which studies
        a gene changes, nor that it changes in more than one.""",
    plots=[Plot(leading_genes, "The fold changes of the genes that rank first, whether or not they are called.")],
    method="""
        Genes were tested for a change in any of {{ studies | length }} contrasts of one model by a moderated F
        statistic {{ cite("smyth") }}, at a false discovery rate of {{ alpha | percent }} {{ cite("bh") }}.""",
)
