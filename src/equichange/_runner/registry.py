"""Find the declared methods: each folder of `_methods` lists its own in `METHODS`."""

import pkgutil
from functools import cache
from importlib import import_module

from anndata import AnnData

from .._store.slots import kind_of, result_kinds
from .declaration import Method


@cache
def methods() -> dict[str, Method]:
    """Return all methods by name, in the order of the report."""
    root = import_module("equichange._methods")
    folders = [import_module(f"{root.__name__}.{folder.name}") for folder in pkgutil.iter_modules(root.__path__)]
    declared = [method for folder in folders for method in folder.METHODS]
    declared.sort(key=lambda method: (method.report_order is None, method.report_order))
    return {method.name: method for method in declared}


def method_under(adata: AnnData, key: str) -> Method | None:
    """Return the method whose kind of result a key holds."""
    return methods().get(kind_of(adata, key) or "")


def keys_with_calls(adata: AnnData) -> list[str]:
    """List the keys whose results call genes."""
    return [key for key in result_kinds(adata) if (method := method_under(adata, key)) and method.calls]


def kind_of_studies(adata: AnnData, key: str) -> str:
    """Name the kind of studies to read under a key: those that it holds, or else DE results."""
    method = method_under(adata, key)
    return method.kind if method is not None and method.family == "makes studies" else "de"
