"""Decide which samples may change places, in one study or in several that share individuals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import row_codes
from ..model.linear import Design
from .draws import count_arrangements, link_units, permutations


@dataclass(frozen=True)
class Layout:
    """A study's rows. Codes of samples and individuals are shared between studies.

    A study of log ratios has each row twice, as a case and then, negated, as a control in the same block. So
    permuting its labels flips signs.
    """

    label: np.ndarray
    """Equal for rows with the same value of the tested column, such as all cases."""
    block: np.ndarray
    kind: np.ndarray
    """Equal for rows with the same label and covariates."""
    sample: np.ndarray
    individual: np.ndarray
    ratios: bool

    @classmethod
    def of(cls, design: Design, sample: np.ndarray, individual: np.ndarray) -> "Layout":
        """Describe a study from its design."""
        if design.blocks is None:
            label, block = np.repeat([1, 0], len(sample)), np.tile(np.arange(len(sample)), 2)
            return cls(label, block, label, np.tile(sample, 2), np.tile(individual, 2), True)
        kind = row_codes(design.effect, *design.covariates.T)
        return cls(row_codes(design.effect), design.blocks, kind, sample, individual, False)

    @cached_property
    def movable(self) -> np.ndarray:
        """The rows of blocks that have several labels."""
        return _has_several(self.label, self.block)

    def rows_of(self, samples: np.ndarray) -> np.ndarray:
        """Return the row of each sample; −1 for those of other studies."""
        rows = {sample: row for row, sample in enumerate(self.sample)}
        return np.array([rows.get(sample, -1) for sample in samples])


@dataclass(frozen=True)
class Arrangements:
    """Permutations of some studies, the observed one first."""

    samples: list[np.ndarray]
    """For each study, resamples × rows: the sample that fills the row."""
    observed_share: float
    """The share that gives every sample its own label."""
    mirrored_share: float
    """The share that swaps all cases with all controls."""


def arrange(layouts: Sequence[Layout], n_resamples: int, rng: np.random.Generator) -> Arrangements:
    """Permute labels within blocks, alike in all the studies.

    The samples of a *slot* move together. An individual with one label per study is a slot, which changes places
    with individuals that have as many samples in the same studies and blocks. An individual with both labels has a
    slot per case and per control, and these change places among themselves.
    """
    split: set[int] = set()
    for layout in layouts:
        split.update(layout.individual[layout.movable & _has_several(layout.label, layout.individual)])
    members: dict[tuple, list[tuple[int, int, int]]] = {}
    for study, layout in enumerate(layouts):
        seen: Counter[tuple] = Counter()
        for row in np.flatnonzero(layout.movable).tolist():
            who, label = layout.individual[row], layout.label[row]
            seen[who, label] += 1
            name = (who, label, seen[who, label]) if who in split else (who,)
            members.setdefault(name, []).append((study, layout.block[row], row))
    slots = [sorted(rows) for rows in members.values()]
    homes = [who if who in split else -1 for who, *_ in members]
    strata = _number([(home, *(at[:2] for at in rows)) for home, rows in zip(homes, slots, strict=True)])
    kinds = _number([tuple(layouts[study].kind[row] for study, _, row in rows) for rows in slots])
    order = np.zeros((1, 0), int)
    if slots:
        # For at most twice the work, the p-value of a small study does not depend on the seed.
        n_possible = count_arrangements(kinds, strata)
        order = permutations(kinds, strata, n_possible if n_possible <= 2 * n_resamples else n_resamples, rng)

    slot_rows = np.zeros((len(slots), max(map(len, slots), default=0)), int)
    for slot, rows in enumerate(slots):
        slot_rows[slot, : len(rows)] = [row for *_, row in rows]
    samples = [np.tile(np.arange(len(layout.sample)), (len(order), 1)) for layout in layouts]
    for slot, rows in enumerate(slots):
        for place, (study, _, row) in enumerate(rows):
            samples[study][:, row] = slot_rows[order[:, slot], place]
    arranged = zip(layouts, samples, strict=True)
    kept = np.hstack([(layout.label[moved] == layout.label)[:, layout.movable] for layout, moved in arranged])
    has_mirror = all(layout.label.max() <= 1 for layout in layouts)
    return Arrangements(samples, float(kept.all(axis=1).mean()), float((~kept).all(axis=1).mean()) * has_mirror)


def isolate(layout: Layout, others: dict[int, Layout]) -> tuple[Layout, list[int]]:
    """Prepare to permute one study alone. Return its layout, and the other studies that must be refitted with it.

    Where another study's labels cut across this one's, as sex does across disease, samples move only within those
    labels, and that study stays as it is. Otherwise, as with a shared control, it sees new samples in its rows.
    """
    block, refitted = layout.block, []
    for study, other in others.items():
        rows = other.rows_of(layout.sample)
        shared = rows >= 0
        if layout.ratios or other.ratios or not shared.any():
            continue
        if _has_several(layout.label[shared], other.label[rows[shared]]).any():
            block = row_codes(block, np.where(shared, other.label[rows], -1))
        else:
            refitted.append(study)
    return replace(layout, block=block), refitted


def linked_by_individuals(layouts: dict[int, Layout]) -> list[list[int]]:
    """Find the sets of studies whose noise individuals can correlate in a way that `isolate` does not reproduce."""
    studies = list(layouts)
    links = [np.full(len(studies), -1)]
    for second, b in enumerate(layouts.values()):
        for first, a in enumerate(list(layouts.values())[:second]):
            shared = np.intersect1d(a.individual[a.movable], b.individual[b.movable])
            if not (a.ratios or b.ratios):
                shared = np.setdiff1d(shared, a.individual[np.isin(a.sample, b.sample)])
            if len(shared):
                links.append(np.isin(range(len(studies)), [first, second]) - 1)
    sets = link_units(*links)
    return [[studies[at] for at in np.flatnonzero(sets == number)] for number in np.flatnonzero(np.bincount(sets) > 1)]


def _has_several(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Mark the rows whose group holds more than one label."""
    present, n_labels = np.unique(np.unique(np.column_stack([groups, labels]), axis=0)[:, 0], return_counts=True)
    return np.isin(groups, present[n_labels > 1])


def _number(keys: list[tuple]) -> np.ndarray:
    numbers: dict[tuple, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
