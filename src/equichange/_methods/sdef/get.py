"""The overlap of gene lists."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.messages import listing, logger
from ..._public import public
from ..._runner.getters import with_symbols
from ..._store.results import Result, read_result

_BAYESIAN = ["R", "R_low", "R_high"]


@public
def sdef(adata: AnnData, *, force: bool = False, key: str = "sdef") -> pd.DataFrame:
    """Return the thresholds that :func:`equichange.tl.sdef` chose, and its test.

    Parameters
    ----------
    force
        Show R and its rules even if permuting samples found no significant overlap.

    Returns
    -------
    A row per rule. A rule that chooses no threshold has NaN for `h`, and no genes.

    `group`, `rule`
        `group` is there with `groupby`. `T_max` has the largest T, `R_max` the largest R that is credibly above 1,
        and `R2` the largest threshold at which such an R is at least 2. Your own thresholds are named by their value.
    `h`, `T`, `R`, `R_low`, `R_high`, `n_common`, `n_<study>`
        As in :func:`equichange.get.sdef_curve`.
    `pval`, `pval_t_max`
        The p-values of the whole comparison: of the largest (O − E)/√E, and of the paper's largest T.
    `null`, `verdict`
        `null` is `samples`, `genes` or `mixed`. `verdict` is `significant`, `not significant` or `untestable`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.sdef(adata)
    >>> ec.get.sdef(adata)["rule"].tolist()
    ['T_max', 'R_max', 'R2']
    """
    result = read_result(adata, key, "sdef")
    table = result.tables["rules"].reset_index(drop=True)
    hidden = _withheld(result, table, force)
    table.loc[hidden, _BAYESIAN] = np.nan
    unchosen = hidden & table["rule"].isin(["R_max", "R2"])
    table.loc[unchosen, ["h", "T"]] = np.nan
    table.loc[unchosen, [column for column in table if column.startswith("n_")]] = 0
    return _named(table, result, ["n"])


@public
def sdef_curve(adata: AnnData, *, force: bool = False, key: str = "sdef") -> pd.DataFrame:
    """Return the overlap at every threshold of :func:`equichange.tl.sdef`.

    Parameters
    ----------
    force
        Show R even if permuting samples found no significant overlap.

    Returns
    -------
    A row per threshold. The counts are those of the genes that `tl.sdef` saw.

    `group`, `h`
        `group` is there with `groupby`.
    `T`
        The common genes over those expected by chance; NaN where a list is empty.
    `R`, `R_low`, `R_high`
        The posterior median of that ratio, and its credible interval.
    `n_common`, `n_<study>`
        The number of genes in all lists, and in each.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.sdef(adata)
    >>> len(ec.get.sdef_curve(adata))
    100
    """
    result = read_result(adata, key, "sdef")
    table = result.tables["curve"].reset_index(drop=True)
    table.loc[_withheld(result, table, force), _BAYESIAN] = np.nan
    return _named(table, result, ["n"])


@public
def sdef_genes(
    adata: AnnData,
    rule: str | float = "T_max",
    *,
    force: bool = False,
    gene_symbols: str | None = None,
    key: str = "sdef",
) -> pd.DataFrame:
    """Return the genes that are in every study's list at the threshold of a rule.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.sdef`.
    rule
        `"T_max"`, `"R_max"`, `"R2"`, or a threshold.
    force
        List the genes even if permuting samples found no significant overlap.

    Returns
    -------
    A row per gene, in the order in which they become common: `group` (with `groupby`), `gene`, `pval_<study>`,
    `padj_<study>` if the genes were ranked by it, and `log_fc_<study>` unless no study has any. If the rule chose no
    threshold or the list is withheld, there are no rows, and the log says why.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> sick = adata.obs["outcome"] == "symptomatic"
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject", mask_obs=sick)
    >>> ec.tl.sdef(adata)
    >>> "IFI44L" in set(ec.get.sdef_genes(adata, "R2")["gene"])
    True
    """
    result = read_result(adata, key, "sdef")
    rules, table = result.tables["rules"], result.remaining_genes("genes")
    if isinstance(rule, Real) and 0 < float(rule) <= 1:
        chosen = rules[rules["rule"] == "T_max"].assign(h=float(f"{float(rule):.12g}"))
    elif not isinstance(rule, str) or (chosen := rules[rules["rule"] == rule]).empty:
        raise ValueError(
            f"`rule` must be one of {listing(rules['rule'].unique())}, or a number above 0 and at most 1; got {rule!r}."
        )
    hidden = _withheld(result, chosen, force)
    if hidden.any():
        logger.warning(
            "The overlap is not significant%s, so the common genes are no finding. `force=True` lists them anyway.",
            _where(chosen[hidden]),
        )
    if (unchosen := chosen["h"].isna() & ~hidden).any():
        logger.warning("No threshold meets the rule %s%s, so it has no genes.", rule, _where(chosen[unchosen]))
    group = pd.Index(chosen["group"]).get_indexer(table["group"]) if "group" in table else np.zeros(len(table), int)
    listed = table["h"].to_numpy() <= chosen["h"].mask(hidden).to_numpy()[group]
    if table.filter(like="log_fc_").isna().all(axis=None):
        table = table.drop(columns=table.filter(like="log_fc_").columns)
    table = table[listed].iloc[np.lexsort([table["h"][listed], group[listed]])]
    table = _named(table.drop(columns="h").reset_index(drop=True), result, ["pval", "padj", "log_fc"])
    return with_symbols(table, adata, gene_symbols)


@public
def sdef_tests(adata: AnnData, *, key: str = "sdef") -> pd.DataFrame:
    """Return the tests behind the p-values of :func:`equichange.tl.sdef`, which are the largest of these.

    Returns
    -------
    A row per test.

    `group`, `study`, `permuted`
        The study that the null takes to be unrelated to the others (empty for all of them), and what was permuted:
        `genes`, its `samples`, or the `individuals` that it shares with other studies.
    `n_arrangements`, `smallest_pval`
        How many arrangements were used, the observed one included, and the smallest p-value that they allow.
    `excess`, `pval`, `t_max`, `pval_t_max`
        The observed maxima of (O − E)/√E and of T, computed as in the permutations, with their p-values. When
        samples of more than two studies are permuted, `excess` is standardised.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.sdef(adata)
    >>> ec.get.sdef_tests(adata)["permuted"].tolist()
    ['samples', 'samples']
    """
    return read_result(adata, key, "sdef").tables["tests"].reset_index(drop=True)


def _withheld(result: Result, table: pd.DataFrame, force: bool) -> pd.Series:
    """Mark the rows of comparisons in which permuted samples overlap as much as the real ones."""
    rules = result.tables["rules"]
    failed = (rules["verdict"] == "not significant") & (rules["null"] != "genes") & (not force)
    return table["group"].isin(rules["group"][failed]) if "group" in table else pd.Series(failed.any(), table.index)


def _where(rows: pd.DataFrame) -> str:
    return f" in {listing(rows['group'])}" if "group" in rows else ""


def _named(table: pd.DataFrame, result: Result, prefixes: Sequence[str]) -> pd.DataFrame:
    """Put the studies' names in place of their numbers. A study called `common` gets `n_common_`."""
    names = {}
    for prefix in prefixes:
        wanted = [f"{prefix}_{study}" for study in result.params["studies"]]
        for number, name in enumerate(wanted):
            if name == "n_common":
                while name in wanted:
                    name += "_"
            names[f"{prefix}_{number}"] = name
    return table.rename(columns=names)
