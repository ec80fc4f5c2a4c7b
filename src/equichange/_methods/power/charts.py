"""What the report's page draws of predicted power."""

from ..._runner.chapter import Part, Stored
from ..._runner.charts import Axis, Scatter


def expected_calls(stored: Stored, part: Part) -> Scatter:
    """Put the expected number of calls against the size of the groups."""
    sizes = part.rows.assign(size=[f"{n:,.0f} per group" for n in part.rows["n_samples"]])
    return Scatter(
        Axis("n_samples", "Samples per group, or pairs"),
        Axis("n_calls", "Expected calls, with 95% range"),
        "size",
        sizes,
        shown=["n_calls_low", "n_calls_high", "power"],
        lines=sizes.assign(low=sizes["n_calls_low"], high=sizes["n_calls_high"]),
        from_zero=True,
    )
