"""A batch that nobody recorded: `tl.de(hidden=)` beside sva, and the methods that build on such fits."""

import numpy as np
import testbed

# The share of the genes that the batch moves, and by how many of their standard deviations.
MOVED, STRENGTH = 0.5, 1.5
# The share of the cases that are in the second batch, and of the controls that are in the first.
BATCHES = {"none": None, "balanced": 0.5, "confounded": 0.75}


def with_batch(adata, name, share, rng):
    """Put the samples of each group into two batches, which differ in half of the genes."""
    if share is None:
        return adata
    source, in_second = testbed.cohort(name), np.zeros(adata.n_obs, bool)
    keys = [column for column in ("study", "group") if column in adata.obs]
    for rows in adata.obs.groupby(keys).indices.values():
        n_usual = min(int(share * len(rows) + 0.5), len(rows) - 1)
        usual = rng.permutation(len(rows)) < n_usual
        in_second[rows] = ~usual if adata.obs["group"].iloc[rows[0]] == "control" else usual
    steps = STRENGTH * source.logs().std(axis=0) * rng.normal(size=adata.n_vars) * (rng.random(adata.n_vars) < MOVED)
    changes = np.outer(in_second, steps)
    if source.is_counts:
        adata.X = rng.binomial(adata.X.astype(int), 2 ** (changes - changes.max(axis=0))).astype(float)
    else:
        adata.X = adata.X + changes
    adata.obs["batch"] = np.where(in_second, "second", "first")
    return adata
