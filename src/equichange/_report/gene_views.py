"""What the page needs to show any gene: how each study calls it, its intervals, and its samples."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._numerics.tails import critical_value
from .._plots.charts import studies_of
from .._runner.chapter import GeneView, Stored
from .._runner.charts import SampleChart
from .._store.records import Study
from .content import Section
from .figures import headings_of, packed_chart
from .packing import Blob, packed_values
from .tables import LEGEND, Column, Sheet

# `data.js` numbers them alike. A gene is `changed` if its test has no direction.
_STATES = ["untested", "none", "up", "down", "changed"]
_USUAL_ALPHA = 0.05
# At most, in base 64: for a value, and for a gene's range in a figure.
_VALUE_BYTES, _RANGE_BYTES = 1.34, 10


@dataclass
class ShownStudies:
    """The studies under one key."""

    section: Section
    stored: Stored
    view: GeneView

    @cached_property
    def studies(self) -> list[Study]:
        return list(self.stored.read(studies_of).values())

    @property
    def alpha(self) -> float:
        return self.stored.params.get("fdr", _USUAL_ALPHA)

    @cached_property
    def states(self) -> np.ndarray:
        """Studies × genes, as positions in `_STATES`."""
        states = np.empty((len(self.studies), self.stored.adata.n_vars), np.uint8)
        for own, study in zip(states, self.studies, strict=True):
            table, sign = study.table, np.zeros(len(own))
            if "log_fc" in table:
                sign = np.where(np.isnan(log_fc := table["log_fc"]), table["stat"], log_fc)
            is_tested, is_called = ~np.isnan(table["pval"]), table["padj"] < self.alpha
            own[:] = np.select([~is_tested, ~is_called, sign > 0, sign < 0], range(4), 4)
        return states

    def calls(self) -> dict[str, Any]:
        """Pack the states, by which tables are filtered."""
        is_one = len({study.name for study in self.studies}) == 1
        listed = []
        for study in self.studies:
            label = study.group if is_one and study.group else ", ".join(filter(None, [study.name, study.group]))
            listed.append({"study": study.name, "group": study.group or "", "label": label})
        return {
            "studies": listed,
            "meaning": f"By each one's own test, at an adjusted p-value below {self.alpha:g}.",
            "is_signed": bool(np.isin([2, 3], np.flatnonzero(np.bincount(self.states.ravel()))).any()),
            "blob": Blob.of_bytes(self.states.reshape(1, -1)),
        }

    def with_intervals(self, sheet: Sheet) -> Sheet:
        """Add each gene's call and interval to a table of fold changes."""
        rows = sheet.rows
        if "log_fc" not in rows or rows.empty:
            return sheet
        log_fc = rows["log_fc"].to_numpy()
        is_called = rows["padj"].to_numpy() < self.alpha if "padj" in rows else False
        ways = np.select([is_called & (log_fc > 0), is_called & (log_fc < 0)], [1, 2], 0)
        added = {"call": pd.Categorical.from_codes(ways, ["none", "up", "down"])}
        if "se" in rows:
            df = rows["df"].to_numpy() if "df" in rows else np.full(len(rows), np.inf)
            half = critical_value(_USUAL_ALPHA, np.fmin(df, np.inf)) * rows["se"].to_numpy()
            added = {"ci_low": log_fc - half, "ci_high": log_fc + half} | added
        at = rows.columns.get_loc("log_fc") + 1
        columns = [Column(name, *LEGEND["estimates"][name]) for name in added]
        rows = rows.copy(deep=False)
        for place, (name, values) in enumerate(added.items(), at):
            rows.insert(place, name, values)
        return replace(sheet, rows=rows, columns=[*sheet.columns[:at], *columns, *sheet.columns[at:]])


class Samples:
    """The figures of any gene's samples, for as many genes as there is room for."""

    def __init__(self, studies: ShownStudies, ranked: pd.Index) -> None:
        self.studies, self.ranked, self.problem = studies, ranked, ""
        self.charts: list[SampleChart] = []
        try:
            self.charts = list(studies.view.samples(studies.stored))
        except ValueError as error:
            self._explain(error)
        tables = [getattr(one.chart, name, None) for one in self.charts for name in ("rows", "lines")]
        width = sum(len(table) for table in tables if table is not None)
        self.gene_bytes = _VALUE_BYTES * width + _RANGE_BYTES * len(self.charts)

    def packed(self, room: float) -> list[dict[str, Any]]:
        """Pack the genes that rank highest."""
        if not self.charts:
            return []
        genes, headings = self.studies.stored.adata.var_names, headings_of(self.studies.section)
        at = np.sort(genes.get_indexer(self.ranked[: max(round(room / self.gene_bytes), 1)]))
        try:
            return [
                {"label": one.label, "marks_estimates": one.marks_estimates}
                | {"chart": packed_chart(one.chart, genes, headings)}
                | packed_values(one.values(at), genes[at], genes)
                for one in self.charts
            ]
        except ValueError as error:
            self._explain(error)
            return []

    def _explain(self, error: ValueError) -> None:
        self.problem = f"The samples cannot be shown. {error}".replace("`", "")
