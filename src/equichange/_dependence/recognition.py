"""Tell which samples of several fits are one sample, and which come from one individual: by labels and by values."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from .._checks.messages import logger
from .._fit.stored import experiment_of, probe_of_studies, studies_by_fit
from .._numerics.arrays import row_codes
from .._numerics.model.linear import Regression
from .._numerics.profiles import MIN_GENES, Profiles, find_copies, match_individuals, residual_noise
from .._numerics.resample.draws import link_units
from .._scale.values import to_log2
from .._store.columns import Columns
from .._store.dataset import Samples
from .._store.freshness import read_again
from .._store.records import Study

# All pairs of samples are compared, so many samples get fewer genes.
_MOST_GENES, _FEWEST_GENES, _PRODUCTS = 2000, 200, 10**10
_MOST_SAMPLES_OF_A_FIT = 2000
# Dose series of formats 1 and 2 know their samples by name alone.
_UNKNOWN = {"checksum": 0, "individual": "", "source": ""}


@dataclass(frozen=True)
class Kinship:
    """Codes for the samples of some fits."""

    names: pd.Index
    sample: np.ndarray
    individual: np.ndarray

    @classmethod
    def of(cls, studies: Sequence[Study], *, by_values: bool = True) -> "Kinship":
        """Know a sample by its name or its values, and an individual by its label, its source or its residuals."""
        fits = [[studies[number] for number in numbers] for numbers in studies_by_fit(studies).values()]
        if not fits:
            return cls(pd.Index([]), *np.zeros((2, 0), int))
        of_fits = [of_fit[0].samples.assign(fit=number) for number, of_fit in enumerate(fits)]
        table = Columns.stacked(of_fits, _UNKNOWN)
        sample = link_units(_codes(table["sample"]), _codes(table["checksum"], 0))
        labels, sources, matches = _codes(table["individual"]), _codes(table["source"]), np.arange(len(table))
        if by_values and len(fits) > 1 and all(of_fit[0].has_samples for of_fit in fits):
            probes = _Probe.of_fits(fits)
            sample = link_units(sample, _copies(probes, len(table)))
            matches = _matches(probes, table, link_units(sample, labels, sources))
        # Batches cut across the individuals, and would join them all into one.
        knows_better = table["fit"][(sources >= 0) | (np.bincount(matches)[matches] > 1)]
        alike = row_codes(table["fit"], labels, table["cell"])
        has_batches = table["fit"][(np.bincount(alike)[alike] > 1) & (labels >= 0) & (table["donor"] < 0)]
        labels[np.isin(table["fit"], np.intersect1d(knows_better, has_batches))] = -1
        first = np.unique(_codes(table["sample"], None), return_index=True)[1]
        individual = link_units(sample, labels, sources, matches)
        return cls(pd.Index(table["sample"][first], object), sample[first], individual[first])

    def identify(self, tables: Sequence[Columns]) -> tuple[np.ndarray, np.ndarray]:
        """Give equal codes to the rows of some fits' samples that are one sample, and to those of one individual."""
        positions = self.names.get_indexer(np.concatenate([table["sample"] for table in tables]))
        return pd.factorize(self.sample[positions])[0], pd.factorize(self.individual[positions])[0]


@dataclass(frozen=True)
class _Probe:
    """Some genes of the samples that carry the studies of one fit."""

    study: Study
    samples: Samples
    places: np.ndarray
    """Among the samples of all fits."""
    values: np.ndarray
    """Samples × genes."""
    library_sizes: np.ndarray
    model: Regression

    @classmethod
    def of_fits(cls, fits: list[list[Study]]) -> list["_Probe"]:
        wholes = [experiment_of(of_fit) for of_fit in fits]
        carrying = [np.flatnonzero(np.isin(whole.cells, whole.sides) | (whole.sides < 0).any()) for whole in wholes]
        tested = np.array([np.any([~np.isnan(study.table["se"]) for study in of_fit], axis=0) for of_fit in fits])
        n_genes = np.clip(_PRODUCTS // sum(map(len, carrying)) ** 2, _FEWEST_GENES, _MOST_GENES)
        genes = probe_of_studies(fits[0][0], tested, n_genes)
        genes = genes[tested[:, genes].sum(axis=0) > 1]
        probes, start = [], 0
        for (study, *_), whole, rows, has_gene in zip(fits, wholes, carrying, tested[:, genes], strict=True):
            assert study.dataset is not None
            table, values = study.samples.take(rows), np.full((len(rows), len(genes)), np.nan)
            if has_gene.sum() >= MIN_GENES:
                values[:, has_gene] = to_log2(read_again(study, rows, genes[has_gene]), table).T
                sizes = table["library_size"] if "library_size" in table else np.full(len(rows), np.nan)
                samples = Samples(study.dataset, study.dataset.sample_names.get_indexer_for(table["sample"]))
                model = (whole if len(rows) == len(whole) else whole.take(rows)).regression.contrasts(slice(0))
                probes.append(cls(study, samples, start + rows, values, sizes, model))
            start += len(whole)
        return probes


def _copies(probes: list[_Probe], n_samples: int) -> np.ndarray:
    """Give equal codes to the copies of a sample."""
    if not probes:
        return np.arange(n_samples)
    noise = [np.full(len(probe.values), residual_noise(probe.values, probe.model)) for probe in probes]
    values, sizes, places = (
        np.concatenate([getattr(probe, name) for probe in probes]) for name in ("values", "library_sizes", "places")
    )
    originals = find_copies(values, sizes, np.concatenate(noise))
    return _connected(places[originals >= 0], places[originals[originals >= 0]], n_samples)


def _matches(probes: list[_Probe], table: Columns, known: np.ndarray) -> np.ndarray:
    """Give equal codes to the samples of one individual, in fits that are not `known` to share any."""
    probes = [probe for probe in probes if len(probe.values) <= _MOST_SAMPLES_OF_A_FIT]
    if len(probes) < 2:
        return np.arange(len(table))
    places = np.concatenate([probe.places for probe in probes])
    owners = np.repeat(np.arange(len(probes)), [len(probe.places) for probe in probes])
    members = sparse.csr_array((np.ones(len(places)), (owners, known[places])))
    compared = (members @ members.T).toarray() == 0
    dataset = probes[0].samples.dataset
    if dataset.same_donors is False:
        inputs = np.array([probe.samples.input_codes[0] for probe in probes])
        compared &= inputs == inputs[:, None]
    if not compared.any():
        return np.arange(len(table))

    given_names = Samples(dataset, np.concatenate([probe.samples.rows for probe in probes])).given_names
    # What a label says without the number of its input.
    donors = np.where(table["individual"] != "", table["individual"], table["source"])[places]
    donors = _codes(np.array([label and str(json.loads(label)[1:]) for label in donors], object))
    labels = np.where(donors < 0, -1, row_codes(donors, _codes(table["label"][places], None)))
    names = np.split(np.array([pd.factorize(given_names)[0], labels]), np.flatnonzero(np.diff(owners)) + 1, axis=1)
    profiles = [Profiles.of(probe.values, probe.model, codes) for probe, codes in zip(probes, names, strict=True)]
    firsts, seconds = [np.zeros(0, int)], [np.zeros(0, int)]
    for a, b, matching in match_individuals(profiles, compared):
        of_a, of_b = np.nonzero(matching)
        firsts.append(probes[a].places[of_a])
        seconds.append(probes[b].places[of_b])
        logger.info("By their values, %s and %s share individuals.", probes[a].study.label, probes[b].study.label)
    return _connected(np.concatenate(firsts), np.concatenate(seconds), len(table))


def _connected(first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def _codes(labels: np.ndarray, unknown: object = "") -> np.ndarray:
    return np.where(labels == unknown, -1, pd.factorize(labels)[0])
