"""The null of permuted samples: rebuild the lists in every resample, and count their overlap tile by tile."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...._numerics.parallel import kernel, map_tiles
from ...._numerics.resample.engine import Engine, ModeratedEngine
from ...._numerics.resample.refits import Moving
from ...._numerics.tails import tabulated_confidence
from .lists import (
    Grid,
    Maxima,
    add_to_tally,
    expected_overlap,
    largest,
    meet,
    meet_all,
    overlap_excess,
    overlap_ratio,
    tally_sizes,
)

# A batch has at most this many resamples, and resamples × thresholds, which bounds the tallies.
_BATCH_RESAMPLES, _BATCH_CELLS = 2048, 2**20
_TILES_PER_TASK = 16
# Keeps rounding error from being scaled up at a threshold where nothing varies.
_MIN_VARIANCE = 1e-6
# Quantiles of |log2 FC| come from a histogram of its logarithm, with bins 0.5% wide.
_LOWEST_OCTAVE, _OCTAVES, _BINS_PER_OCTAVE = -12, 18, 128
_HALF_BINS = _OCTAVES * _BINS_PER_OCTAVE // 2

Depths = Callable[[slice], np.ndarray]
# Tallies are named by their study; the intersection of all lists by this, and of all but study k by (k,).
_ALL = ()


@dataclass(frozen=True)
class Lists:
    """The lists as observed, and how to build them again."""

    depth: np.ndarray
    """Studies × genes."""
    grid: Grid
    orientation: np.ndarray
    """Per study, −1 where a change counts with its sign reversed, else 1."""
    by_fold_change: bool


def permute_samples(lists: Lists, moving: dict[int, Moving], tested: Sequence[int], n_rows: int) -> list[Maxima]:
    """Refit the `moving` studies in `n_rows` resamples, and return the statistics of each `tested` study.

    A study's excess is measured against the overlap of all the others, so that their agreement is not its own.
    With more than two studies, that overlap is a small co-expressed set at the lowest thresholds, whose noise would
    decide the maximum. So the excess is then standardised at each threshold.
    """
    step = min(_BATCH_RESAMPLES, _BATCH_CELLS // len(lists.grid))
    batches = [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
    parts = [list(_batch_statistics(lists, moving, tested, batch)) for batch in batches]
    results = []
    for study_batches in zip(*parts, strict=True):
        excess, ratio = map(np.concatenate, zip(*study_batches, strict=True))
        if len(lists.depth) > 2:
            # Every row is treated alike, the observed one too, which keeps the test exact.
            excess = largest((excess - excess.mean(axis=0)) / np.sqrt(excess.var(axis=0) + _MIN_VARIANCE))
        results.append(Maxima(excess, ratio))
    return results


def _batch_statistics(
    lists: Lists, moving: dict[int, Moving], tested: Sequence[int], batch: slice
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each tested study's excess, already maximised if there are two studies, and its largest T."""
    grid, (n_studies, n_genes) = lists.grid, lists.depth.shape
    engines, builders = [], {}
    for study, permuted in moving.items():
        sign = int(lists.orientation[study]) * grid.signed
        if lists.by_fold_change:
            engines.append(engine := Engine(permuted.model, permuted.resamples(batch)))
            builders[study] = _by_fold_change(engine, grid, sign)
        else:
            engines.append(moderated := ModeratedEngine(permuted.model, permuted.resamples(batch)))
            builders[study] = _by_pvalue(moderated, grid, sign)
    fixed = [lists.depth[study] for study in range(n_studies) if study not in moving]
    in_fixed = [meet_all(fixed)[:, None]] if fixed else []

    def count(task: list[slice]) -> dict[object, np.ndarray]:
        tallies: dict[object, np.ndarray] = defaultdict(lambda: grid.empty_tally(batch.stop - batch.start))
        for genes in task:
            depth = {study: build(genes) for study, build in builders.items()}
            for study, study_depth in depth.items():
                add_to_tally(study_depth, tallies[study])
            for study in tested:
                rest = meet_all([part[genes] for part in in_fixed] + [depth[k] for k in depth if k != study])
                if len(moving) > 1:
                    add_to_tally(rest, tallies[study,])
            add_to_tally(meet(depth[study], rest), tallies[_ALL])
        return tallies

    totals: dict[object, np.ndarray] = {}
    for tallies in map_tiles(count, _tasks(engines), label="Permuting"):
        totals = {name: totals.get(name, 0) + tally for name, tally in tallies.items()}
    sizes = {name: tally_sizes(tally, grid.signed) for name, tally in totals.items()}
    expected = expected_overlap([*(sizes[study] for study in moving), *map(grid.sizes, fixed)], n_genes)
    common = sizes[_ALL].sum(axis=1)
    ratio = largest(overlap_ratio(common, expected))
    for study in tested:
        rest = sizes[study,] if len(moving) > 1 else grid.sizes(in_fixed[0][:, 0])
        excess = overlap_excess(common, expected_overlap([sizes[study], rest], n_genes))
        yield np.nan_to_num(excess) if n_studies > 2 else largest(excess), ratio


def _tasks(engines: Sequence[Engine]) -> list[list[slice]]:
    """Bundle tiles, so that a task's tallies cost little beside its refits."""
    tiles = max((engine.tiles() for engine in engines), key=len)
    return [tiles[start : start + _TILES_PER_TASK] for start in range(0, len(tiles), _TILES_PER_TASK)]


def _by_pvalue(engine: ModeratedEngine, grid: Grid, sign: int) -> Depths:
    def build(genes: slice) -> np.ndarray:
        fit = engine.refit(genes)
        with np.errstate(divide="ignore", invalid="ignore"):
            confidence = tabulated_confidence(fit.effect / fit.se, fit.df)
        return _pvalue_depths(confidence, fit.effect, grid.step, len(grid), sign)

    return build


@kernel
def _pvalue_depths(confidence: np.ndarray, effect: np.ndarray, step: float, n_thresholds: int, sign: int) -> np.ndarray:
    depth = np.empty(effect.shape, np.int16)
    # Slightly less, so that p = 1 passes the threshold 1.
    per_step = (1 - 1e-7) / step
    for gene in range(len(effect)):
        for r in range(effect.shape[1]):
            n_lists = max(n_thresholds - int((1 - confidence[gene, r]) * per_step), 0)
            side = 1 if sign == 0 else sign * (int(effect[gene, r] > 0) - int(effect[gene, r] < 0))
            depth[gene, r] = n_lists * side
    return depth


def _by_fold_change(engine: Engine, grid: Grid, sign: int) -> Depths:
    """Find each resample's quantiles in a first pass over the genes."""

    def binned(genes: slice) -> tuple[np.ndarray, np.ndarray]:
        effect = np.nan_to_num(engine.least_squares(genes)[0].astype(np.float32), copy=False)
        octave = np.log2(np.maximum(np.abs(effect), 2.0**_LOWEST_OCTAVE)) - _LOWEST_OCTAVE
        return np.minimum(octave * _BINS_PER_OCTAVE, 2 * _HALF_BINS).astype(np.int16), effect

    def count(task: list[slice]) -> np.ndarray:
        tally = np.zeros((engine.n_resamples, 2 * _HALF_BINS + 1), np.int32)
        for genes in task:
            add_to_tally(binned(genes)[0] - _HALF_BINS, tally)
        return tally

    tally: np.ndarray = sum(map_tiles(count, _tasks([engine]), label="Ranking"), np.zeros(1, np.int32))
    share_above = tally[:, ::-1].cumsum(axis=1)[:, ::-1] / len(engine.model.values)
    depth_of_bin = (len(grid) - np.searchsorted(grid.thresholds, share_above - 1e-12)).astype(np.int16)

    def build(genes: slice) -> np.ndarray:
        bins, effect = binned(genes)
        depth = depth_of_bin[np.arange(engine.n_resamples), bins]
        return depth * (sign * np.sign(effect)).astype(np.int16) if sign else depth

    return build
