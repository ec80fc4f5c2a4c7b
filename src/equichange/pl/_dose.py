"""Plots of dose-response results."""

from anndata import AnnData
from matplotlib.axes import Axes

from .. import get
from .._checks import check_choice
from ..get._dose import RESPONDING, dose_views
from ._canvas import Drawn, finish, literal, panels
from ._dose_drawing import draw_accumulation, draw_curves, draw_prior, draw_shrinkage


def dose_curve(
    adata: AnnData,
    gene: str,
    *,
    study: str | None = None,
    key: str = "dose_response",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot one gene's samples and its own curve, and below them the shrunken EC50 with its interval.

    An arrow marks an end that is open or off the axis. The legend gives the status, unless it is `fitted`.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.dose_response`. The colours in `uns["<study>_colors"]` are used.
    gene
        One of `var_names`.
    study
        The study to show. Default: all, in one panel.
    key
        Where the result is stored.
    ax, show
        The Axes to draw on, and whether to show the figure. Default: `sc.settings.autoshow`.

    Returns
    -------
    The Axes, unless the figure is shown.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.dose_response(adata, "dose")
    >>> ax = ec.pl.dose_curve(adata, "gene_0", show=False)
    """
    values = get.dose_values(adata, gene, key=key)
    studies = dose_views(adata, key, study)
    fits = {own.name: own.table.loc[gene] for own in studies}
    axes = panels([gene], ax)
    draw_curves(values[values["study"].isin(list(fits))], fits, axes[0], {own.name: own.color for own in studies})
    axes[0].set(xlabel=literal(studies[0].unit), ylabel="log$_2$ expression")
    return finish(axes, show)


def dose_shrinkage(
    adata: AnnData,
    study: str | None = None,
    *,
    key: str = "dose_response",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot the responding genes' shrunken EC50s against their own estimates. The tested doses are shaded.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.dose_response`.
    study
        The study to show. Default: a panel for each.
    key
        Where the result is stored.
    ax, show
        The Axes to draw on, and whether to show the figure. Default: `sc.settings.autoshow`.

    Returns
    -------
    The Axes, or a list for several panels, unless the figure is shown.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.dose_response(adata, "dose")
    >>> ax = ec.pl.dose_shrinkage(adata, show=False)
    """
    studies = dose_views(adata, key, study)
    axes = panels([own.title for own in studies], ax)
    for own_ax, own in zip(axes, studies, strict=True):
        draw_shrinkage(own.table, own_ax, own.tested)
        shrunken = "not shrunk" if own.prior is None else "shrunken"
        own_ax.set(xlabel=f"EC50, raw ({literal(own.unit)})", ylabel=f"EC50, {shrunken} ({literal(own.unit)})")
    return finish(axes, show)


def dose_prior(
    adata: AnnData,
    study: str | None = None,
    *,
    key: str = "dose_response",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot the prior over the histogram of the raw EC50s that it was estimated from. The tested doses are shaded.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.dose_response`. A study without a prior gets the histogram alone.
    study
        The study to show. Default: a panel for each.
    key
        Where the result is stored.
    ax, show
        The Axes to draw on, and whether to show the figure. Default: `sc.settings.autoshow`.

    Returns
    -------
    The Axes, or a list for several panels, unless the figure is shown.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.dose_response(adata, "dose", prior="mixture")
    >>> ax = ec.pl.dose_prior(adata, show=False)
    """
    studies = dose_views(adata, key, study)
    axes = panels([own.title for own in studies], ax)
    for own_ax, own in zip(axes, studies, strict=True):
        estimates = own.table["log_ec50_raw"][own.table["in_prior"]].to_numpy()
        draw_prior(estimates, own.prior, own_ax, own.tested, f"{own.prior_kind} prior")
        own_ax.set(xlabel=f"EC50, raw ({literal(own.unit)})", ylabel="density per natural log")
    return finish(axes, show)


def dose_accumulation(
    adata: AnnData,
    study: str | None = None,
    *,
    level: int = 50,
    key: str = "dose_response",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot how many responding genes have reached their EC50 at each dose, within the tested doses.

    The legend counts all responding genes, also those whose EC50 lies beyond the highest dose.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.dose_response`. The colours in `uns["<study>_colors"]` are used.
    study
        The study to show. Default: all, in one panel.
    level
        50, or 10 or 20 for the EC10 or EC20.
    key
        Where the result is stored.
    ax, show
        The Axes to draw on, and whether to show the figure. Default: `sc.settings.autoshow`.

    Returns
    -------
    The Axes, unless the figure is shown.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.dose_response(adata, "dose")
    >>> ax = ec.pl.dose_accumulation(adata, level=10, show=False)
    """
    check_choice("level", level, (10, 20, 50))
    studies = dose_views(adata, key, study)
    axes = panels([""], ax)
    for own in studies:
        doses = own.table[f"ec{int(level)}"][own.table["status"].isin(RESPONDING)].to_numpy()
        draw_accumulation(doses, axes[0], own.tested, own.title, own.color)
    axes[0].set(xlabel=literal(studies[0].unit), ylabel=f"genes past their EC{int(level)}", ylim=(0, None))
    axes[0].legend(loc="upper left", fontsize="small")
    return finish(axes, show)
