"""One gene's samples."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from ..._plots.canvas import MAX_PANELS, Drawn, facets, finish, literal, panels, wrapped
from ..._plots.genes import gene_labels
from ..._plots.palette import FAINT, INK, label_palette
from ..._public import public
from ..._runner.getters import gene_ids
from ..._runner.words import joined
from . import get
from .get import condition_colors
from .samples import fitted_studies
from .values import series_variable, with_designs

_GAP, _MAX_LABELS = 1.6, 24


@public
def gene(
    adata: AnnData,
    gene: str,
    *,
    studies: Sequence[str] | None = None,
    group: str | None = None,
    gene_symbols: str | None = None,
    key: str = "de",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot one gene's samples in every study. Bars are means, and lines join paired samples.

    Slopes, and series of times or doses against one control, are drawn along their numbers.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de`. The colours in `uns["<condition>_colors"]` are used.
    gene
        One of `var_names`.
    studies
        The studies to show. Default: all that have samples.
    key
        Where the studies are stored.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ax = ec.pl.gene(adata, "IFI44L", show=False)
    """
    (gene,) = gene_ids(adata, [gene], gene_symbols)
    fitted = {study.name: study for study in fitted_studies(adata, studies, key)}
    if len(fitted) > MAX_PANELS:
        raise ValueError(
            f"A figure holds {MAX_PANELS} studies, but there are {len(fitted)}. Choose some with `studies=`."
        )
    table = get.gene_values(adata, gene, studies=studies, key=key)
    table = with_designs(table, list(fitted.values()))
    variable = series_variable(table, list(fitted.values()))
    along_numbers = variable is not None

    table = table if along_numbers else _with_contrasts_joined(table)
    parts = facets(table, group=group)
    n_columns = len(table[["study", "label"]].drop_duplicates())
    axes = panels(parts, ax, (None if along_numbers else 1.5 + 0.85 * np.clip(n_columns, 4, 2 * MAX_PANELS), None))
    (name,) = gene_labels(adata, [gene], gene_symbols)
    for panel, part in zip(axes, parts.values(), strict=True):
        if along_numbers:
            draw_trajectories(part, panel).set_xlabel(literal(variable))
        else:
            draw_samples(part, panel, condition_colors(adata, key))
        panel.set_ylabel(f"{literal(name)}: log$_2$ {'ratio' if (part['kind'] == 'ratio').all() else 'expression'}")
    return finish(axes, show, "gene")


def _with_contrasts_joined(table: pd.DataFrame) -> pd.DataFrame:
    """Show the contrasts that rest on the same labelled samples once, under all their names."""
    alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name, rows in table[table["kind"] == "contrast"].groupby("study", sort=False):
        alike.setdefault(tuple(zip(rows["sample"], rows["label"], strict=True)), []).append(name)
    table = table[~table["study"].isin([name for _, *others in alike.values() for name in others])]
    return table.assign(study=table["study"].replace({names[0]: joined(names, 3) for names in alike.values()}))


def draw_trajectories(table: pd.DataFrame, ax: Axes) -> Axes:
    """Draw each `series` along its `number`: through the means, or as a straight line for a slope."""
    palette, lines = label_palette(table["series"], None, {}), []
    for series, color in palette.items():
        samples = table[table["series"] == series].drop_duplicates("sample").dropna(subset="value")
        ax.scatter(samples["number"], samples["value"], s=16, color=color, linewidths=0, alpha=0.7)
        means = samples.groupby("number")["value"].mean()
        if (samples["kind"] != "groups").all() and len(means) > 1:
            means[:] = np.polynomial.Polynomial.fit(samples["number"], samples["value"], 1)(means.index.to_numpy())
        lines += ax.plot(means.index, means, color=color, linewidth=1.8)
    if len(palette) > 1:
        names = list(map(wrapped, palette))
        ax.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def draw_samples(table: pd.DataFrame, ax: Axes, colors: Mapping[str, str]) -> Axes:
    """Draw a column of points per study and label, the control first."""
    ticks, names, start = {}, {}, 0.0
    jitter = np.random.default_rng(0)
    for study, samples in table.groupby("study", sort=False):
        if samples["label"].nunique() > _MAX_LABELS:
            raise ValueError(
                f"Study {study!r} has over {_MAX_LABELS} distinct values of its variables, too many for a column each. "
                "Draw a slope without other kinds of study, or plot the table of `get.gene_values`."
            )
        ordered = samples.sort_values(["number", "label_rank"])["label"]
        palette = label_palette(ordered, samples["control"].iloc[0], colors)
        columns = {label: start + number for number, label in enumerate(palette)}
        samples = samples.assign(
            x=samples["label"].map(columns).astype(float) + jitter.uniform(-0.14, 0.14, len(samples))
        )
        note = " (not measured)" if samples["value"].isna().all() else ""
        names[start + (len(columns) - 1) / 2] = wrapped(study, max(15, 7 * len(columns))) + note
        for _, pair in samples.groupby("block"):
            if len(pair) == 2:
                ax.plot(pair["x"], pair["value"], color=FAINT, linewidth=0.5, zorder=1)
        for label, centre in columns.items():
            side = samples[samples["label"] == label]
            ax.scatter(side["x"], side["value"], s=18, color=palette[label], linewidths=0, alpha=0.85, zorder=2)
            ax.plot([centre - 0.3, centre + 0.3], [side["value"].mean()] * 2, color=INK, linewidth=1.5, zorder=3)
            ticks[centre] = wrapped(label, 22)
        start += len(columns) - 1 + _GAP
    crowded = max(map(len, ticks.values())) > 9
    slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(list(ticks), list(ticks.values()), minor=False, fontsize="small", **slant)
    top = ax.secondary_xaxis("top")
    top.set_xticks(list(names), list(names.values()), fontsize="small")
    top.tick_params(length=0)
    ax.set_xlim(-0.6, max(ticks) + 0.6)
    ax.grid(False, axis="x")
    return ax
