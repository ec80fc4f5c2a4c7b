"""The rank-rank overlap map of two studies (Plaisier et al. 2010; Cahill et al. 2018), and its peaks under a null.

On each side of a study, up and down, the k-th list holds the `k · step` genes with the strongest evidence, or fewer so
that it splits no tie. A gene's *ring* is the number of the first list that holds it, with the sign of its change.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import gammaln, ndtri, xlogy

from ..._numerics.arrays import divide_or_zero
from ..._numerics.fdr import quiet_correlation
from ..._numerics.parallel import kernel, map_tiles, tiles
from ..._numerics.resample.engine import ModeratedEngine
from ..._numerics.resample.refits import Moving

# The signs of the changes in the two studies.
QUADRANTS = {"up": (1, 1), "down": (-1, -1), "up_down": (1, -1), "down_up": (-1, 1)}
# Permuted genes are ranked by counting, in this many bins of |t|/(1 + |t|) on each side.
_BINS = 4096
# A batch holds at most this many genes × resamples.
_BATCH_VALUES = 2**25
_ROWS_PER_TASK = 50
# The zone of a cell, by the number of its longer list: up to 1, 2, 4, … 64, and beyond.
_ZONES = np.ceil(np.log2(np.arange(66).clip(min=1))).astype(int)
# Corners of up to so many lists count in full, and larger ones in inverse proportion.
_FULL_WEIGHT = 4
# On real noise, the link between the top genes of two tables strays this far from that of their quiet genes.
_LINK_ERROR = 0.1


@dataclass(frozen=True)
class Quadrant:
    """The overlap of one side of each study. Matrices are lists of the first × lists of the second."""

    sizes_a: np.ndarray
    sizes_b: np.ndarray
    common: np.ndarray
    surprise: np.ndarray
    """−log10 of the hypergeometric probability of so many common genes or more."""

    def peak(self, rings: np.ndarray, signs: tuple[int, int]) -> tuple[tuple[int, int], np.ndarray]:
        """Return the sizes of the two lists with the most surprising overlap, and their common genes."""
        if not self.surprise.size:
            return (0, 0), np.zeros(0, int)
        i, j = np.unravel_index(self.surprise.argmax(), self.surprise.shape)
        a, b = rings * np.array(signs)[:, None]
        last_a, last_b = np.unique(a[a > 0])[i], np.unique(b[b > 0])[j]
        return (self.sizes_a[i], self.sizes_b[j]), np.flatnonzero((a > 0) & (a <= last_a) & (b > 0) & (b <= last_b))


def rings_of(evidence: np.ndarray, sign: np.ndarray, step: int) -> np.ndarray:
    """Put genes into rings, those with the largest `evidence` first. A gene without a sign is in no list."""
    rings = np.zeros(len(sign), np.int16)
    for side in (1, -1):
        rings[sign == side] = side * np.ceil(scipy.stats.rankdata(-evidence[sign == side], method="max") / step)
    return rings


def overlap_map(rings: np.ndarray, signs: tuple[int, int]) -> Quadrant:
    """Count one quadrant. `rings` are 2 × genes. Lists that ties make empty or repeat are left out."""
    in_quadrant = np.maximum(rings * np.array(signs)[:, None], 0)
    shape = in_quadrant.max(axis=1) + 1
    tally = np.bincount(in_quadrant[0] * shape[1] + in_quadrant[1], minlength=shape.prod()).reshape(shape)
    new_a, new_b = tally.sum(axis=1)[1:], tally.sum(axis=0)[1:]
    common = np.ascontiguousarray(tally[1:, 1:][new_a > 0][:, new_b > 0]).cumsum(axis=0).cumsum(axis=1)
    sizes_a, sizes_b = new_a[new_a > 0].cumsum(), new_b[new_b > 0].cumsum()
    log_factorial = gammaln(np.arange(rings.shape[1] + 1) + 1)
    return Quadrant(sizes_a, sizes_b, common, _surprise(common, sizes_a, sizes_b, log_factorial))


def permuted_peaks(rings: np.ndarray, step: int, moving: Mapping[int, Moving], n_rows: int) -> np.ndarray:
    """Refit and rank the `moving` studies in each resample. Return resamples × quadrants × zones."""
    size = max(_BATCH_VALUES // rings.shape[1], 1)
    peaks: list[np.ndarray] = []
    for start in range(0, n_rows, size):
        batch = slice(start, min(start + size, n_rows))
        both = [
            _permuted_rings(moving[study], batch, step) if study in moving else rings[[study]] for study in range(2)
        ]
        peaks.extend(peaks_of(both[0], both[1]))
    return np.concatenate(peaks)


def noise_link(scores: np.ndarray, *, have_effects: bool) -> tuple[float, float]:
    """Estimate from the quiet genes how far noise correlates the z `scores` of two studies, with a standard error.

    Unless both are known to have effects, a wide spread of the scores is taken for noise too.
    """
    if not have_effects:
        spread = scipy.stats.median_abs_deviation(scores, axis=1, scale="normal")
        scores = divide_or_zero(scores - np.median(scores, axis=1, keepdims=True), spread[:, None])
    estimate, se = (float(matrix[0, 1]) for matrix in quiet_correlation(scores.T))
    return (0, 0 if have_effects else 1) if np.isnan(estimate) else (estimate, se)


def simulated_peaks(
    rings: np.ndarray,
    scores: np.ndarray,
    step: int,
    noise: tuple[float, float],
    n_resamples: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the observed peaks, and then those of rankings that only `noise` links: resamples × quadrants × zones.

    That is the null for a table. A shared control, or co-expression by chance, correlates all genes of two studies.
    """
    estimate, se = noise
    n_genes = rings.shape[1]
    # In the order of the scores, so that the order of the genes does not reach the random draws.
    fixed = rings[1:, np.argsort(scores[1])]
    normal_scores = ndtri((np.arange(n_genes) + 0.5) / n_genes).astype(np.float32)
    peaks = list(peaks_of(rings[:1], rings[1:]))
    for batch in tiles(n_resamples, n_genes, min_rows=2 * _ROWS_PER_TASK):
        size = batch.stop - batch.start
        link = np.tanh(rng.normal(np.arctanh(estimate), np.hypot(se, _LINK_ERROR), (size, 1)))
        drawn = link * normal_scores + np.sqrt(1 - link**2) * rng.standard_normal((size, n_genes), np.float32)
        drawn = _bins(drawn, np.ones(drawn.shape))
        _bins_to_rings(drawn, step)
        peaks.extend(peaks_of(drawn, fixed))
    # Quiet genes say too little about the smallest corners to judge those by themselves.
    return np.concatenate(peaks).max(axis=2, keepdims=True)


def peaks_of(a: np.ndarray, b: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the height of each zone of each quadrant, for some rows of rings. A study that stays has one row.

    The height is the largest likelihood ratio statistic, a cheap stand-in for the hypergeometric tail.
    """
    counts = np.arange(a.shape[1] + 1)
    entropy, signs = xlogy(counts, counts), np.array(list(QUADRANTS.values()))
    n_rings = int(max(np.abs(a).max(), np.abs(b).max()))

    def some(rows: slice) -> np.ndarray:
        return _peaks(a[rows] if len(a) > 1 else a, b[rows] if len(b) > 1 else b, n_rings, _ZONES, signs, entropy)

    tasks = [slice(start, start + _ROWS_PER_TASK) for start in range(0, max(len(a), len(b)), _ROWS_PER_TASK)]
    return map_tiles(some, tasks, label="Mapping")


def quadrant_pvalues(peaks: np.ndarray) -> np.ndarray:
    """Test each quadrant of the first row against the highest peaks of all rows, which pays for the whole map.

    Co-expression and a shared control lift the long lists most. So each corner counts from its own mean, and large
    ones count less, lest chance overlap further down drown real overlap at the top.
    """
    heights = np.sqrt(np.maximum.accumulate(peaks, axis=2))
    widths = np.maximum(2.0 ** np.arange(heights.shape[2]) / _FULL_WEIGHT, 1)
    heights = ((heights - heights.mean(axis=0)) / widths).max(axis=2)
    return np.mean(heights.max(axis=1, keepdims=True) >= heights[0] - 1e-9, axis=0)


def _permuted_rings(study: Moving, batch: slice, step: int) -> np.ndarray:
    engine = ModeratedEngine(study.model, study.resamples(batch))
    rings = np.empty((engine.n_resamples, len(study.model.values)), np.int16)

    def refit(genes: slice) -> None:
        fit = engine.refit(genes)
        rings[:, genes] = _bins(fit.effect, fit.se).T

    list(map_tiles(refit, engine.tiles(), label="Permuting"))
    _bins_to_rings(rings, step)
    return rings


@kernel
def _bins(effect: np.ndarray, se: np.ndarray) -> np.ndarray:
    bins = np.empty(effect.shape, np.int16)
    for gene in range(len(effect)):
        for r in range(effect.shape[1]):
            position = _BINS * effect[gene, r] / (se[gene, r] + abs(effect[gene, r]))
            bins[gene, r] = 0 if np.isnan(position) else int(position) + (position > 0) - (position < 0)
    return bins


@kernel
def _bins_to_rings(rows: np.ndarray, step: int) -> None:
    middle = _BINS + 1
    for row in rows:
        ring = np.zeros(2 * middle + 1, np.int32)
        for gene in range(len(row)):
            ring[middle + row[gene]] += 1
        ring[middle] = 0
        for side in (1, -1):
            n_stronger = 0
            for level in range(middle, 0, -1):
                n_stronger += ring[middle + side * level]
                ring[middle + side * level] = side * math.ceil(n_stronger / step - 1e-9)
        for gene in range(len(row)):
            row[gene] = ring[middle + row[gene]]


@kernel
def _peaks(
    a: np.ndarray, b: np.ndarray, n_rings: int, zones: np.ndarray, signs: np.ndarray, entropy: np.ndarray
) -> np.ndarray:
    width = 2 * n_rings + 1
    peaks = np.zeros((max(len(a), len(b)), len(signs), zones.max() + 1))
    for r in range(len(peaks)):
        rings_a, rings_b = a[min(r, len(a) - 1)], b[min(r, len(b) - 1)]
        tally, new = np.zeros((width, width), np.int32), np.zeros((2, width), np.int32)
        for gene in range(a.shape[1]):
            tally[n_rings + rings_a[gene], n_rings + rings_b[gene]] += 1
            new[0, n_rings + rings_a[gene]] += 1
            new[1, n_rings + rings_b[gene]] += 1
        for quadrant in range(len(signs)):
            n_genes = _universe(tally[:: signs[quadrant, 0], :: signs[quadrant, 1]])
            above, size_a = np.zeros(n_rings + 1, np.int32), 0
            for i in range(1, n_rings + 1):
                row = n_rings + signs[quadrant, 0] * i
                size_a += new[0, row]
                margin = entropy[n_genes] - entropy[size_a] - entropy[n_genes - size_a]
                in_row = size_b = 0
                for j in range(1, n_rings + 1):
                    column = n_rings + signs[quadrant, 1] * j
                    size_b += new[1, column]
                    in_row += tally[row, column]
                    above[j] += in_row
                    common = above[j]
                    if common * n_genes > size_a * size_b:
                        cells = entropy[common] + entropy[size_a - common] + entropy[size_b - common]
                        cells += entropy[n_genes - size_a - size_b + common]
                        height = cells + margin - entropy[size_b] - entropy[n_genes - size_b]
                        zone = zones[min(max(i, j), len(zones) - 1)]
                        peaks[r, quadrant, zone] = max(peaks[r, quadrant, zone], height)
    return peaks


@kernel
def _universe(tally: np.ndarray) -> int:
    """Count the genes among which the lists of the last quadrant of a tally could meet by chance.

    Genes that go up in both studies are in neither list of those that go down, which crowds these lists together.
    Noise fills opposite quadrants alike, so the opposite one's surplus is left out, as far as the lists are crowded.
    """
    middle, n_genes = len(tally) // 2, tally.sum()
    common = tally[middle + 1 :, middle + 1 :].sum()
    surplus = max(tally[:middle, :middle].sum() - common, 0)
    uncrowded = tally[middle + 1 :].sum() * tally[:, middle + 1 :].sum() // max(common, 1)
    return min(max(n_genes - surplus, uncrowded), n_genes)


@kernel
def _surprise(common: np.ndarray, sizes_a: np.ndarray, sizes_b: np.ndarray, log_factorial: np.ndarray) -> np.ndarray:
    """Sum the shorter hypergeometric tail from its largest term, in logs. SciPy takes seconds for a map."""
    n = len(log_factorial) - 1
    surprise = np.empty(common.shape)
    for i in range(len(sizes_a)):
        for j in range(len(sizes_b)):
            a, b, k = sizes_a[i], sizes_b[j], common[i, j]
            enriched = k * n > a * b
            if not enriched:  # then P(X ≥ k) is 1 − P(X' ≥ a − k + 1) for the genes outside the second list
                b, k = n - b, a - k + 1
            log_tail = -np.inf
            if k <= min(a, b):
                log_tail = log_factorial[a] + log_factorial[b] + log_factorial[n - a] + log_factorial[n - b]
                log_tail -= log_factorial[n] + log_factorial[k] + log_factorial[n - a - b + k]
                log_tail -= log_factorial[a - k] + log_factorial[b - k]
                total = term = 1.0
                while term > 1e-13 * total:
                    term *= (a - k) * (b - k) / ((k + 1) * (n - a - b + k + 1))
                    total, k = total + term, k + 1
                log_tail += math.log(total)
            surprise[i, j] = -(log_tail if enriched else math.log1p(-math.exp(log_tail))) / math.log(10)
    return surprise
