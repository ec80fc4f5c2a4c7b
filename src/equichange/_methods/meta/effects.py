"""What is pooled: fold changes, or changes in standard deviations."""

from collections.abc import Sequence

import numpy as np

from ..._checks.messages import listing, logger
from ..._comparison.comparison import Comparison
from ..._fit.stored import load_model, study_design, tested_genes
from ..._numerics.model.linear import Basis
from ..._store.records import Study, refuse_screens
from .stats import disagreement, hedges_g

# Studies whose typical standard deviations differ by this factor may be on different scales.
_OTHER_SCALE = 3
# If dividing by those makes them disagree this much more, they are on one scale, and some are just noisier.
_WORSE = 1.1
_LEAST_DF = 2


def suitable_effect(compared: Sequence[Comparison]) -> str:
    """Choose one effect for all groups, and say which."""
    studies = [study for comparison in compared for study in comparison.studies]
    if all(map(_has_spread, studies)) and any(map(_differ_in_scale, compared)):
        return "hedges"
    logger.info("`tl.meta` pools log2 fold changes.")
    return "log_fc"


def _has_spread(study: Study) -> bool:
    """Whether it has samples enough for Hedges' g."""
    return study.fit is not None and _basis(study).df.min() >= _LEAST_DF


def _basis(study: Study) -> Basis:
    return Basis(study_design(study).design.regression)


def _differ_in_scale(comparison: Comparison) -> bool:
    # Counts have one scale, however noisy they are.
    if all("library_size" in study.samples for study in comparison.studies):
        return False
    unscaled_se = [_basis(study).unscaled_se.item() for study in comparison.studies]
    log_fc, se = comparison.column("log_fc"), comparison.column("se")
    spread = np.ma.median(np.ma.masked_invalid(se), axis=0).filled(np.nan) / unscaled_se
    if not spread.max() > _OTHER_SCALE * spread.min():
        return False
    if disagreement(log_fc / spread, se / spread) > _WORSE * disagreement(log_fc, se):
        return False
    logger.warning(
        "`tl.meta` pools Hedges' g, the change in standard deviations, because the studies differ in scale: values "
        'spread %.1f times as much in %s as in %s. `effect="log_fc"` pools log2 fold changes.',
        spread.max() / spread.min(),
        comparison.studies[spread.argmax()].label,
        comparison.studies[spread.argmin()].label,
    )
    return True


def standardised_effects(comparison: Comparison) -> tuple[np.ndarray, np.ndarray]:
    """Return Hedges' g and its standard error, as genes × studies."""
    refuse_screens(comparison.studies, "Hedges' g", 'Pass `effect="log_fc"`.')
    if tables := [study.name for study in comparison.studies if study.fit is None]:
        raise ValueError(
            f"Hedges' g needs the samples' standard deviation, but {listing(tables)} came as a table. "
            'Pass `effect="log_fc"`, or leave it out with `studies=`.'
        )
    g, se = np.full((2, len(comparison.genes), len(comparison.studies)), np.nan)
    for number, study in enumerate(comparison.studies):
        model, genes = load_model(study), tested_genes(study)
        weights = np.broadcast_to(study_design(study).units["weight"], model.values.shape)
        g[genes, number], se[genes, number] = hedges_g(model.values, model.design, weights)
        if np.isnan(g[:, number]).all():
            raise ValueError(
                f"Hedges' g needs a standard deviation, but {study.label} has too few replicates for one. "
                'Pass `effect="log_fc"`, or leave it out with `studies=`.'
            )
    return g, se
