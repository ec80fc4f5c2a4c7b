"""What the report says of `tl.screen`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._runner.chapter import Chapter, Finding, Overview, Plot, ResultTable, Stored
from ..._runner.words import count, genes_that, joined, sentences, span
from ..._store.studies import read_set
from ..de import report as of_de
from ..de.samples import studies as get_studies
from . import charts, get

# Studies are stored without a level, so the report takes the usual one.
_ALPHA = 0.05
_MAX_ESTIMATES = 1_000_000


def _params(adata: AnnData, key: str) -> Mapping[str, Any]:
    screens = get.screens_of(adata, key)
    first = next(iter(screens))
    arguments, extras = first.arguments, [study.extras for studies in screens.values() for study in studies]
    has_guides = any(len(screen.guides) for screen in screens)
    return {
        "studies": list(dict.fromkeys(study.name for studies in screens.values() for study in studies)),
        "alpha": _ALPHA,
        "calls": [("tl.screen", arguments, ())],
        "adjusted_for": [name for name in (arguments["block"], arguments["donor"], *arguments["covariates"]) if name],
        "control": arguments["control"],
        "among_controls": first.among_controls,
        "has_guides": has_guides,
        "n_perturbations": len({study.contrast.case for studies in screens.values() for study in studies}),
        "n_cells": span(its["n_cells"] for its in extras),
        "median_cells": np.median([its["n_cells"] for its in extras]),
        "n_guides": span(its["n_guides"] for its in extras) if has_guides else "",
        "n_controls": span(screen.n_controls for screen in screens),
        "n_parts": len(screens),
        "split_by": arguments["study"] or arguments["groupby"],
    }


def _rows(adata: AnnData, key: str, chosen: Callable[[Mapping[str, np.ndarray]], np.ndarray]) -> pd.DataFrame:
    """Return some rows of `get.de`. All rows of a screen would fit neither a page nor a workbook."""
    stored = read_set(adata, key)
    catalogue, statistics = stored.catalogue, stored.statistics
    studies, genes = np.nonzero(chosen(statistics).T)
    order = np.lexsort([-np.abs(statistics["stat"][genes, studies]), statistics["pval"][genes, studies], studies])
    studies, genes = studies[order], genes[order]
    labels = ["group", "study"] if catalogue["grouped"].any() else ["study"]
    table = catalogue[labels].iloc[studies].reset_index(drop=True).assign(gene=adata.var_names[genes])
    return table.assign(
        **{name: statistics[name][genes, studies] for name in ("log_fc", "se", "stat", "pval", "padj", "mean_expr")}
    )


def _hits(adata: AnnData, *, key: str) -> pd.DataFrame:
    return _rows(adata, key, lambda statistics: statistics["padj"] < _ALPHA)


def _leading(adata: AnnData, *, key: str) -> pd.DataFrame:
    """Return the calls, and as many of each perturbation's other genes as a page can hold."""

    def chosen(statistics: Mapping[str, np.ndarray]) -> np.ndarray:
        pval = statistics["pval"]
        last = min(_MAX_ESTIMATES // pval.shape[1], len(pval) - 1)
        limits = [np.partition(column, last)[last] for column in pval.T]
        return (statistics["padj"] < _ALPHA) | (pval <= np.nan_to_num(limits, nan=1))

    return _rows(adata, key, chosen).drop(columns=["stat", "mean_expr"])


def _guides(stored: Stored) -> pd.DataFrame:
    if not stored.params["has_guides"]:
        return pd.DataFrame(columns=["study", "guide"])
    return get.guides(stored.adata, key=stored.key).sort_values("pval", kind="stable", ignore_index=True)


def _changes(stored: Stored, called: pd.DataFrame) -> Finding:
    if called.empty:
        return Finding("No gene is shown to change.")
    ways = f"Up: {(called['log_fc'] > 0).sum():,}; down: {(called['log_fc'] < 0).sum():,}."
    return Finding(genes_that(len(called), "change"), sentences(ways, stored.top(called)), len(called))


def _agreement(stored: Stored, guides: pd.DataFrame) -> Finding:
    if not stored.params["has_guides"]:
        return Finding("The guides were not checked.", "The analysis was not told each cell's guide.")
    checked, odd = guides[guides["pval"].notna()], guides[guides["odd"]]
    if checked.empty:
        return Finding("The guides cannot be checked.", "No target has two guides with enough cells.")
    n_checked, n_odd = checked["guide"].nunique(), odd["guide"].nunique()
    headline = f"None of {count(n_checked, 'guide')} is shown to disagree with the others of its target."
    if n_odd:
        verb = "disagrees with the others of its" if n_odd == 1 else "disagree with the others of their"
        headline = f"{n_odd:,} of {count(n_checked, 'guide')} {verb} target."
    of_controls = (checked.filter(["study", "group"]) == stored.params["control"]).any(axis=1)
    n_controls, n_odd_controls = (
        checked["guide"][its].nunique() for its in (of_controls, of_controls & checked["odd"])
    )
    left_out, kept = (odd["guide"][odd["left_out"] == gone].unique() for gone in (True, False))
    n_unchecked = guides["guide"].nunique() - n_checked
    detail = sentences(
        f"Left out: {joined(left_out)}." if len(left_out) else "",
        f"Kept, as there is no majority: {joined(kept)}." if len(kept) else "",
        f"Control guides that disagree: {n_odd_controls:,} of {n_controls:,}." if n_controls else "",
        f"Not checked, for too few cells or no second guide: {n_unchecked:,}." if n_unchecked else "",
    )
    return Finding(headline, detail, n_odd)


def _cautions(stored: Stored) -> list[str]:
    guides = _guides(stored)
    if guides.empty or not len(kept := guides["guide"][guides["odd"] & ~guides["left_out"]].unique()):
        return []
    return [
        f"Of the guides that disagree with the others of their target, {count(len(kept), 'guide')} had to stay, as "
        f"there is no majority: {joined(kept)}. Their targets' changes may be those of one guide."
    ]


_GUIDES = Chapter(
    title="Check of the guides",
    tables=[ResultTable("Guides", _guides, "guides", first=["guide", "odd", "agreement"])],
    by=(),
    find=_agreement,
    caveat="""
        {% if has_guides %}A guide disagrees if it changes some gene otherwise than the other guides of its target do,
        at a false discovery rate of 1%. A guide that is only somewhat weaker does not.{% else %}A perturbation's
        changes may therefore be those of one guide.{% endif %}""",
    plots=[
        Plot(
            charts.calibration,
            """The p-values of the genes, against those that chance alone would give.{% if has_guides and control %}
            Each grey line is a control guide, tested like a perturbation: it should not rise far above the diagonal.{%
            endif %}""",
            by=(),
        ),
    ],
    method=[],
)

SCREEN = Chapter(
    title="Each perturbation by itself",
    params=_params,
    overview=Overview("Perturbations", of_de.SAMPLE_PLOT, ["n_samples", "shift", "kind"], of_de.meaning_of_change),
    opens_with=["impact", "similarity"],
    check=_GUIDES,
    tables=[ResultTable("Changed genes", _hits, first=["log_fc", "padj", "pval"])],
    by=of_de.BY_STUDY,
    parts=lambda stored: get_studies(stored.adata, key=stored.key),
    find=_changes,
    cautions=_cautions,
    caveat="""
        These are the genes with an adjusted p-value below {{ alpha }}. Their number grows with a perturbation's cells,
        so it does not say which perturbation is the stronger. Cells are the replicates: the findings hold for the cell
        lines or donors that were screened.""",
    plots=of_de.DE.plots,
    gene_view=of_de.DE.gene_view,
    estimates=ResultTable("All estimates", _leading, "estimates", first=["log_fc", "padj", "pval"]),
    method=[
        """The screen tested {{ n_perturbations | number }} perturbation{{ "s" if n_perturbations != 1 }}{% if n_parts >
        1 %}, separately in {{ n_parts }} levels of {{ split_by }}{% endif %}, with {{ n_cells }} cells each (median
        {{ median_cells | number }}){% if n_guides %} and {{ n_guides }} guides each{% endif %}, {% if among_controls
        %}among {{ n_controls }} cells{% else %}against {{ n_controls }} {{ control }} cells{% endif %}.""",
        """Each gene's counts were summed over the cells of a perturbation, and compared with what {% if among_controls
        %}all other cells{% else %}the {{ control }} cells{% endif %} predict for cells of the same depth{% if
        adjusted_for %} and {{ adjusted_for | joined(20) }}{% endif %}. The sums were taken as negative binomial, and
        tested by a saddlepoint approximation {{ cite("skovgaard") }}. P-values were adjusted within each perturbation
        {{ cite("bh") }}.""",
        """{% if has_guides %}Each guide was tested against the other guides of its target, and left out if it differed
        from a majority of at least two.{% endif %}""",
    ],
)
