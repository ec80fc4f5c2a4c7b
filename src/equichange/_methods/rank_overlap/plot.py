"""The map of rank overlap."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from ..._plots.canvas import AGREEMENT, Drawn, facets, finish, panels, shortened
from ..._plots.palette import FAINT, INK
from ..._public import public
from ..._runner.getters import result_params
from . import get
from .charts import CORNERS, SMALLEST_REACH

_WORDS = {
    "up": "Up in both",
    "down": "Down in both",
    "up_down": "Up in {},\ndown in {}",
    "down_up": "Down in {},\nup in {}",
}
# The width of the strip between the sides, as a share of the genes.
_GAP = 0.02


@public
def rank_overlap(
    adata: AnnData,
    *,
    group: str | None = None,
    key: str = "rank_overlap",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot how far the top genes of two studies overlap, at every pair of ranks.

    Genes run from the most clearly down to the most clearly up on each axis. A ring marks each significant peak.
    The colour treats genes as independent; the p-values in the labels are those of the permutation test.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.rank_overlap`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.rank_overlap(adata, n_resamples=100)
    >>> ax = ec.pl.rank_overlap(adata, show=False)
    """
    maps = facets(get.rank_overlap_map(adata, key=key), group=group)
    peaks = facets(get.rank_overlap(adata, key=key), group=group)
    params = result_params(adata, key, "rank_overlap")
    axes = panels(maps, ax, (6, 4.8))
    for panel, title in zip(axes, maps, strict=True):
        draw_map(maps[title], peaks[title], panel, params["studies"], params["alpha"])
    return finish(axes, show, "rank_overlap")


def draw_map(cells: pd.DataFrame, peaks: pd.DataFrame, ax: Axes, studies: list[str], alpha: float) -> None:
    """Draw the rows of :func:`equichange.get.rank_overlap_map`, and label them with those of the peaks."""
    corners = np.array([CORNERS[quadrant] for quadrant in cells["quadrant"]])
    ranks = cells[["rank_a", "rank_b"]].to_numpy()
    n_down, n_up = (np.where(corners == side, ranks, 0).max(axis=0) for side in (0, 1))
    lengths = (n_down + n_up) * (1 + _GAP)
    reach = max(cells["surprise"].max(), SMALLEST_REACH)
    norm = Normalize(-reach, reach)

    def position(rank: np.ndarray, axis: int, is_up: int) -> np.ndarray:
        return lengths[axis] - rank if is_up else rank

    for peak in peaks.itertuples():
        right, top = CORNERS[peak.quadrant]
        surprise = cells[cells["quadrant"] == peak.quadrant].pivot(index="rank_b", columns="rank_a", values="surprise")
        if surprise.empty:
            continue
        x, y = position(np.append(0, surprise.columns), 0, right), position(np.append(0, surprise.index), 1, top)
        signed = surprise.to_numpy() if right == top else -surprise.to_numpy()
        ax.pcolormesh(x, y, signed, cmap=AGREEMENT, norm=norm, rasterized=True)
        if peak.pval < alpha:
            at = position(peak.rank_a, 0, right), position(peak.rank_b, 1, top)
            ax.scatter(*at, s=45, facecolors="none", edgecolors=INK, linewidths=1, clip_on=False, zorder=4)
        words = _WORDS[peak.quadrant].format(*(shortened(study, 14) for study in studies))
        # Off the quadrant's diagonal, where peaks lie.
        ax.annotate(
            f"{words}\np = {peak.pval:.2g}",
            (x[0], y[-1]),
            xytext=(-6 if right else 6, 6 if top else -6),
            textcoords="offset points",
            ha="right" if right else "left",
            va="bottom" if top else "top",
            fontsize="small",
            fontweight="bold" if peak.pval < alpha else "normal",
            color=INK,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 2},
        )
    for axis, ruler, line in ((0, ax.xaxis, ax.axvline), (1, ax.yaxis, ax.axhline)):
        middle = (n_down[axis] + lengths[axis] - n_up[axis]) / 2
        line(middle, color=FAINT, linewidth=0.6)
        places = [0, n_down[axis] / 2, lengths[axis] - n_up[axis] / 2, lengths[axis]]
        ruler.set_ticks(places, ["1", f"{n_down[axis] // 2:,}", f"{n_up[axis] // 2:,}", "1"], fontsize="small")
        ruler.set_label_text(f"← down      Rank in {shortened(studies[axis], 24)}      up →")
    ax.set(xlim=(0, lengths[0]), ylim=(0, lengths[1]))
    ax.grid(False)
    bar = ax.figure.colorbar(ScalarMappable(norm, AGREEMENT), ax=ax, shrink=0.7, format=lambda x, _: f"{abs(x):g}")
    bar.set_label("Hypergeometric −log$_{10}$ p\n← opposite ways      same way →")
