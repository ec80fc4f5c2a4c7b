"""The tests of gene sets that take genes as independent: on the ranking by ECI, or on the calls."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._comparison.gene_sets import MatchedSets
from ..._numerics.fdr import benjamini_hochberg
from ..._runner.calls import is_of_pair
from .gsea import ranked_test
from .scores import set_table
from .stats import overrepresentation


def count_sets(
    calls: pd.DataFrame, genes: np.ndarray, sets: MatchedSets, params: Mapping[str, Any]
) -> dict[str, pd.DataFrame]:
    """Test the sets on the rows of `calls`, with the `sign` of each, whose positions among all genes are `genes`."""
    if params["method"] == "ora":
        results = overrepresentation(calls["sign"].to_numpy(), sets.positions())
    else:
        options = {"n_resamples": params["n_resamples"], "seed": params["seed"]}
        results = ranked_test(calls["eci"].to_numpy(), sets.positions(), **options)
    score, pval = np.array([(found.score, found.pval) for found in results], float).T
    columns = {"set": sets.names, "size": sets.sizes, "score": score, "pval": pval, "padj": benjamini_hochberg(pval)}
    table = set_table(columns, params["alpha"], is_pair=is_of_pair(calls))

    owner = np.repeat(np.arange(len(results)), [len(found.genes) for found in results])
    member = np.concatenate([found.genes for found in results])
    order = np.lexsort([calls["pval"].to_numpy()[member], owner])
    ways = calls["direction"].array[member]
    votes = np.zeros((len(results), len(ways.categories)), int)
    np.add.at(votes, (owner, ways.codes), ways.codes >= 0)
    direction = pd.Categorical.from_codes(np.where(votes.any(axis=1), votes.argmax(axis=1), -1), ways.categories)
    members = pd.DataFrame({"set": sets.names[owner[order]], "gene": genes[member[order]]})
    return {"table": table.assign(direction=direction), "members": members}
