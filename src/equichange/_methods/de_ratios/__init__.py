"""Differential expression from the log ratios of two-colour arrays."""

from ..._runner.declaration import Method

DE_RATIOS = Method("de_ratios", __name__, "makes studies", stored_as="de")
METHODS = [DE_RATIOS]
