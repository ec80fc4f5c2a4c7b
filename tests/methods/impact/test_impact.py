import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import fit, make_study, make_table, refused

import equichange as ec


def impact(adata, **options):
    return ec.get.impact(ec.tl.impact(adata, copy=True, **options))


def coexpressed_studies(effects, n, rng):
    """A study per row of effects, whose noise has three factors that make half of its variance."""
    n_studies, n_genes = effects.shape
    obs = pd.DataFrame(
        {"study": np.repeat(range(n_studies), 2 * n), "group": (["case"] * n + ["control"] * n) * n_studies}
    )
    noise = rng.normal(size=(len(obs), n_genes)) + rng.normal(size=(len(obs), 3)) @ rng.normal(0, 0.58, (3, n_genes))
    values = 8 + 0.25 * noise + effects[obs["study"]] * (obs["group"] == "case").to_numpy()[:, None]
    return fit(ad.AnnData(values, obs.rename(index=str)), study="study", method="limma")


def test_it_is_the_mean_square_less_the_noise():
    rng = np.random.default_rng(0)
    table = make_table(rng.normal(0, 0.5, 3000), se=0.3, rng=rng)
    found = impact(ec.pp.combine({"a": table})).iloc[0]
    assert found["impact"] == pytest.approx(np.sqrt(np.mean(table["log_fc"] ** 2) - 0.3**2), rel=1e-4)
    assert found["ci_low"] < 0.5 < found["ci_high"]


def test_intervals_cover_and_the_test_holds_its_level_under_coexpression():
    rng = np.random.default_rng(0)
    effects = np.outer(np.repeat([0, 1], 60), rng.normal(0, 0.4, 300))
    table = impact(coexpressed_studies(effects, 5, rng)).astype({"study": int}).sort_values("study")
    truth = np.sqrt(np.mean(effects**2, axis=1))
    # Three standard errors from 95% and 5%.
    assert np.mean((table["ci_low"] <= truth) & (truth <= table["ci_high"])) > 0.89
    assert np.mean(table["pval"][:60] < 0.05) < 0.135
    assert np.mean(table["pval"][60:] < 0.05) > 0.7


def test_it_does_not_grow_with_the_samples_as_the_count_of_genes_does():
    rng = np.random.default_rng(0)
    effects = np.tile(rng.normal(0, 0.3, 400), (12, 1))
    few, many = (impact(coexpressed_studies(effects, n, rng)) for n in (4, 24))
    assert many["n_changed"].median() > 3 * few["n_changed"].median()
    np.testing.assert_allclose([few["impact"].median(), many["impact"].median()], effects.std(), rtol=0.2)


def test_cell_types_are_ranked_and_drawn():
    parts = {
        name: make_study(effect=np.repeat([size, 0], [40, 160]), seed=size) for name, size in (("B", 0), ("$T$", 3))
    }
    adata = fit(ad.concat(parts, label="type", index_unique="-"), groupby="type")
    ec.tl.impact(adata)
    table = ec.get.impact(adata)
    assert table["group"].tolist() == ["$T$", "B"]
    assert table["padj"][0] < 0.05
    assert table["ci_high"][1] < table["ci_low"][0]
    ax = ec.pl.impact(adata, show=False)
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"\$T\$", "B"]
    assert ax.collections[1].get_offsets()[0, 0] == table["impact"][0]


def test_tables_need_plain_fold_changes_with_errors():
    table = make_table(np.linspace(-1, 1, 100))
    table.attrs["shrunken"] = True
    with refused(adata := ec.pp.combine({"a": table}, complete=True), "`tl.impact` relies on the sizes"):
        ec.tl.impact(adata)
