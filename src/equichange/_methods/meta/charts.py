"""What the report's page draws of pooled effects."""

import numpy as np

from ..._plots.charts import N_GENES
from ..._plots.palette import DIRECTION_COLORS
from ..._runner.chapter import Part, Stored
from ..._runner.charts import Axis, Colors, Rows


def pooled(stored: Stored, part: Part) -> Rows:
    """Show the pooled effects of the genes that rank first."""
    genes = part.rows.dropna(subset="effect").head(N_GENES)
    ways = np.where(genes["effect"] > 0, "up", "down")
    genes = genes.assign(call=np.where(genes["padj"] < stored.params["alpha"], ways, "none"))
    axis = Axis("effect", "Pooled Hedges' g" if stored.params["effect"] == "hedges" else "Pooled log2 fold change")
    return Rows(axis, "gene", genes, colors=Colors("call", DIRECTION_COLORS), shown=["padj", "i2"], reference=0)
