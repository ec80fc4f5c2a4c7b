"""Each study's samples, scored by the others."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from ..._plots.canvas import Drawn, facets, finish, legend_above, panels, rows_height, shortened
from ..._plots.palette import CALL_COLORS, CONTROL_COLOR, DIRECTION_COLORS, FAINT, NOT_TESTED
from ..._public import public
from ..._runner.getters import result_table
from . import get
from .charts import SCORE_LABEL, sides_of

_VERDICT_COLORS = {"agrees": CALL_COLORS["equivalent"], "opposes": CALL_COLORS["inverse"], "unclear": CONTROL_COLOR}


@public
def holdout(
    adata: AnnData, *, group: str | None = None, key: str = "holdout", ax: Axes | None = None, show: bool | None = None
) -> Drawn:
    """Plot each study's samples along the signature of the other studies, with its AUC and verdict.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.holdout`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.holdout(adata)
    >>> ax = ec.pl.holdout(adata, show=False)
    """
    parts, scores = facets(get.holdout(adata, key=key), group=group), result_table(adata, key, "holdout", "scores")
    samples = {} if scores.empty else facets(scores, group=None)
    axes = panels(parts, ax, (6.8, rows_height(min(2 * max(map(len, parts.values())), 150))))
    for panel, (title, part) in zip(axes, parts.items(), strict=True):
        _draw_scores(part, samples.get(title, scores[:0]), panel)
    return finish(axes, show, "holdout")


def _draw_scores(verdicts: pd.DataFrame, samples: pd.DataFrame, ax: Axes) -> None:
    names = pd.Index(verdicts["study"])
    is_case, sides = sides_of(samples)
    # Steps of the golden ratio spread the points evenly, the same way each time.
    jitter = 0.24 * (np.arange(len(samples)) * 0.618 % 1 - 0.5)
    rows = names.get_indexer(samples["study"]) + np.where(is_case, -0.17, 0.17) + jitter
    for chosen, label, color in zip((is_case, ~is_case), sides, (DIRECTION_COLORS["up"], CONTROL_COLOR), strict=True):
        ax.scatter(samples["score"][chosen], rows[chosen], 14, color, alpha=0.8, linewidths=0, label=label)
    for row in range(1, len(names)):
        ax.axhline(row - 0.5, color=NOT_TESTED, linewidth=0.6)
    for row, study in enumerate(verdicts.itertuples()):
        facts = [f"AUC {study.auc:.2f}"] if np.isfinite(study.auc) else []
        facts += [f"p = {study.pval:.2g}" if np.isfinite(study.pval) else "no signature"]
        place: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points", "va": "center"}
        text, color = f"{study.verdict}\n{', '.join(facts)}", _VERDICT_COLORS[study.verdict]
        ax.annotate(text, (1, row), (6, 0), fontsize="small", color=color, **place)
        if np.isfinite(study.pval) and np.isnan(study.auc):
            ax.annotate("no samples to score", (0.5, row), (0, 0), ha="center", size="small", color=FAINT, **place)
    ax.set_yticks(range(len(names)), [shortened(name, 30) for name in names], fontsize="small")
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=SCORE_LABEL)
    ax.grid(False)
    legend_above(ax)
