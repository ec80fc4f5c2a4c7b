"""The forest plot."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from scipy import special

from .._public import public
from .._runner.view import View
from .canvas import Drawn, facets, finish, literal, panels, rows_height, shortened
from .estimates import estimates
from .genes import chosen_genes, gene_labels, top_genes
from .palette import CALL_COLORS, FAINT, INK

_MAX_ROWS = 300
# The room between columns of text, in multiples of the font size.
_GAP = 1.3
_POOLED = CALL_COLORS["equivalent"]


@public
def forest(
    adata: AnnData,
    gene: Sequence[str] | str | None = None,
    *,
    n_genes: int = 3,
    studies: Sequence[str] | None = None,
    across: Literal["studies", "groups"] | None = None,
    group: str | None = None,
    gene_symbols: str | None = None,
    key: str | None = None,
    de_key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot some genes' effects with their intervals in every study, beside its cases and controls and its weight.

    A diamond shows the random-effects estimate of :func:`equichange.tl.meta` or :func:`equichange.tl.replicability`,
    if one has run on these studies. The p-value below it goes with its interval. Where `tl.meta` has refined that
    p-value by the heterogeneity of all genes, a second line has the `pval` and `padj` of :func:`equichange.get.meta`.

    Parameters
    ----------
    adata
        With studies.
    gene, n_genes
        One gene or several. Default: the `n_genes` most significant.
    studies
        The studies to show. Default: those of that result, or else all.
    across
        `"groups"` shows the cell types of a study. Default: as in that result, or if there is only one study.
    key, de_key
        Where that result and the studies are stored. Default: `"meta"`, or else `"replicability"`; and the studies
        that it was made from.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.meta(adata)
    >>> ax = ec.pl.forest(adata, ["IFI44L", "GBP1"], show=False)
    """
    across = across or (None if group is None or key else "studies")
    found = estimates(adata, "forest", key=key, de_key=de_key, studies=studies, across=across)
    table = found.table.merge(found.sizes, "left")
    view = found.view
    parts, results = facets(table, group=group), {} if view.genes is None else facets(view.genes, group=None)

    shown = []
    for title, part in parts.items():
        result = results.get(title)
        ranked = top_genes(part) if result is None else result
        genes = chosen_genes(adata, ranked, gene, n_genes, at_least=1, gene_symbols=gene_symbols)
        pooled = result.set_index("gene") if found.is_whole and result is not None else None
        rows = []
        for name, label in zip(genes, gene_labels(adata, genes, gene_symbols), strict=True):
            rows += [{"label": literal(label), "role": "gene"}] if len(genes) > 1 else []
            rows += _gene_rows(part[part["gene"] == name], None if pooled is None else pooled.loc[name], view)
        shown.append((pd.DataFrame(rows), f"{literal(label)}: " if len(genes) == 1 else ""))
    if (n_rows := max(len(rows) for rows, _ in shown)) > _MAX_ROWS:
        raise ValueError(
            f"This plot has {n_rows} rows, but at most {_MAX_ROWS} fit. Name fewer with `studies` or `gene`, or use "
            "`pl.heatmap`, which shows many."
        )

    axes = panels(parts, ax, (7.5, rows_height(n_rows)))
    for panel, (rows, name) in zip(axes, shown, strict=True):
        _draw(rows, panel, f"{100 * (1 - view.interval_alpha):g}%").set_xlabel(name + view.quantity)
    return finish(axes, show, "forest")


def _gene_rows(studies: pd.DataFrame, pooled: pd.Series | None, view: View) -> list[dict[str, Any]]:
    """Return a row per study, and the rows of the pooled estimate."""
    x = studies["log_fc"]
    half = -special.stdtrit(studies["df"].fillna(np.inf).clip(upper=1e9), view.interval_alpha / 2) * studies["se"]
    labels = [shortened(name, 30) for name in studies["study"]]
    rows = studies[["n"]].assign(label=labels, x=x, low=x - half, high=x + half, role="study")
    if pooled is None or view.diamond is None or not np.isfinite(pooled["tau2"]) or studies["se"].count() < 2:
        return rows.to_dict("records")

    weights = 1 / (studies["se"] ** 2 + pooled["tau2"])
    rows["share"] = weights / weights.sum()
    diamond = view.diamond(pooled, rows["share"].dropna().to_numpy())
    notes = [f"I² = {pooled['i2']:.0f}%"]
    if np.isfinite(pooled["pval"]):
        stored, alone = f"{diamond.test} = {pooled['pval']:.2g}, padj = {pooled['padj']:.2g}", diamond.interval_pval
        if alone is None or np.isclose(alone, pooled["pval"], rtol=0.01, atol=0):
            notes[0] += f", {stored}"
        else:
            notes = [f"{notes[0]}, this gene alone: p = {alone:.2g}", f"using all genes: {stored}"]
    row = {"label": "Random effects", "role": "pooled", "x": diamond.centre, "low": diamond.low, "high": diamond.high}
    return [*rows.to_dict("records"), row, *({"note": note} for note in notes)]


def _draw(rows: pd.DataFrame, ax: Axes, level: str) -> Axes:
    rows = rows.reindex(columns=["label", "role", "x", "low", "high", "share", "n", "note"])
    studies, named = rows[rows["role"] == "study"], rows.dropna(subset="label")
    ax.axvline(0, color=FAINT, linewidth=0.6)
    ax.hlines(studies.index, studies["low"], studies["high"], colors=INK, linewidth=1)
    ax.scatter(studies["x"], studies.index, (12 + 110 * studies["share"]).fillna(20), INK, marker="s", zorder=3)
    for row in rows[rows["role"] == "pooled"].itertuples():
        ax.fill([row.low, row.x, row.high, row.x], row.Index + np.array([0, 0.33, 0, -0.33]), color=_POOLED, lw=0)
    ax.set_yticks(named.index, named["label"], fontsize="small")
    for text, role in zip(ax.get_yticklabels(), named["role"], strict=True):
        text.set(fontweight="bold" if role == "gene" else "normal", color=_POOLED if role == "pooled" else "black")
    ax.set_ylim(len(rows) - 0.4, -1.6)
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.grid(False)

    _write_columns(rows, ax, level)
    return ax


def _write_columns(rows: pd.DataFrame, ax: Axes, level: str) -> None:
    """Write the numbers to the right of the panel, each column as wide as its longest entry."""
    studies, shares = rows[rows["role"] == "study"], rows["share"].dropna()
    estimated = rows[rows["role"].isin(["study", "pooled"])]
    columns = {
        "n": studies["n"].to_dict(),
        "Weight": shares.map("{:.0%}".format).to_dict(),
        f"Estimate [{level} CI]": {row.Index: _estimate(row.x, row.low, row.high) for row in estimated.itertuples()},
    }
    size, end = ax.get_yticklabels()[0].get_fontproperties().get_size_in_points(), 0.0

    def write(text: str, row: int, **style: Any) -> None:
        style |= {"ha": "right", "va": "center", "size": size, "annotation_clip": False}
        ax.annotate(text, (1, row), (end, 0), ax.get_yaxis_transform(), "offset points", **style)

    def width(text: str, weight: str = "normal") -> float:
        font = FontProperties(size=size, weight=weight)
        # At a low resolution, letters are rounded up to whole pixels.
        return 1.12 * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]

    for heading, entries in columns.items():
        if entries:
            end += _GAP * size + max(width(heading, "bold"), *map(width, entries.values()))
            write(heading, -1, fontweight="bold")
            for row, text in entries.items():
                write(text, row, color="black" if row in studies.index else _POOLED)
    for row, note in rows["note"].dropna().items():
        write(note, row, color=_POOLED)


def _estimate(x: float, low: float, high: float) -> str:
    if np.isnan(x):
        return "not tested"
    # Slopes per unit can be tiny.
    form = ".2f" if not abs(high - low) < 0.05 else ".2g"
    interval = f" [{low:{form}}, {high:{form}}]" if np.isfinite(low) else ""
    return f"{x:{form}}{interval}".replace("-", "−")
