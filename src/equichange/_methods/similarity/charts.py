"""What the report's page draws of how alike whole studies are."""

import numpy as np
import pandas as pd
import scipy

from ..._plots.charts import pair_cells
from ..._plots.palette import AGREEMENT_RAMP, CALL_COLORS
from ..._runner.chapter import Part, Stored
from ..._runner.charts import Axis, Colors, Matrix, Rows

LABEL = "Correlation of the true effects"
MOST_WITH_NUMBERS, MOST_WITH_DOTS, _MOST_NAMES = 12, 60, 100
_WIDEST_SHOWN, _MOST_LISTED = 1.5, 6


def likeness(stored: Stored, part: Part) -> Rows | Matrix:
    """List a few pairs with their intervals, or cluster many."""
    if len(pairs := part.rows) <= _MOST_LISTED:
        pairs = pairs.assign(pair=pairs["study_a"].astype(str) + " and " + pairs["study_b"].astype(str))
        pairs["note"] = np.where(pairs["correlation"].isna(), "too little change", "")
        colors = Colors("call", CALL_COLORS)
        return Rows(Axis("correlation", LABEL), "pair", pairs, colors=colors, shown=["padj"], reference=0, note="note")
    n_studies = len(pd.unique(pairs[["study_a", "study_b"]].to_numpy().ravel()))
    pairs = most_related(pairs)
    names, matrix = correlations(pairs)
    order = clustered(matrix)
    cells = pair_cells(pairs.assign(called=pairs["call"] != "none"), names[order])
    cells["correlation"] = matrix[np.ix_(order, order)].ravel()
    note = f"The {len(names)} of {n_studies:,} with the strongest relations" if len(names) < n_studies else ""
    axes = Axis("study_a"), Axis("study_b", note), Axis("correlation", LABEL)
    return Matrix(*axes, cells, AGREEMENT_RAMP, (-1, 1), "called", ["ci_low", "ci_high", "padj"])


def most_related(pairs: pd.DataFrame) -> pd.DataFrame:
    """Keep as many studies as a matrix can name, taking those of the strongest pairs first."""
    called = (pairs["call"] != "none").to_numpy()
    # The end of the interval nearer to 0 counts, as a weak study's estimate is often ±1.
    shown_size = np.fmax(pairs["ci_low"], -pairs["ci_high"]).where(called, 0)
    ranked = pairs[["study_a", "study_b"]].to_numpy()[np.lexsort([pairs["pval"], -shown_size, ~called])]
    names = pd.unique(ranked.ravel())
    n_related = len(pd.unique(ranked[: called.sum()].ravel()))
    chosen = names if len(names) <= _MOST_NAMES else names[: np.clip(n_related, MOST_WITH_NUMBERS, MOST_WITH_DOTS)]
    kept = pairs[pairs["study_a"].isin(chosen) & pairs["study_b"].isin(chosen)]
    kept.attrs["n_studies"] = len(names)
    return kept


def correlations(pairs: pd.DataFrame) -> tuple[pd.Index, np.ndarray]:
    """Return the studies, and the square of their correlations. One that shows no effect has only NaN."""
    codes, names = pd.factorize(pd.concat([pairs["study_a"], pairs["study_b"]]))
    first, second = codes.reshape(2, -1)
    matrix = np.full((len(names), len(names)), np.nan)
    # A weak study's estimates are often ±1, and would outshine the real ones where no numbers are written.
    is_vague = (pairs["ci_high"] - pairs["ci_low"] > _WIDEST_SHOWN) & (len(names) > MOST_WITH_NUMBERS)
    matrix[first, second] = matrix[second, first] = pairs["correlation"].mask(is_vague)
    np.fill_diagonal(matrix, np.where(np.isnan(matrix).all(axis=1), np.nan, 1))
    return names, matrix


def clustered(matrix: np.ndarray) -> np.ndarray:
    """Order the studies by average linkage, with those that show no effect last."""
    has_effect = ~np.isnan(matrix.diagonal())
    active = np.flatnonzero(has_effect)
    if len(active) > 2:
        distances = scipy.spatial.distance.squareform(1 - np.nan_to_num(matrix[np.ix_(active, active)]), checks=False)
        tree = scipy.cluster.hierarchy.linkage(distances, "average", optimal_ordering=True)
        active = active[scipy.cluster.hierarchy.leaves_list(tree)]
    return np.append(active, np.flatnonzero(~has_effect))
