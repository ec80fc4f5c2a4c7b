"""The design of a dose series, and its values as the curves are fitted to them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...._numerics.model.donors import Repeats
from ...._numerics.model.experiment import Experiment
from ...._numerics.model.linear import Levels, Regression, rows_of, solve

N_PARAMETERS = 4
# Every pair of knots is compared, so their number is bounded.
_MAX_KNOTS = 16
_N_PARABOLAS = 8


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
class DoseDesign:
    """What the model knows of each sample.

    Before any curve is chosen, the response is a broken line over the ranks of the doses. With replicates it has a
    knot at every dose, and so assumes nothing about the shape.
    """

    dose: np.ndarray
    covariates: np.ndarray
    """Samples × columns."""
    blocks: np.ndarray
    """Codes from 0, each with an intercept of its own."""

    @classmethod
    def of(cls, dose: np.ndarray) -> "DoseDesign":
        """Describe samples that differ in their dose alone."""
        return cls(dose, np.zeros((len(dose), 0)), np.zeros(len(dose), int))

    @cached_property
    def doses(self) -> Doses:
        return Doses.of(self.dose)

    @cached_property
    def nuisance(self) -> Regression:
        """The model without the dose."""
        return Regression.of(self.covariates, self.blocks)

    @cached_property
    def free_df(self) -> int:
        """The degrees of freedom that the blocks and covariates leave to the curve and the noise."""
        return int(solve(np.zeros((1, len(self.dose))), self.nuisance).basis.df[0])

    @cached_property
    def is_replicated(self) -> bool:
        """Whether a mean per dose keeps at least half of the degrees of freedom that a curve leaves."""
        n_doses = len(self.doses.levels)
        return n_doses <= _MAX_KNOTS and 2 * (self.free_df - n_doses + 1) >= self.free_df - N_PARAMETERS + 1

    @cached_property
    def knots(self) -> np.ndarray:
        """Ranks of doses, which may be fractional."""
        n_doses = len(self.doses.levels)
        if self.is_replicated:
            return np.arange(n_doses, dtype=float)
        return np.linspace(0, n_doses - 1, int(np.clip(np.sqrt(2 * self.free_df), 3, min(n_doses, _MAX_KNOTS))))

    @cached_property
    def pairs(self) -> np.ndarray:
        """Pairs × 2: a knot and a later one. Those of the first knot come first."""
        return np.column_stack(np.triu_indices(len(self.knots), 1))

    @cached_property
    def experiment(self) -> Experiment:
        """The broken line. Its contrasts are the later minus the earlier knot of each pair, and then the trends."""
        return self.weighted_experiment(np.ones(len(self.dose)))

    def weighted_experiment(self, weights: np.ndarray) -> Experiment:
        """Return the broken line, with the trends that suit samples of these precisions."""
        unit = np.eye(len(self.knots))
        shares = np.array([np.interp(self.doses.of_sample, self.knots, knot) for knot in unit])
        # The most powerful contrast for a shape is its product with the information on the knots.
        free = solve(shares, self.nuisance, weights[None]).residuals
        trends = _trend_shapes(len(unit)) @ (free * weights) @ free.T
        on_knots = np.vstack([unit[self.pairs[:, 1]] - unit[self.pairs[:, 0]], trends])
        contrasts = np.pad(on_knots[:, 1:], ((0, 0), (self.covariates.shape[1], 0)))
        columns = np.hstack([self.covariates, shares[1:].T])
        return Experiment(columns, self.blocks, shares.argmax(axis=0), np.full((len(contrasts), 2), -1), contrasts)


@dataclass(frozen=True)
class Series:
    """Genes × samples of log2 values, with NaN for missing ones."""

    values: np.ndarray
    design: DoseDesign
    weights: np.ndarray | None = None
    """Precisions. A single row serves all genes."""

    def __getitem__(self, genes: np.ndarray | slice) -> "Series":
        return replace(self, values=self.values[genes], weights=rows_of(self.weights, genes))

    def __len__(self) -> int:
        return len(self.values)

    def averaged(self, repeats: Repeats) -> "Series":
        """Return a column per unit: the mean of a block's samples at one dose."""
        averages, units = repeats.average(self.values, self.weights), repeats.experiment
        assert units.blocks is not None
        covariates = units.columns[:, : 1 - len(self.design.knots)]
        design = DoseDesign(self.design.dose[repeats.first], covariates, units.blocks)
        return Series(averages.values, design, averages.weights)

    def with_dose_variances(self, variances: np.ndarray) -> "Series":
        """Return the series with less weight on the doses that have larger variances."""
        if (variances == 1).all():
            return self
        weights = 1 / variances[None, self.design.doses.of_sample]
        return replace(self, weights=weights if self.weights is None else self.weights * weights)

    def observed_weights(self) -> np.ndarray:
        """Return genes × samples, with 0 where a value is missing."""
        return np.where(np.isnan(self.values), 0.0, 1.0 if self.weights is None else self.weights)


def adjusted_values(series: Series) -> np.ndarray:
    """Take the blocks and covariates out of a few genes' values, and keep each gene's weighted mean."""
    design = series.design
    if design.free_df == len(design.dose) - 1:
        return series.values
    n_nuisance = design.blocks.max() + 1 + design.covariates.shape[1]
    columns = np.hstack([Levels(design.blocks).indicators, design.experiment.columns])
    adjusted = series.values.copy()
    for values, weights in zip(adjusted, series.observed_weights(), strict=True):
        if weights.any():
            root = np.sqrt(weights)
            coefficients = np.linalg.lstsq(columns * root[:, None], np.nan_to_num(values) * root)[0]
            nuisance = columns[:, :n_nuisance] @ coefficients[:n_nuisance]
            values -= nuisance - np.average(nuisance, weights=weights)
    return adjusted


def _trend_shapes(n_knots: int) -> np.ndarray:
    """Return parabolas from a line to an arch, a step at the lowest dose, and a step at the highest."""
    line = np.linspace(-1, 1, n_knots)
    angles = np.arange(_N_PARABOLAS)[:, None] * np.pi / _N_PARABOLAS
    parabolas = np.cos(angles) * line / line.std() + np.sin(angles) * line**2 / (line**2).std()
    return np.vstack([parabolas, line > -1, line == 1])
