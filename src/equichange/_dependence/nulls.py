"""Permute samples so that one study is unlinked from the others, whatever they share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._fit.stored import load_model
from .._numerics.resample.arrangements import Layout, arrange, isolate, linked_by_individuals
from .._numerics.resample.refits import Moving, carried, permuted
from .policy import Dependence


@dataclass(frozen=True)
class Null:
    """One way to unlink some studies from the others, for any statistic of overlap. The first row is as observed."""

    tested: list[int]
    permuted: str
    """`"genes"` for a table, `"samples"` or `"individuals"`."""
    moving: dict[int, Moving]
    """The studies to refit in each row; none for a table."""
    n_rows: int
    observed_share: float
    mirrored_share: float
    """The share of rows that only turn the signs of the tested studies."""

    def smallest_pval(self, *, signed: bool, n_studies: int) -> float:
        """Return the share of rows that must tie with the first, for a statistic that sees direction or does not."""
        mirror_ties = not signed or len(self.tested) == n_studies
        return self.observed_share + (self.mirrored_share if mirror_ties else 0)


def sample_nulls(
    dependence: Dependence, genes: np.ndarray, n_resamples: int, rng: np.random.Generator
) -> Iterator[Null]:
    """Permute each study in turn, and then together those that share individuals."""
    studies = dependence.studies
    models = {
        at: load_model(study, genes, permutable=True) for at, study in enumerate(studies) if study.fit is not None
    }
    layouts = {}
    if models:
        identities = dependence.links.identities
        for number, (at, model) in enumerate(models.items()):
            units = identities.study == number
            layouts[at] = Layout.of(model.design, identities.sample[units], identities.individual[units])
    for at in range(len(studies)):
        if at not in models:
            yield Null([at], "genes", {}, n_resamples + 1, 1 / (n_resamples + 1), 0)
            continue
        layout, refitted = isolate(layouts[at], {other: layouts[other] for other in layouts if other != at})
        arranged = arrange([layout], n_resamples, rng)
        (samples,) = arranged.samples
        moving = {at: permuted(models[at], samples)}
        for other in refitted:
            moving[other] = carried(models[other], models[at], layout.rows_of(layouts[other].sample), samples)
        mirrored_share = 0 if refitted else arranged.mirrored_share
        yield Null([at], "samples", moving, len(samples), arranged.observed_share, mirrored_share)
    for together in linked_by_individuals(layouts) if layouts else []:
        arranged = arrange([layouts[at] for at in together], n_resamples, rng)
        moving = {at: permuted(models[at], samples) for at, samples in zip(together, arranged.samples, strict=True)}
        n_rows = len(arranged.samples[0])
        yield Null(together, "individuals", moving, n_rows, arranged.observed_share, arranged.mirrored_share)
