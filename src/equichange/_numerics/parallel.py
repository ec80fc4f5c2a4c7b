"""Compiled kernels, and the thread pool that runs them tile by tile."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numba

from .._checks.messages import progress_bar
from .threads import become_worker, serial_blas, thread_count

Tile = TypeVar("Tile")
Result = TypeVar("Result")

# Values per array in a tile: a few such arrays fit a core's cache.
TILE_VALUES = 2**16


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
    work: Callable[[Tile], Result], items: Sequence[Tile], *, n_jobs: int | None = None, label: str
) -> Iterator[Result]:
    """Yield `work(item)` in order. Few items are in flight, which bounds memory and lets Ctrl-C through."""
    n_threads = thread_count(n_jobs)
    pending: deque[Future[Result]] = deque()
    with (
        serial_blas(),
        ThreadPoolExecutor(n_threads, initializer=become_worker) as pool,
        progress_bar(label, len(items)) as progress,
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
