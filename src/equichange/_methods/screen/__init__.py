"""Pooled screens, from the counts of cells."""

from ..._runner.declaration import Method

SCREEN = Method("screen", __name__, "makes studies", stored_as="de", report_order=141)
METHODS = [SCREEN]
