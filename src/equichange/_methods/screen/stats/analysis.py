"""From the counts of cells to the tests of their guides and perturbations."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...._numerics.cell_sums import NotCountsError
from ...._numerics.weighted_sums import add_weighted
from .controls import Cells, Controls, Loads, scaled_rows
from .effects import compare_perturbations, empty_statistics
from .guides import GuideTests, compare_guides

# Given which cells are needed, it yields parts of the counts, each with its cells and its genes.
Reader = Callable[[np.ndarray], Iterable[tuple[slice, slice, Any]]]


@dataclass(frozen=True)
class Layout:
    """Which cells of one cell line or cell type have which guides.

    A *row* is a guide. Those cells of a target that have several of its guides, or no known one, are a row too, so
    that a target's rows share no cell.
    """

    positions: np.ndarray
    """Of the cells, among all."""
    cells: Cells
    members: sparse.csr_array
    """Rows × cells."""
    target: np.ndarray
    """Of each row, in ascending order."""
    is_guide: np.ndarray
    control: int
    """The target that is none, or −1."""
    among_controls: bool
    """Whether all cells are the controls of the perturbations that they lack."""


class Analysis:
    """The sums of one layout, and what follows from them."""

    guides: GuideTests

    def __init__(self, layout: Layout, n_genes: int, min_cells: int) -> None:
        self.layout, self._min_cells = layout, min_cells
        self.kept = np.ones(len(layout.positions), bool)
        # Whole numbers up to 2**24 are exact. Beyond that, the rounding is far below the noise.
        self.sums = np.zeros((layout.members.shape[0], n_genes, 2), np.float32)
        self.control_sums = np.zeros((layout.cells.control_weights.shape[1], n_genes, 2))

    def fit_controls(self, genes: np.ndarray | slice) -> None:
        """Fit the controls that are kept, in the genes to test."""
        self.controls = Controls(self.layout.cells, self.kept, self.control_sums[:, genes])

    @property
    def members(self) -> sparse.csr_array:
        """Rows × the cells that are kept."""
        return self.layout.members if self.kept.all() else self.layout.members * self.kept

    def compare_guides(self, genes: np.ndarray | slice, target_genes: np.ndarray) -> None:
        """Find the odd guides. `target_genes` has the position of each target's own gene, or −1."""
        layout = self.layout
        rows = np.flatnonzero(layout.is_guide & (layout.members.sum(axis=1) >= self._min_cells))
        guides_of = np.split(rows, np.searchsorted(layout.target[rows], np.arange(1, len(target_genes))))
        loads = layout.cells.loads(layout.members)
        self.guides = compare_guides(self.sums[:, genes], loads, self.controls, guides_of, target_genes, layout.control)

    def cells_to_drop(self) -> np.ndarray:
        """Mark the cells of odd control guides, and those that have no other control cell in their block."""
        layout, cells = self.layout, self.layout.cells
        if layout.among_controls:
            return ~self.kept
        dropped = (self.guides.left_out & (layout.target == layout.control)) @ layout.members > 0
        return dropped | ~np.isin(cells.block, cells.block[cells.is_control & ~dropped])

    @cached_property
    def targets(self) -> np.ndarray:
        """Those that have enough cells in the end."""
        sizes = np.bincount(self.layout.target, self.members.sum(axis=1) * ~self.guides.left_out)
        return np.setdiff1d(np.flatnonzero(sizes >= self._min_cells), self.layout.control)

    def rows_of(self, targets: np.ndarray, *, odd_too: bool = False) -> sparse.csr_array:
        """Return targets × the rows that make them up."""
        rows = np.flatnonzero(np.isin(self.layout.target, targets) & (odd_too | ~self.guides.left_out))
        entries = np.ones(len(rows)), (np.searchsorted(targets, self.layout.target[rows]), rows)
        return sparse.csr_array(entries, shape=(len(targets), len(self.sums)))

    @cached_property
    def _loads(self) -> Loads:
        return self.layout.cells.loads(self.members)

    def compare_perturbations(
        self, genes: np.ndarray | slice, target_genes: np.ndarray, out: dict[str, np.ndarray]
    ) -> None:
        """Fill `out` with a row for each of the `targets`."""
        sums, layout = self.sums[:, genes], self.layout

        def compare(rows: sparse.csr_array, out: dict[str, np.ndarray], **options: Any) -> None:
            compare_perturbations(
                sums, self._loads, rows, self.controls, out, among_controls=layout.among_controls, **options
            )

        # A change of the target's own gene is no guide's side effect, so all guides count for that gene.
        with_odd = np.intersect1d(self.targets, layout.target[self.guides.left_out])
        with_odd = with_odd[target_genes[with_odd] >= 0]
        of_all = empty_statistics(len(with_odd), sums.shape[1])
        compare(self.rows_of(with_odd, odd_too=True), of_all, given={})
        given = {
            int(np.searchsorted(self.targets, target)): (gene, {name: of_all[name][at, gene] for name in of_all})
            for at, (target, gene) in enumerate(zip(with_odd, target_genes[with_odd], strict=True))
        }
        compare(self.rows_of(self.targets), out, given=given)

    def noise_sources(self) -> sparse.csr_array:
        """Return targets × independent sources of noise, from which `noise_correlation` follows.

        The sources are the coefficients of the controls' model, and then the cells, if targets can share those.
        """
        members, cells = self.rows_of(self.targets) @ self.members, self.layout.cells
        loads = cells.loads(members)
        terms = self.controls.orthonormal(loads.design)
        sign = -1 if self.layout.among_controls else 1
        parts = [sparse.csr_array(terms), *([members * np.sqrt(cells.depth)] if sign < 0 else [])]
        variance = np.maximum(loads.depth + sign * np.vecdot(terms, terms), 1e-9 * loads.depth)
        return scaled_rows(sparse.hstack(parts, format="csr"), 1 / np.sqrt(variance))


def analyse(
    read: Reader,
    shape: tuple[int, int],
    layouts: Sequence[Layout],
    genes: np.ndarray | slice,
    target_genes: np.ndarray,
    min_cells: int,
) -> tuple[list[Analysis], dict[str, np.ndarray]]:
    """Return an analysis per layout, and the statistics of their targets, one after the other: studies × `genes`."""
    analyses = [Analysis(layout, shape[1], min_cells) for layout in layouts]
    _add_cells(read, shape[0], analyses, [analysis.kept * 1.0 for analysis in analyses])
    for analysis in analyses:
        if np.isinf(analysis.control_sums[..., 0]).any() or np.fmax.reduce(analysis.sums, None, initial=0) == np.inf:
            raise NotCountsError("infinite")
        analysis.fit_controls(genes)
        analysis.compare_guides(genes, target_genes)

    # Sums for every control guide in every block would be too many, so the few odd cells are read again.
    dropped = [analysis.cells_to_drop() for analysis in analyses]
    _add_cells(read, shape[0], analyses, [-1.0 * cells for cells in dropped])
    for analysis, cells in zip(analyses, dropped, strict=True):
        if cells.any():
            analysis.kept = ~cells
            analysis.fit_controls(genes)

    ends = np.cumsum([len(analysis.targets) for analysis in analyses])
    statistics = empty_statistics(ends[-1], len(analyses[0].controls.counts))
    for analysis, end in zip(analyses, ends, strict=True):
        out = {name: matrix[end - len(analysis.targets) : end] for name, matrix in statistics.items()}
        analysis.compare_perturbations(genes, target_genes, out)
    return analyses, statistics


def _add_cells(read: Reader, n_cells: int, analyses: list[Analysis], factors: list[np.ndarray]) -> None:
    """Add each cell to its sums, times its factor, in one pass for all layouts."""
    needed, tasks = np.zeros(n_cells, bool), []
    for analysis, factor in zip(analyses, factors, strict=True):
        layout, chosen = analysis.layout, np.flatnonzero(factor)
        if not len(chosen):
            continue
        needed[layout.positions[chosen]] = True
        placed = sparse.csr_array((factor[chosen], (layout.positions[chosen], chosen)), shape=(n_cells, len(factor)))
        tasks.append((analysis.sums, sparse.csr_array(placed @ layout.members.T)))
        tasks.append((analysis.control_sums, placed @ layout.cells.control_weights))
    for cells, genes, block in read(needed) if tasks else ():
        for sums, weights in tasks:
            add_weighted(sums[:, genes], block, weights[cells])
