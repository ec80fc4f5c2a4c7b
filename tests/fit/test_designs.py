"""Slopes, formulas, contrasts and shared fits, and the methods that run on them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import (
    FIXTURES,
    by_gene,
    external_study,
    factorial,
    fit,
    make_study,
    refused,
    saved_and_read,
    shared_control,
)

import equichange as ec

EXPECTED = pd.read_csv(FIXTURES / "designs_expected.csv.gz").set_index(["method", "test", "gene"]).sort_index()
FACTORIAL = "~ genotype * treatment + batch"
BY_LABELS = {"case": "drug", "control": "mock", "study": "genotype", "formula": FACTORIAL}


def numbers(adata, study):
    return by_gene(ec.get.de(adata)).loc[study]


def assert_equals_limma(found, method, test, sign=1):
    expected = EXPECTED.loc[method, test]
    np.testing.assert_allclose(found[["log_fc", "stat"]] * sign, expected[["logFC", "t"]], rtol=0, atol=1e-6)


@pytest.mark.parametrize("method", ["limma", "voom"])
def test_slopes_labels_and_coefficients_equal_limma(method):
    adata, options = factorial(method), {"method": method, "normalize": "tmm"}
    ec.tl.de(adata, "age", covariates="batch", **options)
    ec.tl.de(adata, "age", formula="~ batch + age", name="by formula", **options)
    ec.tl.de(adata, "treatment", **BY_LABELS, **options)
    both = "genotype[T.wt]:treatment[T.mock]"
    contrasts = {"interaction": both, "mock in wt": {"treatment[T.mock]": 1, both: 1}}
    ec.tl.de(adata, formula=FACTORIAL, contrast=contrasts, **options)
    for study, test, sign in [
        ("age", "slope", 1),
        ("by formula", "slope", 1),
        ("ko", "ko", 1),
        ("wt", "wt", 1),
        ("interaction", "interaction", 1),
        ("mock in wt", "wt", -1),
    ]:
        assert_equals_limma(numbers(adata, study), method, test, sign)


def test_the_difference_within_one_fit_is_limmas_interaction():
    adata = factorial()
    ec.tl.de(adata, "treatment", **BY_LABELS, method="limma")
    ec.tl.tost(adata)
    table = ec.get.tost(adata)
    assert table["pval_diff"].is_monotonic_increasing
    assert table["pval"].isna().all()
    assert set(table["status"]) == {"tested"}
    assert set(table["call"]) == {"different", "none"}
    np.testing.assert_allclose(by_gene(table)["pval_diff"], EXPECTED.loc["limma", "interaction"]["P.Value"], atol=1e-8)
    assert ec.pl.tost(adata, show=False).has_data()


def screen(n_labels, n_replicates, n_plates=1, **options):
    adata = make_study(n_labels * n_replicates, 6, **options)
    adata.obs["group"] = [f"p{number}" for _ in range(n_replicates) for number in range(n_labels)] + ["control"] * 6
    adata.obs["plate"] = [f"x{number % n_plates}" for number in range(adata.n_obs)]
    return adata


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize(("n_labels", "n_replicates", "n_plates"), [(2, 3, 5), (7, 1, 1), (35, 2, 2)])
def test_all_against_one_control_is_one_model(n_labels, n_replicates, n_plates, counts):
    adata = screen(n_labels, n_replicates, n_plates, counts=counts)
    adata.X = adata.X.astype(float)
    adata.X[[0, -1], [3, 4]] = np.nan
    options = {"control": "control", "method": "voom" if counts else "limma"}
    found = ec.tl.de(adata, "group", block="plate", covariates="age", copy=True, **options)
    expected = ec.tl.de(adata, "group", formula="~ group + plate + age", copy=True, **options)
    assert len(ec.get.studies(found)) == n_labels
    pd.testing.assert_frame_equal(by_gene(ec.get.de(found)), by_gene(ec.get.de(expected)), atol=1e-6)
    assert np.isnan(numbers(found, "p0").loc["g3", "se"]) == (n_replicates == 1)


def test_pooled_controls_and_the_rest_are_relabelled_groups():
    adata = screen(3, 3)
    for options, controls in (({"control": ["p1", "control"]}, ["p1", "control"]), ({}, ["p1", "p2", "control"])):
        relabelled = adata.copy()
        relabelled.obs["group"] = adata.obs["group"].replace(controls, "control")
        found = ec.tl.de(adata, "group", case="p0", copy=True, **options)
        pd.testing.assert_frame_equal(ec.get.de(found), ec.get.de(fit(relabelled, case="p0")))
    assert set(ec.get.gene_values(found, "g0")["label"]) == {"p0", "rest"}


def test_a_study_per_case_and_level():
    adata = ec.pp.combine({"x": shared_control(), "y": shared_control(seed=1)})
    fit(adata, case=["a", "b"])
    assert set(ec.get.studies(adata)["study"]) == {"x: a", "x: b", "y: a", "y: b"}
    pd.testing.assert_frame_equal(numbers(adata, "y: b"), numbers(fit(shared_control(seed=1), case="b"), "b"))


def test_labels_that_are_numbers_are_a_factor_unless_the_formula_bends_them():
    adata = screen(2, 3)
    adata.obs["time"] = adata.obs["group"].map({"control": 0, "p0": 1, "p1": 10})
    expected = numbers(ec.tl.de(adata, "group", control="control", copy=True), "p1")
    for formula in ("~ time", "~ C(time)", "~ time + I(time**2)", "~ poly(time, degree=2)"):
        found = numbers(ec.tl.de(adata, "time", case=[1, 10], control=0, formula=formula, copy=True), "10")
        pd.testing.assert_frame_equal(found, expected)


def test_samples_without_a_covariate_are_left_out_and_named(caplog):
    adata = make_study(6, 6)
    adata.obs.loc[["s0", "s7"], "age"] = np.nan, np.inf
    expected = ec.get.de(fit(adata[np.isfinite(adata.obs["age"])].copy(), covariates="age"))
    for options in ({"covariates": "age"}, {"formula": "~ group + age"}):
        caplog.clear()
        pd.testing.assert_frame_equal(ec.get.de(fit(adata, **options)), expected)
        assert "left out 's0', 's7', whose 'age' is missing" in caplog.text
        assert len(ec.get.samples(adata)) == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"condition": "treatment"}, "name the `control`, the `case` or both"),
        ({}, "Say what to test"),
        ({"condition": "age", "formula": "~ age", "contrast": "age"}, "Say what to test"),
        ({"formula": FACTORIAL}, r"needs a `contrast`.*'genotype\[T.wt\]'"),
        ({"formula": FACTORIAL, "contrast": {"a": "treatmentmock"}}, r"no coefficient.*'treatment\[T.mock\]'"),
        ({"formula": FACTORIAL, "contrast": {"a": {"Intercept": 0}}}, "`contrast` must map"),
        ({"formula": "~ agee", "contrast": "agee"}, "cannot be built.*'age'"),
        ({"formula": "~ (age", "contrast": "age"}, "cannot be built"),
        ({"formula": "y ~ age", "contrast": "age"}, "right-hand side"),
        ({"formula": "~ age + (1 | batch)", "contrast": "age"}, "`donor=`"),
        ({"formula": "~ age + I(2 * age)", "contrast": "age"}, "cannot be estimated"),
        ({"formula": "~ log(age * 0)", "contrast": "Intercept"}, "not finite"),
        ({"condition": "age", "formula": "~ batch"}, "lacks the condition 'age'"),
        ({"condition": "age", "formula": "~ poly(age, 2)"}, "no single slope"),
        ({"condition": "treatment", **BY_LABELS, "formula": "~ genotype + treatment"}, "Add their interaction"),
        ({"condition": "treatment", **BY_LABELS, "formula": "~ genotype + treatment * age"}, "Add their interaction"),
        ({"condition": "treatment", **BY_LABELS, "name": "one"}, "makes several"),
    ],
)
def test_bad_designs(arguments, message):
    adata = factorial()
    with refused(adata, message):
        ec.tl.de(adata, **arguments)


def two_experiments(kind):
    """Two independent studies of a kind, in which the first 20 genes follow the tested column."""
    parts = {}
    for seed, name in enumerate("ab"):
        adata = make_study(8, 8, effect=np.zeros(200), seed=seed)
        adata.obs["sex"] = ["f", "m"] * 8
        is_case, is_male = (adata.obs["group"] == "case").to_numpy(), (adata.obs["sex"] == "m").to_numpy()
        tested = {"slope": adata.obs["age"].to_numpy() / 15, "interaction": 5.0 * (is_male & ~is_case)}
        adata.X[:, :20] += tested.get(kind, 3.0 * is_case)[:, None]
        parts[name] = adata
    arguments = {
        "slope": {"condition": "age"},
        "interaction": {"formula": "~ group * sex", "contrast": "group[T.control]:sex[T.m]"},
        "joint": {"condition": "group", "case": "case", "control": "control", "formula": "~ study * group + age"},
        "rest": {"condition": "group", "case": "case"},
        "donors": {"condition": "group", "control": "control", "donor": "donor"},
    }
    return ec.tl.de(ec.pp.combine(parts), **arguments[kind], copy=True)


@pytest.mark.parametrize("kind", ["slope", "interaction", "joint", "rest", "donors"])
def test_every_method_finds_the_effect_of_every_kind(kind, tmp_path):
    adata, truth = saved_and_read(two_experiments(kind), tmp_path), {f"g{i}" for i in range(20)}

    def assert_finds(table):
        found = set(table["gene"][table["padj"] < 0.05])
        assert len(found & truth) >= 12
        assert len(found - truth) <= 6

    ec.tl.eci(adata, n_resamples=100)
    assert_finds(table := ec.get.eci(adata))
    assert (table["ci_low"][:10] > 0).all()
    ec.tl.rbm(adata, ["a"], pool=True, n_resamples=200)
    ec.tl.sam(adata, ["a"], n_resamples=200)
    for key in ("rbm", "sam"):
        assert_finds(ec.get.de(adata, key=key))
    ec.tl.sdef(adata, step=0.05, n_resamples=99)
    assert ec.get.sdef(adata)["pval"].iloc[0] < 0.15
    ec.tl.power(adata, n_samples=[4, 40], n_resamples=10)
    assert ec.get.power(adata)["n_calls"].is_monotonic_increasing
    assert ec.pl.gene(adata, "g0", show=False).has_data()
    assert all(ax.has_data() for ax in ec.pl.samples(adata, show=False))


def test_a_time_course_is_drawn_through_its_means():
    adata = ec.pp.combine({"x": screen(2, 3), "y": screen(2, 3, seed=1)})
    adata.obs["time"] = adata.obs["group"].map({"control": 0, "p0": 15, "p1": 60}).astype(int)
    ec.tl.de(adata, "time", control=0, method="limma")
    lines = ec.pl.gene(adata, "g0", show=False).lines
    means = adata.to_df()["g0"].groupby([adata.obs["study"], adata.obs["time"]], observed=True).mean()
    assert [list(line.get_xdata()) for line in lines] == [[0, 15, 60]] * 2
    np.testing.assert_allclose(np.concatenate([line.get_ydata() for line in lines]), means)


def test_slopes_of_one_formula_are_drawn_from_their_own_samples():
    adata = ec.pp.combine({"x": make_study(), "y": make_study(seed=1)})
    ec.tl.de(adata, "age", formula="~ study * age", method="limma")
    drawn = [np.polyfit(*line.get_data(), 1)[0] for line in ec.pl.gene(adata, "g0", show=False).lines]
    np.testing.assert_allclose(drawn, by_gene(ec.get.de(adata)).xs("g0", level="gene")["log_fc"])


def test_a_plate_without_controls_is_named():
    adata = screen(6, 1, 3)
    with refused(adata := adata[(adata.obs["group"] != "control") | (adata.obs["plate"] != "x2")], "'p2', 'p5' cannot"):
        ec.tl.de(adata, "group", control="control", block="plate")


def test_across_groups_equals_groups_as_studies():
    types = ad.concat({name: make_study(seed=seed) for seed, name in enumerate("TBM")}, label="type", index_unique="-")
    grouped, apart = fit(types.copy(), groupby="type", block="donor"), fit(types, study="type", block="donor")
    for method, names, options in (
        ("eci", ["B", "T"], {}),
        ("tost", ["B", "T"], {"margin": 2}),
        ("replicability", None, {}),
    ):
        getattr(ec.tl, method)(grouped, names, across="groups", **options)
        getattr(ec.tl, method)(apart, names, **options)
        pd.testing.assert_frame_equal(getattr(ec.get, method)(grouped), getattr(ec.get, method)(apart))
    pd.testing.assert_frame_equal(ec.get.overlap(grouped, across="groups"), ec.get.overlap(apart))
    with refused(grouped, 'pass `across="groups"`'):
        ec.tl.replicability(grouped)
    with refused(apart, "no study has any"):
        ec.tl.replicability(apart, across="groups")
    with refused(fit(grouped, groupby="type"), "Run `tl.eci` again"):
        ec.get.eci(grouped)


@pytest.mark.parametrize(
    ("data", "condition", "options", "n_studies"),
    [
        ("fission/fission", "minute", {"control": 0, "study": "strain", "formula": "~ strain * minute"}, 10),
        ("top2i/top2i", "drug", {"control": "Vehicle", "study": "time", "block": "donor"}, 10),
        ("tb/tb_dc", "treatment", {"control": "noninf", "study": "status", "block": "individual"}, 2),
    ],
)
def test_real_experiments_take_one_call(data, condition, options, n_studies):
    adata = external_study(f"data/{data}")
    ec.tl.de(adata, condition, **options)
    assert len(ec.get.studies(adata)) == n_studies
    assert ec.get.de(adata).query("padj < 0.05").groupby("study").size().max() > 1000
