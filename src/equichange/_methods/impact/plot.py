"""The plot of impacts."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from ..._checks.arguments import check_count
from ..._plots.canvas import MAX_GENES, Drawn, finish, legend_above, panels, rows_height, select, shortened
from ..._public import public
from ..._runner.getters import result_params
from . import get
from .charts import COLORS


@public
def impact(
    adata: AnnData,
    *,
    n_studies: int = 25,
    study: str | None = None,
    group: str | None = None,
    key: str = "impact",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot the studies that change most, with their intervals and their numbers of significant genes.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.impact`.
    n_studies
        The number of rows to show.
    study, group
        The study and the group to show. Default: all, in one ranking.

    Returns
    -------
    The Axes, unless the figure is shown.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", control=0, study="outcome", block="subject")
    >>> ec.tl.impact(adata)
    >>> ax = ec.pl.impact(adata, show=False)
    """
    check_count("n_studies", n_studies, 1, MAX_GENES)
    table, alpha = get.impact(adata, key=key), result_params(adata, key, "impact")["alpha"]
    table = select(select(table, "study", study), "group", group)
    shown = table.assign(label=get.row_labels(table)).head(n_studies)
    (panel,) = axes = panels([""], ax, (6, rows_height(len(shown) + 1)))

    rows, changes = np.arange(len(shown)), (shown["padj"] < alpha).to_numpy()
    for chosen, (name, color) in zip((changes, ~changes), COLORS.items(), strict=True):
        if chosen.any():
            panel.hlines(rows[chosen], shown["ci_low"][chosen], shown["ci_high"][chosen], color=color)
            panel.scatter(shown["impact"][chosen], rows[chosen], s=22, color=color, label=name, zorder=3, clip_on=False)
    panel.set_yticks(rows, list(map(shortened, shown["label"])), fontsize="small")
    label = "Impact (root mean square of the true log$_2$ fold changes)"
    if len(table) > len(shown):
        label += f"\nThe first {len(shown)} of {len(table):,}, of which {(table['padj'] < alpha).sum():,} change"
    panel.set(xlim=(0, None), ylim=(len(shown) - 0.4, -0.6), xlabel=label)
    right = panel.secondary_yaxis("right")
    right.set_yticks(rows, [f"{n:,}" for n in shown["n_changed"]], fontsize="small")
    right.set_ylabel("Significant genes")
    right.tick_params(length=0)
    legend_above(panel)
    return finish(axes, show, "impact")
