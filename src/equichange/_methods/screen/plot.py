"""The calibration check of a screen."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from ..._checks.errors import InputError
from ..._docs import documented
from ..._plots.canvas import CONTROL_COLOR, FAINT, SERIES_COLORS, Drawn, facets, finish, panels
from ..._plots.point_labels import label_points
from ..._store.records import Screen, Study
from .get import screens_of, screens_with_guides

_ODD_COLOR, _TARGET_COLOR = SERIES_COLORS[2], SERIES_COLORS[1]
# The axis ends here, as real effects reach hundreds.
_TOP = 12
_N_POINTS, _N_LABELLED = 200, 8


@documented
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
    return calibration(adata, group=group, key=key, ax=ax, show=show)


def calibration(
    adata: AnnData, *, group: str | None = None, key: str = "de", ax: Axes | None = None, show: bool | None = None
) -> Drawn:
    """Draw `guides`, or the perturbations alone if no guide was tested."""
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
    tested = screen.guides.reindex(columns=["member", "guide", "pval", "odd"]).dropna(subset="pval").sort_values("pval")
    if tested.empty:
        ax.plot(*_of_perturbations(studies), color=_TARGET_COLOR, linewidth=2, label="perturbations")
        points = tested.assign(x=0.0, y=0.0)
    elif len(screen.calibration):
        curves = screen.calibration.assign(x=_height(screen.calibration["expected"]))
        curves["y"] = _height(curves["observed"])
        curves["odd"] = curves["guide"].isin(tested["guide"][tested["odd"] & (tested["member"] < 0)])
        for (odd, _), curve in curves.groupby(["odd", "guide"]):
            label = "odd control guides" if odd else "control guides"
            color = _ODD_COLOR if odd else CONTROL_COLOR
            ax.plot(curve["x"], curve["y"], color=color, linewidth=1, alpha=0.8, label=label)
        ax.plot(*_of_perturbations(studies), color=_TARGET_COLOR, linewidth=2, label="perturbations")
        points = curves[curves["odd"]].sort_values(["y", "x"], ascending=[False, True]).drop_duplicates("guide")
        ax.scatter(points["x"], points["y"], s=10, color=_ODD_COLOR, zorder=3)
    else:
        ranks = np.arange(1, len(tested) + 1) / (len(tested) + 1)
        curves = tested.assign(x=_height(ranks), y=_height(tested["pval"]))
        for odd, rows in curves.groupby("odd"):
            color, label = (_ODD_COLOR, "odd guides") if odd else (CONTROL_COLOR, "guides")
            ax.scatter(rows["x"], rows["y"], s=10, color=color, label=label)
        points = curves[curves["odd"]]
    ax.axline((0, 0), slope=1, color=FAINT, linestyle="--", linewidth=0.8, zorder=0)
    ax.set(xlabel="Expected by chance (−log10 p)", ylabel=f"Observed (−log10 p, up to {_TOP})", xlim=0, ylim=0)
    handles, labels = ax.get_legend_handles_labels()
    if legend := dict(zip(labels, handles, strict=True)):
        ax.legend(legend.values(), legend, frameon=False, fontsize="small", loc="upper left")
    return points.nlargest(_N_LABELLED, "y").rename(columns={"guide": "gene"})


def _of_perturbations(studies: list[Study]) -> tuple[np.ndarray, np.ndarray]:
    """Return the quantiles of all perturbations' p-values, out to the smallest: the hits are few among all pairs."""
    pvalues = np.concatenate([study.table["pval"].to_numpy() for study in studies], dtype=np.float32)
    ordered = np.sort(pvalues[~np.isnan(pvalues)])
    ranks = np.unique(np.geomspace(1, max(len(ordered), 1), _N_POINTS).round().astype(int))[: len(ordered)]
    return _height(ranks / (len(ordered) + 1)), _height(ordered[ranks - 1])


def _height(pvalues: np.ndarray | pd.Series) -> np.ndarray:
    return -np.log10(np.maximum(np.asarray(pvalues, float), 10.0**-_TOP))
