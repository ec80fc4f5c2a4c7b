"""What the report says of `tl.sam`."""

from dataclasses import replace

from ..._runner.chapter import Plot, ResultTable
from ..de.report import BY_STUDY, DE
from . import charts, get

SAM = replace(
    DE,
    overview=None,
    title="Each study by itself, tested by SAM",
    tables=[*DE.tables, ResultTable("Thresholds", get.sam, "thresholds")],
    plots=[Plot(charts.observed, "Each gene's statistic against what permutations lead one to expect.", by=BY_STUDY)],
    method="""Each study was tested by the significance analysis of microarrays {{ cite("sam") }}, whose q-values are
        the adjusted p-values.""",
)
