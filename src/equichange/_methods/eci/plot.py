"""Plots of the ECI."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from ..._checks.arguments import check_choice
from ..._plots.canvas import Drawn, facets, finish, panels, rows_height, wrapped
from ..._plots.genes import chosen_genes, gene_labels, rows_of
from ..._plots.palette import CALL_COLORS, FAINT
from ..._plots.scatter import plot_fold_changes
from ..._public import public
from ..._runner.getters import result_params
from . import get


@public
def eci(
    adata: AnnData,
    *,
    group: str | None = None,
    genes: Sequence[str] | None = None,
    n_genes: int = 10,
    gene_symbols: str | None = None,
    key: str = "eci",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot one study's fold changes against the other's, with the calls of :func:`equichange.tl.eci` in colour.

    Parameters
    ----------
    genes, n_genes
        The genes to label. Default: the `n_genes` most significant calls.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.eci(adata)
    >>> ax = ec.pl.eci(adata, show=False)
    """
    parts = facets(get.eci(adata, key=key), group=group)
    params = result_params(adata, key, "eci")
    return finish(plot_fold_changes(adata, parts, params, genes, n_genes, gene_symbols, ax), show, "eci")


@public
def eci_intervals(
    adata: AnnData,
    genes: Sequence[str] | None = None,
    *,
    n_genes: int = 20,
    statistic: Literal["eci", "ratio"] = "eci",
    group: str | None = None,
    gene_symbols: str | None = None,
    key: str = "eci",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot the ECI of some genes with its confidence interval.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.eci`.
    genes, n_genes
        The genes to show. Default: the `n_genes` most significant.
    statistic
        The index, or the plain ratio of the fold changes.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.eci(adata)
    >>> ax = ec.pl.eci_intervals(adata, ["IFI44L", "GBP1"], show=False)
    """
    check_choice("statistic", statistic, ("eci", "ratio"))
    params = result_params(adata, key, "eci")
    prefix, name = ("ci", "ECI") if statistic == "eci" else ("ratio", "Ratio")
    table = get.eci(adata, key=key).rename(columns={statistic: "x", f"{prefix}_low": "low", f"{prefix}_high": "high"})
    parts = facets(table, group=group)
    shown = [
        rows_of(part, chosen_genes(adata, part, genes, n_genes, at_least=1, gene_symbols=gene_symbols))
        for part in parts.values()
    ]
    axes = panels(parts, ax, (None, rows_height(max(map(len, shown)))))
    for panel, part in zip(axes, shown, strict=True):
        labels = gene_labels(adata, part["gene"], gene_symbols)
        draw_intervals(part.assign(label=labels, color=part["call"].map(CALL_COLORS)), panel)
        studies = wrapped(" and ".join(params["studies"]), 36)
        panel.set(xlim=(-1.05, 1.05), xlabel=f"{name} with {100 * (1 - params['alpha']):g}% interval\n{studies}")
        for call in part["call"].unique():
            panel.plot([], [], "o-", color=CALL_COLORS[call], markersize=4, label=call)
        panel.legend(fontsize="small", loc="upper left" if part["x"].median() > 0 else "upper right")
    return finish(axes, show, "eci_intervals")


def draw_intervals(table: pd.DataFrame, ax: Axes) -> Axes:
    """Draw a row per `label`, from the top: a point at `x` and a line from `low` to `high`, in `color`."""
    rows, colors = np.arange(len(table)), list(table["color"])
    ax.axvline(0, color=FAINT, linewidth=0.6)
    ax.hlines(rows, table["low"], table["high"], colors=colors, linewidth=1.5)
    ax.scatter(table["x"], rows, c=colors, s=20, zorder=3)
    untested = np.where(table["x"].isna(), " (not tested)", "")
    ax.set_yticks(rows, [wrapped(label) + note for label, note in zip(table["label"], untested, strict=True)])
    ax.tick_params(axis="y", labelsize="small")
    ax.set_ylim(len(table) - 0.4, -0.6)
    return ax
