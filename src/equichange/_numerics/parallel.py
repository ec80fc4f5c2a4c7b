"""Compiled kernels, and the thread pool that runs them tile by tile."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, TypeVar

from .._checks.messages import progress_bar
from .threads import become_worker, serial_blas, thread_count

Tile = TypeVar("Tile")
Result = TypeVar("Result")

# Values per array in a tile: a few such arrays fit a core's cache.
TILE_VALUES = 2**16
# Fewer quick tiles do not repay starting threads.
_TILES_FOR_THREADS = 4


class Compiled:
    """A function for numba to compile. numba is imported on first use, since many calls need no kernel."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function, self._options = function, {"error_model": "numpy", **options}

    @cached_property
    def _dispatcher(self) -> Any:
        import numba

        try:
            return numba.njit(**self._options)(self._function)
        except RuntimeError:  # no writable folder for the cache
            return numba.njit(**self._options | {"cache": False})(self._function)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._dispatcher(*arguments, **named)

    def __getattr__(self, name: str) -> Any:
        # These tell numba what to do where one kernel calls another.
        if name in ("_numba_type_", "py_func", "targetoptions"):
            return getattr(self._dispatcher, name)
        raise AttributeError(name)


def kernel(function: Callable[..., Any]) -> Compiled:
    """Compile on first call. Serial and without the GIL, since numba's own threads do not survive a fork."""
    # These flags let loops vectorise, and leave NaN and infinity their meaning.
    fastmath = {"reassoc", "contract", "arcp"}
    return Compiled(function, cache=True, nogil=True, fastmath=fastmath, no_cfunc_wrapper=True)


def exact_kernel(function: Callable[..., Any]) -> Compiled:
    """As `kernel`, but round every operation as NumPy does."""
    return Compiled(function, cache=True, nogil=True, no_cfunc_wrapper=True)


class _Inlined(Compiled):
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._function(*arguments, **named)


def inlined(function: Callable[..., Any]) -> Compiled:
    """Compile a function as part of each kernel that calls it. Called from Python, it stays as it is."""
    return _Inlined(function, inline="always")


def tiles(n_rows: int, row_values: int, *, min_rows: int = 1, larger: int = 1) -> list[slice]:
    """Cut rows into tiles. The cuts never depend on the number of threads, so results do not either.

    Threads wait for each other between NumPy's calls, so work with many short ones takes tiles several times `larger`.
    """
    step = max(min_rows, larger * TILE_VALUES // max(row_values, 1))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def even_tiles(n_rows: int, most_rows: int) -> list[slice]:
    """Cut rows into an even number of equal tiles, for long work on few of them, in which no thread should idle."""
    n_tiles = 2 * -(-n_rows // (2 * most_rows))
    cuts = dict.fromkeys(n_rows * number // max(n_tiles, 1) for number in range(n_tiles + 1))
    return list(starmap(slice, pairwise(cuts)))


def map_tiles(
    work: Callable[[Tile], Result], items: Sequence[Tile], *, label: str, in_threads: bool = True
) -> Iterator[Result]:
    """Yield `work(item)` in order. Few items are in flight, which bounds memory and lets Ctrl-C through."""
    n_threads = min(thread_count(), len(items)) if in_threads else 1
    with serial_blas(), progress_bar(label, len(items)) as progress:
        for result in _in_threads(work, items, n_threads) if n_threads > 1 else map(work, items):
            yield result
            progress.update()


def run_tiles(work: Callable[[Tile], Result], items: Sequence[Tile]) -> list[Result]:
    """As `map_tiles`, for a quick step: all at once, and without a progress bar."""
    if len(items) < _TILES_FOR_THREADS or (n_threads := min(thread_count(), len(items))) == 1:
        return [work(item) for item in items]
    with serial_blas():
        return list(_in_threads(work, items, n_threads))


def _in_threads(work: Callable[[Tile], Result], items: Sequence[Tile], n_threads: int) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(n_threads, initializer=become_worker) as pool:
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 4 * n_threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
