"""The package's logger and progress bar, and the wording that its messages share."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import islice
from typing import Any

from .errors import Message

_QUIET_SECONDS = 3


class _Logger(logging.LoggerAdapter[logging.Logger]):
    """The standard logger, whose notes also follow `sc.settings.verbosity`."""

    def info(self, msg: object, *args: object, **kwargs: Any) -> None:
        if self.isEnabledFor(logging.INFO) or "scanpy" not in sys.modules:
            super().info(msg, *args, **kwargs)
        else:
            sys.modules["scanpy"].logging.info(str(msg) % args)


logger = _Logger(logging.getLogger("equichange"))


def warn(template: str, /, **values: object) -> None:
    """Log a warning that names arguments, as a `Message`."""
    logger.warning(Message(template, **values))


@contextmanager
def one_warning() -> Iterator[None]:
    """Hold warnings back, and give them as one, with an example of each kind. The others become notes."""
    held: dict[object, dict[str, object]] = {}

    def hold(record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING:
            message = record.msg if isinstance(record.msg, Message) else record.getMessage()
            held.setdefault(getattr(record.msg, "template", record.msg), {})[str(message)] = message
        return record.levelno != logging.WARNING

    logger.logger.addFilter(hold)
    try:
        yield
    finally:
        logger.logger.removeFilter(hold)
    lines = []
    for messages in held.values():
        first, *others = messages.values()
        more = f" And {len(others)} more like it: see `sc.settings.verbosity = 2`." if others else ""
        lines.append(Message("{first}{more}", first=first, more=more))
        for message in others:
            logger.info("%s", message)
    if lines:
        logger.warning(reduce(lambda above, line: Message("{above}\n{line}", above=above, line=line), lines))


def progress_bar(label: str, total: int) -> Any:
    """Return a bar that appears once work has taken a while, and only where someone watches: never in a log."""
    from tqdm import tqdm

    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    bar_format = "{l_bar}{bar}| {remaining} left"
    return tqdm(
        desc=label, total=total, bar_format=bar_format, delay=_QUIET_SECONDS, leave=False, disable=not is_watched
    )


def listing(items: Iterable[object], limit: int = 12) -> str:
    """Quote the first few of the user's labels."""
    shown = [repr(str(item)) for item in islice(items, limit + 1)]
    return ", ".join(shown[:limit] + ["…"] * (len(shown) > limit)) or "none"
