"""What the control cells predict for any other set of cells.

A cell's expected count is its depth times a rate, which has a level per block and a slope per covariate. That model
is linear in the counts, so a few weighted sums of the controls fit it, and a set of cells enters only by its sum of
`depth × design`, here called its *load*.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...._numerics.arrays import divide_or_zero
from ...._numerics.parallel import kernel

# Random parts of the control cells, whose residuals show which genes vary together.
N_SPLITS = 100
# A block's rate shapes the variance, after so many counts at the overall rate have been added to it.
_STEADYING_COUNTS = 2.0
# The controls and a perturbation's cells must have so many counts of a gene between them.
MIN_COUNT = 10
_EXTREME_CELLS, _CELLS_FOR_A_CURVE = 10, 500


@dataclass(frozen=True)
class Cells:
    """The cells that are compared with each other: those of one cell line or cell type."""

    block: np.ndarray
    """Codes from 0."""
    depth: np.ndarray
    covariates: np.ndarray
    """Cells × covariates, standardised."""
    is_control: np.ndarray

    @cached_property
    def n_blocks(self) -> int:
        return int(self.block.max()) + 1

    @cached_property
    def design(self) -> sparse.csr_array:
        """Cells × (blocks and covariates)."""
        blocks = sparse.eye_array(self.n_blocks, format="csr")[self.block]
        return sparse.hstack([blocks, sparse.csr_array(self.covariates)], format="csr")

    @cached_property
    def splits(self) -> sparse.csr_array:
        """Cells × the random parts of the controls."""
        controls = np.random.default_rng(0).permutation(np.flatnonzero(self.is_control))
        n_splits = min(N_SPLITS, len(controls))
        entries = np.ones(len(controls)), (controls, np.arange(len(controls)) % n_splits)
        return sparse.csr_array(entries, shape=(len(self.block), n_splits))

    @cached_property
    def control_weights(self) -> sparse.csr_array:
        """Cells × the sums that `Controls` is fitted from."""
        design = scaled_rows(self.design, self.is_control)
        weights = sparse.hstack([design, scaled_rows(design, self.depth), self.splits], format="csr")
        weights.eliminate_zeros()
        return weights

    def loads(self, members: sparse.csr_array) -> "Loads":
        """Describe some sets of cells, given as sets × cells."""
        squares = members @ scaled_rows(self.design[:, : self.n_blocks], self.depth**2)
        return Loads((members @ scaled_rows(self.design, self.depth)).toarray(), squares.toarray())


@dataclass(frozen=True)
class Loads:
    """A row per set of cells."""

    design: np.ndarray
    """The depth in each block, and then the sums of depth × covariate."""
    squares: np.ndarray
    """The sum of squared depths in each block."""

    def __getitem__(self, rows: slice | np.ndarray) -> "Loads":
        return Loads(self.design[rows], self.squares[rows])

    @property
    def depth(self) -> np.ndarray:
        return self.design[:, : self.squares.shape[1]].sum(axis=1)


@dataclass(frozen=True)
class Prediction:
    """Sets × genes, in the terms of `counts.py`."""

    expected: np.ndarray
    exposure: np.ndarray
    spread: np.ndarray
    spread_expected: np.ndarray
    control_pairs: np.ndarray
    """The controls' sum of count × (count − 1), each with the square of its weight in the prediction."""


class Controls:
    """The model of the control cells.

    `sums` are those of `cells.control_weights`, over the control cells that are `kept`.
    """

    def __init__(self, cells: Cells, kept: np.ndarray, sums: np.ndarray) -> None:
        n_blocks, n_terms = cells.n_blocks, cells.design.shape[1]
        used = cells.is_control & kept
        block, depth = cells.block[used], cells.depth[used]
        self._n_blocks, self.n_cells = n_blocks, len(depth)
        self._depths, self._squared_depths = (np.bincount(block, depth**power, n_blocks) for power in (1, 2))
        self.depth = depth.sum()

        # Covariates are centred in each block and made orthonormal, so that every coefficient is fitted by itself.
        design = cells.design[np.flatnonzero(used)]
        by_block = design[:, :n_blocks].T
        self._centres = divide_or_zero(by_block @ (depth[:, None] * cells.covariates[used]), self._depths[:, None])
        centred = cells.covariates[used] - self._centres[block]
        variances, axes = np.linalg.eigh(centred.T @ (depth[:, None] * centred))
        varies = variances > 1e-8 * self.depth
        self._axes = axes[:, varies] / np.sqrt(variances[varies])
        self._scales = divide_or_zero(1.0, np.sqrt(self._depths))
        terms = sparse.hstack([by_block.T * self._scales, sparse.csr_array(centred @ self._axes)], format="csr")
        self._second_moments = (terms.T @ scaled_rows(terms, depth**2)).tocsr()

        self.n_terms = terms.shape[1]

        counts, squares = sums[:n_blocks, :, 0], sums[:n_blocks, :, 1].sum(axis=0)
        self.counts, self._pairs = counts.sum(axis=0), sums[:n_blocks, :, 1] - counts
        self._coefficients = self.orthonormal(sums[:n_terms, :, 0].T).T
        by_depth = self.orthonormal(sums[n_terms : 2 * n_terms, :, 0].T).T
        residual = squares + np.sum(self._coefficients * (self._second_moments @ self._coefficients - 2 * by_depth), 0)
        residual *= self.n_cells / max(self.n_cells - np.count_nonzero(self._depths) - varies.sum(), 1)

        self.rate = (self.counts + 0.5) / self.depth
        self._relative_slopes = self._coefficients[n_blocks:] / self.rate
        self._rates = (counts + _STEADYING_COUNTS) / (self._depths[:, None] + _STEADYING_COUNTS / self.rate)
        self._squared_rates = self._rates**2
        squared_means = self._squared_depths @ self._squared_rates
        self.dispersion = np.maximum(residual - self.counts, 0) / squared_means
        self.explained = np.where(self.dispersion > 0, squares - residual, squares - self.counts) / squared_means

        splits = cells.loads(scaled_rows(cells.splits, used).T.tocsr())
        self._split_residuals = sums[2 * n_terms :, :, 0] - self.orthonormal(splits.design) @ self._coefficients

    def orthonormal(self, loads: np.ndarray) -> np.ndarray:
        """Express rows of loads in the terms whose coefficients have independent errors of equal size."""
        blocks, covariates = loads[:, : self._n_blocks], loads[:, self._n_blocks :]
        return np.hstack([blocks * self._scales, (covariates - blocks @ self._centres) @ self._axes])

    def errors(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance of predictions per unit of the rate, and per unit of φ × the squared rate."""
        return np.vecdot(terms, terms), np.vecdot(terms, terms @ self._second_moments)

    def expected(self, loads: Loads) -> np.ndarray:
        """Return the sums that the sets would have as control cells."""
        terms, n_blocks = self.orthonormal(loads.design), self._n_blocks
        expected = terms[:, :n_blocks] @ self._coefficients[:n_blocks]
        _apply_slopes(expected, terms[:, n_blocks:] / loads.depth[:, None] @ self._relative_slopes)
        return expected

    def levels(self, loads: Loads) -> tuple[np.ndarray, np.ndarray]:
        """Return each set's sum of means, and of squared means, by the steadied rates of the blocks."""
        return loads.design[:, : self._n_blocks] @ self._rates, loads.squares @ self._squared_rates

    def predict(self, loads: Loads) -> Prediction:
        """Return the expected sums, with what makes up their errors."""
        depths = loads.design[:, : self._n_blocks]
        shares = divide_or_zero(depths, self._depths) ** 2
        poisson, extra = shares * self._depths, shares * self._squared_depths
        # The covariates add to the error of every gene in the same proportion.
        for of_blocks, total in zip((poisson, extra), self.errors(self.orthonormal(loads.design)), strict=True):
            of_blocks *= (total / of_blocks.sum(axis=1))[:, None]
        levels, spread = self.levels(loads)
        exposure, spread_expected = poisson @ self._rates, extra @ self._squared_rates
        exposure /= levels
        levels *= levels
        spread /= levels
        spread_expected /= levels
        return Prediction(self.expected(loads), exposure, spread, spread_expected, shares @ self._pairs)

    def predict_from_others(self, loads: Loads, observed: np.ndarray) -> Prediction:
        """Predict sets that are among the controls, as if they had been left out."""
        with_set = self.predict(loads)
        leverage = self.leverage(loads)[:, None]
        share = np.minimum(with_set.exposure, 0.999)
        exposure = share / (1 - share)
        expected = np.maximum(with_set.expected - leverage * observed, 0) / (1 - leverage)
        return Prediction(expected, exposure, with_set.spread, with_set.spread * exposure, with_set.control_pairs)

    def leverage(self, loads: Loads) -> np.ndarray:
        """Return the variance of each set's prediction, relative to that of its own sum."""
        return self.errors(self.orthonormal(loads.design))[0] / loads.depth

    def residuals(self) -> np.ndarray:
        """Return random parts of the controls × genes, with a variance of 1 in every gene that varies."""
        residuals = np.nan_to_num(self._split_residuals)
        return divide_or_zero(residuals, np.sqrt(np.mean(residuals**2, axis=0))).astype(np.float32)


@kernel
def _apply_slopes(expected: np.ndarray, changes: np.ndarray) -> None:
    """Change the level of all blocks by one factor. A straight line can fall below 0, so from a half it bends."""
    for row in range(len(expected)):
        for gene in range(expected.shape[1]):
            change = changes[row, gene]
            expected[row, gene] *= 1 + change if change > -0.5 else -0.25 / change


def scaled_rows(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Multiply each row by a number."""
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


def cell_covariates(depth: np.ndarray, given: np.ndarray, is_control: np.ndarray) -> np.ndarray:
    """Standardise the covariates, and add the depth: few genes are quite in proportion to it."""
    columns = np.column_stack([np.log(depth), given])
    # A slope must not rest on a few cells, so the most extreme controls mark the end of each scale.
    ordered = np.sort(columns[is_control], axis=0)
    end = min(_EXTREME_CELLS, (len(ordered) - 1) // 2)
    columns = columns.clip(ordered[end], ordered[-1 - end])
    columns -= np.median(ordered, axis=0)
    if len(ordered) >= _CELLS_FOR_A_CURVE:
        columns = np.column_stack([columns, columns[:, 0] ** 2])
    return divide_or_zero(columns, np.sqrt(np.mean(columns[is_control] ** 2, axis=0)))
