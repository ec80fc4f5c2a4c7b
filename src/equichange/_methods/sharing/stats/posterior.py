"""Each gene's effects, given its estimates and the mixture.

A few patterns cannot list every set of studies in which genes change, nor every gene that one study has twice as
strongly. So within a pattern, each effect may also be zero, which is a *gap*, or have another size, a *departure*.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...._numerics.parallel import kernel
from .mixture import Latent, Mixture, NormalEstimates

# An effect is small below this share of the gene's largest.
SMALL = 0.5
# A component that a gene belongs to with less than this probability is left out of its posterior.
_NEGLIGIBLE = 2e-4
_TIE = 1e-9
_GAP_SHARES = np.linspace(0, 0.5, 26)


@dataclass(frozen=True)
class Posterior:
    """Genes × studies, but for `alone`."""

    mean: np.ndarray
    sd: np.ndarray
    lfsr: np.ndarray
    """The probability that the effect is zero, or has the less likely sign."""
    small: np.ndarray
    """The probability that the effect is small beside the gene's largest."""
    alone: np.ndarray
    """The probability that all of a gene's effects but the largest are small."""
    gap_factor: np.ndarray
    """The Bayes factor for a gap."""


def with_gaps(mixture: Mixture, estimates: NormalEstimates, counts: np.ndarray) -> Mixture:
    """Learn how common gaps are, by the likelihood of each estimate given the gene's others."""
    gain = posterior(estimates, mixture).gap_factor - 1
    share = max(_GAP_SHARES, key=lambda share: counts @ np.log1p(share * gain).sum(axis=1))
    # The patterns were fitted without gaps, and have grown wide enough to explain most of them.
    return replace(mixture, gap_odds=share / (1 - share) / 3)


def posterior(estimates: NormalEstimates, mixture: Mixture) -> Posterior:
    """Combine each gene's estimates with the mixture."""
    n_genes, n_studies = estimates.effect.shape
    sums, alone = np.zeros((n_genes, n_studies, 6)), np.zeros(n_genes)
    weighted = zip(mixture.patterns, mixture.weights, strict=True)
    used = [(Latent.of(pattern), mixture.scales[w > 0], w[w > 0]) for pattern, w in weighted if w.any()]
    log_null = np.log(1 - mixture.weights.sum())

    def add_tile(genes: slice, some: NormalEstimates) -> None:
        evidence, effect, se = some.evidence(), some.effect, some.se * np.sqrt(np.diag(some.noise))
        of_patterns = [evidence.along(latent) for latent, _, _ in used]
        fits = [evidence.log_ratios(along, scales) for along, (_, scales, _) in zip(of_patterns, used, strict=True)]
        logs = [ratios + np.log(w)[:, None] for (ratios, _), (_, _, w) in zip(fits, used, strict=True)]
        shares = special.softmax(np.vstack([np.full(len(se), log_null), *logs]), axis=0)
        shares[1:] *= shares[1:] > _NEGLIGIBLE
        components = iter(shares[1:] / shares.sum(axis=0))
        for (latent, scales, _), along, (_, widths) in zip(used, of_patterns, fits, strict=True):
            for scale, width, share in zip(scales, np.sqrt(widths), components, strict=False):
                if not len(members := np.flatnonzero(share)):
                    continue
                mean, sd = np.zeros((2, n_studies, len(members)))
                mean[latent.studies], root, _ = along.of(members).posterior(scale)
                sd[latent.studies] = np.sqrt(np.einsum("krg,krg->kg", root, root))
                _add_component(mean, sd, effect, se, width, share, members, mixture.gap_odds, sums[genes], alone[genes])

    estimates.in_tiles(add_tile)
    mean, square, up, down, small, gap_gain = sums.transpose(2, 0, 1)
    # No mixture is sure enough to make an effect exactly zero: what it leaves out goes to the gene's own estimate.
    unshrunk_moments = np.nan_to_num([estimates.effect, estimates.effect**2 + estimates.se**2])
    mean, square = (1 - _NEGLIGIBLE) * np.array([mean, square]) + _NEGLIGIBLE * unshrunk_moments
    sd, lfsr = np.sqrt(np.maximum(square - mean**2, 0)), np.clip(1 - np.maximum(up, down), 0, 1)
    # The last digits are rounding error, which must not rank the surest genes.
    return Posterior(mean, sd, lfsr.round(10), small, alone, 1 + gap_gain)


@kernel
def _add_component(
    mean: np.ndarray,
    sd: np.ndarray,
    effect: np.ndarray,
    se: np.ndarray,
    width: np.ndarray,
    share: np.ndarray,
    genes: np.ndarray,
    gap_odds: float,
    sums: np.ndarray,
    alone: np.ndarray,
) -> None:
    """Add one component's moments and probabilities to those of its genes, whose errors are `width` times as large."""
    for member, gene in enumerate(genes):
        top, largest, highest_rank = -1, 0.0, 0.0
        for study in range(len(mean)):
            # A pattern can give several studies the very same effect. Their own estimates then decide, not rounding.
            rank = abs(mean[study, member]) + _TIE * mean[study, member] * effect[gene, study] / se[gene, study]
            if rank > highest_rank:
                top, largest, highest_rank = study, abs(mean[study, member]), rank
        all_small = 1.0 if top >= 0 else 0.0
        for study in range(len(mean)):
            centre, spread, small = mean[study, member], width[gene] * sd[study, member], 1.0
            estimate, error = effect[gene, study], width[gene] * se[gene, study]
            if not error > 0:
                continue
            if spread > 0:
                # The study's own share of the posterior.
                data_share, present = min((spread / error) ** 2, 1 - 1e-4), 1.0
                if study != top:
                    gap_factor = _gap_factor(centre, spread, estimate, data_share)
                    present /= 1 + gap_odds * gap_factor
                    sums[gene, study, 5] += share[gene] * (gap_factor - 1)
                centre, spread = _with_departure(centre, spread, estimate, error, data_share, largest)
                weight, unit = share[gene] * present, 1 / (spread * math.sqrt(2))
                up = math.erfc(-centre * unit) / 2
                sums[gene, study, 0] += weight * centre
                sums[gene, study, 1] += weight * (centre**2 + spread**2)
                sums[gene, study, 2] += weight * up
                sums[gene, study, 3] += weight * (1 - up)
                large = math.erfc((SMALL * largest - centre) * unit) + math.erfc((SMALL * largest + centre) * unit)
                small -= present * large / 2
            if study != top:
                sums[gene, study, 4] += share[gene] * small
                all_small *= small
        alone[gene] += share[gene] * all_small


@kernel
def _gap_factor(centre: float, spread: float, estimate: float, data_share: float) -> float:
    """Return the Bayes factor for zero, against what the other studies predict (Savage and Dickey's ratio)."""
    borrowed = (centre - data_share * estimate) / spread
    log_factor = (borrowed**2 / (1 - data_share) - (centre / spread) ** 2) / 2
    return math.exp(min(log_factor, 50.0)) / math.sqrt(1 - data_share)


@kernel
def _with_departure(
    centre: float, spread: float, estimate: float, error: float, data_share: float, size: float
) -> tuple[float, float]:
    """Return an effect's mean and standard deviation, if it may depart from its pattern by about `size`.

    Departures are too rare to learn how rare, and they are what users look for. So the pattern keeps only as much of
    its say as its likelihood is of a departure's.
    """
    # The estimate's distance from what the other studies predict, and its variance without and with a departure.
    surprise, narrow = (estimate - centre) / (1 - data_share), error**2 / (1 - data_share)
    if surprise**2 < narrow:  # No departure is likelier.
        return centre, spread
    wide = narrow + size**2
    kept = min(math.sqrt(wide / narrow) * math.exp(surprise**2 * (1 / wide - 1 / narrow) / 2), 1.0)
    move = estimate - surprise * error**2 / wide - centre
    variance = kept * spread**2 + (1 - kept) * (error**2 * (1 - error**2 / wide) + kept * move**2)
    return centre + (1 - kept) * move, math.sqrt(variance)
