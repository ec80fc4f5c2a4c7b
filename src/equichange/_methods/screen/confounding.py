"""Refuse designs in which something else than the guides sets the perturbed cells apart from the controls."""

import re

import numpy as np
import pandas as pd

from ..._checks.errors import InputError
from ..._checks.messages import listing, logger
from ..._fit.individuals import NAMES_OF_DONORS
from .assignment import Assignment, labels_of
from .design import SUM_THE_CELLS, CellDesign, Part
from .stats.analysis import Layout

# Such as `mouse_gene` or `individual_guide`, which are nested in the targets of any screen.
_NAMES_OF_GUIDES = re.compile("guide|grna|target|perturb|symbol|gene(?![a-z])", re.IGNORECASE)
# Labels with fewer cells on average are barcodes or scores.
_CELLS_PER_DONOR = 5
# From this squared correlation with having a target, a covariate says the same.
_SAME = 0.9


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


def check_slopes(design: CellDesign, parts: list[Part], targets: pd.Index) -> None:
    """Refuse a number that marks the perturbed cells, and warn of one whose slope the controls cannot give."""
    for at, name in enumerate(design.sloped_by):
        n_unadjusted = 0
        for layout in (part.layout for part in parts):
            cells, values = layout.cells, design.covariates[layout.positions, at]
            if layout.among_controls:
                if len(marked := _marked_targets(layout, values)):
                    raise _confounded(name, f"the cells of {listing(targets[marked], 5)}")
                continue
            # As it is fitted, after the depth and without its extremes.
            blocks = cells.block[cells.is_control]
            fitted = pd.Series(cells.covariates[cells.is_control, 1 + at]).groupby(blocks)
            if (fitted.min() < fitted.max()).any():
                continue
            usual = pd.Series(values[cells.is_control]).groupby(blocks).median()
            differs = values != usual.reindex(cells.block).to_numpy()
            if differs[~cells.is_control].mean() > 0.5 > differs[cells.is_control].mean():
                raise _confounded(name, "the perturbed cells")
            n_unadjusted += int(differs.sum())
        if n_unadjusted:
            logger.warning("Too few control cells vary in %r, so %d cells are not adjusted for it.", name, n_unadjusted)


def _marked_targets(layout: Layout, values: np.ndarray) -> np.ndarray:
    """Return the targets whose cells can be told by the `values`."""
    block = layout.cells.block
    centred = values - (np.bincount(block, values) / np.bincount(block))[block]
    sums, sizes = (np.bincount(layout.target, layout.members @ its) for its in (centred, np.ones(len(values))))
    marked = np.flatnonzero(sums**2 > _SAME * (centred @ centred) * sizes * (1 - sizes / len(values)))
    return marked[(marked != layout.control) & (sizes[marked] < len(values))]


def _confounded(name: str, whom: str) -> InputError:
    return InputError(
        "{name!r} sets {whom} apart from the controls, so its effect cannot be told from that of the guides. Leave it "
        "out of {@covariates}.",
        name=name,
        whom=whom,
    )
