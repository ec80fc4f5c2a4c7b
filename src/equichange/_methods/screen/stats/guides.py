"""Test each guide against the other guides of its target, and find the odd ones."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...._numerics.fdr import benjamini_hochberg
from ...._numerics.parallel import kernel, map_tiles
from .controls import MIN_COUNT, Controls, Loads
from .counts import excess_squares, mid_p_score
from .splits import smaller_side

# The false discovery rate of the odd guides. It is strict, as their cells are left out.
ALPHA = 0.01
# Guides differ in how well they work. One may have up to so many times the others' effects, or that share of them.
_EFFICIENCY = 3.0
# A gene has clearly changed beyond this z score.
_CLEAR = 4.0
# Below this rough z score a gene cannot make a guide odd, so its exact tail is not needed.
_QUIET = 2.5
# So many of a control guide's sorted p-values are kept, for the plot of the calibration.
_N_RANKS = 40


@dataclass(frozen=True)
class GuideTests:
    """One value per guide; NaN for a guide that was not tested."""

    agreement: np.ndarray
    pval: np.ndarray
    padj: np.ndarray
    odd: np.ndarray
    left_out: np.ndarray
    """Odd, and outvoted by at least two others."""
    calibration: dict[int, np.ndarray]
    """For each control guide, some of its genes' sorted p-values: the expected ones and the observed ones."""


def compare_guides(
    sums: np.ndarray,
    loads: Loads,
    controls: Controls,
    guides_of: list[np.ndarray],
    target_genes: np.ndarray,
    control: int,
) -> GuideTests:
    """Compare the guides, which are rows of `sums` and `loads`. `guides_of` lists those to test, target by target.

    One odd guide makes all the others differ from their rest. So the worst of a target is set aside, and the others
    are compared again, as long as those that agree are the majority. Guides that are odd in the same way hide in
    each other's rest, so they are also tested, and set aside, together. A target's own gene, at `target_genes` or −1,
    makes no guide odd. `control` is the number of the control among the targets, or −1.
    """
    agreement, pval = np.full((2, len(sums)), np.nan)
    left_out = np.zeros(len(sums), bool)
    calibration: dict[int, np.ndarray] = {}

    def compare(target: int) -> None:
        rows = guides_of[target][~left_out[guides_of[target]]]
        comparison = _compare(sums[rows], loads[rows], controls, target_genes[target], target == control)
        for row, (its_agreement, n_genes, scores) in zip(rows, comparison, strict=True):
            agreement[row], pval[row] = its_agreement, _simes(scores, n_genes)
            strength[row] = np.sum(np.maximum(scores**2 - _CLEAR**2, 0))
            if target == control and n_genes:
                smallest = np.sort(2 * special.ndtr(-np.abs(scores)))
                ranks = np.unique(np.geomspace(1, n_genes, _N_RANKS).round().astype(int))
                calibration[row] = np.array([ranks / (n_genes + 1), np.maximum(smallest[ranks - 1], 1e-300)])
        # Control guides get no allowance for their efficiency, so they cannot hide.
        if target != control:
            in_question, together = _compare_sides(sums[rows], loads[rows], controls, target_genes[target])
            sides[target] = rows[in_question]
            pval[sides[target]] = np.minimum(pval[sides[target]], together)

    strength = np.zeros(len(sums))
    sides: dict[int, np.ndarray] = {}
    pending = [target for target, rows in enumerate(guides_of) if len(rows) > 1]
    padj = pval
    while pending:
        for _ in map_tiles(compare, pending, label="Comparing guides"):
            pass
        padj, pending = benjamini_hochberg(pval), []
        for target, rows in enumerate(guides_of):
            remaining = rows[~left_out[rows]]
            suspects = remaining[padj[remaining] < ALPHA]
            if not len(suspects):
                continue
            worst = sides.get(target, suspects[:0])
            if not len(worst) or not np.isin(worst, suspects).all():
                worst = suspects[np.lexsort([pval[suspects], -strength[suspects]])[:1]]
            if len(remaining) - len(worst) > len(rows) / 2:
                left_out[worst] = True
                pending.append(target)
    return GuideTests(agreement, pval, padj, left_out | (padj < ALPHA), left_out, calibration)


def _simes(scores: np.ndarray, n_genes: int) -> float:
    """Test whether any gene differs. Simes's test holds under the co-expression of the genes."""
    smallest = np.sort(2 * special.ndtr(-np.abs(scores)))
    simes = np.min(smallest * n_genes / np.arange(1, len(smallest) + 1), initial=1)
    return max(simes, 1e-300) if n_genes else np.nan


def _compare_sides(sums: np.ndarray, loads: Loads, controls: Controls, target_gene: int) -> tuple[np.ndarray, float]:
    """Test several guides that differ alike against the others. Mark them, or all if they are half, with a p-value."""
    side = smaller_side(sums, loads, controls, target_gene)
    if not side.any():
        return side, 1.0
    both = np.array([side, ~side])
    pooled = np.array([sums[its].sum(axis=0) for its in both])
    comparison = _compare(pooled, Loads(both @ loads.design, both @ loads.squares), controls, target_gene, False)
    pvalues = [_simes(scores, n_genes) for _, n_genes, scores in comparison]
    # The data chose the side, so the p-value pays for every choice of as many guides, and for their number.
    n_guides, n_side = len(side), int(side.sum())
    choices = special.comb(n_guides, n_side) * (n_guides // 2)
    if 2 * n_side == n_guides:
        return np.ones(n_guides, bool), min(pvalues) * choices
    return side, pvalues[0] * choices


def _compare(
    sums: np.ndarray, loads: Loads, controls: Controls, target_gene: int, is_control: bool
) -> list[tuple[float, int, np.ndarray]]:
    """Return each guide's agreement with the rest, the number of genes compared, and their z scores."""
    rest = Loads(loads.design.sum(axis=0) - loads.design, loads.squares.sum(axis=0) - loads.squares)
    # Half a count in the controls lets guides be compared in a gene that only they express.
    expected = controls.expected(loads) + (loads.depth / (2 * controls.depth))[:, None]
    levels, squared_levels = controls.levels(loads)
    # The controls' error cancels, except as far as the guides lie in other blocks or at other depths.
    imbalance = controls.orthonormal(loads.design / loads.depth[:, None] - rest.design / rest.depth[:, None])
    poisson, extra = controls.errors(imbalance)
    totals, total_expected = sums.sum(axis=0, dtype=float), expected.sum(axis=0)
    total_levels, total_squared = levels.sum(axis=0), squared_levels.sum(axis=0)
    return [
        _against_rest(
            (sums[guide], expected[guide], levels[guide], squared_levels[guide]),
            (totals, total_expected, total_levels, total_squared),
            poisson[guide] * loads.depth[guide],
            extra[guide],
            controls.dispersion,
            controls.explained,
            target_gene,
            is_control,
        )
        for guide in range(len(sums))
    ]


@kernel
def _against_rest(
    of_guide: tuple[np.ndarray, ...],
    of_target: tuple[np.ndarray, ...],
    added_exposure: float,
    added_spread: float,
    dispersion: np.ndarray,
    explained: np.ndarray,
    target_gene: int,
    is_control: bool,
) -> tuple[float, int, np.ndarray]:
    """Compare one guide. Unless it is a control, quiet genes are counted but get no z score."""
    sums, expected, levels, squared_levels = of_guide
    totals, total_expected, total_levels, total_squared = of_target
    spread = squared_levels / (levels * levels)
    rest_spread = (total_squared - squared_levels) / ((total_levels - levels) * (total_levels - levels))
    product = squares = along = rest_squares = 0.0
    for gene in range(len(sums)):
        observed, predicted = float(sums[gene, 0]), expected[gene]
        rest, rest_predicted = totals[gene, 0] - observed, total_expected[gene] - predicted
        # At the larger of the two means, so that a few counts of a rare gene are no clear change.
        level, rest_level = max(observed, predicted), max(rest, rest_predicted)
        variance = level + dispersion[gene] * spread[gene] * level * level
        rest_variance = rest_level + dispersion[gene] * rest_spread[gene] * rest_level * rest_level
        rest_changes = (rest - rest_predicted) ** 2 > _CLEAR**2 * rest_variance
        if rest_changes or (observed - predicted) ** 2 > _CLEAR**2 * variance:
            change, rest_change = observed / predicted - 1, rest / rest_predicted - 1
            weight = 1 / (variance / predicted**2 + rest_variance / rest_predicted**2)
            product += 2 * weight * change * rest_change
            squares += weight * (change * change + rest_change * rest_change)
            if rest_changes and gene != target_gene and not is_control:
                along += weight * change * rest_change
                rest_squares += weight * rest_change * rest_change
    efficiency = min(max(along / rest_squares, 1 / _EFFICIENCY), _EFFICIENCY) if rest_squares > 0 else 1.0

    scores, n_scores, n_genes = np.empty(len(sums)), 0, 0
    for gene in range(len(sums)):
        total, observed, predicted = totals[gene, 0], float(sums[gene, 0]), expected[gene]
        if gene == target_gene or not (total >= MIN_COUNT and predicted > 0):
            continue
        n_genes += 1
        ratio, rest = predicted / (total_expected[gene] - predicted), total - observed
        mean, like_rest = total * ratio / (1 + ratio), rest * ratio
        exposure, both = ratio + added_exposure, spread[gene] + rest_spread[gene] + added_spread
        variance = mean * (1 + exposure + dispersion[gene] * both * mean)
        if not is_control and (observed - like_rest) ** 2 < _QUIET**2 * variance:
            continue
        excess = excess_squares(observed, float(sums[gene, 1]), mean, spread[gene], explained[gene])
        rest_squares = totals[gene, 1] - sums[gene, 1]
        excess += excess_squares(rest, rest_squares, total - mean, rest_spread[gene], explained[gene])
        pooled = max(dispersion[gene], excess / (spread[gene] * mean**2 + rest_spread[gene] * (total - mean) ** 2))
        score = mid_p_score(observed, like_rest, exposure, pooled * both)
        if efficiency != 1:
            # The guide must differ from the rest's change, and also from that change at its own efficiency.
            scaled, wider = max(predicted + efficiency * (like_rest - predicted), 1e-9), max(efficiency, 1.0) ** 2
            other = mid_p_score(observed, scaled, exposure * wider, pooled * (both + (wider - 1) * rest_spread[gene]))
            score = math.copysign(min(abs(score), abs(other)), score) if score * other > 0 else 0.0
        scores[n_scores] = score
        n_scores += 1
    return product / squares if squares > 0 else np.nan, n_genes, scores[:n_scores]
