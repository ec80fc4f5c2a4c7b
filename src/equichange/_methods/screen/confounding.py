"""Refuse designs in which something else than the guides sets the perturbed cells apart from the controls."""

import re

import numpy as np
import pandas as pd

from ..._checks.errors import InputError
from ..._checks.messages import logger
from ..._fit.individuals import NAMES_OF_DONORS
from .assignment import Assignment, labels_of
from .design import SUM_THE_CELLS, CellDesign, Part

# Such as `mouse_gene` or `individual_guide`, which are nested in the targets of any screen.
_NAMES_OF_GUIDES = re.compile("guide|grna|target|perturb|symbol|gene(?![a-z])", re.IGNORECASE)
# Labels with fewer cells on average are barcodes or scores.
_CELLS_PER_DONOR = 5


def refuse_cohort(obs: pd.DataFrame, perturbation: str, assignment: Assignment, design: CellDesign) -> None:
    """Refuse if a column is named like the donors, and most cells of both sides are of donors with only one side."""
    if assignment.among_controls:
        return
    is_control = (assignment.target == assignment.control) @ assignment.members > 0
    used = design.complete & (assignment.members.sum(axis=0) > 0)
    for column in obs.columns.drop_duplicates(keep=False):
        if column == perturbation or not NAMES_OF_DONORS.search(str(column)) or _NAMES_OF_GUIDES.search(str(column)):
            continue
        labels = labels_of(obs, column, "donor")
        known = used & (labels.codes >= 0)
        donors, control = labels.codes[known].astype(np.int64), is_control[known]
        if control.all() or not control.any() or len(donors) < _CELLS_PER_DONOR * len(np.unique(donors)):
            continue
        if design.group is not None:
            donors = donors * len(design.group.categories) + design.group.codes[known]
        if all(np.isin(donors[side], donors[~side]).mean() < 0.5 for side in (control, ~control)):
            raise InputError(
                "The control cells and the others come from different donors in {@obs:{column!r}}. {fix} If that "
                "column does not name individuals, rename it.",
                column=column,
                fix=SUM_THE_CELLS,
            )


def check_slopes(design: CellDesign, parts: list[Part]) -> None:
    """Slopes are fitted on the controls. Refuse a covariate that has none there, if most other cells would need it."""
    for name, values in zip(design.sloped_by, design.covariates.T, strict=True):
        n_differ = []
        for part in parts:
            cells, its = part.layout.cells, values[part.layout.positions]
            of_controls = pd.Series(its[cells.is_control]).groupby(cells.block[cells.is_control])
            if (of_controls.min() < of_controls.max()).any():
                continue
            differs = (its != of_controls.min().reindex(cells.block).to_numpy())[~cells.is_control]
            n_differ.append(np.count_nonzero(differs))
            if n_differ[-1] > len(differs) / 2:
                raise InputError(
                    "{name!r} differs between the control cells and the perturbed ones, but not among the controls, so "
                    "its effect cannot be told from that of the perturbations. Leave it out of {@covariates}.",
                    name=name,
                )
        if sum(n_differ):
            logger.warning("%r does not vary among the controls, so %d cells are not adjusted.", name, sum(n_differ))
