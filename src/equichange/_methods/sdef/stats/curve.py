"""T(h), the Bayesian R(h), and the rules that choose a threshold."""

from dataclasses import dataclass

import numpy as np

from ...._numerics.parallel import map_tiles
from .lists import depths, expected_overlap, list_sizes, meet_all, overlap_ratio

PRIOR = 0.001
N_DRAWS = 4000
# Past this many occupied cells, those that only add to long lists are drawn together, from a normal distribution.
_MAX_SINGLE_CELLS = 64
_LONG_LIST = 100


@dataclass(frozen=True)
class Curve:
    """One value per threshold. The ratios are NaN where a list is empty."""

    h: np.ndarray
    ratio: np.ndarray
    median: np.ndarray
    low: np.ndarray
    high: np.ndarray
    common: np.ndarray
    sizes: np.ndarray
    """Studies × thresholds."""

    def rules(self) -> dict[str, int | None]:
        """Return the position of the threshold that each rule chooses, if any. Ties go to the smallest."""
        # With a list that holds every gene, T is 1 and only the prior moves R.
        credible = (self.low > 1) & (self.ratio > 1 + 1e-9)
        doubled = np.flatnonzero(credible & (self.median >= 2))
        return {
            "T_max": int(np.nanargmax(np.round(self.ratio, 12))) if self.common.any() else None,
            "R_max": int(np.argmax(np.where(credible, self.median, 0))) if credible.any() else None,
            "R2": int(doubled[-1]) if len(doubled) else None,
        }


def overlap_curve(
    scores: np.ndarray, signs: np.ndarray | None, thresholds: np.ndarray, *, alpha: float, seed: int
) -> Curve:
    """Describe the overlap of studies × genes at ascending thresholds."""
    signed, n_thresholds = signs is not None, len(thresholds)
    depth = depths(scores, signs, thresholds)
    sizes = np.array([list_sizes(study_depth, n_thresholds, signed) for study_depth in depth])
    common = list_sizes(meet_all(depth), n_thresholds, signed).sum(axis=0)
    ratio = overlap_ratio(common, expected_overlap(sizes, depth.shape[1]))
    # A gene's cell has a digit per study: 0 outside the list, 1 up (or in the list), 2 down.
    digits = ((1 + (depth < 0)) * (2 + signed) ** np.arange(len(depth))[:, None]).astype(np.int32)
    depth = np.abs(depth)

    def quantiles(at: int) -> np.ndarray:
        if np.isnan(ratio[at]):
            return np.full(3, np.nan)
        cells = np.einsum("kg,kg->g", digits, depth >= n_thresholds - at)
        # A stream per threshold, so that R(h) does not depend on which others were asked for.
        rng = np.random.default_rng([seed, round(thresholds[at] * 1e12)])
        draws = posterior_ratios(np.bincount(cells), len(depth), signed, rng)
        return np.quantile(draws, [0.5, alpha / 2, 1 - alpha / 2])

    median, low, high = np.array(list(map_tiles(quantiles, range(n_thresholds), label="Posterior"))).T
    return Curve(thresholds, ratio, median, low, high, common, sizes.sum(axis=1))


def posterior_ratios(counts: np.ndarray, n_studies: int, signed: bool, rng: np.random.Generator) -> np.ndarray:
    """Draw R from the Dirichlet posterior, given the number of genes in each cell.

    A Dirichlet draw is a gamma draw per cell, of which R needs only a few sums. With direction, each of the 2^K cells
    shares its prior among its patterns of signs.
    """
    sides = np.arange(1, 2 + signed)
    places = (2 + signed) ** np.arange(n_studies)
    common_cells = sides * places.sum()
    cells = np.union1d(np.flatnonzero(counts), common_cells)
    digits = cells[:, None] // places % (2 + signed)
    shape = np.append(counts, 0)[cells.clip(max=len(counts))] + PRIOR / len(sides) ** (digits > 0).sum(axis=1)
    # The sums: every side of every list, the common genes, and all genes.
    in_list = (digits[:, :, None] == sides).reshape(len(cells), -1)
    member = np.column_stack([in_list, np.isin(cells, common_cells), np.ones(len(cells))])

    pooled = ~in_list[:, shape @ in_list < _LONG_LIST].any(axis=1) & (member[:, -2] == 0)
    pooled &= len(cells) > _MAX_SINGLE_CELLS
    sums = rng.standard_gamma(shape[~pooled], (N_DRAWS, (~pooled).sum())) @ member[~pooled]
    if pooled.any():
        weighted = member[pooled].T * shape[pooled]
        mean, covariance = weighted.sum(axis=1), weighted @ member[pooled]
        sums += (mean > 0) * rng.multivariate_normal(mean, covariance, N_DRAWS, method="eigh", check_valid="ignore")
    # The other cells are empty, and add their prior's mean.
    prior = shape - np.floor(shape)
    whole_prior = PRIOR * 2**n_studies
    lists = sums[:, :-2] + np.maximum(whole_prior / 2 / len(sides) - prior @ in_list, 0)
    total = sums[:, -1] + whole_prior - prior.sum()
    chance = (lists / total[:, None]).reshape(N_DRAWS, n_studies, -1).prod(axis=1).sum(axis=1)
    return sums[:, -2] / total / chance
