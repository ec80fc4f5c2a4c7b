"""What the report says of `tl.sharing`."""

import pandas as pd

from ..._plots.heatmap import heatmap
from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.findings import opposing_cautions
from ..._runner.words import genes_that, joined
from . import get, plot


def _sharing(stored: Stored, rows: pd.DataFrame) -> Finding:
    across, n = stored.params["across"], rows["pattern"].value_counts()
    if not (n_called := (rows["n_up"] + rows["n_down"] > 0).sum()):
        return Finding(f"No gene is shown to change in any of the {across}.")
    meanings = {
        "shared": "Shared by all that tested them",
        "subset": "In several, and off or clearly less in another",
        "specific": "Specific to one",
        "opposite": "Up in one and down in another",
    }
    lines = []
    for pattern, meaning in meanings.items():
        if len(genes := rows[rows["pattern"] == pattern]):
            names = stored.symbols.loc[genes["gene"].head(3)]
            if pattern == "specific":
                names = [f"{name} ({study})" for name, study in zip(names, genes["studies"], strict=False)]
            lines.append(f"{meaning}: {len(genes):,}, {'such as' if len(genes) > 3 else 'namely'} {joined(names)}.")
    if n_unclear := n_called - (len(rows) - n["unclear"]):
        lines.append(f"No clear pattern: {n_unclear:,}.")
    return Finding(genes_that(n_called, "change", f"in at least one of the {across}"), "\n".join(lines), n_called)


SHARING = Chapter(
    title="Shared and specific changes",
    tables=[
        ResultTable("Genes", get.sharing_patterns, first=["pattern", "studies"]),
        ResultTable("Each gene in each study", get.sharing, "effects", first=["direction"]),
        ResultTable("Pairs", get.sharing_pairs, "pairs"),
    ],
    find=_sharing,
    cautions=opposing_cautions,
    caveat="""
        A gene counts as changed in one of the {{ across }} if, by the model, the chance that it is unchanged there or
        goes the other way is below {{ alpha | percent }}. Those that did not test a gene count only if they
        show it to be off.""",
    plots=[
        Plot(
            plot.sharing, "The commonest sets of {{ across }} in which genes are called.", options={"kind": "patterns"}
        ),
        Plot(heatmap, "Leading genes of each pattern. Estimates borrow from the {{ across }} that behave alike."),
        Plot(plot.sharing, "How much of their changes each two {{ across }} share.", options={"kind": "pairs"}),
    ],
    method="""
        Effects in {{ studies | length }} {{ across }} were estimated jointly under a mixture of sharing patterns that
        was learnt from all genes, after the model of mashr {{ cite("mashr") }}, and called at a local false sign rate
        below {{ alpha }}.""",
)
