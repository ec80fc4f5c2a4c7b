"""Take the modalities of a MuData as inputs."""

import sys
from typing import Any

import pandas as pd
from anndata import AnnData

from .._checks.labels import as_label
from .._checks.messages import listing, logger
from .._store.slots import in_memory


def is_mudata(data: object) -> bool:
    """Whether this is a MuData. mudata is optional, and whoever has one has imported it."""
    return isinstance(data, getattr(sys.modules.get("mudata"), "MuData", ()))


def has_common_samples(mudata: Any) -> bool:
    """With `axis=1`, a MuData holds different samples with the same genes."""
    return bool(mudata.axis != 1)


def modalities(mudata: Any) -> dict[str, Any]:
    """Return each modality, with the columns of the MuData's `obs` that describe all of them."""
    if not mudata.mod:
        raise ValueError("The MuData has no modalities.")
    # mudata marks its copies of a modality's own columns.
    marks = tuple(f"{name}:" for name in mudata.mod)
    common = mudata.obs[[column for column in mudata.obs if not str(column).startswith(marks)]]
    inputs = dict(mudata.mod)
    for name, data in mudata.mod.items():
        if isinstance(data, AnnData):
            inputs[name] = AnnData(
                None if data.X is None else in_memory(data.X),
                obs=_described(name, data.obs, common),
                var=_without_mark(name, data.var),
                uns=dict(data.uns),
                layers={layer: matrix for layer, matrix in data.layers.items() if layer is not None},
            )
    return inputs


def _described(name: str, obs: pd.DataFrame, common: pd.DataFrame) -> pd.DataFrame:
    if common.columns.empty:
        return obs.copy()
    if common.index.has_duplicates or not obs.index.isin(common.index).all():
        raise ValueError(
            f"The samples of {name!r} cannot be found in the MuData's `obs`, since their names repeat or have changed. "
            "Give each sample of a modality its own name, and call the MuData's `update()`."
        )
    rows = common.loc[obs.index]
    if differing := [column for column in rows if column in obs and _differ(rows[column], obs[column])]:
        logger.warning(
            "The MuData's `obs` and that of %r differ in %s. The modality's values are used.", name, listing(differing)
        )
    return obs.join(rows.drop(columns=obs.columns, errors="ignore"))


def _differ(first: pd.Series, second: pd.Series) -> bool:
    first, second = (column.astype(object).map(as_label, na_action="ignore") for column in (first, second))
    return bool((first.notna() & (first != second)).any())


def _without_mark(name: str, var: pd.DataFrame) -> pd.DataFrame:
    """Undo the MuData's `var_names_make_unique`, which writes TP53 as rna:TP53."""
    is_marked = var.index.str.startswith(f"{name}:").all()
    return var.set_axis(var.index.str.removeprefix(f"{name}:") if is_marked else var.index)
