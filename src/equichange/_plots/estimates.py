"""The studies' estimates beside the result that a plot is about."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
from anndata import AnnData

from .._checks.labels import as_label, as_list
from .._checks.messages import listing
from .._comparison.comparison import by_group, source_comparisons
from .._fit.stored import study_design
from .._runner.getters import study_table
from .._runner.registry import methods
from .._runner.view import View
from .._store.records import Study
from .._store.results import Result, read_result, stack_groups
from .._store.selection import select_studies, usual_across
from .._store.slots import kind_of
from .._store.studies import has_studies

# A matrix with more columns than the first number shows only the second.
_MAX_COLUMNS, _N_CHOSEN = 100, 40


@dataclass(frozen=True)
class Estimates:
    """What a heatmap, a dot plot or a forest plot shows."""

    table: pd.DataFrame
    """A row per study and gene: `group` if there are any, `study`, `gene`, `log_fc`, `se`, `df`, `pval` and `padj`."""
    sizes: pd.DataFrame
    """`group`, `study`, and its numbers of samples as the text `n`."""
    view: View = field(default_factory=View)
    is_whole: bool = False
    """Whether these are all the studies of a result."""


def results_for(plot: str) -> list[str]:
    """Name the methods whose results a plot can show, in the order in which it takes them by default."""
    shown = [method for method in methods().values() if plot in method.shared_plots]
    return [method.name for method in sorted(shown, key=lambda method: method.shared_plots[plot])]


def view_of(adata: AnnData, key: str, kind: str) -> View:
    """Read a result as its method shows it."""
    read = methods()[kind].view
    assert read is not None
    return read(adata, key)


def estimates(
    adata: AnnData, plot: str, *, key: str | None, de_key: str | None, studies: Sequence[str] | None, across: str | None
) -> Estimates:
    """Find the result under `key`, or else the first that the plot can show and that fits the other arguments."""
    kinds = results_for(plot)
    if key is not None and has_studies(adata, key):
        return _of_studies(adata, studies, key, across)
    if key is not None and kind_of(adata, key) not in kinds:
        tools = listing(f"tl.{kind}" for kind in kinds)
        raise ValueError(f"There is no result of {tools} under the key {key!r}. Run one first, or leave out `key`.")
    names = None if studies is None else [as_label(name) for name in as_list(studies)]
    for candidate in kinds if key is None else [key]:
        if (kind := kind_of(adata, candidate)) is None or kind not in kinds:
            continue
        result = read_result(adata, candidate, kind)
        params = result.params
        fits = de_key in (None, params["de_key"]) and across in (None, params["across"])
        if fits and set(names or ()) <= set(params["studies"]):
            return _of_result(adata, result, names or params["studies"])
        if fits:
            de_key, across = params["de_key"], params["across"]
    return _of_studies(adata, studies, de_key or "de", across)


def most_called(table: pd.DataFrame, column: str, called: pd.Series) -> tuple[pd.DataFrame, str]:
    """If `column` has too many labels to draw, keep the rows of those with most calls. Return a note that says so."""
    labels = table[column].unique()
    if len(labels) <= _MAX_COLUMNS:
        return table, ""
    findings = table.assign(called=called).groupby(column, observed=True).agg({"called": "sum", "padj": "min"})
    chosen = findings.sort_values(["called", "padj"], ascending=[False, True]).index[:_N_CHOSEN]
    return table[table[column].isin(chosen)], f"The {_N_CHOSEN} of {len(labels):,} with most calls"


def _of_studies(adata: AnnData, names: Sequence[str] | None, de_key: str, across: str | None) -> Estimates:
    compared = by_group(select_studies(adata, names, de_key, across or usual_across(adata, de_key)))
    return Estimates(*_tables([(comparison.group, study) for comparison in compared for study in comparison.studies]))


def _of_result(adata: AnnData, result: Result, names: list[str]) -> Estimates:
    members = [
        (comparison.group, study)
        for comparison in source_comparisons(adata, result)
        for name in names
        for study in comparison.studies
        if study.name == name
    ]
    (table, sizes), view = _tables(members), view_of(adata, result.key, result.params["kind"])
    if (effects := view.effects) is not None:
        labels = [name for name in ("group", "study", "gene") if name in effects]
        table = table.drop(columns=effects.columns.difference(labels), errors="ignore").merge(effects, "left", labels)
    return Estimates(table, sizes, view, table["study"].nunique() == len(result.params["studies"]))


def _tables(members: list[tuple[str | None, Study]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    return (
        stack_groups([(group, study_table(study)) for group, study in members]),
        stack_groups([(group, pd.DataFrame({"study": [study.name], "n": _size(study)})) for group, study in members]),
    )


def _size(study: Study) -> str:
    if study.fit is None:
        return "–"
    effect = study_design(study).of_samples.effect
    is_case = effect > effect.min()
    return f"{is_case.sum()}/{(~is_case).sum()}" if study.kind == "groups" else str(len(effect))
