"""Describe the studies that the results rest on."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from .._checks.labels import clean_labels, labels_in
from .._comparison.comparison import by_group
from .._methods.de.samples import samples as get_samples
from .._methods.de.samples import studies as get_studies
from .._runner.chapter import ResultTable
from .._runner.words import joined
from .._store.inputs import lost_labels
from .._store.records import Study

_MAX_NAMED = 40
STUDY_TABLE = ResultTable("Studies", get_studies, "studies", first=["case", "control", "n_samples", "n_genes"])
SAMPLE_TABLE = ResultTable("Samples", get_samples, "samples", first=["label", "weight"])


def unfitted_groups(adata: AnnData, studies: Sequence[Study], groupby: str | None) -> list[str]:
    """Name the cell types and perturbations that have no result, as readers would take them to be unchanged."""
    screens = [study.screen.arguments for study in studies if study.screen is not None]
    columns = {groupby, *(study.extras.get("arguments", {}).get("groupby") for study in studies)}
    columns |= {arguments["groupby"] for arguments in screens}
    tested = {(study.name, study.group) for study in studies if study.group is not None}
    names, missing = sorted({name for name, _ in tested}), []
    for group in sorted({group for _, group in tested}.union(*(_labels(adata, column) for column in columns))):
        if lacking := [name for name in names if (name, group) not in tested]:
            missing.append(group if lacking == names else f"{group} (in {joined(lacking, 3)})")
    for column, control in {(arguments["perturbation"], arguments["control"] or "") for arguments in screens}:
        known = {study.contrast.case for study in studies} | {control, *control.split(", ")}
        labels = clean_labels(pd.Series(sorted(_labels(adata, column) - known), dtype=object)).dropna()
        missing += [label for label in labels if label not in known]
    reason = "too few cells or samples, or left out. That is no evidence against a change"
    return [f"There is no result for {joined(missing, _MAX_NAMED)}: {reason}."] if missing else []


def _labels(adata: AnnData, column: str | None) -> set[str]:
    if column is None or column not in adata.obs:
        return set()
    return labels_in(adata.obs[column]).union(lost_labels(adata, column))


def decisions(studies: Sequence[Study]) -> tuple[list[str], list[str]]:
    """Say what was decided about the studies, and what limits every finding that rests on them."""
    notes: dict[str, list[str]] = {}
    for study in studies:
        texts = [f"{note[0].upper()}{note[1:]}" for note in study.notes]
        if study.extras.get("se_derived"):
            texts.append("Derived the standard errors from the table's other columns")
        if study.extras.get("shrunken"):
            texts.append("Took the fold changes to be shrunken, so that they compare directions but not sizes")
        for note in texts:
            notes.setdefault(note, []).append(study.name if study.group is None else f"{study.name} in {study.group}")
    cautions = [
        f"The results of {compared.names[repeat]} repeat those of {compared.names[original]}. They count as one study."
        for compared in by_group(studies)
        for repeat, original in compared.dependence.repeats.items()
    ]
    if of_cells := [study.name for study in studies if study.extras.get("cells_as_replicates")]:
        cautions.append(
            f"The p-values of {joined(dict.fromkeys(of_cells))} treat cells as replicates. Findings that rest on them "
            "hold for these cells only, and may not hold in other donors."
        )
    return [f"{note} ({joined(names, 4)})." for note, names in notes.items()], cautions
