"""Two studies side by side, on the genes that both tested."""

from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from .._dependence.links import Dependence
from .._fit.stored import load_model, study_effects, tested_genes
from .._numerics.effects import Correlations, shared_individual_correlation, shared_sample_correlation
from .._numerics.fdr import adjust_conjunction, quiet_correlation, signed_scores
from .._numerics.model.linear import Basis
from .._numerics.resample.engine import Model
from .._store.gene_tables import gene_table, with_both_studies
from .selection import Comparison

EFFECT_COLUMNS = ("log_fc", "se", "pval")


class Pair:
    """The estimates of two studies. Their samples are read when first needed.

    `models`, `rows` and `dependence.sharing` cover the studies in `fitted`, which are those that have samples.
    """

    def __init__(self, adata: AnnData, comparison: Comparison, independent: bool | None = None) -> None:
        self._adata, self._comparison, self._independent = adata, comparison, independent
        self.genes = np.flatnonzero(comparison.tested(EFFECT_COLUMNS).all(axis=1))
        self.a, self.b = (study_effects(study, self.genes) for study in comparison.studies)
        # In the order of the names, so that swapping the studies draws the same resamples.
        self.studies = sorted(comparison.studies, key=lambda study: study.name)
        self.effects = [self.a, self.b] if self.studies[0] is comparison.studies[0] else [self.b, self.a]
        self.fitted = [study for study in self.studies if study.fit is not None]
        self.rows = [np.searchsorted(tested_genes(study), self.genes) for study in self.fitted]
        self.dependence = Dependence(adata, self.studies)

    @cached_property
    def models(self) -> list[Model]:
        return [load_model(study) for study in self.fitted]

    @cached_property
    def correlation(self) -> np.ndarray | float:
        """The correlation of the two estimates of each gene; 0 where the records show no link."""
        if len(self.fitted) < 2:
            return 0.0
        sharing, of_fits = self.dependence.sharing, self.dependence.design_correlation[0, 1]
        correlation: np.ndarray | float = of_fits
        if self.dependence.shares_samples.any():
            of_first, of_second = self._per_study(sharing.sample)
            _, *shared = np.intersect1d(of_first, of_second, return_indices=True)
            first, second = (
                Basis(own.design.regression, own.units["weight"].to_numpy()).standardised_coefficients()[0, samples]
                for own, samples in zip(sharing.designs, shared, strict=True)
            )
            # Each gene has its own weights, and the other samples of a fit add their part.
            correlation = shared_sample_correlation(self.models, self.rows, shared) + of_fits - first @ second
        elif self.dependence.shares_individuals.any():
            units = self._per_study(sharing.unit)
            correlation = shared_individual_correlation(self.models, self.rows, self.effects, units) + of_fits
        # A perfect correlation would leave a difference without any error.
        return np.clip(correlation, -0.999, 0.999)

    @cached_property
    def correlation_range(self) -> Correlations:
        """The correlations that are safe for a difference and for a sum.

        What a table shares shows only in the quiet genes, beside weak true effects, so it may as well be 0.
        """
        if len(self.fitted) == 2 or self._independent:
            return self.correlation, self.correlation
        estimate = np.nan_to_num(quiet_correlation(self._scores.T)[0][0, 1])
        return min(estimate, 0), max(estimate, 0)

    @cached_property
    def allowed_correlation(self) -> float | None:
        """The noise correlation that the FDR procedure takes; `None` for the one that holds under any dependence."""
        allowed = self.dependence.allowed_for(self._scores.T, self._independent)
        return None if allowed is None else float(allowed[0, 1])

    def adjust(self, pvalues: np.ndarray, filtering: np.ndarray) -> np.ndarray:
        """Adjust the p-values of a claim that needs a change in both studies."""
        return adjust_conjunction(pvalues, filtering, self._scores, self.allowed_correlation)

    def table(self, columns: dict[str, np.ndarray], calls: dict[str, np.ndarray]) -> pd.DataFrame:
        """Make a table with a row for every gene from columns that cover the tested ones."""
        table = gene_table(self._adata, self.genes, columns, calls)
        return with_both_studies(table, self._comparison.column("log_fc"), self._comparison.tested(EFFECT_COLUMNS))

    @cached_property
    def _scores(self) -> np.ndarray:
        return np.array([signed_scores(study.log_fc, study.pval) for study in self.effects])

    def _per_study(self, labels: np.ndarray) -> list[np.ndarray]:
        return [labels[self.dependence.sharing.study == own] for own in range(len(self.fitted))]
