"""The hidden factors that a call asks for."""

import numpy as np

from .._checks.errors import UnfitStudyError
from .._numerics.model.experiment import Experiment
from .._numerics.model.factors import MIN_GENES, count_factors, estimate_factors, standardised_residuals
from .design import FitDesign


def hidden_factors(
    design: FitDesign, experiment: Experiment, values: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Return samples × factors, from log2 values."""
    residuals = standardised_residuals(values, experiment, weights)
    wanted, label, most = design.options.hidden, design.plan.label, residuals.df // 2
    if len(residuals.values) < MIN_GENES:
        raise UnfitStudyError(
            "Hidden factors show in many genes at once, and {label} has only {n_genes} that vary; it takes {limit}. "
            "Fit all genes and choose some afterwards, or leave out {@hidden}.",
            label=label,
            n_genes=len(residuals.values),
            limit=MIN_GENES,
        )
    n_factors = min(count_factors(residuals), most) if isinstance(wanted, str) else wanted
    if n_factors > most:
        raise UnfitStudyError(
            "In {label}, {@hidden:{wanted}} asks for more factors than the samples allow. The {n_samples} samples "
            "leave {df} degrees of freedom, of which the noise needs half, so there is room for at most {most}. Ask "
            'for fewer, or pass {@hidden:"auto"}.',
            label=label,
            wanted=wanted,
            n_samples=len(experiment),
            df=residuals.df,
            most=most,
        )
    return estimate_factors(residuals, n_factors) if n_factors else np.zeros((len(experiment), 0))


def factor_columns(factors: np.ndarray) -> dict[str, np.ndarray]:
    """Name the factors, as columns of a fit's samples."""
    return {f"factor_{number}": factor for number, factor in enumerate(factors.T, 1)}


def factor_note(factors: np.ndarray) -> str:
    """Say how many factors a fit has."""
    if not (n_factors := factors.shape[1]):
        return "found no hidden factor"
    return f"allowed for {n_factors} hidden factor{'s' * (n_factors > 1)}"
