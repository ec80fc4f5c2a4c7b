"""Compare one sum of counts with what other cells predict for it, gene by gene.

Both sums are negative binomial. With a mean of m, the sum has the variance m + φ·`spread`·m², and its prediction
`exposure`·m + φ·`spread_expected`·m². For cells of one depth in one block, `exposure` is n / n_controls, and the
spreads are 1 / n and 1 / n_controls.
"""

import math
from functools import cache

import numpy as np
from scipy import special

from ...._numerics.parallel import inlined, kernel
from ...._numerics.vector_math import log

# Where Stirling's formula, and with it the saddlepoint, gives the right chance for a count of 0.
_ZERO = 1 / (2 * math.pi)
# Real counts have heavier far tails than the model, and lone false calls come from there. So beyond this z score,
# up to so much is taken off it.
_FAR, _CAUTION = 4.0, 0.25
# The spread of about seven cells.
_FEW_CELLS = 0.15
# Beyond this z score a gene has changed, so its error is no longer that of an unchanged one.
_CHANGED = 4.0
# The grid of `null_table`: steps of √λ / (1 + √λ) and of the variance's share that is not Poisson's.
_COUNT_STEPS, _LAST_STEP, _SHAPE_STEPS = 64, 56, 10
_LN2, _TINY = math.log(2), 1e-30


@inlined
def mid_p_score(observed: float, expected: float, exposure: float, extra: float) -> float:
    """Return the normal deviate of the mid-p tail of one sum, given the total of both.

    `extra` is the squared relative error of their difference beyond Poisson's. The tail is Skovgaard's (1987) double
    saddlepoint, in the form r + log(q / r) / r, with the q that averages the two lattice corrections.
    """
    mean = max((exposure * observed + expected) / (1 + exposure), _TINY)
    size = (1 + exposure) * mean / max(extra * mean, 1e-6)
    # The other side's count, mean and size are those here, divided by the exposure.
    with_size, other_with_size = observed + size, expected + size
    deviance = observed * log(max(observed, _TINY) / mean) - with_size * log(with_size / (mean + size))
    other = expected * log(max(expected, _TINY) / mean) - other_with_size * log(other_with_size / (mean + size))
    squared = max(2 * (deviance + other / exposure), _TINY)
    root = math.sqrt(squared)

    variances = max(observed, _ZERO) * with_size * max(expected, _ZERO * exposure) * other_with_size
    odds = observed * other_with_size + expected * with_size
    ratio = 4 * (observed - expected) ** 2 * size * variances
    ratio /= max(odds * odds * (1 + exposure) * mean * (mean + size) * squared, _TINY)
    # The correction is singular at the centre, where nothing depends on it.
    root = max(root + log(max(ratio, _TINY)) * min(squared, 1.0) ** 2 / (2 * root), 0.0)
    return math.copysign(root - _CAUTION * min(max(root - _FAR, 0.0), 1.0), observed - expected)


@inlined
def excess_squares(observed: float, squares: float, mean: float, spread: float, explained: float) -> float:
    """Return how far some cells' squared distances from their `mean` sum exceed Poisson's.

    `explained` is the relative second moment that depth, blocks and covariates account for: 1 without covariates.
    """
    expected = spread * explained
    # A rise in many cells is no sign of noise. A rise in a few must remain one.
    rise, fall = min(expected, _FEW_CELLS) * (observed + mean), 2 * expected * mean
    return squares - observed - expected * mean * mean - (observed - mean) * (rise if observed > mean else fall)


@kernel
def pooled_dispersion(
    observed: np.ndarray,
    squares: np.ndarray,
    expected: np.ndarray,
    exposure: np.ndarray,
    spread: np.ndarray,
    spread_expected: np.ndarray,
    control_pairs: np.ndarray,
    dispersion: np.ndarray,
    explained: np.ndarray,
) -> np.ndarray:
    """Let a study's cells join the controls in their `dispersion`, as in a permutation test.

    So one odd cell makes no call.
    """
    pooled = np.empty(len(observed))
    for gene in range(len(pooled)):
        predicted, of_study, of_rest = expected[gene], spread[gene], spread_expected[gene]
        mean = max((exposure[gene] * observed[gene] + predicted) / (1 + exposure[gene]), _TINY)
        excess = excess_squares(observed[gene], squares[gene], mean, of_study, explained[gene])
        # An odd control cell in a small block is hidden from the dispersion, but not from the block's squares.
        control_excess = max(
            of_rest * (dispersion[gene] * predicted * predicted + (predicted - mean) * (predicted - mean)),
            excess_squares(predicted, predicted + control_pairs[gene], mean, of_rest, explained[gene]) / 2,
        )
        share = of_study / of_rest
        pooled[gene] = max((excess + share * share * control_excess) / ((1 + share) * of_study * mean * mean), 0.0)
    return pooled


@kernel
def mid_p_scores(
    observed: np.ndarray, expected: np.ndarray, exposure: np.ndarray, spreads: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    """Return each gene's `mid_p_score`. `spreads` is the sum of both."""
    scores = np.empty(len(observed))
    for gene in range(len(scores)):
        scores[gene] = mid_p_score(observed[gene], expected[gene], exposure[gene], spreads[gene] * dispersion[gene])
    return scores


@kernel
def estimate_changes(
    observed: np.ndarray,
    expected: np.ndarray,
    exposure: np.ndarray,
    spreads: np.ndarray,
    dispersion: np.ndarray,
    scores: np.ndarray,
    table: np.ndarray,
    log_fc: np.ndarray,
    se: np.ndarray,
    noise: np.ndarray,
) -> None:
    """Fill in the log2 fold changes, the standard errors that give the `scores`, and the expected squared errors."""
    n_genes = len(observed)
    # Counts in this unit are as noisy as Poisson's.
    units, roots, cells, offsets = np.empty(n_genes), np.empty(n_genes), np.empty(n_genes, np.uint32), np.empty(n_genes)
    for gene in range(n_genes):
        ratio = exposure[gene]
        mean = max((ratio * observed[gene] + expected[gene]) / (1 + ratio), _TINY)
        units[gene] = unit = 1 + ratio + dispersion[gene] * spreads[gene] * mean
        roots[gene] = root = math.sqrt(mean / unit)
        position = min(_COUNT_STEPS * root / (1 + root), _LAST_STEP)
        level = min((1 - (1 + ratio) / unit) * _SHAPE_STEPS + 0.5, _SHAPE_STEPS - 1)
        # Written so that a missing count finds a row too.
        step, row = np.int32(position if position > 0 else 0.0), np.int32(level if level > 0 else 0.0)
        cells[gene], offsets[gene] = row * (_LAST_STEP + 2) + step, position - step
    sds, lifts, variances = np.empty(n_genes), np.empty(n_genes), np.empty(n_genes)
    for gene in range(n_genes):
        low, high, offset = cells[gene], cells[gene] + np.uint32(1), offsets[gene]
        sds[gene] = table[low, 0] + offset * (table[high, 0] - table[low, 0])
        lifts[gene] = table[low, 1] + offset * (table[high, 1] - table[low, 1])
        variances[gene] = table[low, 2] + offset * (table[high, 2] - table[low, 2])

    for gene in range(n_genes):
        unit, root, ratio = units[gene], roots[gene], exposure[gene]
        scale = root / (root * root + 0.5)
        # Half a unit keeps the ratio finite.
        count, predicted = observed[gene] + unit / 2, expected[gene] + unit / 2
        change = log(count / predicted)
        change += lifts[gene] * (1 - ratio) / ((1 + ratio) * (1 + root)) * min(abs(change) / sds[gene], scale)

        # Near no change, the error that gives the score is 0 / 0. So it is held between the errors that the larger and
        # the smaller sum would have.
        least, most = math.sqrt(unit / max(count, predicted)), math.sqrt(unit / min(count, predicted))
        size = max(abs(change), _TINY)
        error = max(size / max(abs(scores[gene]), min(size / most, 0.5)), least)
        log_fc[gene], se[gene] = change / _LN2, error / _LN2
        noise[gene] = (error * error if size > _CHANGED * error else variances[gene] * scale * scale) / (_LN2 * _LN2)


@cache
def null_table() -> np.ndarray:
    """Tabulate the log ratio of an unchanged gene, by the shape of its counts and by their mean λ.

    The log of a small count is too low on average, in the same genes of every study, which would make inert
    perturbations look alike. So it is lifted, by an amount that grows from 0 at no change to its full size at one
    standard deviation. The entries are that deviation, the lift that leaves no bias, and the variance after it, each
    relative to its order of magnitude.
    """
    position = np.maximum(np.arange(_LAST_STEP + 2), 0.1)[:, None] / _COUNT_STEPS
    root = position / (1 - position)
    count, scale = root**2, root / (root**2 + 0.5)
    table = []
    for shape in np.maximum(np.arange(_SHAPE_STEPS) / _SHAPE_STEPS, 1e-4):
        unit = 1 / (1 - shape)
        values, size = np.arange(int(140 * unit)), count / shape
        # Each negative binomial chance follows from the one before.
        steps = np.log(shape * (size + values[:-1]) / values[1:])
        chance = special.softmax(np.cumsum(np.column_stack([0 * size, steps]), axis=1), axis=1)
        change = np.log((values / unit + 0.5) / (count + 0.5))
        sd = np.sqrt(np.vecdot(chance, change**2))[:, None]
        share = np.minimum(np.abs(change) / sd, 1)
        lift = -(np.vecdot(chance, change) / np.vecdot(chance, share))[:, None]
        variance = np.vecdot(chance, (change + lift * share) ** 2)[:, None]
        table.append(np.hstack([sd / scale, lift * (1 + root) / scale, variance / scale**2]))
    return np.vstack(table)
