"""What the report says of `tl.meta`."""

import pandas as pd

from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.findings import opposing_cautions
from ..._runner.words import genes_that, sentences, up_and_down
from . import charts, get


def _meta(stored: Stored, rows: pd.DataFrame) -> Finding:
    called = rows[rows["padj"] < stored.params["alpha"]]
    tested = up_and_down(rows["pval"].count(), (called["effect"] > 0).sum(), (called["effect"] < 0).sum())
    if stored.params["effect"] == "hedges":
        tested = sentences(tested, "Effects are Hedges' g, in standard deviations, not fold changes.")
    if called.empty:
        return Finding("No gene is shown to change on average.", tested)
    return Finding(genes_that(len(called), "change", "on average"), sentences(tested, stored.top(called)), len(called))


META = Chapter(
    title="Average change over the studies",
    tables=[ResultTable("Genes", get.meta, first=["effect", "ci_low", "ci_high", "padj", "i2"], with_studies=True)],
    find=_meta,
    claim="on average",
    cautions=opposing_cautions,
    caveat="""
        The false discovery rate is {{ alpha | percent }}. The test is about the average of {{ across }} like these, so
        few {{ across }} give few calls, and a gene need not change in each. Effects are
        {{ "in standard deviations" if effect == "hedges" else "log2 fold changes" }}.""",
    plots=[Plot(charts.pooled, "The genes that rank first, with their intervals. Open one to see it in each study.")],
    pooled=lambda stored: None if stored.params["effect"] == "hedges" else ("effect", "Average"),
    method="""
        {{ "Hedges' g was" if effect == "hedges" else "Log2 fold changes were" }} pooled over {{ studies | length }}
        {{ across }} by random effects, with the variance between them estimated by restricted maximum likelihood, and
        tested by a t statistic {{ cite("knapp") }} at a false discovery rate of {{ alpha | percent }}
        {{ cite("bh") }}.""",
)
