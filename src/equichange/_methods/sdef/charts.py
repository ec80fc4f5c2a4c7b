"""What the report's page draws of the overlap of gene lists."""

import pandas as pd

from ..._plots.palette import CALL_COLORS, INK
from ..._runner.chapter import Part, Stored
from ..._runner.charts import Axis, Colors, Guide, Scatter
from . import get

AXIS_LABELS = {"pval": "p-value", "padj": "adjusted p-value", "log_fc": "share of genes, by |log2 fold change|"}


def overlap(stored: Stored, part: Part) -> Scatter:
    """Show how many times more genes the lists share than chance predicts, at each threshold."""
    curve = part.among(stored.read(get.sdef_curve))
    palette = {"T, as counted": INK, "R, with its band": CALL_COLORS["equivalent"]}
    counted, modelled = palette
    lines = [
        curve.assign(ratio=curve["T"], measure=counted),
        curve.assign(ratio=curve["R"], measure=modelled, low=curve["R_low"], high=curve["R_high"]),
    ]
    return Scatter(
        Axis("h", f"Threshold h ({AXIS_LABELS[stored.params['rank_by']]})", "log"),
        Axis("ratio", "Observed / expected"),
        "measure",
        curve[:0],
        Colors("measure", palette),
        ["n_common"],
        lines=pd.concat(lines),
        series="measure",
        guides=[Guide(0, 1)],
        from_zero=True,
    )
