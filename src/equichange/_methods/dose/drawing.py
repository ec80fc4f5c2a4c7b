"""Draw dose curves, priors, accumulations and gene sets on an Axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ..._plots.canvas import literal, wrapped
from ..._plots.palette import FAINT, INK
from ..._plots.scatter import draw_calls
from .views import DoseView

_STATUS_COLORS = {"outside_range": "#999999", "unbounded": "#E69F00", "fitted": "#009E73"}
# About so many characters of tick labels fit an inch, at a font size of 1 point.
_CHARACTERS_PER_INCH = 112
_MAX_ABOVE = 8


def draw_curves(gene: str, studies: Sequence[DoseView], values: Sequence[pd.DataFrame], ax: Axes) -> Axes:
    """Draw a gene's samples and curve in each study, and below them its EC50 or BMD with the limits."""
    tested = np.unique(np.concatenate([samples["dose"] for samples in values]))
    benchmarks = [study.interval(gene)[0] for study in studies if study.bmr is not None]
    first, last = np.nanmin([*tested[tested > 0], *benchmarks]), tested[-1]
    margin = (last / first) ** 0.1
    # A log axis has no 0, so the control gets a place of its own on the left.
    left, right, zero = first / margin, last * margin, first / margin**2.5
    ax.set_xscale("log")
    strip = min(0.05 * (len(studies) + 1), 0.4)  # the share of the height that holds the intervals
    handles = []
    for number, (study, samples) in enumerate(zip(studies, values, strict=True)):
        color, doses = study.color, np.geomspace(left, study.tested[1], 200)
        handles.append(ax.scatter(samples["dose"].replace(0, zero), samples["value"], s=16, color=color, linewidths=0))
        baseline, *curve = study.curves(study.table.index.get_indexer([gene]), np.append(0, doses))[0]
        if np.isfinite(curve).all():
            ax.plot(doses, curve, color=color)
            if (samples["dose"] == 0).any():
                ax.plot([zero / margin**0.5, zero * margin**0.5], [baseline] * 2, color=color)
            if study.bmr is not None:
                response = study.bmr * study.table.loc[gene, "sd"]
                ax.axhspan(baseline - response, baseline + response, color=color, alpha=0.12, linewidth=0, zorder=0)
        if np.isfinite((interval := study.interval(gene))[0]):
            _draw_interval(interval, ax, (left, right), (number + 1) * strip / (len(studies) + 1), color)
    bottom, top = ax.get_ylim()
    ax.set_ylim(top - (top - bottom) / (1 - strip), top)
    if tested[0] == 0:
        ax.axvline(first / margin**1.5, color=FAINT, linewidth=0.6, linestyle=":")
    ax.set_xlim(zero / margin if tested[0] == 0 else left, right * margin**0.3)
    _mark_doses(ax, np.where(tested > 0, tested, zero), [_short(dose) for dose in tested])
    labels = [_describe(gene, study, named=len(studies) > 1) for study in studies]
    return series_legend(ax, handles, labels)


def series_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> Axes:
    """List the series between the panel and its title, unless so many would leave no room for the panel."""
    style: dict[str, Any] = {"frameon": False, "fontsize": "small", "borderpad": 0, "labelspacing": 0.2}
    if len(labels) > _MAX_ABOVE:
        ax.legend(handles, labels, fontsize="x-small", loc="upper left")
    else:
        ax.legend(handles, labels, loc="lower center", bbox_to_anchor=(0.5, 1), handletextpad=0.4, **style)
        ax.set_title(ax.get_title(), pad=10 + 11 * len(labels))
    return ax


def draw_sets(table: pd.DataFrame, ax: Axes, color: str) -> Axes:
    """Draw rows of :func:`equichange.get.point_of_departure`, from the top."""
    if table.empty:
        ax.text(0.5, 0.5, "No gene set is active", ha="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return ax
    rows = np.arange(len(table))
    ax.axvline(table["bmd"].iloc[0], color=FAINT, linewidth=0.6, linestyle="--")
    ax.hlines(rows, table["bmdl"], table["bmdu"], colors=color, linewidth=1.5)
    ax.scatter(table["bmd"], rows, color=color, s=20, zorder=3)
    names = [name if len(name) <= 70 else f"{name[:69]}…" for name in table["set"].str.replace("_", " ")]
    labels = [wrapped(f"{name} ({n})", 40) for name, n in zip(names, table["n_genes"], strict=True)]
    ax.set_yticks(rows, labels, fontsize="small")
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.set_xscale("log")
    _plain_ticks(ax.xaxis)
    return ax


def draw_shrinkage(table: pd.DataFrame, ax: Axes, tested: tuple[float, float]) -> Axes:
    """Draw one study's rows of :func:`equichange.get.dose_response`."""
    _dose_axis(ax, tested)
    ax.set_yscale("log")
    table = table[table["status"].isin(list(_STATUS_COLORS))]
    points = pd.DataFrame({"x": np.exp(table["log_ec50_raw"]), "y": table["ec50"], "call": table["status"]})
    ax.axline((tested[0],) * 2, (tested[1],) * 2, color=FAINT, linewidth=0.6, linestyle="--", zorder=0)
    draw_calls(points, ax, _STATUS_COLORS)
    _plain_ticks(ax.xaxis)
    _plain_ticks(ax.yaxis)
    return ax


def draw_prior(
    estimates: np.ndarray, prior: pd.DataFrame | None, ax: Axes, tested: tuple[float, float], label: str
) -> Axes:
    """Draw a histogram of log EC50s, and a mixture of normal distributions with its components."""
    _dose_axis(ax, tested)
    low, high = np.min([*estimates, np.log(tested[0])]) - 0.1, np.max([*estimates, np.log(tested[1])]) + 0.1
    edges = np.linspace(low, high, int(np.clip(2 * np.sqrt(len(estimates)), 10, 100)))
    density = np.histogram(estimates, edges)[0] / max(len(estimates), 1) / np.diff(edges)
    genes = f"{len(estimates):,} genes, no prior" if prior is None else f"{len(estimates):,} genes"
    ax.stairs(density, np.exp(edges), fill=True, color="#BBBBBB", label=genes)
    if prior is not None:
        at = np.linspace(low, high, 1000)
        weight, mean, sd = prior[["weight", "mean", "sd"]].to_numpy().T
        components = weight * np.exp(-(((at[:, None] - mean) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
        if len(prior) > 1:
            ax.plot(np.exp(at), components, color=INK, linewidth=0.6, linestyle="--")
        ax.plot(np.exp(at), components.sum(axis=1), color=INK, label=label)
    _plain_ticks(ax.xaxis)
    ax.legend(fontsize="small")
    return ax


def draw_accumulation(doses: np.ndarray, ax: Axes, tested: tuple[float, float], label: str, color: str) -> Axes:
    """Draw how many of the genes' doses lie at or below each tested dose."""
    ax.set_xscale("log")
    steps = np.unique([*tested, *np.clip(doses, *tested)])
    ax.step(steps, np.searchsorted(np.sort(doses), steps, side="right"), where="post", color=color, label=label)
    _plain_ticks(ax.xaxis)
    return ax


def _dose_axis(ax: Axes, tested: tuple[float, float]) -> None:
    ax.set_xscale("log")
    ax.axvspan(*tested, color=FAINT, alpha=0.12, linewidth=0, zorder=0)


def _plain_ticks(axis: Axis) -> None:
    """Label a log axis with plain numbers, as many as its range has room for."""
    low, high = axis.axes.get_xlim() if axis is axis.axes.xaxis else axis.axes.get_ylim()
    steps = (1,) if high > 1000 * low else (1, 3) if high > 50 * low else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps, numticks=6 if len(steps) == 1 else 12))
    axis.set_major_formatter(FuncFormatter(lambda dose, _: _short(dose)))
    axis.set_minor_formatter(NullFormatter())


def _mark_doses(ax: Axes, positions: np.ndarray, labels: list[str]) -> None:
    """Put a tick at each tested dose, and label those that have room, from the highest."""
    low, high = np.log(ax.get_xlim())
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    character = (high - low) * float(ax.get_xticklabels()[0].get_fontsize()) / (inches * _CHARACTERS_PER_INCH)
    shown, edge = [], np.inf
    for number in reversed(range(len(labels))):
        centre, half = np.log(positions[number]), (len(labels[number]) + 0.6) * character / 2
        if centre + half <= edge:
            shown.append(number)
            edge = centre - half
    ax.set_xticks(positions[shown[::-1]], [labels[number] for number in shown[::-1]])
    ax.set_xticks(positions[:100], [""] * len(positions[:100]), minor=True)


def _short(dose: float) -> str:
    return f"{float(f'{dose:.3g}'):g}"


def _describe(gene: str, study: DoseView, *, named: bool) -> str:
    fit, estimate = study.table.loc[gene], study.interval(gene)[0]
    notes = [literal(study.study.name)] if named else []
    if np.isfinite(estimate):
        notes.append(f"EC50 {_short(estimate)}" if study.bmr is None else f"{fit['model']}, BMD {_short(estimate)}")
    if fit["status"] != "fitted":
        notes.append(fit["status"].replace("_", " "))
    return ", ".join(notes)


def _draw_interval(interval: np.ndarray, ax: Axes, limits: tuple[float, float], height: float, color: str) -> None:
    """Draw an estimate and its limits, with an arrow where they leave the axis."""
    estimate, *ends = interval
    style: dict[str, Any] = {"color": color, "transform": ax.get_xaxis_transform(), "scaley": False}
    ax.plot(np.clip(ends, *limits), [height] * 2, linewidth=2, solid_capstyle="butt", **style)
    for end in ends:
        if not limits[0] <= end <= limits[1]:
            above = bool(end > limits[1])
            ax.plot(limits[above], height, marker=">" if above else "<", markersize=5, **style)
    if limits[0] <= estimate <= limits[1]:
        ax.plot(estimate, height, marker="D", markersize=5, markerfacecolor="white", **style)
