"""RBM against slow and obvious refits, R's output, and simulations."""

import logging
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import by_gene, external, external_study, fit, fitted_studies, make_study, refused, saved_and_read

import equichange as ec
from equichange._methods.rbm.stats import normal_scores
from equichange._numerics.model.fit import fit_limma
from equichange._numerics.model.linear import Design, fit_linear
from equichange._numerics.model.moderation import moderate
from equichange._numerics.resample.draws import null_bootstrap, null_permutations
from equichange._numerics.resample.engine import Engine, Model, ModeratedEngine, resolution
from equichange._numerics.resample.pooled_null import PooledNull, tie_thresholds
from equichange._store.studies import read_studies, write_studies


def result(adata, **options):
    ec.tl.rbm(adata, **options)
    return ec.get.de(adata, key="rbm").set_index("gene").loc[adata.var_names]


def relabelled_scores(values, labelings, blocks, *, prior, statistic):
    """Fit each labelling from scratch. Returns labellings × genes, larger for more extreme."""
    designs = [Design(np.array(labels, float), np.zeros((len(labels), 0)), blocks) for labels in labelings]
    held, scores = fit_limma(values, designs[0]).prior, []
    for design in designs:
        linear = fit_linear(values, design)
        variance, df = moderate(linear.variance, linear.df, held if prior == "fit" else fit_limma(values, design).prior)
        t = np.abs(linear.effect) / (np.sqrt(variance) * linear.unscaled_se)
        scores.append(t if statistic == "t" else stats.norm.isf(stats.t.sf(t, df)))
    return np.array(scores)


def assert_counts_match(adata, scores, **options):
    observed = scores[0] - 1e-9
    estimable = ~np.isnan(scores)
    pval = (scores >= observed).sum(axis=0) / estimable.sum(axis=0)
    order = np.argsort(-observed)
    steps = [np.mean((scores[:, order[k:]] >= observed[gene]).any(axis=1)) for k, gene in enumerate(order)]
    # Hill's expansion may order two nearly equal p-values the other way.
    slack = 1e-12 if options["statistic"] == "t" else 1e-3
    ours = result(adata, **options)
    np.testing.assert_allclose(ours["pval"], pval)
    np.testing.assert_allclose(ours["padj"], stats.false_discovery_control(pval))
    fwer = np.maximum.accumulate(np.maximum(steps, pval[order]))
    np.testing.assert_allclose(ours["pval_fwer"].to_numpy()[order], fwer)
    pooled = [np.mean(scores[estimable] >= threshold) for threshold in observed]
    np.testing.assert_allclose(result(adata, pool=True, **options)["pval"], pooled, atol=slack)


@pytest.mark.parametrize(("prior", "statistic"), list(product(["fit", "resampled"], ["t", "pval"])))
@pytest.mark.parametrize(("n_case", "n_control"), [(4, 4), (3, 5)])
def test_exact_p_values_equal_refits_of_every_labelling(n_case, n_control, prior, statistic, monkeypatch):
    monkeypatch.setattr(
        "equichange._numerics.resample.engine.tiles", lambda n, *_, **__: [slice(i, i + 7) for i in range(0, n, 7)]
    )
    adata = make_study(n_case, n_control, n_genes=60)
    adata.X[0, :8] = adata.X[[1, 6, 7], 20] = np.nan
    labelings = [np.isin(range(8), cases) for cases in combinations(range(8), n_case)]
    scores = relabelled_scores(adata.X.T, labelings, np.zeros(8, int), prior=prior, statistic=statistic)
    assert_counts_match(fit(adata), scores, prior=prior, statistic=statistic)


@pytest.mark.parametrize("prior", ["fit", "resampled"])
def test_pairs_are_swapped_and_ratios_flipped(prior):
    adata = make_study(6, 6, n_genes=50)
    flips = np.array(list(product([1, 0], repeat=6)))
    options = {"prior": prior, "statistic": "t"}
    scores = relabelled_scores(adata.X.T, np.hstack([flips, 1 - flips]), np.tile(range(6), 2), **options)
    assert_counts_match(fit(adata, block="donor"), scores, **options)

    ratios = make_study(3, 3, n_genes=50)
    ratios.X = adata.X[:6] - adata.X[6:]
    ec.tl.de_ratios(ratios)
    assert_counts_match(ratios, relabelled_scores(ratios.X.T, 2 * flips - 1, None, **options), **options)


@pytest.mark.parametrize("blocks", [None, [0] * 10, [0] * 4 + [1] * 6, [0, 0, 1, 1, 2, 2, 2, 3, 3, 3]])
@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_null_resamples_refit_the_moved_residuals(blocks, bootstrap, weighted):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 10)) * rng.lognormal(size=(30, 1))
    weights = rng.uniform(0.5, 2, values.shape) if weighted else None
    values[:3, 4] = np.nan
    blocks = None if blocks is None else np.array(blocks)
    design = Design(np.tile([1.0, -1.0 if blocks is None else 0.0], 5), rng.normal(size=(10, 1)), blocks)
    model = Model(values, design, weights, fit_limma(values, design, weights=weights).prior)
    resamples = null_bootstrap(design, 12, rng) if bootstrap else null_permutations(design, 12, rng)[0]
    assert (resamples.samples[0] == np.arange(10)).all()
    residuals = np.where(np.isnan(values), np.nan, model.null_residuals)
    effect, _, variance, _ = Engine(model, resamples).least_squares(slice(None))
    held = ModeratedEngine(model, resamples, hold_prior=True).refit(slice(None))
    for r, samples in enumerate(resamples.samples):
        moved = residuals[:, samples] * resamples[r : r + 1].signs
        slow = fit_linear(moved, design, None if weights is None else weights[:, samples])
        np.testing.assert_allclose(effect[:, r], slow.effect, atol=1e-9)
        np.testing.assert_allclose(variance[:, r], slow.variance, atol=1e-9)
        own = Model(moved, design, None if weights is None else weights[:, samples], model.prior)
        factor = model.null_variance / own.null_variance
        np.testing.assert_allclose(held.effect[:, r], slow.effect * np.sqrt(factor), atol=1e-9)
        se = np.sqrt(moderate(slow.variance * factor, slow.df, model.prior)[0]) * slow.unscaled_se
        np.testing.assert_allclose(held.se[:, r], se)


@pytest.mark.parametrize(
    ("effect", "blocks", "smallest"),
    [
        ([1, 1, 1, 0, 0, 0], [0] * 6, 2 / 20),
        ([1, 1, 0, 0, 0], [0] * 5, 1 / 10),
        ([1, 0] * 4, [0, 0, 1, 1, 2, 2, 3, 3], 2 / 16),
        ([1, 1, -1], None, 2 / 8),
    ],
)
def test_resolution_counts_mirror_images(effect, blocks, smallest):
    design = Design(np.array(effect, float), np.zeros((len(effect), 0)), None if blocks is None else np.array(blocks))
    resamples, complete = null_permutations(design, 100, np.random.default_rng(0))
    assert complete
    assert resolution(design, resamples) == pytest.approx(smallest)


@pytest.mark.parametrize("n_genes", [1, 2, 500])
def test_pooled_counts_equal_direct_comparisons(n_genes):
    rng = np.random.default_rng(0)
    observed = np.concatenate([rng.normal(size=n_genes), 1 + rng.random(n_genes // 5) * 1e-4, [0.0] * (n_genes // 9)])
    values = np.concatenate([rng.standard_cauchy(3000), observed, -observed, [np.inf, -np.inf, 1e-30]])
    null = PooledNull(observed)
    null.add(values)
    null.add(np.array([np.nan, -np.nan]))
    beyond = np.abs(values).astype(np.float32) >= tie_thresholds(observed).astype(np.float32)[:, None]
    np.testing.assert_allclose(null.two_sided(), beyond.mean(axis=1))
    same_side = np.signbit(values) == (observed < 0)[:, None]
    np.testing.assert_allclose(null.same_side(), (beyond & same_side).mean(axis=1))


@pytest.mark.parametrize(("df", "tolerance"), [(1.0, 0.11), (3.0, 2e-3), (8.0, 1e-4), (100.0, 1e-7)])
def test_normal_scores_have_the_p_values_of_t(df, tolerance):
    t = np.geomspace(0.01, 30, 200)[None]
    scores = normal_scores(t, np.full(t.shape, df))
    np.testing.assert_allclose(scores, stats.norm.isf(stats.t.sf(t, df)), rtol=tolerance)
    assert (np.diff(normal_scores(t**5, np.full(t.shape, df))) > 0).all()


@pytest.mark.parametrize(
    ("options", "column"),
    [({"prior": p, "resampling": r}, r) for p, r in product(["fit", "resampled"], ["permutation", "bootstrap"])],
)
def test_agrees_with_the_r_package(options, column):
    expected = pd.read_csv(external("reference/rbm/expected.csv"), index_col=0)
    ours = result(fit(external_study("reference/rbm/ovarian")), n_resamples=2000, **options)
    np.testing.assert_allclose(ours["stat"], expected["stat"], atol=1e-8)
    assert (ours["pval"] - expected[f"pval_{column}"]).abs().mean() <= 0.02


@pytest.mark.parametrize("design", ["plain", "unbalanced", "paired", "counts", "covariate", "mostly changed"])
def test_unchanged_genes_hold_their_level(design):
    sizes = (3, 12) if design == "unbalanced" else (7, 7)
    effect = 3.0 * (np.arange(10_000) < 5000) if design == "mostly changed" else np.zeros(5000)
    adata = make_study(*sizes, effect=effect, counts=design == "counts")
    if design == "covariate":
        adata.obs["age"] += 20 * (adata.obs["group"] == "case")
        adata.X += 0.1 * adata.obs[["age"]].to_numpy()
    if design == "unbalanced":
        adata.X = np.exp((adata.X - 7) / 2)
    options = {"paired": {"block": "donor"}, "covariate": {"covariates": "age"}, "unbalanced": {"log_base": 2}}
    pval = result(fit(adata, **options.get(design, {})), n_resamples=199)["pval"][effect == 0].dropna()
    assert pval.min() > 0
    assert 0.035 < (pval <= 0.05).mean() < 0.06  # 0.05 and three standard errors


@pytest.mark.parametrize("method", ["rbm", "sam"])
def test_covariates_do_not_shrink_the_resamples(method):
    """With equal variances the prior is all of the denominator, so nothing else would make up for it."""
    rng = np.random.default_rng(0)
    adata = make_study(5, 5, n_genes=5000)
    adata.X = rng.normal(size=adata.shape)
    adata.obs[["x", "y"]] = rng.normal(size=(10, 2))
    getattr(ec.tl, method)(fit(adata, covariates=["age", "x", "y"]), n_resamples=199)
    assert 0.035 < (ec.get.de(adata, key=method)["pval"] <= 0.05).mean() < 0.06


def test_rounded_values_keep_their_ties():
    adata = make_study(4, 4)
    whole = np.random.default_rng(0).integers(0, 4, adata.shape)
    adata.X = 1000.7 + whole * 0.1
    sums = np.abs([2 * whole[list(cases)].sum(axis=0) - whole.sum(axis=0) for cases in combinations(range(8), 4)])
    ours = result(fit(adata, method="limma", scale="log"))["pval"]
    np.testing.assert_allclose(ours.dropna(), (sums >= sums[0]).mean(axis=0)[ours.notna()])


@pytest.mark.parametrize("options", [{}, {"pool": True}, {"resampling": "bootstrap", "statistic": "pval"}])
def test_threads_gene_order_and_signs_change_nothing(options):
    adata = make_study(8, 7, n_genes=400)
    columns = ["pval", "padj", "pval_fwer"]
    expected = result(fit(adata.copy()), n_jobs=1, **options)[columns]
    pd.testing.assert_frame_equal(result(fit(adata.copy()), n_jobs=2, **options)[columns], expected, check_exact=True)
    assert not result(fit(adata.copy()), rng=1, **options)[columns].equals(expected)
    mirrored = adata[:, ::-1].copy()
    mirrored.X = -mirrored.X
    pd.testing.assert_frame_equal(result(fit(mirrored), **options)[columns].iloc[::-1], expected)


def test_groups_keep_the_fit_and_survive_saving(tmp_path):
    adata = make_study(10, 10)
    adata.obs["type"] = ["CD4/CD8 T", "B"] * 10
    adata.X[:, 3] = 1
    before = by_gene(ec.get.de(fit(adata, groupby="type")))
    ec.tl.rbm(adata)
    ec.tl.sam(adata)
    read = saved_and_read(adata, tmp_path)
    pd.testing.assert_frame_equal(by_gene(ec.get.de(adata)), before)
    ours = by_gene(ec.get.de(adata, key="rbm"))
    assert set(ours) == {*before, "pval_fwer"}
    copied = ["log_fc", "se", "df", "mean_expr", "stat"]
    pd.testing.assert_frame_equal(ours[copied], before[copied])
    assert ours.xs("g3", level="gene")["pval"].isna().all()
    pd.testing.assert_frame_equal(by_gene(ec.get.de(read, key="rbm")), ours)
    pd.testing.assert_frame_equal(ec.get.sam(read), ec.get.sam(adata))
    source = {"de_key": "de", "fingerprint": read_studies(read, "de")[0].fingerprint}
    assert source.items() <= read_studies(read, "rbm")[0].extras.items()


@pytest.mark.parametrize("method", ["rbm", "sam"])
def test_eci_takes_the_resampled_p_values(method):
    adata = fitted_studies()
    copied = getattr(ec.tl, method)(adata, copy=True)
    assert method not in adata.uns
    ec.tl.eci(copied, de_key=method, n_resamples=50)
    larger = ec.get.de(copied, key=method).groupby("gene")["pval"].max()
    np.testing.assert_allclose(by_gene(ec.get.eci(copied))["pval"], larger)


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [
        (3, {}, "only 20 arrangements, so no p-value can be below 0.1. Add replicates"),
        (3, {"pool": True}, "no `padj` can be below 0.1"),
        (4, {}, "at least 115 of the 200 genes to pass together. Use `pool=True`."),
        (9, {"n_resamples": 10}, "Raise `n_resamples`"),
        (9, {"n_resamples": 50}, "or raise `n_resamples`"),
        (4, {"pool": True}, None),
    ],
)
def test_too_few_arrangements_are_explained_and_the_remedy_works(n, options, message, caplog):
    with caplog.at_level(logging.WARNING, "equichange"):
        ours = result(fit(make_study(n, n, effect=4.0 * (np.arange(200) < 20))), **options)
    assert (ours["padj"] < 0.05).any() == (message is None)
    assert message in caplog.text if message else not caplog.text


@pytest.mark.parametrize("method", ["rbm", "sam"])
def test_refusals(method, caplog):
    test, other = getattr(ec.tl, method), "sam" if method == "rbm" else "rbm"
    adata = make_study()
    with refused(adata, "Run `tl.de` first"):
        test(adata)
    getattr(ec.tl, other)(fit(adata))
    for options, message in [
        ({"key_added": "de"}, "must not overwrite"),
        ({"key_added": other}, "must not overwrite"),
        ({"de_key": other}, "Pass `de_key='de'`"),
        ({"studies": ["x"]}, "no study 'x'"),
        ({"n_resamples": 3}, "`n_resamples`"),
        ({"prior": "none"} if method == "rbm" else {"s0": -1}, "must be"),
    ]:
        with refused(adata, message):
            test(adata, **options)

    table = replace(read_studies(adata, "de")[0], name="table", fit=None, kind="table")
    write_studies(adata, "de", [table])
    with refused(adata, "imported tables lack: 'table'"):
        test(adata, ["case", "table"])
    test(adata)
    assert "They are skipped" in caplog.text
    adata.X[0, 0] += 1
    with refused(adata, "have changed"):
        test(adata)


@pytest.mark.parametrize("n_genes", [1, 2, 30])
def test_few_genes(n_genes):
    adata = fit(make_study(effect=np.full(n_genes, 20.0)))
    for prior in ("fit", "resampled"):
        np.testing.assert_allclose(result(adata, prior=prior)["pval"], 2 / 252)
