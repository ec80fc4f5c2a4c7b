import numpy as np
import pytest

from equichange._methods.eci import replicates
from equichange._numerics.tails import confidence_table, row_starts, two_sided


def draws(rng, n_genes, n_resamples, n_distinct):
    deviations = rng.normal(size=(n_genes, n_distinct))[:, rng.integers(n_distinct, size=n_resamples)]
    deviations, observed_t = deviations * rng.uniform(0.5, 2, (n_genes, 1)), rng.normal(0, 4, n_genes)
    df = rng.choice([2.0, 16, np.inf], n_genes)
    floats = (array.astype(np.float32, order="C") for array in (deviations, np.ones((1, n_resamples))))
    own = replicates.Draws(*floats, np.zeros(n_genes, int), observed_t.astype(np.float32), row_starts(df))
    return own, observed_t[:, None] + deviations, df[:, None]


@pytest.mark.parametrize("n_distinct", [1, 3, 1000], ids=["all tied", "many ties", "few ties"])
def test_the_kernel_gives_numpys_bits_and_both_the_order_statistics(n_distinct):
    rng, ranks = np.random.default_rng(0), np.array([0, 7, 199])
    (a, t_a, df_a), (b, t_b, df_b) = (draws(rng, 50, 201, n_distinct) for _ in range(2))
    se_ratio = rng.uniform(0.5, 2, 50).astype(np.float32)
    arguments = (a, b), se_ratio, ranks, confidence_table()
    np.testing.assert_array_equal(replicates._by_kernel(*arguments), replicates._by_numpy(*arguments))

    ratio = t_a * se_ratio[:, None] / t_b
    index = np.where(np.abs(ratio) > 1, 1 / ratio, ratio) * (1 - np.maximum(two_sided(t_a, df_a), two_sided(t_b, df_b)))
    expected = np.sort(index).T[[ranks, ranks + 1]]
    np.testing.assert_allclose(replicates.neighbours(a, b, se_ratio, ranks), expected, atol=1e-3)
