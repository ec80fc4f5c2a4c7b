"""What the report's page draws of dose series."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._plots.palette import FAINT, SERIES_COLORS, label_palette
from ..._runner.chapter import GeneView, Part, Stored
from ..._runner.charts import Axis, Colors, Rows, SampleChart, Scatter
from .fitting import load_series
from .stats.series import adjusted_values
from .views import DoseView, dose_views

_N_SETS, _N_CURVES, _N_STEPS = 12, 3, 40
# By the words of the legend.
_STATUS_COLORS = {"fitted": SERIES_COLORS[0], "extrapolated": SERIES_COLORS[2]}
_STATUS_COLORS |= dict.fromkeys(["open interval", "imprecise"], FAINT)


def _views(adata: AnnData, *, key: str) -> list[DoseView]:
    return dose_views(adata, key, None, None)


def accumulation(stored: Stored, part: Part) -> Scatter:
    """Count the genes whose well-determined dose has been reached, with a step that names each."""
    view = stored.read(_views)[0]
    column, measure = ("ec50", "EC50") if view.bmr is None else ("bmd", "benchmark dose")
    genes = part.rows[part.rows["status"].isin(["fitted", "below_range"])].sort_values(column)
    if genes.empty:
        raise ValueError(f"No gene has a well-determined {measure}.")
    within = genes["study"] if part.rows["study"].nunique() > 1 else pd.Series("within the doses", genes.index)
    palette = label_palette(within, None, {})
    shade = within.where(genes["status"] == "fitted", "extrapolated below the lowest dose")
    genes = genes.assign(n=genes.groupby("study").cumcount() + 1, shade=shade)
    genes["status"] = np.where(genes["status"] == "fitted", "fitted", "extrapolated")
    return Scatter(
        Axis(column, view.unit, "log"),
        Axis("n", f"Genes past their {measure}"),
        "gene",
        genes,
        Colors("shade", palette | {"extrapolated below the lowest dose": FAINT}, counted=True),
        shown=["study", "status"],
        from_zero=True,
    )


def sensitive_sets(stored: Stored, part: Part) -> Rows:
    """Show the most sensitive gene sets with their limits."""
    if part.rows.empty:
        raise ValueError("No gene set is active.")
    axis = Axis("bmd", "Median benchmark dose, with its limits", "log")
    return Rows(axis, "set", part.rows.head(_N_SETS), "bmdl", "bmdu", shown=["n_genes"])


def _estimates(stored: Stored) -> Rows:
    view, colors = stored.read(_views)[0], Colors("status", _STATUS_COLORS)
    if view.bmr is None:
        return Rows(Axis("log_ec50", f"EC50 ({view.unit})", "ln"), "study", colors=colors, shown=["status", "padj"])
    axis = Axis("bmd", f"Benchmark dose ({view.unit})", "log")
    return Rows(axis, "study", low="bmdl", high="bmdu", colors=colors, shown=["status", "model", "padj"])


def _curves(stored: Stored) -> Iterator[SampleChart]:
    groups: dict[str, list[DoseView]] = {}
    for view in stored.read(_views):
        if view.study.has_samples:
            groups.setdefault(view.study.group or "", []).append(view)
    for group, views in groups.items():
        samples, lines = [], []
        for view in views:
            series, names = load_series(view.study, np.arange(1))
            samples.append(pd.DataFrame({"series": view.study.name, "sample": names, "dose": series.design.dose}))
            doses = np.append([0] * bool((series.design.dose == 0).any()), np.geomspace(*view.tested, _N_STEPS))
            lines.append(pd.DataFrame({"series": view.study.name, "dose": doses}))
        tested = np.unique(pd.concat(samples)["dose"])
        # A log axis has no 0, so the control gets a place of its own on the left.
        lowest = tested[tested > 0][0]
        zero = lowest / (tested[-1] / lowest) ** 0.2
        points, curves = (
            pd.concat(its).assign(x=lambda rows, zero=zero: rows["dose"].replace(0, zero)) for its in (samples, lines)
        )
        chart = Scatter(
            Axis("x", views[0].unit, "log", [(float(dose or zero), f"{float(f'{dose:.3g}'):g}") for dose in tested]),
            Axis("value", "log2 expression"),
            "sample",
            points,
            Colors("series", label_palette(points["series"], None, {})),
            shown=["dose"],
            lines=curves,
            series="series",
        )
        yield SampleChart(group, chart, partial(_values, views, lines), marks_estimates=True)


def strongest_curves(stored: Stored, part: Part) -> dict[str, Scatter]:
    """Draw the well-determined genes that rank first in any series."""
    genes = part.rows[part.rows["status"] == "fitted"].sort_values("pval")["gene"].unique()[:_N_CURVES]
    drawn = next((one for one in _curves(stored) if one.label == part.where.get("group", "")), None)
    if drawn is None or not len(genes):
        raise ValueError("No gene has a well-determined curve, with samples to show.")
    chart = drawn.chart
    assert isinstance(chart, Scatter)
    assert chart.rows is not None
    assert chart.lines is not None
    values = np.split(drawn.values(stored.adata.var_names.get_indexer(genes)), [len(chart.rows)], axis=1)
    return {
        name: replace(chart, rows=chart.rows.assign(value=samples), lines=chart.lines.assign(value=curve))
        for name, samples, curve in zip(stored.symbols.loc[genes], *values, strict=True)
    }


def _values(views: Sequence[DoseView], lines: Sequence[pd.DataFrame], genes: np.ndarray) -> np.ndarray:
    samples = [adjusted_values(load_series(view.study, genes)[0]) for view in views]
    curves = [view.curves(genes, line["dose"].to_numpy()) for view, line in zip(views, lines, strict=True)]
    return np.hstack([*samples, *curves])


GENE_VIEW = GeneView(
    _estimates,
    "Each dose has its limits. Only the status “fitted” vouches for it.",
    _curves,
    """Each point is a sample, without the effects of blocks and covariates. The curve is the gene's own, and a dashed
    line marks its estimate if that lies within the tested doses.""",
)
