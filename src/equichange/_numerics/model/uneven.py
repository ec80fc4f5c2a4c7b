"""Samples and groups that are noisier than the rest."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import divide_or_zero, row_sums
from ..ordering import stable_order
from ..parallel import run_tiles, tiles
from .experiment import Experiment
from .linear import Basis, Levels, LinearFit, solve, solver
from .moderation import log_variance_moments

# With fewer genes, nothing is learnt about a sample or a group. More than the second number add nothing.
_ENOUGH_GENES, _PROBE_GENES = 50, 3000
# A sample far out on a co-expression factor is not a bad one, and weighting it costs the tests their level. So only
# those with over seven times the typical variance lose weight. The fit hides part of that, so the search starts lower.
_BAD_SAMPLE, _SUSPECT_SAMPLE = 7.0, 2.5
_ITERATIONS = 12
_PANEL, _ALIKE = 500, 0.5
# Groups count as unequal if that raises the squared standard errors by this factor on average.
_CLEAR_INFLATION = 1.05
_CLEAR_Z = 3.0


def probe_genes(values: np.ndarray) -> np.ndarray:
    """Choose genes from all levels of expression, whatever their order, and none that only other studies measured."""
    missing = np.isnan(values)
    measured = np.flatnonzero(~missing.all(axis=1)) if missing.any() else np.arange(len(values))
    if len(measured) <= _PROBE_GENES:
        return measured
    order = measured[stable_order(np.round(row_sums(values), 6)[measured])]
    return order[np.linspace(0, len(order) - 1, _PROBE_GENES).astype(int)]


def sample_weights(values: np.ndarray, experiment: Experiment, weights: np.ndarray | None) -> np.ndarray:
    """Return 1 for each sample, except the inverse of its relative variance for a bad one."""
    assumed = np.ones(len(experiment))
    if len(values) < _ENOUGH_GENES:
        return assumed
    for _ in range(_ITERATIONS):
        variance = _sample_variances(values, experiment, weights, assumed)
        # A bad sample makes the others of its group look noisy, so each round suspects only the worst of a group.
        unsuspected = np.where(assumed > 1, 0, variance)
        worst = np.zeros(experiment.cells.max() + 1)
        np.maximum.at(worst, experiment.cells, unsuspected)
        suspect = (assumed > 1) | ((unsuspected >= worst[experiment.cells] * (1 - 1e-6)) & (variance > _SUSPECT_SAMPLE))
        # Half a step, as the two samples of a pair would each take all the blame.
        updated = np.where(suspect, np.maximum((assumed + variance) / 2, 1), 1)
        settled = np.allclose(updated, assumed, rtol=0.02)
        assumed = updated
        if settled:
            break
    is_bad = assumed > _BAD_SAMPLE
    if len(values) < _PANEL and is_bad.sum() > 1:
        # One programme can dominate a panel of genes, so samples that stray alike are a subtype.
        residuals = solve(values, experiment.regression.contrasts(slice(0)), 1 / assumed[None]).residuals[:, is_bad]
        is_bad[is_bad] = np.sum(np.corrcoef(np.nan_to_num(residuals).T) > _ALIKE, axis=1) == 1
    return np.where(is_bad, 1 / assumed, 1)


def _sample_variances(
    values: np.ndarray, experiment: Experiment, weights: np.ndarray | None, assumed: np.ndarray
) -> np.ndarray:
    """Estimate each sample's variance, if the others have the `assumed` ones. That of a typical sample is 1."""
    model = experiment.regression.contrasts(slice(0))
    solve_tile = solver(values, model, 1 / assumed[None] if weights is None else weights / assumed)

    def add_up(genes: slice) -> np.ndarray:
        fit = solve_tile(genes)
        free = (1 - fit.basis.leverage()) * (fit.basis.weights > 0)
        variance = divide_or_zero(fit.squares, fit.basis.df)
        # Absolute values keep a few extreme genes from condemning a sample.
        sizes = np.abs(fit.residuals) * np.sqrt(divide_or_zero(fit.basis.weights, free * (free > 0.01)))
        counts = np.sum((free > 0.01) & (variance > 0)[:, None], axis=0)
        return np.array([divide_or_zero(1.0, np.sqrt(variance)) @ sizes, counts])

    totals, counts = np.sum(run_tiles(add_up, tiles(*values.shape, min_rows=16)), axis=0)
    known = counts >= _ENOUGH_GENES
    if not known.any():
        return np.ones(len(assumed))
    size = divide_or_zero(totals, counts) ** 2
    typical = np.full(len(size), np.median(size[known]))
    # A whole group that is noisier has no bad samples.
    for cell in np.unique(experiment.cells[known & (size > typical * 1.2)]):
        if (members := known & (experiment.cells == cell)).sum() >= 3:
            typical[members] = max(typical[members][0], np.median(size[members]))
    leverage = np.minimum(Basis(model, 1 / assumed).leverage()[0], 0.99)
    return np.where(known, assumed * (divide_or_zero(size, typical) - leverage) / (1 - leverage), 1)


def group_inflation(
    fit: LinearFit, observed: np.ndarray, experiment: Experiment, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return by what factor unequal variances raise each squared standard error, and what that adds to 1/df.

    A pooled variance weighs the groups by their residuals, but a contrast's error comes most from its smaller group.
    Each gene's log ratio of a group's variance to that of the rest is shrunk towards the mean over genes. The factor
    is never below 1: a few samples that happen to be alike must not vouch for their group.
    """
    assert fit.squares is not None
    cells = Levels(experiment.cells)
    basis = Basis(experiment.regression.contrasts(slice(0)), weights)
    free = (1 - basis.leverage()) * (weights > 0)
    df = cells.sums(free * observed)
    df *= divide_or_zero(fit.df if len(df) > 1 else fit.df[:1], df.sum(axis=1))[:, None]
    of_residuals = cells.sums(free)[0] / free.sum()
    of_contrasts = _variance_shares(experiment, weights, cells)
    if len(cells) == 2 and np.abs(of_contrasts.toarray() - of_residuals).max() < 0.01:
        return None

    squares, complete_df, spill = fit.squares, cells.sums(free)[0], _spill(basis, cells)
    all_squares, all_df = squares.sum(axis=1, keepdims=True), df.sum(axis=1, keepdims=True)
    # These are cells × genes, and what follows is contrasts × genes.
    excess, slope = np.empty((2, len(cells), len(squares)))

    def compare_with_rest(some: slice) -> None:
        own = _Noise(squares[:, some], df[:, some], complete_df[some])
        rest = _Noise(all_squares - own.squares, all_df - own.df, complete_df.sum() - own.complete_df)
        log_ratio, uncertainty = _shrunken_log_ratios(own, rest, spill[some])
        ratio, share = np.exp(log_ratio), of_residuals[some]
        relative = ratio / (share * ratio + 1 - share)
        excess[some], slope[some] = relative.T - 1, (relative * (1 - share * relative) * np.sqrt(uncertainty)).T

    run_tiles(compare_with_rest, tiles(*excess.shape))
    factor = of_contrasts @ excess
    factor = np.add(np.maximum(factor, 0, out=factor), 1, out=factor)
    clear = factor[:, observed.any(axis=1) if len(observed) > 1 else slice(None)].mean(axis=1) > _CLEAR_INFLATION
    if not clear.any():
        return None
    # The delta method. Each group's ratio is to all the others, so the ratios are negatively correlated.
    odds, shares = divide_or_zero(of_residuals, 1 - of_residuals), of_contrasts[np.flatnonzero(clear)]
    spread = (shares.power(2) * (1 + odds)) @ slope**2 - ((shares * np.sqrt(odds)) @ slope) ** 2
    factor[~clear], added = 1, np.zeros(factor.shape)
    added[clear] = np.where(factor[clear] > 1, np.maximum(spread, 0) / factor[clear] ** 2 / 2, 0)
    return factor.T, added.T


def _spill(basis: Basis, cells: Levels) -> np.ndarray:
    """Return how many degrees of freedom each cell's residuals have in common with the others', as through blocks."""
    positions, root = np.arange(len(cells.codes)), np.sqrt(basis.weights[0])

    def of_samples(rows: slice) -> np.ndarray:
        responses = basis.split((positions == positions[rows, None]) * divide_or_zero(1.0, root))[0] * root
        return np.vecdot(responses, responses * (cells.codes != cells.codes[rows, None]))

    return cells.sums(np.concatenate(run_tiles(of_samples, tiles(len(root), len(root), min_rows=16))))


def _variance_shares(experiment: Experiment, weights: np.ndarray, cells: Levels) -> sparse.csr_array:
    """Return contrasts × cells: each cell's share of a contrast's variance, if all had the same."""
    parts = []
    for chosen in tiles(len(experiment.sides), len(experiment), min_rows=256):
        shares = cells.sums(Basis(experiment.regression.contrasts(chosen), weights).standardised_coefficients() ** 2)
        parts.append(sparse.csr_array(np.where(shares > 1e-3, shares, 0)))
    return sparse.csr_array(sparse.vstack(parts))


class _Noise(NamedTuple):
    """The residuals of some sets of samples, as genes × sets. `df` may have a single row."""

    squares: np.ndarray
    df: np.ndarray
    complete_df: np.ndarray
    """That of a gene without missing values."""


def _shrunken_log_ratios(of_cells: _Noise, of_rest: _Noise, spill: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mean and variance of the log of each cell's variance over that of the rest.

    With a `spill`, both sums of squares vary less than their df say, by Satterthwaite's rule, and vary together.
    """
    (squares, df, complete_df), (rest, rest_df, complete_rest) = of_cells, of_rest
    known = (df > 0.9) & (rest_df > 0.9) & (squares > 1e-12 * rest) & (rest > 1e-12 * squares)
    df, rest_df = np.maximum(df, 0.9), np.maximum(rest_df, 0.9)
    bias, sampling = log_variance_moments(df / np.maximum(1 - divide_or_zero(spill, complete_df), 0.01))
    rest_bias, rest_sampling = log_variance_moments(
        rest_df / np.maximum(1 - divide_or_zero(spill, complete_rest), 0.01)
    )
    sampling = np.maximum(sampling + rest_sampling - divide_or_zero(4 * spill, complete_df * complete_rest), 1e-3)
    observed = np.log(np.where(known, divide_or_zero(squares / df, rest / rest_df), 1)) - bias + rest_bias

    counts = known * 1.0
    n_genes = np.where((n_known := counts.sum(axis=0)) >= _ENOUGH_GENES, n_known, np.inf)

    def clear_mean(values: np.ndarray) -> np.ndarray:
        mean = np.einsum("ij,ij->j", values, counts) / n_genes
        gaps = values - mean
        se = np.sqrt(np.einsum("ij,ij,ij->j", gaps, gaps, counts)) / n_genes
        return np.where(np.abs(mean) > _CLEAR_Z * se, mean, 0)

    centre = clear_mean(observed)
    spread = np.maximum(clear_mean((observed - centre) ** 2 - sampling), 0)
    if not spread.any():
        return centre[None], spread[None]
    gene_share = known * spread / (spread + sampling)
    return centre + gene_share * (observed - centre), (1 - gene_share) * spread
