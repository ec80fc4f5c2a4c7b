"""Plan the next studies from a pilot."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_count, resampling_seed
from ..._checks.labels import as_list
from ..._comparison.comparison import Comparison
from ..._comparison.pair import Pair
from ..._fit.stored import study_design
from ..._numerics.model.linear import Basis, Design
from ..._public import public
from ..._runner.run import run_comparison
from ..._store.records import Study, refuse_screens
from . import POWER
from .stats import PlannedSizes, simulate_power

MAX_SIZES, MAX_SAMPLES = 100, 100_000
MIN_GENES = 100


@public
def power(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    n_samples: int | Sequence[int],
    n_pilot: int | Sequence[int] | None = None,
    alpha: float = 0.05,
    independent: bool | None = None,
    n_resamples: int = 100,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    across: Literal["studies", "groups"] = "studies",
    de_key: str = "de",
    key_added: str = "power",
    copy: bool = False,
) -> AnnData | None:
    """Predict the power and the number of calls of :func:`equichange.tl.eci` at other group sizes.

    Noise inflates a pilot's fold changes. So this estimates the joint distribution of the true ones first, and
    simulates new studies of the same design from it.

    Parameters
    ----------
    adata
        With the two pilot studies.
    studies
        Their names. Default: all, if there are two.
    n_samples
        The planned numbers of samples per group, in both studies. For a paired study, that is the number of pairs; with
        repeated samples, that of donors; and for a slope, that of all samples.
    n_pilot
        For imported tables, which do not tell: the samples per group of the unpaired pilot, as one number or one
        per study.
    alpha
        The false discovery rate of the planned test.
    n_resamples
        The number of simulations per size. Each one refits the distribution, so there are fewer than elsewhere.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.power`. It is stored in:

    `.uns[key_added]`
        `table`, with the columns of `get.power`; `sources`, the studies that it read; and `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_eci(n_samples=5, n_genes=300)
    >>> ec.tl.de(adata, "group", case="case", control="control", study="study")
    >>> ec.tl.power(adata, n_samples=[5, 10, 20])
    >>> ec.get.power(adata)["n_calls"].is_monotonic_increasing
    True
    """
    seed = resampling_seed(n_resamples, rng)
    sizes = np.unique(_group_sizes("n_samples", n_samples, MAX_SIZES))
    pilot_sizes: Sequence[int | None] = [None] * 2 if n_pilot is None else (2 * _group_sizes("n_pilot", n_pilot, 2))[:2]

    def predict(comparison: Comparison) -> pd.DataFrame:
        pair = Pair(comparison)
        if len(pair.genes) < MIN_GENES:
            raise ValueError(
                f"`tl.power` learns from at least {MIN_GENES} genes, but {comparison.studies[0].label} shares only "
                f"{len(pair.genes)} tested genes with the other. Use all genes, or leave that group out."
            )
        plans = {study.name: _plan(study, sizes, n) for study, n in zip(comparison.studies, pilot_sizes, strict=True)}
        calls, right, shared = simulate_power(
            pair.effects,
            [plans[study.name] for study in pair.studies],
            float(np.mean(pair.correlation)),
            allowed_for=pair.allowed_correlation,
            alpha=alpha,
            n_resamples=n_resamples,
            seed=seed,
        ).T
        table = {"n_samples": sizes, "power": right.sum(axis=1) / np.maximum(shared.sum(axis=1), 1)}
        table["n_calls"] = calls.mean(axis=1)
        table["power_low"], table["power_high"] = np.quantile(right / np.maximum(shared, 1), [0.025, 0.975], axis=1)
        # Changes that the pilot cannot tell from 0 may be 0, so the lower limit counts no call of theirs.
        table["n_calls_low"], table["n_calls_high"] = (
            np.quantile(right, 0.025, axis=1),
            np.quantile(calls, 0.975, axis=1),
        )
        return pd.DataFrame(table)

    params = {"n_pilot": None if n_pilot is None else pilot_sizes, "alpha": alpha, "independent": independent}
    params |= {"n_resamples": n_resamples, "seed": seed}
    return run_comparison(
        adata, POWER, predict, params, studies=studies, across=across, de_key=de_key, key_added=key_added, copy=copy
    )


def _group_sizes(name: str, value: int | Sequence[int], most: int) -> list[int]:
    sizes = as_list(value)
    if not 1 <= len(sizes) <= most:
        raise ValueError(f"`{name}` must hold from 1 to {most} group sizes; got {len(sizes)}.")
    for size in sizes:
        check_count(name, size, 2, MAX_SAMPLES)
    return sizes


def _plan(study: Study, sizes: np.ndarray, n_pilot: int | None) -> PlannedSizes:
    """Compare the pilot's design with others of the same kind: balanced for two groups, and else in proportion."""
    refuse_screens([study], "`tl.power`", "Its standard errors fall with the square root of the number of cells.")
    weights = None
    if study.fit is not None:
        alone = study_design(study)
        design, weights = alone.design, alone.units["weight"]
    elif n_pilot is not None:
        design = Design(np.repeat([1.0, 0.0], n_pilot), np.zeros((2 * n_pilot, 0)), np.zeros(2 * n_pilot, int))
    else:
        raise ValueError(f"The table of {study.label} does not tell its size. Pass its samples per group as `n_pilot`.")
    pilot, n_units = Basis(design.regression, weights), len(design.effect)
    n_groups = 2 if study.kind in ("groups", "table") else 1
    if study.kind == "contrast" and (n_cells := len(np.unique(alone.units["cell"]))) <= n_units / 2:
        n_groups = n_cells
    if study.kind in ("slope", "contrast"):
        variance_ratio = n_units / (n_groups * sizes)
    else:
        variance_ratio = n_groups / sizes / pilot.unscaled_se[0, 0] ** 2
    # Pairs grow in number with the samples, and all other terms of the model stay.
    n_pairs = len(design.block_sizes) * design.paired
    df = n_groups * sizes * (1 - n_pairs / n_units) - (n_units - n_pairs - pilot.df[0])
    if df.min() < 1:
        raise ValueError(f"{sizes[0]} samples per group are too few for the model of {study.label}. Raise `n_samples`.")
    return PlannedSizes(variance_ratio, df - pilot.df[0], df)
