"""Who the samples of a fit are, and which of them are correlated."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from .._checks.errors import InputError, UnfitStudyError
from .._checks.labels import obs_labels
from .._checks.messages import listing
from .._numerics.arrays import row_codes
from .._numerics.model.donors import Repeats, are_alike
from .._numerics.model.experiment import Experiment
from .._numerics.model.linear import Basis
from .._numerics.model.random_donors import has_random_donors
from .._store.columns import Columns
from .._store.dataset import Samples
from .._store.matrix import checksums
from .columns import MAX_CROSSED_LEVELS, label_codes

# With fewer genes, or fewer distinct values, two samples can be equal by chance.
_ENOUGH_TO_RECOGNISE = 20
NAMES_OF_DONORS = re.compile("donor|patient|subject|individual|participant|animal|mouse", re.IGNORECASE)


def describe_samples(samples: Samples, values: np.ndarray, donor: str | None) -> Columns:
    """Return the columns by which samples and their individuals show in other fits."""
    obs, stated = samples.obs, samples.dataset.same_donors
    # Labels of different inputs name the same individual only if the user says so.
    anywhere = np.full(len(samples), -1)
    inputs = anywhere if stated is True else samples.input_codes

    def identity(scope: np.ndarray, *columns: Iterable[object]) -> np.ndarray:
        rows = zip(scope.tolist(), *columns, strict=True)
        return np.array(["" if not columns or any(map(pd.isna, row)) else json.dumps(row) for row in rows], object)

    source = identity(inputs, *(obs_labels(obs, column, "donor") for column in _varying_sources(samples)))
    if isinstance(stated, str):
        named = identity(anywhere, obs_labels(obs, stated, "same_donors"))
        source = np.where(named == "", source, named)
    elif stated:
        source = np.where(source == "", identity(anywhere, samples.given_names), source)

    # This knows a control that is in two inputs of pp.combine even in a file that keeps only the results.
    everywhere = samples.dataset.measured.all(axis=1)
    probe = values[np.flatnonzero(everywhere)[:: 1 + everywhere.sum() // 5000]].T
    telling = _n_distinct(probe[:, :200]) >= _ENOUGH_TO_RECOGNISE
    telling[~telling] = _n_distinct(probe[~telling]) >= _ENOUGH_TO_RECOGNISE
    return Columns(
        {
            "sample": obs.index.to_numpy(object),
            "checksum": checksums(probe) * telling,
            "individual": identity(inputs) if donor is None else identity(inputs, obs_labels(obs, donor, "donor")),
            "source": source,
        }
    )


def _n_distinct(rows: np.ndarray) -> np.ndarray:
    ascending = np.sort(np.fmin(rows, np.inf))
    return np.count_nonzero(ascending[:, 1:] != ascending[:, :-1], axis=1) + 1


def pseudobulk_repeats(samples: Samples, cells: np.ndarray, named: str | None) -> tuple[str | None, list[str]]:
    """Find the donor of pseudobulks that hold several samples of each, and the columns that tell those apart.

    That is what a fit of all cell types together has. A column that the user has `named` is the donor if it can be.
    """
    codes = {column: label_codes(samples.obs[column]) for column in _varying_sources(samples)}
    # The condition is among the columns that define a sample.
    codes = {column: code for column, code in codes.items() if row_codes(cells, code).max() > cells.max()}
    repeated = [column for column, code in codes.items() if row_codes(cells, code).max() + 1 < len(samples)]
    donors = [named] if named in codes else [column for column in repeated if NAMES_OF_DONORS.search(column)]
    if not donors and repeated and len(repeated) == len(codes):
        donors = [column for column in repeated if row_codes(cells, codes[column]).max() == codes[column].max()]
        if not donors and named is None:
            raise InputError(
                "In {label}, the labels of {names} each repeat within a group, so the samples are not independent. "
                "Pass the cell type as {@groupby}, or the column of the individuals as {@donor}.",
                label=samples.label,
                names=listing(repeated),
            )
    if not donors or donors[0] not in repeated:
        return None, []
    return donors[0], [column for column in repeated if column != donors[0]]


def with_donors(experiment: Experiment, individuals: np.ndarray, column: str, label: str) -> Experiment:
    """Model the samples of an individual as correlated. A sample without a label is on its own."""
    codes = np.where(individuals == "", -1, pd.factorize(individuals)[0])
    donors = row_codes(np.where(codes < 0, len(codes) + np.arange(len(codes)), codes))
    modelled = replace(experiment, donors=donors)
    repeats = Repeats.find(modelled)
    units = modelled if repeats is None else repeats.experiment
    if not donors.any() or (repeats is None and not has_random_donors(units)):
        return experiment
    basis = Basis(units.regression)
    if not basis.df[0] or np.isnan(basis.unscaled_se).any():
        raise UnfitStudyError(
            "In {label}, samples of one {column!r} are not replicates, and the {value} individuals leave no "
            "replication. Add individuals, or fit fewer covariates.",
            label=label,
            column=column,
            value=donors.max() + 1,
        )
    n_levels = max(
        units.cells.max() if units.contrasts is None else 0, 0 if units.blocks is None else units.blocks.max()
    )
    if n_levels >= MAX_CROSSED_LEVELS and has_random_donors(units):
        raise InputError(
            "In {label}, {@donor} can be modelled beside at most {limit} labels or blocks. Pass {@block:{column!r}} "
            "instead.",
            label=label,
            limit=MAX_CROSSED_LEVELS,
            column=column,
        )
    return modelled


def with_alike_blocks(experiment: Experiment, values: np.ndarray, weights: np.ndarray | None) -> Experiment:
    """Model the samples of one block and condition as correlated if they clearly are, unlike those of most batches."""
    modelled = replace(experiment, donors=experiment.blocks)
    repeats = Repeats.find(modelled)
    if repeats is None or np.isnan(Basis(repeats.experiment.regression).unscaled_se).any():
        return experiment
    return modelled if are_alike(values, weights, repeats) else experiment


def _varying_sources(samples: Samples) -> list[str]:
    obs = samples.obs
    return [column for column in samples.dataset.pseudobulk_columns if column in obs and obs[column].nunique() > 1]
