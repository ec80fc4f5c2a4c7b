"""Which cells are compared with which: the groups, blocks and covariates of a screen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ..._checks.errors import InputError, Message
from ..._checks.labels import obs_column
from ..._checks.messages import listing, logger
from .assignment import Assignment, labels_of
from .stats.analysis import Layout
from .stats.controls import Cells, cell_covariates, scaled_rows

SUM_THE_CELLS = Message(
    "So this is no screen: if the condition belongs to whole donors or samples, those are the replicates. Sum "
    "their cells with {@pp.pseudobulk}, and fit the sums."
)


@dataclass(frozen=True)
class CellDesign:
    """One value per cell."""

    group: pd.Categorical | None
    block: np.ndarray
    covariates: np.ndarray
    complete: np.ndarray
    blocked_by: list[str]
    sloped_by: list[str]


@dataclass(frozen=True)
class Part:
    """One cell line or cell type, or all cells."""

    label: str | None
    layout: Layout
    rows: np.ndarray
    """Those of the assignment that it has."""


def cell_design(
    obs: pd.DataFrame,
    inputs: np.ndarray,
    group: tuple[str, str] | None,
    blocks: dict[str, str | None],
    covariates: Sequence[str],
) -> CellDesign:
    """Read the columns. `group` is an argument and its column, and `blocks` maps arguments to theirs."""
    factors = [(argument, column) for argument, column in blocks.items() if column is not None]
    slopes = {}
    for column in dict.fromkeys(covariates):
        if (values := obs_column(obs, column, "covariates")).dtype.kind in "iuf":
            slopes[column] = values.to_numpy(float, na_value=np.nan)
        else:
            factors.append(("covariates", column))
    numbers = np.array(list(slopes.values())).reshape(-1, len(obs)).T
    block, complete = inputs.astype(np.int64), np.isfinite(numbers).all(axis=1)
    for argument, column in factors:
        labels = labels_of(obs, column, argument)
        complete &= labels.codes >= 0
        block = pd.factorize(block * (len(labels.categories) + 1) + labels.codes + 1, sort=True)[0]
    groups = None if group is None else labels_of(obs, group[1], group[0])
    if groups is not None:
        complete &= groups.codes >= 0
    if not complete.all():
        needed = listing(dict.fromkeys([*(group or ())[1:], *(column for _, column in factors), *covariates]))
        if not complete.any():
            raise InputError("No cell has a value in all of {columns}. Fill them in.", columns=needed)
        logger.warning("%d cells lack a value in %s, and are left out.", np.count_nonzero(~complete), needed)
    return CellDesign(groups, block, numbers, complete, [column for _, column in factors], list(slopes))


def lay_out(assignment: Assignment, design: CellDesign, depth: np.ndarray, min_cells: int) -> list[Part]:
    """Return the parts in which something can be compared, and say what cannot."""
    members = assignment.members.tocsc()
    is_control = np.ones(len(depth), bool)
    usable = design.complete & (depth > 0)
    if not assignment.among_controls:
        is_control = (assignment.target == assignment.control) @ members > 0
        usable &= np.diff(members.indptr) > 0
    codes = np.zeros(len(depth), int) if design.group is None else design.group.codes
    positions = np.flatnonzero(usable)

    parts: list[Part] = []
    skipped: dict[str, list[str]] = {"small": [], "apart": [], "uncontrolled": []}
    for code, at in sorted(pd.Series(positions).groupby(codes[positions]).indices.items()):
        label = None if design.group is None else design.group.categories[code]
        cells = positions[at]
        present = sparse.csr_array(members[:, cells])
        comparable = _beside_controls(present, assignment, design.block[cells], is_control[cells])
        n_present, n_comparable = (
            np.bincount(assignment.target, its.sum(axis=1), len(assignment.targets)) for its in (present, comparable)
        )
        is_perturbation = np.arange(len(n_present)) != assignment.control
        n_controls = np.count_nonzero(is_control[cells]) - n_present * assignment.among_controls
        reasons = {
            "small": n_present < min_cells,
            "uncontrolled": n_controls < min_cells,
            "apart": n_comparable < min_cells,
        }
        tested = is_perturbation & (n_present > 0)
        for reason, applies in reasons.items():
            where = "" if label is None else f" in {label}"
            skipped[reason] += [f"{name}{where}" for name in assignment.targets[tested & applies]]
            tested &= ~applies
        if tested.any():
            is_guide = pd.notna(assignment.guide)
            rows = np.flatnonzero(tested[assignment.target] | (~is_perturbation[assignment.target] & is_guide))
            kept = np.flatnonzero(is_control[cells] | (comparable[rows].sum(axis=0) > 0))
            cells = cells[kept]
            covariates = cell_covariates(depth[cells], design.covariates[cells], is_control[cells])
            layout = Layout(
                cells,
                Cells(pd.factorize(design.block[cells], sort=True)[0], depth[cells], covariates, is_control[cells]),
                comparable[rows][:, kept],
                assignment.target[rows],
                is_guide[rows],
                assignment.control,
                assignment.among_controls,
            )
            parts.append(Part(label, layout, rows))
            if n_apart := int((n_present - n_comparable)[tested].sum()):
                logger.warning("%d cells have no control cell in their block, and are left out.", n_apart)
    _explain(skipped, design, min_cells, anything_left=bool(parts))
    return parts


def _beside_controls(
    members: sparse.csr_array, assignment: Assignment, block: np.ndarray, is_control: np.ndarray
) -> sparse.csr_array:
    """Keep the members whose block has a control cell for them."""
    if not assignment.among_controls:
        comparable = scaled_rows(members.T.tocsr(), np.isin(block, block[is_control])).T.tocsr()
    else:
        comparable, entries = members.copy(), members.tocoo()
        pairs = pd.factorize(assignment.target[entries.row] * (block.max() + 1) + block[entries.col])[0]
        comparable.data *= np.bincount(pairs)[pairs] < np.bincount(block)[block[entries.col]]
    comparable.eliminate_zeros()
    return comparable


def _explain(skipped: dict[str, list[str]], design: CellDesign, min_cells: int, *, anything_left: bool) -> None:
    reasons = {
        "apart": Message("too few cells share {columns} with control cells", columns=listing(design.blocked_by)),
        "uncontrolled": Message("there are fewer control cells than {@min_cells:{n}}", n=min_cells),
        "small": Message("there are fewer cells than {@min_cells:{n}}", n=min_cells),
    }
    fixes = {
        "apart": SUM_THE_CELLS,
        "uncontrolled": Message("Check {@control}, and that every cell line or cell type has control cells."),
        "small": Message(
            "{@perturbation} should name each cell's target. If the rows are samples and not cells, use {@tl.de}."
        ),
    }
    said = Message("Some perturbations cannot be tested.")
    for key, reason in reasons.items():
        if names := skipped[key]:
            values = {"reason": reason, "names": listing(names, 5)}
            if not anything_left:
                raise InputError("No perturbation can be tested, as {reason}: {names}. {fix}", fix=fixes[key], **values)
            said = Message("{said} For {n} of them, {reason}: {names}.", said=said, n=len(names), **values)
    if not anything_left:
        raise InputError("No cell with counts has a perturbation other than the control. Check {@perturbation}.")
    if any(skipped.values()):
        logger.warning(said)
