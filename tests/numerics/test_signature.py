import numpy as np
import pytest
from scipy import sparse, stats

from equichange._numerics.model.linear import Design
from equichange._numerics.signature import signature_test


def two_groups(n_cases, n_controls):
    n = n_cases + n_controls
    return Design(np.repeat([1.0, 0.0], [n_cases, n_controls]), np.zeros((n, 0)), np.zeros(n, int))


def modules(rng, n_modules, n_samples, size=10):
    """Co-expressed genes, and the modules as signatures."""
    factors = np.repeat(rng.normal(size=(n_modules, n_samples)), size, axis=0)
    return factors + rng.normal(size=factors.shape), sparse.csr_array(sparse.kron(sparse.eye(n_modules), [[1] * size]))


@pytest.mark.parametrize(("n_cases", "n_controls", "case_sd"), [(3, 3, 1), (1, 8, 1), (7, 35, 2)])
def test_coexpressed_sets_hold_their_level(n_cases, n_controls, case_sd):
    values, sets = modules(np.random.default_rng(0), 2000, n_cases + n_controls)
    values[:, :n_cases] *= case_sd
    assert 0.015 < np.mean(signature_test(values, two_groups(n_cases, n_controls), sets).pval < 0.05) < 0.07


def test_unrelated_signatures_hold_their_level_among_real_effects():
    rng, design = np.random.default_rng(0), two_groups(10, 10)
    effects = rng.normal(size=1000) * (rng.random(1000) < 0.3) * 2
    values = rng.normal(size=(1000, 20)) + np.outer(effects, design.effect)
    result = signature_test(values, design, np.vstack([effects, -effects, rng.normal(size=(1000, 1000))]))
    assert result.effect[0] > 0 > result.effect[1]
    assert result.pval[0] < 1e-8
    assert 0.015 < np.mean(result.pval[2:] < 0.05) < 0.075


def test_it_is_never_bolder_than_the_t_test_of_its_scores():
    values, sets = modules(np.random.default_rng(0), 50, 8)
    values[::7, 2] = np.nan
    values[:10] = 1
    result, dense = (signature_test(values, two_groups(4, 4), own) for own in (sets, sets.toarray()))
    np.testing.assert_allclose(result.pval, dense.pval)
    assert np.isnan(result.pval[0])
    plain = stats.ttest_ind(result.scores[1:, :4], result.scores[1:, 4:], axis=1).pvalue
    assert (result.pval[1:] >= plain - 1e-12).all()
    assert np.corrcoef(result.pval[1:], plain)[0, 1] > 0.9


def test_at_two_replicates_other_sets_do_not_vouch_for_the_coexpressed_ones():
    """A fifth of the sets are co-expressed, which two residuals cannot show."""
    rng, sets, has_call = np.random.default_rng(0), sparse.csr_array(sparse.kron(sparse.eye(30), [[1] * 20])), []
    for _ in range(200):
        values = rng.normal(size=(600, 4))
        values[:120] += np.repeat(rng.normal(size=(6, 4)), 20, axis=0)
        result = signature_test(values, two_groups(2, 2), sets, borrow=True)
        has_call.append(stats.false_discovery_control(result.pval).min() < 0.05)
    assert np.mean(has_call) < 0.07
