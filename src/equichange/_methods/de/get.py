"""The studies' own results."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.labels import gene_positions
from ..._fit.stored import read_log_values, study_design
from ..._store.gene_tables import first_calls
from ..._store.inputs import label_colors
from ..._store.records import DE_COLUMNS
from ..._store.results import stack_groups
from ..._store.studies import read_set, read_studies
from .samples import fitted_studies


def de(adata: AnnData, *, key: str = "de") -> pd.DataFrame:
    """Return the differential expression of every study.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or imported tables.
    key
        Where the studies are stored: `"rbm"` or `"sam"` for the results of those tests.

    Returns
    -------
    A row per study and gene, most significant first within each study: `group` (with `groupby`), `study`, `gene`,
    `log_fc` (log2, case minus control), `se`, `stat`, `df`, `pval`, `padj`, `mean_expr` (log2) and `status`.
    A gene that is not `tested` has NaN. It is `only_case` or `only_control` if the other group has no value, and else
    `low`: too weak, constant or not measured. A result of :func:`equichange.tl.rbm` also has `pval_fwer`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, block="subject")
    >>> ec.get.de(adata).shape
    (4147, 10)
    """
    stored = read_set(adata, key)
    catalogue, statistics = stored.catalogue, stored.statistics
    groups = catalogue["group"].where(catalogue["grouped"])
    studies = np.argsort(pd.factorize(groups)[0], kind="stable")
    order = np.array([np.lexsort([-np.abs(statistics["stat"][:, at]), statistics["pval"][:, at]]) for at in studies])
    labels = {"group": groups} if groups.notna().any() else {}
    labels["study"] = catalogue["study"]
    table = {name: pd.Index(list(column.iloc[studies])).repeat(adata.n_vars) for name, column in labels.items()}
    table["gene"] = pd.Index(adata.var_names)[order.ravel()]
    for name in (*DE_COLUMNS, "pval_fwer"):
        if name in statistics:
            table[name] = statistics[name][order, studies[:, None]].ravel()
    only_in = statistics["only_in"][order, studies[:, None]].ravel() if "only_in" in statistics else 0
    statuses = {"tested": ~np.isnan(table["pval"]), "only_case": only_in == 1, "only_control": only_in == -1}
    return pd.DataFrame(table | {"status": first_calls(statuses, "low")}, copy=False)


def gene_values(adata: AnnData, gene: str, *, studies: Sequence[str] | None = None, key: str = "de") -> pd.DataFrame:
    """Return one gene's values as each study fitted them: log2, and normalised if they were counts.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de`.
    gene
        One of `var_names`.
    studies
        The studies to read. Default: all that have samples.
    key
        Where the studies are stored.

    Returns
    -------
    A row per study and sample: `group` (with `groupby`), `study`, `sample`, `label`, `is_case`, `block` (a number
    that paired samples share) and `value`. Log ratios all count as cases, with dye swaps turned back.
    A slope or a contrast has no cases, and its labels are the values of its variables.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, block="subject")
    >>> len(ec.get.gene_values(adata, "GBP1"))
    34
    """
    position = gene_positions(adata.var_names, [gene])
    tables = []
    for study in fitted_studies(adata, studies, key):
        alone = study_design(study)
        samples, effect = study.samples.iloc[alone.rows], alone.of_samples.effect
        values, are_ratios = read_log_values(study, position, alone.rows)[0], study.kind == "ratio"
        pairs = samples["block" if samples["donor"].iloc[0] < 0 else "donor"].clip(lower=0).to_numpy()
        table = {
            "study": study.name,
            "sample": samples["sample"].to_numpy(),
            "label": samples["label"].to_numpy(),
            "is_case": (samples["cell"] == study.contrast.sides[0]).to_numpy() | are_ratios,
            "block": np.arange(len(effect)) if are_ratios else pairs,
            "value": values * effect if are_ratios else values,
        }
        # The slopes of one formula each belong to the samples of their own level.
        belongs = samples["level"] == study.contrast.level if study.kind == "slope" else np.ones(len(samples), bool)
        tables.append((study.group, pd.DataFrame(table)[np.asarray(belongs)]))
    return stack_groups(tables)


def condition_colors(adata: AnnData, key: str) -> dict[str, str]:
    """Return the colours that the user has given to the studies' case and control labels."""
    columns = {study.fit.condition for study in read_studies(adata, key) if study.fit is not None}
    return {label: color for column in sorted(columns) for label, color in label_colors(adata, column).items()}
