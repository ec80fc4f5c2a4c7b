from itertools import pairwise

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats
from support import by_gene, fit, make_study, make_table

import equichange as ec

AWKWARD = r"$\frac{a$"
EFFECT = np.repeat([3.0, -3.0, 0], [20, 20, 160])


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.fixture(scope="module")
def adata():
    """Four cell types of one study, of which the first and third are alike."""
    signs = {"T": 1, "B": -1, AWKWARD: 1, "NK": -1}
    parts = {name: make_study(6, 5, effect=sign * EFFECT, seed=k) for k, (name, sign) in enumerate(signs.items())}
    adata = fit(ad.concat(parts, label="cell_type", index_unique="-"), groupby="cell_type")
    adata.var["symbol"] = adata.var_names.str.upper()
    for tool in (ec.tl.sharing, ec.tl.holdout, ec.tl.meta):
        tool(adata, across="groups")
    return adata


@pytest.mark.parametrize("plot", [ec.pl.sharing, ec.pl.holdout, ec.pl.forest])
def test_plots_draw_on_the_users_axes_and_keep_text_literal(adata, plot):
    _, ax = plt.subplots()
    assert plot(adata, ax=ax, show=False) is ax
    ax.figure.draw_without_rendering()


def test_heatmap_clusters_cell_types_unless_their_order_is_given(adata):
    ax = ec.pl.heatmap(adata, gene_symbols="symbol", show=False)
    columns, rows = texts(ax.get_xticklabels()), texts(ax.get_yticklabels())
    assert abs(columns.index("B") - columns.index("NK")) == 1
    posterior = by_gene(ec.get.sharing(adata)).loc["B", "log_fc"][[row.lower() for row in rows]]
    np.testing.assert_allclose(ax.images[0].get_array()[:, columns.index("B")], posterior)
    assert np.count_nonzero(np.diff(np.sign(posterior))) == 1
    ax = ec.pl.heatmap(adata, ["g0", "g30", "g1"], studies=["B", "T", "NK"], key="de", show=False)
    assert texts([*ax.get_yticklabels(), *ax.get_xticklabels()]) == ["g0", "g30", "g1", "B", "T", "NK"]


def test_dotplot_points_up_and_down(adata):
    ax = ec.pl.dotplot(adata, ["G0", "G30"], gene_symbols="symbol", show=False)
    dots = ax.collections[0]
    for (x, y), path in zip(dots.get_offsets(), dots.get_paths(), strict=True):
        points_up = np.sum(path.vertices[:3, 1] > 0) == 1
        assert points_up == ((x + y) % 2 == 0)


def test_forest_writes_the_numbers_of_the_result(adata):
    ax = ec.pl.forest(adata, ["G0", "G30"], gene_symbols="symbol", show=False)
    written, pooled = texts(ax.texts), by_gene(ec.get.meta(adata)).loc["g30"]
    assert texts(ax.get_yticklabels())[::6] == ["G0", "G30"]
    assert written.count("6/5") == 8
    assert f"p = {pooled['pval']:.2g}," in written[-1]
    np.testing.assert_allclose(ax.patches[1].get_xy()[:3, 0], pooled[["ci_low", "effect", "ci_high"]].astype(float))
    assert sum(int(text[:-1]) for text in written if text.endswith("%")) == pytest.approx(200, abs=4)
    assert "Random effects" not in texts(ec.pl.forest(adata, "g0", studies=["T", "B"], show=False).get_yticklabels())


def test_forest_tells_the_pvalue_of_the_interval_from_that_of_the_list():
    rng = np.random.default_rng(0)
    adata = ec.pp.combine({name: make_table(np.repeat([-12.0, 0], [20, 380]), rng=rng) for name in "abc"})
    ec.tl.meta(adata, independent=True)
    ax = ec.pl.forest(adata, "g0", show=False)
    alone, with_all = texts(ax.texts)[-2:]
    pooled = by_gene(ec.get.meta(adata)).loc["g0"]
    t = pooled["effect"] / (pooled["ci_high"] - pooled["effect"]) * stats.t.isf(0.025, 2)
    assert float(alone.split("alone: p = ")[1]) == pytest.approx(2 * stats.t.cdf(t, 2), rel=0.06)
    assert f"all genes: p = {pooled['pval']:.2g}," in with_all
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts if text.xy[1] == 0]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_one_huge_effect_does_not_bleach_the_heatmap():
    table = make_table(np.r_[10.0, np.ones(9)], np.full(10, 0.1))
    adata = ec.pp.combine({"a": table, "b": table}, complete=True)
    image = ec.pl.heatmap(adata, show=False).images[0]
    assert image.norm.vmax < 5
    assert image.colorbar.extend == "both"


def test_sharing_counts_the_genes_of_each_pattern(adata):
    patterns, pairs = ec.pl.sharing(adata, show=False)
    assert texts(patterns.texts)[0] == str(ec.get.sharing_patterns(adata).eval("n_up == 2 and n_down == 2").sum())
    assert np.sum(pairs.images[0].get_array() > 80) == 8


def test_plots_of_tables_without_any_effect():
    rng = np.random.default_rng(0)
    adata = ec.pp.combine({name: make_table(np.zeros(100), rng=rng) for name in "abc"})
    ec.tl.sharing(adata, alpha=1e-6)
    ec.tl.holdout(adata)
    assert "No gene is called" in texts(ec.pl.sharing(adata, show=False)[0].texts)
    for plot in (ec.pl.holdout, ec.pl.heatmap, ec.pl.dotplot, ec.pl.forest):
        plot(adata, show=False)
    with pytest.raises(ValueError, match=r"no result of 'tl\.meta'"):
        ec.pl.forest(adata, key="meta")
