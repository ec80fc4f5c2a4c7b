"""What the report's page draws of SAM."""

import numpy as np

from ..._plots.palette import DIRECTION_COLORS
from ..._runner.chapter import Part, Stored
from ..._runner.charts import Axis, Colors, Guide, Scatter
from . import get


def observed(stored: Stored, part: Part) -> Scatter:
    """Put each gene's statistic against the one that permutations lead one to expect."""
    genes = part.among(stored.read(get.sam_genes)).dropna(subset="stat")
    call = np.where(genes["padj"] < stored.params["alpha"], np.where(genes["stat"] > 0, "up", "down"), "none")
    colors = Colors("call", DIRECTION_COLORS, counted=True)
    x, y = Axis("expected", "Expected d"), Axis("stat", "Observed d")
    return Scatter(x, y, "gene", genes.assign(call=call), colors, ["padj"], guides=[Guide(1)])
