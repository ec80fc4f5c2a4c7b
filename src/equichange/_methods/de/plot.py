"""Plots of each study's own tests."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from scipy.special import betaincinv

from ..._checks.arguments import check_between, check_choice, check_count
from ..._plots.canvas import RASTERIZE_FROM, Drawn, facets, finish, panels
from ..._plots.palette import CALL_COLORS, DIRECTION_COLORS, FAINT, INK
from ..._plots.point_labels import label_points
from ..._plots.scatter import draw_calls, labelled_genes
from ..._public import public
from . import get

_MAX_BINS = 1000


@public
def volcano(
    adata: AnnData,
    study: str | None = None,
    *,
    group: str | None = None,
    alpha: float = 0.05,
    genes: Sequence[str] | None = None,
    n_genes: int = 10,
    gene_symbols: str | None = None,
    key: str = "de",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot each gene's p-value against its fold change, in a panel per study.

    Parameters
    ----------
    adata
        With studies.
    study, group
        The study and the group to show. Default: all.
    alpha
        Genes with `padj` below this are coloured.
    genes, n_genes
        The genes to label. Default: the `n_genes` most significant of the coloured ones.
    key
        Where the studies are stored.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ax = ec.pl.volcano(adata, "symptomatic", show=False)
    """
    check_between("alpha", alpha, 0, 1)
    table = get.de(adata, key=key)
    direction = np.where(table["log_fc"] > 0, "up", "down")
    table = table.assign(
        x=table["log_fc"],
        y=-np.log10(table["pval"].clip(lower=np.finfo(float).tiny)),
        call=np.where(table["padj"] < alpha, direction, "none"),
    )
    parts = facets(table, study=study, group=group)
    if all(part["log_fc"].isna().all() for part in parts.values()):
        raise ValueError("A volcano plot needs `log_fc`, which the imported table lacks. Export the table with it.")
    labelled = [labelled_genes(adata, part, genes, n_genes, gene_symbols) for part in parts.values()]
    axes = panels(parts, ax)
    for panel, part in zip(axes, parts.values(), strict=True):
        panel.set(xlabel="log$_2$ fold change", ylabel="$-$log$_{10}$ p-value")
        panel.axvline(0, color=FAINT, linewidth=0.6, zorder=0)
        draw_calls(part, panel, DIRECTION_COLORS, f"FDR {alpha:g}")
    label_points(axes, labelled)
    return finish(axes, show, "volcano")


@public
def pvalues(
    adata: AnnData,
    study: str | None = None,
    *,
    group: str | None = None,
    kind: str | None = None,
    bins: int = 20,
    key: str = "de",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot the histogram and the QQ plot of each study's p-values.

    Unchanged genes give a flat histogram and follow the diagonal; changed ones add a peak at 0. Any other shape
    suggests that the model does not fit.

    Parameters
    ----------
    adata
        With any DE result.
    study, group
        The study and the group to show. Default: all.
    kind
        `"histogram"` or `"qq"`. Default: both side by side, or the histogram if `ax` is given.
    bins
        The number of bars.
    key
        Where the result is stored, such as `"rbm"` or `"sam"`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_two_groups()
    >>> ec.tl.de(adata, "group", case="case", control="control")
    >>> histogram, qq = ec.pl.pvalues(adata, show=False)
    """
    check_choice("kind", kind, (None, "histogram", "qq"))
    check_count("bins", bins, 1, _MAX_BINS)
    parts = facets(get.de(adata, key=key), study=study, group=group)
    if all(part["pval"].isna().all() for part in parts.values()):
        raise ValueError("There are no p-values to plot. If this is an imported table, export it with them.")
    kinds = [kind] if kind else ["histogram", "qq"] if ax is None else ["histogram"]
    wanted = [(title, panel_kind) for title in parts for panel_kind in kinds]
    axes = panels([title for title, _ in wanted], ax)
    for panel, (title, panel_kind) in zip(axes, wanted, strict=True):
        pval = parts[title]["pval"].dropna().to_numpy()
        if panel_kind == "qq":
            draw_qq(pval, panel)
        else:
            draw_histogram(pval, panel, bins)
    return finish(axes, show, "pvalues")


def draw_histogram(pval: np.ndarray, ax: Axes, bins: int) -> Axes:
    """Draw the bars, and the height that they would have if no gene changed."""
    # A p-value on an edge, as permutations give them, belongs to the bar on its left: 0.05 is significant.
    ax.hist(pval * (1 - 1e-9), bins, range=(0, 1), color=CALL_COLORS["none"], edgecolor="white", linewidth=0.5)
    ax.axhline(len(pval) / bins, color=INK, linewidth=0.8, linestyle="--", label="no change")
    ax.set(xlim=(0, 1), xlabel="p-value", ylabel="genes")
    ax.legend(loc="best", fontsize="small", frameon=False)
    return ax


def draw_qq(pval: np.ndarray, ax: Axes) -> Axes:
    """Draw the sorted p-values against uniform ones, with the pointwise 95% band of independent genes."""
    n = len(pval)
    ax.set(xlabel="expected $-$log$_{10}$ p-value", ylabel="observed $-$log$_{10}$ p-value")
    if not n:
        return ax
    ranks = np.geomspace(1, n, 200)
    low, high = (-np.log10(betaincinv(ranks, n + 1 - ranks, level)) for level in (0.975, 0.025))
    ax.fill_between(-np.log10(ranks / (n + 1)), low, high, color=FAINT, alpha=0.25, linewidth=0)
    ax.axline((0, 0), slope=1, color=FAINT, linewidth=0.6, zorder=0)
    observed = -np.log10(np.maximum(np.sort(pval), np.finfo(float).tiny))
    expected = -np.log10(np.arange(1, n + 1) / (n + 1))
    ax.scatter(expected, observed, s=6, color=INK, linewidths=0, rasterized=n >= RASTERIZE_FROM)
    return ax
