"""Pick stored studies by name, or their groups in their place."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.arguments import check_choice
from .._checks.labels import as_label, as_list
from .._checks.messages import listing
from .dataset import Dataset
from .records import Study
from .studies import checked_names, has_studies, positions_of, read_set, read_studies


def select_studies(
    adata: AnnData, names: Sequence[str] | str | None, de_key: str, across: str = "studies"
) -> list[Study]:
    """Return the named studies in all their groups, or all studies. Across groups, names and groups change places."""
    check_choice("across", across, ("studies", "groups"))
    if across == "groups":
        return _groups_as_studies(read_studies(adata, de_key), names)
    stored = read_set(adata, de_key)
    if not stored.catalogue["retest"].any():
        return read_studies(adata, de_key, names)
    # A resampled test has no part of the imported tables beside its fits, so they come with their own p-values.
    dataset = Dataset(adata)
    studies, catalogue = stored.studies(dataset), stored.catalogue
    for fit_key in dict.fromkeys(study.extras["de_key"] for study in studies if study.retest):
        if has_studies(adata, fit_key):
            fits = read_set(adata, fit_key)
            imported = (fits.catalogue["kind"] == "table") & ~fits.catalogue["study"].isin(catalogue["study"])
            studies += fits.studies(dataset, np.flatnonzero(imported))
            catalogue = pd.concat([catalogue, fits.catalogue[imported]])
    if names is None:
        return studies
    return [studies[at] for at in positions_of(catalogue["study"], checked_names(names, catalogue))]


def _groups_as_studies(stored: list[Study], names: Sequence[str] | str | None) -> list[Study]:
    """Among the `names`, groups are compared, and studies say within which."""
    stored = [study for study in stored if study.group is not None]
    if not stored:
        raise ValueError('`across="groups"` compares the groups of `groupby`, but no study has any. Leave it out.')
    groups, studies = (list(dict.fromkeys(getattr(study, part) for study in stored)) for part in ("group", "name"))
    wanted = [] if names is None else [as_label(name) for name in as_list(names)]
    if unknown := [name for name in wanted if name not in groups + studies]:
        raise ValueError(f"There is no group {listing(unknown)}. The groups are: {listing(groups)}.")
    if len(set(wanted)) < len(wanted):
        raise ValueError(f"`studies` names a group twice: {listing(wanted)}. Name each one once.")
    studies = [name for name in wanted if name not in groups] or studies
    groups = [name for name in wanted if name in groups] or groups
    stored = [replace(study, extras={**study.extras, "stored_name": study.name}) for study in stored]
    return [
        replace(study, name=group, group=study.name if len(studies) > 1 else None, as_group=True)
        for group in groups
        for study in stored
        if study.group == group and study.name in studies
    ]


def usual_across(adata: AnnData, de_key: str) -> Literal["studies", "groups"]:
    """Say what there is to compare: the studies, or the groups of a single one."""
    studies = select_studies(adata, None, de_key)
    return "groups" if len(studies) > 1 and len({study.name for study in studies}) == 1 else "studies"
