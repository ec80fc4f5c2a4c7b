"""Columns of `obs` as users write them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import fit, make_study, refused

import equichange as ec

AGES = [34, 51, 45, 62, 51, 34, 62, 45, 58, 58, 40, 71]


def study(**columns):
    adata = make_study(6, 6)
    adata.obs = adata.obs.assign(**columns)
    return adata


def pvals(adata):
    return ec.get.de(adata).sort_values("gene")["pval"].to_numpy()


def assert_same(first, second):
    np.testing.assert_allclose(pvals(first), pvals(second), rtol=1e-7)


def notes(adata):
    return " ".join(ec.get.studies(adata)["notes"])


@pytest.mark.parametrize(("name", "numbers"), [("batch", [1, 2, 3]), ("x", [0, 1, 2]), ("seqRun_no", [210, 305, 1200])])
@pytest.mark.parametrize("dtype", [int, float])
def test_numbered_batches_are_labels(name, numbers, dtype):
    column = np.array(numbers, dtype)[[0, 0, 1, 2, 1, 0, 2, 2, 1, 0, 2, 1]]
    expected = fit(study(batch=[f"b{number}" for number in column]), covariates="batch")
    assert_same(found := fit(study(**{name: column}), covariates=name), expected)
    assert "for labels" in notes(found)
    if name != "x":
        assert_same(fit(study(**{name: column}), formula=f"~ group + {name}"), expected)


@pytest.mark.parametrize(("name", "column"), [("age", [1, 2, 3] * 4), ("x", AGES), ("reads_per_lane", range(12))])
def test_amounts_stay_slopes(name, column):
    assert_same(fit(study(**{name: column}), covariates=name), fit(study(x=np.add(column, 0.5)), covariates="x"))


@pytest.mark.parametrize("word", ["n/a", "NULL", "#N/A", " nan", "-"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_word_for_missing_leaves_numbers_numbers(word, dtype):
    text = pd.Series([word, *map(str, AGES[1:])], dtype=dtype).array
    calls = [
        lambda adata: fit(adata, covariates="age"),
        lambda adata: fit(adata, formula="~ group + log(age)"),
        lambda adata: ec.tl.de(adata, "age", copy=True),
    ]
    for call in calls:
        assert_same(call(study(age=text)), call(study(age=[np.nan, *AGES[1:]])))


def test_numbers_stored_as_text_are_a_slope_unless_they_repeat():
    assert_same(fit(study(x=list(map(str, AGES))), covariates="x"), fit(study(x=AGES), covariates="x"))
    assert_same(fit(study(x=["5", "20", "7"] * 4), covariates="x"), fit(study(x=list("abc") * 4), covariates="x"))


def test_another_word_among_numbers_is_named():
    with refused(adata := study(age=["unknown", *map(str, AGES[1:])]), "numbers, but also 'unknown'"):
        fit(adata, covariates="age")
    fit(study(batch=["1", "2", "3", "pilot"] * 3), covariates="batch")


def test_a_word_for_missing_is_no_group_unless_it_is_named(caplog):
    labels = ["n/a"] * 2 + ["case"] * 4 + ["control"] * 6
    assert_same(fit(study(group=labels), control=None), fit(study()[2:].copy()))
    assert "'s0', 's1'" in caplog.text
    for case, control in [("+", "-"), ("NULL", "WT"), ("NA", "EU"), ("Aa", "aa"), ("Dl", "dl")]:
        assert_same(fit(study(group=[case] * 6 + [control] * 6), case=case, control=control), fit(study()))


def test_spaces_do_not_count_and_letter_case_is_refused():
    assert_same(fit(study(group=["case ", " case"] * 3 + ["control"] * 6)), fit(study()))
    assert_same(fit(study(lot=["a", "a ", "b"] * 4), block="lot"), fit(study(lot=list("aab") * 4), block="lot"))
    with refused(adata := study(group=["case", "Case"] * 3 + ["control"] * 6), "'case', 'Case'"):
        fit(adata)
    for argument in ("block", "donor", "covariates"):
        with refused(adata := study(lot=["a", "A", "b"] * 4), "'a', 'A'"):
            fit(adata, **{argument: "lot"})


@pytest.mark.parametrize("dtype", ["float32", "category"])
@pytest.mark.parametrize("case", [0.1, "0.1", float(np.float32(0.1))])
def test_a_float32_label_is_found(dtype, case):
    dose = pd.Series(np.repeat([0.1, 0], 6), dtype="float32").astype(dtype).array
    assert_same(fit(study(group=dose), case=case, control=0), fit(study()))


def test_a_sample_without_a_dose_is_left_out():
    adata = study(dose=["n/a", *map(str, [0, 0, 1, 1, 3, 3, 10, 10, 30, 30, 0])])[:, :10].copy()
    ec.tl.benchmark_dose(adata, "dose")
    assert "left out 's0'" in " ".join(ec.get.studies(adata, key="benchmark_dose")["notes"])


@pytest.mark.parametrize("removal", ["alone", "beside the groups", "shrunk"])
def test_a_batch_that_was_regressed_out_enters_the_model(removal):
    adata = study(lot=list("xxxxxyxyyyyy"))
    batch = (adata.obs["lot"] == "y").to_numpy() - 0.5
    columns = np.column_stack([batch, np.ones(12), *([adata.obs["group"] == "case"] if removal != "alone" else [])])
    adata.X -= np.outer(batch, np.linalg.lstsq(columns, adata.X)[0][0]) * (0.8 if removal == "shrunk" else 1)
    assert_same(fit(adata.copy(), covariates="lot"), fit(adata))
    assert "'lot', which has been regressed out" in notes(adata)
    assert "regressed" not in notes(fit(study(lot=list("xxxxxyxyyyyy"))))


@pytest.mark.parametrize("formula", ["~ stage", "~ C(stage)"])
def test_a_coefficient_keeps_its_reference_in_every_fit(formula, caplog):
    stages = ["ctrl", "mild", "severe"] * 2 + ["mild", "severe"] * 3
    options = {"formula": formula, "contrast": {"x": f"{formula[2:]}[T.severe]"}}
    with refused(adata := study(stage=stages), "no sample there is labelled 'ctrl'"):
        ec.tl.de(adata, study="group", **options)
    ec.tl.de(adata, groupby="group", **options)
    assert ec.get.studies(adata)["group"].tolist() == ["case"]
    assert "'ctrl'" in caplog.text
    weights = {f"{formula[2:]}[T.severe]": 1, f"{formula[2:]}[T.mild]": -1}
    ec.tl.de(adata, study="group", formula=formula, contrast={"x": weights}, key_added="both")
    found = ec.get.de(adata, key="both").query("study == 'control'").set_index("gene")["log_fc"][adata.var_names]
    np.testing.assert_allclose(found, adata.X[7::2].mean(axis=0) - adata.X[6::2].mean(axis=0), atol=0.1)


def test_the_donors_are_the_replicates_of_a_difference_of_slopes():
    rng = np.random.default_rng(0)
    donor, time = np.repeat(np.arange(10), 6), np.tile(np.arange(6), 10)
    slopes = rng.normal(0, 0.14, (10, 1000)) + 0.5 * np.outer(np.arange(10) >= 5, np.arange(1000) < 100)
    values = rng.normal(8, 1, (10, 1000))[donor] + slopes[donor] * time[:, None] + rng.normal(0, 0.2, (60, 1000))
    obs = pd.DataFrame({"donor": donor, "time": time, "group": np.where(donor < 5, "a", "b")}).rename(index=str)
    adata = ad.AnnData(values, obs=obs)
    ec.tl.de(adata, formula="~ group * time", contrast={"x": "group[T.b]:time"}, donor="donor")
    found = ec.get.de(adata).set_index("gene")["pval"][adata.var_names].to_numpy()
    assert 0.025 < np.mean(found[100:] < 0.05) < 0.075
    assert np.mean(found[:100] < 0.01) > 0.9


@pytest.mark.parametrize("word", ["unknown", "null", "-"])
def test_the_labels_that_the_rest_pools_are_named(word):
    adata = study(group=["control"] * 6 + ["case"] * 4 + [word] * 2)
    pooled = ", ".join(map(repr, sorted(["control", word])))
    assert f"pooled {pooled} as the controls" in notes(ec.tl.de(adata, "group", case="case", copy=True))
    assert "pooled" not in notes(ec.tl.de(adata, "group", case="case", control=["control", word], copy=True))
    assert "pooled" not in notes(ec.tl.de(study(), "group", case="case", copy=True))


@pytest.mark.parametrize("model", [{"covariates": "x"}, {"formula": "~ group + x"}])
def test_a_slope_over_few_repeated_numbers_is_noted(model):
    numbers = [101, 205, 310] * 4
    assert "the 3 values of 'x' as a slope" in notes(fit(study(x=numbers), **model))
    assert_same(fit(study(x=pd.Categorical(numbers)), **model), fit(study(x=list("abc") * 4), **model))
    for column in (pd.Categorical(numbers), AGES, [101, 205] * 6):
        assert "slope" not in notes(fit(study(x=column), **model))
