"""The two-group simulation of Li et al. (2013)."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.arguments import check_between, check_choice, check_count
from .._checks.labels import as_list

_N_FACTORS = 10
_MAX_VALUES = 2**28
# Rare draws would leave the range of log2 measurements.
_LARGEST_NOISE = 30
_MINOR_SHARE, _MINOR_MEAN, _MINOR_SD = 0.2, -3.0, 0.5


def simulate_two_groups(
    n_samples: int | tuple[int, int] = 6,
    *,
    n_genes: int = 500,
    distribution: Literal["normal", "lognormal", "mixed"] = "normal",
    changed: float = 0.1,
    log_fc: float = 1.0,
    correlation: float = 0.2,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate log2 expression in cases and controls, in the settings of Li et al. (2013).

    A value is noise of variance 1, times the gene's standard deviation 0.3 × √(4/χ²₄) and kept within ±30, plus
    `log_fc` in the cases of a changed gene. The parameters of these distributions are this package's choice.

    Parameters
    ----------
    n_samples
        The samples per group, or the numbers of cases and of controls.
    n_genes
        The number of genes.
    distribution
        The noise, before it is scaled: `"normal"` is N(0, 1). `"lognormal"` is its exponential, skewed to the right.
        `"mixed"` is 80% N(0, 1) and 20% N(−3, 0.5²), skewed to the left with short tails. It is not centred.
    changed
        The share of the genes that change.
    log_fc
        Their change.
    correlation
        The share of the normal noise's variance that comes from ten factors, on which each gene loads at random.
        No two genes correlate more strongly than this.
    rng
        A seed or a Generator.

    Returns
    -------
    Samples × genes, with `obs["group"]` (`case` or `control`), and the truth in `var["changed"]` and
    `var["true_log_fc"]`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_two_groups((4, 5), distribution="lognormal")
    >>> adata.shape, int(adata.var["changed"].sum())
    ((9, 500), 50)
    """
    sizes = as_list(n_samples)
    if len(sizes) not in (1, 2):
        raise ValueError(f"`n_samples` must be one number, or those of the cases and the controls; got {n_samples!r}.")
    for size in sizes:
        check_count("n_samples", size, 2)
    n_case, n_control = int(sizes[0]), int(sizes[-1])
    check_count("n_genes", n_genes, 1)
    if (n_case + n_control + _N_FACTORS) * int(n_genes) > _MAX_VALUES:
        raise ValueError("The simulated data would need over 2 GB. Lower `n_samples` or `n_genes`.")
    check_choice("distribution", distribution, ("normal", "lognormal", "mixed"))
    if changed != 1:
        check_between("changed", changed, 0, 1, include_low=True)
    check_between("log_fc", log_fc, -np.inf, np.inf)
    check_between("correlation", correlation, 0, 1, include_low=True)

    generator = np.random.default_rng(rng)
    is_case = np.repeat([True, False], [n_case, n_control])
    loadings = generator.normal(size=(_N_FACTORS, n_genes))
    loadings *= np.sqrt(correlation) / np.linalg.norm(loadings, axis=0)
    noise = generator.normal(size=(len(is_case), _N_FACTORS)) @ loadings
    noise += generator.normal(scale=np.sqrt(1 - correlation), size=noise.shape)
    if distribution == "lognormal":
        noise = np.exp(noise) / np.sqrt(np.e * (np.e - 1))
    elif distribution == "mixed":
        noise = np.where(generator.random(noise.shape) < _MINOR_SHARE, _MINOR_MEAN + _MINOR_SD * noise, noise)
        noise /= np.sqrt((1 - _MINOR_SHARE) * (1 + _MINOR_SHARE * _MINOR_MEAN**2) + _MINOR_SHARE * _MINOR_SD**2)

    sd = 0.3 * np.sqrt(4 / generator.chisquare(4, n_genes))
    effect = np.where(np.arange(n_genes) < round(changed * n_genes), float(log_fc), 0.0)
    obs = pd.DataFrame(
        {"group": pd.Categorical(np.where(is_case, "case", "control"))},
        index=[f"sample_{i}" for i in range(len(is_case))],
    )
    var = pd.DataFrame({"changed": effect != 0, "true_log_fc": effect}, index=[f"gene_{i}" for i in range(n_genes)])
    values = np.clip(noise * sd, -_LARGEST_NOISE, _LARGEST_NOISE) + np.outer(is_case, effect)
    # Positive values that crowd near 0 look like log(1 + x), whose base must be told.
    return AnnData(values, obs=obs, var=var, uns={"log1p": {"base": 2}} if distribution == "lognormal" else {})
