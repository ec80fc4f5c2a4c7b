"""What the report says of `tl.holdout`."""

import pandas as pd

from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.words import joined
from . import charts, get


def _holdout(stored: Stored, rows: pd.DataFrame) -> Finding:
    names = {verdict: rows["study"][rows["verdict"] == verdict] for verdict in ("agrees", "opposes", "unclear")}
    n_agree, n_oppose = len(names["agrees"]), len(names["opposes"])
    headline = (
        f"{n_agree} of {len(rows)} {stored.params['across']} {'agrees' if n_agree == 1 else 'agree'} with the rest."
    )
    if not n_agree:
        headline = "None is shown to agree with the rest."
    if n_oppose:
        headline += f" {joined(names['opposes'])} {'goes' if n_oppose == 1 else 'go'} the opposite way."
    detail = f"Unclear: {joined(names['unclear'])}." if len(names["unclear"]) else ""
    return Finding(headline, detail, n_agree + len(rows) * n_oppose)


HOLDOUT = Chapter(
    title="Does each study agree with the rest?",
    tables=[ResultTable("Studies", get.holdout, first=["verdict"])],
    find=_holdout,
    caveat="Each verdict needs a p-value below {{ alpha }}. An unclear one is no evidence of disagreement.",
    plots=[
        Plot(charts.scores, "Each study's samples, scored by the signature of the others. Cases should score higher.")
    ],
    method="""Each of {{ studies | length }} {{ across }} was held out in turn, and tested for the signature of the
        others at the level {{ alpha }}.""",
)
