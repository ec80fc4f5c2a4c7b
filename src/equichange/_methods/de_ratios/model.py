"""The model of log ratios: their mean, with the sign of each array's orientation."""

import numpy as np
import pandas as pd

from ..._checks.errors import InputError, Message, UnfitStudyError
from ..._checks.labels import obs_labels
from ..._checks.messages import listing
from ..._fit.model import FitModel, Nuisance
from ..._numerics.arrays import row_codes
from ..._numerics.model.experiment import Experiment
from ..._numerics.model.linear import Design

LABEL = "ratio"
_SIGNS = {"true": -1, "yes": -1, "1": -1, "false": 1, "no": 1, "0": 1}
_DESIGN_SIGNS = {"-1": -1, "1": 1}


class RatioModel(FitModel):
    """The mean log ratio of some arrays, at the average of their covariates."""

    has_baseline = False
    for_replication = Message("Add arrays, or remove {@covariates}")

    def __init__(self, signs: np.ndarray, dye_effect: bool, label: str) -> None:
        if len(signs) < 2:
            raise UnfitStudyError(
                "There is only 1 array in {label}, and a test needs at least 2. Add arrays, or leave it out with "
                "{@mask_obs}.",
                label=label,
            )
        if dye_effect and (len(signs) < 3 or (signs == signs[0]).all()):
            raise UnfitStudyError(
                "In {label}, a dye effect needs arrays of both orientations, and at least 3 in all. Add arrays, or "
                "drop `dye_effect`.",
                label=label,
            )
        self.signs, self.cells, self.labels = signs, row_codes(signs), np.full(len(signs), LABEL)
        # The dye bias is the same on every array, whichever way it was labelled: it is an intercept.
        self.intercept = np.zeros(len(signs), int) if dye_effect else None

    def experiment(self, nuisance: Nuisance) -> Experiment:
        columns = (nuisance.columns - nuisance.columns.mean(axis=0)) * self.signs[:, None]
        return Experiment.of(Design(self.signs, columns, self.intercept))

    def confounded(self, nuisance: Nuisance) -> str:
        return "the dye swap" if self.lost_contrasts(nuisance).any() else ""


def orientations(obs: pd.DataFrame, column: str, selected: np.ndarray) -> np.ndarray:
    """Return −1 for swapped arrays and 1 for the others."""
    labels = obs_labels(obs, column, "dye_swap")
    if (unmarked := selected & labels.isna()).any():
        raise InputError(
            "{@obs:{column!r}} does not say whether {names} are swapped. Fill it in, or leave them out with "
            "{@mask_obs}.",
            column=column,
            names=listing(obs.index[unmarked], 4),
        )
    words = [label.strip().lower() for label in labels.categories]
    meaning = _DESIGN_SIGNS if "-1" in words else _SIGNS
    signs = np.array([meaning.get(word, np.nan) for word in words], float)[labels.codes]
    # All 1s may mean that every array is swapped, or that none is.
    if np.isnan(signs[selected]).any() or words == ["1"]:
        raise InputError(
            "{@obs:{column!r}} must tell which arrays are swapped, but holds {names}. Make it a column that is True "
            "for the swapped arrays and False for the others.",
            column=column,
            names=listing(labels.categories),
        )
    return signs
