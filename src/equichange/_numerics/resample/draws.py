"""Draw resamples. Each one fills the rows of the design with samples, each counted some number of times."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import factorial, prod

import numpy as np
from scipy import sparse

from ..model.linear import Design


@dataclass(frozen=True)
class Resamples:
    """Arrays of resamples × design rows.

    In a paired design, the rows of a block hold the samples of one block, all with the same count.
    """

    samples: np.ndarray
    """The sample that takes each row's label and covariates."""
    counts: np.ndarray
    """How often each row counts."""
    signs: np.ndarray | int = 1
    """−1 where a row's value changes its sign. Only a design without an intercept allows that."""

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: slice) -> "Resamples":
        return Resamples(self.samples[rows], self.counts[rows], np.broadcast_to(self.signs, self.samples.shape)[rows])

    @classmethod
    def from_counts(cls, counts: np.ndarray) -> "Resamples":
        """Keep every sample in its own row, as the bootstrap and the jackknife do."""
        return cls(np.broadcast_to(np.arange(counts.shape[1]), counts.shape), counts)

    @classmethod
    def from_samples(cls, samples: np.ndarray, signs: np.ndarray | int = 1) -> "Resamples":
        """Move samples between rows, as permutations do."""
        return cls(samples, np.broadcast_to(1, samples.shape), signs)


def link_units(*labelings: np.ndarray) -> np.ndarray:
    """Find the sets of samples that equal labels connect. A negative label connects nothing."""
    n_samples = len(labelings[0])
    sources, targets = [], []
    for labels in labelings:
        _, first, position = np.unique(labels, return_index=True, return_inverse=True)
        sources.append(np.flatnonzero(labels >= 0))
        targets.append(first[position][labels >= 0])
    edges = np.concatenate(sources), np.concatenate(targets)
    graph = sparse.coo_array((np.ones(len(edges[0])), edges), shape=(n_samples, n_samples))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def unit_strata(units: np.ndarray, roles: np.ndarray) -> list[np.ndarray]:
    """Group the units whose samples fill the same roles, such as case in one study and control in both."""
    filled: list[set[int]] = [set() for _ in range(units.max() + 1)]
    for unit, role in zip(units, roles, strict=True):
        filled[unit].add(role)
    strata: dict[frozenset[int], list[int]] = {}
    for unit, unit_roles in enumerate(filled):
        strata.setdefault(frozenset(unit_roles), []).append(unit)
    return [np.array(members) for members in strata.values()]


def bootstrap_counts(units: np.ndarray, roles: np.ndarray, n_resamples: int, rng: np.random.Generator) -> np.ndarray:
    """Draw whole units with replacement within their strata, and count each sample's draws."""
    counts = np.empty((n_resamples, units.max() + 1), np.int32)
    for members in unit_strata(units, roles):
        size = len(members)
        counts[:, members] = rng.multinomial(size, np.full(size, 1 / size), n_resamples)
    return counts[:, units]


def jackknife_counts(units: np.ndarray) -> np.ndarray:
    """Leave out each unit in turn."""
    return (units != np.arange(units.max() + 1)[:, None]).astype(np.int32)


def count_arrangements(labels: np.ndarray, blocks: np.ndarray) -> int:
    """Count the distinct ways to permute labels within blocks."""
    sizes = np.unique(blocks, return_counts=True)[1]
    repeats = np.unique(np.column_stack([blocks, labels]), axis=0, return_counts=True)[1]
    return prod(map(factorial, sizes)) // prod(map(factorial, repeats))


def permutations(labels: np.ndarray, blocks: np.ndarray, n_resamples: int, rng: np.random.Generator) -> np.ndarray:
    """Permute samples within blocks: the `samples` of resamples, the first of which is the data as observed.

    Rows with equal `labels` are interchangeable. If there are at most `n_resamples` arrangements, each is listed
    once; otherwise `n_resamples` random ones follow the first. Either way, the share of all rows that are at least
    as extreme as the first is an exact p-value.
    """
    members = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
    if count_arrangements(labels, blocks) > n_resamples:
        samples = np.tile(np.arange(len(labels)), (n_resamples + 1, 1))
        for rows in members:
            samples[1:, rows] = rng.permuted(samples[1:, rows], axis=1)
        return samples
    by_label = [rows[np.argsort(labels[rows], kind="stable")] for rows in members]
    choices = (_deals(list(rows), list(np.unique(labels[rows], return_counts=True)[1])) for rows in by_label)
    dealt = np.array([np.concatenate(choice) for choice in product(*choices)])
    return dealt[:, np.argsort(np.concatenate(by_label))]


def sign_flips(n_samples: int, n_resamples: int, rng: np.random.Generator) -> np.ndarray:
    """Return the `signs` of resamples, listed or drawn as `permutations` are."""
    if 2**n_samples <= n_resamples:
        return np.array(list(product((1, -1), repeat=n_samples)), np.int8)
    return _random_signs(n_samples, n_resamples, rng)


def null_permutations(design: Design, n_resamples: int, rng: np.random.Generator) -> tuple[Resamples, bool]:
    """Rearrange a study as its design allows when there is no effect. Also tell whether that is every way."""
    n_samples = len(design.effect)
    if design.blocks is None:
        signs = sign_flips(n_samples, n_resamples, rng)
        resamples = Resamples.from_samples(np.broadcast_to(np.arange(n_samples), signs.shape), signs)
    else:
        labels = np.unique(np.column_stack([design.effect, design.covariates]), axis=0, return_inverse=True)[1]
        resamples = Resamples.from_samples(permutations(labels.ravel(), design.blocks, n_resamples, rng))
    return resamples, len(resamples) <= n_resamples


def null_bootstrap(design: Design, n_resamples: int, rng: np.random.Generator) -> Resamples:
    """Fill the rows from cases and controls alike, with replacement. The data as observed comes first.

    Batches draw among their own samples. A pair is drawn whole and then shuffled, and a log ratio gets a random sign.
    """
    n_samples = len(design.effect)
    samples = np.tile(np.arange(n_samples), (n_resamples + 1, 1))
    blocks = np.zeros(n_samples, int) if design.blocks is None else design.blocks
    members = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
    if design.paired:
        for size in np.unique(design.block_sizes):
            alike = np.array([rows for rows in members if len(rows) == size])
            samples[1:, alike] = rng.permuted(rng.choice(alike, (n_resamples, len(alike))), axis=2)
    else:
        for rows in members:
            samples[1:, rows] = rng.choice(rows, (n_resamples, len(rows)))
    return Resamples.from_samples(samples, _random_signs(n_samples, n_resamples, rng) if design.blocks is None else 1)


def _random_signs(n_samples: int, n_resamples: int, rng: np.random.Generator) -> np.ndarray:
    signs = rng.choice(np.array([1, -1], np.int8), (n_resamples + 1, n_samples))
    signs[0] = 1
    return signs


def _deals(samples: list[int], sizes: list[int]) -> Iterator[list[int]]:
    """Yield every way to deal samples into groups of these sizes, the given order first."""
    if len(sizes) == 1:
        yield samples
        return
    for hand in combinations(samples, sizes[0]):
        for rest in _deals([sample for sample in samples if sample not in hand], sizes[1:]):
            yield [*hand, *rest]
