import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse

import equichange as ec

FULL = {"control": "non-targeting", "guide": "guide", "block": "lane"}


def screen_of(effects, n_cells=80):
    """`effects` gives each guide's log2 fold changes in the first genes. Its target is its name before `_`."""
    rng = np.random.default_rng(0)
    effects = {f"control_{number}": [] for number in range(6)} | effects
    changes = np.array([np.pad(its, (0, 200 - len(its))) for its in effects.values()]).repeat(n_cells, axis=0)
    guides = np.repeat(list(effects), n_cells)
    obs = pd.DataFrame({"guide": guides, "target": [name.split("_")[0] for name in guides], "total_counts": 5000})
    counts = rng.poisson(rng.gamma(4, 2.0**changes)).astype(np.int32)
    var = pd.DataFrame(index=["T", *map(str, range(1, 200))])
    cells = ad.AnnData(sparse.csr_matrix(counts), obs=obs.rename(index=str), var=var)
    ec.tl.screen(cells, "target", control="control", guide="guide")
    return cells, ec.get.guides(cells).set_index("guide"), ec.get.de(cells).set_index("gene")


def test_odd_guides_are_named_and_the_result_is_that_without_them(caplog):
    cells = ec.datasets.simulate_screen(n_perturbations=8, n_genes=300, n_cells=200, n_odd_guides=3)
    ec.tl.screen(cells, "target", **FULL)
    guides = ec.get.guides(cells)
    assert set(cells.uns["odd_guides"]) <= set(guides.query("odd & left_out")["guide"])
    assert guides["odd"].sum() <= 4
    assert "non-targeting_g1" in caplog.text
    assert "non-targeting_g1" in ec.get.studies(cells)["notes"][0]
    assert guides.set_index("guide")["n_cells"].to_dict() == cells.obs["guide"].value_counts().to_dict()

    without = cells[~cells.obs["guide"].isin(guides.query("left_out")["guide"])].copy()
    ec.tl.screen(without, "target", control="non-targeting", block="lane")
    # The ends of the depth's scale were set with the odd cells, and the targets' own genes count all guides.
    assert_allclose(cells.varm["de_stat"][8:], without.varm["de_stat"][8:], atol=0.1)


def test_an_effect_of_one_guide_is_not_its_targets():
    on_target = [-2, *[1] * 10]
    _, guides, table = screen_of({"T_1": on_target, "T_2": on_target, "T_3": [*on_target, *[2] * 5]})
    assert guides.query("odd").index.tolist() == ["T_3"]
    assert guides["agreement"]["T_1"] > 0.9 > 0.7 > guides["agreement"]["T_3"]
    assert (table["padj"][["T", *map(str, range(1, 11))]] < 0.05).all()
    assert (table["log_fc"][list(map(str, range(11, 16)))].abs() < 0.4).all()


def test_a_weaker_guide_is_not_odd_but_a_dead_one_is():
    effect = np.array([-2, *[1.5] * 20])
    _, guides, _ = screen_of({"T_1": effect, "T_2": effect, "T_3": np.log2(1 + (2**effect - 1) / 2), "T_4": 0 * effect})
    assert guides.query("odd").index.tolist() == ["T_4"]
    assert abs(guides["agreement"]["T_4"]) < 0.2


def test_the_own_gene_counts_whichever_guide_changes_it():
    _, guides, table = screen_of({"T_1": [-5, *[2] * 5], "T_2": [], "T_3": []}, n_cells=200)
    assert guides["left_out"]["T_1"]
    assert table["padj"]["T"] < 0.05
    assert table["pval"][list(map(str, range(1, 6)))].min() > 0.001


def test_two_guides_that_disagree_both_stay():
    cells, guides, _ = screen_of({"T_1": [0, *[2] * 5], "T_2": []})
    assert guides["odd"]["T_1"]
    assert not guides["left_out"].any()
    assert "no majority" in ec.get.studies(cells)["notes"][0]


@pytest.mark.parametrize(("n_guides", "n_cells"), [(5, 100), (5, 400), (7, 100)])
def test_an_effect_of_a_minority_of_guides_is_not_its_targets(n_guides, n_cells):
    minority = [f"T_{number}" for number in range(n_guides // 2)]
    effects = {f"T_{number}": [] for number in range(n_guides)} | {name: [0, *[1.5] * 20] for name in minority}
    _, guides, table = screen_of(effects, n_cells)
    assert guides.query("odd").index.tolist() == guides.query("left_out").index.tolist() == minority
    assert (table["padj"] < 0.05).sum() <= 2


@pytest.mark.parametrize("n_cells", [100, 400])
def test_guides_that_split_evenly_are_odd_and_stay(n_cells):
    effect = [0, *[1.5] * 20]
    cells, guides, _ = screen_of({"T_1": effect, "T_2": effect, "T_3": [], "T_4": []}, n_cells)
    assert guides.query("odd").index.tolist() == ["T_1", "T_2", "T_3", "T_4"]
    assert not guides["left_out"].any()
    assert "no majority" in ec.get.studies(cells)["notes"][0]


def test_two_weaker_guides_are_not_odd_but_two_dead_ones_are():
    effect = np.array([-2, *[1.5] * 20])
    weaker = np.log2(1 + (2**effect - 1) / 2)
    effects = {"T": [effect] * 3 + [weaker] * 2, "U": [effect] * 2 + [weaker] * 3, "V": [effect] * 3 + [[]] * 2}
    _, guides, _ = screen_of({f"{name}_{i}": its[i] for name, its in effects.items() for i in range(5)}, 200)
    assert guides.query("odd").index.tolist() == guides.query("left_out").index.tolist() == ["V_3", "V_4"]


def many_guides():
    rng = np.random.default_rng(0)
    targets = [*np.repeat(["A", "B", "C"], 3), *["safe"] * 4]
    has = rng.random((3000, 13)) < 0.08
    has[:, 6] |= has[:, 3]  # B and C often come together
    changes = np.zeros((3000, 300))
    changes[has[:, :3].any(axis=1), :10] = -1
    counts = rng.poisson(rng.gamma(4, 2.0**changes)).astype(np.int32)
    cells = ad.AnnData(sparse.csr_matrix(counts), obs=pd.DataFrame({"total_counts": 5000}, map(str, range(3000))))
    cells.obsm["guides"] = sparse.csr_matrix(np.where(has, 5, rng.integers(5, size=has.shape)))
    return cells, has, targets


def test_several_guides_per_cell():
    cells, has, targets = many_guides()
    ec.tl.screen(cells, "guides", targets=targets, control="safe")
    expected, guides = ec.get.de(cells), ec.get.guides(cells)
    assert ec.get.studies(cells)["n_cells"].tolist() == has[:, :9].reshape(-1, 3, 3).any(axis=2).sum(axis=0).tolist()
    assert guides["n_cells"].tolist() == has.sum(axis=0).tolist()
    assert not guides["odd"].any()
    assert_allclose(cells.varm["de_log_fc"][:10, 0], -1, atol=0.15)
    assert (expected["padj"] < 0.05).sum() <= 14

    names = [f"g{number}" for number in range(13)]
    cells.obsm["guides"] = pd.DataFrame(has, cells.obs_names, names)
    cells.uns["library"] = pd.DataFrame({"guide": names, "target": targets})[::-1]
    for given in (dict(zip(names, targets, strict=True)), "library", pd.Series(targets)):
        ec.tl.screen(cells, "guides", targets=given, control="safe")
        assert_frame_equal(ec.get.de(cells), expected)


def test_the_names_of_guides_are_never_matched_by_position(caplog):
    cells, has, targets = many_guides()
    ec.tl.screen(cells, "guides", targets=targets, control="safe")
    expected = ec.get.de(cells)
    library = pd.DataFrame({"guide": [f"g{number}" for number in range(13)], "target": targets})
    by_name = library.sort_values("guide", ignore_index=True)
    mapping = dict(zip(by_name["guide"], by_name["target"], strict=True))
    cells.uns |= {"mapping": mapping, "sorted": library.sort_values("guide")}
    for given in (by_name, mapping, pd.Series(mapping), "mapping", "sorted"):
        with pytest.raises(ValueError, match="plain list of the targets in the order of the columns"):
            ec.tl.screen(cells, "guides", targets=given, control="safe")

    for stored, given in ((library["guide"].to_numpy(), mapping), (library, by_name), (library, "names")):
        cells.uns["names"] = stored
        ec.tl.screen(cells, "guides", targets=given, control="safe")
        assert_frame_equal(ec.get.de(cells), expected)
    assert "taken to be the guides of `uns['names']`" in caplog.text
    cells.uns["other"] = by_name
    with pytest.raises(ValueError, match="different orders"):
        ec.tl.screen(cells, "guides", targets="other", control="safe")

    cells.obsm["guides"] = pd.DataFrame(has, cells.obs_names, range(13, 0, -1))
    ec.tl.screen(cells, "guides", targets=dict(enumerate(targets[::-1], 1)), control="safe")
    assert_frame_equal(ec.get.de(cells), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "`targets` must give the target of each guide"),
        ({"targets": ["A"]}, "13 guides, but `targets` has 1"),
        ({"targets": ["A"] * 13, "min_umis": 50}, "No cell has 50 UMIs"),
        ({"targets": ["A"] * 13, "guide": "guide"}, "Leave out `guide`"),
    ],
)
def test_a_bad_matrix_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ec.tl.screen(many_guides()[0], "guides", **options)


def test_the_plot_draws_each_control_guide_and_names_the_odd_one():
    cells = ec.datasets.simulate_screen(n_perturbations=4, n_genes=200, n_odd_guides=1)
    ec.tl.screen(cells, "target", **FULL)
    ax = ec.pl.guides(cells, show=False)
    assert sum("control guides" in line.get_label() for line in ax.lines) == 9
    assert [text.get_text() for text in ax.texts] == ["non-targeting_g1"]
    plt.close("all")
    ec.tl.screen(cells, "target", control="non-targeting")
    with pytest.raises(ValueError, match="again with `guide=`"):
        ec.pl.guides(cells)


def test_the_plot_shows_a_single_hit_among_many_perturbations():
    cells, _, _ = screen_of({f"P{number}_1": [] for number in range(20)} | {"T_1": [3]}, n_cells=40)
    (line,) = [line for line in ec.pl.guides(cells, show=False).lines if line.get_label() == "perturbations"]
    plt.close("all")
    assert line.get_ydata().max() == 12
    assert line.get_xdata().max() == pytest.approx(np.log10(21 * 200 + 1))


def test_a_number_that_marks_a_target_of_a_matrix_is_refused():
    cells, has, targets = many_guides()
    cells.obs = cells.obs.assign(has_a=has[:, :3].any(axis=1) * 1, n_guides=has.sum(axis=1), constant=0.1)
    with pytest.raises(ValueError, match="'has_a' sets the cells of 'A' apart"):
        ec.tl.screen(cells, "guides", targets=targets, covariates="has_a")
    ec.tl.screen(cells, "guides", targets=targets, covariates=["n_guides", "constant"])
    assert_allclose(cells.varm["de_log_fc"][:10, 0], -1, atol=0.2)
