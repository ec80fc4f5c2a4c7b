"""Which samples of several studies are the same, which come from one individual, and which are resampled together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._fit.stored import StudyDesign, study_design
from .._numerics.arrays import row_codes
from .._numerics.model.linear import are_small_clusters
from .._numerics.resample.draws import link_units
from .._store.records import Study
from .recognition import Kinship


@dataclass(frozen=True)
class Identities:
    """Labels for the units of several fitted studies, put one study after another."""

    designs: list[StudyDesign]
    study: np.ndarray
    sample: np.ndarray
    """Equal for the same sample."""
    individual: np.ndarray
    """Equal for the samples of one individual."""

    @classmethod
    def of(cls, studies: Sequence[Study], kinship: Kinship) -> "Identities":
        """Compare the samples of the studies that have any."""
        designs = [study_design(study) for study in studies if study.fit is not None]
        tables = [design.units for design in designs]
        return cls(designs, np.repeat(np.arange(len(tables)), list(map(len, tables))), *kinship.identify(tables))

    def apart(self) -> "Identities":
        """Keep what repeats within a study, and take each study's samples for strangers to the others'."""
        sample, individual = (row_codes(self.study, labels) for labels in (self.sample, self.individual))
        return replace(self, sample=sample, individual=individual)

    def per_study(self, labels: np.ndarray) -> list[np.ndarray]:
        """Split labels of all units by study."""
        return [labels[self.study == number] for number in range(len(self.designs))]

    @cached_property
    def unit(self) -> np.ndarray:
        """Equal for samples that a bootstrap draws together."""
        # A few large clusters are batches. They are kept apart as strata, not drawn whole.
        sizes = (np.unique(individuals, return_counts=True)[1] for individuals in self.per_study(self.individual))
        drawn_whole = all(map(are_small_clusters, sizes))
        return link_units(self.individual if drawn_whole else self.sample, self._blocks(paired=True))

    @cached_property
    def role(self) -> np.ndarray:
        """Equal for samples of one study that can stand in for each other."""
        roles = []
        for effect in (of_study.design.effect for of_study in self.designs):
            # A slope has few samples at each value, so all of them are drawn together.
            roles.append(effect if len(np.unique(effect)) <= max(len(effect) / 2, 2) else 0 * effect)
        return row_codes(self.study, np.concatenate(roles), self._blocks(paired=False))

    def _blocks(self, *, paired: bool) -> np.ndarray:
        """Return codes for the blocks of the designs that are paired, or of the others; −1 elsewhere."""
        blocks = np.full(len(self.study), -1)
        for number, design in enumerate(of_study.design for of_study in self.designs):
            if design.blocks is not None and design.paired == paired:
                blocks[self.study == number] = design.blocks * len(self.designs) + number
        return blocks
