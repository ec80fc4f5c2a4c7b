"""The benchmark doses of gene sets, and the lowest of them."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, check_count, resampling_seed
from ..._checks.labels import gene_symbols_of
from ..._checks.messages import logger
from ..._comparison.gene_sets import MatchedSets
from ..._fit.stored import check_samples
from ..._public import public
from ..._runner.run import run
from ..._store.records import Study
from ..._store.results import stack_groups, write_result
from ..._store.studies import read_params, read_studies
from ...io._gene_sets import GeneSets, read_gene_sets
from . import POINT_OF_DEPARTURE
from .fitting import load_series
from .stats.departure import error_directions, set_benchmarks

# False genes come in co-expressed clusters, which fill a set. So a study must respond at this level, by Simes' test.
_STUDY_LEVEL = 0.01
_Outcome = tuple[pd.DataFrame, list[Study]]


@public
def point_of_departure(
    adata: AnnData,
    gene_sets: GeneSets,
    *,
    min_genes: int = 3,
    min_share: float = 0.05,
    gene_symbols: str | None = None,
    n_resamples: int = 1000,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    key: str = "benchmark_dose",
    key_added: str = "point_of_departure",
    copy: bool = False,
) -> AnnData | None:
    """Give each active gene set the median of its genes' benchmark doses. The lowest is the point of departure.

    The default rules are those of the National Toxicology Program (2018). A gene counts if it has a BMD and is not
    `imprecise`. Beyond those rules, no set is active in a study without a gene at an FDR of 0.01.

    The limits have the level of the genes' limits, and hold with the `imprecise` genes too. They allow for
    co-expression, so the samples must be as `tl.benchmark_dose` saw them.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.benchmark_dose`.
    gene_sets
        The path of a GMT file, a mapping from names to genes, or a table with `source` and `target`.
    min_genes, min_share
        A set is active if so many of its genes count, and if they are this share of its tested genes.
    n_resamples
        The number of random draws behind the limits.
    key
        Where the benchmark doses are stored.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.point_of_departure`. It is stored in
    `.uns[key_added]`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.benchmark_dose(adata, "dose")
    >>> ranked = adata.var.sort_values("true_bmd").index
    >>> ec.tl.point_of_departure(adata, {"late": ranked[-30:], "early": ranked[:30]})
    >>> ec.get.point_of_departure(adata)["set"].tolist()
    ['early', 'late']
    """
    check_count("min_genes", min_genes, 1)
    if min_share != 1:
        check_between("min_share", min_share, 0, 1, include_low=True)
    seed = resampling_seed(n_resamples, rng)

    def summarise(study: Study, sets: MatchedSets, symbols: np.ndarray) -> pd.DataFrame:
        table = study.table.frame()
        status = table["status"]
        usable, tested = status.isin(["fitted", "below_range"]).to_numpy(), (status != "not_tested").to_numpy()
        has_bmd = table["bmd"].notna().to_numpy()
        active, sizes = {}, []
        if (table["padj"] < _STUDY_LEVEL).any():
            for name, genes in zip(sets.names, sets.positions(), strict=True):
                # The probes of one symbol are one gene.
                n_usable, n_tested = (len(np.unique(symbols[genes[kept[genes]]])) for kept in (usable, tested))
                if n_usable >= max(min_genes, min_share * n_tested - 1e-9):
                    active[name] = genes[has_bmd[genes]]
                    sizes.append(n_usable)
        found = np.empty((0, 3))
        if active:
            genes = np.unique(np.concatenate(list(active.values())))
            members = table.iloc[genes]
            directions = error_directions(load_series(study, genes)[0], members["height"].to_numpy() > 0)
            found = set_benchmarks(
                # No BMD lies above the highest dose, so that stands for an open limit.
                members[["bmd", "bmdl", "bmdu"]].replace(np.inf, study.samples["dose"].max()).to_numpy(),
                directions,
                usable[genes],
                [np.searchsorted(genes, positions) for positions in active.values()],
                alpha=read_params(adata, key, "benchmark_dose")["alpha"],
                n_resamples=n_resamples,
                seed=seed,
            )
        table = pd.DataFrame({"study": study.name, "set": pd.Series(list(active), dtype=str)})
        table["n_genes"] = np.array(sizes, int)
        table[["bmd", "bmdl", "bmdu"]] = found
        return table.sort_values(["bmd", "bmdl", "set"])

    def compute() -> _Outcome:
        studies, symbols = read_studies(adata, key, kind="benchmark_dose"), gene_symbols_of(adata.var, gene_symbols)
        check_samples(studies)
        sets = MatchedSets.of(read_gene_sets(gene_sets, symbols), symbols, np.arange(adata.n_vars))
        tables = [summarise(study, sets, pd.factorize(symbols)[0]) for study in studies]
        if inactive := [study.label for study, table in zip(studies, tables, strict=True) if table.empty]:
            more = f" and {len(inactive) - 3} more" if len(inactive) > 3 else ""
            logger.warning(
                "No gene set is active, so there is no point of departure, in %s%s.", ", ".join(inactive[:3]), more
            )
        return stack_groups([(study.group, table) for study, table in zip(studies, tables, strict=True)]), studies

    def store(target: AnnData, outcome: _Outcome) -> None:
        params = {"min_genes": min_genes, "min_share": float(min_share), "n_resamples": n_resamples, "seed": seed}
        source = {"de_key": key, "de_kind": "benchmark_dose"}
        write_result(target, key_added, "point_of_departure", params | source, {"table": outcome[0]}, outcome[1])

    return run(adata, POINT_OF_DEPARTURE, compute, store, key_added=key_added, copy=copy)
