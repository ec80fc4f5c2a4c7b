"""The overlap of ranked gene lists."""

from ..._runner.declaration import Method, Needs

SDEF = Method(
    "sdef",
    __name__,
    "compares studies",
    Needs(
        ("pval",),
        max_studies=12,
        every_study=True,
        if_too_many="Its model has 2^K cells. Name fewer with `studies=`, or use `tl.replicability`.",
        if_lacking="Or leave out `direction` and `rank_by`.",
    ),
    report_order=90,
)
METHODS = [SDEF]
