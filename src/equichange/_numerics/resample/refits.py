"""Express permuted studies as models and resamples for the engine."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..model.linear import Design, Projection, project
from ..parallel import tiles
from .draws import Resamples
from .engine import Model

# The weight of a study's other samples when its residuals are matched to another's on the shared ones.
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Moving:
    """A study whose rows change samples from one resample to the next."""

    model: Model
    resamples: Callable[[slice], Resamples]
    """Gives a batch of the resamples."""


class _ResidualModel(Model):
    """A model whose values are already the residuals to be moved."""

    def project(self, genes: slice | np.ndarray) -> Projection:
        fit = super().project(genes)
        fit.null_residuals = np.nan_to_num(self.values[genes])
        return fit


def permuted(model: Model, samples: np.ndarray) -> Moving:
    """Move a study's own samples between its rows. For log ratios, the second half of `samples` is negated."""
    if model.design.blocks is not None:
        return Moving(model, lambda batch: Resamples.from_samples(samples[batch]))
    n_samples = model.values.shape[1]
    signs = np.where(samples[:, :n_samples] < n_samples, 1, -1)
    return Moving(model, lambda batch: Resamples.from_samples(samples[batch, :n_samples] % n_samples, signs[batch]))


def carried(model: Model, source: Model, source_rows: np.ndarray, samples: np.ndarray) -> Moving:
    """Follow the permutations `samples` of another study, which fill the shared rows with samples from outside.

    `source_rows` holds each row's place in the other study, or −1.
    """
    n_rows, n_source = len(source_rows), source.values.shape[1]
    shared = source_rows >= 0
    outside = np.setdiff1d(np.arange(n_source), source_rows)
    column = np.empty(n_source, int)
    column[source_rows[shared]], column[outside] = np.flatnonzero(shared), n_rows + np.arange(len(outside))
    filling = np.where(shared, column[samples[:, source_rows]], np.arange(n_rows))

    # Take from this study the intercepts and slopes that the other's residuals lack. That changes no fit, and
    # puts the samples of both on one scale.
    theirs, values = _null_residuals(source), _null_residuals(model)
    for genes in tiles(*values.shape):
        offset = np.where(shared, np.nan_to_num(theirs[genes][:, source_rows]), 0)
        fit = project(values[genes] - offset, model.design, np.where(shared, 1, _NEGLIGIBLE)[None])
        values[genes] += fit.null_residuals + offset - np.nan_to_num(values[genes])
    values = np.hstack([values, theirs[:, outside]])
    weights = None
    if model.weights is not None:
        typical = np.nanmean(model.weights, axis=1, keepdims=True)
        weights = np.hstack([model.weights, typical.repeat(len(outside), axis=1)])
        if source.weights is not None:
            weights[:, column] = source.weights
    pool = replace(model, values=values, weights=weights)
    return _by_whole_blocks(pool, filling) if model.design.paired else _by_rows(pool, filling)


def _by_rows(pool: Model, filling: np.ndarray) -> Moving:
    """Give the design a spare row, which never counts, for each sample from outside."""
    n_rows, n_samples = filling.shape[1], pool.values.shape[1]
    if n_samples == n_rows:
        return permuted(pool, filling)
    # In the first block, so that the engine sees its first column change and takes no residuals as orthogonal.
    spare = np.full(n_samples - n_rows, np.argmin(np.asarray(pool.design.blocks)))
    design = _rows(pool.design, np.append(np.arange(n_rows), spare))

    def resamples(batch: slice) -> Resamples:
        samples = np.pad(filling[batch], ((0, 0), (0, n_samples - n_rows)))
        return Resamples(samples, np.broadcast_to(np.arange(n_samples) < n_rows, samples.shape) * 1)

    return Moving(_ResidualModel(pool.values, design, pool.weights, pool.prior), resamples)


def _by_whole_blocks(pool: Model, filling: np.ndarray) -> Moving:
    """Make a block for each way in which a block is filled, because the engine never splits a pair."""
    rows: list[np.ndarray] = []
    samples, blocks, counts = [], [], []
    for block in range(len(pool.design.block_sizes)):
        block_rows = np.flatnonzero(pool.design.blocks == block)
        ways, chosen = np.unique(filling[:, block_rows], axis=0, return_inverse=True)
        for number, way in enumerate(ways):
            blocks.append(np.full(len(block_rows), len(rows)))
            rows.append(block_rows)
            samples.append(way)
            counts += [chosen.ravel() == number] * len(block_rows)
    columns, used = np.concatenate(samples), np.array(counts).T
    design = replace(_rows(pool.design, np.concatenate(rows)), blocks=np.concatenate(blocks))
    model = Model(
        pool.values[:, columns], design, None if pool.weights is None else pool.weights[:, columns], pool.prior
    )
    return Moving(model, lambda batch: Resamples.from_counts(used[batch] * 1))


def _rows(design: Design, rows: np.ndarray) -> Design:
    return Design(design.effect[rows], design.covariates[rows], None if design.blocks is None else design.blocks[rows])


def _null_residuals(model: Model) -> np.ndarray:
    """Return the residuals of the model without the effect; NaN where a value is missing."""
    return np.where(np.isnan(model.values), np.nan, model.null_residuals)
