"""How alike whole studies are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, check_choice
from ..._checks.labels import as_label, as_list, gene_symbols_of
from ..._checks.messages import listing, logger
from ..._comparison.comparison import Comparison, by_group
from ..._dependence.noise import column_of, pair_correlation, study_noise
from ..._genes.matching import named_as_in
from ..._numerics.pairs import Pairs, spearman
from ..._public import public
from ..._runner.selection import check_evidence, comparisons
from ..._store.columns import Columns
from ..._store.dataset import Dataset
from ..._store.gene_tables import first_calls
from ..._store.records import DE_COLUMNS, Study
from ..._store.results import stack_groups
from ..._store.selection import select_studies
from ...io import read_de
from ...io._results.failed_fits import without_failed_fits
from . import SIMILARITY
from .stats import similarity as compare_effects

# The name of a query that is not stored.
QUERY = "query"


@public
def similarity(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    query: str | pd.DataFrame | pd.Series | None = None,
    alpha: float = 0.05,
    independent: bool | None = None,
    across: Literal["studies", "groups"] = "studies",
    gene_symbols: str | None = None,
    n_jobs: int | None = None,
    key: str = "de",
) -> pd.DataFrame:
    """Estimate and test the correlation of the true effects of each two studies, or of all studies with one.

    It is corrected for noise, and for the samples or donors that the studies share. The test allows for co-expression.
    A pair is compared on the genes that both tested. A signature from `pp.combine` is compared as it is, and must
    correlate more than co-expressed noise would.

    Parameters
    ----------
    adata
        With studies.
    studies
        The names of the studies. Default: all.
    query
        The study to compare all others with: its name, a result table that :func:`equichange.io.read_de` can read, or
        a Series of log2 fold changes by gene. A query without standard errors is a signature.
    alpha
        The false discovery rate of the calls, over the pairs. The intervals have level 1 − `alpha`.
    key
        Where the studies are stored.

    Returns
    -------
    A row per pair. With a query, that is `study_a`, and the rows run from the most alike to the most opposite.
    Studies without an effect are in the middle.

    `group`, `study_a`, `study_b`
        `group` is there with `groupby`.
    `correlation`, `ci_low`, `ci_high`
        Missing if one of the studies shows no effect, as noise has no true effects to correlate.
    `n_genes`, `shared_samples`
        `shared_samples` is missing for a table, which does not tell.
    `slope`
        The true log2 fold change in `study_b` per unit of that in `study_a`. At −1, it is reversed in full.
    `pval`, `padj`, `call`
        The test for a correlation. `call` is `equivalent` or `inverse` if `padj` is below `alpha` and both studies
        show an effect, and otherwise `none`.
    `raw_correlation`
        Spearman's correlation of the estimates. Noise lowers it, and shared samples shift it.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> sick = adata.obs["outcome"] == "symptomatic"
    >>> ec.tl.de(adata, "hours", case=[69, 93], control=0, block="subject", mask_obs=sick)
    >>> ec.get.similarity(adata)[["study_a", "study_b", "shared_samples", "call"]].to_numpy().tolist()
    [['69', '93', True, 'equivalent']]
    """
    check_between("alpha", alpha, 0, 1)
    check_choice("independent", independent, (None, True, False))
    if query is None:
        compared = comparisons(
            adata, SIMILARITY, studies, {"de_key": key, "across": across, "independent": independent}
        )
    else:
        compared = _with_query_first(adata, studies, query, key, across, independent, gene_symbols)
    check_evidence(compared)
    return stack_groups([(comparison.group, _compare(comparison, alpha, query is not None)) for comparison in compared])


def _compare(comparison: Comparison, alpha: float, has_query: bool) -> pd.DataFrame:
    studies, dependence = comparison.studies, comparison.dependence
    pairs = Pairs.of(len(studies), query=has_query)
    log_fc = column_of(studies, "log_fc", float)
    raw, n_genes = spearman(log_fc, pairs)
    noise = study_noise(dependence)
    lacks_se, smallest_padj = np.isnan(noise.variance).all(axis=1), np.fmin.reduce(column_of(studies, "padj"), axis=1)
    is_signature = np.array([study.is_signature for study in studies])
    is_signature[0] |= has_query and lacks_se[0]
    # A signature is compared as it is, so its every change is an effect.
    noise.variance[is_signature], smallest_padj[is_signature], lacks_se[is_signature] = 0, 0, False
    if lacks_se.any():
        logger.warning(
            "The noise of %s is unknown, as the table has no standard errors, so there is only `raw_correlation`. "
            "Fit the samples with `tl.de`, or take the table for a signature with `query=`.",
            listing(study.name for study, lacks in zip(studies, lacks_se, strict=True) if lacks),
        )
    log_fc = log_fc.astype(np.float32)
    correlation, doubt = pair_correlation(dependence, noise, pairs)
    result = compare_effects(
        log_fc, noise.variance, correlation, doubt, noise.fits, pairs, smallest_padj, is_signature, alpha
    )

    names, at = pd.Series([study.name for study in studies]).array, (pairs.first, pairs.second)
    table = pd.DataFrame(
        {
            "study_a": names.take(pairs.first),
            "study_b": names.take(pairs.second),
            "correlation": result.correlation,
            "n_genes": n_genes,
            "shared_samples": pd.arrays.BooleanArray(dependence.facts.shares_samples[at], dependence.facts.unknown[at]),
            "ci_low": result.ci_low,
            "ci_high": result.ci_high,
            "slope": result.slope,
            "pval": result.pval,
            "padj": result.padj,
            "call": first_calls({"equivalent": result.called & result.alike, "inverse": result.called & ~result.alike}),
            "raw_correlation": raw,
        }
    )
    originals = np.array([dependence.repeats.get(number, number) for number in range(len(studies))])
    untested = originals[pairs.first] == originals[pairs.second]
    if untested.any():
        repeats = listing(studies[number].name for number in dependence.repeats)
        logger.warning("The results of %s repeat those of another study, so that pair gets no call.", repeats)
    untested |= not dependence.allows_test(SIMILARITY.function, by_pairs=True)
    table.loc[untested, ["ci_low", "ci_high", "pval", "padj"]] = np.nan
    table.loc[untested, "call"] = "none"
    if not has_query:
        return table
    return table.iloc[np.lexsort([result.pval * np.where(result.alike, 1, -1), -np.nan_to_num(result.correlation)])]


def _with_query_first(
    adata: AnnData,
    names: Sequence[str] | None,
    query: str | pd.DataFrame | pd.Series,
    key: str,
    across: str,
    independent: bool | None,
    gene_symbols: str | None,
) -> list[Comparison]:
    if isinstance(query, pd.DataFrame | pd.Series):
        studies, first = select_studies(adata, names, key, across), _table_as_study(adata, query, gene_symbols)
        if any(study.name == QUERY for study in studies):
            first = replace(first, name=f"{QUERY} table")
        name, studies = first.name, [first, *studies]
    else:
        if isinstance(query, AnnData | list | tuple | dict):
            raise TypeError(
                f"`query` must be the name of one study, a DataFrame or a Series, not {type(query).__name__}."
            )
        name = as_label(query)
        select_studies(adata, [name], key, across)  # refuses an unknown name
        names = None if names is None else [name, *(other for other in as_list(names) if as_label(other) != name)]
        studies = sorted(select_studies(adata, names, key, across), key=lambda study: study.name != name)
    compared = [group for group in by_group(studies, independent) if len(group.studies) > 1 and group.names[0] == name]
    if not compared:
        raise ValueError(
            f"There is no study to compare the query {name!r} with. Name more, or make them with `tl.de`. To compare "
            'the groups of one study, pass `across="groups"` and name a group.'
        )
    return compared


def _table_as_study(adata: AnnData, query: pd.DataFrame | pd.Series, gene_symbols: str | None) -> Study:
    if isinstance(query, pd.Series):
        if not pd.api.types.is_numeric_dtype(query) or np.isinf(query).any():
            raise ValueError("A Series as `query` must hold finite log2 fold changes, with the genes as its index.")
        table = query.astype(float).rename(index=as_label).to_frame("log_fc").reindex(columns=DE_COLUMNS)
    else:
        try:
            table = without_failed_fits(QUERY, read_de(query)).set_index("gene")
        except ValueError as error:
            raise ValueError(
                f"The query cannot be read as one study's result table. Pass what `io.read_de` returns, or a Series "
                f"of fold changes or weights by gene. `io.read_de` says: {error}"
            ) from None
    if table.index.has_duplicates:
        repeated = listing(table.index[table.index.duplicated()].unique(), 3)
        raise ValueError(f"The query has several rows for {repeated}. Keep one row per gene.")
    symbols = gene_symbols_of(adata.var, gene_symbols)
    names = symbols.where(symbols.isin(table.index), adata.var_names)
    table.index = named_as_in(names, table.index, "the query")
    aligned = table[DE_COLUMNS].reindex(names)
    if (n_common := aligned["log_fc"].notna().sum()) < max(3, 0.02 * min(len(table), adata.n_vars)):
        raise ValueError(
            f"Only {n_common} of the query's genes have a fold change and are in the data. The query has names like "
            f"{listing(table.index[:3])}, and the data like {listing(symbols[:3])}. Use the same kind of name, "
            "or name a column of `var` with `gene_symbols`."
        )
    return Study(QUERY, None, Columns.of(aligned), "table", dataset=Dataset(adata))
