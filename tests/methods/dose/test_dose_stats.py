"""The curve fits, priors and posteriors against slow and obvious versions, and against known truth."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from equichange._methods.dose.stats import analysis, potency
from equichange._methods.dose.stats.analysis import Ec50Settings, Ec50Status
from equichange._methods.dose.stats.prior import Ec50Prior, estimate_prior, normal_posterior
from equichange._methods.dose.stats.screen import screen
from equichange._methods.dose.stats.series import DoseDesign, Series
from equichange._numerics.threads import limited_threads

DOSE = np.repeat([0, 25, 150, 350, 450, 550, 800, 1000.0], [6] + [3] * 7)
ALL = Ec50Settings(select=False)
UNSHRUNK = Ec50Settings(select=False, prior=None)


def analyse(values, dose, settings):
    series = Series(values.T, DoseDesign.of(dose))
    return analysis.analyse(series, screen(series), settings)


def compare_potency(a, b, alpha):
    return potency.compare_potency(*(Series(values.T, DoseDesign.of(dose)) for values, dose in (a, b)), alpha=alpha)


def curve(dose, b, c, d, log_ec50):
    with np.errstate(divide="ignore"):
        return c + (d - c) * special.expit(-b * (np.log(dose)[:, None] - log_ec50))


def simulate(n_genes, dose=DOSE, *, seed=0, sd=0.1, missing=0.0, centre=5.8):
    rng = np.random.default_rng(seed)
    b = rng.choice([-1, 1], n_genes) * rng.lognormal(1, 0.4, n_genes)
    truth = b, np.full(n_genes, 5.0), 5 + rng.uniform(0.8, 3, n_genes), rng.normal(centre, 0.5, n_genes)
    values = curve(dose, *truth) + rng.normal(0, sd, (len(dose), n_genes))
    return np.where(rng.random(values.shape) < missing, np.nan, values), truth


def grid_rss(y, dose, log_ec50s, slopes):
    """Regress y on every sigmoid: slopes × EC50s."""
    dose, y = dose[~np.isnan(y)], y[~np.isnan(y)] - np.nanmean(y)
    shapes = np.stack([curve(dose, -slope, 0, 1, log_ec50s) for slope in slopes])
    shapes -= shapes.mean(axis=1, keepdims=True)
    return y @ y - (y @ shapes) ** 2 / ((shapes**2).sum(axis=1) + 1e-300)


DESIGNS = {
    "paper": (DOSE, 0.0),
    "missing values": (DOSE, 0.15),
    "no control": (np.repeat([30, 100, 200, 400, 800, 3000.0], [2, 3, 4, 2, 3, 2]), 0.0),
    "four doses": (np.repeat([0, 100, 400, 1600.0], 3), 0.0),
    "no replicates": (np.geomspace(10, 5000, 20), 0.0),
    "wide": (np.repeat([0, *np.geomspace(1e-2, 1e6, 9)], 2), 0.0),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_fit_is_as_good_as_scipy_started_at_the_truth(design):
    dose, missing = DESIGNS[design]
    values, truth = simulate(20, dose, missing=missing)
    fit = analyse(values, dose, UNSHRUNK).columns
    residuals = values - curve(dose, fit["b"], fit["c"], fit["d"], fit["log_ec50_raw"])
    np.testing.assert_allclose(np.nansum(residuals**2, axis=0), fit["rss"], rtol=1e-6)
    assert (fit["c"] < fit["d"]).all()
    for y, start, rss in zip(values.T, np.transpose(truth), fit["rss"], strict=True):
        found = optimize.least_squares(lambda p, y=y: np.nan_to_num(y - curve(dose, *p)[:, 0]), start, max_nfev=50)
        assert rss <= 2 * found.cost * 1.002


def test_exact_curves_are_recovered():
    values, truth = simulate(30, sd=0)
    fit = analyse(values, DOSE, ALL).columns
    for name, expected in zip(["b", "c", "d", "log_ec50"], truth, strict=True):
        np.testing.assert_allclose(fit[name], expected, atol=1e-3)


def test_ec10_and_ec20_reach_their_share_of_the_effect():
    values, _ = simulate(30)
    fit = analyse(values, DOSE, ALL).columns
    for percent in 10, 20, 50:
        reached = np.diag(curve(fit[f"ec{percent}"], -np.abs(fit["b"]), 0, 100, fit["log_ec50"]))
        np.testing.assert_allclose(reached, percent)


def test_wald_error_matches_scipy():
    values, truth = simulate(10, centre=5.5)
    fit = analyse(values, DOSE, Ec50Settings(select=False, prior=None, posterior="normal")).columns
    # On a ridge, the error depends on where an optimiser stops.
    bounded = np.flatnonzero((fit["se"] < 1) & (np.abs(fit["b"]) < 5))
    assert len(bounded) >= 4
    for gene, start in zip(bounded, np.transpose(truth)[bounded], strict=True):
        estimate, covariance = optimize.curve_fit(lambda *p: curve(*p)[:, 0], DOSE, values[:, gene], start)
        se = np.sqrt(covariance[3, 3])
        assert fit["se"][gene] == pytest.approx(se, rel=0.01)
        assert fit["ci_high"][gene] == pytest.approx(estimate[3] + stats.t.ppf(0.975, 23) * se, abs=0.005)


def test_interval_and_posterior_mean_match_brute_force():
    values, _ = simulate(25, missing=0.05)
    result = analyse(values, DOSE, ALL)
    fit, prior = result.columns, result.prior
    log_ec50s, slopes = np.arange(3, 9, 0.01), np.geomspace(0.1, 54, 500)
    misses, shrunken = [], fit["log_ec50"][fit["in_prior"]]
    centre, spread = np.median(shrunken), stats.median_abs_deviation(shrunken, scale="normal")
    for gene in range(8):
        y = values[:, gene]
        df = np.isfinite(y).sum() - 4
        ratio = grid_rss(y, DOSE, log_ec50s, slopes) / fit["rss"][gene]
        inside = log_ec50s[ratio.min(axis=0) <= 1 + stats.f.ppf(0.95, 1, df) / df]
        interval = np.clip([fit["ci_low"][gene], fit["ci_high"][gene]], 3, 9)
        np.testing.assert_allclose(interval, inside[[0, -1]], atol=0.03)
        posterior = (ratio ** (0.25 - df / 2)).sum(axis=0) * np.isin(log_ec50s, inside)
        posterior *= stats.norm.pdf(log_ec50s[:, None], prior.means, prior.sds) @ prior.weights
        if np.isfinite(fit["ci_high"][gene]):
            ec10s = (log_ec50s - np.log(9) / slopes[:, None])[ratio <= 1 + stats.f.ppf(0.95, 1, df) / df]
            limits = np.log([fit["ec10_low"][gene], fit["ec10_high"][gene]])
            misses.extend(np.abs(limits - [ec10s.min(), ec10s.max()]) / np.ptp(ec10s))
        mean, raw = np.average(log_ec50s, weights=posterior), fit["log_ec50_raw"][gene]
        typical = stats.norm.pdf(min(raw, centre), centre, spread) / stats.norm.pdf(0, 0, spread)
        assert fit["log_ec50"][gene] == pytest.approx(raw + typical * (mean - raw) if mean > raw else mean, abs=0.02)
    # The EC10's limits are sought at the profile's nodes, and can miss a step right at a dose.
    assert np.median(misses) < 0.02
    assert max(misses) < 0.2


@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover_and_shrinkage_helps(design):
    dose, missing = DESIGNS[design]
    values, (b, *_, truth) = simulate(1500, dose, missing=missing)
    fit = analyse(values, dose, ALL).columns
    assert np.mean((fit["ci_low"] <= truth) & (truth <= fit["ci_high"])) > 0.93
    for percent in 10, 20:
        dose_of = np.exp(truth - np.log(100 / percent - 1) / np.abs(b))
        outside = (dose_of < fit[f"ec{percent}_low"]) | (dose_of > fit[f"ec{percent}_high"])
        assert outside.mean() < 0.08
    assert np.nanmean((fit["log_ec50"] - truth) ** 2) < np.nanmean((fit["log_ec50_raw"] - truth) ** 2)
    assert not ((fit["log_ec50"] < fit["ci_low"]) | (fit["log_ec50"] > fit["ci_high"])).any()


def test_priors_follow_their_definitions():
    rng = np.random.default_rng(0)
    estimates = np.concatenate([rng.normal(0, 0.5, 4000), rng.normal(5, 1, 1000)])
    ml, robust, mixture = (estimate_prior(estimates, kind) for kind in ("ml", "robust", "mixture"))
    np.testing.assert_allclose([ml.means[0], ml.sds[0]], [estimates.mean(), estimates.std(ddof=1)])
    mad = stats.median_abs_deviation(estimates, scale="normal")
    np.testing.assert_allclose([robust.means[0], robust.sds[0]], [np.median(estimates), mad], rtol=1e-5)
    at = np.linspace(-2, 8, 50)
    cdf = stats.norm.cdf(at[:, None], mixture.means, mixture.sds) @ mixture.weights
    np.testing.assert_allclose(cdf, 0.8 * stats.norm.cdf(at, 0, 0.5) + 0.2 * stats.norm.cdf(at, 5), atol=0.02)


@pytest.mark.parametrize("kind", ["ml", "robust", "mixture"])
def test_tied_estimates_give_a_proper_prior(kind):
    prior = estimate_prior(np.full(200, 3.0), kind)
    np.testing.assert_allclose(prior.means, 3)
    assert (prior.sds > 0).all()


def test_steps_between_doses_do_not_collapse_the_prior():
    dose = np.repeat([0, 1, 10, 100, 1000.0], 3)
    rng = np.random.default_rng(0)
    values = curve(dose, -3, 5, 7, np.log(100) + rng.normal(0, 0.3, 300)) + rng.normal(0, 0.1, (15, 300))
    result = analyse(values, dose, ALL)
    assert result.prior.sds[0] > 0.3
    assert np.abs(result.columns["b"]).max() < 10  # the data allow any steeper slope, and ask for none


def test_normal_posterior_matches_numerical_integration():
    prior = Ec50Prior(np.array([0.7, 0.3]), np.array([0.0, 3.0]), np.array([0.5, 1.5]))
    estimates, errors = np.array([0.2, 2.0, 9.0, 1.0]), np.array([0.1, 1.0, 3.0, np.inf])
    at = np.linspace(-10, 15, 50_001)
    density = stats.norm.pdf(at[:, None], prior.means, prior.sds) @ prior.weights
    for estimate, se, *found in zip(estimates, errors, *normal_posterior(estimates, errors, prior, 0.05), strict=True):
        posterior = density * np.exp(-(((at - estimate) / se) ** 2) / 2)
        posterior /= posterior.sum()
        expected = [posterior @ at, *np.interp([0.025, 0.975], posterior.cumsum(), at)]
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("prior", ["ml", "robust", "mixture", None])
@pytest.mark.parametrize("posterior", ["grid", "normal"])
def test_the_unit_of_the_doses_only_scales_the_result(prior, posterior):
    values, _ = simulate(150, centre=6.5)
    settings = Ec50Settings(prior=prior, posterior=posterior, select=False)
    plain, nano = analyse(values, DOSE, settings), analyse(values, DOSE * 1e-9, settings)
    np.testing.assert_array_equal(plain.status, nano.status)
    for name in "ec50", "ec10", "ec20":
        np.testing.assert_allclose(nano.columns[name], plain.columns[name] * 1e-9, rtol=1e-9)


def test_order_sign_and_threads_do_not_matter():
    values, _ = simulate(1200, missing=0.05)
    rng = np.random.default_rng(1)
    samples, genes = rng.permutation(len(DOSE)), rng.permutation(1200)
    with limited_threads(1):
        plain = analyse(values, DOSE, ALL).columns
    np.testing.assert_array_equal(analyse(values, DOSE, ALL).columns["ec50"], plain["ec50"])
    changed = analyse(3 - values[samples][:, genes], DOSE[samples], ALL).columns
    np.testing.assert_allclose(changed["log_ec50"], plain["log_ec50"][genes], atol=1e-3)
    np.testing.assert_array_equal(np.sign(changed["b"]), -np.sign(plain["b"][genes]))


@pytest.mark.parametrize("select", [True, False])
def test_each_kind_of_gene_gets_its_status(select):
    level = np.unique(DOSE, return_inverse=True)[1]
    shapes = [
        (curve(DOSE, -3, 0, 2, 5.7)[:, 0], Ec50Status.fitted),
        (curve(DOSE, 3, 0, 0.4, 5.0)[:, 0], Ec50Status.weak if select else Ec50Status.fitted),
        (np.zeros(27), Ec50Status.flat),
        (3 * (DOSE / 1000) ** 2, Ec50Status.outside_range),
        (2.0 * (DOSE > 0), Ec50Status.outside_range),
        (np.array([0, 1, 1, 0.5, 0, -0.5, -1, -1])[level], Ec50Status.not_monotone),
        (np.array([0, 0, 1, 2, 2, 1, 0.3, 0])[level], Ec50Status.not_monotone),
        (np.where(level < 3, level, np.nan), Ec50Status.not_tested),
        (np.full(27, np.nan), Ec50Status.not_tested),
        # The study has doses above this EC50, but the gene has no values there.
        (np.where(DOSE < 500, curve(DOSE, -3, 0, 9, 6.6)[:, 0], np.nan), Ec50Status.outside_range),
    ]
    noise = np.random.default_rng(0).normal(0, 0.03, (27, 1))
    noise -= (np.bincount(level, noise[:, 0]) / np.bincount(level))[level, None]
    values = np.column_stack([7 + noise[:, 0] + shape for shape, _ in shapes] + [np.full(27, 3.322)])
    result = analyse(values, DOSE, Ec50Settings(select=select))
    assert list(result.status) == [status for _, status in shapes] + [Ec50Status.flat]
    assert np.isnan(result.columns["ec50"][[2, 7, 8, -1]]).all()
    assert np.isnan(result.columns["ec50"][[1, 5, 6]]).all() == select


def test_the_order_of_the_doses_finds_more_than_an_anova_and_holds_the_level():
    rng = np.random.default_rng(0)
    sd = 1 / np.sqrt(rng.chisquare(6, 8000))
    values = sd * (rng.normal(size=(27, 8000)) + 2 * curve(DOSE, -2, 0, 1, 5.8) * (np.arange(8000) < 1000))
    pval = screen(Series(values.T, DoseDesign.of(DOSE))).pval
    anova = stats.f_oneway(*(values[dose == DOSE] for dose in np.unique(DOSE))).pvalue
    assert np.mean(pval[:1000] < 0.01) > 1.6 * np.mean(anova[:1000] < 0.01)
    assert 0.004 < np.mean(pval[1000:] < 0.01) < 0.016


@pytest.mark.parametrize("dose", [DOSE, np.r_[0, 0, np.geomspace(10, 1000, 14)]], ids=["replicates", "none"])
@pytest.mark.parametrize("factor", [1, 1.3, 3])
def test_a_noisy_dose_is_measured_and_gives_no_false_genes(dose, factor):
    values = np.random.default_rng(0).normal(size=(len(dose), 6000)) * np.where(dose == dose.max(), factor, 1)[:, None]
    values[:, :1000] += curve(dose, -2, 0, 6, 5.5)
    tests = screen(Series(values.T, DoseDesign.of(dose)))
    assert (tests.dose_variances[:-1] == 1).all()
    assert tests.dose_variances[-1] == pytest.approx(factor**2, rel=0.3)
    assert np.mean(tests.pval[1000:] < 0.01) < 0.017
    assert np.mean(tests.padj[:1000] < 0.05) > 0.98


def test_one_odd_sample_makes_no_noisy_dose():
    values = np.random.default_rng(0).normal(size=(3000, 27)) * np.where(np.arange(27) == 26, 2, 1)
    assert (screen(Series(values, DoseDesign.of(DOSE))).dose_variances == 1).all()


@pytest.mark.parametrize(
    ("levels", "slope"),
    [([0, 0.1, 0.3, 1, 3, 10, 30, 100], 2), ([0, 0.01, 0.1, 1, 10, 100], 1)],
    ids=["steep", "shallow"],
)
def test_sensitive_genes_are_not_pulled_to_the_bulk(levels, slope):
    dose, rng = np.repeat(levels, 3), np.random.default_rng(0)
    truth = np.r_[rng.normal(np.log(20), 0.3, 3000), rng.normal(np.log(0.5), 0.2, 200)]
    values = curve(dose, rng.choice([-slope, slope], 3200), 5, 6.5, truth) + rng.normal(0, 0.3, (len(dose), 3200))
    fit = analyse(values, dose, Ec50Settings()).columns
    errors = fit["log_ec50"] - truth
    assert abs(np.nanmedian(errors[3000:])) < np.log(1.2)
    assert abs(np.nanmedian(errors[:3000])) < np.log(1.2)
    assert np.nanmean(errors**2) < 0.2 * np.nanmean((fit["log_ec50_raw"] - truth) ** 2)
    assert not (fit["log_ec50"] >= fit["ci_high"]).any()


def test_an_ec50_that_only_the_prior_knows_is_missing():
    values = np.column_stack([simulate(100)[0], np.random.default_rng(1).normal(5, 0.1, (27, 100))])
    fit = analyse(values, DOSE, ALL).columns
    unknown = np.isinf(fit["ci_low"]) & np.isinf(fit["ci_high"])
    assert unknown[100:].mean() > 0.5
    assert np.isnan([fit[name][unknown] for name in ("log_ec50", "ec50", "ec10", "ec20", "ec10_low")]).all()
    assert not fit["ec10_in_range"][unknown].any()
    assert np.isfinite(fit["ec50"][:100]).all()


@pytest.mark.parametrize("n_blocks", [3, 12])
def test_weights_blocks_and_covariates_match_a_joint_fit(n_blocks):
    rng, dose = np.random.default_rng(0), np.tile(DOSE, 2)
    blocks, age = rng.permutation(54) % n_blocks, np.log1p(dose) / 5 + rng.normal(size=54)
    nuisance, weights = np.column_stack([np.eye(n_blocks)[blocks, 1:], age]), rng.uniform(0.3, 3, (12, 54))
    values, truth = simulate(12, dose, missing=0.05, centre=5.5)
    series = Series(
        values.T + rng.normal(size=(12, n_blocks)) @ nuisance.T, DoseDesign(dose, age[:, None], blocks), weights
    )
    fit = analysis.analyse(series, screen(series), UNSHRUNK).columns
    for gene, (y, start) in enumerate(zip(series.values, np.transpose(truth), strict=True)):
        seen = ~np.isnan(y)

        def model(_, *p, seen=seen):
            return (curve(dose, *p[:4])[:, 0] + nuisance @ p[4:])[seen]

        sigma = weights[gene, seen] ** -0.5
        found, covariance = optimize.curve_fit(model, None, y[seen], [*start, *np.zeros(n_blocks)], sigma)
        assert fit["rss"][gene] == pytest.approx(np.sum(((y[seen] - model(None, *found)) / sigma) ** 2), rel=2e-3)
        if covariance[3, 3] < 0.1:
            assert fit["log_ec50"][gene] == pytest.approx(found[3], abs=0.01)
            assert fit["se"][gene] == pytest.approx(np.sqrt(covariance[3, 3]), rel=0.03)


def test_without_replicates_genes_are_still_selected_and_flagged():
    dose = np.geomspace(10, 5000, 30)
    values, _ = simulate(40, dose)
    values[:, :10] = np.random.default_rng(1).normal(5, 0.1, (30, 10))
    values[:, :5] += 2 * np.exp(-(np.log(dose / 200) ** 2))[:, None]
    status = analyse(values, dose, Ec50Settings()).status
    assert (status[:5] == Ec50Status.not_monotone).all()
    assert np.isin(status[5:10], [Ec50Status.flat, Ec50Status.weak]).all()
    assert (status[10:] <= Ec50Status.outside_range).all()


def test_noise_gives_no_prior_and_no_absurd_number():
    noise = np.random.default_rng(0).normal(8, 1, (27, 40_000))
    result = analyse(noise, DOSE, Ec50Settings())
    assert (result.columns["pval"] < 0.001).sum() > 20
    assert result.prior is None
    assert np.isfinite(result.columns["rss"]).sum() <= 2
    fit = analyse(noise[:, :1000], DOSE, ALL).columns
    assert 25e-4 * 0.999 < np.nanmin(fit["ec50"]) < np.nanmax(fit["ec50"]) < 1000e4 * 1.001
    assert np.isfinite([fit[name] for name in ("b", "c", "d", "rss")]).all()


@pytest.mark.parametrize("span", [0.03, 4, 60])
@pytest.mark.parametrize("control", [True, False])
def test_ragged_data_give_finite_curves(span, control):
    rng = np.random.default_rng(0)
    dose = np.repeat([*[0] * control, *np.exp(rng.uniform(0, span, 8))], 2)
    slopes, log_ec50s = rng.lognormal(2, 1.3, 400) / span, rng.uniform(-0.3, 1.3, 400) * span
    values = curve(dose, slopes, 5, 7, log_ec50s) + rng.normal(size=(len(dose), 400)) * rng.choice([0, 0.1, 2], 400)
    values[rng.random(values.shape) < 0.3] = np.nan
    fit = analyse(values, dose, UNSHRUNK).columns
    fit = {name: column[np.isfinite(fit["rss"])] for name, column in fit.items()}
    assert (fit["d"] - fit["c"] < 1e7).all()
    assert ((fit["ci_low"] <= fit["log_ec50_raw"]) & (fit["log_ec50_raw"] <= fit["ci_high"])).all()


def test_potency_covers_the_true_ratio_and_holds_its_level():
    a, truth = simulate(1500)
    dose_b = np.repeat([0, 30, 100, 300, 1000, 3000.0], 3)
    b = curve(dose_b, *truth) + np.random.default_rng(1).normal(0, 0.2, (18, 1500))
    same = compare_potency((a, DOSE), (b, dose_b), alpha=0.05)
    assert 0.015 < np.mean(same.pval < 0.05) < 0.07
    assert np.mean(same.pval < 0.002) < 0.006
    clear = np.abs(same.pval - 0.05) > 0.002
    np.testing.assert_array_equal(((same.low > 0) | (same.high < 0))[clear], same.pval[clear] < 0.05)
    weaker = compare_potency((a, DOSE), (b, 5 * dose_b), alpha=0.05)
    np.testing.assert_allclose(weaker.low, same.low - np.log(5), atol=1e-9)
    assert np.mean(weaker.pval < 0.05) > 0.8
    swapped = compare_potency((b, dose_b), (a, DOSE), alpha=0.05)
    np.testing.assert_allclose([swapped.low, swapped.pval], [-same.high, same.pval], atol=1e-6)


def test_rounding_does_not_steer_the_fit_of_steps_between_doses():
    """Processors differ in the last bit of a logarithm or a sum."""
    dose = np.repeat([0, 30, 90, 300, 900, 3000.0], 4)
    values, other = simulate(1000, dose, sd=0.2)[0], simulate(1000, dose, sd=0.2, seed=1)[0]
    rounded = values * (1 + 2e-16 * np.random.default_rng(0).integers(-1, 2, values.shape))
    one, two = (analyse(own, dose, ALL).columns for own in (values, rounded))
    np.testing.assert_allclose(one["log_ec50"], two["log_ec50"], atol=1e-5)
    one, two = (compare_potency((own, dose), (other, dose), alpha=0.05) for own in (values, rounded))
    np.testing.assert_allclose([one.low, one.high, one.pval], [two.low, two.high, two.pval], atol=1e-5)
