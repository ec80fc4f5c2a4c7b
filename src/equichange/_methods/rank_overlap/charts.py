"""What the report's page draws of the overlap of rankings."""

import numpy as np

from ..._plots.palette import AGREEMENT_RAMP
from ..._runner.chapter import Part, Stored
from ..._runner.charts import Axis, Matrix
from . import get

# For each quadrant, whether it lies at the right and at the top.
CORNERS = {"up": (1, 1), "down": (0, 0), "up_down": (1, 0), "down_up": (0, 1)}
# A map of pure chance peaks at about 4, and should look pale.
SMALLEST_REACH = 10


def overlap(stored: Stored, part: Part) -> Matrix:
    """Map how far the top genes overlap at every pair of ranks."""
    cells = part.among(stored.read(get.rank_overlap_map))
    peaks = part.rows[part.rows["pval"] < stored.params["alpha"]]
    keys = ["quadrant", "rank_a", "rank_b"]
    is_up = np.array([CORNERS[quadrant] for quadrant in cells["quadrant"]])
    ranks = cells[["rank_a", "rank_b"]].to_numpy()
    a, b = (
        [f"{rank:,} {'up' if up else 'down'}" for rank, up in zip(ranks[:, at], is_up[:, at], strict=True)]
        for at in (0, 1)
    )
    cells = cells.assign(
        a=a,
        b=b,
        signed=cells["surprise"] * np.where(is_up[:, 0] == is_up[:, 1], 1, -1),
        is_peak=cells.set_index(keys).index.isin(peaks.set_index(keys).index),
    )
    places = np.where(is_up, 2 * ranks.max() + 1 - ranks, ranks)
    reach = max(cells["surprise"].max(), SMALLEST_REACH)
    across, down = (
        Axis(side, f"Top genes of {study}") for side, study in zip("ab", stored.params["studies"], strict=True)
    )
    value = Axis("signed", "−log10 p, negative for opposite ways")
    cells = cells.iloc[np.lexsort([places[:, 0], -places[:, 1]])]
    return Matrix(down, across, value, cells, AGREEMENT_RAMP, (-reach, reach), "is_peak", is_map=True)
