"""Find the genes that change the same way, or the opposite way, in different experiments."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import datasets, get, io, pl, pp, tl

__all__ = ["datasets", "get", "io", "pl", "pp", "tl"]
__version__ = version("equichange")


def __getattr__(name: str) -> ModuleType:
    # Loaded on first use, so that importing the package pays for neither numba nor matplotlib.
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
