"""What the report says alike of several methods."""

import pandas as pd

from .._store.results import read_result
from .chapter import Stored
from .words import count, joined


def alike_and_opposite(stored: Stored, rows: pd.DataFrame, size: str = "") -> str:
    """Count and name the calls of a pair, by direction. `size` says what else they claim."""
    a, b = stored.params["studies"]
    alike, opposite = (rows[rows["call"] == call] for call in ("equivalent", "inverse"))
    n = pd.concat([alike, opposite])["direction"].value_counts()
    text = f"Both tested {count((rows['status'] == 'tested').sum(), 'gene')}."
    if len(alike):
        text += f" Up in both{size}: {n['up']:,}; down in both: {n['down']:,}. {stored.top(alike)}"
    if len(opposite):
        text += f"\nUp in {a} and down in {b}{size}: {n['up_down']:,}; the reverse: {n['down_up']:,}."
        text += f" {stored.top(opposite)}"
    return text


def opposing_cautions(stored: Stored) -> list[str]:
    """Name the studies that a result found to oppose the rest."""
    checks = read_result(stored.adata, stored.key, stored.params["kind"]).tables.get("checks")
    if checks is None or not checks["opposes"].any():
        return []
    names = [" in ".join(labels) for labels in checks[checks["opposes"]].filter(["study", "group"]).to_numpy()]
    return [
        f"The changes of {joined(names)} oppose those of the rest. If that is unexpected, case and control may be "
        "swapped there."
    ]
