"""Contrasts that are written as arithmetic on the labels."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import CONTRASTS, FIXTURES, by_gene, factorial, make_study, refused, saved_and_read

import equichange as ec
from equichange._fit.arithmetic import read_contrast

EXPECTED = pd.read_csv(FIXTURES / "contrasts_expected.csv.gz").set_index(["fit", "gene"]).sort_index()
MEAN = {"a": 0.5, "b": 0.5, "c": -1}


def labelled(labels, n=3, **options):
    adata = make_study(n * len(labels), 0, **{"effect": np.zeros(100)} | options)
    adata.obs["group"] = np.repeat(labels, n)
    return adata


@pytest.mark.parametrize(
    ("fit", "options"),
    [
        ("limma", {}),
        ("limma-trend", {"method": "limma-trend"}),
        ("voom", {"method": "voom", "normalize": "tmm"}),
        ("batch", {"covariates": "batch"}),
        ("batch", {"block": "batch"}),
        ("batch", {"formula": "~ batch + group"}),
    ],
)
def test_contrasts_equal_limma(fit, options):
    adata = factorial(fit)
    ec.tl.de(adata, "group", contrast=CONTRASTS, **{"method": "limma"} | options)
    found = by_gene(ec.get.de(adata))["stat"].unstack("study")[list(CONTRASTS)]
    np.testing.assert_allclose(found, EXPECTED.loc[fit][list(CONTRASTS)], rtol=0, atol=1e-6)


def test_coefficients_take_the_same_arithmetic():
    adata, text = factorial(), "(group[ko_drug] + group[wt_drug])/2 - group[wt_mock]"
    ec.tl.de(adata, formula="~ 0 + group", contrast=[text], method="limma")
    np.testing.assert_allclose(by_gene(ec.get.de(adata)).loc[text]["stat"], EXPECTED.loc["limma"]["mean"], atol=1e-6)


@pytest.mark.parametrize(
    ("text", "labels", "weights"),
    [
        ("(a + b)/2 - c", "abc", MEAN),
        (" -c+.5*a + b*5e-1 ", "abc", MEAN),
        ("1/2*(a\n+ b) + -1*c", "abc", MEAN),
        ("a - b - (c - b)", "abc", {"a": 1, "c": -1}),
        ("a \u2212 b", "ab", {"a": 1, "b": -1}),
        ("IFN-b-IFN", ["IFN", "IFN-b"], {"IFN-b": 1, "IFN": -1}),
        ("CD4+ - CD4-", ["CD4", "CD4+", "CD4-"], {"CD4+": 1, "CD4-": -1}),
        ("CD4+-CD4", ["CD4", "CD4+"], {"CD4+": 1, "CD4": -1}),
        ("(-/- + +/-)/2 - +/+", ["+/+", "+/-", "-/-"], {"-/-": 0.5, "+/-": 0.5, "+/+": -1}),
        ("(drug (1 µM) - no drug)", ["drug", "drug (1 µM)", "no drug"], {"drug (1 µM)": 1, "no drug": -1}),
        ("(2 + 24)/2 - 0", ["0", "2", "24"], {"2": 0.5, "24": 0.5, "0": -1}),
        ("2*24 - 2 - 0", ["0", "2", "24"], {"24": 2, "2": -1, "0": -1}),
        ("0.50 - -1", ["-1", "0.5", "1"], {"0.5": 1, "-1": -1}),
        ("a-b - c", ["a", "b", "a-b", "c"], {"a-b": 1, "c": -1}),
        ("`a-b` - `a` + `c-d` - d", ["a", "b", "a-b", "c", "d", "c-d"], {"a-b": 1, "a": -1, "c-d": 1, "d": -1}),
        ("exit() - {0}", ["exit()", "{0}"], {"exit()": 1, "{0}": -1}),
    ],
)
def test_any_label_is_read(text, labels, weights):
    assert read_contrast(text, list(labels), of_labels=True) == pytest.approx(weights)


def test_random_contrasts_are_read_as_written_or_refused():
    rng, n_read = np.random.default_rng(0), 0
    for _ in range(300):
        labels = list({"".join(rng.choice(list("ab1+-/( )"), rng.integers(1, 5))).strip() or "c" for _ in range(6)})
        a, b, c = labels[:3]
        expected = {a: 0.5, b: 0.5, c: -1}
        assert read_contrast(f"(`{a}` + `{b}`)/2 - `{c}`", labels, of_labels=True) == expected
        try:
            found = read_contrast(f"({a} + {b})/2 - {c}", labels, of_labels=True)
        except ValueError as error:
            found = None if "backticks" in str(error) else error
        assert found in (expected, None)
        n_read += found is not None
    assert n_read > 250


@pytest.mark.parametrize(
    ("contrast", "message"),
    [
        ("a - e", r"no label 'e'.*'a', 'b'"),
        ("a - bb", "no label 'bb'"),
        ("a - `e`", "no label 'e'"),
        ({"a": 1, "e": -1}, "no label 'e'"),
        ("__import__('os').getcwd()", "no label '__import__'"),
        ("a-b + c - a-c", "can be read as .* or as .*backticks"),
        ("a + b - c", "add up to 1.*as in"),
        ("a", "add up to 1"),
        ("a - a", "cancel"),
        ("a*b - c", "no weighted sum"),
        ("a - b + 1", "no weighted sum"),
        ("(a - b)/0", "no weighted sum"),
        ("1e308*1e308*(a - b)", "no weighted sum"),
        ("a b", "cannot be read from 'b'"),
        ("a**2 - b", "cannot be read"),
        ("(a - b", "ends too early"),
        ("", "ends too early"),
        ("(" * 500 + "a - b" + ")" * 500, "nest 20"),
        ("a - b" + " + a - b" * 1000, "5,000 characters"),
        ("+".join(["a-b", "a-c"] * 500), "in many ways"),
        (3, "`contrast` must map"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_contrasts_are_explained(contrast, message):
    with refused(adata := labelled(["a", "b", "c", "a-b", "a-c"], 2), message):
        ec.tl.de(adata, "group", contrast={"mine": contrast})


def test_a_contrast_that_cannot_be_estimated_names_the_cause():
    adata = labelled(["a", "b", "c"])
    adata.obs = adata.obs.assign(run=np.repeat(["x", "x", "y"], 3), rin=np.repeat([7, 8, np.nan], 3))
    for options, message in [
        ({"covariates": "run"}, "'run' is confounded with 'second'"),
        ({"block": "run"}, "'second' cannot be told from their levels of 'run'"),
        ({"formula": "~ group + run"}, "'second' cannot be estimated.*confounded"),
        ({"covariates": "rin"}, "no sample labelled 'c' has all that the model needs"),
        ({"mask_obs": adata.obs["run"] == "x"}, "no label 'c'.*`mask_obs`"),
        ({"study": "run"}, "no label 'c' in study 'x'"),
        ({"control": "a"}, "Say what to test in one way"),
    ]:
        with refused(adata, message):
            ec.tl.de(adata, "group", contrast={"first": "a - b", "second": "(a + b)/2 - c"}, **options)


@pytest.mark.parametrize("options", [{}, {"block": "person"}, {"donor": "person"}, {"covariates": "age"}])
def test_a_difference_equals_the_study_of_its_two_labels(options):
    adata = labelled(["none", "b", "c"], 4, counts=True)
    adata.obs["person"] = list("wxyz") * 3
    ec.tl.de(adata, "group", contrast={"b": "b - none", "c": {"c": 1, "none": -1}}, **options)
    ec.tl.de(adata, "group", control="none", key_added="groups", **options)
    assert_frame_equal(by_gene(ec.get.de(adata)), by_gene(ec.get.de(adata, key="groups")))
    assert_frame_equal(ec.get.samples(adata), ec.get.samples(adata, key="groups"))
    assert ec.get.studies(adata)["contrast"].tolist() == ["b - none", "`c` - `none`"]


def test_each_study_and_group_has_the_contrasts_that_its_labels_allow(caplog, tmp_path):
    parts = {"T": labelled([0, 2, 24]), "B": labelled([0, 2], seed=1)}
    adata = ad.concat(parts, label="cell_type", index_unique="-")
    ec.tl.de(adata, "group", contrast={"early": "2 - 0", "mean": "(2 + 24)/2 - 0"}, groupby="cell_type")
    assert "Skipped study 'mean' in 'B': no sample there is labelled '24'" in caplog.text
    ec.tl.de(parts["T"], "group", contrast={"early": "2 - 0", "mean": "(2 + 24)/2 - 0"})
    found = by_gene(ec.get.de(saved_and_read(adata, tmp_path)))
    assert_frame_equal(found.loc["T"], by_gene(ec.get.de(parts["T"])), check_index_type=False)
    ec.tl.de(adata, "group", contrast="2 - 0", study="cell_type", key_added="apart")
    np.testing.assert_allclose(by_gene(ec.get.de(adata, key="apart")).loc["B"]["se"], found.loc["B"]["se"])


def test_different_sums_of_one_fit_can_be_compared_and_equal_ones_cannot():
    adata = labelled(list("abcde"))
    contrasts = {"one": "(a + b)/2 - e", "two": "(c + d)/2 - e", "again": "2*e - a - b"}
    ec.tl.de(adata, "group", contrast=contrasts | {"apart": "(a + b - c - d)/2"}, method="limma")
    ec.tl.eci(adata, ["one", "two"], n_resamples=50)
    ec.tl.tost(adata, ["one", "two"])
    np.testing.assert_allclose(by_gene(ec.get.tost(adata))["pval_diff"], by_gene(ec.get.de(adata)).loc["apart"]["pval"])
    with refused(adata, "the same contrast"):
        ec.tl.eci(adata, ["one", "again"])


def test_a_genes_plot_shows_the_samples_of_several_contrasts_once():
    adata = make_study(6, 6)
    adata.obs["time"] = ["t5", "t120", "t15"] * 4
    ec.tl.de(adata, "time", contrast={"after": "(t15 + t120)/2 - t5", "late": "t120 - (t5 + t15)/2"})
    ax = ec.pl.gene(adata, "g0", show=False)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["t5", "t15", "t120"]
