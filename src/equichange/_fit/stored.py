"""Turn stored studies back into the designs and arrays that the statistics take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._numerics.arrays import row_codes
from .._numerics.effects import Effects
from .._numerics.model.counts import voom_weights
from .._numerics.model.donors import Repeats
from .._numerics.model.experiment import Experiment
from .._numerics.model.fit import fit_limma
from .._numerics.model.linear import Design
from .._numerics.model.moderation import Prior
from .._numerics.model.random_donors import has_random_donors
from .._numerics.parallel import run_tiles
from .._numerics.resample.engine import Model
from .._numerics.tails import same_tail, two_sided
from .._scale.values import to_log2
from .._store.columns import Columns
from .._store.freshness import read_again, refuse_changed_samples, refuse_changed_values
from .._store.matrix import checksums, checksums_by_set
from .._store.records import Fit, Study


@dataclass(frozen=True)
class StudyDesign:
    """One study by itself, as it is resampled. Its *units* are its samples, or the means of a donor's repeats."""

    rows: np.ndarray
    """The rows of the fit's samples that carry the study: its cases and controls, or all."""
    of_samples: Design
    repeats: Repeats | None
    design: Design
    """Of the units. Donors that were random effects in the fit are blocks here."""
    units: Columns
    """The fit's row of each unit's first sample."""


def design_columns(experiment: Experiment) -> Columns:
    """Describe a model in the columns of a fit's samples."""
    codes = {"cell": experiment.cells, "block": experiment.blocks, "donor": experiment.donors}
    columns = {name: np.full(len(experiment), -1) if code is None else code for name, code in codes.items()}
    return Columns(columns | {f"column_{i}": column for i, column in enumerate(experiment.columns.T)})


def experiment_of(studies: Sequence[Study]) -> Experiment:
    """Return the model of a fit, with the contrasts of some of its studies."""
    samples = studies[0].samples
    cells, blocks, donors = (samples[name] for name in ("cell", "block", "donor"))
    weights = [study.contrast.weights for study in studies]
    return Experiment(
        samples.matrix("column_"),
        None if blocks[0] < 0 else blocks,
        cells,
        np.array([study.contrast.sides for study in studies]),
        None if weights[0] is None else np.array(weights),
        None if donors[0] < 0 else donors,
    )


def study_design(study: Study) -> StudyDesign:
    """Work out a fitted study's design, without reading its values."""
    whole = experiment_of([study])
    rows = whole.carrying_samples()
    experiment, samples = whole.take(rows), study.samples.take(rows)
    design = experiment.design()
    if experiment.donors is None:
        return StudyDesign(rows, design, None, design, samples)
    between_donors = row_codes(experiment.donors, design.effect).max() == experiment.donors.max()
    experiment = Experiment.of(design, None if between_donors else experiment.cells, experiment.donors)
    if repeats := Repeats.find(experiment):
        experiment, samples = repeats.experiment, samples.take(repeats.first)
    if has_random_donors(experiment):
        assert experiment.donors is not None
        # Donors with a single unit are alike, and share a block.
        experiment = experiment.with_blocks_as_columns(
            row_codes(np.where(np.bincount(experiment.donors)[experiment.donors] > 1, experiment.donors, -1))
        )
    return StudyDesign(
        rows, design, repeats, Design(experiment.columns[:, -1], experiment.columns[:, :-1], experiment.blocks), samples
    )


def study_checksums(values: np.ndarray, experiment: Experiment) -> Iterator[np.ndarray]:
    """Yield for each contrast the genes' checksums over the samples that carry it."""
    numbers = range(len(experiment.sides))
    by_sides = [len(experiment.only(number).carrying_samples()) < len(experiment) for number in numbers]
    of_cell = checksums_by_set(values, np.arange(len(experiment)), experiment.cells) if any(by_sides) else {}
    of_all = np.zeros(0) if all(by_sides) else checksums(values)
    for (cases, controls), has_sides in zip(experiment.sides, by_sides, strict=True):
        yield of_cell[cases] + of_cell[controls] if has_sides else of_all


def tested_genes(study: Study) -> np.ndarray:
    """Return the positions of the genes that a study's fit tested."""
    return np.flatnonzero(~np.isnan(study.table["se"]))


def probe_of_studies(study: Study, tested: np.ndarray, n_genes: int) -> np.ndarray:
    """Choose among a study's genes those that most of studies × genes have `tested`."""
    assert study.dataset is not None
    genes = study.dataset.shuffled_genes
    return np.sort(genes[np.argsort(-tested.sum(axis=0)[genes], kind="stable")[:n_genes]])


def read_log_values(study: Study, genes: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Read the `rows` that carry a study, by default all of its fit, as log2 values: genes × samples."""
    rows = np.arange(len(study.samples)) if rows is None else rows
    values = read_again(study, rows, genes)
    refuse_changed_values(study, genes, checksums(values, rows))
    return to_log2(values, study.samples.take(rows))


def load_model(study: Study, genes: np.ndarray | None = None, *, permutable: bool = False) -> Model:
    """Read a fitted study again, with a column per unit and a row for each of its `tested_genes`, or of `genes`.

    A model that is `permutable` has weights that are blind to the labels. Permutations also take the groups to be
    equally noisy, so where they are not, each effect is lowered to the size that has the fit's p-value.
    """
    fit, layout = study.fit, study_design(study)
    assert fit is not None
    genes = tested_genes(study) if genes is None else genes
    values, samples = read_log_values(study, genes, layout.rows), fit.samples.take(layout.rows)
    weights = _weights(fit, values, samples, layout.of_samples, null=permutable)
    prior = Prior(study.table["prior_variance"][genes], fit.prior_df)
    if layout.repeats is not None:
        averages = layout.repeats.average(values, weights)
        values, weights = averages.values, averages.weights
    if samples["donor"][0] >= 0:
        prior = fit_limma(values, layout.design, weights=weights).prior
    if permutable and "inflation" in study.table and (study.table["inflation"] > 1).any():
        values = _with_equal_variances(values, study.table.take(genes), layout.design, weights)
    return Model(values, layout.design, weights, prior)


def read_fit(study: Study, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Read all samples of a study's fit as log2 values, with the weights that they were fitted with."""
    assert study.fit is not None
    values = to_log2(read_again(study, np.arange(len(study.samples)), genes), study.samples)
    return values, _weights(study.fit, values, study.samples, experiment_of([study]))


def _weights(
    fit: Fit, values: np.ndarray, samples: Columns, design: Design | Experiment, *, null: bool = False
) -> np.ndarray | None:
    weights = None
    if fit.voom_trend is not None:
        weights = voom_weights(values, samples["library_size"], design, np.array(fit.voom_trend), null=null)
    if (samples["weight"] < 1).any():
        weights = samples["weight"] * (np.ones(values.shape) if weights is None else weights)
    return weights


def study_effects(study: Study, genes: np.ndarray) -> Effects:
    """Return a study's estimates for some genes."""
    log_fc, se, df, pval = (study.table[column][genes] for column in ("log_fc", "se", "df", "pval"))
    df = np.where(np.isnan(df), np.inf, df)
    return Effects(log_fc, se, df, pval, two_sided(log_fc / se, df) if study.retest else pval)


def _with_equal_variances(values: np.ndarray, table: Columns, design: Design, weights: np.ndarray | None) -> np.ndarray:
    pooled = fit_limma(values, design, weights=weights)
    t = np.abs(table["log_fc"] / table["se"])
    allowed = same_tail(t, table["df"], pooled.df) * pooled.se
    excess = np.sign(pooled.log_fc) * np.maximum(np.abs(pooled.log_fc) - allowed, 0) * (table["inflation"] > 1)
    return values - np.nan_to_num(excess)[:, None] * design.effect


def studies_by_fit(studies: Sequence[Study]) -> dict[Fit, list[int]]:
    """List the positions of the studies of each fit."""
    positions: dict[Fit, list[int]] = {}
    for position, study in enumerate(studies):
        if study.fit is not None:
            positions.setdefault(study.fit, []).append(position)
    return positions


def check_samples(studies: Sequence[Study]) -> None:
    """Refuse studies whose samples are no longer as they were fitted."""
    studies = [study for study in studies if study.has_samples]

    def check(positions: list[int]) -> None:
        of_fit = [studies[position] for position in positions]
        whole = experiment_of(of_fit)
        refuse_changed_samples((study, whole.only(number).carrying_samples()) for number, study in enumerate(of_fit))

    run_tiles(check, list(studies_by_fit(studies).values()))
