"""What a kind of fit must supply. `design_fit` and `fit_values` do the rest, alike for all kinds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from .._checks.errors import Message
from .._numerics.model.experiment import Experiment
from .._numerics.model.fit import shift_of_samples
from .._numerics.model.linear import Basis
from .._store.columns import Columns
from .stored import design_columns


@dataclass(frozen=True)
class Nuisance:
    """What a model allows for without testing it."""

    columns: np.ndarray
    """Samples × columns: the covariates, and the baselines of cohorts."""
    blocks: np.ndarray | None = None

    def with_columns(self, added: np.ndarray) -> "Nuisance":
        """Put more columns in front."""
        return replace(self, columns=np.hstack([added, self.columns]))


class FitModel(ABC):
    """What is tested in some samples."""

    cells: np.ndarray
    """Codes that are equal for samples in the same tested condition."""
    labels: np.ndarray
    """What each sample is called in the tested column."""
    has_baseline = True
    """Whether each gene has a level, which a cohort or a flawed normalisation can move. Ratios have none."""
    has_slope = False
    """Whether a contrast rests on a trend along a number, which may differ between individuals."""
    fits_curves = False
    """Whether curves are fitted afterwards. They allow for noisy groups and for repeats in their own way."""
    for_replication = Message("Add samples, or remove {@block}, some {@covariates} or terms of the {@formula}")

    @abstractmethod
    def experiment(self, nuisance: Nuisance) -> Experiment:
        """Return the whole model, with its contrasts."""

    def lost_contrasts(self, nuisance: Nuisance) -> np.ndarray:
        """Mark the contrasts that cannot be estimated."""
        return np.isnan(Basis(self.experiment(nuisance).regression).unscaled_se[0])

    @abstractmethod
    def confounded(self, nuisance: Nuisance) -> str:
        """Name what cannot be told from the nuisance, if anything."""

    def check_block(self, nuisance: Nuisance, block: str) -> None:
        """Refuse blocks that hide what is tested. A tool that takes `block` says how."""
        raise NotImplementedError

    def spare_df(self, nuisance: Nuisance) -> int:
        """Count the degrees of freedom that are left for the noise."""
        return int(Basis(self.experiment(nuisance).regression).df[0])

    def shows_bad_samples(self, nuisance: Nuisance) -> bool:
        """Whether a sample's residuals are its noise."""
        return True

    def smallest_group(self, experiment: Experiment) -> float:
        """Say in how many samples a gene must be expressed."""
        return 1 / Basis(experiment.regression).leverage().max()

    def is_drift(self, experiment: Experiment, log_fc: np.ndarray, se: np.ndarray, shifts: np.ndarray) -> bool:
        """Whether the clear shifts of logs are an error of normalisation, and not what most genes do."""
        return True

    def offsets(self, experiment: Experiment, shifts: np.ndarray) -> np.ndarray:
        """Return what to take from each sample, to take `shifts` from the contrasts."""
        return shift_of_samples(experiment, shifts)

    def sample_columns(self, experiment: Experiment, nuisance: Nuisance) -> Columns:
        """Describe the model as it is stored, in a row per sample."""
        return design_columns(experiment).assign(label=self.labels)
