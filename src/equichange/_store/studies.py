"""Read, write and drop the studies under a key."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.labels import as_label, as_list
from .._checks.messages import listing
from .dataset import Dataset
from .freshness import refuse_replaced_studies
from .migration import studies_of_format_1
from .records import Retest, Study, maker
from .slots import LOCK, IncompleteError, keys_of, kind_of, read_entry, remove_entry, write_entry
from .study_set import SCREEN_TABLES, StudySet

_OF_FITS = ("fits", "samples", "screens", *SCREEN_TABLES)
# In `.varm`, a screen's residuals have this name and its number.
_RESIDUALS = "controls_"


def has_studies(adata: AnnData, key: str) -> bool:
    """Whether the key holds DE results."""
    return kind_of(adata, key) == "de"


def read_set(adata: AnnData, key: str, kind: str = "de") -> StudySet:
    """Return the studies under a key as they are laid out, unless they are resampled tests of fits that are gone."""
    stored = _read_set(adata, key, kind)
    if stored.catalogue["retest"].any():
        for de_key, sources in _sources_of_retests(stored).groupby("de_key"):
            if has_studies(adata, de_key):
                catalogue = _read_set(adata, de_key, "de").catalogue
                refuse_replaced_studies(sources, catalogue, f"tl.{sources['retest'].iloc[0]}")
    return stored


def read_studies(
    adata: AnnData, key: str, names: Sequence[str] | str | None = None, *, kind: str = "de"
) -> list[Study]:
    """Return the named studies in all their groups, or every study in the order in which they were added."""
    stored = read_set(adata, key, kind)
    rows = None if names is None else positions_of(stored.catalogue["study"], checked_names(names, stored.catalogue))
    return stored.studies(Dataset(adata), rows)


def read_params(adata: AnnData, key: str, kind: str) -> Mapping[str, Any]:
    """Return the arguments of the call that made all the studies under a key."""
    return read_entry(adata, key, kind, made_by=maker(kind))[0]["params"]


def checked_names(names: Sequence[str] | str, catalogue: pd.DataFrame) -> list[str]:
    """Return the names as text, if each is that of a study and comes once."""
    wanted, known = pd.Index([as_label(name) for name in as_list(names)], object), catalogue["study"].unique()
    if len(unknown := wanted[~wanted.isin(known)]):
        is_group = catalogue["group"][catalogue["grouped"]].eq(unknown[0]).any()
        hint = ' It is a group; to compare groups, pass `across="groups"`.' if is_group else ""
        raise ValueError(f"There is no study {unknown[0]!r}.{hint} The studies are: {listing(known)}.")
    if wanted.has_duplicates:
        twice = wanted[wanted.duplicated()][0]
        raise ValueError(f"`studies` names {twice!r} twice. A study cannot be compared with itself.")
    if wanted.empty:
        raise ValueError(f"`studies` is empty. The studies are: {listing(known)}.")
    return list(wanted)


def positions_of(labels: pd.Series, wanted: Sequence[str]) -> np.ndarray:
    """Return the rows that have one of the labels, in the order of `wanted`."""
    ranks = pd.Index(wanted, object).get_indexer(np.asarray(labels, object))
    rows = np.flatnonzero(ranks >= 0)
    return rows[np.argsort(ranks[rows], kind="stable")]


def write_studies(
    adata: AnnData, key: str, studies: Sequence[Study], *, guard: Callable[[Study], None] | None = None
) -> None:
    """Add DE studies under a key. They replace their namesakes in all groups, each of which `guard` sees first."""
    with LOCK:
        old = existing_set(adata, key)
        if old is not None and guard is not None:
            names = list(dict.fromkeys(study.name for study in studies))
            for replaced in old.studies(Dataset(adata), positions_of(old.catalogue["study"], names)):
                guard(replaced)
        new = StudySet.of(studies) if old is None else old.updated(studies)
        _write_set(adata, key, "de", {}, new)


def write_screen(adata: AnnData, key: str, studies: Sequence[Study], statistics: Mapping[str, np.ndarray]) -> None:
    """Store a screen in place of the one under a key, beside any other studies. `statistics` are genes × studies."""
    with LOCK:
        old = existing_set(adata, key)
        others = np.flatnonzero([] if old is None else old.catalogue["kind"] != "screen")
        if old is None or not len(others):
            return _write_set(adata, key, "de", {}, StudySet.of(studies, statistics=statistics))
        old = old.take(others)
        if taken := sorted(set(old.catalogue["study"]) & {study.name for study in studies}):
            raise ValueError(
                f"There are other studies named {listing(taken, 5)}. Store the screen under another `key_added`, or "
                "remove them with `pp.drop_studies`."
            )
        return _write_set(adata, key, "de", {}, old.updated(studies, statistics))


def replace_studies(adata: AnnData, key: str, kind: str, studies: Sequence[Study], params: Mapping[str, Any]) -> None:
    """Store studies in place of all those under a key, with the arguments that made them."""
    _write_set(adata, key, kind, params, StudySet.of(studies))


def remove_studies(adata: AnnData, key: str, names: Sequence[str] | str) -> list[str]:
    """Delete studies in all their groups, their resampled tests, and the results made from them. Return their keys."""
    with LOCK:
        catalogue = _read_set(adata, key, "de").catalogue
        names = checked_names(names, catalogue)
        chosen = {key: catalogue["study"].isin(names).to_numpy()}
        for other in keys_of(adata, "de"):
            if other != key and (stored := existing_set(adata, other)):
                sources = _sources_of_retests(stored)
                made_from = sources.index[(sources["de_key"] == key) & sources["study"].isin(names)]
                if len(made_from):
                    chosen[other] = stored.catalogue.index.isin(made_from)
        results = [
            other
            for other, entry in adata.uns.items()
            if kind_of(adata, other) and entry["params"].get("de_key") in chosen and "sources" in entry
            if entry["sources"]["study"].isin(names).any()
        ]
        for other in [*results, *(other for other, dropped in chosen.items() if dropped.all())]:
            remove_entry(adata, other)
        for other, dropped in chosen.items():
            if not dropped.all():
                _write_set(adata, other, "de", {}, _read_set(adata, other, "de").take(np.flatnonzero(~dropped)))
        return results


def _sources_of_retests(stored: StudySet) -> pd.DataFrame:
    retests = stored.catalogue[stored.catalogue["retest"] != ""]
    extras = [json.loads(details)["extras"] for details in retests["details"]]
    return pd.DataFrame(extras, retests.index, ["de_key", "fingerprint"]).join(retests[["study", "retest"]])


def existing_set(adata: AnnData, key: str) -> StudySet | None:
    """Return the studies that a new one would join, outdated or not. What `anndata.concat` left of them is none."""
    try:
        return _read_set(adata, key, "de") if has_studies(adata, key) else None
    except IncompleteError:
        return None


def _read_set(adata: AnnData, key: str, kind: str) -> StudySet:
    made_by = f"tl.{key}" if kind == "de" and key in get_args(Retest) else maker(kind)
    entry, statistics = read_entry(adata, key, kind, made_by=made_by)
    if entry["params"]["format_version"] == 1:
        try:
            return StudySet.of(studies_of_format_1(key, entry, statistics))
        except KeyError:
            raise IncompleteError(key, made_by) from None
    params, catalogue = entry.pop("params"), entry.pop("studies")
    statistics = {name: np.asarray(matrix) for name, matrix in statistics.items()}
    of_screens = [name for name in statistics if name.startswith(_RESIDUALS)]
    residuals = {int(name.removeprefix(_RESIDUALS)): statistics.pop(name) for name in of_screens}
    if any(matrix.shape[1] != len(catalogue) for matrix in statistics.values()):
        raise IncompleteError(key, made_by)
    of_fits = {name: entry.pop(name) for name in _OF_FITS if name in entry}
    catalogue = catalogue.astype(dict.fromkeys(catalogue.select_dtypes("category"), object))
    return StudySet(catalogue, statistics, json.loads(params["categories"]), of_fits, entry, residuals)


def _write_set(adata: AnnData, key: str, kind: str, params: Mapping[str, Any], stored: StudySet) -> None:
    content = {"studies": stored.catalogue, **stored.of_fits, **stored.of_studies}
    gene_tables = {**stored.statistics, **{f"{_RESIDUALS}{owner}": its for owner, its in stored.residuals.items()}}
    write_entry(adata, key, kind, {**params, "categories": json.dumps(stored.categories)}, content, gene_tables)
