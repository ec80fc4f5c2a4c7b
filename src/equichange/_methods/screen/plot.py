"""The calibration check of a screen."""

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from ..._checks.errors import InputError
from ..._plots.canvas import Drawn, facets, finish, panels
from ..._plots.palette import FAINT
from ..._plots.point_labels import label_points
from ..._public import public
from ..._store.records import Screen, Study
from .charts import COLORS, EXPECTED, OBSERVED, quantiles
from .get import screens_of, screens_with_guides

_N_LABELLED = 8


@public
def guides(
    adata: AnnData, *, group: str | None = None, key: str = "de", ax: Axes | None = None, show: bool | None = None
) -> Drawn:
    """Check a screen's calibration: plot the p-values of each control guide's genes against those of pure chance.

    Each control guide is tested against the others as if it were a perturbation, so its line should follow the
    diagonal, or stay below it where counts are few. Odd guides are coloured and named. The p-values of the
    perturbations are drawn for comparison. Without control guides, the points are the guides' own p-values.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.screen`, which was told the guides.
    group
        The cell line or cell type to show. Default: a panel for each.
    key
        Where the studies are stored.

    Returns
    -------
    The Axes, unless the figure is shown.

    Examples
    --------
    >>> import equichange as ec
    >>> cells = ec.datasets.simulate_screen(n_perturbations=6, n_genes=200, n_odd_guides=1)
    >>> ec.tl.screen(cells, "target", control="non-targeting", guide="guide", block="lane")
    >>> ax = ec.pl.guides(cells, show=False)
    """
    if all(screen.guides["pval"].isna().all() for screen in screens_with_guides(adata, key)):
        raise InputError("No target has two guides with {@min_cells} cells each, so no guide was tested.")
    screens = screens_of(adata, key)
    listed = pd.DataFrame({"screen": list(screens), "group": [screen.label for screen in screens]})
    chosen = {title: rows["screen"].iloc[0] for title, rows in facets(listed.dropna(axis=1), group=group).items()}
    axes = panels(chosen, ax)
    label_points(
        axes, [_draw(panel, screen, screens[screen]) for panel, screen in zip(axes, chosen.values(), strict=True)]
    )
    return finish(axes, show, "guides")


def _draw(ax: Axes, screen: Screen, studies: list[Study]) -> pd.DataFrame:
    """Draw a panel, and return the points to name."""
    lines, points = quantiles(screen, studies)
    for (label, _), line in lines.groupby(["label", "guide"], sort=False):
        width = 2 if label == "perturbations" else 1
        ax.plot(line["x"], line["y"], color=COLORS[label], linewidth=width, alpha=0.8, label=label)
    # Of the control guides' lines, only the odd ones have their ends marked.
    for label, rows in (points[points["odd"]] if len(lines) else points).groupby("label"):
        ax.scatter(rows["x"], rows["y"], s=10, color=COLORS[label], label=label, zorder=3)
    ax.axline((0, 0), slope=1, color=FAINT, linestyle="--", linewidth=0.8, zorder=0)
    ax.set(xlabel=EXPECTED, ylabel=OBSERVED, xlim=0, ylim=0)
    handles, labels = ax.get_legend_handles_labels()
    if legend := dict(zip(labels, handles, strict=True)):
        ax.legend(legend.values(), legend, frameon=False, fontsize="small", loc="upper left")
    return points[points["odd"]].nlargest(_N_LABELLED, "y").rename(columns={"guide": "gene"})
