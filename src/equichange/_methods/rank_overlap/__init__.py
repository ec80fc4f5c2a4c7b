"""The overlap of two studies' top genes, at every pair of ranks."""

from ..._runner.declaration import Method, Needs

RANK_OVERLAP = Method(
    "rank_overlap", __name__, "compares studies", Needs(("log_fc", "pval"), max_studies=2), report_order=80
)
METHODS = [RANK_OVERLAP]
