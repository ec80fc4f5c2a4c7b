"""A donor with samples in several conditions is a random effect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import row_codes
from .experiment import Experiment
from .linear import Levels, LinearFit, Regression, regress
from .moderation import moderated

_STEP, _LEAST_RATIO = 0.02, 1e-15


def has_random_donors(experiment: Experiment) -> bool:
    """Whether donors have samples in several conditions, and the blocks do not already account for them."""
    donors, blocks = experiment.donors, experiment.blocks
    if donors is None or donors.max() + 1 in (1, len(donors)):
        return False
    return blocks is None or row_codes(blocks, donors).max() > blocks.max()


class MixedModel(NamedTuple):
    """The arguments of `regress`."""

    values: np.ndarray
    model: Regression
    weights: np.ndarray | None
    ratio: np.ndarray | None


@dataclass(frozen=True)
class Strata:
    """Each gene's moderated variances within and between donors."""

    experiment: Experiment
    variance_within: np.ndarray
    excess: np.ndarray
    """The mean square between donors, as a multiple of that."""
    per_donor: np.ndarray | float
    """How much of the donors' variance that mean square holds: about the samples per donor."""
    df_within: np.ndarray
    df_between: np.ndarray

    def ratio(self, nudge: float = 0.0) -> np.ndarray:
        """Return the donors' variance over that within them, with `excess` larger by a share `nudge`."""
        return (self.excess * (1 + nudge) - 1) / self.per_donor

    def mixed_model(self, values: np.ndarray, weights: np.ndarray | None, nudge: float = 0.0) -> MixedModel:
        """Return what makes `regress` fit by generalised least squares."""
        experiment, ratio = self.experiment, self.ratio(nudge)
        if not _donors_are_few(experiment):
            return MixedModel(values, with_donors_absorbed(experiment), weights, ratio)
        # Henderson's equations: each donor has a column, and two made-up samples that pull its effect towards 0.
        # With opposite signs, in a cell and a block of their own, they leave all else alone.
        fixed = _with_donor_columns(experiment)
        pulls = np.eye(fixed.columns.shape[1])[: fixed.columns.shape[1] - experiment.columns.shape[1]]
        added = 0, 2 * len(pulls)
        assert fixed.blocks is not None
        blocks, cells = (np.pad(codes, added, constant_values=codes.max() + 1) for codes in (fixed.blocks, fixed.cells))
        model = Experiment(np.vstack([fixed.columns, pulls, -pulls]), blocks, cells, fixed.sides, fixed.contrasts)
        precisions = np.empty((len(values), len(model)))
        precisions[:, : len(fixed)] = 1 if weights is None else weights
        precisions[:, len(fixed) :] = 0.5 / np.maximum(ratio, _LEAST_RATIO)[:, None]
        return MixedModel(np.pad(values, ((0, 0), added)), model.regression, precisions, None)


def _donors_are_few(experiment: Experiment) -> bool:
    """Whether to absorb the cells or blocks instead. Each gene's fit takes the square of the columns that are left."""
    assert experiment.donors is not None
    absorbed = experiment.regression.absorbed
    return absorbed is not None and len(absorbed) > experiment.donors.max() + 3


def with_donors_absorbed(experiment: Experiment) -> Regression:
    """Spell out the cells and blocks, so that `Basis` can take the donors as random effects."""
    explicit = experiment.with_cells_as_columns().with_blocks_as_columns(None)
    assert explicit.contrasts is not None
    assert experiment.donors is not None
    return Regression(explicit.columns, Levels(experiment.donors), explicit.contrasts)


def _with_donor_columns(experiment: Experiment) -> Experiment:
    assert experiment.donors is not None
    return experiment.with_columns(Levels(experiment.donors).indicators, experiment.blocks)


def donor_strata(
    values: np.ndarray,
    experiment: Experiment,
    weights: np.ndarray | None,
    fixed: LinearFit,
    trends: Sequence[np.ndarray],
) -> Strata | None:
    """Part the variance by Henderson's third method, given the `fixed` fit without donors; `None` if it does not."""
    assert experiment.donors is not None
    model = (
        _with_donor_columns(experiment).regression if _donors_are_few(experiment) else with_donors_absorbed(experiment)
    )
    within = regress(values, model.contrasts(slice(0)), weights)
    df_between = fixed.df - within.df
    if not (within.variance > 0).any() or not (df_between > 0).any():
        return None
    squares = np.nan_to_num(fixed.variance) * fixed.df - np.nan_to_num(within.variance) * within.df
    mean_square = np.maximum(squares, 0) / np.where(df_between > 0, df_between, np.nan)
    variance_within, df_within = moderated(within, trends)
    variance_between, df_between = moderated(
        replace(within, variance=mean_square, df=df_between), [*trends, np.log(variance_within)]
    )

    of_indicators = regress(Levels(experiment.donors).indicators.T, experiment.regression)
    per_donor = np.sum(of_indicators.variance * of_indicators.df) / (fixed.df - within.df).max()
    if weights is not None:
        per_donor = per_donor * np.nanmean(weights, axis=1)
    excess = np.maximum(variance_between / variance_within, 1)
    return Strata(experiment, variance_within, excess, per_donor, df_within, df_between)


def fit_random_donors(
    values: np.ndarray,
    experiment: Experiment,
    weights: np.ndarray | None,
    fixed: LinearFit,
    trends: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return the effects, standard errors and df by generalised least squares; `None` without `donor_strata`."""
    if (strata := donor_strata(values, experiment, weights, fixed, trends)) is None:
        return None
    fit, nudged = (regress(*strata.mixed_model(values, weights, nudge)) for nudge in (0, _STEP))
    share_between = np.clip(((nudged.unscaled_se / fit.unscaled_se) ** 2 - 1) / _STEP, 0, 1)
    df = 1 / (share_between / strata.df_between[:, None] + (1 - share_between) / strata.df_within[:, None])
    return fit.effect, np.sqrt(strata.variance_within)[:, None] * fit.unscaled_se, df
