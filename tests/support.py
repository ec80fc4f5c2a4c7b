"""Data and checks that several test files use."""

import os
from contextlib import contextmanager
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import equichange as ec

FIXTURES = Path(__file__).parent / "fixtures"
EXTERNAL = Path(os.environ.get("EQUICHANGE_DATA", Path(__file__).parents[2] / "shared"))
CONTRASTS = {
    "ko": "ko_drug - ko_mock",
    "wt": "wt_drug - wt_mock",
    "interaction": "(ko_drug - ko_mock) - (wt_drug - wt_mock)",
    "mean": "(ko_drug + wt_drug)/2 - wt_mock",
}


def external(path):
    """Return a file of public data that is not part of the repository, or skip the test."""
    if not (EXTERNAL / path).exists():
        pytest.skip(f"needs external data: {path}")
    return EXTERNAL / path


def external_study(stem):
    values = pd.read_csv(external(f"{stem}.expr.csv.gz"), index_col=0, dtype={"gene": str}).rename_axis(None)
    samples = pd.read_csv(external(f"{stem}.samples.csv"), index_col=0).rename_axis(None)
    return ad.AnnData(values.to_numpy().T.copy(), obs=samples, var=values[[]])


def make_study(n_case=5, n_control=5, *, n_genes=200, effect=None, seed=0, counts=False):
    """Cases first, then controls. By default the first tenth of the genes go up by 2."""
    rng = np.random.default_rng(seed)
    effect = 2.0 * (np.arange(n_genes) < n_genes // 10) if effect is None else np.asarray(effect)
    is_case = np.repeat([1, 0], [n_case, n_control])
    sd = 1 / np.sqrt(rng.chisquare(4, len(effect)) + 0.2)
    noise = rng.normal(size=(len(is_case), len(effect))) * sd
    values = rng.uniform(4, 10, len(effect)) + np.outer(is_case, effect) + noise * (0.4 if counts else 1)
    obs = pd.DataFrame(
        {
            "group": np.where(is_case, "case", "control"),
            "donor": [f"d{i}" for size in (n_case, n_control) for i in range(size)],
            "age": rng.uniform(20, 70, len(is_case)),
        },
        index=[f"s{i}" for i in range(len(is_case))],
    )
    var = pd.DataFrame(index=[f"g{i}" for i in range(len(effect))])
    return ad.AnnData(rng.poisson(2**values) if counts else values, obs=obs, var=var)


def factorial(method="limma"):
    """The 2 × 2 experiment of which limma's results are frozen, and of which `CONTRASTS` speak."""
    table = pd.read_csv(FIXTURES / f"designs_{'counts' if method == 'voom' else 'logs'}.csv.gz", index_col=0)
    obs = table.iloc[:, :4].assign(group=table["genotype"] + "_" + table["treatment"])
    return ad.AnnData(table.iloc[:, 4:].astype(float), obs=obs)


def fit(adata, **options):
    ec.tl.de(adata, "group", **{"case": "case", "control": "control"} | options)
    return adata


def fitted_studies(n_studies=2, *, seed=0, **options):
    """Independent studies called a, b, …, combined and fitted."""
    studies = {chr(ord("a") + k): make_study(seed=100 * seed + k, **options) for k in range(n_studies)}
    return fit(ec.pp.combine(studies))


def shared_control(n=5, *, seed=0, **options):
    """Treatments a and b with one control, not fitted. Each donor gives a sample to all three."""
    adata = make_study(2 * n, n, seed=seed, **options)
    adata.obs["group"] = np.repeat(["a", "b", "control"], n)
    adata.obs["donor"] = [f"d{i}" for i in range(n)] * 3
    return adata


def by_gene(table):
    return table.set_index([column for column in ("group", "study", "gene") if column in table]).sort_index()


def saved_and_read(adata, folder, kind="h5ad"):
    getattr(adata, f"write_{kind}")(folder / f"saved.{kind}")
    return getattr(ad, f"read_{kind}")(folder / f"saved.{kind}")


@contextmanager
def refused(adata, message, error=ValueError):
    """Expect an error that leaves the AnnData as it was."""
    uns, varm, obs = dict(adata.uns), dict(adata.varm), adata.obs.copy()
    with pytest.raises(error, match=message):
        yield
    assert list(adata.uns) == list(uns)
    assert all(adata.uns[key] is entry for key, entry in uns.items())
    assert list(adata.varm) == list(varm)
    pd.testing.assert_frame_equal(adata.obs, obs)


def make_table(log_fc, se=0.3, *, rng=None, **columns):
    """A DE table with normal statistics. With `rng`, `log_fc` is the truth and noise is added."""
    log_fc = np.asarray(log_fc, float)
    log_fc = log_fc if rng is None else log_fc + rng.normal(size=len(log_fc)) * se
    return pd.DataFrame({"gene": [f"g{i}" for i in range(len(log_fc))], "log_fc": log_fc, "se": se} | columns)


def in_gene_order(table):
    return table.iloc[np.argsort(table["gene"].str[1:].astype(int).to_numpy())].reset_index(drop=True)
