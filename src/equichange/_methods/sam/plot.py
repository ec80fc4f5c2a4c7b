"""Observed statistics against those that chance would give."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from ..._checks.arguments import check_between
from ..._plots.canvas import Drawn, facets, finish, panels
from ..._plots.palette import DIRECTION_COLORS, FAINT
from ..._plots.scatter import draw_calls
from ..._public import public
from . import get


@public
def sam(
    adata: AnnData,
    study: str | None = None,
    *,
    group: str | None = None,
    delta: float | None = None,
    alpha: float = 0.05,
    key: str = "sam",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot SAM's observed d against the expected d, with the band of width Δ and the calls, in a panel per study.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.sam`.
    study, group
        The study and the group to show. Default: all.
    delta
        The threshold. Default: the smallest in :func:`equichange.get.sam` whose FDR is at most `alpha`.
    alpha
        The false discovery rate that chooses `delta`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_two_groups()
    >>> ec.tl.de(adata, "group", case="case", control="control")
    >>> ec.tl.sam(adata)
    >>> ax = ec.pl.sam(adata, show=False)
    """
    check_between("alpha", alpha, 0, 1)
    if delta is not None:
        check_between("delta", delta, 0, np.inf)
    parts = facets(get.sam_genes(adata, key=key), study=study, group=group)
    tables = facets(get.sam(adata, delta=delta, key=key), study=study, group=group)
    axes = panels(parts, ax)
    for panel, (title, genes) in zip(axes, parts.items(), strict=True):
        rows = tables[title]
        if delta is None:
            rows = rows[(rows["fdr"] <= alpha) & (rows["n_called"] > 0)]
        if rows.empty:
            draw_sam(genes, panel, np.inf, f"No Δ has FDR ≤ {alpha:g}")
        else:
            row = rows.iloc[0]
            draw_sam(genes, panel, row["delta"], f"Δ = {row['delta']:g}, FDR {row['fdr']:.2g}")
    return finish(axes, show, "sam")


def draw_sam(table: pd.DataFrame, ax: Axes, delta: float, title: str) -> None:
    """Draw a table of :func:`equichange.get.sam_genes` with the calls at `delta`."""
    call = np.where(table["delta"] >= delta, np.where(table["stat"] > 0, "up", "down"), "none")
    draw_calls(table.assign(x=table["expected"], y=table["stat"], call=call), ax, DIRECTION_COLORS, title)
    ax.axline((0, 0), slope=1, color=FAINT, linewidth=0.6, zorder=0)
    for offset in (-delta, delta) if np.isfinite(delta) else ():
        ax.axline((0, offset), slope=1, color=FAINT, linewidth=0.6, linestyle="--", zorder=0)
    ax.set(xlabel="expected d", ylabel="observed d")
