"""What the report says of `tl.sharing`."""

from typing import Any

import numpy as np
import pandas as pd

from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.findings import opposing_cautions
from ..._runner.getters import result_table
from ..._runner.words import genes_that
from . import charts, get


def _patterns(stored: Stored) -> pd.DataFrame:
    """Return the tested genes. A pattern is `unclear` only for one that is called somewhere."""
    rows = get.sharing_patterns(stored.adata, key=stored.key)
    rows = rows[rows["n_tested"] > 0].drop(columns="studies")
    effects = result_table(stored.adata, stored.key, "sharing", "effects")
    return rows.assign(
        pattern=rows["pattern"].where(rows["n_up"] + rows["n_down"] > 0, "none"),
        **{f"{way}_in": _calling(rows, effects, way) for way in ("up", "down")},
    )


def _calling(genes: pd.DataFrame, effects: pd.DataFrame, direction: str) -> list[str]:
    """Name the studies that call each row's gene in one direction."""
    labels, calls = [column for column in ("group", "gene") if column in genes], effects["direction"] == direction
    rows = pd.MultiIndex.from_frame(genes[labels]).get_indexer(pd.MultiIndex.from_frame(effects[labels][calls]))
    studies, names = pd.factorize(np.asarray(effects["study"], object))
    # The last row takes the genes that are gone.
    called = np.zeros((len(genes) + 1, len(names)), bool)
    called[rows, studies[calls]] = True
    return [", ".join(names[members]) for members in called[:-1]]


def _effects(stored: Stored) -> pd.DataFrame:
    """Name the posterior estimates otherwise than the studies' own."""
    return get.sharing(stored.adata, key=stored.key).rename(
        columns={"log_fc": "log_fc_posterior", "se": "sd_posterior"}
    )


def _ways(gene: Any) -> str:
    return "; ".join(f"{way} in {names}" for way, names in (("up", gene.up_in), ("down", gene.down_in)) if names)


def _sharing(stored: Stored, rows: pd.DataFrame) -> Finding:
    across, n = stored.params["across"], rows["pattern"].value_counts()
    lines = [f"Genes tested in any: {len(rows):,}."]
    if not (n_called := len(rows) - n.get("none", 0)):
        return Finding(f"No gene is shown to change in any of the {across}.", lines[0])
    meanings = {
        "shared": "The same way in all that tested them, at least two",
        "subset": "In several, and off or clearly less in another",
        "specific": "Specific to one",
        "opposite": "Up in one and down in another",
    }
    for pattern, meaning in meanings.items():
        if len(genes := rows[rows["pattern"] == pattern]):
            if pattern in ("specific", "opposite"):
                told = f"{len(genes):,}, {stored.examples(genes, map(_ways, genes.itertuples()))}"
            else:
                ways = f"{(genes['n_up'] > 0).sum():,} up, {(genes['n_down'] > 0).sum():,} down"
                told = f"{len(genes):,} ({ways}), {stored.examples(genes)}"
            lines.append(f"{meaning}: {told}.")
    unclear = rows[rows["pattern"] == "unclear"]
    if len(both_ways := unclear[(unclear["n_up"] > 0) & (unclear["n_down"] > 0)]):
        lines.append(
            f"Called up in one and down in another, but not confirmed by their own estimates, and so “unclear”: "
            f"{len(both_ways):,}, {stored.examples(both_ways, map(_ways, both_ways.itertuples()))}."
        )
    if len(unclear) > len(both_ways):
        lines.append(f"Changed, but with no clear pattern: {len(unclear) - len(both_ways):,}.")
    return Finding(genes_that(n_called, "change", f"in at least one of the {across}"), "\n".join(lines), n_called)


SHARING = Chapter(
    title="Shared and specific changes",
    tables=[
        ResultTable("Genes", _patterns, first=["pattern", "up_in", "down_in"]),
        ResultTable("Shrunken change of each gene in each study", _effects, "effects", first=["direction"]),
        ResultTable("Pairs", get.sharing_pairs, "pairs"),
    ],
    find=_sharing,
    cautions=opposing_cautions,
    caveat="""
        A gene counts as changed in one of the {{ across }} if, by the model, the chance that it is unchanged there or
        goes the other way is below {{ alpha | percent }}. Those that did not test a gene count only if they
        show it to be off. Estimates here borrow from the {{ across }} that behave alike, so their sizes and calls
        differ from those of each by itself.""",
    plots=[
        Plot(charts.patterns, "The commonest sets of {{ across }} in which genes are called."),
        Plot(
            charts.leading_genes,
            """Leading genes of each pattern. Estimates borrow from the {{ across }} that behave alike. A dot marks a
            call.""",
        ),
        Plot(charts.pairs, "How much of their changes each two {{ across }} share."),
    ],
    method="""
        Effects in {{ studies | length }} {{ across }} were estimated jointly under a mixture of sharing patterns that
        was learnt from all genes, after the model of mashr {{ cite("mashr") }}, and called at a local false sign rate
        below {{ alpha }}.""",
)
