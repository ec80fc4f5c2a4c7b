import numpy as np
import pytest
from scipy import stats

from equichange._methods.sharing.stats import variances
from equichange._methods.sharing.stats.analysis import share
from equichange._methods.sharing.stats.mixture import Mixture, NormalEstimates, fit_mixture, posterior
from equichange._methods.sharing.stats.noise import plausible_excess, quiet_covariance


def equicorrelated(n_studies, rho):
    return rho + (1 - rho) * np.eye(n_studies)


def share_tables(log_fc, se):
    n_studies = se.shape[1]
    return share(log_fc, se, se * np.inf, np.eye(n_studies), np.full(n_studies, np.nan), np.full(n_studies, np.inf))


def textbook_posterior(effect, se, noise, mixture):
    """One gene's means, standard deviations and false sign rates, from full covariance matrices."""
    known = ~np.isnan(effect)
    effect, errors = effect[known], (noise * np.outer(se, se))[np.ix_(known, known)]
    weights, moments = [(1 - mixture.weights.sum()) * stats.multivariate_normal.pdf(effect, cov=errors)], [0]
    for (number, level), weight in np.ndenumerate(mixture.weights):
        factor = mixture.scales[level] * mixture.patterns[number][known]
        prior = factor @ factor.T
        gain = prior @ np.linalg.inv(prior + errors)
        mean, variance = gain @ effect, np.diag(prior - gain @ prior)
        up = stats.norm.cdf(mean / np.sqrt(variance + 1e-300))
        weights.append(weight * stats.multivariate_normal.pdf(effect, cov=prior + errors))
        moments.append(np.array([mean, mean**2 + variance, up, 1 - up]) * (variance > 0))
    mean, square, up, down = sum(weight * own for weight, own in zip(weights, moments, strict=True)) / sum(weights)
    return mean, np.sqrt(square - mean**2), 1 - np.maximum(up, down)


def test_posterior_equals_the_textbook_formulas():
    rng = np.random.default_rng(0)
    se = rng.uniform(0.3, 1.5, (30, 2))
    effect = rng.normal(0, 2, se.shape)
    effect[:5, 0] = np.nan
    patterns = [np.ones((2, 1)), np.array([[1.0], [0]]), rng.normal(size=(2, 2))]
    mixture = Mixture(patterns, np.array([1.0, 3.0]), np.full((3, 2), 0.1))
    found = posterior(NormalEstimates(effect, se, equicorrelated(2, 0.4)), mixture)
    for gene, known in enumerate(~np.isnan(effect)):
        expected = textbook_posterior(effect[gene], se[gene], equicorrelated(2, 0.4), mixture)
        np.testing.assert_allclose(
            [own[gene, known] for own in (found.mean, found.sd, found.lfsr)], expected, atol=5e-3
        )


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
