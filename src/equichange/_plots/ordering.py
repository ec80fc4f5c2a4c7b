"""Put the rows of a matrix beside those that are like them."""

import numpy as np
import scipy

_OPTIMAL_UP_TO = 200


def cluster_order(values: np.ndarray, wanted: bool | None = True) -> tuple[np.ndarray, np.ndarray | None]:
    """Order rows by average linkage, and return the tree. Two rows, or a wish for none, keep their order."""
    if not wanted or len(values) < 3:
        return np.arange(len(values)), None
    distances = scipy.spatial.distance.pdist(values)
    tree = scipy.cluster.hierarchy.linkage(distances, "average", optimal_ordering=len(values) <= _OPTIMAL_UP_TO)
    return scipy.cluster.hierarchy.leaves_list(tree), tree


def without_gaps(effects: np.ndarray) -> np.ndarray:
    """Let a gene's mean stand in where it was not tested, so that gaps do not make a cluster."""
    means = np.nansum(effects, axis=1) / np.maximum(np.isfinite(effects).sum(axis=1), 1)
    return np.where(np.isnan(effects), means[:, None], effects)
