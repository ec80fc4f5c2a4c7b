import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import by_gene, fit, fitted_studies, in_gene_order, make_study, make_table, refused, shared_control

import equichange as ec


def run(adata, *args, **options):
    ec.tl.tost(adata, *args, **options)
    return in_gene_order(ec.get.tost(adata))


def studies_of(adata):
    return (in_gene_order(table) for _, table in ec.get.de(adata).groupby("study"))


def test_published_method_is_welchs_test_on_standard_errors():
    adata = fitted_studies(n_case=7)
    table = run(adata, margin=1.5, method="published")
    (a, se_a), (b, se_b) = (study[["log_fc", "se"]].to_numpy().T for study in studies_of(adata))

    def welch(shift, sign, alternative):
        return stats.ttest_ind_from_stats(a + shift, se_a, 12, sign * b, se_b, 12, False, alternative).pvalue

    for column, sign in (("pval_equivalent", 1), ("pval_inverse", -1)):
        np.testing.assert_allclose(table[column], np.maximum(welch(-1.5, sign, "less"), welch(1.5, sign, "greater")))
    np.testing.assert_allclose(table["pval_diff"], welch(0, 1, "two-sided"))


def test_calibrated_pvalue_is_that_of_a_sum_of_two_t_errors():
    adata = ec.pp.combine({"a": make_table([1.0], 0.3, df=6), "b": make_table([1.2], 0.2, df=20)})
    rng = np.random.default_rng(0)
    errors = 0.3 * rng.standard_t(6, 10**6) + 0.2 * rng.standard_t(20, 10**6)
    assert run(adata, margin=1)["pval_equivalent"][0] == pytest.approx(np.mean(errors > 0.8), rel=0.1)


@pytest.mark.parametrize("design", ["independent", "unbalanced", "shared control"])
@pytest.mark.parametrize(("column", "sign"), [("pval_equivalent", 1), ("pval_inverse", -1)])
def test_level_at_the_margin(design, column, sign):
    first, second = np.full(20_000, 1.0), np.full(20_000, sign * 4.0)
    if design == "shared control":
        adata = shared_control(effect=first)
        adata.X[5:10] += second - first
        fit(adata, case=["a", "b"], normalize="none")
    else:
        sizes = (12, 3) if design == "unbalanced" else (5, 5)
        adata = ec.pp.combine({"a": make_study(*sizes, effect=first), "b": make_study(effect=second, seed=1)})
        fit(adata, normalize="none")
    assert 0.04 < (run(adata, margin=3)[column] < 0.05).mean() <= 0.055


def test_no_calls_when_nothing_changes():
    table = run(fitted_studies(n_case=30, n_control=30, effect=np.zeros(2000)), margin=1)
    assert (table["pval_equivalent"] < 0.05).mean() > 0.8
    assert not table["call"].isin(["equivalent", "inverse"]).any()


def test_calls_and_swapping():
    adata = ec.pp.combine({"a": make_table([2, 2, 2, 2, 0], 0.1), "b": make_table([2.1, -2, 0, 4, 0], 0.1)})
    table, swapped = run(adata, margin=0.5), run(adata, ["b", "a"], margin=0.5)
    assert table["call"].tolist() == ["equivalent", "inverse", "different", "different", "none"]
    np.testing.assert_allclose(swapped["diff"], -table["diff"])
    same = table.columns.drop(["diff", "log_fc_a", "log_fc_b", "direction"])
    assert (table["direction"][1], swapped["direction"][1]) == ("up_down", "down_up")
    pd.testing.assert_frame_equal(by_gene(swapped[same]), by_gene(table[same]))


@pytest.mark.parametrize("margin", [0, -1, np.nan, "1"])
def test_bad_margin(margin):
    adata = fitted_studies()
    with refused(adata, "`margin` must be a number above 0"):
        ec.tl.tost(adata, margin=margin)
