"""The engine against a loop that refits each resample, and the linear model against least squares."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from equichange._numerics.model.fit import fit_limma
from equichange._numerics.model.linear import Design, fit_linear, project
from equichange._numerics.resample.draws import Resamples, bootstrap_counts, count_arrangements, permutations
from equichange._numerics.resample.engine import Engine, Model, ModeratedEngine
from equichange._numerics.tails import critical_value, tabulated_confidence, two_sided

BLOCKS = {
    "none": np.zeros(16, int),
    "pairs": np.arange(16) % 8,
    "uneven": np.array([0, 1, 2, 3, 4, 5, 6, 0, 0, 1, 2, 3, 4, 5, 6, 1]),
    "batches": np.arange(16) % 2,
}


def make_model(blocks, data, n_covariates):
    rng = np.random.default_rng(0)
    design = Design(np.repeat([1.0, 0.0], 8), rng.normal(size=(16, n_covariates)), BLOCKS[blocks])
    values = 8 + rng.normal(size=(60, 16)) / np.sqrt(rng.chisquare(4, (60, 1)))
    values[:3] = 8 + values[:3] / 1e4  # below the variance floor
    weights = rng.uniform(0.3, 3, values.shape) if data == "weights" else None
    if data == "missing":
        values[30:][rng.random((30, 16)) < 0.1] = np.nan
    return Model(values, design, weights, fit_limma(values, design, weights=weights).prior)


every_model = pytest.mark.parametrize(
    "model",
    [
        pytest.param(make_model(blocks, data, n), id=f"{blocks}-{data}-{n}")
        for blocks in BLOCKS
        for data in ("complete", "missing", "weights")
        for n in (0, 2)
    ],
)


def refit(model, values, design, weights):
    """Fit a resample from scratch. It keeps the variance floor of the study."""
    with patch("equichange._numerics.model.moderation.variance_floor", return_value=model.variance_floor):
        return fit_limma(values, design, weights=weights)


def assert_refits(refits, resample, expected):
    for name, column in (("effect", expected.log_fc), ("se", expected.se), ("df", expected.df)):
        found = np.broadcast_to(getattr(refits, name), refits.effect.shape)[:, resample]
        np.testing.assert_allclose(found[~np.isnan(column)], column[~np.isnan(column)], rtol=1e-5, atol=1e-9)


@every_model
def test_linear_model_is_least_squares(model):
    design = model.design
    matrix = np.column_stack([np.eye(design.blocks.max() + 1)[design.blocks], design.covariates, design.effect])
    fit = fit_linear(model.values, design, model.weights)
    for gene, values in enumerate(model.values):
        seen = ~np.isnan(values)
        root = np.sqrt(np.ones(16) if model.weights is None else model.weights[gene])[seen]
        x, y = matrix[seen] * root[:, None], values[seen] * root
        coefficients, _, rank, _ = np.linalg.lstsq(x, y)
        assert fit.df[gene] == seen.sum() - rank
        assert fit.effect[gene] == pytest.approx(coefficients[-1])
        assert fit.variance[gene] == pytest.approx(np.sum((y - x @ coefficients) ** 2) / fit.df[gene])
        assert fit.unscaled_se[gene] ** 2 == pytest.approx(np.linalg.pinv(x.T @ x)[-1, -1])


@every_model
def test_bootstrap_equals_refitting_copies(model):
    design = model.design
    units = design.blocks if design.paired else np.arange(16)
    roles = design.effect.astype(int) + 2 * (0 if design.paired else design.blocks)
    counts = bootstrap_counts(units, roles, 4, np.random.default_rng(1))
    refits = ModeratedEngine(model, Resamples.from_counts(counts)).refit(slice(None))
    for resample, row in enumerate(counts):
        drawn = np.repeat(np.arange(16), row)
        copy_number = np.concatenate([np.arange(n) for n in row]) * design.paired
        blocks = np.unique(design.blocks[drawn] * 100 + copy_number, return_inverse=True)[1]
        copied = Design(design.effect[drawn], design.covariates[drawn], blocks)
        weights = None if model.weights is None else model.weights[:, drawn]
        assert_refits(refits, resample, refit(model, model.values[:, drawn], copied, weights))


@every_model
def test_permutation_equals_refitting_permuted_residuals(model):
    design = model.design
    samples = permutations(design.effect, design.blocks, 4, np.random.default_rng(1))
    refits = ModeratedEngine(model, Resamples.from_samples(samples)).refit(slice(None))
    assert_refits(refits, 0, fit_limma(model.values, design, weights=model.weights))
    residuals = project(model.values, design, model.weights).null_residuals + 0 * model.values
    for resample, order in enumerate(samples):
        weights = None if model.weights is None else model.weights[:, order]
        assert_refits(refits, resample, refit(model, residuals[:, order], design, weights))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    sizes=st.lists(st.integers(2, 7), min_size=1, max_size=6).filter(lambda sizes: sum(sizes) >= len(sizes) + 6),
    n_covariates=st.integers(0, 2),
    slope=st.booleans(),
    weighted=st.booleans(),
    missing=st.booleans(),
    seed=st.integers(0, 10**6),
)
def test_any_design_equals_refits(sizes, n_covariates, slope, weighted, missing, seed):
    rng, n = np.random.default_rng(seed), sum(sizes)
    effect = rng.normal(size=n) if slope else np.arange(n) % 2 * 1.0
    design = Design(effect, rng.normal(size=(n, n_covariates)), np.repeat(np.arange(len(sizes)), sizes))
    values = rng.normal(size=(30, n)) * rng.lognormal(0, 2, (30, 1))
    values[np.arange(10 * missing), rng.integers(n, size=10 * missing)] = np.nan
    weights = rng.uniform(0.3, 3, values.shape) if weighted else None
    model = Model(values, design, weights, fit_limma(values, design, weights=weights).prior)
    samples = permutations(np.arange(n), design.blocks, 10, rng)[:3]
    refits = ModeratedEngine(model, Resamples.from_samples(samples)).refit(slice(None))
    residuals = model.null_residuals + 0 * values
    for resample, order in enumerate(samples):
        moved = None if weights is None else weights[:, order]
        assert_refits(refits, resample, refit(model, residuals[:, order], design, moved))


def test_a_resample_without_variance_or_without_a_group():
    model = make_model("none", "complete", 0)
    counts = np.zeros((2, 16), int)
    counts[0, [0, 8]] = 8
    counts[1, :8] = 2
    refits = ModeratedEngine(model, Resamples.from_counts(counts)).refit(slice(None))
    np.testing.assert_allclose(refits.effect[:, 0], model.values[:, 0] - model.values[:, 8])
    assert (refits.se[:, 0] > 0).all()
    assert np.isnan(refits.effect[:, 1]).all()


def test_an_oversized_request_is_refused():
    counts = np.broadcast_to(1, (20_000_000, 16))
    with pytest.raises(ValueError, match="Lower `n_resamples`"):
        Engine(make_model("none", "complete", 0), Resamples.from_counts(counts))


@pytest.mark.parametrize(("blocks", "expected"), [([0] * 6, 20), ([0, 1, 2] * 2, 8), ([0, 0, 1, 0, 1, 1], 9)])
def test_small_designs_are_enumerated(blocks, expected):
    labels, blocks = np.repeat([1, 0], 3), np.array(blocks)
    samples = permutations(labels, blocks, 100, np.random.default_rng(0))
    assert (
        count_arrangements(labels, blocks) == len(samples) == len({frozenset(row[:3]) for row in samples}) == expected
    )
    assert list(samples[0]) == list(range(6))
    assert (blocks[samples] == blocks).all()


def test_tables_of_the_t_distribution():
    rng = np.random.default_rng(0)
    t, df = rng.standard_cauchy((50, 200)) * 2, np.append(rng.uniform(1, 8, 49) ** 2, np.inf)
    np.testing.assert_allclose(tabulated_confidence(t, df[:, None]), 1 - two_sided(t, df[:, None]), atol=1e-3)
    np.testing.assert_allclose(two_sided(critical_value(0.05, df), df), 0.05, rtol=1e-4)
