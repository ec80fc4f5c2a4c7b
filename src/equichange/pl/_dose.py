"""Plots of dose-response results."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from .. import get
from .._checks import check_choice
from .._store.dose import DoseStudy, read_dose_params, read_dose_studies
from .._store.inputs import label_colors
from ..get._dose import RESPONDING, study_table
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
    studies = read_dose_studies(adata, key, study)
    fits = {own.name: own.table.iloc[adata.var_names.get_loc(gene)] for own in studies}
    axes = panels([gene], ax)
    draw_curves(values[values["study"].isin(list(fits))], fits, axes[0], _colors(adata, key))
    axes[0].set(xlabel=_unit(adata, key), ylabel="log$_2$ expression")
    return finish(axes, show)


def dose_shrinkage(
    adata: AnnData,
    *,
    study: str | None = None,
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
    studies, unit = read_dose_studies(adata, key, study), _unit(adata, key)
    axes = panels(_titles(adata, key, studies), ax)
    for own_ax, own in zip(axes, studies, strict=True):
        draw_shrinkage(study_table(adata, own), own_ax, _tested(own))
        shrunken = "not shrunk" if own.prior is None else "shrunken"
        own_ax.set(xlabel=f"EC50, raw ({unit})", ylabel=f"EC50, {shrunken} ({unit})")
    return finish(axes, show)


def dose_prior(
    adata: AnnData,
    *,
    study: str | None = None,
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
    studies, kind = read_dose_studies(adata, key, study), read_dose_params(adata, key).get("prior")
    axes = panels(_titles(adata, key, studies), ax)
    for own_ax, own in zip(axes, studies, strict=True):
        estimates = own.table["log_ec50_raw"][own.table["in_prior"]].to_numpy()
        draw_prior(estimates, own.prior, own_ax, _tested(own), f"{kind} prior")
        own_ax.set(xlabel=f"EC50, raw ({_unit(adata, key)})", ylabel="density per natural log")
    return finish(axes, show)


def dose_accumulation(
    adata: AnnData,
    *,
    study: str | None = None,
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
    studies, colors = read_dose_studies(adata, key, study), _colors(adata, key)
    axes = panels([""], ax)
    for own in studies:
        doses = own.table[f"ec{int(level)}"][own.table["status"].isin(RESPONDING)].to_numpy()
        draw_accumulation(doses, axes[0], _tested(own), own.name if _is_named(adata, key) else "", colors[own.name])
    axes[0].set(xlabel=_unit(adata, key), ylabel=f"genes past their EC{int(level)}", ylim=(0, None))
    axes[0].legend(loc="upper left", fontsize="small")
    return finish(axes, show)


def _unit(adata: AnnData, key: str) -> str:
    return literal(read_dose_params(adata, key)["dose"])


def _is_named(adata: AnnData, key: str) -> bool:
    return "study" in read_dose_params(adata, key)


def _titles(adata: AnnData, key: str, studies: list[DoseStudy]) -> list[str]:
    return [study.name if _is_named(adata, key) else "" for study in studies]


def _tested(study: DoseStudy) -> tuple[float, float]:
    doses = study.samples["dose"].to_numpy()
    return np.min(doses[doses > 0]), doses.max()


def _colors(adata: AnnData, key: str) -> dict[str, str]:
    """Give each study the same colour in every plot."""
    return {study.name: f"C{i}" for i, study in enumerate(read_dose_studies(adata, key))} | label_colors(
        adata, read_dose_params(adata, key).get("study", "")
    )
