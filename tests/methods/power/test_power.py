import numpy as np
import pandas as pd
import pytest
from support import fit, fitted_studies, make_study, refused, shared_control

import equichange as ec


def mixed_studies(n, seed):
    a, b = np.random.default_rng(0).uniform(0.5, 2, (2, 2000)) * np.resize([1, -1], 2000)
    a[400:], b[200:400], b[600:] = 0, 0, 0
    return fit(
        ec.pp.combine({"a": make_study(n, n, effect=a, seed=seed), "b": make_study(n, n, effect=b, seed=seed + 1)})
    )


def run(adata, *args, **options):
    ec.tl.power(adata, *args, **{"n_resamples": 20} | options)
    return ec.get.power(adata)


def test_prediction_matches_larger_studies():
    # One pilot's prediction and one study's calls each vary by about 8%, so several are averaged.
    predictions = pd.concat(run(mixed_studies(5, seed), n_samples=[20, 10]) for seed in (0, 2, 4))
    for n, rows in predictions.groupby("n_samples"):
        larger = [ec.tl.eci(mixed_studies(n, seed), n_resamples=0, copy=True) for seed in (6, 8, 10, 12)]
        calls = np.mean([(ec.get.eci(adata)["call"] != "none").sum() for adata in larger])
        assert rows["n_calls"].mean() == pytest.approx(calls, rel=0.2)
        assert rows["power"].mean() == pytest.approx(calls / 200, abs=0.12)
        assert rows["n_calls_low"].min() < calls < rows["n_calls_high"].max()


def test_a_shared_control_is_not_mistaken_for_shared_changes():
    pilots = [fit(shared_control(effect=np.zeros(2000), seed=seed), case=["a", "b"]) for seed in range(2)]
    tables = ec.pp.combine(dict(list(ec.get.de(pilots[0]).groupby("study"))))
    ignoring_it = run(tables, n_samples=20, n_pilot=5, independent=True).iloc[0]
    found = pd.concat(run(adata, n_samples=20) for adata in pilots)
    assert found["n_calls"].mean() < ignoring_it["n_calls"] / 3
    assert found["n_calls_low"].min() == 0 < ignoring_it["n_calls_low"]


def test_the_plot_and_tables():
    adata = fitted_studies(n_genes=300)
    options = {"n_samples": [3, 8], "n_resamples": 30}
    table = run(adata, n_jobs=1, **options)
    np.testing.assert_allclose(ec.pl.power(adata, show=False).lines[0].get_ydata(), table["n_calls"])
    tables = ec.pp.combine(dict(list(ec.get.de(adata).groupby("study"))))
    with refused(tables, "Pass its samples per group as `n_pilot`"):
        run(tables, **options)
    pd.testing.assert_frame_equal(run(tables, n_pilot=5, independent=True, **options), table)


@pytest.mark.parametrize(
    ("n_genes", "sizes", "message"), [(200, 1, "`n_samples`"), (200, [], "`n_samples`"), (50, 5, "at least 100 genes")]
)
def test_bad_input(n_genes, sizes, message):
    adata = fitted_studies(n_genes=n_genes)
    with refused(adata, message):
        ec.tl.power(adata, n_samples=sizes)


def test_simulate_eci_carries_its_truth():
    adata = ec.datasets.simulate_eci(n_samples=300, n_genes=400)
    truth = adata.var
    assert adata.X.min() >= 0
    assert ((truth["log_fc_a"] * truth["log_fc_b"] > 0) == (truth["call"] == "equivalent")).all()
    assert (truth["log_fc_b"] / truth["log_fc_a"])[truth["call"] == "equivalent"].between(1, 2.5).all()
    assert [(truth[column] == 0).sum() for column in ("log_fc_a", "log_fc_b")] == [140, 140]
    ec.tl.eci(fit(adata, study="study"), n_resamples=10)
    found = ec.get.eci(adata).set_index("gene").loc[adata.var_names]
    assert (found["log_fc_b"] - truth["log_fc_b"]).abs().median() < 0.1


def test_simulate_eci_draws_from_the_reference():
    reference = make_study(50, 50, effect=[5, 0, 0])
    change = reference.X[:50, 0].mean() - reference.X[50:, 0].mean()
    effects = ec.datasets.simulate_eci(reference=reference, n_genes=20).var["log_fc_a"]
    np.testing.assert_allclose(effects[effects != 0], change)
    with pytest.raises(ValueError, match="must hold log values"):
        ec.datasets.simulate_eci(reference=make_study(counts=True))
    with pytest.raises(ValueError, match="labelled 'tumour'"):
        ec.datasets.simulate_eci(reference=reference, case="tumour")
