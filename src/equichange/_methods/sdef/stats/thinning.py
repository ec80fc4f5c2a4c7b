"""The null of shuffled genes, drawn without shuffling.

From one threshold to the next lower one, a shuffled list keeps a random subset of its genes. So the common genes are
thinned by one hypergeometric draw per list, whatever the number of genes.
"""

from collections.abc import Sequence

import numpy as np

from ...._numerics.parallel import tiles
from .lists import Grid, Maxima, expected_overlap, largest, meet_all, overlap_excess, overlap_ratio

# Resamples drawn in one call, below which NumPy's overhead shows.
_MIN_BATCH = 256


def shuffled_overlaps(sizes: Sequence[np.ndarray], n_genes: int, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the number of genes common to independently shuffled lists: draws × thresholds."""
    common = _widest_overlap([size[:, -1] for size in sizes], n_genes, n_draws, rng)
    overlaps = np.zeros((n_draws, sizes[0].shape[1]), int)
    overlaps[:, -1] = common.sum(axis=1)
    for at in reversed(range(overlaps.shape[1] - 1)):
        for size in sizes:
            kept, lost = size[:, at], size[:, at + 1] - size[:, at]
            if lost.any():
                common = rng.hypergeometric(kept, lost, common)
        overlaps[:, at] = common.sum(axis=1)
    return overlaps


def shuffle_genes(
    depth: np.ndarray, grid: Grid, n_resamples: int, rng: np.random.Generator, *, only: int | None = None
) -> Maxima:
    """Shuffle the genes of all studies, or of `only` one while the others keep their overlap."""
    n_genes = depth.shape[1]
    sizes = shuffled = [grid.sizes(study_depth) for study_depth in depth]
    if only is not None:
        shuffled = [sizes[only], grid.sizes(meet_all(np.delete(depth, only, axis=0)))]
    expected, expected_shuffled = expected_overlap(sizes, n_genes), expected_overlap(shuffled, n_genes)

    def maxima(common: np.ndarray) -> list[np.ndarray]:
        return [largest(overlap_excess(common, expected_shuffled)), largest(overlap_ratio(common, expected))]

    parts = [maxima(grid.sizes(meet_all(depth)).sum(axis=0)[None])]
    for batch in tiles(n_resamples, len(grid), min_rows=_MIN_BATCH):
        parts.append(maxima(shuffled_overlaps(shuffled, n_genes, batch.stop - batch.start, rng)))
    return Maxima(*np.hstack(parts))


def _widest_overlap(sizes: list[np.ndarray], n_genes: int, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the overlap at the largest threshold, where a list's two sides compete for the genes: draws × sides."""
    common = np.tile(sizes[0], (n_draws, 1))
    for size in sizes[1:]:
        up = common[:, 0].copy()
        common[:, 0] = rng.hypergeometric(size[0], n_genes - size[0], up)
        if len(size) == 2:
            down_left = size[1] - rng.hypergeometric(size[1], n_genes - size.sum(), up - common[:, 0])
            common[:, 1] = rng.hypergeometric(down_left, n_genes - up - down_left, common[:, 1])
    return common
