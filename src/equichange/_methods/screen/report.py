"""What the report says of `tl.screen`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._runner.chapter import Chapter, Finding, Overview, Plot, ResultTable, Stored
from ..._runner.words import count, genes_that, joined, sentences
from ..._store.studies import read_set
from ..de import report as of_de
from ..de.samples import studies as get_studies
from . import get, plot

# Studies are stored without a level, so the report takes the usual one.
_ALPHA = 0.05


def _params(adata: AnnData, key: str) -> Mapping[str, Any]:
    screens = get.screens_of(adata, key)
    first = next(iter(screens))
    arguments = first.arguments
    return {
        "studies": list(dict.fromkeys(study.name for studies in screens.values() for study in studies)),
        "alpha": _ALPHA,
        "calls": [("tl.screen", arguments, ())],
        "adjusted_for": [name for name in (arguments["block"], arguments["donor"], *arguments["covariates"]) if name],
        "control": arguments["control"],
        "among_controls": first.among_controls,
        "has_guides": any(len(screen.guides) for screen in screens),
    }


def _hits(adata: AnnData, *, key: str) -> pd.DataFrame:
    """Return the called rows of `get.de`. All rows of a screen would fit neither a page nor a workbook."""
    stored = read_set(adata, key)
    catalogue, statistics = stored.catalogue, stored.statistics
    studies, genes = np.nonzero(statistics["padj"].T < _ALPHA)
    order = np.lexsort([-np.abs(statistics["stat"][genes, studies]), studies])
    studies, genes = studies[order], genes[order]
    labels = ["group", "study"] if catalogue["grouped"].any() else ["study"]
    table = catalogue[labels].iloc[studies].reset_index(drop=True).assign(gene=adata.var_names[genes])
    return table.assign(
        **{name: statistics[name][genes, studies] for name in ("log_fc", "se", "stat", "pval", "padj", "mean_expr")}
    )


def _guides(stored: Stored) -> pd.DataFrame:
    if not stored.params["has_guides"]:
        return pd.DataFrame(columns=["study", "guide"])
    return get.guides(stored.adata, key=stored.key).sort_values("pval", kind="stable")


def _changes(stored: Stored, called: pd.DataFrame) -> Finding:
    if called.empty:
        return Finding("No gene is shown to change.")
    ways = f"Up: {(called['log_fc'] > 0).sum():,}; down: {(called['log_fc'] < 0).sum():,}."
    return Finding(genes_that(len(called), "change"), sentences(ways, stored.top(called)), len(called))


def _cautions(stored: Stored) -> list[str]:
    guides = _guides(stored)
    if guides.empty or not len(kept := guides["guide"][guides["odd"] & ~guides["left_out"]].unique()):
        return []
    return [
        f"Of the guides that disagree with the others of their target, {count(len(kept), 'guide')} had to stay, as "
        f"there is no majority: {joined(kept)}. Their targets' changes may be those of one guide."
    ]


SCREEN = Chapter(
    title="Each perturbation by itself",
    params=_params,
    overview=Overview("Perturbations", of_de.SAMPLE_PLOT, ["n_samples", "shift", "kind"], of_de.meaning_of_change),
    tables=[
        ResultTable("Changed genes", _hits, first=["log_fc", "padj", "pval"]),
        ResultTable("Guides", _guides, "guides", first=["guide", "odd", "agreement"]),
    ],
    by=of_de.BY_STUDY,
    parts=lambda stored: get_studies(stored.adata, key=stored.key),
    find=_changes,
    cautions=_cautions,
    caveat="""
        These are the genes with an adjusted p-value below {{ alpha }}. Their number grows with a perturbation's cells,
        so it does not say which perturbation is the stronger. Cells are the replicates: the findings hold for the cell
        lines or donors that were screened.""",
    plots=[
        Plot(
            plot.calibration,
            """The p-values of the genes, against those that chance alone would give.{% if has_guides and control %}
            Each grey line is a control guide, tested like a perturbation: it should not rise far above the diagonal.{%
            endif %}""",
            by=(),
        ),
        *of_de.DE.plots,
    ],
    method=[
        """Each gene's counts were summed over the cells of a perturbation, and compared with what {% if among_controls
        %}all other cells{% else %}the {{ control }} cells{% endif %} predict for cells of the same depth{% if
        adjusted_for %} and {{ adjusted_for | joined(20) }}{% endif %}. The sums were taken as negative binomial, and
        tested by a saddlepoint approximation {{ cite("skovgaard") }}. P-values were adjusted within each perturbation
        {{ cite("bh") }}.""",
        """{% if has_guides %}Each guide was tested against the other guides of its target, and left out if it differed
        from a majority of at least two.{% endif %}""",
    ],
)
