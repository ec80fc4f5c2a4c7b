"""What the plots with a point per gene share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .canvas import RASTERIZE_FROM, panels, wrapped
from .genes import chosen_genes, gene_labels, rows_of
from .palette import CALL_COLORS, FAINT
from .point_labels import label_points


def plot_fold_changes(
    adata: AnnData,
    parts: Mapping[str, pd.DataFrame],
    params: Mapping[str, Any],
    genes: Sequence[str] | None,
    n_genes: int,
    gene_symbols: str | None,
    ax: Axes | None,
) -> list[Axes]:
    tables = [part.assign(x=part["log_fc_a"], y=part["log_fc_b"]) for part in parts.values()]
    labelled = [labelled_genes(adata, table, genes, n_genes, gene_symbols) for table in tables]
    axes = panels(parts, ax)
    for panel, table in zip(axes, tables, strict=True):
        draw_fold_changes(table, panel, params["studies"], params.get("margin"), params.get("min_ratio"))
    label_points(axes, labelled)
    return axes


def draw_fold_changes(
    table: pd.DataFrame, ax: Axes, studies: Sequence[str], margin: float | None, min_ratio: float | None
) -> Axes:
    """Draw `y` against `x` on equal scales, with the diagonals, and around them the bands of a claim."""
    reach = 1.1 * np.nanmax(np.abs(table[["x", "y"]].to_numpy()), initial=0) or 1
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    gap = " " if max(map(len, studies)) <= 12 else "\n"
    xlabel, ylabel = (f"{wrapped(study)}:{gap}log$_2$ fold change" for study in studies)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    for slope, call in ((1, "equivalent"), (-1, "inverse")):
        x = np.array([-2 * reach, 0, 2 * reach])  # labels may widen the axes
        if margin or min_ratio:
            y = slope * x
            sides = (y - margin, y + margin) if margin else (y * min_ratio, y / min_ratio)
            ax.fill_between(x, *sides, color=CALL_COLORS[call], alpha=0.08, lw=0)
        ax.axline((0, 0), slope=slope, color=FAINT, linewidth=0.6, linestyle="--", zorder=0)
    ax.axhline(0, color=FAINT, linewidth=0.6, zorder=0)
    ax.axvline(0, color=FAINT, linewidth=0.6, zorder=0)
    return draw_calls(table, ax, {c: color for c, color in CALL_COLORS.items() if c in table["call"].cat.categories})


def draw_calls(table: pd.DataFrame, ax: Axes, colors: Mapping[str, str], title: str | None = None) -> Axes:
    """Draw `y` against `x`, coloured by `call`, with a legend above the points that counts the calls."""
    table = table.dropna(subset=["x", "y"])
    are_many = len(table) >= RASTERIZE_FROM
    for call, color in colors.items():
        points = table[table["call"] == call]
        size, label = (5, None) if call == "none" else (9, f"{call} ({len(points):,})")
        ax.scatter(points["x"], points["y"], size, color=color, linewidths=0, rasterized=are_many, label=label)
    style = {"fontsize": "small", "title_fontsize": "small", "handletextpad": 0.1, "columnspacing": 0.6}
    style |= {"frameon": False, "borderpad": 0.2, "borderaxespad": 0.1, "labelspacing": 0.2}
    legend = ax.legend(title=title, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, markerscale=2, **style)
    # The panel's own title moves above the legend.
    ax.set_title(ax.get_title(), pad=5 + legend.get_window_extent().height * 72 / ax.figure.dpi)
    return ax


def labelled_genes(
    adata: AnnData, table: pd.DataFrame, genes: Sequence[str] | None, n_genes: int, gene_symbols: str | None
) -> pd.DataFrame:
    chosen = chosen_genes(adata, table[table["call"] != "none"], genes, n_genes, gene_symbols=gene_symbols)
    return rows_of(table, chosen).assign(gene=gene_labels(adata, chosen, gene_symbols))
