"""EC50s, benchmark doses, points of departure, and the comparison of two studies' potency."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.labels import gene_positions
from ..._checks.messages import listing, logger
from ..._comparison.comparison import by_group
from ..._dependence.recognition import Kinship
from ..._numerics.fdr import benjamini_hochberg
from ..._public import public
from ..._runner.getters import gene_ids, most_significant_first, study_table, with_symbols
from ..._store.records import Study
from ..._store.results import read_result, stack_groups
from ..._store.slots import kind_of
from ..._store.studies import read_params, read_studies
from .fitting import load_series
from .stats.potency import Shared, compare_potency
from .stats.series import adjusted_values

# The statuses of genes that respond in one direction, and have an EC50.
RESPONDING = ("fitted", "unbounded", "outside_range")
_BENCHMARK_COLUMNS = ["status", "model", "shape", "bmd", "bmdl", "bmdu", "pval", "padj"]


@public
def dose_response(adata: AnnData, *, gene_symbols: str | None = None, key: str = "dose_response") -> pd.DataFrame:
    """Return the result of :func:`equichange.tl.dose_response`.

    Parameters
    ----------
    adata
        With the result.
    key
        Where it is stored.

    Returns
    -------
    A row per study and gene, most significant first within each study. A gene without a curve has NaN.
    Logs of doses are natural logs, and expression is log2.

    `group`, `study`, `gene`, `status`
        `group` is there with `groupby`. `status` is `fitted`, `unbounded` (the interval is open), `outside_range`
        (the EC50 is extrapolated), `undetermined` (it could lie on either side of the doses, and is missing),
        `not_monotone`, `weak` (below the fold change), `flat` or `not_tested`. Only `fitted` vouches for the EC50.
    `b`, `c`, `d`, `log_ec50_raw`, `se`, `rss`
        The gene's own least-squares curve, c + (d − c) / (1 + exp(b·(log dose − log_ec50_raw))), with c ≤ d, so
        that b < 0 rises; the Wald standard error of `log_ec50_raw`, infinite if it is free; and the residual sum
        of squares.
    `log_ec50`, `ci_low`, `ci_high`
        The shrunken log EC50, and its interval on the log scale. An end that the data do not bound is infinite.
    `ec50`, `ec10`, `ec20`
        The doses of 50%, 10% and 20% of the effect, from `log_ec50` and `b`, in the unit of the doses.
    `max_log_fc`, `pval`, `padj`
        The largest change from the lowest dose, and the test of any response.
    `ec10_in_range`, `ec20_in_range`
        Whether these lie within the tested doses.
    `in_prior`
        Whether the gene responds clearly enough to inform the prior.
    `ec10_low`, `ec10_high`, `ec20_low`, `ec20_high`
        The profile-likelihood intervals of the EC10 and EC20, in the unit of the doses.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.dose_response(adata, "dose")
    >>> ec.get.dose_response(adata).columns[:6].tolist()
    ['study', 'gene', 'status', 'b', 'c', 'd']
    """
    tables = [
        (study.group, study_table(study, [name for name in study.table if name != "checksum"]))
        for study in read_studies(adata, key, kind="dose_response")
    ]
    return with_symbols(most_significant_first(stack_groups(tables), "max_log_fc"), adata, gene_symbols)


@public
def benchmark_dose(adata: AnnData, *, gene_symbols: str | None = None, key: str = "benchmark_dose") -> pd.DataFrame:
    """Return the result of :func:`equichange.tl.benchmark_dose`.

    Parameters
    ----------
    adata
        With the result.
    key
        Where it is stored.

    Returns
    -------
    A row per study and gene, most significant first within each study.

    `group`, `study`, `gene`, `status`
        `group` is there with `groupby`. These have a BMD: `fitted`; `below_range` (it is below the lowest dose); and
        `imprecise` (`bmdu` / `bmdl` exceeds 40). These have none: `weak` (the curve stays within the benchmark
        response); `flat`; and `not_tested`.
    `model`, `shape`
        `linear`, `exponential`, `power`, `hill` or `bell`; and `up`, `down`, `bell` (up, then down) or `U`.
    `bmd`, `bmdl`, `bmdu`
        The benchmark dose and its limits, in the unit of the doses. `bmdu` is infinite if the gene may not reach the
        benchmark response within the doses. A thousandth of the lowest dose stands for anything below that.
    `pval`, `padj`
        The test of any response, with the Benjamini-Hochberg adjustment.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.benchmark_dose(adata, "dose")
    >>> ec.get.benchmark_dose(adata).columns.tolist()
    ['study', 'gene', 'status', 'model', 'shape', 'bmd', 'bmdl', 'bmdu', 'pval', 'padj']
    """
    studies = read_studies(adata, key, kind="benchmark_dose")
    table = stack_groups([(study.group, study_table(study, _BENCHMARK_COLUMNS)) for study in studies])
    return with_symbols(most_significant_first(table), adata, gene_symbols)


@public
def point_of_departure(adata: AnnData, *, key: str = "point_of_departure") -> pd.DataFrame:
    """Return the result of :func:`equichange.tl.point_of_departure`.

    Parameters
    ----------
    adata
        With the result.
    key
        Where it is stored.

    Returns
    -------
    A row per study and active set, the most sensitive first: a study's first row is its point of departure. A study
    without an active set has no row.

    `group`, `study`, `set`, `n_genes`
        `group` is there with `groupby`. `n_genes` counts the set's genes that have a usable BMD.
    `bmd`, `bmdl`, `bmdu`
        Their median BMD and its limits, in the unit of the doses.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.benchmark_dose(adata, "dose")
    >>> ec.tl.point_of_departure(adata, {"first": adata.var_names[:20]})
    >>> ec.get.point_of_departure(adata).columns.tolist()
    ['study', 'set', 'n_genes', 'bmd', 'bmdl', 'bmdu']
    """
    return read_result(adata, key, "point_of_departure").tables["table"].copy()


def dose_key(adata: AnnData, key: str | None) -> tuple[str, str]:
    """Return the key and the kind of some dose series. By default, EC50s come before benchmark doses."""
    if key is None:
        key = (
            "dose_response"
            if kind_of(adata, "dose_response") or not kind_of(adata, "benchmark_dose")
            else "benchmark_dose"
        )
    return key, "benchmark_dose" if (kind_of(adata, key) or key) == "benchmark_dose" else "dose_response"


@public
def dose_values(adata: AnnData, gene: str, *, gene_symbols: str | None = None, key: str | None = None) -> pd.DataFrame:
    """Return the values to which one gene's curves were fitted.

    They are log2, normalised if they were counts, and without the effects of blocks and covariates. Repeats that
    were averaged have one row, under the name of the first.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.dose_response` or :func:`equichange.tl.benchmark_dose`.
    gene
        One of `var_names`, or of the `gene_symbols`.
    key
        Where the result is stored. Default: `"dose_response"`, or else `"benchmark_dose"`.

    Returns
    -------
    A row per study and sample: `group` (with `groupby`), `study`, `sample`, `dose` and `value`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.dose_response(adata, "dose")
    >>> ec.get.dose_values(adata, adata.var_names[0]).shape
    (27, 4)
    """
    key, kind = dose_key(adata, key)
    (gene,) = gene_ids(adata, [gene], gene_symbols)
    studies = read_studies(adata, key, kind=kind)
    return stack_groups([(study.group, study_values(study, gene)) for study in studies])


def study_values(study: Study, gene: str) -> pd.DataFrame:
    """Return one study's rows of `dose_values`."""
    series, names = load_series(study, gene_positions(study.genes, [gene]))
    values = adjusted_values(series)[0]
    return pd.DataFrame({"study": study.name, "sample": names, "dose": series.design.dose, "value": values})


@public
def potency(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    gene_symbols: str | None = None,
    key: str = "dose_response",
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Compare each gene's EC50 between two studies whose doses have the same unit.

    The interval and the test come from the two profile likelihoods, whatever the prior and posterior were. They
    need the samples, which must be as :func:`equichange.tl.dose_response` saw them. They allow for samples that
    both studies have, such as a shared control.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.dose_response`.
    studies
        The two studies, a and b. Default: all, which must be two.
    key
        Where the result is stored.

    Returns
    -------
    A row per gene, most significant first. A gene that does not respond monotonically in both studies has NaN.

    `group`, `gene`, `log_ratio`, `ci_low`, `ci_high`
        `group` is there with `groupby`. The natural log of EC50(a) / EC50(b), so negative where a is more potent,
        and its interval. An end that the data do not bound is infinite.
    `pval`, `padj`
        The test of equal EC50s, with the Benjamini-Hochberg adjustment.
    `status_a`, `status_b`, `same_direction`
        The gene's status in each study, and whether both curves rise or both fall.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300, ec50_factors={"strong": 0.5, "weak": 1})
    >>> ec.tl.dose_response(adata, "dose", study="study")
    >>> bool(ec.get.potency(adata, ["strong", "weak"])["log_ratio"].median() < 0)
    True
    """
    chosen = read_studies(adata, key, studies, kind="dose_response")
    names = list(dict.fromkeys(study.name for study in chosen))
    if len(names) != 2:
        fix = "Name two with `studies=`" if len(names) > 2 else "Run `tl.dose_response` with `study=`, and name two"
        raise ValueError(f"`get.potency` compares exactly two studies, but got {len(names)}: {listing(names)}. {fix}.")
    if not (pairs := [pair for pair in by_group(chosen) if len(pair.studies) == 2]):
        raise ValueError(f"The studies {listing(names)} have no group in common. Name two that have.")
    alpha = read_params(adata, key, "dose_response")["alpha"]
    table = stack_groups([(pair.group, _potency_table(pair.studies, alpha)) for pair in pairs])
    if table["pval"].isna().all():
        logger.warning("No gene responds in both %s, so there is no potency to compare.", listing(names))
    return with_symbols(most_significant_first(table, "log_ratio"), adata, gene_symbols)


def _shared(pair: Sequence[Study], names_a: np.ndarray, names_b: np.ndarray) -> Shared:
    """Find the named samples that both studies have, under any name."""
    kinship = Kinship.of(pair, by_values=False)
    codes_a, codes_b = (kinship.sample[kinship.names.get_indexer(names)] for names in (names_a, names_b))
    return np.intersect1d(codes_a, codes_b, return_indices=True)[1:]


def _potency_table(pair: Sequence[Study], alpha: float) -> pd.DataFrame:
    a, b = (study.table.frame() for study in pair)
    both = a["status"].isin(RESPONDING) & b["status"].isin(RESPONDING)
    genes = np.flatnonzero(both)
    table = pd.DataFrame(np.nan, a.index, ["log_ratio", "ci_low", "ci_high", "pval"])
    if len(genes):
        (first, names_a), (second, names_b) = (load_series(study, genes) for study in pair)
        found = compare_potency(first, second, alpha=alpha, shared=_shared(pair, names_a, names_b))
        log_ratio = np.clip((a["log_ec50"] - b["log_ec50"]).to_numpy()[genes], found.low, found.high)
        table.iloc[genes] = np.column_stack([log_ratio, found.low, found.high, found.pval])
    table.insert(0, "gene", pair[0].genes)
    return table.assign(
        padj=benjamini_hochberg(table["pval"].to_numpy()),
        status_a=a["status"],
        status_b=b["status"],
        same_direction=both & (a["b"] * b["b"] > 0),
    )
