"""The `equichange` command: files in, report out."""

import gc
import logging
import os
import sys
import warnings
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from .._checks.errors import Message, message_of
from .arguments import parser
from .wording import worded

_FAILED, _INTERRUPTED = 1, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. A failure prints one line, and nothing else."""
    is_program = argv is None
    argv = sys.argv[1:] if argv is None else list(argv)
    arguments = parser().parse_args(argv)
    options = vars(arguments)
    try:
        with _kept_warnings(options) as messages:
            with _quick_imports() if is_program else nullcontext():
                # After the arguments, so that --help is quick. Deep among other imports, anndata's would be slower.
                import anndata  # noqa: F401

                from .analyses import analyse

            analyse(arguments, argv, messages)
    except (ValueError, OSError, MemoryError) as error:
        print(f"equichange: error: {worded(message_of(error), options) or 'Out of memory.'}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        print("equichange: interrupted", file=sys.stderr)
        return _INTERRUPTED
    for message in messages:
        print(f"equichange: note: {message}", file=sys.stderr)
    return 0


@contextmanager
def _quick_imports() -> Iterator[None]:
    """Keep the garbage collector away from what is made here. Searching the libraries costs a fifth of their import."""
    # BLAS would start a thread per core, and none is ever used.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _Keeper(logging.Handler):
    def __init__(self, options: Container[str]) -> None:
        super().__init__(logging.WARNING)
        self.options = options
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.keep(record.msg if isinstance(record.msg, Message) else record.getMessage())

    def keep(self, message: object, *_: object) -> None:
        if (line := worded(message, self.options)) not in self.messages:
            self.messages.append(line)


@contextmanager
def _kept_warnings(options: Container[str]) -> Iterator[list[str]]:
    """Collect the warnings of this package and of its libraries, instead of printing them."""
    keeper = _Keeper(options)
    logging.getLogger().addHandler(keeper)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = keeper.keep  # type: ignore[assignment]
            yield keeper.messages
    finally:
        logging.getLogger().removeHandler(keeper)
