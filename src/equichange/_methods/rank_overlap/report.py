"""What the report says of `tl.rank_overlap`."""

import pandas as pd

from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.words import count, number
from . import charts, get


def _rank_overlap(stored: Stored, rows: pd.DataFrame) -> Finding:
    a, b = stored.params["studies"]
    ways = {"up": "up in both", "down": "down in both"}
    ways |= {"up_down": f"up in {a} and down in {b}", "down_up": f"down in {a} and up in {b}"}
    peaks = rows[rows["pval"] < stored.params["alpha"]]
    if rows["pval"].isna().all():
        return Finding("The overlap cannot be tested.", "The studies may share noise in a way that no test allows for.")
    if peaks.empty:
        return Finding(
            "No overlap of the top genes is shown.", f"The smallest p-value is {number(rows['pval'].min())}."
        )
    lines = [
        f"Going {ways[peak.quadrant]}: the top {peak.rank_a:,} of {a} and the top {peak.rank_b:,} of {b} share "
        f"{count(peak.n_genes, 'gene')} (p = {number(peak.pval)})."
        for peak in peaks.itertuples()
    ]
    return Finding("The top genes overlap more than chance.", "\n".join(lines), len(peaks))


RANK_OVERLAP = Chapter(
    title="Overlap of the rankings",
    tables=[ResultTable("Peaks", get.rank_overlap, of_pair=["rank"])],
    find=_rank_overlap,
    caveat="""
        The test is of the whole overlap: the common genes have no error rate of their own. With few replicates no small
        p-value is possible, however large the overlap.""",
    plots=[
        Plot(
            charts.overlap,
            """Each axis runs from a study's most clearly lowered genes to its most clearly raised ones. The colour says
            how far the lists overlap, and a dot marks a significant peak.""",
        )
    ],
    method="""
        The rankings of {{ studies | joined }} were compared by stratified rank-rank hypergeometric overlap
        {{ cite("rrho2") }}. Peaks were tested at the level {{ alpha }} by permuting samples, or for tables by
        simulation.""",
)
