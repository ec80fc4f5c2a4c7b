"""What every public function has in common."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from ._checks.arguments import check_n_jobs
from ._docs import complete_docstring
from ._numerics.threads import limited_threads

Function = TypeVar("Function", bound=Callable[..., Any])


def public(function: Function) -> Function:
    """Make a function public: it keeps to its number of threads, and gets its whole docstring."""
    complete_docstring(function)

    @wraps(function)
    def within_threads(*args: Any, **kwargs: Any) -> Any:
        check_n_jobs(n_jobs := kwargs.get("n_jobs"))
        with limited_threads(n_jobs):
            return function(*args, **kwargs)

    return cast(Function, within_threads)
