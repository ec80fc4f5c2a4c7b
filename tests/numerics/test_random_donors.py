import numpy as np
import pytest

from equichange._numerics.model.experiment import Experiment
from equichange._numerics.model.linear import regress
from equichange._numerics.model.random_donors import Strata


@pytest.mark.parametrize("n_donors", [4, 20], ids=["few donors", "many donors"])
def test_random_donors_give_generalised_least_squares(n_donors):
    rng, cells = np.random.default_rng(0), np.repeat(np.arange(12), 4)
    donors, age = np.arange(48) * 7 % n_donors, rng.normal(size=(48, 1))
    experiment = Experiment(age, np.zeros(48, int), cells, np.array([[1, 0], [11, 0]]), donors=donors)
    values, weights, ratios = rng.normal(size=(3, 48)), rng.uniform(0.5, 2, (3, 48)), np.array([0, 0.5, 30])
    values[1, [2, 5]] = np.nan
    strata = Strata(experiment, np.ones(3), 1 + ratios, 1.0, np.ones(3), np.ones(3))
    fit = regress(*strata.mixed_model(values, weights))

    for gene, known in enumerate(~np.isnan(values)):
        columns = np.column_stack([np.eye(12)[cells][:, [1, 11, *range(2, 11)]], np.ones(48), age])[known]
        covariance = np.diag(1 / weights[gene]) + ratios[gene] * (donors == donors[:, None])
        weighted = np.linalg.solve(covariance[np.ix_(known, known)], columns).T
        inverse = np.linalg.inv(weighted @ columns)
        np.testing.assert_allclose(fit.effect[gene], (inverse @ weighted @ values[gene, known])[:2], atol=1e-9)
        np.testing.assert_allclose(fit.unscaled_se[gene], np.sqrt(np.diag(inverse))[:2], atol=1e-9)
