"""The simulation of Neums et al. (2022)."""

import numpy as np
import pandas as pd
import scipy
from anndata import AnnData

from .._checks.arguments import check_anndata, check_count
from .._checks.labels import as_label, obs_labels
from .._checks.messages import listing
from .._scale.values import read_measured
from .._scale.verdict import ScaleRequest
from .._store.dataset import Dataset, Samples

_MEAN_SHAPE, _MEAN_SCALE = 8.24, 0.66
_EQUIVALENT_SHARE, _LARGEST_FACTOR = 0.3, 2.5
_MAX_VALUES = 10**9


def simulate_eci(
    n_samples: int = 20,
    n_genes: int = 1000,
    *,
    reference: AnnData | None = None,
    condition: str = "group",
    case: object = "case",
    control: object = "control",
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate two studies in which 30% of the genes change equivalently, after Neums et al. (2022).

    Those genes are chosen among the ones that the first study detects (twofold, p < 0.05), as far as there are enough,
    and change from 1 to 2.5 times as much in the second. Half of the others change in the first study only, and half
    in the second. Values are normal, truncated at 0.

    Parameters
    ----------
    n_samples
        The number of samples per group.
    n_genes
        The number of genes.
    reference
        A study of log values. Each gene takes its change and both groups' standard deviations from one of the
        reference's genes that change more than twofold. By default they are drawn from distributions that resemble
        a tumour study.
    condition, case, control
        The column of the reference's `obs`, and its labels.
    rng
        A seed or a Generator.

    Returns
    -------
    Samples × genes of log2 values.

    `.obs`
        `study` (`a` or `b`) and `group` (`case` or `control`).
    `.var`
        The truth: `log_fc_a` and `log_fc_b`, before truncation, and `call` (`equivalent` or `none`).

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_eci(n_samples=10)
    >>> adata.shape, int((adata.var["call"] == "equivalent").sum())
    ((40, 1000), 300)
    """
    check_count("n_samples", n_samples, 2)
    check_count("n_genes", n_genes, 1, _MAX_VALUES // (4 * n_samples))
    generator = np.random.default_rng(rng)
    if reference is None:
        change = generator.choice([-1, 1], n_genes) * (1 + generator.exponential(0.45, n_genes))
        sd_control, sd_case = np.abs(change) ** 0.5 * generator.lognormal(-0.2, 0.35, (2, n_genes))
    else:
        pool = _changed_genes(reference, condition, case, control)
        change, sd_control, sd_case = generator.choice(pool, n_genes, axis=1)

    level = generator.gamma(_MEAN_SHAPE, _MEAN_SCALE, n_genes)

    def draw(log_fc: np.ndarray, is_case: bool) -> np.ndarray:
        # A decrease raises the controls, so that no mean falls below 0. Truncation would fake a change in an
        # unchanged gene whose groups differ in spread, so it has the controls' spread in both.
        mean = level + np.maximum(log_fc if is_case else -log_fc, 0)
        sd = np.where(is_case & (log_fc != 0), sd_case, sd_control)
        return scipy.stats.truncnorm.rvs(
            -mean / sd, np.inf, mean, sd, size=(n_samples, n_genes), random_state=generator
        )

    second_only = generator.permutation(n_genes) / n_genes >= (1 + _EQUIVALENT_SHARE) / 2
    log_fc_a = change * ~second_only
    cases, controls = draw(log_fc_a, True), draw(log_fc_a, False)
    detected = (np.abs(cases.mean(axis=0) - controls.mean(axis=0)) > 1) & (
        scipy.stats.ttest_ind(cases, controls).pvalue < 0.05
    )
    preference = np.lexsort([generator.random(n_genes), ~detected, second_only])
    equivalent = np.argsort(preference) < _EQUIVALENT_SHARE * n_genes
    log_fc_b = change * np.where(equivalent, generator.uniform(1, _LARGEST_FACTOR, n_genes), second_only)
    values = np.vstack([cases, controls, draw(log_fc_b, True), draw(log_fc_b, False)])
    obs = {
        "study": np.repeat(["a", "b"], 2 * n_samples),
        "group": np.tile(np.repeat(["case", "control"], n_samples), 2),
    }
    calls = pd.Categorical(np.where(equivalent, "equivalent", "none"), ["equivalent", "inverse", "none"])
    return AnnData(
        values,
        obs=pd.DataFrame(obs, index=[f"sample{i}" for i in range(len(values))], dtype="category"),
        var=pd.DataFrame(
            {"log_fc_a": log_fc_a, "log_fc_b": log_fc_b, "call": calls}, [f"gene{i}" for i in range(n_genes)]
        ),
    )


def _changed_genes(reference: AnnData, condition: str, case: object, control: object) -> np.ndarray:
    """Return the change, the controls' sd and the cases' sd of the genes that change more than twofold."""
    check_anndata(reference)
    labels = obs_labels(reference.obs, condition, "condition")
    groups = []
    for label in (control, case):
        if len(samples := np.flatnonzero(labels == as_label(label))) < 2:
            raise ValueError(
                f"The reference needs at least 2 samples labelled {label!r}. Its labels are: "
                f"{listing(labels.categories)}; name two with `case` and `control`."
            )
        groups.append(samples)
    measured = read_measured(Samples(Dataset(reference), np.concatenate(groups), label="the reference"), ScaleRequest())
    if measured.scale == "counts":
        raise ValueError("The reference must hold log values. Normalise it and take logs (`sc.pp.log1p`) first.")
    groups = np.split(measured.values, [len(groups[0])], axis=1)
    pool = np.array([groups[1].mean(axis=1) - groups[0].mean(axis=1), *(group.std(axis=1, ddof=1) for group in groups)])
    usable = (np.abs(pool[0]) > 1) & (pool[1:] > 0).all(axis=0)
    if not usable.any():
        raise ValueError("No gene of the reference changes more than twofold. Use another study, or `reference=None`.")
    return pool[:, usable]
