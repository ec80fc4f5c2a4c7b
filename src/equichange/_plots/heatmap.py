"""The heatmap of genes against studies or groups, and what other matrices take from it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from scipy.cluster import hierarchy

from .._checks.arguments import check_between
from .._public import public
from .canvas import UP_DOWN, Drawn, facets, finish, panels, rows_height, shortened
from .estimates import Estimates, estimates, most_called
from .genes import chosen_genes, gene_labels, most_often_called, top_genes
from .ordering import cluster_order, without_gaps
from .palette import FAINT, INK, NOT_TESTED, color_limit


@public
def heatmap(
    adata: AnnData,
    genes: Sequence[str] | None = None,
    *,
    n_genes: int = 25,
    studies: Sequence[str] | None = None,
    across: Literal["studies", "groups"] | None = None,
    group: str | None = None,
    cluster: bool | None = None,
    alpha: float | None = None,
    gene_symbols: str | None = None,
    key: str | None = None,
    de_key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot the effects of the top genes in every study or cell type. A cross marks a gene that was not tested.

    If a few effects dwarf the other called ones, the colours end before them, and the colour bar has pointed ends.

    Parameters
    ----------
    adata
        With studies, and perhaps a result of :func:`equichange.tl.sharing`, whose posterior effects are then shown,
        :func:`equichange.tl.replicability` or :func:`equichange.tl.meta`.
    genes, n_genes
        The genes to show. Default: the `n_genes` first of that result, for `tl.sharing` from each pattern in turn; or
        else those whose largest p-value is smallest.
    studies
        The studies to show. Default: those of that result, or else all. Of more than 100, the 40 with most calls are
        shown, and without a result the genes that most of those call.
    across
        `"groups"` shows the cell types of a study. Default: as in that result, or if there is only one study.
    cluster
        Whether to order genes and studies by their likeness, with trees. Default: with three studies or more, unless
        `genes` or `studies` gives their order.
    alpha
        A dot marks `padj`, or `lfsr`, below this in that study. Default: that of `tl.sharing`, or 0.05.
    key, de_key
        Where that result and the studies are stored. Default: the first of those three results that there is, and the
        studies that it was made from. `key="de"` shows the studies alone.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ax = ec.pl.heatmap(adata, cluster=True, show=False)
    """
    across = across or (None if group is None or key else "studies")
    found = estimates(adata, "heatmap", key=key, de_key=de_key, studies=studies, across=across)
    alpha = found.view.alpha if alpha is None else alpha
    check_between("alpha", alpha, 0, 1)
    parts, shown, notes = facets(found.table, group=group), [], []
    for title, whole in parts.items():
        part, note = most_called(whole, "study", whole["padj"] < alpha) if studies is None else (whole, "")
        notes.append(note)
        # No gene changes in all of so many studies, so its largest p-value says nothing.
        by_calls = note and found.view.genes is None
        ranked = most_often_called(part, alpha) if by_calls else telling_genes(found, title, part)
        rows = chosen_genes(adata, ranked, genes, n_genes, at_least=1, gene_symbols=gene_symbols)
        wide = part[part["gene"].isin(rows)].pivot(index="gene", columns="study")
        shown.append([wide[column].loc[rows, part["study"].unique()].astype(float) for column in ("log_fc", "padj")])
    n_rows, n_columns = np.max([log_fc.shape for log_fc, _ in shown], axis=0)
    axes = panels(parts, ax, (3 + min(0.4 * n_columns, 3 + 0.17 * n_columns), max(rows_height(n_rows) + 0.3, 3.5)))
    effects, padjs = np.hstack([[table.to_numpy().ravel() for table in panel] for panel in shown])
    reach = color_limit(effects, padjs < alpha)

    for panel, (log_fc, padj), note in zip(axes, shown, notes, strict=True):
        panel.set_xlabel(note)
        by_default = cluster is None and log_fc.shape[1] > 2
        values = without_gaps(log_fc.to_numpy())
        row_order, row_tree = cluster_order(values, cluster or (by_default and genes is None))
        column_order, column_tree = cluster_order(values.T, cluster or (by_default and studies is None))
        log_fc, padj = log_fc.iloc[row_order, column_order], padj.iloc[row_order, column_order]
        colors = UP_DOWN.with_extremes(bad=NOT_TESTED)
        image = panel.imshow(log_fc.to_numpy(), cmap=colors, vmin=-reach, vmax=reach, aspect="auto")
        row, column = np.nonzero(log_fc.isna().to_numpy())
        panel.scatter(column, row, s=12, marker="x", color=FAINT, linewidths=0.6)
        row, column = np.nonzero(padj.to_numpy() < alpha)
        panel.scatter(column, row, s=12, color=INK, edgecolors="white", linewidths=0.5)
        label_cells(panel, pd.Index(gene_labels(adata, log_fc.index, gene_symbols)), log_fc.columns)
        if row_tree is not None:
            _draw_tree(row_tree, panel.inset_axes((1, 0, min(1.2 / log_fc.shape[1], 0.25), 1)), "right")
        if column_tree is not None:
            _draw_tree(column_tree, panel.inset_axes((0, 1, 1, min(1.5 / len(log_fc), 0.2))), "top")
        label = f"{found.view.quantity}\n(• {found.view.error_rate} < {alpha:g})"
        extend = "both" if (log_fc.abs() > reach).any(axis=None) else "neither"
        panel.figure.colorbar(image, ax=panel, label=label, shrink=min(14 / len(log_fc), 0.9), extend=extend)
    return finish(axes, show, "heatmap")


def telling_genes(found: Estimates, title: str, part: pd.DataFrame) -> pd.DataFrame:
    """Return the genes of one panel, the most telling first."""
    return top_genes(part) if found.view.genes is None else facets(found.view.genes, group=None)[title]


def _draw_tree(tree: np.ndarray, ax: Axes, side: Literal["top", "right"]) -> None:
    branches = hierarchy.dendrogram(tree, no_plot=True)
    along, heights = (np.array(branches["icoord"]).T - 5) / 10, np.array(branches["dcoord"]).T
    span, height = (-0.5, len(tree) + 0.5), (0, 1.05 * heights.max() or 1)
    if side == "top":
        ax.plot(along, heights, color=INK, linewidth=0.7)
        ax.set(xlim=span, ylim=height)
    else:
        ax.plot(heights, along, color=INK, linewidth=0.7)
        ax.set(xlim=height, ylim=span[::-1])
    ax.set_axis_off()


def label_cells(ax: Axes, rows: pd.Index, columns: pd.Index, n_rows: int | None = None) -> None:
    """Name the rows and columns of a matrix."""
    names = [shortened(label, 30) for label in columns]
    rotation, align = (45, "top") if len(names) < 20 else (90, "center")
    ax.set_xticks(range(len(columns)), names, rotation=rotation, ha="right", va=align, rotation_mode="anchor")
    ax.set_yticks(range(len(rows)), [shortened(label, 30) for label in rows])
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=((n_rows or len(rows) or 1) - 0.5, -0.5))
    ax.tick_params(labelsize="small")
    ax.grid(False)
