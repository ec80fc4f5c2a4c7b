"""Plots of the overlap of gene lists."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from ..._checks.arguments import check_choice
from ..._plots.canvas import Drawn, facets, finish, panels, wrapped
from ..._plots.palette import CALL_COLORS, FAINT, INK
from ..._public import public
from ..._runner.getters import result_params, result_table
from . import get
from .charts import AXIS_LABELS

_DIRECTIONS = {"any": "", "same": ", same direction", "opposite": ", opposite directions"}
_LINE_STYLES = ("--", ":", "-.")
_MAX_MARKED = 8
_PANEL_SIZE = (5.0, 4.0)


@public
def sdef(
    adata: AnnData,
    *,
    log: bool = True,
    force: bool = False,
    group: str | None = None,
    key: str = "sdef",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot T(h) and R(h) with its credible band, the number of common genes, and the chosen thresholds.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.sdef`.
    log
        Whether h is on a log scale, which spreads out the small thresholds that the rules tend to choose.
    force
        Show R and its rules even if permuting samples found no significant overlap.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.sdef(adata)
    >>> ax = ec.pl.sdef(adata, show=False)
    """
    params = result_params(adata, key, "sdef")
    curves = facets(get.sdef_curve(adata, force=force, key=key), group=group)
    rules = facets(get.sdef(adata, force=force, key=key), group=group)
    axes = panels(curves, ax, _PANEL_SIZE)
    for panel, title in zip(axes, curves, strict=True):
        draw_curve(curves[title], rules[title], params, panel, log=log)
    return finish(axes, show, "sdef")


@public
def sdef_null(
    adata: AnnData,
    *,
    statistic: Literal["excess", "t_max"] = "excess",
    group: str | None = None,
    key: str = "sdef",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot the observed overlap against its null distribution, in the test with the largest p-value.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.sdef`.
    statistic
        The largest (O − E)/√E, which `pval` tests, or the largest T, which `pval_t_max` tests.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.sdef(adata)
    >>> ax = ec.pl.sdef_null(adata, show=False)
    """
    check_choice("statistic", statistic, ("excess", "t_max"))
    column, name = ("pval", "(O − E)/√E") if statistic == "excess" else ("pval_t_max", "T")
    params = result_params(adata, key, "sdef")
    table = result_table(adata, key, "sdef", "null")
    nulls = facets(table[table["statistic"] == statistic], group=group)
    tests = facets(get.sdef_tests(adata, key=key), group=group)
    axes = panels(nulls, ax, _PANEL_SIZE)
    for panel, title in zip(axes, nulls, strict=True):
        values, test = nulls[title]["value"].to_numpy(), tests[title].iloc[tests[title][column].argmax()]
        whose = f" of {wrapped(test['study'])}" if test["study"] else ""
        bins = np.histogram_bin_edges(values, 40).tolist()
        panel.hist(values[1:], bins, color=CALL_COLORS["none"], label=f"permuted {test['permuted']}{whose}")
        panel.axvline(values[0], color=_color(params), label=f"observed, p = {test[column]:.2g}")
        standardised = statistic == "excess" and len(params["studies"]) > 2 and test["permuted"] != "genes"
        panel.set(xlabel=f"Largest {'standardised ' * standardised}{name}\n{_subject(params)}", ylabel="Permutations")
        panel.margins(y=0.25)
        panel.legend(fontsize="small", loc="best", framealpha=0.9)
    return finish(axes, show, "sdef_null")


def draw_curve(curve: pd.DataFrame, rules: pd.DataFrame, params: Mapping[str, Any], ax: Axes, *, log: bool) -> None:
    """Draw one comparison, with the common genes along the top."""
    color, h = _color(params), curve["h"]
    ax.axhline(1, color=FAINT, linewidth=0.6)
    if curve["R"].notna().any():
        ax.fill_between(h, curve["R_low"], curve["R_high"], color=color, alpha=0.2, linewidth=0)
        ax.plot(h, curve["R"], color=color, linewidth=2.5, label=f"R with {100 * (1 - params['alpha']):g}% band")
    ax.plot(h, curve["T"], color=INK, linewidth=1, label="T")
    for number, (at, same) in enumerate(list(rules.groupby("h", sort=False))[:_MAX_MARKED]):
        names = [rule for rule in same["rule"] if not rule[0].isdigit()]
        label = f"{', '.join(names)}{': ' * bool(names)}h = {at:g}, {same['n_common'].iloc[0]:,} genes"
        ax.axvline(at, color=INK if names else FAINT, linewidth=0.9, linestyle=_LINE_STYLES[number % 3], label=label)

    if log:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
    marks = np.geomspace(h.min(), h.max(), 5) if log else np.linspace(h.min(), h.max(), 5)
    marked = curve.iloc[np.unique(np.abs(h.to_numpy()[:, None] - marks).argmin(axis=0))]
    if log and rules["h"].min() < h.min() / 10:  # a far threshold of the user's leaves the curve little room
        marked = marked.iloc[[0, -1]]
    top = ax.secondary_xaxis("top")
    top.set_xticks(marked["h"], [f"{count:,}" for count in marked["n_common"]])
    top.minorticks_off()
    top.set_xlabel("Common genes")
    ax.set_xlabel(f"Threshold h ({AXIS_LABELS[params['rank_by']]})\n{_subject(params)}")
    ax.set_ylabel("Observed / expected")
    ax.margins(y=0.2)
    ax.set_ylim(bottom=0)
    title = f"p = {rules['pval'].iloc[0]:.2g}, {rules['verdict'].iloc[0]}"
    ax.legend(title=title, fontsize="x-small", title_fontsize="small", loc="best")


def _color(params: Mapping[str, Any]) -> str:
    return CALL_COLORS["inverse" if params["direction"] == "opposite" else "equivalent"]


def _subject(params: Mapping[str, Any]) -> str:
    studies = params["studies"]
    names = wrapped(", ".join(studies), 36) if len(studies) <= 4 else f"{len(studies)} studies"
    return names + _DIRECTIONS[params["direction"]]
