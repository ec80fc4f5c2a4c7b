"""The studies' estimates beside the result that a plot is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.labels import as_label, as_list
from .._checks.messages import listing
from .._comparison.selection import Comparison, by_group, source_comparisons
from .._fit.stored import study_design
from .._methods.meta.stats import interval_pvalue
from .._methods.sharing.get import sharing, sharing_patterns
from .._runner.getters import gene_result, result_params, study_table
from .._store.records import Study
from .._store.results import read_result, stack_groups
from .._store.selection import select_studies
from .._store.slots import kind_of

_STRENGTH = {"meta": "effect", "replicability": "log_fc"}


@dataclass(frozen=True)
class Estimates:
    """What a heatmap, a dot plot or a forest plot shows."""

    table: pd.DataFrame
    """A row per study and gene: `group` if there are any, `study`, `gene`, `log_fc`, `se`, `df`, `pval` and `padj`.

    With a result of `tl.sharing` these are posterior values, and `padj` is the local false sign rate.
    """
    sizes: pd.DataFrame
    """`group`, `study`, and its numbers of samples as the text `n`."""
    kind: str = "de"
    genes: pd.DataFrame | None = None
    """The result's row for each gene, the most significant first."""
    params: Mapping[str, Any] | None = None

    @property
    def quantity(self) -> str:
        """What `log_fc` holds, for an axis."""
        if self.params is not None and self.params.get("effect") == "hedges":
            return "Hedges' g"
        return "Posterior log$_2$ fold change" if self.kind == "sharing" else "log$_2$ fold change"

    @property
    def alpha(self) -> float:
        """The level below which `padj` is a call."""
        return self.params["alpha"] if self.params is not None and self.kind == "sharing" else 0.05

    @property
    def error_rate(self) -> str:
        return "lfsr" if self.kind == "sharing" else "padj"

    def own_pvalue(self, pooled: pd.Series, shares: pd.Series) -> float:
        """Return a gene's p-value before `tl.meta` refined it by all genes, from its row and the studies' weights."""
        if self.params is None or self.kind != "meta":
            return pooled["pval"]
        return interval_pvalue(pooled["effect"], pooled["ci_high"], shares.dropna().to_numpy(), self.params["alpha"])


def estimates(
    adata: AnnData,
    kinds: Sequence[str],
    *,
    key: str | None,
    de_key: str | None,
    studies: Sequence[str] | None,
    across: str | None,
) -> Estimates:
    """Find the result under `key`, or else the first of the `kinds` that fits the other arguments."""
    if key is not None and kind_of(adata, key) == "de":
        return _of_studies(adata, studies, key, across)
    if key is not None and kind_of(adata, key) not in kinds:
        tools = listing(f"tl.{kind}" for kind in kinds)
        raise ValueError(f"There is no result of {tools} under the key {key!r}. Run one first, or leave out `key`.")
    names = None if studies is None else [as_label(name) for name in as_list(studies)]
    for own_key in kinds if key is None else [key]:
        if (kind := kind_of(adata, own_key)) is None or kind not in kinds:
            continue
        params = result_params(adata, own_key, kind)
        fits = de_key in (None, params["de_key"]) and across in (None, params["across"])
        if fits and set(names or ()) <= set(params["studies"]):
            return _of_result(adata, own_key, kind, names or params["studies"])
        if fits:
            de_key, across = params["de_key"], params["across"]
    return _of_studies(adata, studies, de_key or "de", across)


def _of_studies(adata: AnnData, names: Sequence[str] | None, de_key: str, across: str | None) -> Estimates:
    if across is None:
        stored = select_studies(adata, None, de_key)
        only_groups = len({study.name for study in stored}) == 1 and len(stored) > 1
        across = "groups" if only_groups else "studies"
    return _of_comparisons(adata, by_group(select_studies(adata, names, de_key, across)))


def _of_comparisons(adata: AnnData, compared: list[Comparison]) -> Estimates:
    members = [(own.group, study) for own in compared for study in own.studies]
    return Estimates(
        stack_groups([(group, study_table(adata, study)) for group, study in members]),
        stack_groups([(group, pd.DataFrame({"study": [study.name], "n": _size(study)})) for group, study in members]),
    )


def _of_result(adata: AnnData, key: str, kind: str, names: list[str]) -> Estimates:
    result = read_result(adata, key, kind)
    compared = [
        Comparison(own.group, [study for name in names for study in own.studies if study.name == name])
        for own in source_comparisons(adata, result)
    ]
    own, params = _of_comparisons(adata, compared), result.params
    table = own.table
    if kind == "sharing":
        genes, stored = sharing_patterns(adata, key=key), sharing(adata, key=key)
        stored = stored.assign(df=np.inf, pval=stored["lfsr"], padj=stored["lfsr"])
    else:
        genes, stored = gene_result(adata, key, kind, _STRENGTH[kind]), None
        if params.get("effect") == "hedges":
            stored = result.tables["effects"].rename(columns={"effect": "log_fc"}).assign(df=np.inf)
    if stored is not None:
        labels = [name for name in ("group", "study", "gene") if name in stored]
        table = table.drop(columns=stored.columns.difference(labels), errors="ignore").merge(stored, "left", labels)
    return Estimates(table, own.sizes, kind, genes, params)


def _size(study: Study) -> str:
    if study.fit is None:
        return "–"
    effect = study_design(study).of_samples.effect
    is_case = effect > effect.min()
    return f"{is_case.sum()}/{(~is_case).sum()}" if study.kind == "groups" else str(len(effect))
