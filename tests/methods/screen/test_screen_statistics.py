import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

from equichange._methods.screen.stats.controls import Cells, Controls, cell_covariates
from equichange._methods.screen.stats.counts import mid_p_scores
from equichange._numerics import vector_math, weighted_sums
from equichange._numerics.cell_sums import NotCountsError


def test_the_vectorised_functions_match_scipy():
    x, z = np.geomspace(1e-80, 1e80, 500), np.linspace(0, 37, 500)
    assert_allclose([vector_math.log(value) for value in x], np.log(x), rtol=1e-14)
    assert_allclose([vector_math.log_two_sided(value) for value in z], np.log(2) + special.log_ndtr(-z), atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_array])
def test_weighted_sums_match_a_matrix_product(form, monkeypatch):
    monkeypatch.setattr(weighted_sums, "_TASK_VALUES", 100)
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.8, (60, 15)).astype(np.int32)
    weights = rng.normal(size=(60, 8)) * (rng.random((60, 8)) < 0.3) * (np.arange(8) % 7 > 0)
    sums = np.ones((8, 15, 2))
    weighted_sums.add_weighted(sums, form(counts), sparse.csr_array(weights))
    assert_allclose(sums - 1, np.dstack([weights.T @ counts, weights.T @ counts**2]), atol=1e-12)
    with pytest.raises(NotCountsError, match="negative"):
        weighted_sums.add_weighted(sums, form(-counts), sparse.csr_array(weights))


@pytest.mark.parametrize(("total", "exposure"), [(12, 0.01), (150, 0.02), (900, 0.01), (40, 1), (300, 5)])
@pytest.mark.parametrize("extra", [1e-9, 0.02, 0.3])
def test_the_tail_is_the_mid_p_of_the_beta_binomial(total, exposure, extra):
    observed = np.arange(total + 1.0)
    size = (1 + exposure) / max(extra, 1e-7)
    chance = stats.betabinom.pmf(observed, total, size, size / exposure)
    tail = np.minimum(np.cumsum(chance), np.cumsum(chance[::-1])[::-1]) - chance / 2
    same = np.ones(total + 1)
    scores = mid_p_scores(observed, (total - observed) * exposure, same * exposure, same, same * extra)
    found = special.ndtr(-np.abs(scores))
    matters = (tail > 1e-4) & (tail < 0.05)
    assert matters.any()
    assert_allclose(found[matters], tail[matters], rtol=0.1)
    far = (tail < 1e-6) & (tail > 1e-100)
    assert (found[far] > tail[far]).all()


def fitted(counts, block, depth, covariates, is_control):
    cells = Cells(block, depth, cell_covariates(depth, covariates, is_control), is_control)
    weights = cells.control_weights.toarray()
    return cells, Controls(cells, np.ones(len(depth), bool), np.dstack([weights.T @ counts, weights.T @ counts**2]))


@pytest.mark.parametrize("among_controls", [False, True])
def test_the_prediction_is_that_of_weighted_least_squares(among_controls):
    rng = np.random.default_rng(1)
    depth, covariates = rng.lognormal(7, 0.4, 400), rng.normal(size=(400, 1))
    counts = rng.poisson(depth[:, None] / 200 * np.exp(0.2 * covariates), (400, 5)).astype(float)
    treated = (rng.random(400) < special.expit(covariates[:, 0] - 2)) * 1.0
    is_control = (treated == 0) | among_controls
    cells, controls = fitted(counts, np.zeros(400, int), depth, covariates, is_control)
    design, loads = cells.design.toarray(), cells.loads(sparse.csr_array(treated[None]))

    root = np.sqrt(depth)[:, None]
    if among_controls:
        effect = np.linalg.lstsq(np.column_stack([design, treated]) * root, counts / root)[0][-1]
        expected = treated @ counts - effect * (treated @ depth)
        found = controls.predict_from_others(loads, (treated @ counts)[None])
    else:
        expected = (
            (treated * depth) @ design @ np.linalg.lstsq((design * root)[is_control], (counts / root)[is_control])[0]
        )
        found = controls.predict(loads)
    assert_allclose(found.expected[0], expected, rtol=1e-3)


def test_the_dispersion_is_what_blocks_and_covariates_leave():
    rng = np.random.default_rng(2)
    depth, covariates, block = rng.lognormal(7, 0.4, 6000), rng.normal(size=(6000, 1)), rng.integers(3, size=6000)
    dispersion = np.repeat([0.05, 0.3, 1], 10)
    mean = depth[:, None] / 300 * (1 + 0.2 * covariates.clip(-3, 3)) * rng.lognormal(0, 0.3, (3, 30))[block]
    counts = rng.poisson(rng.gamma(1 / dispersion, mean * dispersion)).astype(float)
    _, controls = fitted(counts, block, depth, covariates, np.ones(6000, bool))
    assert_allclose(controls.dispersion.reshape(3, 10).mean(axis=1), [0.05, 0.3, 1], rtol=0.15)
