"""The dot plot of genes against cell types or studies."""

from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize
from matplotlib.markers import MarkerStyle

from .._public import public
from .._runner.view import View
from .._store.slots import kind_of
from .canvas import AGREEMENT, UP_DOWN, Drawn, finish, panels, rows_height, shortened
from .estimates import estimates, most_called, results_for, view_of
from .genes import chosen_genes, gene_labels
from .heatmap import label_cells, telling_genes
from .palette import CALL_COLORS, FAINT, INK

_LARGEST_DOT = 150


@dataclass(frozen=True)
class _Dots:
    table: pd.DataFrame
    """`gene`, `column`, `value`, `sign`, `padj` and `called`, the most significant first."""
    ranked: pd.DataFrame
    """The genes in the order in which they are picked."""
    quantity: str
    colors: Colormap
    reach: float | None = None
    error_rate: str = "padj"
    whose_sign: str = ""


@public
def dotplot(
    adata: AnnData,
    genes: Sequence[str] | None = None,
    *,
    n_genes: int = 25,
    gene_symbols: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot genes against cell types or studies, as triangles that point up or down and grow with the significance.

    For :func:`equichange.tl.eci`, the colour is the ECI, and a triangle points the way of the first study. Otherwise
    the colour is the fold change. Calls have a dark outline, and a cross marks a gene that was not tested. Of more than
    100 columns, the 40 with most calls are shown.

    Parameters
    ----------
    adata
        With the result of `tl.eci` on studies that were fitted with `groupby`, that of :func:`equichange.tl.sharing`,
        or studies alone.
    genes, n_genes
        The genes to show. Default: `n_genes`, taking each column's most significant calls in turn.
    key
        Where that is stored. Default: `"eci"`, or else `"sharing"`, or else `"de"`.

    Returns
    -------
    The Axes, unless the figure is shown.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", groupby="outcome", block="subject")
    >>> ec.tl.eci(adata)
    >>> ax = ec.pl.dotplot(adata, show=False)
    """
    kinds = results_for("dotplot")
    key = key or next((kind for kind in kinds if kind_of(adata, kind) == kind), "de")
    view = view_of(adata, key, kind) if (kind := kind_of(adata, key) or "") in kinds else View()
    found = _of_effects(adata, key) if view.agreement is None else _of_pair(view)
    table, note = most_called(found.table, "column", found.table["called"])
    rows = pd.Index(
        chosen_genes(
            adata, _in_turn(table) if note else found.ranked, genes, n_genes, at_least=1, gene_symbols=gene_symbols
        )
    )
    columns, dots = pd.Index(table["column"].unique()), table[table["gene"].isin(rows)]
    if genes is None:  # each gene beside the others of the column in which it is strongest
        best = dots.iloc[np.lexsort([-dots["value"].abs(), dots["padj"]])].drop_duplicates("gene")
        rows = pd.Index(best["gene"].iloc[np.argsort(columns.get_indexer(best["column"]), kind="stable")])

    (panel,) = axes = panels([""], ax, (3.6 + 0.4 * len(columns), max(rows_height(len(rows)), 5)))
    dots = dots.assign(x=columns.get_indexer(dots["column"]), y=rows.get_indexer(dots["gene"]))
    reach = found.reach or np.nanmax(dots["value"].abs().to_numpy(), initial=0) or 1
    scale = ScalarMappable(Normalize(-reach, reach), found.colors)
    _draw_dots(dots, panel, scale, found.error_rate, found.whose_sign)
    label_cells(panel, pd.Index(gene_labels(adata, rows, gene_symbols)), columns)
    panel.set_xlabel(note)
    width = 0.35 / (len(columns) + 1)
    panel.figure.colorbar(scale, panel.inset_axes((1 + 2 * width, 0, width, 0.33)), label=found.quantity)
    return finish(axes, show, "dotplot")


def _of_pair(view: View) -> _Dots:
    assert view.genes is not None
    table, studies = view.genes, view.genes.attrs["studies"]
    table = table.assign(column=table.get("group", " and ".join(studies)), value=table[view.agreement])
    table = table.assign(sign=table["log_fc_a"], called=table["call"] != "none")
    whose = f" in {shortened(studies[0], 16)}"
    return _Dots(table, _in_turn(table), view.quantity, AGREEMENT, reach=1, whose_sign=whose)


def _of_effects(adata: AnnData, key: str) -> _Dots:
    found = estimates(adata, "dotplot", key=key, de_key=None, studies=None, across=None)
    table, view, has_groups = found.table, found.view, "group" in found.table
    column = table["study"] + (", " + table["group"]).fillna("") if has_groups else table["study"]
    table = table.assign(column=column, value=table["log_fc"], sign=table["log_fc"], called=table["padj"] < view.alpha)
    table = table.iloc[np.lexsort([-table["value"].abs(), table["pval"], pd.factorize(column)[0]])]
    ranked = _in_turn(table) if view.genes is None or has_groups else telling_genes(found, "", table)
    return _Dots(table, ranked, view.quantity.replace(" log", "\nlog"), UP_DOWN, error_rate=view.error_rate)


def _in_turn(table: pd.DataFrame) -> pd.DataFrame:
    """Take each column's best call, then its second best, and so on."""
    return table.iloc[np.lexsort([table.groupby("column").cumcount(), ~table["called"]])]


def _draw_dots(dots: pd.DataFrame, ax: Axes, scale: ScalarMappable, rate: str, whose: str) -> None:
    tested, untested = dots[dots["padj"].notna()], dots[dots["padj"].isna()]
    top = np.clip(np.ceil(-np.log10(max(dots["padj"].fillna(1).min(), 1e-10))), 2, 4 if rate == "lfsr" else 10)

    def area(padj: np.ndarray | float) -> np.ndarray:
        return 14 + (_LARGEST_DOT - 14) * -np.log10(np.maximum(padj, 10**-top)) / top

    fill, outline = scale.to_rgba(tested["value"].to_numpy()), np.where(tested["called"], INK, CALL_COLORS["none"])
    drawn = ax.scatter(tested["x"], tested["y"], area(tested["padj"]), fill, edgecolors=list(outline), linewidths=0.7)
    shapes = [MarkerStyle(shape) for shape in "vo^"]
    paths = [shape.get_path().transformed(shape.get_transform()) for shape in shapes]
    drawn.set_paths([paths[int(sign) + 1] for sign in np.sign(tested["sign"])])
    ax.scatter(untested["x"], untested["y"], s=12, marker="x", color=FAINT, linewidths=0.6)

    keys = {
        f"{rate} {'≤' if power == top else '='} {10**-power:g}": {"marker": "^", "ms": area(10**-power) ** 0.5}
        for power in (0, top // 2, top)
    }
    keys |= {f"up{whose}": {"marker": "^", "ms": 8}, f"down{whose}": {"marker": "v", "ms": 8}}
    keys |= {"called": {"marker": "^", "ms": 8, "mfc": "white", "mec": INK}, "not tested": {"marker": "x", "ms": 4}}
    handles = [plt.Line2D([], [], ls="", color=FAINT, **style) for style in keys.values()]
    ax.legend(handles, list(keys), loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize="small")
