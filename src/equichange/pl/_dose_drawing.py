"""Draw dose-response tables on an Axes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from scipy.special import expit

from ._canvas import FAINT, INK, literal
from ._scatter import draw_calls

_STATUS_COLORS = {"outside_range": "#999999", "unbounded": "#E69F00", "fitted": "#009E73"}


def draw_curves(values: pd.DataFrame, fits: Mapping[str, pd.Series], ax: Axes, colors: Mapping[str, str]) -> Axes:
    """Draw a table of :func:`equichange.get.dose_values`, with the gene's row of each study's result."""
    positive = values["dose"][values["dose"] > 0]
    first, last = positive.min(), positive.max()
    margin = (last / first) ** 0.1
    # A log axis has no 0, so the control gets a place of its own on the left.
    left, right, zero = first / margin, last * margin, first / margin**2.5
    _dose_axis(ax)
    strip = min(0.05 * (len(fits) + 1), 0.4)  # the share of the height that holds the intervals
    handles, labels = [], []
    for number, (study, fit) in enumerate(fits.items()):
        own, color = values[values["study"] == study], colors[study]
        handles.append(ax.scatter(own["dose"].replace(0, zero), own["value"], s=16, color=color, linewidths=0))
        notes = [literal(study)] * (len(fits) > 1) + [f"EC50 {_short(fit['ec50'])}"] * bool(np.isfinite(fit["ec50"]))
        labels.append(", ".join(notes + [fit["status"].replace("_", " ")] * (fit["status"] != "fitted")))
        if np.isfinite(fit["ec50"]):
            doses = np.geomspace(own["dose"][own["dose"] > 0].min() / margin, own["dose"].max(), 200)
            share = expit(-fit["b"] * (np.log(doses) - fit["log_ec50_raw"]))
            ax.plot(doses, fit["c"] + (fit["d"] - fit["c"]) * share, color=color)
            if (own["dose"] == 0).any():
                baseline = fit["c"] if fit["b"] < 0 else fit["d"]
                ax.plot([zero / margin**0.5, zero * margin**0.5], [baseline] * 2, color=color)
            _draw_interval(fit, ax, (left, right), (number + 1) * strip / (len(fits) + 1), color)
    bottom, top = ax.get_ylim()
    ax.set_ylim(top - (top - bottom) / (1 - strip), top)
    ax.set_xlim(left, right * margin**0.3)
    if (values["dose"] == 0).any():
        major, minor = ([t for t in ax.get_xticks(minor=m) if left <= t <= right] for m in (False, True))
        major = major if len(major) > 1 else [first, last]
        ax.set_xticks([zero, *major], ["0", *map(_short, major)])
        ax.set_xticks(minor, [""] * len(minor), minor=True)
        ax.axvline(first / margin**1.5, color=FAINT, linewidth=0.6, linestyle=":")
        ax.set_xlim(zero / margin, right * margin**0.3)
    ax.legend(handles, labels, fontsize="small", handletextpad=0.1, bbox_to_anchor=(0, strip, 1, 1 - strip), loc="best")
    return ax


def draw_shrinkage(table: pd.DataFrame, ax: Axes, tested: tuple[float, float]) -> Axes:
    """Draw one study's rows of :func:`equichange.get.dose_response`."""
    _dose_axis(ax, tested)
    ax.set_yscale("log")
    table = table[table["status"].isin(list(_STATUS_COLORS))]
    points = pd.DataFrame({"x": np.exp(table["log_ec50_raw"]), "y": table["ec50"], "call": table["status"]})
    ax.axline((tested[0],) * 2, (tested[1],) * 2, color=FAINT, linewidth=0.6, linestyle="--", zorder=0)
    return draw_calls(points, ax, _STATUS_COLORS)


def draw_prior(
    estimates: np.ndarray, prior: pd.DataFrame | None, ax: Axes, tested: tuple[float, float], label: str
) -> Axes:
    """Draw a histogram of log EC50s, and a mixture of normal distributions with its components."""
    _dose_axis(ax, tested)
    low, high = np.min([*estimates, np.log(tested[0])]) - 0.1, np.max([*estimates, np.log(tested[1])]) + 0.1
    edges = np.linspace(low, high, int(np.clip(2 * np.sqrt(len(estimates)), 10, 100)))
    density = np.histogram(estimates, edges)[0] / max(len(estimates), 1) / np.diff(edges)
    genes = f"{len(estimates):,} genes" + ", no prior" * (prior is None)
    ax.stairs(density, np.exp(edges), fill=True, color="#BBBBBB", label=genes)
    if prior is not None:
        at = np.linspace(low, high, 1000)
        weight, mean, sd = prior[["weight", "mean", "sd"]].to_numpy().T
        components = weight * np.exp(-(((at[:, None] - mean) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
        if len(prior) > 1:
            ax.plot(np.exp(at), components, color=INK, linewidth=0.6, linestyle="--")
        ax.plot(np.exp(at), components.sum(axis=1), color=INK, label=label)
    ax.legend(fontsize="small")
    return ax


def draw_accumulation(doses: np.ndarray, ax: Axes, tested: tuple[float, float], study: str, color: str) -> Axes:
    """Draw how many of the genes' doses lie at or below each tested dose."""
    _dose_axis(ax)
    steps = np.unique([*tested, *np.clip(doses, *tested)])
    label = f"{len(doses):,} responding" + f" in {literal(study)}" * bool(study)
    ax.step(steps, np.searchsorted(np.sort(doses), steps, side="right"), where="post", color=color, label=label)
    return ax


def _dose_axis(ax: Axes, tested: tuple[float, float] | None = None) -> None:
    ax.set_xscale("log")
    # By default, a short axis labels its minor ticks so densely that they overlap.
    ax.xaxis.set_minor_locator(LogLocator(subs=(2, 5)))
    if tested is not None:
        ax.axvspan(*tested, color=FAINT, alpha=0.12, linewidth=0, zorder=0)


def _short(dose: float) -> str:
    return f"{float(f'{dose:.3g}'):g}"


def _draw_interval(fit: pd.Series, ax: Axes, limits: tuple[float, float], height: float, color: str) -> None:
    """Draw the EC50 and its interval, with an arrow where they leave the limits."""
    log_limits = np.log(limits)
    ends = np.exp(np.clip([fit["ci_low"], fit["ci_high"]], *log_limits))
    style: dict[str, Any] = {"color": color, "transform": ax.get_xaxis_transform(), "scaley": False}
    ax.plot(ends, [height] * 2, linewidth=2, solid_capstyle="butt", **style)
    for end in fit["ci_low"], fit["ci_high"]:
        if not log_limits[0] <= end <= log_limits[1]:
            above = bool(end > log_limits[1])
            ax.plot(limits[above], height, marker=">" if above else "<", markersize=5, **style)
    if limits[0] <= fit["ec50"] <= limits[1]:
        ax.plot(fit["ec50"], height, marker="D", markersize=5, markerfacecolor="white", **style)
