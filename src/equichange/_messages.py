"""The package's logger, and the wording that its messages share."""

import logging
import sys
from collections.abc import Iterable
from itertools import islice
from typing import Any


class _Logger(logging.LoggerAdapter[logging.Logger]):
    """The standard logger, whose notes also follow `sc.settings.verbosity`."""

    def info(self, msg: object, *args: object, **kwargs: Any) -> None:
        if self.isEnabledFor(logging.INFO) or "scanpy" not in sys.modules:
            super().info(msg, *args, **kwargs)
        else:
            sys.modules["scanpy"].logging.info(str(msg) % args)


logger = _Logger(logging.getLogger("equichange"))


def listing(items: Iterable[object], limit: int = 12) -> str:
    """Quote the first few of the user's labels."""
    shown = [repr(str(item)) for item in islice(items, limit + 1)]
    return ", ".join(shown[:limit] + ["…"] * (len(shown) > limit)) or "none"
