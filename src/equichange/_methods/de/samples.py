"""What was fitted, and what was decided."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._fit.stored import experiment_of, read_log_values
from ..._numerics.components import principal_components
from ..._public import public
from ..._runner.registry import kind_of_studies
from ..._store.records import Study, refuse_screens
from ..._store.results import stack_groups
from ..._store.selection import select_studies
from ..._store.studies import read_studies

_OF_SCREENS = ("n_cells", "n_guides", "own_log_fc")


@public
def studies(adata: AnnData, *, key: str = "de") -> pd.DataFrame:
    """List the studies, with what was decided about each.

    Parameters
    ----------
    adata
        With studies.
    key
        Where the studies are stored.

    Returns
    -------
    A row per study.

    `group`, `study`
        `group` is there with `groupby`.
    `n_samples`, `n_genes`
        Its cases and controls, or all samples of a slope or contrast; 0 for a table or a screen. And the genes
        that it tested.
    `method`, `scale`
        The model, or a table's tool; and what the values were: `counts`, `linear`, `intensities`, `log` or `table`.
    `shift`, `notes`
        The log2 fold change that was removed from all genes (for a dose series the largest of any dose), and what
        else was decided, such as the number of hidden factors.
    `kind`, `case`, `control`
        `groups`, `slope`, `contrast`, `ratio`, `screen` or `table`, or the dose tool; and what was compared.
    `contrast`
        With studies from `contrast=`: their arithmetic.
    `n_cells`, `n_guides`, `own_log_fc`
        With a screen: the perturbation's cells and guides that were used, and the change of the target's own gene if
        the data has that gene. `n_guides` is missing if the guides were not named.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ec.get.studies(adata)["n_samples"].tolist()
    [16, 18]
    """
    stored = read_studies(adata, key, kind=kind_of_studies(adata, key))
    table = pd.DataFrame(
        {
            "study": study.name,
            "n_samples": 0 if study.fit is None else len(_carrying_rows(study)),
            "n_genes": study.table.count("pval"),
            **_method_and_scale(study),
            "shift": study.shift,
            "notes": "; ".join(study.notes),
            "kind": study.kind,
            "case": study.contrast.case,
            "control": study.contrast.control,
            **({"contrast": text} if (text := study.extras.get("arguments", {}).get("contrast")) else {}),
            **{name: study.extras[name] for name in _OF_SCREENS if study.screen is not None},
        }
        for study in stored
    )
    if any(study.group is not None for study in stored):
        table.insert(0, "group", [study.group for study in stored])
    return table


@public
def samples(adata: AnnData, *, key: str = "de") -> pd.DataFrame:
    """List each study's samples with their weights.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de`. Imported tables have no rows.
    key
        Where the studies are stored.

    Returns
    -------
    A row per study and sample: `group` (with `groupby`), `study`, `sample`, `weight` and `label`. The weight is 1,
    or for a bad sample the typical variance over its own. With `hidden`, the fit's factors follow as `factor_1`, …,
    each with mean 0 and standard deviation 1. They are missing for a fit that has fewer.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> len(ec.get.samples(adata))
    34
    """
    tables = [
        (study.group, _sample_table(study))
        for study in read_studies(adata, key, kind=kind_of_studies(adata, key))
        if study.fit is not None
    ]
    return stack_groups(tables) if tables else pd.DataFrame(columns=["study", "sample", "weight", "label"])


def sample_components(study: Study) -> pd.DataFrame:
    """Return a study's rows of `samples` with their first two principal components, and the `share` of each."""
    if not len(tested := np.flatnonzero(~np.isnan(study.table["pval"]))):
        raise ValueError(f"None of the remaining genes was tested in {study.label}. Leave it out with `studies=`.")
    scores, shares = principal_components(read_log_values(study, tested, _carrying_rows(study)))
    table = _sample_table(study).assign(x=scores[:, 0], y=scores[:, 1])
    table.attrs["shares"] = shares
    return table


def fitted_studies(adata: AnnData, names: Sequence[str] | str | None, key: str) -> list[Study]:
    """Return those of the named studies that have samples."""
    if not (fitted := [study for study in select_studies(adata, names, key) if study.fit is not None]):
        refuse_screens(
            select_studies(adata, names, key),
            "Showing single values",
            "`pl.forest` shows its estimates, and `pl.guides` its calibration.",
        )
        raise ValueError("The studies are imported tables, which have no samples. `pl.forest` shows their estimates.")
    return fitted


def studies_with_samples(adata: AnnData, names: Sequence[str] | str | None, key: str) -> list[Study]:
    """Return the named dose series, or the `fitted_studies`."""
    if (kind := kind_of_studies(adata, key)) != "de":
        return read_studies(adata, key, names, kind=kind)
    return fitted_studies(adata, names, key)


def _method_and_scale(study: Study) -> dict[str, str]:
    if study.fit is not None:
        return {"method": study.fit.method, "scale": study.fit.scale}
    if study.screen is not None:
        return {"method": "screen", "scale": "counts"}
    return {"method": study.extras.get("tool", "table"), "scale": "table"}


def _carrying_rows(study: Study) -> np.ndarray:
    return experiment_of([study]).carrying_samples()


def carrying_samples(study: Study) -> pd.DataFrame:
    """Return the samples of a study's fit that its estimate rests on."""
    return study.samples.take(_carrying_rows(study)).frame()


def _sample_table(study: Study) -> pd.DataFrame:
    rows = carrying_samples(study)
    factors = [name for name in rows if name.startswith("factor_")]
    return rows.assign(study=study.name)[["study", "sample", "weight", "label", *factors]]
