"""Each study's samples."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from ..._plots.canvas import Drawn, facets, finish, literal, panels
from ..._plots.palette import INK, label_palette
from ..._plots.point_labels import label_points
from ..._public import public
from .get import condition_colors
from .samples import sample_components, studies_with_samples

_MAX_LABELS, _MAX_DOSE_TICKS = 10, 6


@public
def samples(
    adata: AnnData,
    studies: Sequence[str] | str | None = None,
    *,
    group: str | None = None,
    key: str = "de",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot each study's samples by their first two principal components. Down-weighted ones are circled and named.

    The components are those of the 2,000 most variable tested genes, on the scale of the fit.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de`. The colours in `uns["<condition>_colors"]` are used.
    studies
        The studies to show. Default: all that have samples.
    key
        Where the studies are stored. The series of `"dose_response"` or `"benchmark_dose"` are coloured by dose.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> axes = ec.pl.samples(adata, show=False)
    """
    fitted = studies_with_samples(adata, studies, key)
    listed = pd.DataFrame({"study": study.name, "group": study.group} for study in fitted).dropna(axis=1, how="all")
    chosen = {title: fitted[row.index[0]] for title, row in facets(listed, study=None, group=group).items()}
    of_doses = "dose" in fitted[0].samples
    axes, colors, marked = panels(chosen, ax), {} if of_doses else condition_colors(adata, key), []
    for panel, study in zip(axes, chosen.values(), strict=True):
        table = sample_components(study)
        if of_doses and study.fit is not None:
            _draw_doses(table, panel, study.fit.condition)
        else:
            palette = label_palette(table["label"], study.contrast.control, colors)
            _draw_components(table, panel, palette, study.contrast.case if study.kind == "slope" else None)
        marked.append(table[table["weight"] < 1].rename(columns={"sample": "gene"}).head(_MAX_LABELS))
    label_points(axes, marked)
    return finish(axes, show, "samples")


def _draw_doses(table: pd.DataFrame, ax: Axes, unit: str) -> None:
    """Colour by the rank of the dose, as doses span decades and include 0."""
    doses, ranks = np.unique(table["label"].astype(float), return_inverse=True)
    first = len(ax.collections)
    if colorbar := _draw_components(table.assign(label=ranks), ax, {}, unit).collections[first].colorbar:
        shown = np.unique(np.linspace(0, len(doses) - 1, _MAX_DOSE_TICKS).round().astype(int)).tolist()
        colorbar.set_ticks(shown, labels=[f"{dose:g}" for dose in doses[shown]])


def _draw_components(table: pd.DataFrame, ax: Axes, palette: Mapping[str, str], slope: str | None) -> Axes:
    """Draw samples coloured by their `label`, which for a `slope` is a number."""
    handles, names = [], []
    if slope is not None:
        points = ax.scatter(table["x"], table["y"], s=28, c=table["label"].astype(float), cmap="viridis", linewidths=0)
        ax.figure.colorbar(points, ax=ax, label=literal(slope), shrink=0.7)
    elif len(palette) > _MAX_LABELS:
        ax.scatter(table["x"], table["y"], s=28, color=INK, linewidths=0)
    else:
        for label, color in palette.items():
            labelled = table[table["label"] == label]
            handles.append(ax.scatter(labelled["x"], labelled["y"], s=28, color=color, linewidths=0))
            names.append(literal(label))
    if len(bad := table[table["weight"] < 1]):
        handles.append(ax.scatter(bad["x"], bad["y"], s=130, facecolors="none", edgecolors=INK, linewidths=1))
        names.append("down-weighted")
    first, second = table.attrs["shares"]
    ax.set(xlabel=f"PC1 ({first:.0%})", ylabel=f"PC2 ({second:.0%})")
    ax.margins(0.12)
    if handles:
        style = {"frameon": False, "fontsize": "small", "handletextpad": 0.1, "columnspacing": 0.8, "borderaxespad": 0}
        ax.legend(handles, names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, **style)
        ax.set_title(ax.get_title(), pad=8 + 14 * -(-len(handles) // 3))
    return ax
