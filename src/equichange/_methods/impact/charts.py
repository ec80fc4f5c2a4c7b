"""What the report's page draws of impacts."""

import numpy as np

from ..._plots.palette import DIRECTION_COLORS, FAINT
from ..._runner.chapter import Part, Stored
from ..._runner.charts import Axis, Colors, Rows
from . import get

COLORS = {"changes": DIRECTION_COLORS["up"], "not shown to change": FAINT}
_N_STUDIES = 25


def largest(stored: Stored, part: Part) -> Rows:
    """Show the studies that change most."""
    shown = part.rows.assign(label=get.row_labels(part.rows)).head(_N_STUDIES)
    shown = shown.assign(verdict=np.where(shown["padj"] < stored.params["alpha"], *COLORS))
    axis = Axis("impact", "Impact (root mean square of the true log2 fold changes)")
    return Rows(axis, "label", shown, colors=Colors("verdict", COLORS), shown=["padj", "n_changed"], reference=0)
