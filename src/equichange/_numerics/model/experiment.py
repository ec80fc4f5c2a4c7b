"""The design of a whole fit, from which each of its contrasts gets a design of its own."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..arrays import as_dense, row_codes
from .linear import FEW_LEVELS, Basis, Design, Levels, Regression, residual_df


@dataclass(frozen=True)
class Experiment:
    """What a fit knows of its samples, and the contrasts that it tests. All codes count from 0."""

    columns: np.ndarray
    """Samples × columns: the covariates, or all the columns of a formula."""
    blocks: np.ndarray | None
    """Each has an intercept of its own. `None` adds no intercept."""
    cells: np.ndarray
    """Equal for samples in the same tested condition."""
    sides: np.ndarray
    """Contrasts × 2: the cells of the cases and of the controls; −1 for a contrast that is not of two cells."""
    contrasts: np.ndarray | None = None
    """Contrasts × columns. With `None`, each cell has a mean of its own, and the contrasts are those of `sides`."""
    donors: np.ndarray | None = None
    """Equal for samples that are modelled as correlated."""

    @classmethod
    def of(cls, design: Design, cells: np.ndarray | None = None, donors: np.ndarray | None = None) -> "Experiment":
        """Describe a single tested column."""
        cells = row_codes(design.effect) if cells is None else cells
        model = design.regression
        return cls(model.columns, design.blocks, cells, np.full((1, 2), -1), model.on_columns, donors)

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def regression(self) -> Regression:
        """The fixed effects. Of blocks and cells, the factor with more levels is absorbed."""
        blocks = None if self.blocks is None else Levels(self.blocks)
        if self.contrasts is not None:
            return Regression(self.columns, blocks, self.contrasts)
        cells = Levels(self.cells)
        n_contrasts = len(self.sides)
        assert blocks is not None
        if len(cells) > len(blocks):
            columns = np.hstack([self.columns, blocks.indicators[:, 1:]])
            return Regression(columns, cells, np.zeros((n_contrasts, columns.shape[1])), self._on_cells())
        on_columns = np.hstack([np.zeros((n_contrasts, self.columns.shape[1])), as_dense(self._on_cells())[:, 1:]])
        return Regression(np.hstack([self.columns, cells.indicators[:, 1:]]), blocks, on_columns)

    def _on_cells(self) -> np.ndarray | sparse.csr_array:
        """Return contrasts × cells: 1 for the cases and −1 for the controls. It is sparse if the cells are many."""
        n_contrasts, n_cells = len(self.sides), self.cells.max() + 1
        if n_cells <= FEW_LEVELS:
            return np.eye(n_cells)[self.sides[:, 0]] - np.eye(n_cells)[self.sides[:, 1]]
        entries = np.tile([1.0, -1.0], n_contrasts), (np.arange(n_contrasts).repeat(2), self.sides.ravel())
        return sparse.csr_array(entries, shape=(n_contrasts, n_cells))

    def only(self, contrast: int) -> "Experiment":
        """Keep one of the contrasts."""
        contrasts = None if self.contrasts is None else self.contrasts[[contrast]]
        return replace(self, sides=self.sides[[contrast]], contrasts=contrasts)

    def take(self, rows: np.ndarray) -> "Experiment":
        """Keep some samples, which must include the cells of the contrasts."""
        kept, cells = np.unique(self.cells[rows], return_inverse=True)
        blocks, donors = (None if codes is None else row_codes(codes[rows]) for codes in (self.blocks, self.donors))
        sides = np.where(self.sides < 0, -1, np.searchsorted(kept, self.sides))
        return Experiment(self.columns[rows], blocks, cells, sides, self.contrasts, donors)

    def with_blocks_as_columns(self, blocks: np.ndarray | None) -> "Experiment":
        """Turn the blocks into columns, to make room for others."""
        if self.blocks is None:
            return replace(self, blocks=blocks)
        return self.with_columns(Levels(self.blocks).indicators[:, int(blocks is not None) :], blocks)

    def with_columns(self, added: np.ndarray, blocks: np.ndarray | None) -> "Experiment":
        """Put nuisance columns in front, and set the blocks."""
        contrasts = None if self.contrasts is None else np.pad(self.contrasts, ((0, 0), (added.shape[1], 0)))
        return replace(self, columns=np.hstack([added, self.columns]), blocks=blocks, contrasts=contrasts)

    def with_cells_as_columns(self) -> "Experiment":
        """Spell out the means of the cells."""
        if self.contrasts is not None:
            return self
        contrasts = np.pad(as_dense(self._on_cells()), ((0, 0), (self.columns.shape[1], 0)))
        return replace(self, columns=np.hstack([self.columns, Levels(self.cells).indicators]), contrasts=contrasts)

    def carrying_samples(self) -> np.ndarray:
        """Return the samples that carry the first contrast: its cases and controls, if those alone can estimate it."""
        rows = np.flatnonzero((self.cells == self.sides[0, 0]) | (self.cells == self.sides[0, 1]))
        has_nuisance = self.columns.size or (self.blocks is not None and self.blocks.any())
        if len(rows) and not (has_nuisance and np.isnan(Basis(self.take(rows).regression).unscaled_se[0, 0])):
            return rows
        return np.arange(len(self))

    def design(self) -> Design:
        """Give the first contrast a column of its own, without changing the model."""
        is_case = (self.cells == self.sides[0, 0]) * 1.0
        if self.contrasts is None and self.cells.max() == 1:
            return Design(is_case, self.columns, self.blocks)
        explicit = self.with_cells_as_columns()
        assert explicit.contrasts is not None
        weights = explicit.contrasts[0]
        pivot = int(np.abs(weights).argmax())
        effect = explicit.columns[:, pivot] / weights[pivot]
        covariates = np.delete(explicit.columns - effect[:, None] * weights, pivot, axis=1)
        blocks = self.blocks
        if blocks is None and _is_spanned(np.ones(len(self)), covariates, None):
            blocks = np.zeros(len(self), int)
        covariates = covariates[:, Basis(Regression.of(covariates, blocks)).independent[0]]
        if is_case.any() and _is_spanned(is_case - effect, covariates, blocks):
            effect = is_case
        return Design(effect, covariates, blocks)


def _is_spanned(column: np.ndarray, columns: np.ndarray, blocks: np.ndarray | None) -> bool:
    return residual_df(Design(column, columns, blocks)) is None
