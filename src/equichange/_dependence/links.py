"""What studies share, which decides the FDR procedure, the covariance, and what is resampled together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._checks.messages import listing, logger
from .._fit.stored import StudyDesign, experiment_of, load_model, study_design
from .._numerics.effects import influence
from .._numerics.fdr import quiet_correlation
from .._numerics.model.linear import Basis, are_small_clusters, divide_or_zero
from .._numerics.resample.draws import link_units
from .._store.records import Fit, Study

# The correlation that shared donors cause is averaged over so many genes.
_PROBE_GENES = 1000
# How far the noise correlation of real samples strays from that of their design.
_STRAY = 0.2


@dataclass(frozen=True)
class Sharing:
    """Labels for the units of several fitted studies, put one study after another."""

    designs: list[StudyDesign]
    study: np.ndarray
    sample: np.ndarray
    """Equal for the same sample."""
    individual: np.ndarray
    """Equal for the samples of one individual."""

    def spans_studies(self, labels: np.ndarray) -> bool:
        """Whether one of the labels occurs in more than one study."""
        return len(set(zip(labels, self.study, strict=True))) > len(set(labels))

    @cached_property
    def unit(self) -> np.ndarray:
        """Equal for samples that a bootstrap draws together."""
        # A few large clusters are batches. They are kept apart as strata, not drawn whole.
        sizes = (
            np.unique(self.individual[self.study == own], return_counts=True)[1] for own in range(len(self.designs))
        )
        drawn_whole = all(map(are_small_clusters, sizes))
        return link_units(self.individual if drawn_whole else self.sample, self._blocks(paired=True))

    @cached_property
    def role(self) -> np.ndarray:
        """Equal for samples of one study that can stand in for each other."""
        roles = []
        for effect in (own.design.effect for own in self.designs):
            # A slope has few samples at each value, so all of them are drawn together.
            roles.append(effect if len(np.unique(effect)) <= max(len(effect) / 2, 2) else 0 * effect)
        return pd.MultiIndex.from_arrays([self.study, np.concatenate(roles), self._blocks(paired=False)]).factorize()[0]

    def _blocks(self, *, paired: bool) -> np.ndarray:
        """Return codes for the blocks of the designs that are paired, or of the others; −1 elsewhere."""
        designs = [own.design for own in self.designs]
        blocks = np.concatenate(
            [
                np.full(len(own.effect), -1) if own.blocks is None or own.paired != paired else own.blocks
                for own in designs
            ]
        )
        return np.where(blocks < 0, -1, blocks * len(designs) + self.study)


def find_sharing(studies: Sequence[Study]) -> Sharing:
    """Compare the samples of the studies that have any."""
    designs = [study_design(study) for study in studies if study.fit is not None]
    tables = [own.units for own in designs]
    sample = _same_samples(tables)
    individual = link_units(sample, _codes(tables, "individual"), _codes(tables, "source"))
    return Sharing(designs, np.repeat(np.arange(len(tables)), list(map(len, tables))), sample, individual)


class Dependence:
    """The links between the studies of a comparison. Matrices are studies × studies, in their order."""

    def __init__(self, adata: AnnData, studies: Sequence[Study]) -> None:
        self._adata, self.studies = adata, studies
        self._fitted = [number for number, study in enumerate(studies) if study.fit is not None]

    @cached_property
    def sharing(self) -> Sharing:
        """Of the studies that have samples."""
        return find_sharing(self.studies)

    @cached_property
    def shares_samples(self) -> np.ndarray:
        return self._in_common(individuals=False)

    @cached_property
    def shares_individuals(self) -> np.ndarray:
        """Also true where they share samples."""
        return self._in_common(individuals=True)

    @cached_property
    def unknown(self) -> np.ndarray:
        """Where a study is a table, which does not tell what it shares."""
        is_table = np.array([study.fit is None for study in self.studies])
        return (is_table | is_table[:, None]) & ~np.eye(len(is_table), dtype=bool)

    def coefficients(self) -> tuple[np.ndarray, dict[Fit, np.ndarray]]:
        """Return how each sample's noise enters each estimate: studies × samples, in rows of length 1 or 0 for a table.

        The mapping gives the columns of each fit's samples, unless the fit has repeated donors.
        """
        parts = []
        for fit, numbers in self._by_fit.items():
            whole = experiment_of([self.studies[number] for number in numbers])
            if whole.donors is None:
                parts.append((fit, numbers, whole.regression, fit.samples))
            else:
                designs = ((at, self.sharing.designs[self._fitted.index(at)]) for at in numbers)
                parts += [(fit, [at], own.design.regression, own.units) for at, own in designs]
        if not parts:
            return np.zeros((len(self.studies), 0)), {}
        tables = [table for *_, table in parts]
        identities = _same_samples(tables)
        coefficients, of_fits = np.zeros((len(self.studies), identities.max() + 1)), {}
        places = np.split(identities, np.cumsum(list(map(len, tables))))
        for (fit, numbers, model, table), place in zip(parts, places, strict=False):
            basis = Basis(model, table["weight"].to_numpy())
            coefficients[np.array(numbers)[:, None], place] = np.nan_to_num(basis.standardised_coefficients())
            if table is fit.samples:
                of_fits[fit] = place
        return coefficients, of_fits

    @cached_property
    def design_correlation(self) -> np.ndarray:
        """The noise correlation that the models give the estimates of a gene with equal weights."""
        coefficients, _ = self.coefficients()
        correlation = (coefficients @ coefficients.T).round(12)
        np.fill_diagonal(correlation, 1)
        return correlation

    @cached_property
    def correlation(self) -> np.ndarray:
        """The noise correlation of a typical gene: from the models, or for shared donors from their residuals."""
        by_donors = self.shares_individuals & ~self.shares_samples
        if not by_donors.any():
            return self.design_correlation
        return np.where(
            by_donors, self._donor_correlation(np.flatnonzero(by_donors.any(axis=0))), self.design_correlation
        )

    def allowed_for(self, scores: np.ndarray, independent: bool | None) -> np.ndarray | None:
        """Return the noise correlations that the FDR procedure takes, given z scores as genes × studies.

        On real data they stray from what the designs give, so they come from the quiet genes. The diagonal is 0.
        `None` asks for the procedure that holds under any dependence.
        """
        if independent is not None:
            return np.zeros((len(self.studies),) * 2) if independent else None
        known = self.correlation - np.eye(len(self.studies))
        linked = self.unknown | self.shares_individuals | (known != 0)
        names = listing(study.name for study in self.studies)
        if not linked.any():
            logger.info("The studies %s are independent.", names)
            return known
        estimate, _ = quiet_correlation(scores)
        if np.isnan(estimate[self.unknown]).any():
            return None
        # Weak opposite effects hide a correlation, so the estimate may lower a known one only so far.
        least = np.sign(known) * np.maximum(np.abs(known) - _STRAY, 0)
        allowed = np.where((estimate - least) * least >= 0, estimate, least)
        allowed = np.where(linked & ~np.isnan(estimate), allowed, known)
        logger.info("Allowing for a noise correlation of up to %.2f between %s.", np.abs(allowed).max(), names)
        return allowed

    def refuse_self_comparison(self, method: str) -> None:
        """Refuse two studies that tell their common samples apart in the same way, or in just the opposite one."""
        if self.shares_samples.any():
            effects = np.zeros((len(self._fitted), self.sharing.sample.max() + 1))
            members = np.zeros(effects.shape)
            centred = [
                (own.design.effect - own.design.effect.mean()) / (own.design.effect.std() or 1)
                for own in self.sharing.designs
            ]
            effects[self.sharing.study, self.sharing.sample] = np.concatenate(centred)
            members[self.sharing.study, self.sharing.sample] = 1
            n_common, sums = np.maximum(members @ members.T, 1), effects @ members.T
            squares, products = (
                effects**2 @ members.T - sums**2 / n_common,
                effects @ effects.T - sums * sums.T / n_common,
            )
            same = (squares > 1e-9) & (squares.T > 1e-9) & (products**2 > (1 - 1e-9) * squares * squares.T)
            # Log ratios without dye swaps have no contrast but the arrays themselves.
            ratios = np.array([self.studies[number].kind == "ratio" for number in self._fitted])
            same = self._of_fitted(same | (ratios & ratios[:, None])) & self.shares_samples
            for first, second in np.argwhere(same & (np.abs(self.design_correlation) > 0.05))[:1]:
                a, b = self.studies[first], self.studies[second]
                raise ValueError(
                    f"`{method}` cannot compare {a.label} with {b.label}: they are the same contrast of overlapping "
                    "samples, and a study would replicate itself. Name others with `studies=`, or remove one with "
                    f"`pp.drop_studies(adata, {a.stored_name!r})`."
                )
        seen: dict[str, Study] = {}
        for study in self.studies:
            if (twin := seen.setdefault(study.fingerprint, study)) is not study:
                logger.warning(
                    "The studies %r and %r have identical results, so they cannot confirm each other.",
                    twin.name,
                    study.name,
                )

    @cached_property
    def _by_fit(self) -> dict[Fit, list[int]]:
        by_fit: dict[Fit, list[int]] = {}
        for number, study in enumerate(self.studies):
            if study.fit is not None:
                by_fit.setdefault(study.fit, []).append(number)
        return by_fit

    @cached_property
    def _members(self) -> list[np.ndarray]:
        """Studies × the samples, and studies × the individuals, that carry them. Fit by fit, which suits screens."""
        tables = [fit.samples for fit in self._by_fit]
        sample = _same_samples(tables)
        individual = link_units(sample, _codes(tables, "individual"), _codes(tables, "source"))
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
        tested = np.array([self.studies[number].table["se"].notna() for number in numbers])
        # By a hash of the name, so that the order of the genes does not matter.
        hashes = np.array([crc32(name.encode()) for name in self._adata.var_names])
        probe = np.sort(np.lexsort([hashes, -tested.sum(axis=0)])[:_PROBE_GENES])
        individual, n_individuals = self.sharing.individual, self.sharing.individual.max() + 1
        moves = np.zeros((len(numbers), len(probe), n_individuals), np.float32)
        for own, number, has in zip(moves, numbers, tested[:, probe], strict=True):
            if has.any():
                study, genes = self.studies[number], probe[has]
                members = sparse.eye_array(n_individuals, format="csr")[
                    individual[self.sharing.study == self._fitted.index(number)]
                ]
                shifts = influence(load_model(study, genes), slice(None)) @ members
                own[has] = shifts / study.table["se"].to_numpy()[genes, None]
        squares, flat = np.vecdot(moves, moves) @ tested[:, probe].T, moves.reshape(len(numbers), -1)
        correlation = np.zeros((len(self.studies),) * 2)
        correlation[np.ix_(numbers, numbers)] = divide_or_zero(flat @ flat.T, np.sqrt(squares * squares.T))
        return correlation.clip(-0.999, 0.999)


def _codes(tables: Sequence[pd.DataFrame], column: str, unknown: object = "") -> np.ndarray:
    labels = np.concatenate([table[column].to_numpy() for table in tables])
    return np.where(labels == unknown, -1, pd.factorize(labels)[0])


def _same_samples(tables: Sequence[pd.DataFrame]) -> np.ndarray:
    """Give equal codes to samples of the same name or the same values."""
    return link_units(_codes(tables, "sample"), _codes(tables, "checksum", 0))
