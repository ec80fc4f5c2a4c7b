"""Compiled kernels, and the thread pool that runs them tile by tile."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

Tile = TypeVar("Tile")
Result = TypeVar("Result")

# Values per array in a tile: a few such arrays fit a core's cache.
TILE_VALUES = 2**16
_QUIET_SECONDS = 3


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call. Serial and without the GIL, since numba's own threads do not survive a fork."""
    # These flags let loops vectorise, and leave NaN and infinity their meaning.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable folder for the cache
        return numba.njit(**options)(function)


def tiles(n_rows: int, row_values: int, *, min_rows: int = 1) -> list[slice]:
    """Cut rows into tiles. The cuts never depend on the number of threads, so results do not either."""
    step = max(min_rows, TILE_VALUES // max(row_values, 1))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def map_tiles(
    work: Callable[[Tile], Result], items: Sequence[Tile], *, n_jobs: int | None, label: str
) -> Iterator[Result]:
    """Yield `work(item)` in order. Few items are in flight, which bounds memory and lets Ctrl-C through."""
    n_threads = thread_count(n_jobs)
    pending: deque[Future[Result]] = deque()
    with (
        _serial_blas(),
        ThreadPoolExecutor(n_threads, initializer=_limit_blas) as pool,
        tqdm(total=len(items), desc=label, unit="tile", delay=_QUIET_SECONDS, leave=False) as progress,
    ):
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 4 * n_threads:
                    yield pending.popleft().result()
                    progress.update()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: all usable cores for `None`, and counted back from them if negative."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        return usable
    return min(n_jobs, usable) if n_jobs > 0 else max(usable + 1 + n_jobs, 1)


_blas = cache(ThreadpoolController)
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []
_blas_users = 0


def _limit_blas() -> Any:
    return _blas().limit(limits=1, user_api="blas")


@contextmanager
def _serial_blas() -> Iterator[None]:
    """Keep BLAS from starting threads under ours. Its limit is mostly per process, so the last caller lifts it."""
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


def _in_passing_thread(action: Callable[[], None]) -> None:
    """Run in a thread that then ends: while the thread that set a limit lives, threadpoolctl ignores all others."""
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()
