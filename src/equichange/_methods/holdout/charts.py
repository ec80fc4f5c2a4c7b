"""What the report's page draws of held-out studies."""

import numpy as np
import pandas as pd

from ..._plots.palette import CONTROL_COLOR, DIRECTION_COLORS
from ..._runner.chapter import Part, Stored
from ..._runner.charts import Axis, Colors, Rows
from ..._runner.getters import result_table

SCORE_LABEL = "Score on the other studies' signature (SD)"


def sides_of(samples: pd.DataFrame) -> tuple[pd.Series, tuple[str, str]]:
    """Return which samples count as cases, and what to call them and the rest."""
    by_study = samples.groupby("study", sort=False)["effect"]
    is_case = (samples["effect"] > by_study.transform("mean")) | (by_study.transform("nunique") == 1)
    return is_case, ("case", "control") if (by_study.nunique() <= 2).all() else ("case, or above average", "the others")


def scores(stored: Stored, part: Part) -> Rows:
    """Show each study's cases and controls along the signature of the others."""
    samples = part.among(result_table(stored.adata, stored.key, "holdout", "scores"))
    if samples.empty:
        raise ValueError("The studies have no samples to score.")
    is_case, sides = sides_of(samples)
    samples = samples.assign(side=np.where(is_case, *sides), order=pd.factorize(samples["study"])[0] - is_case / 2)
    verdicts = samples["study"].map(part.rows.set_index("study")["verdict"].astype(str))
    samples = samples.assign(line=samples["study"].astype(str) + ": " + samples["side"], note=verdicts.where(is_case))
    colors = Colors("side", dict(zip(sides, (DIRECTION_COLORS["up"], CONTROL_COLOR), strict=True)))
    samples = samples.sort_values("order", kind="stable")
    return Rows(Axis("score", SCORE_LABEL), "line", samples, colors=colors, note="note", name="sample", block="study")
