"""The intersection of the studies' own lists, which is what users would do instead."""

from ..._runner.declaration import Method, Needs

OVERLAP = Method("overlap", __name__, "compares studies", Needs(("padj",), every_study=True), namespace="get")
METHODS = [OVERLAP]
