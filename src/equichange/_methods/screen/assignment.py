"""Which cell has which guide, from a column of `obs` or from a matrix of `obsm`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..._checks.errors import InputError, Message
from ..._checks.labels import as_label, as_list, obs_labels
from ..._checks.messages import listing, logger
from ..._checks.missing import missing_labels
from ..._store.slots import in_memory

# With fewer cells of several targets than this share, guides exclude each other.
_FEW_WITH_SEVERAL = 0.1


@dataclass(frozen=True)
class Assignment:
    """The cells of each *row*: a guide, or the cells of a target that have no single known guide."""

    members: sparse.csr_array
    """Rows × cells. The rows of one target share no cell."""
    target: np.ndarray
    """Each row's position among the `targets`, in ascending order."""
    guide: np.ndarray
    """Each row's name, or `None`."""
    carriers: sparse.csr_array
    """Rows × all the cells that have the guide, alone or not."""
    targets: pd.Index
    control: int
    """The position of the control among the `targets`, or −1."""
    among_controls: bool


def labels_of(obs: pd.DataFrame, column: str, argument: str) -> pd.Categorical:
    """Return a column as text labels, without those that mean "missing"."""
    labels = obs_labels(obs, column, argument)
    return labels.remove_categories(labels.categories[missing_labels(labels.categories)])


def assign(
    cells: AnnData,
    obs: pd.DataFrame,
    perturbation: str,
    control: object,
    guide: str | None,
    targets: Any,
    min_umis: int,
) -> Assignment:
    """Read the arguments of `tl.screen` that say what was done to each cell."""
    if (
        isinstance(perturbation, str)
        and perturbation in cells.obsm
        and (targets is not None or perturbation not in obs)
    ):
        if guide is not None:
            raise InputError("The columns of `obsm[{key!r}]` are the guides. Leave out {@guide}.", key=perturbation)
        return _from_matrix(cells, perturbation, control, targets, min_umis)
    if not isinstance(perturbation, str) or perturbation not in obs:
        raise InputError(
            "{@perturbation} must name a column of {@obs} or a matrix of `obsm`, but there is no {name!r}. The columns "
            "are: {columns}. The matrices are: {matrices}.",
            name=perturbation,
            columns=listing(obs.columns, 30),
            matrices=listing(cells.obsm),
        )
    if targets is not None:
        raise InputError(
            "{@targets} belongs to a matrix of guides in `obsm`. With a column of {@obs}, let {@perturbation} name "
            "the targets and {@guide} the guides."
        )
    labels = labels_of(obs, perturbation, "perturbation")
    if control is None:
        raise InputError(
            "Name the control cells with {@control=}, such as those with a non-targeting guide. The most frequent "
            "labels of {@obs:{column!r}} are: {labels}.",
            column=perturbation,
            labels=listing(labels.value_counts().sort_values(ascending=False).index),
        )
    codes, names, position = _with_one_control(labels, control)
    guides = None if guide is None else labels_of(obs, guide, "guide")
    labelled = np.flatnonzero(codes >= 0)
    if guides is None:
        guide_codes, guide_names = np.full(len(labelled), -1), pd.Index([])
    else:
        guide_codes, guide_names = guides.codes[labelled], guides.categories
    members, row_target, row_guide = _rows(labelled, codes[labelled], guide_codes, len(obs))
    return Assignment(members, row_target, np.array([*guide_names, None])[row_guide], members, names, position, False)


def _with_one_control(labels: pd.Categorical, control: object) -> tuple[np.ndarray, pd.Index, int]:
    """Return the codes, the names and the control's code, after pooling the labels of the control."""
    wanted = list(dict.fromkeys(as_label(label) for label in as_list(control)))
    if (unknown := [label for label in wanted if label not in labels.categories]) or not wanted:
        raise InputError(
            "No cell or guide has the {@control} {unknown}. The most frequent labels are: {labels}.",
            unknown=listing(unknown),
            labels=listing(labels.value_counts().sort_values(ascending=False).index),
        )
    merged, names = pd.factorize(labels.categories.where(~labels.categories.isin(wanted), wanted[0]))
    return np.append(merged, -1)[labels.codes], names, int(names.get_indexer([wanted[0]])[0])


def _rows(
    cells: np.ndarray, targets: np.ndarray, guides: np.ndarray, n_cells: int
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Return rows × cells and each row's target and guide, from those of some cells. An unknown guide is −1."""
    width = int(guides.max(initial=0)) + 2
    rows, keys = pd.factorize(targets.astype(np.int64) * width + guides + 1, sort=True)
    members = sparse.csr_array((np.ones(len(cells)), (rows, cells)), shape=(len(keys), n_cells))
    return members, keys // width, keys % width - 1


def _from_matrix(cells: AnnData, key: str, control: object, targets: Any, min_umis: int) -> Assignment:
    matrix = in_memory(cells.obsm[key])
    columns = pd.Index(matrix.columns).map(as_label) if isinstance(matrix, pd.DataFrame) else None
    values = matrix if sparse.issparse(matrix) else np.asarray(matrix)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError("`obsm[{key!r}]` must be cells × guides, and hold UMI counts or `True` and `False`.", key=key)
    has_guide = sparse.csc_array(values if values.dtype == bool else values >= min_umis, dtype=float, copy=True)
    has_guide.eliminate_zeros()
    if not has_guide.nnz:
        raise InputError(
            "No cell has {min_umis} UMIs of a guide in `obsm[{key!r}]`. If 1 means that it has the guide, pass "
            "{@min_umis:1}.",
            min_umis=min_umis,
            key=key,
        )
    if isinstance(targets, str):
        if targets not in cells.uns:
            raise InputError("There is no `uns[{key!r}]`. {@targets} lists the target of each guide.", key=targets)
        targets = in_memory(cells.uns[targets])
    guide_names, labels = _guides_and_targets(targets, columns, cells.uns, has_guide.shape[1], key)
    codes, names, position = (labels.codes, labels.categories, -1)
    if control is not None:
        codes, names, position = _with_one_control(labels, control)

    # A cell counts once for a target, and for a guide only if it has no other guide of that target.
    known = np.flatnonzero(codes >= 0)
    shape = len(codes), len(names)
    n_guides, numbers = (
        sparse.csr_array(has_guide @ sparse.csr_array((entries, (known, codes[known])), shape=shape)).sorted_indices()
        for entries in (np.ones(len(known)), known + 1.0)
    )
    pairs = n_guides.tocoo()
    alone = np.where(pairs.data == 1, numbers.data - 1, -1).astype(int)
    # Guides that never come alone get a row too, through a cell that is cut off again.
    n_cells = has_guide.shape[0]
    members, row_target, row_guide = _rows(
        np.append(pairs.row, np.full(len(known), n_cells)),
        np.append(pairs.col, codes[known]),
        np.append(alone, known),
        n_cells + 1,
    )
    per_cell = np.diff(n_guides.indptr)
    if np.mean(per_cell > 1) < _FEW_WITH_SEVERAL * np.mean(per_cell > 0) and np.mean(per_cell > 0) > 0.5:
        logger.warning(
            Message(
                "Few cells have guides of several targets, so the other cells carry effects that a perturbation's "
                "cells lack, and those look like its own, reversed. Put each cell's target in a column of `obs`, and "
                "compare it with the non-targeting cells through {@control=}."
            )
        )
    row_names = np.array([*guide_names, None])[row_guide]
    carriers = sparse.csr_array(has_guide.T)[row_guide]
    return Assignment(members[:, :n_cells], row_target, row_names, carriers, names, position, True)


def _guides_and_targets(
    targets: Any, columns: pd.Index | None, uns: Mapping[str, Any], n_guides: int, key: str
) -> tuple[list[str], pd.Categorical]:
    """Return the name and the target of each column of the matrix."""
    has_names = isinstance(targets, Mapping) or (isinstance(targets, pd.DataFrame) and "guide" in targets)
    if targets is None and columns is not None:
        targets = pd.Series(columns, columns)
    elif isinstance(targets, pd.DataFrame) and "target" in targets:
        targets = (targets.set_index("guide") if "guide" in targets else targets)["target"]
    elif isinstance(targets, Mapping):
        targets = pd.Series(dict(targets), dtype=object)
    elif not isinstance(targets, pd.Series) and np.ndim(targets) == 1:
        targets = pd.Series(list(targets), dtype=object)
    if not isinstance(targets, pd.Series):
        raise InputError(
            "{@targets} must give the target of each guide in `obsm[{key!r}]`: a list in the order of the columns, a "
            "mapping from guides to targets, a table with the columns `guide` and `target`, or its key in `uns`.",
            key=key,
        )
    names = pd.Index([as_label(name) for name in targets.index])
    if has_names or not _counts_rows(targets.index):
        if columns is None:
            columns = _stored_names(uns, names, n_guides, key)
        if len(unknown := columns[~columns.isin(names)]) or not names.is_unique:
            raise InputError(
                "{@targets} must name each guide once, but lacks or repeats {guides}.",
                guides=listing([*unknown, *names[names.duplicated()]], 5),
            )
        targets = targets.iloc[names.get_indexer(columns)]
    if len(targets) != n_guides:
        raise InputError(
            "`obsm[{key!r}]` has {n_guides} guides, but {@targets} has {n_targets} entries. Give one for each column.",
            key=key,
            n_guides=n_guides,
            n_targets=len(targets),
        )
    return list(names if columns is None else columns), labels_of(targets.to_frame("target"), "target", "targets")


def _counts_rows(index: pd.Index) -> bool:
    """Whether an index holds row numbers in their order, and so neither names nor the traces of sorting."""
    return pd.api.types.is_integer_dtype(index) and index.is_monotonic_increasing


def _stored_names(uns: Mapping[str, Any], guides: pd.Index, n_guides: int, key: str) -> pd.Index:
    """Return the names of a bare matrix's columns, from the lists and tables in `uns` that name as many `guides`.

    A mapping has no order, as saving sorts it. Nor has a table whose row numbers show that it was sorted.
    """
    orders = {}
    for name, stored in uns.items():
        entry: Any = None if isinstance(stored, Mapping) else in_memory(stored)
        if isinstance(entry, pd.DataFrame):
            if pd.api.types.is_integer_dtype(entry.index) and not _counts_rows(entry.index):
                continue
            entry = entry.get("guide", entry.index)
        is_list = isinstance(entry, list | tuple) or getattr(entry, "ndim", 0) == 1
        if is_list and len(entry) == n_guides and all(isinstance(its, str) for its in entry):
            order = pd.Index([as_label(its) for its in entry])
            if order.is_unique and order.isin(guides).any():
                orders[name] = order
    if len({tuple(order) for order in orders.values()}) != 1:
        raise InputError(
            "{@targets} names its guides, but the columns of `obsm[{key!r}]` have no names, and `uns` {found}. Pass a "
            "plain list of the targets in the order of the columns, or make the matrix a DataFrame with the guides as "
            "its columns.",
            key=key,
            found=f"lists them in different orders, in {listing(orders)}" if orders else "does not give their order",
        )
    name, order = next(iter(orders.items()))
    text = "The columns of `obsm[{key!r}]` have no names, and are taken to be the guides of `uns[{name!r}]`, in order."
    logger.warning(Message(text, key=key, name=name))
    return order
