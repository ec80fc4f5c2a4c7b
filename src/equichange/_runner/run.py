"""What every tool does around its own work: check, compute, and only then store."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import pandas as pd
from anndata import AnnData

from .._checks.arguments import check_anndata, check_between, check_choice
from .._checks.messages import one_warning
from .._comparison.comparison import Comparison
from .._numerics.parallel import map_tiles
from .._store.records import Study
from .._store.results import stack_tables, write_result
from .._store.slots import check_key, copy_of
from .declaration import Method
from .repeats import counted_once, without_calls
from .selection import check_evidence, comparisons

Outcome = TypeVar("Outcome")
Tables = Mapping[str, pd.DataFrame]


def run(
    adata: AnnData,
    method: Method,
    compute: Callable[[], Outcome],
    store: Callable[[AnnData, Outcome], None],
    *,
    key_added: str,
    copy: bool,
    lazy: bool = False,
) -> AnnData | None:
    """Compute something from `adata`, and store it there or in a copy. A failure leaves `adata` as it was."""
    check_anndata(adata, lazy=lazy, writes=not copy)
    check_key(adata, key_added, method.kind)
    outcome = compute()
    adata = copy_of(adata) if copy else adata
    store(adata, outcome)
    return adata if copy else None


def run_comparison(
    adata: AnnData,
    method: Method,
    compare: Callable[[Comparison], pd.DataFrame | Tables],
    params: Mapping[str, Any],
    studies: Sequence[str] | None,
    across: str,
    de_key: str,
    key_added: str,
    copy: bool,
    *,
    is_quick: bool = False,
    decide: Callable[[Sequence[Comparison]], Mapping[str, Any]] = lambda compared: {},
) -> AnnData | None:
    """Select studies that have what the method needs, `compare` them in each group, and store the tables.

    `params` are the other arguments, with `alpha` and `independent`. A single table is stored as `table`.
    If the method `is_quick`, each thread takes a group. Ctrl-C waits for those.
    `decide` first sees all groups, and returns the `params` that it has chosen from them.
    """
    check_between("alpha", params["alpha"], 0, 1)
    check_choice("independent", params["independent"], (None, True, False))
    params = {**params, "alpha": float(params["alpha"]), "de_key": de_key, "across": across}

    def tables_of(comparison: Comparison) -> tuple[str | None, Tables]:
        comparison.dependence.refuse_self_comparison(method.function)
        tables = compare(comparison)
        tables = {"table": tables} if isinstance(tables, pd.DataFrame) else tables
        return comparison.group, without_calls(tables) if comparison.dependence.repeats else tables

    def compute() -> tuple[Tables, list[Study]]:
        found = comparisons(adata, method, studies, params)
        with one_warning():
            compared = [counted_once(comparison, method) for comparison in found]
        check_evidence(compared)
        params.update(decide(compared))
        if not is_quick or len(compared) == 1:
            outcomes = list(map(tables_of, compared))
        else:
            outcomes = list(map_tiles(tables_of, compared, label="Comparing"))
        return stack_tables(outcomes), [study for comparison in compared for study in comparison.studies]

    def store(target: AnnData, outcome: tuple[Tables, list[Study]]) -> None:
        write_result(target, key_added, method.kind, params, *outcome)

    return run(adata, method, compute, store, key_added=key_added, copy=copy)
