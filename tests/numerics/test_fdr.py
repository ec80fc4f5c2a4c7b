import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtr, ndtri
from support import external

from equichange._numerics.fdr import FOR_SETS, Caution, adjust_pair, adjust_signed, benjamini_hochberg, replicate


def observed(means, rng, correlation=0):
    """The z scores and p-values of genes × studies with these true scores."""
    common, separate = rng.normal(size=(len(means), 1)), rng.normal(size=means.shape)
    scores = means + np.sqrt(correlation) * common + np.sqrt(1 - correlation) * separate
    return scores, 2 * ndtr(-np.abs(scores))


def mixture(rng, n_genes, n_studies):
    return rng.choice([0, 3, -3], (n_genes, n_studies), p=[0.3, 0.6, 0.1]) * rng.choice([0, 1, -1], (n_genes, 1))


def slow_false_calls(oriented, r, threshold, correlation):
    """The estimate of docs/eci.md for claims that r of a row's scores are positive, at a two-sided threshold."""
    counts, added = np.zeros((2, 3))

    def kinds(p):
        return np.array([1, p >= 0.5, 0.15 < p < 0.5])

    for row in oriented:
        leading, *spare = np.sort(row[~np.isnan(row)])[::-1][r - 2 :]
        cut = -ndtri(threshold / 2 / len(spare))
        counts += (leading >= cut - 1e-9) * kinds(1 - ndtr(spare[0]) ** len(spare))
        for score in spare if correlation > 0 else []:
            needed = max(cut, (cut - leading + correlation * score) / correlation)
            chance = ndtr(-needed) / ndtr(-cut)
            added += (chance - (leading >= cut - 1e-9)) * kinds(ndtr(-score)) / len(spare)
    every, contrary, faint = counts + (1 + 1 / r) / 2 * np.maximum(added, 0)
    unchanged = min(every, 1.1 * min(2 * contrary, faint / 0.35) + 3)
    expected = threshold / 2 * unchanged
    return expected + min(0.15 * unchanged / every, 19 * expected)


def slow_padj(pvalues, n_genes, oriented, r, correlation):
    rates = [
        max(at, min(at * n_genes, slow_false_calls(oriented, r, at, correlation)) / np.sum(pvalues <= at))
        for at in pvalues
    ]
    return np.array([min(1, *np.array(rates)[pvalues >= at]) for at in pvalues])


def test_benjamini_hochberg_skips_missing_values():
    pvalues = np.random.default_rng(0).random(300).round(2) ** 3
    adjusted = benjamini_hochberg(np.append(pvalues, np.nan))
    np.testing.assert_allclose(adjusted[:-1], stats.false_discovery_control(pvalues))
    assert np.isnan(adjusted[-1])


# With a correlation, the counts come from a grid.
@pytest.mark.parametrize(("correlation", "tolerance"), [(0, 1e-9), (0.5, 0.06), (-0.5, 0.06)])
def test_a_pair_follows_its_definition(correlation, tolerance):
    rng = np.random.default_rng(0)
    scores, pvalues = observed(mixture(rng, 120, 2), rng)
    adjusted = adjust_pair(scores, pvalues, correlation)
    for direction in (1, -1):
        listed, turned = np.sign(scores.prod(axis=1)) == direction, scores * [1, direction]
        expected = slow_padj(pvalues.max(axis=1)[listed], 120, np.vstack([turned, -turned]), 2, direction * correlation)
        np.testing.assert_allclose(adjusted[listed], expected, rtol=tolerance)


@pytest.mark.parametrize(("r", "correlation", "tolerance"), [(2, 0, 1e-9), (3, 0, 1e-9), (3, 0.5, 0.06)])
def test_replication_follows_its_definition(r, correlation, tolerance):
    rng = np.random.default_rng(0)
    scores, pvalues = observed(mixture(rng, 100, 5), rng)
    scores[::4, 0] = pvalues[::4, 0] = np.nan
    test = replicate(scores, pvalues, r, correlation * (1 - np.eye(5)))
    for sign in (1, -1):
        listed = (test.up == (sign > 0)) & (test.pval < 0.3)
        expected = slow_padj(test.pval[listed], 100, sign * scores, r, correlation)
        np.testing.assert_allclose(test.padj[listed][expected < 0.3], expected[expected < 0.3], rtol=tolerance)


@pytest.mark.parametrize(
    ("column", "n", "r"), [("padj_2_of_first_2", 2, 2), ("padj_2_of_4", 4, 2), ("padj_3_of_4", 4, 3)]
)
def test_without_signs_and_margins_it_is_the_r_package_adafilter(column, n, r):
    reference = pd.read_csv(external("reference/adafilter/expected.csv.gz"))
    one_sided = reference.iloc[:, :n].to_numpy()
    pvalues, plain = 2 * np.minimum(one_sided, 1 - one_sided), Caution(factor=1, candidates=np.inf, calls=0)
    test = replicate(0.5 - one_sided, pvalues, r, np.zeros((n, n)), caution=plain)
    # Ours is never below the two-sided p-value, and the genes that go down form a list of their own.
    called = test.up & (reference[column] < 0.05) & (test.pval < reference[column])
    assert called.sum() > 10
    np.testing.assert_allclose(test.padj[called], reference[column][called], rtol=0, atol=1e-10)


def test_any_dependence_is_benjamini_hochberg_within_each_direction():
    rng = np.random.default_rng(0)
    scores, pvalues = observed(mixture(rng, 500, 2), rng)
    for listed in (scores.prod(axis=1) > 0, scores.prod(axis=1) < 0):
        expected = stats.false_discovery_control(np.where(listed, pvalues.max(axis=1), 1))
        np.testing.assert_allclose(adjust_pair(scores, pvalues, None)[listed], expected[listed])


@pytest.mark.parametrize("correlation", [None, 0, 0.4])
def test_order_signs_and_untested_genes_do_not_matter(correlation):
    rng = np.random.default_rng(0)
    scores, pvalues = observed(mixture(rng, 500, 2), rng)
    pvalues, order = pvalues.round(4), rng.permutation(500)
    adjusted = adjust_pair(scores, pvalues, correlation)
    assert (adjusted >= pvalues.max(axis=1)).all()
    np.testing.assert_array_equal(adjust_pair(-scores[order, ::-1], pvalues[order, ::-1], correlation), adjusted[order])
    np.testing.assert_array_equal(adjust_pair(scores * [1, -1], pvalues, correlation and -correlation), adjusted)
    padded = (np.vstack([values, [np.nan, 1e-9]]) for values in (scores, pvalues))
    np.testing.assert_array_equal(adjust_pair(*padded, correlation), [*adjusted, np.nan])
    np.testing.assert_array_equal(adjust_pair(scores, pvalues, correlation, up_to=0.05) < 0.05, adjusted < 0.05)


@pytest.mark.parametrize("correlation", [None, 0.5])
def test_extreme_and_empty_input(correlation):
    effects, pvalues = np.array([[1, 1], [0, 1], [1, -1], [1, 1.0]]), np.array([[0, 0], [0, 0], [1, 1], [0, 1.0]])
    assert adjust_pair(effects, pvalues, correlation).tolist() == [0, 1, 1, 1]
    assert adjust_pair(effects[:0], pvalues[:0], correlation).shape == (0,)
    assert np.isnan(replicate(effects, pvalues * np.nan, 2, correlation and np.full((2, 2), correlation)).padj).all()


@pytest.mark.parametrize("correlation", [0, 0.5])
def test_each_list_holds_its_rate_beside_a_long_one(correlation):
    """Half of the first study's changes recur in the second, and none is reversed."""
    rng, means = np.random.default_rng(0), np.zeros((1000, 2))
    means[:400, 0] = means[:200, 1] = 3.5
    means[::2] *= -1
    outcomes = []
    for _ in range(200):
        scores, pvalues = observed(means, rng, correlation)
        called, agrees = adjust_pair(scores, pvalues, correlation) < 0.05, scores.prod(axis=1) > 0
        sets = adjust_pair(scores, pvalues, correlation, caution=FOR_SETS) < 0.05
        false_share = (called & agrees)[200:].sum() / (called & agrees).sum()
        in_both_lists = np.all([benjamini_hochberg(column) < 0.05 for column in pvalues.T], axis=0)
        gain = called[:200].sum() - in_both_lists[:200].sum()
        outcomes.append([false_share, called[~agrees].any(), sets[~agrees].any(), gain])
    false_share, with_inverse, with_inverse_sets, gain = np.mean(outcomes, axis=0)
    assert false_share < 0.055
    assert max(with_inverse, with_inverse_sets) < 0.08
    assert gain > 0


def test_a_few_inverse_genes_are_found_among_many_equivalent_ones():
    rng, means = np.random.default_rng(0), np.zeros((2000, 2))
    means[:600] = 3.5
    means[:20, 1] *= -1
    gains = []
    for _ in range(20):
        scores, pvalues = observed(means, rng)
        in_both_lists = np.all([benjamini_hochberg(column) < 0.05 for column in pvalues.T], axis=0)
        gains.append((adjust_pair(scores, pvalues, 0)[:20] < 0.05).sum() - in_both_lists[:20].sum())
    assert np.mean(gains) > 0


def test_a_stricter_claim_gains_nothing_from_agreeing_signs():
    """All genes change in both studies, and none meets the claim."""
    rng = np.random.default_rng(0)
    scores, pvalues = observed(np.full((500, 2), 8), rng)
    claims = rng.random(500) ** 2
    np.testing.assert_allclose(
        adjust_pair(scores, pvalues, 0, stricter=claims + 1e-4), benjamini_hochberg(claims + 1e-4), atol=1e-3
    )


def test_many_increases_do_not_carry_false_decreases():
    rng, means = np.random.default_rng(0), np.zeros((400, 3))
    means[:150], means[150:300, 0] = 4, -4
    with_decreases = []
    for _ in range(200):
        scores, pvalues = observed(means, rng)
        test = replicate(scores, pvalues, 2, np.zeros((3, 3)))
        alone = adjust_signed(scores[:, 1], pvalues[:, 1]) < 0.05
        assert min(np.sum(test.padj[:150] < 0.05), alone[:150].sum()) > 120
        with_decreases.append([(test.padj[~test.up] < 0.05).any(), alone[scores[:, 1] < 0].any()])
    assert np.mean(with_decreases, axis=0).max() < 0.08
