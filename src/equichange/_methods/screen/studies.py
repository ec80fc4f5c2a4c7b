"""Turn the analysis of a screen into the records that are stored."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._checks.errors import InputError, Message
from ..._checks.messages import listing, logger
from ..._store.columns import Columns
from ..._store.matrix import fingerprint
from ..._store.records import Contrast, Screen, Study
from .assignment import Assignment
from .design import Part
from .stats.analysis import Analysis

# Where this package, scanpy's 10x reader and the usual atlases keep the symbols.
_SYMBOL_COLUMNS = ("symbol", "gene_symbols", "gene_symbol", "gene_name", "feature_name")
# The statistics are stored from their matrices.
_NO_TABLE = Columns({})


def own_genes(var: pd.DataFrame, targets: pd.Index) -> np.ndarray:
    """Return the position of the gene that each target is named after, or −1."""
    positions = np.full(len(targets), -1)
    for names in (var.index, *(var[column] for column in _SYMBOL_COLUMNS if column in var)):
        known = pd.Series(np.arange(len(var)), np.asarray(names, object))
        found = known[~known.index.duplicated(keep=False)].reindex(np.asarray(targets, object), fill_value=-1)
        positions = np.where(positions < 0, found, positions)
    return positions


def studies_of(
    assignment: Assignment,
    parts: Sequence[Part],
    analyses: Sequence[Analysis],
    statistics: Mapping[str, np.ndarray],
    genes: np.ndarray,
    arguments: Mapping[str, Any],
) -> list[Study]:
    """Return a study for each row of the `statistics`. `genes` are the targets' own."""
    studies: list[Study] = []
    odd: list[str] = []
    control = "all other cells" if assignment.among_controls else arguments["control"]
    has_guides = assignment.among_controls or arguments["guide"] is not None
    for part, analysis in zip(parts, analyses, strict=True):
        if not len(analysis.targets):
            continue
        screen = _screen(assignment, part, analysis, arguments)
        odd += list(screen.guides["guide"][screen.guides["odd"]])
        rows = analysis.rows_of(analysis.targets)
        n_cells, n_guides = rows @ analysis.members.sum(axis=1), rows @ (_n_carriers(assignment, part) > 0)
        notes = _notes(screen.guides)
        for member, target in enumerate(analysis.targets):
            name, gene = assignment.targets[target], genes[target]
            log_fc, stat = statistics["log_fc"][len(studies)], statistics["stat"][len(studies)]
            by_line = arguments["study"] is not None
            study = Study(
                name=str(part.label) if by_line else name,
                group=name if by_line else part.label,
                table=_NO_TABLE,
                kind="screen",
                screen=screen,
                contrast=Contrast(name, control),
                notes=tuple(notes.get(member, []) + notes.get(-1, [])),
                extras={
                    "member": member,
                    "n_cells": int(n_cells[member]),
                    "n_guides": int(n_guides[member]) if has_guides else np.nan,
                    "own_log_fc": log_fc[gene] if gene >= 0 else np.nan,
                },
                fingerprint=fingerprint(stat[:, None]),
            )
            studies.append(study)
    if not studies:
        raise InputError(
            "Without the odd control guides, too few perturbed cells have a control cell in their block. Leave out "
            "{@guide}, or use larger blocks."
        )
    if odd := list(dict.fromkeys(odd)):
        text = "Guides that disagree with the others of their target: {guides}. {@get.guides} says which are left out."
        logger.warning(Message(text, guides=listing(odd, 5)))
    return studies


def _n_carriers(assignment: Assignment, part: Part) -> np.ndarray:
    """Count the cells of each guide. Any other row has 0."""
    layout = part.layout
    carriers = assignment.carriers[part.rows][:, layout.positions] if layout.among_controls else layout.members
    return np.diff(carriers.indptr) * layout.is_guide


def _screen(assignment: Assignment, part: Part, analysis: Analysis, arguments: Mapping[str, Any]) -> Screen:
    layout, tests, names = part.layout, analysis.guides, assignment.guide[part.rows]
    member, n_cells = pd.Index(analysis.targets).get_indexer(layout.target), _n_carriers(assignment, part)
    guides = pd.DataFrame(
        {"member": member, "guide": names, "n_cells": n_cells}
        | {name: getattr(tests, name) for name in ("agreement", "pval", "padj", "odd", "left_out")}
    )
    curves = dict(sorted(tests.calibration.items()))
    expected, observed = np.hstack([np.empty((2, 0)), *curves.values()])
    of_curves = np.repeat(names[list(curves)], [curve.shape[1] for curve in curves.values()])
    sources = analysis.noise_sources().tocoo()
    return Screen(
        arguments=arguments,
        label=part.label,
        n_controls=analysis.controls.n_cells,
        n_terms=analysis.controls.n_terms,
        among_controls=layout.among_controls,
        sources=pd.DataFrame(
            {"member": sources.row, "source": sources.col, "weight": sources.data.astype(np.float32)}
        ).astype({"member": np.int32, "source": np.int32}),
        guides=guides[(n_cells > 0) & ((member >= 0) | (layout.target == layout.control))],
        calibration=pd.DataFrame({"guide": of_curves, "expected": expected, "observed": observed}),
        residuals=np.ascontiguousarray(analysis.controls.residuals().T),
    )


def _notes(guides: pd.DataFrame) -> dict[int, list[str]]:
    """Say what was done about the odd guides of each member, and of the control at −1."""
    notes: dict[int, list[str]] = {}
    for (member, left_out), rows in guides[guides["odd"]].groupby(["member", "left_out"]):
        whose, names = "control guides" if member < 0 else "guides", listing(rows["guide"], 5)
        text = f"odd {whose} left out: {names}" if left_out else f"{whose} disagree, with no majority: {names}"
        notes.setdefault(member, []).append(text)
    return notes
