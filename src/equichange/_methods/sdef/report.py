"""What the report says of `tl.sdef`."""

import pandas as pd

from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.words import count, number
from . import charts, get


def _sdef(stored: Stored, rows: pd.DataFrame) -> Finding:
    verdict, test = rows["verdict"].iloc[0], f"p = {number(rows['pval'].iloc[0])}."
    if verdict == "untestable":
        return Finding(
            "The overlap cannot be tested.", "Samples are too few, or shared in a way that no test allows for."
        )
    if verdict != "significant":
        return Finding("Chance can explain the overlap of the gene lists.", test)
    chosen = rows.dropna(subset="h").set_index("rule").filter(["R2", "R_max", "T_max"], axis=0)
    if len(chosen):
        best = chosen.iloc[0]
        test += (
            f" At a threshold of {number(best['h'])}, all lists share {count(int(best['n_common']), 'gene')}, "
            f"{number(best['T'])} times as many as independent lists would."
        )
    if rows["null"].iloc[0] != "samples":
        test += " The test shuffled genes, so genes that vary together can make it too sure."
    return Finding("The gene lists overlap more than chance.", test, 1)


def _sdef_genes(stored: Stored) -> pd.DataFrame:
    """List the common genes of every rule that has any."""
    rules = get.sdef(stored.adata, key=stored.key)
    rules = rules[rules["h"].notna() & (rules["verdict"] != "not significant")]
    labels = [column for column in ("group", "rule") if column in rules]
    lists = [
        get.sdef_genes(stored.adata, rule, force=True, key=stored.key).assign(rule=rule).merge(rules[labels])
        for rule in rules["rule"].unique()
    ]
    return pd.concat(lists, ignore_index=True) if lists else pd.DataFrame(columns=["rule", "gene"])


SDEF = Chapter(
    title="Overlap of the gene lists",
    tables=[
        ResultTable("Thresholds", get.sdef, first=["verdict", "pval", "h", "n_common"]),
        ResultTable("Common genes", _sdef_genes, "genes"),
        ResultTable("Overlap at every threshold", get.sdef_curve, "curve"),
        ResultTable("Tests", get.sdef_tests, "tests"),
    ],
    find=_sdef,
    caveat="""
        {% if direction == "any" %}A common gene may change in either direction in each study.{% else %}A common gene
        changes in {{ "the same direction" if direction == "same" else "opposite directions" }}.{% endif %} The test is
        of the whole overlap: the common genes have no error rate of their own.""",
    plots=[
        Plot(charts.overlap, "How many times more genes the lists share than chance predicts, at each threshold h.")
    ],
    method="""
        The overlap of the gene lists of {{ studies | joined }} was measured at thresholds in steps of {{ step }}
        {{ cite("blangiardo") }}, and tested by permutation at the level {{ alpha }}.""",
)
