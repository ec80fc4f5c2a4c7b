"""The arithmetic of sdef against slow and obvious versions."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats

from equichange._methods.sdef.stats import permutation
from equichange._methods.sdef.stats.curve import posterior_ratios
from equichange._methods.sdef.stats.lists import Grid, depths, top_share
from equichange._methods.sdef.stats.thinning import shuffled_overlaps
from equichange._numerics.model.fit import fit_limma
from equichange._numerics.model.linear import Design, project
from equichange._numerics.resample.arrangements import Layout, arrange, isolate, linked_by_individuals
from equichange._numerics.resample.engine import Model, ModeratedEngine
from equichange._numerics.resample.refits import carried, permuted
from equichange._numerics.tails import two_sided


def slow_common(scores, signs, thresholds):
    agree = (signs == signs[0]).all(axis=0)
    return ((scores[:, agree, None] <= thresholds).all(axis=0)).sum(axis=0)


def slow_expected(scores, signs, thresholds):
    listed = scores[..., None] <= thresholds
    return scores.shape[1] * sum((listed & (signs == side)[..., None]).mean(axis=1).prod(axis=0) for side in (1, -1))


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("n_lists", [2, 3, 4])
def test_thinning_has_the_distribution_of_real_shuffles(n_lists, signed):
    rng = np.random.default_rng(n_lists)
    # Ties, and a last threshold that leaves genes out.
    grid, n_draws = Grid(0.15, signed), 2500
    scores = np.round(rng.random((n_lists, 120)) ** 1.5, 1)
    signs = rng.choice([1, -1], scores.shape, p=[0.7, 0.3]) if signed else np.ones(scores.shape, int)
    sizes = [grid.sizes(own) for own in depths(scores, signs, grid.thresholds)]
    thinned = shuffled_overlaps(sizes, 120, n_draws, rng)
    orders = np.argsort(rng.random((n_draws, *scores.shape)))
    real = np.array(
        [slow_common(*(np.take_along_axis(x, order, 1) for x in (scores, signs)), grid.thresholds) for order in orders]
    )
    expected = slow_expected(scores, signs, grid.thresholds)
    for of in (
        lambda x: (x / expected).max(axis=1),
        lambda x: x[:, 0],
        lambda x: x[:, -1],
        lambda x: x[:, 3] - x[:, 1],
    ):
        assert stats.ks_2samp(of(thinned), of(real), method="asymp").pvalue > 0.001
    np.testing.assert_allclose(thinned.std(axis=0), real.std(axis=0), rtol=0.1)


@pytest.mark.parametrize(("n_studies", "signed"), [(2, False), (3, False), (2, True), (8, False), (5, True)])
def test_posterior_is_that_of_a_dirichlet_on_all_cells(n_studies, signed):
    rng = np.random.default_rng(0)
    base = 2 + signed
    digits = rng.integers(base, size=(3000, n_studies))
    digits[:25], digits[60:, 0] = 1, 0
    counts = np.bincount(digits @ base ** np.arange(n_studies), minlength=base**n_studies)
    cells = np.array(list(product(range(base), repeat=n_studies)))[:, ::-1]
    theta = rng.dirichlet(counts + 0.001 / (base - 1) ** (cells > 0).sum(axis=1), 4000)
    common = sum(theta @ (cells == side).all(axis=1) for side in range(1, base))
    chance = sum((theta @ (cells == side)).prod(axis=1) for side in range(1, base))
    levels = [0.025, 0.5, 0.975]
    drawn = posterior_ratios(counts, n_studies, signed, rng)
    np.testing.assert_allclose(np.quantile(drawn, levels), np.quantile(common / chance, levels), rtol=0.04)


def model_of(values, design, weights=None):
    return Model(values, design, weights, fit_limma(values, design, weights=weights).prior)


def two_groups(rng, n=4, *, paired=False, covariate=False):
    covariates = rng.normal(size=(2 * n, int(covariate)))
    return Design(np.repeat([1.0, 0], n), covariates, np.tile(np.arange(n), 2) * paired)


def noise(rng, n_samples, n_genes=300):
    return rng.normal(size=(n_genes, n_samples)) / np.sqrt(rng.chisquare(4, (n_genes, 1)))


def layout_of(design, samples=None, individuals=None):
    samples = np.arange(len(design.effect)) if samples is None else np.asarray(samples)
    return Layout.of(design, samples, samples if individuals is None else np.asarray(individuals))


def assert_refits(moving, slow_fits):
    fast = ModeratedEngine(moving.model, moving.resamples(slice(len(slow_fits)))).refit(slice(None))
    np.testing.assert_allclose(fast.effect.T, [fit.log_fc for fit in slow_fits], atol=1e-5)
    np.testing.assert_allclose(fast.se.T, [fit.se for fit in slow_fits], rtol=1e-4)


@pytest.mark.parametrize(("paired", "covariate", "ragged"), list(product([False, True], repeat=3)))
def test_permuting_one_study_refits_both_that_share_its_control(paired, covariate, ragged):
    rng = np.random.default_rng(1)
    n = 6
    ages = rng.normal(size=(3 * n, int(covariate)))
    values = 8 + noise(rng, 3 * n) + 3 * ages.sum(axis=1) + np.repeat([2, 0, 0], n) * rng.normal(size=(300, 1))
    weights = rng.uniform(0.5, 2, values.shape) if ragged else np.ones(values.shape)
    if ragged:
        values[np.arange(40), rng.integers(3 * n, size=40)] = np.nan
    in_a, in_b = np.r_[:n, 2 * n : 3 * n], np.r_[n : 3 * n]
    a, b = (
        model_of(
            values[:, own] + shift,
            replace(two_groups(rng, n, paired=paired), covariates=ages[own]),
            weights[:, own] if ragged else None,
        )
        for own, shift in ((in_a, 0.3), (in_b, 0))
    )
    layout, refitted = isolate(layout_of(b.design, in_b), {0: layout_of(a.design, in_a)})
    assert refitted == [0]
    (samples,) = arrange([layout], 12, rng).samples
    assert (samples[0] == np.arange(2 * n)).all()

    # Freedman and Lane: the fit without the effect stays in place, and its residuals move.
    complete = ~np.isnan(values).any(axis=1)
    residuals = project(b.values, b.design, b.weights).null_residuals
    fits = {"a": [], "b": []}
    for order in samples:
        new_values, new_weights = values.copy(), weights.copy()
        new_values[:, in_b] += residuals[:, order] - residuals
        new_weights[:, in_b] = weights[:, in_b[order]]
        for name, own, model in (("a", in_a, a), ("b", in_b, b)):
            fits[name].append(
                fit_limma(new_values[complete][:, own], model.design, weights=new_weights[complete][:, own])
            )

    def whole(model):
        return model_of(model.values[complete], model.design, model.weights[complete] if ragged else None)

    assert_refits(permuted(whole(b), samples), fits["b"])
    assert_refits(carried(whole(a), whole(b), layout.rows_of(in_a), samples), fits["a"])
    assert_refits(carried(a, b, layout.rows_of(in_a), samples), [fit_limma(a.values, a.design, weights=a.weights)])


def test_missing_values_move_with_their_sample():
    rng = np.random.default_rng(2)
    values, design = noise(rng, 15), two_groups(rng, 5)
    values[np.arange(60), rng.integers(15, size=60)] = np.nan
    in_a, in_b = np.r_[:5, 10:15], np.r_[5:15]
    a, b, layout = model_of(values[:, in_a], design), model_of(values[:, in_b], design), layout_of(design, in_b)
    (samples,) = arrange([layout], 10, rng).samples
    assert_refits(permuted(b, samples), [fit_limma(b.values[:, order], design) for order in samples])
    slow = [fit_limma(values[:, np.r_[:5, in_b[order[5:]]]], design) for order in samples]
    assert_refits(carried(a, b, layout.rows_of(in_a), samples), slow)


def test_log_ratios_have_their_signs_flipped():
    rng = np.random.default_rng(3)
    design = Design(np.array([1.0, -1, 1, -1, 1]), np.zeros((5, 0)), None)
    model = model_of(noise(rng, 5) + design.effect, design)
    arranged = arrange([layout_of(design)], 100, rng)
    signs = np.where(arranged.samples[0][:, :5] < 5, 1, -1)
    assert len(np.unique(signs, axis=0)) == len(signs) == 32
    assert arranged.observed_share == arranged.mirrored_share == 1 / 32
    assert_refits(permuted(model, arranged.samples[0]), [fit_limma(model.values * own, design) for own in signs])


@pytest.mark.parametrize(("signed", "by_fold_change"), list(product([False, True], repeat=2)))
@pytest.mark.parametrize(("n_studies", "n_moving"), [(2, 1), (2, 2), (3, 2)])
def test_permuted_statistics_equal_a_slow_loop(n_studies, n_moving, signed, by_fold_change, monkeypatch):
    monkeypatch.setattr(permutation, "_BATCH_RESAMPLES", 8)
    rng = np.random.default_rng(4)
    design, grid, shared = two_groups(rng), Grid(0.1, signed), noise(rng, 8, 2000)
    orientation = np.array([1, -1, 1])[:n_studies]
    models = [model_of(sign * shared + noise(rng, 8, 2000), design) for sign in orientation]
    (samples,) = arrange([layout_of(design)], 19, rng).samples

    def ranked(order):
        fits = [fit_limma(m.values[:, order] if k < n_moving else m.values, design) for k, m in enumerate(models)]
        scores = [two_sided(f.log_fc / f.se, f.df) for f in fits]
        if by_fold_change:  # Permutations tie the fold changes within 1/128 of a doubling.
            scores = [top_share(np.floor(128 * np.log2(abs(f.log_fc)))) for f in fits]
        signs = np.sign([f.log_fc for f in fits]) * orientation[:, None]
        return np.array(scores), signs if signed else np.ones(signs.shape)

    excess, ratio = [], []
    for scores, signs in map(ranked, samples):
        common = slow_common(scores, signs, grid.thresholds)
        rest = np.where((signs[1:] == signs[1]).all(axis=0), scores[1:].max(axis=0), 2)
        given_rest = slow_expected(np.array([scores[0], rest]), signs[:2], grid.thresholds)
        with np.errstate(invalid="ignore"):
            excess.append(np.nan_to_num((common - given_rest) / np.sqrt(given_rest)))
            ratio.append(np.nanmax(common / slow_expected(scores, signs, grid.thresholds)))
    if n_studies > 2:
        excess = (excess - np.mean(excess, axis=0)) / np.sqrt(np.var(excess, axis=0) + 1e-6)

    lists = permutation.Lists(depths(*ranked(samples[0]), grid.thresholds), grid, orientation, by_fold_change)
    moving = {k: permuted(models[k], samples) for k in range(n_moving)}
    fast = permutation.permute_samples(lists, moving, range(n_moving), len(samples))[0]
    # The tabulated p-values can move a gene across a threshold.
    assert np.median(np.abs(fast.excess - np.max(excess, axis=1).clip(min=0))) < 0.05
    assert np.median(np.abs(fast.ratio / ratio - 1)) < 0.02
    assert np.corrcoef(fast.excess, np.max(excess, axis=1).clip(min=0))[0, 1] > 0.97


def test_shared_donors_get_the_same_labels_in_every_study():
    rng = np.random.default_rng(5)
    for paired in (False, True):
        design = two_groups(rng, 6, paired=paired)
        donors = np.tile(np.arange(6), 2) if paired else np.arange(12)
        # The second study lacks a case and a control, and lists its samples backwards.
        rows = np.delete(np.arange(12), [5, 11])[::-1]
        second = Design(design.effect[rows], design.covariates[rows], design.blocks[rows])
        layouts = [layout_of(design, range(12), donors), layout_of(second, range(20, 30), donors[rows])]
        assert linked_by_individuals(dict(enumerate(layouts))) == [[0, 1]]
        first_samples, second_samples = arrange(layouts, 50, rng).samples
        np.testing.assert_array_equal(first_samples[:, rows], rows[second_samples])
        assert len(np.unique(first_samples, axis=0)) > 30


def test_replicates_of_a_donor_move_together():
    rng = np.random.default_rng(6)
    donors = np.repeat(np.arange(6), 2)
    (samples,) = arrange([layout_of(two_groups(rng, 6), individuals=donors)], 1000, rng).samples
    assert len(samples) == 20
    np.testing.assert_array_equal(donors[samples[:, ::2]], donors[samples[:, 1::2]])


def test_crossed_contrasts_are_permuted_within_each_other():
    rng = np.random.default_rng(7)
    disease = two_groups(rng)
    sex = replace(disease, effect=np.tile([1.0, 0], 4))
    layout, refitted = isolate(layout_of(disease), {1: layout_of(sex)})
    (samples,) = arrange([layout], 1000, rng).samples
    assert not refitted
    assert len(samples) == 36
    assert (sex.effect[samples] == sex.effect).all()


@pytest.mark.parametrize("in_b", [np.r_[2:5, 7:10], np.r_[12:15, 7:10]], ids=["nested", "one batch shared"])
def test_a_study_follows_permutations_of_some_of_its_samples(in_b):
    rng = np.random.default_rng(8)
    values, weights = 8 + noise(rng, 15), rng.uniform(0.5, 2, (300, 15))
    design = Design(np.repeat([1.0, 0, 1, 0], [5, 5, 1, 1]), np.zeros((12, 0)), np.repeat([1, 0], [10, 2]))
    a = model_of(values[:, :12], design, weights[:, :12])
    b = model_of(values[:, in_b], two_groups(rng, 3), weights[:, in_b])
    layout = layout_of(b.design, in_b)
    (samples,) = arrange([layout], 20, rng).samples
    filling = np.tile(np.arange(15), (len(samples), 1))
    filling[:, in_b] = in_b[samples]
    slow = [fit_limma(values[:, own[:12]], design, weights=weights[:, own[:12]]) for own in filling]
    assert_refits(carried(a, b, layout.rows_of(np.arange(12)), samples), slow)
