"""What the report says of `tl.enrich`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from ..._runner.calls import PAIR_CALLS
from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.getters import result_params
from ..._runner.registry import method_under
from ..._runner.words import filled, genes_that, joined, sentences
from ..._store.results import read_result, remaining_sources
from . import charts, get
from .scores import shows_coexpression


def _params(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Add to the arguments whether the studies' samples told how a set's genes vary together."""
    result = read_result(adata, key, "enrich")
    told = [bool(study.screen) or shows_coexpression(study) for study in remaining_sources(adata, result)]
    return {**result.params, "any_measured": any(told), "any_assumed": not all(told)}


def _enrich(stored: Stored, rows: pd.DataFrame) -> Finding:
    called = rows[rows["call"] != "none"]
    where, origin_key = "", stored.params.get("origin_key", "")
    if (origin := method_under(stored.adata, origin_key)) and origin.chapter.claim:
        where = " " + filled(origin.chapter.claim, dict(result_params(stored.adata, origin_key, origin.kind)))
    ways = {
        "equivalent": ("change", "in the same direction"),
        "inverse": ("change", "in opposite directions"),
        "up": ("go", "up"),
        "down": ("go", "down"),
    }
    first = stored.params["studies"][0]
    of_pair = {"up": "up", "down": "down", "up_down": f"up in {first}", "down_up": f"down in {first}"}
    headlines, details = [], []
    for call, (verb, way) in ways.items():
        if len(sets := called[called["call"] == call]):
            names = sets["set"]
            if call in PAIR_CALLS:
                names = names + [f" ({of_pair[way]})" if way in of_pair else "" for way in sets["direction"]]
            headlines.append(genes_that(len(sets), verb, way + where, "gene set"))
            details.append(f"{way.capitalize()}: {joined(names, 4)}.")
    details.append(f"Sets tested: {len(rows):,}.")
    return Finding(sentences(*headlines) or "No gene set stands out.", "\n".join(details), len(called))


ENRICH = Chapter(
    title="Gene sets",
    params=_params,
    tables=[ResultTable("Gene sets", get.enrich, first=["call", "direction", "padj", "score"])],
    by=("study", "group"),
    find=_enrich,
    caveat="""
        {% if method == "auto" %}A set is compared with all tested genes, at a false discovery rate of
        {{ alpha | percent }}, in a test that allows for genes that vary together.{% else %}This test counts genes as
        independent evidence. Genes of a set often vary together, so more than {{ alpha | percent }} of the calls may be
        false.{% endif %} Sets overlap, so several may tell of one process.""",
    plots=[
        Plot(
            charts.sets, "The gene sets with the strongest evidence. Among several studies, a dot marks a call.", by=()
        )
    ],
    method="""
        Gene sets with {{ min_size }} to {{ max_size }} tested genes were tested at a false discovery rate of
        {{ alpha | percent }}, {% if method == "auto" %}by a score that allows for co-expression{% if any_measured %},
        as measured in the samples{% endif %}{% if any_assumed %}; for tables and studies without replicates, a
        correlation of at least {{ correlation }} between a set's genes was assumed{% endif %}{% elif
        method == "ecea" %}by enrichment analysis of the Equivalent Change Index {{ cite("thompson") }}{% else
        %}for over-representation among the calls{% endif %}.""",
)
