"""One gene's samples."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .. import get
from ..get._de import condition_colors
from ._canvas import DIRECTION_COLORS, FAINT, INK, Drawn, facets, finish, literal, panels, wrapped

_CONTROL_COLOR, _CASE_COLOR = "#777777", DIRECTION_COLORS["up"]


def gene(
    adata: AnnData,
    gene: str,
    *,
    studies: Sequence[str] | None = None,
    group: str | None = None,
    key: str = "de",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot one gene's controls and cases in every study. Bars are means, and lines join paired samples.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de`. The colours in `uns["<condition>_colors"]` are used.
    gene
        One of `var_names`.
    studies
        The studies to show. Default: all that have samples.
    group
        The group to show. Default: a panel for each.
    key
        Where the studies are stored.
    ax, show
        The Axes to draw on, and whether to show the figure. Default: `sc.settings.autoshow`.

    Returns
    -------
    The Axes, or a list for several panels, unless the figure is shown.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ax = ec.pl.gene(adata, "IFI44L", show=False)
    """
    table = get.gene_values(adata, gene, studies=studies, key=key)
    parts = facets(table, group=group)
    n_studies = table["study"].nunique()
    axes = panels(parts, ax, (1.5 + 1.7 * max(n_studies, 2), None))
    colors = condition_colors(adata, key)
    for own, part in zip(axes, parts.values(), strict=True):
        quantity = "ratio" if part["is_case"].all() else "expression"
        draw_samples(part, own, colors).set_ylabel(f"{literal(gene)}: log$_2$ {quantity}")
    return finish(axes, show)


def draw_samples(table: pd.DataFrame, ax: Axes, colors: Mapping[str, str]) -> Axes:
    """Draw two columns of points per study, from a table of :func:`equichange.get.gene_values`."""
    ticks, names = {}, {}
    jitter = np.random.default_rng(0)
    for number, (study, samples) in enumerate(table.groupby("study", sort=False)):
        start = 2.6 * number
        if samples["is_case"].all():  # log ratios have a single column
            start -= 0.5
        samples = samples.assign(x=start + samples["is_case"] + jitter.uniform(-0.14, 0.14, len(samples)))
        names[2.6 * number + 0.5] = wrapped(study, 15) + " (not measured)" * bool(samples["value"].isna().all())
        for _, pair in samples.groupby("block"):
            if len(pair) == 2:
                ax.plot(pair["x"], pair["value"], color=FAINT, linewidth=0.5, zorder=1)
        for (is_case, label), side in samples.groupby(["is_case", "label"]):
            color = colors.get(label, _CASE_COLOR if is_case else _CONTROL_COLOR)
            ax.scatter(side["x"], side["value"], s=18, color=color, linewidths=0, alpha=0.85, zorder=2)
            centre = start + is_case
            ax.plot([centre - 0.3, centre + 0.3], [side["value"].mean()] * 2, color=INK, linewidth=1.5, zorder=3)
            ticks[centre] = wrapped(label, 22)
    crowded = max(map(len, ticks.values())) > 9
    slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(list(ticks), list(ticks.values()), minor=False, fontsize="small", **slant)
    top = ax.secondary_xaxis("top")
    top.set_xticks(list(names), list(names.values()), fontsize="small")
    top.tick_params(length=0)
    ax.set_xlim(-0.6, max(names) + 1.1)
    ax.grid(False, axis="x")
    return ax
