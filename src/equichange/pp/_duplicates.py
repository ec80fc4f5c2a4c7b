"""Turn features into genes, by rules that never look at a p-value."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._messages import listing, logger


@dataclass(frozen=True)
class GeneMap:
    """How an input's features become genes."""

    genes: pd.Index
    features: np.ndarray
    """The feature that stands for each gene."""
    summed: sparse.csr_matrix | None
    """Features × genes, when duplicates are added up."""

    def apply(self, matrix: Any) -> Any:
        """Turn samples × features into samples × genes."""
        if self.summed is not None:
            return matrix @ self.summed
        return matrix if len(self.features) == matrix.shape[1] else matrix[:, self.features]


def map_genes(study: str, names: pd.Series, rule: str | None, means: np.ndarray | None = None) -> GeneMap:
    """Apply the user's rule to duplicate names. `means` are the features' mean values, for `"max_mean"`."""
    named, n_features = names.reset_index(drop=True).dropna(), len(names)
    repeated = named.duplicated(keep=False)
    if repeated.any():
        examples = named[repeated].unique()
        if rule is None:
            raise ValueError(
                f"{study!r} has {len(examples)} duplicate gene names: {listing(examples, 5)}. Pass "
                '`duplicates="sum"` to add up counts, `duplicates="max_mean"` to keep the feature with the highest '
                'mean, or `duplicates="drop"` to leave them out.'
            )
        logger.info("Applying `duplicates=%r` to %d genes of %r.", rule, len(examples), study)
    if rule == "drop":
        kept = named[~repeated]
    elif means is not None:
        kept = named.iloc[np.argsort(-means[named.index], kind="stable")].drop_duplicates().sort_index()
    else:
        kept = named.drop_duplicates()
    genes, summed = pd.Index(kept.to_numpy()), None
    if rule == "sum" and repeated.any():
        ones = np.ones(len(named), np.int64)
        summed = sparse.csr_matrix((ones, (named.index, genes.get_indexer(named))), (n_features, len(genes)))
    return GeneMap(genes, kept.index.to_numpy(), summed)
