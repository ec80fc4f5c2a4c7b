"""What the report's page draws of a screen."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._plots.palette import CONTROL_COLOR, SERIES_COLORS
from ..._runner.chapter import Part, Stored
from ..._runner.charts import Axis, Colors, Guide, Scatter
from ..._store.records import Screen, Study
from .get import screens_of

# The axis ends here, as real effects reach hundreds.
_TOP = 12
_N_POINTS = 200
EXPECTED, OBSERVED = "Expected by chance (−log10 p)", f"Observed (−log10 p, up to {_TOP})"
COLORS = dict.fromkeys(["guides", "control guides"], CONTROL_COLOR) | {"perturbations": SERIES_COLORS[1]}
COLORS |= dict.fromkeys(["odd guides", "odd control guides"], SERIES_COLORS[2])


def quantiles(screen: Screen, studies: Sequence[Study]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the lines and points of the calibration check: `x`, `y`, `guide`, `odd`, and a `label` of `COLORS`."""
    tested = screen.guides.reindex(columns=["member", "guide", "pval", "odd"]).dropna(subset="pval").sort_values("pval")
    tested["odd"] = tested["odd"].astype(bool)
    if len(tested) and not len(screen.calibration):
        points = tested.assign(x=_height(np.arange(1, len(tested) + 1) / (len(tested) + 1)), y=_height(tested["pval"]))
        points["label"] = np.where(points["odd"], "odd guides", "guides")
        return points[:0], points
    x, y = _of_perturbations(studies)
    together = pd.DataFrame({"x": x, "y": y, "guide": "all perturbations", "odd": False, "label": "perturbations"})
    if tested.empty:
        return together, together[:0]
    lines = screen.calibration.assign(
        x=_height(screen.calibration["expected"]), y=_height(screen.calibration["observed"])
    )
    lines["odd"] = lines["guide"].isin(tested["guide"][tested["odd"] & (tested["member"] < 0)])
    lines["label"] = np.where(lines["odd"], "odd control guides", "control guides")
    ends = lines.sort_values(["y", "x"], ascending=[False, True]).drop_duplicates("guide")
    return pd.concat([lines.sort_values("odd", kind="stable"), together]), ends


def calibration(stored: Stored, part: Part) -> Scatter:
    """Put the p-values of the control guides, and of all perturbations, against those of pure chance."""
    screens = screens_of(stored.adata, stored.key)
    drawn = [quantiles(screen, studies) for screen, studies in screens.items()]
    lines, points = (
        pd.concat(
            rows.assign(guide=rows["guide"].astype(str) + ("" if screen.label is None else f" in {screen.label}"))
            for screen, rows in zip(screens, tables, strict=True)
        )
        for tables in zip(*drawn, strict=True)
    )
    x, y, colors = Axis("x", EXPECTED), Axis("y", OBSERVED), Colors("label", COLORS)
    return Scatter(x, y, "guide", points, colors, lines=lines, series="guide", guides=[Guide(1)], ringed="odd")


def _of_perturbations(studies: Sequence[Study]) -> tuple[np.ndarray, np.ndarray]:
    """Return the quantiles of all perturbations' p-values, out to the smallest: the hits are few among all pairs."""
    pvalues = np.concatenate([study.table["pval"] for study in studies], dtype=np.float32)
    ordered = np.sort(pvalues[~np.isnan(pvalues)])
    ranks = np.unique(np.geomspace(1, max(len(ordered), 1), _N_POINTS).round().astype(int))[: len(ordered)]
    return _height(ranks / (len(ordered) + 1)), _height(ordered[ranks - 1])


def _height(pvalues: np.ndarray | pd.Series) -> np.ndarray:
    return -np.log10(np.maximum(np.asarray(pvalues, float), 10.0**-_TOP))
