import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import equichange as ec
from equichange._dependence.policy import Dependence
from equichange._store.studies import read_studies

FULL = {"control": "non-targeting", "guide": "guide", "block": "lane"}


@pytest.mark.parametrize("several", [False, True])
def test_the_stored_noise_correlation_is_that_of_the_estimates(several):
    rng = np.random.default_rng(0)
    lane, target = np.arange(600) % 2, rng.choice(4, 600, p=[0.1, 0.4, 0.3, 0.2])
    lane[target == 3] = 0
    obs = pd.DataFrame({"target": target, "lane": lane, "total_counts": 1e5}).rename(index=str)
    cells = ad.AnnData(sparse.csr_matrix(rng.poisson(3, (600, 3000)).astype(np.int32)), obs=obs)
    if several:
        cells.obsm["guides"] = np.column_stack([target == 1, target == 2, (target == 2) | (rng.random(600) < 0.2)])
        ec.tl.screen(cells, "guides", targets=["a", "b", "c"], block="lane")
    else:
        ec.tl.screen(cells, "target", control=0, block="lane")
    studies, observed = read_studies(cells, "de"), np.corrcoef(cells.varm["de_stat"].T)
    assert np.abs(observed - np.eye(3)).max() > 0.5
    assert_allclose(Dependence(studies).estimated, observed, atol=0.07)
    assert_allclose(Dependence(studies, independent=True).estimated, np.eye(3))


def test_few_shared_controls_do_not_make_inert_perturbations_alike():
    cells = ec.datasets.simulate_screen(n_perturbations=8, n_cells=300, n_controls=80, active=0)
    ec.tl.screen(cells, "target", control="non-targeting", block="lane")
    pairs = ec.get.similarity(cells)
    assert pairs["shared_samples"].all()
    assert pairs["raw_correlation"].median() > 0.5
    assert (pairs["call"] == "none").all()
    ec.tl.eci(cells, ["gene0", "gene1"], n_resamples=0)
    assert (ec.get.eci(cells)["call"] != "none").sum() <= 1
    ec.tl.replicability(cells)
    assert (ec.get.replicability(cells)["padj"] < 0.05).sum() <= 1


def test_two_cell_lines():
    cells = ec.datasets.simulate_screen(n_perturbations=4, n_genes=1000, cell_lines=["a", "b"], active=1)
    ec.tl.screen(cells, "target", **FULL, study="cell_line")
    # The knockdown is the same in both lines, so a reversed module needs enough genes to outweigh it.
    lines = ec.get.similarity(cells).set_index("group")
    assert not lines["shared_samples"].any()
    assert lines["call"][["gene0", "gene1"]].tolist() == ["equivalent", "inverse"]
    assert ec.get.similarity(cells, across="groups")["shared_samples"].all()

    truth = cells.uns["truth"].query("cell_line == 'a' and target == 'gene0' and log_fc > 0")
    ec.tl.enrich(cells, {"up": list(truth["gene"])}, key="de", min_size=5)
    assert ec.get.enrich(cells).query("group == 'gene0'")["call"].tolist() == ["up", "up"]


def test_the_report(tmp_path):
    cells = ec.datasets.simulate_screen(n_perturbations=1, n_genes=60, n_controls=200, active=1)
    ec.tl.screen(cells, "target", **FULL)
    ec.report(cells, tmp_path / "screen.html")
    page = (tmp_path / "screen.html").read_text("utf-8")
    assert "Each perturbation by itself" in page
    assert "saddlepoint" in page
    assert "No figure" not in page


@pytest.mark.parametrize(
    "call",
    [
        ec.tl.rbm,
        ec.tl.sam,
        ec.pl.samples,
        lambda cells: ec.tl.eci(cells, method="bca"),
        lambda cells: ec.tl.meta(cells, effect="hedges"),
        lambda cells: ec.tl.power(cells, n_samples=[4]),
    ],
)
def test_what_needs_samples_says_so(call):
    cells = ec.datasets.simulate_screen(n_perturbations=2, n_genes=100, n_controls=200)
    ec.tl.screen(cells, "target", control="non-targeting")
    with pytest.raises(ValueError, match="comes from the cells of a screen"):
        call(cells)


def test_rare_counts_do_not_pass_for_shared_effects():
    rng = np.random.default_rng(0)
    target = np.append(np.zeros(1000, int), np.arange(1, 61) % 4 + 1)
    counts = rng.poisson(rng.gamma(0.5, rng.lognormal(-2.5, 1, 4000), (1060, 4000))).astype(np.int32)
    cells = ad.AnnData(sparse.csr_matrix(counts), obs=pd.DataFrame({"target": target}).rename(index=str))
    ec.tl.screen(cells, "target", control=0)
    ec.tl.sharing(cells)
    assert (ec.get.sharing(cells)["lfsr"] < 0.05).sum() <= 2


def test_plots_of_many_perturbations_show_those_with_most_calls():
    cells = ec.datasets.simulate_screen(n_perturbations=120, n_genes=130, n_cells=30, n_controls=300, active=0.2)
    ec.tl.screen(cells, "target", control="non-targeting")
    table = ec.get.de(cells)
    calls = (table["padj"] < 0.05).groupby(table["study"].astype(str)).sum()
    for plot in (ec.pl.heatmap, ec.pl.dotplot):
        ax = plot(cells, show=False)
        shown = [label.get_text() for label in ax.get_xticklabels()]
        assert len(shown) == 40
        assert calls[shown].min() >= calls.drop(shown).max()
        assert ax.get_xlabel() == f"The 40 of {len(calls)} with most calls"
    with pytest.raises(ValueError, match="Name fewer with `studies`"):
        ec.pl.forest(cells, show=False)
    plt.close("all")


def test_messages_fit_a_screen(tmp_path):
    cells = ec.datasets.simulate_screen(n_perturbations=3, n_genes=200, n_controls=300, active=1)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    part = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")[cells.obs["target"] != "gene1"]
    with pytest.raises(ValueError, match="or pass `copy=True`"):
        ec.tl.screen(part, "target", control="non-targeting")
    assert len(ec.get.studies(ec.tl.screen(part, "target", control="non-targeting", copy=True))) == 2

    ec.tl.screen(cells, "target", control="non-targeting")
    ec.report(cells, tmp_path / "report.html")
    assert "Imported tables" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    ec.tl.holdout(cells)
    texts = [text.get_text() for text in ec.pl.holdout(cells, show=False).texts]
    plt.close("all")
    assert "no samples to score" in texts
