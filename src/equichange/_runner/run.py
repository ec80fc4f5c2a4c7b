"""What every tool does around its own work: check, compute, and only then store."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import pandas as pd
from anndata import AnnData

from .._checks.arguments import check_anndata, check_between, check_choice
from .._comparison.selection import Comparison, comparisons
from .._dependence.links import Dependence
from .._numerics.parallel import map_tiles
from .._store.results import stack_tables, write_result
from .._store.slots import check_key, copy_of

Outcome = TypeVar("Outcome")


def run(
    adata: AnnData,
    kind: str,
    compute: Callable[[], Outcome],
    store: Callable[[AnnData, Outcome], None],
    *,
    key_added: str,
    copy: bool,
) -> AnnData | None:
    """Compute something from `adata`, and store it there or in a copy. A failure leaves `adata` as it was."""
    check_anndata(adata, writes=not copy)
    check_key(adata, key_added, kind)
    outcome = compute()
    adata = copy_of(adata) if copy else adata
    store(adata, outcome)
    return adata if copy else None


def run_comparison(
    adata: AnnData,
    kind: str,
    compare: Callable[[Comparison], pd.DataFrame | Mapping[str, pd.DataFrame]],
    params: Mapping[str, Any],
    *,
    studies: Sequence[str] | None,
    across: str,
    de_key: str,
    key_added: str,
    copy: bool,
    columns: Sequence[str],
    exactly_two: bool = False,
    min_studies: int | None = None,
    n_jobs: int | None = 1,
) -> AnnData | None:
    """Select studies that have the `columns`, `compare` them in each group, and store the tables with the arguments.

    `alpha` and `independent` are checked here if they are among the `params`. A single table is stored as `table`.
    `n_jobs` threads take a group each, which suits only a quick method, as Ctrl-C waits for them.
    """
    params = {**params, "de_key": de_key, "across": across}
    check_choice("independent", params.get("independent"), (None, True, False))
    if "alpha" in params:
        check_between("alpha", params["alpha"], 0, 1)
        params["alpha"] = float(params["alpha"])

    method = f"tl.{kind}"

    def outcome(comparison: Comparison) -> tuple[Comparison, Mapping[str, pd.DataFrame]]:
        Dependence(adata, comparison.studies).refuse_self_comparison(method)
        tables = compare(comparison)
        return comparison, {"table": tables} if isinstance(tables, pd.DataFrame) else tables

    def compute() -> list[tuple[Comparison, Mapping[str, pd.DataFrame]]]:
        compared = comparisons(
            adata,
            studies,
            de_key,
            method=method,
            columns=columns,
            across=across,
            exactly_two=exactly_two,
            min_studies=min_studies,
        )
        if n_jobs == 1 or len(compared) == 1:
            return list(map(outcome, compared))
        return list(map_tiles(outcome, compared, n_jobs=n_jobs, label="Comparing"))

    def store(target: AnnData, outcomes: list[tuple[Comparison, Mapping[str, pd.DataFrame]]]) -> None:
        tables = stack_tables([(comparison.group, tables) for comparison, tables in outcomes])
        write_result(target, key_added, kind, params, tables, [s for c, _ in outcomes for s in c.studies])

    return run(adata, kind, compute, store, key_added=key_added, copy=copy)
