"""The tests of gene sets that take genes as independent: on the ranking by ECI, or on the calls."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._comparison.gene_sets import MatchedSets
from ..._numerics.fdr import benjamini_hochberg
from ..._store.gene_tables import directions_of
from ..._store.records import Study
from ..._store.results import Result
from .gsea import ranked_test
from .scores import set_table
from .stats import overrepresentation


def calls_of_result(adata: AnnData, result: Result) -> pd.DataFrame:
    """Return the tested genes of a result, with their `pval`, their `direction`, and the `sign` of their call or 0."""
    kind = result.params["kind"]
    if kind == "sharing":
        table = result.remaining_genes("effects").dropna(subset="lfsr")
        return _with_signs(table.assign(pval=table["lfsr"]), table["log_fc"], table["lfsr"] < result.params["alpha"])
    table = result.remaining_genes().dropna(subset="pval")
    if kind in ("eci", "tost"):
        return table.assign(sign=(table["call"] == "equivalent") * 1 - (table["call"] == "inverse"))
    change = table["effect"] if kind == "meta" else np.where(table["direction"] == "up", 1, -1)
    return _with_signs(table, change, table["padj"] < result.params["alpha"])


def calls_of_study(study: Study, alpha: float) -> pd.DataFrame:
    """Return the same for a single study, whose calls have `padj` below `alpha`."""
    table = study.table.rename_axis("gene").reset_index().dropna(subset=["log_fc", "pval"])
    return _with_signs(table, table["log_fc"], table["padj"] < alpha)


def count_sets(
    calls: pd.DataFrame, genes: np.ndarray, sets: MatchedSets, params: Mapping[str, Any], n_jobs: int | None
) -> dict[str, pd.DataFrame]:
    """Test the sets on the rows of `calls`, whose positions among all genes are `genes`."""
    if params["method"] == "ora":
        results = overrepresentation(calls["sign"].to_numpy(), sets.positions())
    else:
        options = {"n_resamples": params["n_resamples"], "seed": params["seed"], "n_jobs": n_jobs}
        results = ranked_test(calls["eci"].to_numpy(), sets.positions(), **options)
    score, pval = np.array([(own.score, own.pval) for own in results], float).T
    padj = benjamini_hochberg(pval)
    table = set_table(sets.names, sets.sizes, score, pval, padj, params["alpha"], is_pair="call" in calls)

    owner = np.repeat(np.arange(len(results)), [len(own.genes) for own in results])
    member = np.concatenate([own.genes for own in results])
    order = np.lexsort([calls["pval"].to_numpy()[member], owner])
    ways = calls["direction"].array[member]
    votes = np.zeros((len(results), len(ways.categories)), int)
    np.add.at(votes, (owner, ways.codes), ways.codes >= 0)
    direction = pd.Categorical.from_codes(np.where(votes.any(axis=1), votes.argmax(axis=1), -1), ways.categories)
    members = pd.DataFrame({"set": sets.names[owner[order]], "gene": genes[member[order]]})
    return {"table": table.assign(direction=direction), "members": members}


def _with_signs(table: pd.DataFrame, change: pd.Series | np.ndarray, called: pd.Series) -> pd.DataFrame:
    signs = np.sign(np.asarray(change))
    return table.assign(sign=(signs * called).astype(int), direction=directions_of(signs[:, None]))
