"""Simulated dose series with known curves."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit, logit

from .._checks.arguments import check_between, check_count
from .._checks.labels import as_label


def simulate_dose_response(
    n_genes: int = 2000,
    *,
    doses: Sequence[float] = (25, 150, 350, 450, 550, 800, 1000),
    n_replicates: int = 3,
    n_controls: int = 6,
    noise_sd: float = 0.1,
    flat_share: float = 0.0,
    bell_share: float = 0.0,
    plate_sd: float = 0.0,
    ec50_factors: Mapping[str, float] | None = None,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate log2 expression along log-logistic curves, in the design of Kappenberg and Rahnenführer (2023).

    The curves resemble those of their valproic acid study, in which every gene responds: most EC50s lie in the
    upper part of the tested doses, and about a quarter beyond them, where curves are shallower.

    Parameters
    ----------
    n_genes
        The number of genes.
    doses
        The positive doses. The EC50s scale with the highest.
    n_replicates
        The number of samples per dose.
    n_controls
        The number of samples at dose 0.
    noise_sd
        The standard deviation of the normal noise.
    flat_share
        The share of genes that do not respond.
    bell_share
        The share of the responding genes that peak at a middle dose and then return.
    plate_sd
        Puts each replicate on a plate of its own, with a share of the controls. A plate shifts each gene by a normal
        amount with this standard deviation.
    ec50_factors
        Makes a study per key, with the same curves and their EC50s multiplied by the value.
    rng
        A seed or a Generator.

    Returns
    -------
    Samples × genes, with:

    `.obs`
        `dose`; with `ec50_factors`, also `study` and `ec50_factor`; with `plate_sd`, also `plate`.
    `.var`
        `responds`, and the curve as `true_b`, `true_c`, `true_d` and `true_log_ec50`, before any factor.
        A flat or bell-shaped gene has no `true_b` and no `true_log_ec50`. `true_bmd` is the dose at which the curve
        first leaves the control by `noise_sd`.

    Examples
    --------
    >>> import equichange as ec
    >>> ec.datasets.simulate_dose_response(n_genes=100).shape
    (27, 100)
    """
    check_count("n_genes", n_genes, 1)
    check_count("n_replicates", n_replicates, 1)
    check_count("n_controls", n_controls, 0)
    check_between("noise_sd", noise_sd, 0, np.inf, include_low=True)
    check_between("plate_sd", plate_sd, 0, np.inf, include_low=True)
    for name, share in ("flat_share", flat_share), ("bell_share", bell_share):
        if share != 1:
            check_between(name, share, 0, 1, include_low=True)
    factors = {"": 1.0} if ec50_factors is None else {as_label(name): f for name, f in ec50_factors.items()}
    for name, numbers in ("doses", list(doses)), ("ec50_factors", list(factors.values())):
        for number in numbers or [np.nan]:
            check_between(name, number, 0, np.inf)
    rng = np.random.default_rng(rng)

    log_top = np.log(max(doses))
    beyond = np.where(rng.random(n_genes) < 0.25, rng.exponential(1.8, n_genes), np.nan)
    log_ec50 = log_top + np.where(np.isnan(beyond), rng.normal(-0.8, 0.5, n_genes), beyond)
    slope = np.where(np.isnan(beyond), 3.5, 2.5 / (1 + beyond / 3)) * rng.lognormal(0, 0.45, n_genes)
    # The change at the highest dose is drawn, since that is what selects a gene; the full effect follows.
    change = rng.choice([-1, 1], n_genes) * (np.log2(1.5) + rng.lognormal(-0.6, 0.8, n_genes))
    responds = rng.permutation(n_genes) >= round(flat_share * n_genes)
    effect = responds * change / expit(slope * (log_top - log_ec50))
    baseline = rng.normal(7.5, 1.7, n_genes)

    series = np.repeat([0.0, *doses], [n_controls] + [n_replicates] * len(doses))
    obs = pd.DataFrame({"dose": np.tile(series, len(factors))})
    factor = np.repeat(np.array(list(factors.values()), float), len(series))
    with np.errstate(divide="ignore"):
        log_dose = np.log(obs["dose"].to_numpy() / factor)[:, None]
    noise = rng.normal(0, noise_sd, (len(obs), n_genes))
    bell = responds & (rng.random(n_genes) < bell_share)
    span = log_top - np.log(min(doses))
    peak, width = log_top - span * rng.uniform(0.3, 0.6, n_genes), span * rng.uniform(0.15, 0.25, n_genes)
    effect, monotone = np.where(bell, change, effect), responds & ~bell
    with np.errstate(divide="ignore", invalid="ignore"):
        shapes = np.where(bell, np.exp(-(((log_dose - peak) / width) ** 2) / 2), expit(slope * (log_dose - log_ec50)))
        needed = noise_sd / np.abs(effect)
        log_bmd = np.where(bell, peak - width * np.sqrt(-2 * np.log(needed)), log_ec50 + logit(needed) / slope)
    values = baseline + effect * shapes + noise
    if plate_sd:
        plate = np.tile(np.r_[:n_controls, : n_replicates * len(doses)] % n_replicates, len(factors))
        obs["plate"] = pd.Categorical([f"plate_{number + 1}" for number in plate])
        values += rng.normal(0, plate_sd, (n_replicates, n_genes))[plate]
    if ec50_factors is not None:
        obs["study"], obs["ec50_factor"] = pd.Categorical(np.repeat(list(factors), len(series)), list(factors)), factor
    var = {
        "responds": responds,
        "true_b": np.where(monotone, -np.sign(effect) * slope, np.nan),
        "true_c": baseline + np.minimum(effect, 0),
        "true_d": baseline + np.maximum(effect, 0),
        "true_log_ec50": np.where(monotone, log_ec50, np.nan),
        "true_bmd": np.exp(log_bmd),
    }
    return AnnData(
        values,
        obs.set_axis([f"sample_{i}" for i in range(len(obs))]),
        pd.DataFrame(var, index=[f"gene_{i}" for i in range(n_genes)]),
    )
