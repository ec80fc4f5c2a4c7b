"""Two studies side by side, on the genes that both tested."""

from functools import cached_property

import numpy as np
import pandas as pd

from .._fit.stored import load_model, study_effects, tested_genes
from .._numerics.effects import Correlations
from .._numerics.fdr import adjust_pair
from .._numerics.resample.engine import Model
from .._store.gene_tables import gene_table, with_both_studies
from .comparison import Comparison

EFFECT_COLUMNS = ("log_fc", "se", "pval")


class Pair:
    """The estimates of two studies. Their samples are read when first needed.

    `a` and `b` are in the user's order, and all else in that of the names. `models` and `rows` cover the studies in
    `fitted`, which are those that have samples.
    """

    def __init__(self, comparison: Comparison) -> None:
        self._comparison, ordered = comparison, comparison.by_name()
        self.genes = np.flatnonzero(comparison.tested(EFFECT_COLUMNS).all(axis=1))
        self.a, self.b = (study_effects(study, self.genes) for study in comparison.studies)
        self.studies, self.dependence = ordered.studies, ordered.dependence
        self.effects = [self.a, self.b] if ordered is comparison else [self.b, self.a]
        self.fitted = [study for study in self.studies if study.fit is not None]
        self.rows = [np.searchsorted(tested_genes(study), self.genes) for study in self.fitted]

    @cached_property
    def models(self) -> list[Model]:
        return [load_model(study) for study in self.fitted]

    @cached_property
    def correlation(self) -> np.ndarray | float:
        """The noise correlation of the two estimates of each gene."""
        return self.dependence.of_each_gene(lambda: self.models, self.rows, self.effects)

    @property
    def correlation_range(self) -> Correlations:
        """The correlations that are safe for a difference and for a sum."""
        return self.dependence.safe_range(self.correlation)

    @property
    def allowed_correlation(self) -> float | None:
        """The noise correlation that the FDR procedure takes; `None` for the one that holds under any dependence."""
        allowed = self.dependence.for_fdr
        return None if allowed is None else float(allowed[0, 1])

    def adjust(self, pvalues: tuple[np.ndarray, np.ndarray], stricter: np.ndarray | None = None) -> np.ndarray:
        """Adjust, within each direction, a claim that needs the `pvalues` of both `a` and `b`, or a `stricter` one."""
        effects = np.column_stack([self.a.log_fc, self.b.log_fc])
        return adjust_pair(effects, np.column_stack(pvalues), self.allowed_correlation, stricter=stricter)

    def table(self, columns: dict[str, np.ndarray], calls: dict[str, np.ndarray]) -> pd.DataFrame:
        """Make a table with a row for every gene from columns that cover the tested ones."""
        table = gene_table(self._comparison.genes, self.genes, columns, calls)
        return with_both_studies(table, self._comparison.column("log_fc"), self._comparison.tested(EFFECT_COLUMNS))
