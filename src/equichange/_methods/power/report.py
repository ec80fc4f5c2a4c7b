"""What the report says of `tl.power`."""

import pandas as pd

from ..._runner.chapter import Chapter, Finding, Plot, ResultTable, Stored
from . import charts, get


def _power(stored: Stored, rows: pd.DataFrame) -> Finding:
    def outlook(row: pd.Series) -> str:
        return f"{row['n_calls']:,.0f} (range {row['n_calls_low']:,.0f} to {row['n_calls_high']:,.0f})"

    smallest, largest = rows.iloc[0], rows.iloc[-1]
    headline = f"With {largest['n_samples']:,.0f} samples per group, the expected calls are {outlook(largest)}."
    detail = f"With {smallest['n_samples']:,.0f}, they are {outlook(smallest)}." if len(rows) > 1 else ""
    return Finding(headline, detail, largest["n_calls"])


POWER = Chapter(
    title="Samples for the next experiment",
    tables=[ResultTable("Sizes", get.power)],
    find=_power,
    caveat="""
        A call is a gene found to change in the same or in opposite directions. The forecast takes the new samples to be
        like these. The range holds 95% of the simulations.""",
    plots=[Plot(charts.expected_calls, "The expected number of calls at each size of group, with its range.")],
    method="""
        Power was predicted from {{ n_resamples }} simulations per size, with {{ studies | joined }} as the pilot, for a
        false discovery rate of {{ alpha | percent }}.""",
)
