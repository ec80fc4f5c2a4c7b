"""Reduce samples to what a curve depends on: each dose's count and mean, and the scatter within doses."""

from dataclasses import dataclass

import numpy as np

from ..parallel import kernel

N_PARAMETERS = 4


@dataclass(frozen=True)
class Doses:
    """The distinct doses of a study, on a log scale that does not depend on their unit."""

    origin: float  # the log of the lowest positive dose
    levels: np.ndarray  # log dose − origin, ascending; −inf for dose 0
    of_sample: np.ndarray  # each sample's index into `levels`

    @classmethod
    def of(cls, doses: np.ndarray) -> "Doses":
        """Group samples by dose. At least one dose must be positive."""
        lowest = doses[doses > 0].min()
        with np.errstate(divide="ignore"):
            # Rounding merges doses that differ by float error, and gives every unit the very same fit.
            levels, of_sample = np.unique(np.round(np.log(doses / lowest), 9), return_inverse=True)
        return cls(float(np.log(lowest)), levels, of_sample)


@dataclass(frozen=True)
class Summary:
    """Genes × groups of samples. A group without values has count 0 and mean 0."""

    counts: np.ndarray
    means: np.ndarray
    within: np.ndarray  # per gene, the sum of squares around the group means
    between: np.ndarray  # per gene, that of the group means around the overall mean

    def __getitem__(self, genes: np.ndarray | slice) -> "Summary":
        return Summary(self.counts[genes], self.means[genes], self.within[genes], self.between[genes])

    @property
    def n_values(self) -> np.ndarray:
        """Count each gene's values."""
        return self.counts.sum(axis=1)

    @property
    def n_groups(self) -> np.ndarray:
        """Count the groups in which each gene has a value."""
        return np.count_nonzero(self.counts, axis=1)


def summarise(values: np.ndarray, groups: np.ndarray) -> Summary:
    """Summarise samples × genes by group. Values that are not finite are missing."""
    return Summary(*_summarise(np.ascontiguousarray(values.T, dtype=np.float64), groups, groups.max() + 1))


@kernel
def _summarise(values: np.ndarray, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, ...]:
    n_genes, n_samples = values.shape
    counts, means = np.zeros((n_genes, n_groups)), np.zeros((n_genes, n_groups))
    within, between = np.zeros(n_genes), np.zeros(n_genes)
    for gene in range(n_genes):
        # Running means are exact for constant values, so a constant gene has no scatter at all.
        n, overall = 0, 0.0
        for sample in range(n_samples):
            value, group = values[gene, sample], groups[sample]
            if np.isfinite(value):
                n += 1
                overall += (value - overall) / n
                counts[gene, group] += 1
                deviation = value - means[gene, group]
                means[gene, group] += deviation / counts[gene, group] if counts[gene, group] > 1 else value
                within[gene] += deviation**2 * (counts[gene, group] - 1) / counts[gene, group]
        for group in range(n_groups):
            between[gene] += counts[gene, group] * (means[gene, group] - overall) ** 2
    return counts, means, within, between
