"""Benchmark doses and points of departure, and the designs that both dose tools take."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import FIXTURES, by_gene, external, external_study, refused, saved_and_read

import equichange as ec

DOSE = np.repeat([0, 0.3, 1, 3, 10, 30, 100], 4)
PLATE = np.arange(28) % 4
CURVES = {
    "linear": lambda x, middle: x + 0 * middle,
    "exponential": lambda x, middle: -np.expm1(-x / middle),
    "hill": lambda x, middle: special.expit(2.5 * np.log(x / middle)),
    "bell": lambda x, middle: np.exp(-(np.log(x / middle) ** 2) / 2),
    "threshold": lambda x, middle: np.maximum(x - middle, 0),
    "power": lambda x, middle: x**0.7 + 0 * middle,
}


def simulate(kind="hill", n_genes=100, *, n_flat=0, sizes=(4, 10), seed=0, counts=False):
    """Genes that change by `sizes` standard deviations, up and down in turn, and then flat ones."""
    rng, fine = np.random.default_rng(seed), np.geomspace(1e-4, 100, 1000)
    middle = np.exp(rng.uniform(np.log(2), np.log(20), n_genes))
    dense, shapes = (CURVES[kind](x[:, None] + 1e-100, middle) for x in (fine, DOSE))
    scale = rng.uniform(*sizes, n_genes) / dense.max(axis=0)
    changes = np.pad(shapes * scale * (-1) ** np.arange(n_genes), ((0, 0), (0, n_flat)))
    if counts:
        means = 2 ** rng.uniform(4, 11, changes.shape[1])
        expected = means * np.exp(changes * np.sqrt(1 / means + 0.02))
        values = rng.negative_binomial(50, 50 / (50 + expected))
    else:
        values = 8 + 0.2 * (changes + rng.normal(size=changes.shape))
    adata = ad.AnnData(values, obs=pd.DataFrame({"dose": DOSE, "plate": PLATE.astype(str)}).rename(index=str))
    adata.var["truth"] = np.append(fine[(dense * scale >= 1).argmax(axis=0)], np.full(n_flat, np.nan))
    return adata


def fit(adata, **options):
    ec.tl.benchmark_dose(adata, "dose", **options)
    return ec.get.benchmark_dose(adata).set_index("gene").loc[adata.var_names].join(adata.var)


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("kind", CURVES)
def test_limits_cover_and_few_genes_are_false(kind, counts):
    table = fit(simulate(kind, 200, n_flat=400, counts=counts)).dropna(subset="bmd")
    assert table["truth"].isna().mean() < 0.09
    true = table.dropna(subset="truth")
    assert len(true) > 190
    assert (true["bmdl"] <= true["truth"]).mean() >= 0.9
    assert (true["bmdu"] >= true["truth"]).mean() >= 0.87
    assert (true["bmdu"] / true["bmdl"]).median() < 9
    assert 0.7 < (true["bmd"] / true["truth"]).median() < 1.3
    assert table["bmd"].between(table["bmdl"], table["bmdu"]).all()


@pytest.mark.parametrize("kind", ["linear", "exponential", "power", "hill", "bell"])
def test_clear_curves_get_their_family_and_shape(kind):
    table = fit(simulate(kind, sizes=(20, 30)))
    assert (table["model"] == kind).mean() > 0.55
    assert (table["shape"] == (["bell", "U"] if kind == "bell" else ["up", "down"]) * 50).mean() > 0.8
    assert (table["bmd"] / table["truth"]).median() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("bmr", [1, 2.5])
def test_a_line_is_solved_as_by_hand(bmr):
    adata = simulate("linear", 30)
    table = fit(adata, bmr=bmr).query("model == 'linear'")
    values = adata[:, table.index].to_df()
    sd = np.sqrt(values.groupby(DOSE).var().mean())
    slope = values.apply(lambda y: stats.linregress(DOSE, y).slope)
    assert len(table) > 10
    np.testing.assert_allclose(table["bmd"], bmr * sd / slope.abs(), rtol=1e-6)


def test_hill_curves_agree_with_tcplfit2():
    frozen = pd.read_csv(FIXTURES / "benchmark_dose.csv")
    table = fit(ad.AnnData(frozen.drop(columns="bmd").to_numpy().T, obs=simulate().obs))
    ratio = (table["bmd"] / frozen["bmd"].to_numpy())[table["model"] == "hill"]
    assert len(ratio) >= 15
    assert np.abs(np.log(ratio)).median() < 0.1
    assert ((table["bmdl"] <= frozen["bmd"].to_numpy()) & (frozen["bmd"].to_numpy() <= table["bmdu"])).all()


def test_triclosan_agrees_with_dromics():
    theirs = pd.read_csv(external("reference/dromics/fit.csv"), dtype={"id": str}).set_index("id")
    ours = fit(external_study("data/dose/triclosan")).loc[theirs.index]
    assert (ours["shape"].astype(str) == theirs["trend"].replace({"inc": "up", "dec": "down"})).mean() > 0.85
    assert ours["bmd"].corr(theirs["BMD.zSD"], method="spearman") > 0.9


def test_unit_sign_order_threads_and_other_genes_do_not_matter():
    adata, rng = simulate("bell", 400), np.random.default_rng(0)
    adata.X[rng.random(adata.shape) < 0.03] = np.nan
    plain = fit(adata, n_jobs=1)
    other = adata[rng.permutation(28), rng.permutation(400)[:350]].copy()
    other.X, other.obs["dose"] = 20 - other.X, other.obs["dose"] * 1e-9
    changed = fit(other, n_jobs=2).dropna(subset="bmd")
    assert len(changed) > 340
    limits = ["bmd", "bmdl", "bmdu"]
    np.testing.assert_allclose(changed[limits], plain.loc[changed.index, limits] * 1e-9, rtol=1e-6)


def test_each_kind_of_gene_gets_its_status():
    noise = np.random.default_rng(0).normal(size=28)
    noise -= pd.Series(noise).groupby(DOSE).transform("mean").to_numpy()
    noise *= np.sqrt(21 / np.sum(noise**2))
    genes = {
        "fitted": noise + DOSE / 10,
        "below_range": noise + 20 * (DOSE > 0),
        "weak": noise + DOSE / 40,
        "flat": noise,
        "not_tested": np.where(DOSE > 0, noise + DOSE, np.nan),
    }
    values = np.column_stack([*genes.values(), np.full(28, 3.3), DOSE / 10])
    adata = ad.AnnData(values, obs=simulate().obs)
    table = fit(adata, bmr=3, scale="log")
    assert list(table["status"][:-1]) == [*genes, "flat"]
    assert table["bmd"].notna().tolist() == [True, True, False, False, False, False, True]
    assert (table["bmdl"].dropna() > 0).all()


@pytest.mark.parametrize("tool", ["benchmark_dose", "dose_response"])
def test_plates_and_covariates_are_taken_out_exactly(tool):
    adata, rng = simulate(n_flat=100, sizes=(3, 6)), np.random.default_rng(1)
    adata.obs["age"] = np.log1p(DOSE) + rng.normal(0, 3, 28)

    def result(**options):
        getattr(ec.tl, tool)(adata, "dose", **options)
        return by_gene(getattr(ec.get, tool)(adata))

    plain, expected = result(), result(block="plate", covariates="age")
    values = ec.get.dose_values(adata, "0")["value"]
    shifts = rng.normal(0, 0.4, (4, 200))[PLATE] + np.outer(adata.obs["age"], rng.normal(0, 0.1, 200))
    adata.X += shifts - shifts.mean(axis=0)
    pd.testing.assert_frame_equal(result(block="plate", covariates="age"), expected, rtol=1e-4)
    np.testing.assert_allclose(ec.get.dose_values(adata, "0")["value"], values)
    n_found = [(table["padj"] < 0.05).sum() for table in (plain, expected, result())]
    assert n_found[1] > 0.9 * n_found[0] > n_found[2]


def test_wells_of_one_culture_are_not_replicates():
    adata, rng = simulate(n_flat=500, sizes=(6, 10)), np.random.default_rng(1)
    wells = ad.concat([adata] * 3, index_unique="_", merge="same")
    wells.X += rng.normal(0, 0.1, wells.shape)
    table = fit(wells, block="plate")
    assert "averaged" in ec.get.studies(wells, key="benchmark_dose")["notes"][0]
    assert (table["pval"][100:] < 0.01).mean() < 0.03
    assert len(ec.get.dose_values(wells, "0")) == 28


def test_a_bad_sample_loses_weight_and_one_without_a_covariate_is_named(caplog):
    adata = simulate(n_flat=500)
    adata.X[-1] += np.random.default_rng(1).normal(0, 1, 600)
    adata.obs.loc["3", "plate"] = None
    table = fit(adata, block="plate")
    assert "left out '3'" in caplog.text
    assert ec.get.samples(adata, key="benchmark_dose").query("weight < 1")["sample"].tolist() == ["27"]
    assert (table["pval"][100:] < 0.01).mean() < 0.03


def test_a_noisy_dose_loses_weight_and_does_not_raise_the_benchmark_doses(tmp_path):
    adata = simulate(n_genes=200, n_flat=800)
    plain = fit(adata)
    adata.X[DOSE == 100] += np.random.default_rng(1).normal(0, 0.2 * np.sqrt(8), (4, 1000))
    assert (fit(adata)["bmd"] / plain["bmd"])[:200].median() == pytest.approx(1, abs=0.08)
    read = saved_and_read(adata, tmp_path)
    assert "down-weighted dose 100," in ec.get.studies(read, key="benchmark_dose")["notes"][0]
    weights = ec.get.samples(read, key="benchmark_dose")["weight"]
    np.testing.assert_allclose(weights, np.where(DOSE == 100, 1 / 9, 1), rtol=0.3)


def test_counts_whose_genes_mostly_go_one_way_give_few_false_genes():
    rng = np.random.default_rng(0)
    changes = np.outer(DOSE / (DOSE + 10), rng.uniform(0.5, 2, 1500) * (np.arange(1500) < 525))
    counts = rng.negative_binomial(50, 50 / (50 + 2 ** (rng.uniform(6, 11, 1500) + changes)))
    found = fit(ad.AnnData(counts, obs=simulate().obs))["bmd"]
    assert found[525:].count() / found.count() < 0.08


@pytest.fixture(scope="module")
def screen():
    """Two compounds and one vehicle in two cell types. A third cell type has too few doses."""
    parts = {(kind, drug): simulate(n_genes=60, seed=int(kind == "B")) for kind in "ABC" for drug in ("a/1", "$b$")}
    for (kind, drug), part in parts.items():
        part.obs["dose"] *= 10 if drug == "$b$" else 1
        part.obs = part.obs.assign(cell_type=kind, drug=np.where(DOSE > 0, drug, "DMSO"))
    adata = ad.concat([part[(DOSE > 0) | (drug == "a/1")] for (_, drug), part in parts.items()], index_unique="_")
    adata = adata[(adata.obs["cell_type"] != "C") | (adata.obs["dose"] < 1)].copy()
    adata.var["symbol"] = "S" + adata.var_names
    return adata


SCREEN = {"study": "drug", "control": "DMSO", "groupby": "cell_type", "block": "plate"}


def test_compounds_and_cell_types(screen, tmp_path):
    adata = ec.tl.benchmark_dose(screen, "dose", **SCREEN, copy=True)
    table = by_gene(ec.get.benchmark_dose(adata))
    alone = fit(simulate(n_genes=60, seed=1), block="plate").sort_index()
    np.testing.assert_allclose(table.loc["B", "a/1", :]["bmdl"], alone["bmdl"])
    np.testing.assert_allclose(table.loc["B", "$b$", :]["bmdl"], 10 * alone["bmdl"])

    sets = {"=first": adata.var["symbol"][:20], "few": ["S1", "S2"]}
    ec.tl.point_of_departure(adata, sets, gene_symbols="symbol")
    found = ec.get.point_of_departure(adata)
    assert list(found.columns) == ["group", "study", "set", "n_genes", "bmd", "bmdl", "bmdu"]
    assert found["set"].tolist() == ["=first"] * 4
    read = saved_and_read(adata, tmp_path)
    for getter in ec.get.benchmark_dose, ec.get.point_of_departure:
        pd.testing.assert_frame_equal(getter(read), getter(adata), check_dtype=False)
    axes = ec.pl.dose_curve(read, ["S1", "S2"], group="A", gene_symbols="symbol", show=False)
    assert [ax.get_title() for ax in axes] == ["S1, A", "S2, A"]
    axes[0].figure.draw_without_rendering()
    assert len(ec.pl.dose_accumulation(read, show=False)) == len(ec.pl.point_of_departure(read, "a/1", show=False)) == 2


def test_many_compounds_give_one_warning(screen, caplog):
    adata = ec.tl.dose_response(screen, "dose", **SCREEN, prior="mixture", copy=True)
    (warning,) = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert "Too few responding genes" in warning
    assert "Too few doses" in warning
    ratios = ec.get.potency(adata).groupby("group")["log_ratio"].median().abs()
    np.testing.assert_allclose(ratios[["A", "B"]], np.log(10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask_obs": DOSE > 0}, "no control"),
        ({"mask_obs": DOSE < 3}, "Too few doses.*has 3"),
        ({"block": "late"}, "block 'late' is confounded with the dose"),
        ({"covariates": "dose"}, "covariate 'dose' is confounded with the dose"),
        ({"block": "nothing"}, "`block` must"),
        ({"groupby": "dose"}, "`groupby` must"),
        ({"bmr": 0}, "`bmr` must"),
        ({"alpha": 0.95}, "`alpha` must"),
    ],
)
def test_refusals(options, message):
    adata = simulate()
    adata.obs["late"] = DOSE > 5
    with refused(adata, message):
        ec.tl.benchmark_dose(adata, "dose", **options)


def test_sets_follow_the_rules():
    adata = simulate(n_flat=200)
    table = fit(adata)
    usable = table.index[table["status"].isin(["fitted", "below_range"])]
    ranked, flat = table.loc[usable].sort_values("bmd").index, table.index[table["status"] == "flat"]
    sets = {
        "late": ranked[-9:],
        "two": [*ranked[:2], flat[0]],
        "5%": [*ranked[:3], *flat[:57], "not measured"],
        "under 5%": [*ranked[:3], *flat[:58]],
    }
    ec.tl.point_of_departure(adata, sets)
    found = ec.get.point_of_departure(adata)
    assert found[["set", "n_genes"]].to_numpy().tolist() == [["5%", 3], ["late", 9]]
    np.testing.assert_allclose(found["bmd"], table["bmd"][ranked[[1, -5]]])
    ax = ec.pl.point_of_departure(adata, show=False)
    np.testing.assert_allclose([line[:, 0] for line in ax.collections[0].get_segments()], found[["bmdl", "bmdu"]])

    adata.var["symbol"] = np.where(adata.var_names.isin(ranked[:3]), "one", adata.var_names)
    ec.tl.point_of_departure(adata, {"probes": ["one", *flat[:9]]}, gene_symbols="symbol")
    assert ec.get.point_of_departure(adata).empty

    with refused(adata, "names like"):
        ec.tl.point_of_departure(adata, {"other": ["x", "y", "z"]})
    ec.tl.benchmark_dose(adata, "dose", bmr=2)
    with pytest.raises(ValueError, match=r"Run `tl.point_of_departure` again"):
        ec.get.point_of_departure(adata)


def test_the_limits_of_sets_cover_and_widen_with_co_expression():
    widths = []
    for correlation in 0, 0.8:
        adata, rng = simulate("linear", 1200), np.random.default_rng(1)
        factors = np.repeat(rng.normal(size=(28, 60)), 20, axis=1)
        noise = np.sqrt(correlation) * factors + np.sqrt(1 - correlation) * rng.normal(size=adata.shape)
        adata.X = 8 + 0.2 * (DOSE[:, None] / adata.var["truth"].to_numpy() + noise)
        # Every gene rises, as with a drift.
        table = (
            fit(adata, normalize="none").assign(source=(np.arange(1200) // 20).astype(str)).reset_index(names="target")
        )
        ec.tl.point_of_departure(adata, table, n_resamples=200)
        found = ec.get.point_of_departure(adata).set_index("set")
        assert (
            table.groupby("source")["truth"].median()[found.index].between(found["bmdl"], found["bmdu"]).mean() > 0.85
        )
        widths.append(np.log(found["bmdu"] / found["bmdl"]).median())
    assert widths[1] > 1.25 * widths[0]


def test_imprecise_genes_widen_the_limits_of_a_set_and_leave_its_median():
    adata = simulate("linear", 200, sizes=(1.5, 8))
    table = fit(adata).sort_values("bmd")
    precise, imprecise = (table.index[table["status"] == status] for status in ("fitted", "imprecise"))
    assert np.isinf(table["bmdu"][imprecise[-6:]]).all()
    ec.tl.point_of_departure(adata, {"precise": precise[:5], "with others": [*precise[:5], *imprecise[-6:]]})
    found = ec.get.point_of_departure(adata).set_index("set")
    np.testing.assert_allclose(*found[["n_genes", "bmd"]].to_numpy())
    assert found["bmdl"]["with others"] <= found["bmdl"]["precise"]
    assert 2 * found["bmdu"]["precise"] < found["bmdu"]["with others"] < np.inf


def test_noise_has_no_point_of_departure(tmp_path, caplog):
    adata = simulate(n_genes=1, n_flat=300)[:, 1:].copy()
    ec.tl.benchmark_dose(adata, "dose", fdr=0.999)
    ec.tl.point_of_departure(adata, {"all": adata.var_names}, min_genes=1, min_share=0)
    assert "no point of departure" in caplog.text
    read = saved_and_read(adata, tmp_path)
    assert ec.get.point_of_departure(read).shape == (0, 6)
    assert ec.pl.point_of_departure(read, show=False).texts


@pytest.mark.parametrize("kind", ["linear", "exponential", "power", "hill", "bell"])
def test_the_drawn_curve_leaves_the_band_at_the_bmd(kind):
    adata = simulate(kind, 4, sizes=(10, 15))
    row = fit(adata, bmr=2).iloc[1]
    ax = ec.pl.dose_curve(adata, "1", show=False)
    (doses, curve), band = ax.lines[0].get_data(), ax.patches[0]
    assert np.interp(row["bmd"], doses, curve) == pytest.approx(band.get_y(), abs=0.01)
    assert np.interp(DOSE, doses, curve)[4:] == pytest.approx(adata.X[4:, 1], abs=0.9)
    np.testing.assert_allclose(ax.lines[2].get_xdata()[1], row["bmdu"])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "0.3", "1", "3", "10", "30", "100"]
    assert ec.pl.dose_accumulation(adata, show=False).lines[0].get_ydata()[-1] == 4
