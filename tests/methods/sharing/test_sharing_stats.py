from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from equichange._methods.sharing.stats import variances
from equichange._methods.sharing.stats.analysis import share, shows_effects_alone
from equichange._methods.sharing.stats.mixture import Latent, Mixture, NormalEstimates, fit_mixture
from equichange._methods.sharing.stats.noise import plausible_excess, quiet_covariance
from equichange._methods.sharing.stats.posterior import posterior


def equicorrelated(n_studies, rho):
    return rho + (1 - rho) * np.eye(n_studies)


def share_tables(log_fc, se, df=np.inf):
    n_studies = se.shape[1]
    return share(
        log_fc, se, np.full(se.shape, df), np.eye(n_studies), np.full(n_studies, np.nan), np.full(n_studies, df)
    )


def textbook_posterior(effect, se, mixture, df):
    """One gene's means, standard deviations and false sign rates, from full matrices and one study at a time."""
    weights = [(1 - mixture.weights.sum()) * stats.multivariate_t.pdf(effect, shape=np.diag(se**2), df=df)]
    moments = [np.zeros((4, len(se)))]
    for (number, level), weight in np.ndenumerate(mixture.weights):
        prior = mixture.scales[level] ** 2 * mixture.patterns[number] @ mixture.patterns[number].T
        total = prior + np.diag(se**2)
        weights.append(weight * stats.multivariate_t.pdf(effect, shape=total, df=df))
        solved = np.linalg.solve(total, effect)
        width, sizes = (df + effect @ solved) / (df + len(se)), np.abs(prior @ solved)
        moments.append(np.zeros((4, len(se))))
        for study in np.flatnonzero(np.diag(prior)):
            others, estimate, noise = np.arange(len(se)) != study, effect[study], width * se[study] ** 2
            gain = np.linalg.solve(total[np.ix_(others, others)], prior[others, study])
            predicted = gain @ effect[others]
            # What the others leave uncertain, without and with a departure.
            open_ = width * (prior[study, study] - gain @ prior[others, study]) + np.array([0, sizes.max() ** 2])
            within, departing = stats.norm.pdf(estimate, predicted, np.sqrt(open_ + noise))
            shares = np.array([min(within / departing, 1), max(1 - within / departing, 0)])
            means = (predicted * noise + estimate * open_) / (open_ + noise)
            mean, square = shares @ means, shares @ (means**2 + open_ * noise / (open_ + noise))
            up = stats.norm.cdf(mean / np.sqrt(square - mean**2))
            gap = mixture.gap_odds * stats.norm.pdf(estimate, 0, np.sqrt(noise)) / within * (study != sizes.argmax())
            moments[-1][:, study] = np.array([mean, square, up, 1 - up]) / (1 + gap)
    mean, square, up, down = np.average(moments, axis=0, weights=weights)
    return mean, np.sqrt(square - mean**2), 1 - np.maximum(up, down)


@pytest.mark.parametrize(("df", "gap_odds"), [(1e6, 0), (8, 0.3)])
def test_posterior_equals_the_textbook_formulas(df, gap_odds):
    rng = np.random.default_rng(0)
    se = rng.uniform(0.3, 1.5, (30, 3))
    effect = rng.normal(0, 2, se.shape)
    effect[:5, 0] = se[:5, 0] = np.nan
    patterns = [np.array([[1], [0.9], [0.8]]), np.array([[0], [1.0], [0]]), rng.normal(size=(3, 3))]
    mixture = Mixture(patterns, np.array([1.0, 3.0]), np.full((3, 2), 0.1), gap_odds)
    found = posterior(NormalEstimates(effect, se, np.eye(3), df), mixture)
    for gene, known in enumerate(~np.isnan(effect)):
        of_known = replace(mixture, patterns=[pattern[known] for pattern in patterns])
        expected = textbook_posterior(effect[gene, known], se[gene, known], of_known, df)
        moments = [values[gene, known] for values in (found.mean, found.sd, found.lfsr)]
        np.testing.assert_allclose(moments, expected, atol=0.01)


@pytest.mark.parametrize("rank", [2, 3])
def test_likelihood_and_means_with_correlated_noise_equal_those_of_full_matrices(rank):
    rng, noise = np.random.default_rng(0), equicorrelated(3, 0.4)
    effect, se, pattern = rng.normal(0, 2, (10, 3)), rng.uniform(0.3, 1.5, (10, 3)), rng.normal(size=(3, rank))
    evidence = NormalEstimates(effect, se, noise, 8).evidence()
    along = evidence.along(Latent.of(pattern))
    (logs,), _ = evidence.log_ratios(along, np.ones(1))
    means, _, _ = along.posterior(1.0)
    for gene, estimates in enumerate(effect):
        prior, errors = pattern @ pattern.T, noise * np.outer(se[gene], se[gene])
        changed, unchanged = (stats.multivariate_t.logpdf(estimates, shape=errors + u, df=8) for u in (prior, 0))
        assert logs[gene] == pytest.approx(changed - unchanged)
        mean = prior @ np.linalg.solve(prior + errors, estimates)
        np.testing.assert_allclose(means[:, gene], mean)


@pytest.mark.parametrize("df", [10, np.inf])
def test_a_few_genes_that_are_twice_as_strong_in_one_study_stay_so(df):
    rng = np.random.default_rng(0)
    truth = np.repeat(rng.choice([-1, 1], (3000, 1)) * rng.uniform(0.8, 2, (3000, 1)), 6, axis=1)
    truth[1000:] = 0
    odd = np.outer(np.arange(3000) < 30, np.arange(6) == 0)
    truth[odd] *= 2
    log_fc = truth + rng.normal(0, 0.1, truth.shape)
    se = 0.1 * np.sqrt(rng.chisquare(min(df, 1e9), truth.shape) / min(df, 1e9))
    mean = share_tables(log_fc, se, df).posterior.mean
    for genes, limit in ((odd, 1.3), (~odd, 0.6)):
        assert np.linalg.norm((mean - truth)[genes]) < limit * np.linalg.norm((log_fc - truth)[genes])


def test_variances_that_err_together_make_no_calls():
    rng, n_with_calls = np.random.default_rng(0), 0
    for _ in range(6):
        noise = rng.multivariate_normal([0] * 6, equicorrelated(6, 0.5), 3000)
        # Half of each variance comes from the control.
        fit = share_tables(noise, np.sqrt((rng.chisquare(4, (3000, 1)) + rng.chisquare(4, noise.shape)) / 8), 8)
        n_with_calls += np.any((fit.posterior.lfsr < 0.05) & shows_effects_alone(fit))
    assert n_with_calls <= 1


def test_change_in_all_studies_is_not_taken_for_noise_that_they_cannot_share():
    rng = np.random.default_rng(0)
    log_fc, se = rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 6)), np.ones((2000, 6))
    fit = share(log_fc, se, se * np.inf, np.eye(6), np.full(6, 0.1), np.full(6, 8), known=True)
    assert fit.estimates.noise.sum() < 1.5 * 6
    assert (fit.posterior.lfsr < 0.05).mean() > 0.15


def test_mixture_weights_are_recovered_with_missing_estimates():
    rng = np.random.default_rng(0)
    patterns = [np.ones((5, 1)), np.eye(5), np.eye(5)[:, :1]]
    truth = np.vstack(
        [4 * rng.normal(size=(n, f.shape[1])) @ f.T for f, n in zip(patterns, (600, 300, 0), strict=True)]
    )
    se = rng.uniform(0.5, 1, (3000, 5))
    effect = np.pad(truth, ((0, 2100), (0, 0))) + se * rng.multivariate_normal([0] * 5, equicorrelated(5, 0.3), 3000)
    effect[rng.random(se.shape) < 0.2] = np.nan
    mixture, _ = fit_mixture(
        NormalEstimates(effect, se, equicorrelated(5, 0.3)), np.ones(3000), patterns, np.array([4.0])
    )
    np.testing.assert_allclose(mixture.weights[:, 0], [0.2, 0.1, 0], atol=0.025)


def test_noise_is_learnt_beside_changes():
    rng = np.random.default_rng(0)
    noise = equicorrelated(4, 0.5) * np.outer([1, 1, 1, 1.3], [1, 1, 1, 1.3])
    z = rng.multivariate_normal([0] * 4, noise, 8000)
    z[:800] += 8
    z[rng.random(z.shape) < 0.2] = np.nan
    found = quiet_covariance(NormalEstimates(z, np.ones(z.shape), np.eye(4)), np.ones(len(z)))
    np.testing.assert_allclose(found, noise, atol=0.17)


def test_widespread_change_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    truth = rng.laplace(0, 1.5, (2000, 1)) * np.ones(3)
    fit = share_tables(truth + rng.normal(size=truth.shape), np.ones(truth.shape))
    assert np.diag(fit.estimates.noise).max() < 1.3
    assert (fit.posterior.lfsr < 0.05).mean() > 0.25
    flat, peaked = plausible_excess(np.c_[rng.uniform(-3, 3, 2000), truth[:, 0]], np.full(2, 0.1), np.full(2, 8))
    assert flat > 3 * peaked


def test_large_effects_of_noisy_genes_are_kept():
    rng = np.random.default_rng(0)
    se = np.where(np.arange(2000) < 20, 1, 0.05)[:, None] * np.ones(3)
    truth = np.where(np.arange(2000) < 200, 5, 0)[:, None] * se
    found = share_tables(truth + se * rng.normal(size=se.shape), se).posterior
    assert found.mean[:20].mean() == pytest.approx(5, abs=0.6)
    assert np.median(found.lfsr[:20]) < 0.001


def test_many_studies_with_scattered_effects_keep_their_error_rate():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 4, (1500, 1)) * (rng.random((1500, 12)) < 0.5) * (np.arange(1500) < 300)[:, None]
    found = share_tables(truth + rng.normal(size=truth.shape), np.ones(truth.shape)).posterior
    called = found.lfsr < 0.05
    assert called.sum() > 800
    assert np.mean((truth * found.mean <= 0)[called]) < 0.065


def test_tables_borrow_variances_only_if_genes_have_them_in_common():
    rng = np.random.default_rng(0)
    for n_variances, gain in ((1, pytest.approx(18, abs=9)), (6, pytest.approx(8, abs=1))):
        variance = 4 / rng.chisquare(4, (8000, n_variances)) * np.ones(6)
        se = np.sqrt((4 + variance * rng.chisquare(4, variance.shape)) / 8)
        log_fc = np.sqrt(variance) * rng.normal(size=se.shape)
        factor, df = variances.from_tables(log_fc, se, np.full(se.shape, 8.0), 0)
        assert np.median(df) == gain
        pvalues = 2 * stats.t.sf(np.abs(log_fc / se)[:, 0] / factor, df)
        assert 0.035 < np.mean(pvalues < 0.05) < 0.07


def test_other_studies_raise_the_error_of_a_clear_change_only_so_far():
    log_fc, factor = np.array([20, 20, 20, 1, np.nan]), np.array([4, 1.2, 0.8, 4, 1])
    se = variances.borrowed_se(log_fc, np.array([1, 1, 1, 1, np.nan]), np.array([6, np.inf, 6, 6, np.inf]), factor)
    np.testing.assert_allclose(se, [1.5, 1.2, 0.8, 4, np.nan])
