"""What a screen says of its guides."""

import pandas as pd
from anndata import AnnData

from ..._checks.errors import InputError
from ..._public import public
from ..._store.records import Screen, Study
from ..._store.studies import has_studies, read_studies


@public
def guides(adata: AnnData, *, key: str = "de") -> pd.DataFrame:
    """Return the test of each guide against the other guides of its target, the control's guides too.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.screen`, which was told the guides.
    key
        Where the studies are stored.

    Returns
    -------
    A row per guide.

    `study`, `group`, `guide`, `n_cells`
        As in :func:`equichange.get.studies`, with the control's label in the place of a target. `group` is there
        with `study` or `groupby`.
    `agreement`
        The concordance of its changes with those of the others, in the genes that either clearly changes: 1 if they
        are the same, and near 0 if only one side has any. Missing if neither has.
    `pval`, `padj`
        The test that it changes some gene otherwise than the others do, beyond being up to three times as strong or
        as weak. Missing for a target's only guide, and for one with fewer than `min_cells` cells.
    `odd`
        Whether it failed that test, at an FDR of 1%.
    `left_out`
        Whether its cells were not used: it is odd, and at least two guides, the majority, remain.

    Examples
    --------
    >>> import equichange as ec
    >>> cells = ec.datasets.simulate_screen(n_perturbations=6, n_genes=200, n_odd_guides=2)
    >>> ec.tl.screen(cells, "target", control="non-targeting", guide="guide", block="lane")
    >>> ec.get.guides(cells).query("odd")["guide"].tolist()
    ['gene5_g1', 'non-targeting_g1']
    """
    tables = []
    for screen, studies in screens_with_guides(adata, key).items():
        names = {study.extras["member"]: study.contrast.case for study in studies} | {-1: screen.arguments["control"]}
        rows = screen.guides[screen.guides["member"].isin(list(names))]
        target, by_line = rows["member"].map(names), screen.arguments["study"] is not None
        labels = {"study": screen.label, "group": target} if by_line else {"study": target, "group": screen.label}
        table = pd.DataFrame(labels).join(rows.drop(columns="member"))
        tables.append(table.drop(columns="group") if screen.label is None else table)
    return pd.concat(tables, ignore_index=True)


def screens_of(adata: AnnData, key: str) -> dict[Screen, list[Study]]:
    """Return the studies of each cell line or cell type."""
    screens: dict[Screen, list[Study]] = {}
    for study in read_studies(adata, key) if has_studies(adata, key) else ():
        if study.screen is not None:
            screens.setdefault(study.screen, []).append(study)
    return screens


def screens_with_guides(adata: AnnData, key: str) -> dict[Screen, list[Study]]:
    """Return the `screens_of` a key that know their guides, of which there must be one."""
    if not (screens := screens_of(adata, key)):
        raise InputError("There is no screen under the key {key!r}. Run {@tl.screen} first.", key=key)
    if not (screens := {screen: studies for screen, studies in screens.items() if len(screen.guides)}):
        raise InputError("The screen does not know its guides. Run {@tl.screen} again with {@guide=}.")
    return screens
