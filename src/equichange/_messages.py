"""The package's logger, and the wording that its messages share."""

import logging
from collections.abc import Iterable
from itertools import islice

logger = logging.getLogger("equichange")


def listing(items: Iterable[object], limit: int = 12) -> str:
    """Quote the first few of the user's labels."""
    shown = [repr(str(item)) for item in islice(items, limit + 1)]
    return ", ".join(shown[:limit] + ["…"] * (len(shown) > limit)) or "none"
