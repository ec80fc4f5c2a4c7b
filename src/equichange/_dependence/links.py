"""What the samples of some studies show them to share, and how far that correlates their noise."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from .._fit.stored import experiment_of, load_model, probe_of_studies, studies_by_fit
from .._numerics.arrays import divide_or_zero, row_codes
from .._numerics.effects import influence
from .._numerics.model.linear import Basis
from .._store.records import Fit, Study
from .identities import Identities
from .recognition import Kinship
from .screens import ScreenLinks

# The correlation that shared donors cause is averaged over so many genes.
_PROBE_GENES = 1000
# Residuals that have less in common say too little to be scaled up any further.
_LEAST_IN_COMMON = 0.5
# A perfect correlation would leave a difference without any error.
ALMOST_ONE = 0.999
# So alike are the estimates of one contrast in two fits that differ by a sample or a covariate.
_ALIKE_SUMS = 0.95


class Links:
    """The facts, whatever the user has said. Matrices are studies × studies, in their order."""

    def __init__(self, studies: Sequence[Study]) -> None:
        self.studies, self._by_fit = studies, studies_by_fit(studies)
        self._fitted = [number for number, study in enumerate(studies) if study.fit is not None]
        self.screens = ScreenLinks(studies)

    @cached_property
    def kinship(self) -> Kinship:
        return Kinship.of(self.studies)

    @cached_property
    def identities(self) -> Identities:
        """Of the studies that have samples."""
        return Identities.of(self.studies, self.kinship)

    @cached_property
    def shares_samples(self) -> np.ndarray:
        """Also true where they share the control cells of a screen."""
        return self._in_common(individuals=False) | self.screens.same

    @cached_property
    def shares_individuals(self) -> np.ndarray:
        """Also true where they share samples."""
        return self._in_common(individuals=True) | self.screens.same

    @cached_property
    def by_donors(self) -> np.ndarray:
        """Where they share individuals, but no samples."""
        return self.shares_individuals & ~self.shares_samples

    @cached_property
    def unknown(self) -> np.ndarray:
        """Where a study is a table, which does not tell what it shares, or a screen's meets one of another kind."""
        unfitted = np.array([study.fit is None for study in self.studies])
        return (unfitted | unfitted[:, None]) & ~self.screens.both & ~np.eye(len(unfitted), dtype=bool)

    def coefficients(self) -> tuple[np.ndarray, dict[Fit, np.ndarray]]:
        """Return how each sample's noise enters each estimate: studies × samples, in rows of length 1 or 0 for a table.

        The mapping gives the columns of each fit's samples, unless the fit has repeated donors.
        """
        parts = []
        for fit, numbers in self._by_fit.items():
            whole = experiment_of([self.studies[number] for number in numbers])
            if whole.donors is None:
                parts.append((fit, numbers, whole.regression, fit.samples))
                continue
            for number in numbers:
                alone = self.identities.designs[self._fitted.index(number)]
                parts.append((fit, [number], alone.design.regression, alone.units))
        if not parts:
            return np.zeros((len(self.studies), 0)), {}
        tables = [table for *_, table in parts]
        samples, _ = self.kinship.identify(tables)
        coefficients, of_fits = np.zeros((len(self.studies), samples.max() + 1)), {}
        places = np.split(samples, np.cumsum(list(map(len, tables))))
        for (fit, numbers, model, table), place in zip(parts, places, strict=False):
            basis = Basis(model, table["weight"])
            coefficients[np.array(numbers)[:, None], place] = np.nan_to_num(basis.standardised_coefficients())
            if table is fit.samples:
                of_fits[fit] = place
        return coefficients, of_fits

    @cached_property
    def design_correlation(self) -> np.ndarray:
        """The noise correlation that the models give the estimates of a gene with equal weights."""
        coefficients, _ = self.coefficients()
        correlation = (coefficients @ coefficients.T + self.screens.correlation).round(12)
        np.fill_diagonal(correlation, 1)
        return correlation

    @cached_property
    def correlation(self) -> np.ndarray:
        """The noise correlation of a typical gene: from the models, or for shared donors from their residuals."""
        if not self.by_donors.any():
            return self.design_correlation
        of_donors = self._donor_correlation(np.flatnonzero(self.by_donors.any(axis=0)))
        return np.where(self.by_donors, of_donors, self.design_correlation)

    def same_contrasts(self) -> np.ndarray:
        """Mark the pairs that tell their common samples apart in the same way, or in just the opposite one."""
        if not (of_fits := self.shares_samples & ~self.screens.same).any():
            return of_fits
        places = self.identities.study, self.identities.sample
        effects, members = np.zeros((2, len(self._fitted), self.identities.sample.max() + 1))
        columns = [of_study.design.effect for of_study in self.identities.designs]
        effects[places] = np.concatenate([(column - column.mean()) / (column.std() or 1) for column in columns])
        members[places] = 1
        n_common, sums = np.maximum(members @ members.T, 1), effects @ members.T
        squares = effects**2 @ members.T - sums**2 / n_common
        products = effects @ effects.T - sums * sums.T / n_common
        same = (squares > 1e-9) & (squares.T > 1e-9) & (products**2 > (1 - 1e-9) * squares * squares.T)
        # Log ratios without dye swaps have no contrast but the arrays themselves.
        ratios = np.array([self.studies[number].kind == "ratio" for number in self._fitted])
        same = self._of_fitted(same | (ratios & ratios[:, None]))
        # One tested column does not describe a sum of several, so there the estimates must be all but equal.
        sums = np.array([_is_weighted_sum(study) for study in self.studies])
        fits = pd.factorize(np.array([study.fit for study in self.studies]))[0]
        least = np.where(fits == fits[:, None], ALMOST_ONE, np.where(sums | sums[:, None], _ALIKE_SUMS, 0.05))
        return (same | sums | sums[:, None]) & self.shares_samples & (np.abs(self.design_correlation) > least)

    @cached_property
    def _members(self) -> list[np.ndarray]:
        """Studies × the samples, and studies × the individuals, that carry them. Fit by fit, which suits screens."""
        tables = [fit.samples for fit in self._by_fit]
        sample, individual = self.kinship.identify(tables)
        members = [np.zeros((len(self.studies), codes.max() + 1), bool) for codes in (sample, individual)]
        for start, numbers in zip(np.cumsum([0, *map(len, tables)]), self._by_fit.values(), strict=False):
            whole = experiment_of([self.studies[number] for number in numbers])
            for contrast, number in enumerate(numbers):
                rows = start + whole.only(contrast).carrying_samples()
                members[0][number, sample[rows]] = members[1][number, individual[rows]] = True
        return members

    def _in_common(self, *, individuals: bool) -> np.ndarray:
        if not self._fitted:
            return self._of_fitted(False)
        members = self._members[1 if individuals else 0][self._fitted]
        members = members[:, members.sum(axis=0) > 1].astype(np.float32)
        return self._of_fitted(members @ members.T > 0)

    def _of_fitted(self, links: np.ndarray | bool) -> np.ndarray:
        matrix = np.zeros((len(self.studies),) * 2, bool)
        matrix[np.ix_(self._fitted, self._fitted)] = links
        np.fill_diagonal(matrix, False)
        return matrix

    def _donor_correlation(self, numbers: np.ndarray) -> np.ndarray:
        """Correlate how far each individual moves the estimates of each two studies."""
        tested = np.array([~np.isnan(self.studies[number].table["se"]) for number in numbers])
        probe = probe_of_studies(self.studies[0], tested, _PROBE_GENES)
        individuals = self.identities.per_study(self.identities.individual)
        indicators = sparse.eye_array(self.identities.individual.max() + 1, format="csr")
        moves = np.zeros((len(numbers), len(probe), indicators.shape[0]), np.float32)
        for of_study, number, has_gene in zip(moves, numbers, tested[:, probe], strict=True):
            if has_gene.any():
                study, genes = self.studies[number], probe[has_gene]
                members = indicators[individuals[self._fitted.index(number)]]
                shifts = influence(load_model(study, genes), slice(None)) @ members
                of_study[has_gene] = shifts / study.table["se"][genes, None]
        squares, flat = np.vecdot(moves, moves) @ tested[:, probe].T, moves.reshape(len(numbers), -1)
        correlation = np.zeros((len(self.studies),) * 2)
        of_residuals = divide_or_zero(flat @ flat.T, np.sqrt(squares * squares.T))
        correlation[np.ix_(numbers, numbers)] = of_residuals / self._residuals_in_common(numbers)
        return correlation.clip(-ALMOST_ONE, ALMOST_ONE)

    def _residuals_in_common(self, numbers: np.ndarray) -> np.ndarray:
        """Return how the residuals of each two studies would correlate if their individuals had the very same noise.

        It is below 1 where the models differ, as each takes its own covariates and hidden factors out of the noise.
        """
        individuals = self.identities.per_study(self.identities.individual)
        bases, turns = [], []
        for at in map(self._fitted.index, numbers):
            design = self.identities.designs[at].design
            bases.append(Basis(design.regression))
            # An individual's first sample in one study stands for its first in the other.
            turn = pd.Series(design.effect).groupby(individuals[at]).rank(method="first")
            turns.append(np.column_stack([individuals[at], turn]))
        codes = row_codes(np.concatenate(turns))
        present, free, fitted = np.zeros((3, len(numbers), codes.max() + 1))
        directions = np.zeros((sum(basis.directions.shape[1] for basis in bases), codes.max() + 1))
        owner = np.repeat(np.arange(len(numbers)), [basis.directions.shape[1] for basis in bases])
        places = np.split(codes, np.cumsum(list(map(len, turns))))
        for at, (basis, place) in enumerate(zip(bases, places, strict=False)):
            present[at, place], free[at, place] = 1, 1 - basis.leverage()[0]
            directions[np.ix_(owner == at, place)] = basis.directions[0]
            fitted[at, place] = np.sum(basis.directions[0] ** 2, axis=0)
        of_study = sparse.eye_array(len(numbers), format="csr")[owner]
        overlap = of_study.T @ (of_study.T @ (directions @ directions.T) ** 2).T
        df = free @ present.T
        kept = df - present @ fitted.T + overlap
        common = divide_or_zero((kept + kept.T) / 2, np.sqrt(np.maximum(df * df.T, 0)))
        return np.where(common > 0, common.clip(_LEAST_IN_COMMON, 1), 1)


class NoLinks(Links):
    """The same studies, taken to share nothing."""

    @cached_property
    def shares_samples(self) -> np.ndarray:
        return self._of_fitted(False)

    @cached_property
    def shares_individuals(self) -> np.ndarray:
        return self._of_fitted(False)

    @cached_property
    def kinship(self) -> Kinship:
        return Kinship.of(self.studies, by_values=False)

    @cached_property
    def identities(self) -> Identities:
        return Identities.of(self.studies, self.kinship).apart()

    @cached_property
    def unknown(self) -> np.ndarray:
        return self._of_fitted(False)

    @cached_property
    def design_correlation(self) -> np.ndarray:
        return np.eye(len(self.studies))


def _is_weighted_sum(study: Study) -> bool:
    weights = study.contrast.weights
    return study.kind == "contrast" and min(study.contrast.sides) < 0 and int(np.count_nonzero(weights or ())) > 1
