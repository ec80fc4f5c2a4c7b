"""The tables of shared effects."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._public import public
from ..._runner.getters import with_studies, with_symbols
from ..._store.results import Result, read_result


@public
def sharing(adata: AnnData, *, gene_symbols: str | None = None, key: str = "sharing") -> pd.DataFrame:
    """Return each gene's posterior effect in each study.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.sharing`.

    Returns
    -------
    A row per study and gene, the surest first within each study. A gene that a study did not test has NaN.

    `group`, `gene`, `study`
        `group` is there with `groupby`.
    `log_fc`, `se`
        The posterior mean and standard deviation of the log2 fold change. It is never more than three of the study's
        standard errors from the study's estimate.
    `lfsr`
        The local false sign rate: the probability that the effect is zero or goes the other way. It is 1 throughout
        a study that shows no effect at all.
    `direction`
        `up` or `down` where `lfsr` is below `alpha`, else `none`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ec.tl.sharing(adata)
    >>> ec.get.sharing(adata).query("gene == 'IFI44L'")["direction"].tolist()
    ['none', 'up']
    """
    result = read_result(adata, key, "sharing")
    table = with_symbols(result.remaining_genes("effects"), adata, gene_symbols)
    return _sorted(result, table, [-table["log_fc"].abs(), table["lfsr"], pd.factorize(table["study"])[0]])


@public
def sharing_patterns(adata: AnnData, *, gene_symbols: str | None = None, key: str = "sharing") -> pd.DataFrame:
    """Say for each gene where it changes.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.sharing`.

    Returns
    -------
    A row per gene, those with most calls first, and among them those with the largest effects.

    `group`, `gene`
        `group` is there with `groupby`.
    `n_tested`, `n_up`, `n_down`
        The studies that tested it, and those that call it.
    `pattern`
        `shared`: called the same way in all that tested it, at least two, and off in none. `subset`: in several, while
        in another it is off, or its effect is shown to be under half of its largest. `specific`: in one, while in all
        others it is off or that small. `opposite`: up in one and down in another, also by their own estimates.
        `unclear`: none of these, as for a gene without calls. Each of the first four is a list that holds the false
        discovery rate by itself.

        A gene is *off* in a study of counts that did not test it, if that is deep enough to show it under a fifth of
        its level in each study that calls it. Otherwise a study that did not test a gene does not count.
    `studies`
        Those that call it, joined by commas.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ec.tl.sharing(adata)
    >>> ec.get.sharing_patterns(adata).set_index("gene").loc["IFI44L", ["pattern", "studies"]].tolist()
    ['specific', 'symptomatic']
    """
    result = read_result(adata, key, "sharing")
    table = with_symbols(result.remaining_genes(), adata, gene_symbols)
    return _sorted(result, table, [-table["size"], -table["n_up"] - table["n_down"]]).drop(columns="size")


@public
def sharing_pairs(adata: AnnData, *, key: str = "sharing") -> pd.DataFrame:
    """Say how much of their effects each two studies share.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.sharing`.

    Returns
    -------
    A row per pair: `group` (with `groupby`), `study_a`, `study_b`; `n_genes`, which both tested and either calls;
    and the share of them whose posterior effects have the `same_sign`, and are also of `similar_size`, within a factor
    of two.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.sharing(adata)
    >>> bool(ec.get.sharing_pairs(adata)["same_sign"][0] > 0.9)
    True
    """
    return read_result(adata, key, "sharing").tables["pairs"].copy()


def taking_turns(genes: pd.DataFrame) -> pd.DataFrame:
    """Order the rows of `sharing_patterns` so that the patterns take turns, and rare ones get fewer."""
    of_pattern = genes.groupby([column for column in ("group", "pattern") if column in genes], observed=True)["gene"]
    turn = of_pattern.cumcount() / np.sqrt(of_pattern.transform("size"))
    return genes.iloc[np.lexsort([turn, genes["pattern"] == "unclear", genes["n_up"] + genes["n_down"] == 0])]


def _sorted(result: Result, table: pd.DataFrame, keys: list[pd.Series]) -> pd.DataFrame:
    """Sort within each group, by the last key first."""
    groups = [pd.factorize(table["group"])[0]] if "group" in table else []
    return with_studies(table.iloc[np.lexsort([*keys, *groups])].reset_index(drop=True), result)
