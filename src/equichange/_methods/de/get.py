"""The studies' own results."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.labels import gene_positions
from ..._checks.messages import listing
from ..._numerics.ordering import stable_order
from ..._numerics.parallel import run_tiles, tiles
from ..._numerics.shrinkage import shrunken_effects
from ..._public import public
from ..._runner.getters import gene_ids, with_symbols
from ..._store.dataset import Dataset
from ..._store.gene_tables import first_calls
from ..._store.inputs import label_colors
from ..._store.records import DE_COLUMNS
from ..._store.results import stack_groups
from ..._store.studies import read_set, read_studies
from ..._store.study_set import StudySet
from .samples import fitted_studies
from .values import StudySamples


@public
def de(
    adata: AnnData, *, wide: bool = False, shrunk: bool = False, gene_symbols: str | None = None, key: str = "de"
) -> pd.DataFrame:
    """Return the differential expression of every study.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or imported tables.
    wide
        Whether to put the studies side by side, in one row per gene.
    shrunk
        Whether to add `log_fc_shrunk`, the fold change to rank or plot genes by. It is pulled towards 0 as far as its
        noise and the study's other genes call for, so a large and precise one hardly moves. It is missing without a
        standard error. A table whose tool has shrunken the fold changes keeps them.
    key
        Where the studies are stored: `"rbm"` or `"sam"` for the results of those tests.

    Returns
    -------
    A row per study and gene, most significant first within each study: `group` (with `groupby`), `study`, `gene`,
    `log_fc` (log2, case minus control), `se`, `stat`, `df`, `pval`, `padj`, `mean_expr` (log2) and `status`.
    A gene that is not `tested` has NaN. It is `only_case` or `only_control` if the other group has no value, and else
    `low`: too weak, constant, not measured, or in a signature. A result of :func:`equichange.tl.rbm` also has
    `pval_fwer`.

    With `wide`, `gene` and then these columns for each study, named as in `log_fc_<study>`, or with `groupby`
    `log_fc_<study>_<group>`. The gene with the smallest p-value in any study comes first.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, block="subject")
    >>> ec.get.de(adata).shape
    (4147, 10)
    >>> ec.get.de(adata, wide=True, shrunk=True).columns[:4].tolist()
    ['gene', 'log_fc_69', 'log_fc_shrunk_69', 'se_69']
    """
    stored = read_set(adata, key)
    groups = stored.catalogue["group"].where(stored.catalogue["grouped"])
    labels = pd.DataFrame(({"group": groups} if groups.notna().any() else {}) | {"study": stored.catalogue["study"]})
    labels = labels.reset_index(drop=True).iloc[np.argsort(pd.factorize(groups)[0], kind="stable")]
    statistics = {name: stored.statistics[name] for name in (*DE_COLUMNS, "pval_fwer") if name in stored.statistics}
    if shrunk:
        statistics = {"log_fc": statistics["log_fc"], "log_fc_shrunk": _shrunken(adata, stored)} | statistics
    table = (_wide if wide else _long)(adata.var_names, labels, statistics, stored.statistics.get("only_in"))
    return with_symbols(table, adata, gene_symbols)


def _shrunken(adata: AnnData, stored: StudySet) -> np.ndarray:
    log_fc, se = stored.statistics["log_fc"], stored.statistics["se"]
    tables = np.flatnonzero(stored.catalogue["kind"] == "table")
    imported = zip(tables, stored.studies(Dataset(adata), tables), strict=True)
    as_given = {at for at, study in imported if study.extras.get("shrunken")}
    return np.column_stack(
        [log_fc[:, at] if at in as_given else shrunken_effects(log_fc[:, at], se[:, at]) for at in range(se.shape[1])]
    )


def _status(pval: np.ndarray, only_in: np.ndarray | None) -> pd.Categorical:
    only_in = np.zeros(len(pval), np.int8) if only_in is None else only_in
    return first_calls({"tested": ~np.isnan(pval), "only_case": only_in == 1, "only_control": only_in == -1}, "low")


def _long(
    genes: pd.Index, labels: pd.DataFrame, statistics: Mapping[str, np.ndarray], only_in: np.ndarray | None
) -> pd.DataFrame:
    """Put the studies below each other. The index of their `labels` says where they are among the `statistics`."""
    studies = labels.index.to_numpy()
    study_tiles = tiles(len(studies), len(genes))
    order = np.empty((len(studies), len(genes)), np.min_scalar_type(len(genes)))

    def sort(some: slice) -> None:
        pvalues, stat = (statistics[name].T[studies[some]] for name in ("pval", "stat"))
        order[some] = list(map(stable_order, pvalues, -np.abs(stat)))

    def in_order(matrix: np.ndarray) -> np.ndarray:
        column = np.empty(order.shape, matrix.dtype)

        def fill(some: slice) -> None:
            for row in range(len(studies))[some]:
                matrix[:, studies[row]].take(order[row], out=column[row], mode="clip")

        run_tiles(fill, study_tiles)
        return column.ravel()

    run_tiles(sort, study_tiles)
    # What needs working memory comes first, before the table has grown.
    status = _status(in_order(statistics["pval"]), None if only_in is None else in_order(only_in))
    table = {name: pd.Index(list(column)).repeat(len(genes)) for name, column in labels.items()}
    table["gene"] = pd.Index(genes).take(order.ravel())
    table |= {name: in_order(matrix) for name, matrix in statistics.items()} | {"status": status}
    return pd.DataFrame(table, copy=False)


def _wide(
    genes: pd.Index, labels: pd.DataFrame, statistics: Mapping[str, np.ndarray], only_in: np.ndarray | None
) -> pd.DataFrame:
    strength = np.fmax.reduce(np.abs(statistics["stat"]), axis=1)
    order = np.lexsort([-strength, np.fmin.reduce(statistics["pval"], axis=1)])
    table = {"gene": pd.Index(genes)[order]}
    for at, *parts in labels.iloc[:, ::-1].itertuples():
        own = {name: matrix[order, at] for name, matrix in statistics.items()}
        own["status"] = _status(own["pval"], None if only_in is None else only_in[order, at])
        suffix = "_".join(filter(pd.notna, parts))
        if taken := [f"{name}_{suffix}" for name in own if f"{name}_{suffix}" in table]:
            raise ValueError(f"Two columns would be called {listing(taken[:1])}. Rename a study, or leave out `wide`.")
        table |= {f"{name}_{suffix}": column for name, column in own.items()}
    return pd.DataFrame(table, copy=False)


@public
def gene_values(
    adata: AnnData, gene: str, *, studies: Sequence[str] | None = None, gene_symbols: str | None = None, key: str = "de"
) -> pd.DataFrame:
    """Return one gene's values as each study fitted them: log2, and normalised if they were counts.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de`.
    gene
        One of `var_names`, or of the `gene_symbols`.
    studies
        The studies to read. Default: all that have samples.
    key
        Where the studies are stored.

    Returns
    -------
    A row per study and sample: `group` (with `groupby`), `study`, `sample`, `label`, `is_case`, `block` (a number
    that paired samples share) and `value`. Log ratios all count as cases, with dye swaps turned back.
    A slope or a contrast has no cases, and its labels are the values of its variables.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, block="subject")
    >>> len(ec.get.gene_values(adata, "GBP1"))
    34
    """
    position = gene_positions(adata.var_names, gene_ids(adata, [gene], gene_symbols))
    tables = []
    for study in fitted_studies(adata, studies, key):
        samples = StudySamples(study)
        tables.append((study.group, samples.table.assign(value=samples.values(position)[0])))
    return stack_groups(tables)


def condition_colors(adata: AnnData, key: str) -> dict[str, str]:
    """Return the colours that the user has given to the studies' case and control labels."""
    columns = {study.fit.condition for study in read_studies(adata, key) if study.fit is not None}
    return {label: color for column in sorted(columns) for label, color in label_colors(adata, column).items()}
