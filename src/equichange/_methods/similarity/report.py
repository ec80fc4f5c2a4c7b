"""What the report says of `get.similarity`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from ..._runner.getters import most_significant_first
from ..._store.selection import select_studies, usual_across
from . import charts, get

# Of more, the pairs are too many to read, so those with most significant genes are compared.
_MAX_SIMILAR, _ALPHA = 200, 0.05
_N_NAMED, _WEAK = 6, 0.4


def _similarity_params(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Compare the studies under a key, or the groups of a single one."""
    across, n_changed = usual_across(adata, key), Counter[str]()
    for study in select_studies(adata, None, key, across):
        n_changed[study.name] += int(np.sum(study.table["padj"] < _ALPHA))
    strongest = dict(n_changed.most_common(_MAX_SIMILAR))
    names = [name for name in n_changed if name in strongest]
    return {"studies": names, "n_studies": len(n_changed), "across": across, "alpha": _ALPHA}


def _pairs(stored: Stored) -> pd.DataFrame:
    pairs = get.similarity(stored.adata, stored.params["studies"], across=stored.params["across"], key=stored.key)
    return most_significant_first(pairs, "correlation")


def _similarity(stored: Stored, rows: pd.DataFrame) -> Finding:
    def decimal(value: float) -> str:
        return f"{value:.2f}".replace("-", "−")

    def correlation(pair: pd.Series) -> str:
        return f"{decimal(pair['correlation'])} (95% interval {decimal(pair['ci_low'])} to {decimal(pair['ci_high'])})"

    n, called = rows["call"].value_counts(), rows[rows["call"] != "none"].dropna(subset="correlation")
    if len(rows) == 1:
        ways = {"equivalent": "are alike", "inverse": "are opposite", "none": "show no clear relation"}
        known = rows.dropna(subset="correlation")
        if (known["correlation"].abs() < _WEAK).any():
            ways |= {"equivalent": "are only weakly alike", "inverse": "are only weakly opposite"}
        detail = f"Correlation: {correlation(known.iloc[0])}." if len(known) else ""
        return Finding(f"Over all genes, the changes {ways[rows['call'].iloc[0]]}.", detail, len(called))
    details = []
    for call, lead, end in (
        ("equivalent", "Most surely alike", "ci_low"),
        ("inverse", "Most surely opposite", "ci_high"),
    ):
        if len(pairs := called[called["call"] == call].sort_values(end, ascending=call == "inverse")):
            (_, first), *others = pairs.head(_N_NAMED).iterrows()
            named = [f"{first['study_a']} and {first['study_b']}, with a correlation of {correlation(first)}"]
            named += [f"{pair['study_a']} and {pair['study_b']} ({decimal(pair['correlation'])})" for _, pair in others]
            details.append(f"{lead}: {'; '.join(named)}.")
    headline = f"Pairs that change alike: {n['equivalent']:,} of {len(rows):,}. In opposite ways: {n['inverse']:,}."
    return Finding(headline, "\n".join(details), len(rows) - n["none"])


SIMILARITY = Chapter(
    title="Overall likeness",
    params=_similarity_params,
    tables=[ResultTable("Pairs", _pairs, "similarity", first=["study_a", "study_b", "call", "correlation", "padj"])],
    find=_similarity,
    caveat="""
        This is the correlation of the true changes over all genes, corrected for noise and for shared samples: 1 is
        alike, and −1 opposite. It is missing for a study that shows no change. The false discovery rate is
        {{ alpha | percent }}.{% if n_studies > studies | length %} Of {{ n_studies | number }} {{ across }}, these are
        the {{ studies | length }} with most significant genes.{% endif %}""",
    plots=[
        Plot(
            charts.likeness,
            "The correlation of each pair. In a matrix, a dot marks a significant one, and grey too little change "
            "to tell.",
        )
    ],
    method="""The correlation of the true effects of each two {{ across }} was estimated with a correction for noise
        and for shared samples.""",
)
