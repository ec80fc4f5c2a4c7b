from functools import partial
from itertools import combinations

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scanpy as sc
from matplotlib.colors import to_hex
from matplotlib.text import Text
from support import by_gene, fit, fitted_studies, make_study

import equichange as ec

AWKWARD = r"$\frac{a$"


@pytest.fixture(scope="module")
def adata():
    studies = {AWKWARD: make_study(), "_b": make_study(seed=1)}
    for study in studies.values():
        study.var_names = [AWKWARD, *study.var_names[1:]]
    adata = fit(ec.pp.combine(studies), block="donor")
    ec.tl.eci(adata, n_resamples=100)
    ec.tl.tost(adata, margin=2)
    ec.tl.replicability(adata)
    return adata


PLOTS = [
    lambda adata, **options: ec.pl.volcano(adata, AWKWARD, genes=[AWKWARD], **options),
    lambda adata, **options: ec.pl.eci(adata, genes=[AWKWARD], **options),
    lambda adata, **options: ec.pl.eci_intervals(adata, [AWKWARD, "g5"], **options),
    lambda adata, **options: ec.pl.gene(adata, AWKWARD, **options),
    lambda adata, **options: ec.pl.tost(adata, genes=[AWKWARD], **options),
    lambda adata, **options: ec.pl.forest(adata, AWKWARD, **options),
    lambda adata, **options: ec.pl.heatmap(adata, [AWKWARD, "g5"], **options),
    lambda adata, **options: ec.pl.dotplot(adata, [AWKWARD, "g5"], **options),
    lambda adata, **options: ec.pl.similarity(adata, **options),
]


@pytest.mark.parametrize("plot", PLOTS)
def test_plots_follow_scanpy_and_keep_text_literal(adata, plot, monkeypatch):
    _, ax = plt.subplots()
    assert plot(adata, ax=ax, show=False) is ax
    ax.figure.canvas.draw()
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(1))
    sc.settings.autoshow = False
    try:
        assert isinstance(plot(adata[:, :20]), plt.Axes)
    finally:
        sc.settings.autoshow = True
    assert plot(adata) is None
    assert shown == [1]


def test_eci_draws_the_calls_and_labels_apart(adata):
    table, ax = ec.get.eci(adata), ec.pl.eci(adata, n_genes=12, show=False)
    called = table[table["call"] == "equivalent"]
    np.testing.assert_allclose(ax.collections[1].get_offsets(), called[["log_fc_a", "log_fc_b"]])
    assert "_b" in ax.get_ylabel()
    ax.figure.canvas.draw()
    assert len(ax.texts) == 12
    assert not any(one.overlaps(other) for one, other in combinations(map(Text.get_window_extent, ax.texts), 2))


def test_intervals_are_those_of_the_table(adata):
    ax = ec.pl.eci_intervals(adata, ["g5"], statistic="ratio", show=False)
    expected = by_gene(ec.get.eci(adata)).loc["g5", ["ratio_low", "ratio_high"]]
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 0], expected.astype(float))


def test_gene_uses_the_users_colours(adata):
    adata = adata.copy()
    adata.uns["group_colors"] = ["#111111", "#222222"]
    control, case, *_ = ec.pl.gene(adata, "g5", show=False).collections
    assert [to_hex(side.get_facecolor()[0]) for side in (case, control)] == ["#111111", "#222222"]
    np.testing.assert_allclose(case.get_offsets()[:, 1], adata.X[:5, 5])


def test_panels_and_bad_arguments(adata):
    assert len(ec.pl.volcano(adata, show=False)) == 2
    with pytest.raises(ValueError, match=r"2 panels.*Choose one"):
        ec.pl.volcano(adata, ax=plt.subplots()[1])
    with pytest.raises(ValueError, match=r"no gene 'G5'\. Did you mean 'g5'"):
        ec.pl.gene(adata, "G5")
    with pytest.raises(ValueError, match="no groups"):
        ec.pl.eci(adata, group="T")


def test_heatmap_and_forest_show_the_estimates(adata):
    de, top = by_gene(ec.get.de(adata)), ec.get.replicability(adata)["gene"][:5]
    expected = np.column_stack([de.loc[study].loc[top, "log_fc"] for study in (AWKWARD, "_b")])
    np.testing.assert_allclose(ec.pl.heatmap(adata, n_genes=5, show=False).images[0].get_array(), expected)
    ax = ec.pl.forest(adata, top[0], show=False)
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], expected[0])
    assert ax.get_yticklabels()[-1].get_text().startswith("Random effects")


def test_groups_get_a_panel_each_and_a_column_of_the_dotplot():
    parts = {name: fitted_studies(seed=seed) for seed, name in enumerate(["T", "B"])}
    adata = fit(ad.concat(parts, label="cell_type", index_unique="-"), study="study", groupby="cell_type")
    ec.tl.eci(adata, n_resamples=10)
    ec.tl.tost(adata, margin=1)
    ec.tl.replicability(adata)
    for plot in (ec.pl.eci, ec.pl.tost, ec.pl.eci_intervals, ec.pl.heatmap, ec.pl.similarity):
        assert [ax.get_title() for ax in plot(adata, show=False)] == ["T", "B"]
    for plot in (ec.pl.gene, ec.pl.forest):
        assert plot(adata, "g1", group="B", show=False).get_title() == "B"
    ax = ec.pl.dotplot(adata, ["g1", "g150"], show=False)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["T", "B"]
    dots = ax.collections[0]
    changed = dots.get_offsets()[:, 1] == 0
    assert dots.get_sizes()[changed].min() > dots.get_sizes()[~changed].max()


def test_autosave_saves_each_plot_under_its_name(adata, tmp_path, request):
    for name, value in {"autosave": True, "figdir": tmp_path / "figures", "file_format_figs": "svg"}.items():
        request.addfinalizer(partial(setattr, sc.settings, name, getattr(sc.settings, name)))
        setattr(sc.settings, name, value)
    ec.pl.eci(adata, show=False)
    ec.pl.forest(adata, "g5", show=False)
    assert {path.name for path in (tmp_path / "figures").iterdir()} == {"equichange_eci.svg", "equichange_forest.svg"}
