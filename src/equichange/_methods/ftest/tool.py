"""Whether a gene changes in any of the studies of one fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between
from ..._checks.errors import InputError, Message
from ..._comparison.comparison import Comparison, by_group
from ..._fit.stored import check_samples, experiment_of, read_fit
from ..._numerics.fdr import benjamini_hochberg
from ..._public import public
from ..._runner.run import run
from ..._runner.selection import chosen_studies
from ..._store.records import Study, refuse_screens
from ..._store.results import stack_groups, write_result
from . import FTEST, stats


@public
def ftest(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    alpha: float = 0.05,
    n_jobs: int | None = None,
    de_key: str = "de",
    key_added: str = "ftest",
    copy: bool = False,
) -> AnnData | None:
    """Test whether a gene changes in any of the studies of one fit, such as at any time or under any drug.

    This is the moderated F test of Smyth (2004), with the fit's weights, donors and covariates. A study that follows
    from the others adds nothing. With `groupby`, each group is tested by itself.

    Parameters
    ----------
    adata
        With studies that share a fit. :func:`equichange.tl.de` makes those from a `control` without `case`, from a
        `contrast`, and from a `formula` that has the column `study`.
    studies
        The names of the studies. Default: all.
    alpha
        The false discovery rate at which the report, gene sets and signatures call a gene.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.ftest`. It is stored in `.uns[key_added]`.

    Examples
    --------
    The genes that differ between the outcomes at any time:

    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "outcome", case="symptomatic", study="hours", formula="~ outcome * hours", donor="subject")
    >>> ec.tl.ftest(adata)
    >>> ec.get.ftest(adata).columns.tolist()[:5]
    ['gene', 'f', 'df', 'pval', 'padj']
    """
    check_between("alpha", alpha, 0, 1)
    params = {"alpha": float(alpha), "de_key": de_key, "across": "studies"}

    def compute() -> tuple[dict[str, pd.DataFrame], list[Study]]:
        chosen = chosen_studies(adata, FTEST, studies, params)
        groups = by_group(chosen)
        for group in groups:
            _check_one_fit(group.studies)
        check_samples(chosen)
        return {"table": stack_groups([(group.group, _table(group)) for group in groups])}, chosen

    def store(target: AnnData, outcome: tuple[dict[str, pd.DataFrame], list[Study]]) -> None:
        write_result(target, key_added, FTEST.kind, params, *outcome)

    return run(adata, FTEST, compute, store, key_added=key_added, copy=copy)


def _check_one_fit(studies: Sequence[Study]) -> None:
    refuse_screens(studies, "`tl.ftest`", "`tl.sharing` says under which perturbations a gene changes.")
    first = studies[0]
    for study in studies:
        if study.fit is None:
            raise ValueError(
                f"`tl.ftest` needs the samples of one fit, and imported tables such as {study.label} do not tell how "
                "their errors are linked. Fit the samples with `tl.de`, or see where genes change with `tl.sharing`."
            )
        if study.retest:
            raise ValueError(
                f"`tl.ftest` cannot combine the resampled p-values of `{study.made_by}`. Pass the `de_key` of the fit."
            )
        if study.fit is not first.fit:
            raise InputError(
                "`tl.ftest` tests the studies of one fit, but {first} and {other} were fitted apart. {fix} Or name "
                "those of one fit as {@studies}.",
                first=first.label,
                other=study.label,
                fix=_for_one_fit(first, study),
            )


def _for_one_fit(first: Study, other: Study) -> Message:
    """Say how `tl.de` would make both studies from one fit."""
    assert first.fit is not None
    column = first.extras.get("arguments", {}).get("study") or "study"
    if first.contrast.level != other.contrast.level and first.fit.condition:
        names = (name if name.isidentifier() else f"`{name}`" for name in (first.fit.condition, column))
        return Message("Add {@formula:{formula!r}} to {@tl.de}.", formula="~ " + " * ".join(names))
    return Message("Make them in one call of {@tl.de}, with a {@control} and no {@case}, or with a {@contrast}.")


def _table(group: Comparison) -> pd.DataFrame:
    first, experiment = group.studies[0], experiment_of(group.studies)
    assert first.fit is not None
    mean = first.table["mean_expr"]
    if not len(genes := np.flatnonzero(~np.isnan(mean))):
        raise ValueError(f"No gene that is left was tested in {first.label}. Keep more genes.")
    log_fc, se, df = (group.column(name)[genes] for name in ("log_fc", "se", "df"))
    values, weights = read_fit(first, genes)
    test = stats.f_test(values, experiment, weights, [mean[genes]] if first.fit.method == "limma-trend" else [], se, df)
    # A named method is the textbook one, and limma's F is exact only without weights.
    if first.extras.get("arguments", {}).get("method") == "voom" and experiment.donors is None:
        test = stats.with_design_correlation(test, log_fc / se, experiment, ~np.isnan(values).any(axis=1))

    clearest = np.nan_to_num(np.abs(log_fc / se), nan=-1).argmax(axis=1)
    pval = test.pval
    columns = {"f": test.f, "df": test.df, "pval": pval, "padj": benjamini_hochberg(pval), "n_contrasts": test.rank}
    columns["top_study"] = pd.Categorical.from_codes(np.where(np.isnan(pval), -1, clearest), list(group.names))
    columns["log_fc"] = log_fc[np.arange(len(genes)), clearest]
    table = pd.DataFrame(columns, genes).reindex(range(len(mean)))
    table.insert(0, "gene", group.genes)
    return table
