"""How many threads a call may use."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

_LIMIT_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")

_allowed: ContextVar[int | None] = ContextVar("allowed", default=None)
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []
_blas_users = 0


def thread_count(n_jobs: int | None = None) -> int:
    """Resolve `n_jobs`, which counts back from the usable cores if negative.

    `None` is what the enclosing call allows, else the lowest limit in the environment, else all usable cores.
    """
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        # OpenMP takes a list, whose first number is for the outermost level.
        stated = [os.environ.get(name, "").split(",")[0].strip() for name in _LIMIT_VARIABLES]
        return _allowed.get() or min([usable, *(int(text) or usable for text in stated if text.isdecimal())])
    return min(n_jobs, usable) if n_jobs > 0 else max(usable + 1 + n_jobs, 1)


@contextmanager
def limited_threads(n_jobs: int | None) -> Iterator[None]:
    """Make `n_jobs` the default for all work inside, and let only our own threads use more than one core."""
    token = _allowed.set(thread_count(n_jobs))
    try:
        with serial_blas():
            yield
    finally:
        _allowed.reset(token)


def become_worker() -> None:
    """Keep a thread of a pool from starting threads of its own."""
    _allowed.set(1)
    _limit_blas()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS from starting threads. Its limit is mostly per process, so the last caller lifts it."""
    global _blas_users
    try:
        with _blas_lock:
            _blas_users += 1
            if _blas_users == 1:
                _in_passing_thread(lambda: _blas_limits.append(_limit_blas()))
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users and _blas_limits:
                _in_passing_thread(_blas_limits.pop().restore_original_limits)


@cache
def _blas() -> Any:
    # SciPy brings a BLAS of its own, which can only be limited once it is loaded.
    import scipy.special  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _limit_blas() -> Any:
    return _blas().limit(limits=1, user_api="blas")


def _in_passing_thread(action: Callable[[], None]) -> None:
    """Run in a thread that then ends: while the thread that set a limit lives, threadpoolctl ignores all others."""
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()
