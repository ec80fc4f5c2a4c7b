"""Plots of dose-response results."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from ..._checks.arguments import check_choice, check_count
from ..._plots.canvas import MAX_GENES, Drawn, finish, literal, panels, rows_height
from ..._plots.genes import chosen_genes, gene_labels
from ..._public import public
from ..._runner.getters import result_params
from . import get
from .drawing import draw_accumulation, draw_curves, draw_prior, draw_sets, draw_shrinkage, series_legend
from .get import study_values
from .views import DoseView, dose_views


@public
def dose_curve(
    adata: AnnData,
    gene: str | Sequence[str],
    *,
    study: str | None = None,
    group: str | None = None,
    gene_symbols: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot genes' samples and curves, and below them the shrunken EC50 or the BMD, with its limits.

    The values are those of :func:`equichange.get.dose_values`. A band marks the benchmark response, and an arrow a
    limit that is open or off the axis. The legend gives the status, unless it is `fitted`.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.dose_response` or :func:`equichange.tl.benchmark_dose`. The colours
        in `uns["<study>_colors"]` are used.
    gene
        One gene, or several for a panel each.
    study
        The study to show. Default: all, in one panel.
    key
        Where the result is stored. Default: `"dose_response"`, or else `"benchmark_dose"`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300, bell_share=0.3)
    >>> ec.tl.benchmark_dose(adata, "dose")
    >>> axes = ec.pl.dose_curve(adata, ["gene_0", "gene_1"], show=False)
    """
    groups = _by_group(dose_views(adata, key, study, group))
    genes = chosen_genes(adata, pd.DataFrame(), gene, 0, at_least=1, gene_symbols=gene_symbols)
    labels = dict(zip(genes, gene_labels(adata, genes, gene_symbols), strict=True))
    shown = [(gene_id, name) for gene_id in genes for name in groups]
    axes = panels([f"{labels[gene_id]}, {name}" if name else labels[gene_id] for gene_id, name in shown], ax)
    for panel, (gene_id, name) in zip(axes, shown, strict=True):
        studies = groups[name]
        draw_curves(gene_id, studies, [study_values(view.study, gene_id) for view in studies], panel)
        panel.set(xlabel=literal(studies[0].unit), ylabel="log$_2$ expression")
    return finish(axes, show, "dose_curve")


@public
def dose_shrinkage(
    adata: AnnData,
    study: str | None = None,
    *,
    group: str | None = None,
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

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.dose_response(adata, "dose")
    >>> ax = ec.pl.dose_shrinkage(adata, show=False)
    """
    studies = _with_ec50s(dose_views(adata, key, study, group))
    axes = panels([view.title for view in studies], ax)
    for panel, view in zip(axes, studies, strict=True):
        draw_shrinkage(view.table, panel, view.tested)
        shrunken = "not shrunk" if "prior" not in view.study.extras else "shrunken"
        panel.set(xlabel=f"EC50, raw ({literal(view.unit)})", ylabel=f"EC50, {shrunken} ({literal(view.unit)})")
    return finish(axes, show, "dose_shrinkage")


@public
def dose_prior(
    adata: AnnData,
    study: str | None = None,
    *,
    group: str | None = None,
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

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.dose_response(adata, "dose", prior="mixture")
    >>> ax = ec.pl.dose_prior(adata, show=False)
    """
    studies = _with_ec50s(dose_views(adata, key, study, group))
    axes = panels([view.title for view in studies], ax)
    for panel, view in zip(axes, studies, strict=True):
        estimates = view.table["log_ec50_raw"][view.table["in_prior"]].to_numpy()
        draw_prior(estimates, view.study.extras.get("prior"), panel, view.tested, f"{view.prior_kind} prior")
        panel.set(xlabel=f"EC50, raw ({literal(view.unit)})", ylabel="density per natural log")
    return finish(axes, show, "dose_prior")


@public
def dose_accumulation(
    adata: AnnData,
    study: str | None = None,
    *,
    level: int = 50,
    group: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot how many genes have reached their EC50, or their BMD, at each dose within the tested ones.

    The legend counts all genes with an EC50, also where it lies beyond the highest dose. `imprecise` BMDs are
    left out, as they are from a point of departure.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.dose_response` or :func:`equichange.tl.benchmark_dose`. The colours
        in `uns["<study>_colors"]` are used.
    study
        The study to show. Default: all, in one panel.
    level
        50, or 10 or 20 for the EC10 or EC20.
    key
        Where the result is stored. Default: `"dose_response"`, or else `"benchmark_dose"`, which shows BMDs.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.dose_response(adata, "dose")
    >>> ax = ec.pl.dose_accumulation(adata, level=10, show=False)
    """
    check_choice("level", level, (10, 20, 50))
    groups = _by_group(dose_views(adata, key, study, group))
    axes = panels(groups, ax)
    for panel, studies in zip(axes, groups.values(), strict=True):
        for view in studies:
            doses = view.effective_doses(int(level))
            label = f"{len(doses):,} with an EC50" if view.bmr is None else f"{len(doses):,} usable BMDs"
            label = f"{label} in {literal(view.title)}" if view.title else label
            draw_accumulation(doses, panel, view.tested, label, view.color)
        measure = f"EC{int(level)}" if studies[0].bmr is None else "BMD"
        panel.set(xlabel=literal(studies[0].unit), ylabel=f"genes past their {measure}", ylim=(0, None))
        series_legend(panel, *panel.get_legend_handles_labels())
    return finish(axes, show, "dose_accumulation")


@public
def point_of_departure(
    adata: AnnData,
    study: str | None = None,
    *,
    n_sets: int = 12,
    group: str | None = None,
    key: str = "point_of_departure",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot the most sensitive gene sets with their limits, and in brackets the number of genes behind each.

    A dashed line marks the point of departure.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.point_of_departure`.
    study
        The study to show. Default: a panel for each.
    n_sets
        The number of sets per panel.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.benchmark_dose(adata, "dose")
    >>> ec.tl.point_of_departure(adata, {"first": adata.var_names[:20], "last": adata.var_names[-20:]})
    >>> ax = ec.pl.point_of_departure(adata, show=False)
    """
    check_count("n_sets", n_sets, 1, MAX_GENES)
    table, params = get.point_of_departure(adata, key=key), result_params(adata, key, "point_of_departure")
    studies = dose_views(adata, params["de_key"], study, group)
    shown = []
    for view in studies:
        rows = table[table["study"] == view.study.name]
        shown.append((rows[rows["group"] == view.study.group] if "group" in rows else rows).head(n_sets))
    axes = panels([view.title for view in studies], ax, (6.5, rows_height(max(map(len, shown))) * 1.15))
    for panel, view, rows in zip(axes, studies, shown, strict=True):
        draw_sets(rows, panel, view.color)
        panel.set_xlabel(f"median BMD, with BMDL and BMDU ({literal(view.unit)})")
    return finish(axes, show, "point_of_departure")


def _by_group(studies: Sequence[DoseView]) -> dict[str, list[DoseView]]:
    groups: dict[str, list[DoseView]] = {}
    for view in studies:
        groups.setdefault(view.study.group or "", []).append(view)
    return groups


def _with_ec50s(studies: list[DoseView]) -> list[DoseView]:
    if studies[0].bmr is not None:
        raise ValueError("Benchmark doses are not shrunk, and have no prior. Give the key of `tl.dose_response`.")
    return studies
