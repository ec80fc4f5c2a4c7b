"""The noise correlation that methods work with, and the one meaning of `independent`.

`None` takes what the samples show, and for tables what their quiet genes show. `True` takes the noise to be
uncorrelated. `False` allows for any correlation, and a method that cannot do so makes no call.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from .._checks.messages import listing, logger
from .._numerics.effects import Correlations, Effects, shared_individual_correlation, shared_sample_correlation
from .._numerics.fdr import quiet_correlation, signed_scores
from .._numerics.model.linear import Basis
from .._numerics.resample.engine import Model
from .._store.records import Study
from .links import ALMOST_ONE, Links, NoLinks
from .repeats import repeated_studies

# How far the noise correlation of real samples strays from that of their design.
_STRAY = 0.2
# A correlation of quiet genes is evident at so many standard errors.
_EVIDENT_Z = 3


class Dependence:
    """How the noise of some studies is taken to be linked. Matrices are studies × studies, in their order."""

    def __init__(self, studies: Sequence[Study], independent: bool | None = None) -> None:
        self.studies = studies
        self.facts = Links(studies)
        self.links = NoLinks(studies) if independent else self.facts
        """What to allow for."""
        self.is_ruled_out = bool(independent)
        self.is_unbounded = independent is not None and not independent
        """Whether more may be shared than anything shows."""

    @cached_property
    def repeats(self) -> dict[int, int]:
        """The position of each table that repeats another study, with that of the original."""
        return repeated_studies(self.studies)

    @cached_property
    def scores(self) -> np.ndarray:
        """The studies' z scores, as genes × studies."""
        columns = ([study.table[name] for study in self.studies] for name in ("log_fc", "pval"))
        return signed_scores(*map(np.column_stack, columns))

    @cached_property
    def estimated(self) -> np.ndarray:
        """The best estimate of the correlation. For a table, weak effects that the studies share count as noise."""
        return self._with_tables(lambda estimate, se: np.nan_to_num(estimate))

    @cached_property
    def evident(self) -> np.ndarray:
        """The same, but 0 for tables whose quiet genes correlate no more than by chance."""
        return self._with_tables(lambda estimate, se: np.where(np.abs(estimate) > _EVIDENT_Z * se, estimate, 0))

    @cached_property
    def for_pooling(self) -> np.ndarray:
        """The correlation that the error of a mean over the studies allows for."""
        if self.is_unbounded:
            return np.maximum(np.eye(len(self.studies)), ALMOST_ONE)
        # Weak opposite effects pass for a negative correlation, which must not narrow an error.
        return np.where(self.links.unknown, np.maximum(self.evident, 0), self.evident)

    @cached_property
    def for_fdr(self) -> np.ndarray | None:
        """The correlation that the FDR procedure takes, with 0 on the diagonal; `None` for the one that bears any.

        On real data it strays from what the designs give, so it comes from the quiet genes.
        """
        if self.is_unbounded:
            return None
        known = self.links.correlation - np.eye(len(self.studies))
        linked = self.links.unknown | self.links.shares_individuals | (known != 0)
        if not linked.any():
            logger.info("The studies %s are independent.", self._names)
            return known
        if self.links.screens.both.all():
            # Cells are many, so their design tells what is shared better than the quiet genes could.
            return known
        estimate, _ = self._quiet
        if np.isnan(estimate[self.links.unknown]).any():
            return None
        # Weak opposite effects hide a correlation, so the estimate may lower a known one only so far.
        least = np.sign(known) * np.maximum(np.abs(known) - _STRAY, 0)
        allowed = np.where((estimate - least) * least >= 0, estimate, least)
        allowed = np.where(linked & ~np.isnan(estimate), allowed, known)
        logger.info("Allowing for a noise correlation of up to %.2f between %s.", np.abs(allowed).max(), self._names)
        return allowed

    @property
    def for_fdr_of_sets(self) -> np.ndarray | None:
        """The same for gene sets, whose noise shared individuals can link far more than that of single genes."""
        return None if self.links.shares_individuals.any() else self.for_fdr

    def of_each_gene(
        self, models: Callable[[], list[Model]], rows: list[np.ndarray], effects: list[Effects]
    ) -> np.ndarray | float:
        """Estimate the correlation of two studies for the genes in some `rows` of their `models`."""
        links = self.links
        if links.unknown.any():
            return float(self.estimated[0, 1])
        correlation = links.design_correlation[0, 1]
        if links.screens.both.all():
            return float(correlation)
        if links.shares_samples.any():
            identities = links.identities
            of_first, of_second = identities.per_study(identities.sample)
            _, *shared = np.intersect1d(of_first, of_second, return_indices=True)
            first, second = (
                Basis(alone.design.regression, alone.units["weight"]).standardised_coefficients()[0, samples]
                for alone, samples in zip(identities.designs, shared, strict=True)
            )
            # Each gene has its own weights, and the other samples of a fit add their part.
            correlation = shared_sample_correlation(models(), rows, shared) + correlation - first @ second
        elif links.shares_individuals.any():
            units = links.identities.per_study(links.identities.unit)
            correlation = shared_individual_correlation(models(), rows, effects, units) + correlation
        return np.clip(correlation, -ALMOST_ONE, ALMOST_ONE)

    def safe_range(self, correlation: np.ndarray | float) -> Correlations:
        """Turn that estimate into the correlations that are safe for a difference and for a sum."""
        if self.is_unbounded:
            return -ALMOST_ONE, ALMOST_ONE
        if self.links.unknown.any():
            # What a table shares shows only beside weak true effects, so it may as well be 0.
            return np.minimum(correlation, 0), np.maximum(correlation, 0)
        return correlation, correlation

    def allows_test(self, function: str, *, by_pairs: bool = False) -> bool:
        """Whether a test that must know the dependence is valid. If not, say why there will be no call.

        A method that goes `by_pairs` sees to `repeats` itself.
        """
        if self.is_unbounded:
            logger.warning(
                "With `independent=False`, %s cannot be tested: `%s` has no test that holds whatever the studies "
                "share, so it makes no call. Leave out `independent` to allow for what the data show.",
                self._names,
                function,
            )
        return not self.is_unbounded and (by_pairs or not self.repeats)

    def warn_of_contradiction(self) -> None:
        """Name two studies that were said to be independent, if their samples say otherwise."""
        if self.is_ruled_out and self.facts.shares_individuals.any():
            first, second = np.argwhere(self.facts.shares_individuals)[0]
            logger.warning(
                "`independent=True` is contradicted by the samples: %s and %s share %s. Their common noise can now "
                "pass for agreement. Leave out `independent`, unless only the names are the same.",
                self.studies[first].label,
                self.studies[second].label,
                "samples" if self.facts.shares_samples[first, second] else "individuals",
            )

    def refuse_self_comparison(self, function: str) -> None:
        """Refuse a study that would replicate itself."""
        for first, second in np.argwhere(self.facts.same_contrasts())[:1]:
            a, b = self.studies[first], self.studies[second]
            raise ValueError(
                f"`{function}` cannot compare {a.label} with {b.label}: they are the same contrast of overlapping "
                "samples, and a study would replicate itself. Name others with `studies=`, or remove one with "
                f"`pp.drop_studies(adata, {a.stored_name!r})`."
            )

    @property
    def _names(self) -> str:
        return listing(study.name for study in self.studies)

    @cached_property
    def _quiet(self) -> tuple[np.ndarray, np.ndarray]:
        return quiet_correlation(self.scores)

    def _with_tables(self, from_quiet_genes: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        known, unknown = self.links.correlation, self.links.unknown
        return np.where(unknown, from_quiet_genes(*self._quiet), known) if unknown.any() else known
