"""Power at other group sizes: estimate how the true effects are distributed, then simulate new studies."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.effects import Effects
from ..._numerics.fdr import adjust_pair
from ..._numerics.parallel import map_tiles
from ..._numerics.tails import two_sided

# A random sample of this many genes describes the distribution; counts are scaled back up.
_MAX_GENES = 10_000
# The grid is even near 0, in steps of this many median standard errors, and widens beyond.
_STEP, _EVEN_STEPS, _WIDE_STEPS = 0.7, 10, 10
# Pseudo-genes on the axes, as a share of the real ones, keep noise from passing for small shared effects.
# That share is a choice, so resamples vary it by up to the second number as a factor.
_AXES_SHARE, _AXES_SPREAD = 0.02, 8.0
_ITERATIONS, _BOOTSTRAP_ITERATIONS = 300, 60
_BATCH = 20


@dataclass(frozen=True)
class PlannedSizes:
    """How one study changes from the pilot to each planned size."""

    variance_ratio: np.ndarray
    """The squared standard error over the pilot's."""
    added_df: np.ndarray
    min_df: np.ndarray
    """The planned study's own residual degrees of freedom."""


def simulate_power(
    pilot: list[Effects],
    plans: list[PlannedSizes],
    correlation: float,
    *,
    allowed_for: float | None,
    alpha: float,
    n_resamples: int,
    seed: int,
) -> np.ndarray:
    """Return resamples × planned sizes × (calls, right calls of clear genes, clear genes).

    A clear gene changes in both studies by more than a median standard error: the number of smaller changes is beyond
    what a pilot can tell.
    Each resample refits the distribution to a bootstrap of the genes, so their spread includes its uncertainty.
    `correlation` is that of the noise, and `allowed_for` the one that the FDR procedure takes.
    """
    n_genes = len(pilot[0].se)
    # Sorted first, so that the order of the genes does not reach the random draws.
    genes = np.lexsort([pilot[1].log_fc, pilot[0].log_fc])
    genes = np.random.default_rng(seed).permutation(genes)[:_MAX_GENES]
    estimate, se, df = (np.array([getattr(study, name)[genes] for study in pilot]) for name in ("log_fc", "se", "df"))
    df = np.minimum(df, 1e6)

    cells = np.array(np.meshgrid(*map(_grid, estimate, se))).reshape(2, -1)
    likelihood = np.vstack(
        [_likelihood(estimate, se, df, part, cells, correlation) for part in np.array_split(np.arange(len(genes)), 20)]
    )
    on_axes = (cells == 0).any(axis=0)
    pseudo = (_AXES_SHARE * len(genes) * on_axes / on_axes.sum()).astype(np.float32)[:, None]
    shares = np.full(pseudo.shape, 1 / len(pseudo), np.float32)
    for _ in range(3):
        shares = _expectation_maximisation(likelihood, shares, 1, pseudo, _ITERATIONS // 3)
        kept = shares[:, 0] * len(genes) > 0.01
        likelihood, shares, pseudo, cells = likelihood[:, kept], shares[kept], pseudo[kept], cells[:, kept]

    resolution = np.median(se, axis=1, keepdims=True)

    def simulate(first: int) -> list[np.ndarray]:
        rng = np.random.default_rng([seed, first])
        weights = rng.standard_exponential((len(genes), min(_BATCH, n_resamples - first)), np.float32)
        varied = pseudo * _AXES_SPREAD ** (2 * rng.random(weights.shape[1], np.float32) - 1)
        outcomes = []
        for refitted in _expectation_maximisation(likelihood, shares, weights, varied, _BOOTSTRAP_ITERATIONS).T:
            posterior = np.cumsum(likelihood * refitted, axis=1)
            truth = cells[:, (posterior < rng.random((len(genes), 1), np.float32) * posterior[:, -1:]).sum(axis=1)]
            variance = (df * se**2 + (estimate - truth) ** 2) / rng.chisquare(df + 1)
            clear = np.sign(truth).prod(axis=0) * (np.abs(truth) > resolution).all(axis=0)
            outcomes.append(_new_studies(truth, clear, variance, df, plans, correlation, allowed_for, alpha, rng))
        return outcomes

    batches = map_tiles(simulate, range(0, n_resamples, _BATCH), label="Simulating")
    return np.array([outcome for batch in batches for outcome in batch]) * n_genes / len(genes)


def _grid(estimate: np.ndarray, se: np.ndarray) -> np.ndarray:
    step, reach = _STEP * np.median(se), np.abs(estimate).max()
    side = step * np.arange(1, _EVEN_STEPS + 1)
    if reach > side[-1] + step:
        n_wide = min(_WIDE_STEPS, int(np.ceil(np.log(reach / side[-1]) / np.log(1.15))))
        side = np.append(side, np.geomspace(side[-1], reach, n_wide + 1)[1:])
    return np.concatenate([-side[::-1], [0], side])


def _likelihood(
    estimate: np.ndarray, se: np.ndarray, df: np.ndarray, genes: np.ndarray, cells: np.ndarray, correlation: float
) -> np.ndarray:
    """Return genes × cells, up to a factor per gene: two t densities, linked by a Gaussian copula."""
    log_density, scores = 0.0, []
    for study in range(2):
        grid, position = np.unique(cells[study], return_inverse=True)
        t, study_df = (estimate[study, genes, None] - grid) / se[study, genes, None], df[study, genes, None]
        stretched = np.log1p(t**2 / study_df)
        log_density -= ((study_df + 1) / 2 * stretched)[:, position]
        # The normal deviate with about the same tail.
        scores.append((np.sign(t) * np.sqrt((study_df - 0.5).clip(min=0.5) * stretched))[:, position])
    if correlation:
        a, b = scores
        log_density += (2 * correlation * a * b - correlation**2 * (a**2 + b**2)) / (2 - 2 * correlation**2)
    # The floor avoids denormal numbers, which are slow.
    return np.exp((log_density - np.max(log_density, axis=1, keepdims=True)).clip(min=-40)).astype(np.float32)


def _expectation_maximisation(
    likelihood: np.ndarray, shares: np.ndarray, weights: np.ndarray | int, pseudo: np.ndarray, n_iterations: int
) -> np.ndarray:
    """Improve the cells' shares, cells × fits, given each fit's weights for the genes."""
    for _ in range(n_iterations):
        counts = shares * (likelihood.T @ (weights / (likelihood @ shares))) + pseudo
        shares = np.maximum(counts / counts.sum(axis=0), 1e-12)
    return shares


def _new_studies(
    truth: np.ndarray,
    true_sign: np.ndarray,
    variance: np.ndarray,
    df: np.ndarray,
    plans: list[PlannedSizes],
    correlation: float,
    allowed_for: float | None,
    alpha: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw both studies at each planned size, and apply the default test of `tl.eci`."""
    noise = rng.standard_normal(truth.shape)
    noise[1] = correlation * noise[0] + np.sqrt(1 - correlation**2) * noise[1]
    outcomes = []
    for size in range(len(plans[0].added_df)):
        ratio, added, least = np.array(
            [[plan.variance_ratio[size], plan.added_df[size], plan.min_df[size]] for plan in plans]
        ).T[..., None]
        new_df = np.maximum(df + added, least)
        t = (truth / np.sqrt(variance * ratio) + noise) / np.sqrt(rng.chisquare(new_df) / new_df)
        pvalues = two_sided(t, new_df)
        called = adjust_pair(t.T, pvalues.T, allowed_for, up_to=alpha) < alpha
        right = called & (np.sign(t).prod(axis=0) * true_sign > 0)
        outcomes.append([called.sum(), right.sum(), np.count_nonzero(true_sign)])
    return np.array(outcomes)
