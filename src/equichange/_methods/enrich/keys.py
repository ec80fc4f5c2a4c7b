"""The latest gene sets are under the usual key, and those of other results beside it."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from anndata import AnnData

from ..._store.slots import keys_of, move_entry, params_of, remove_entry

USUAL_KEY = "enrich"


def make_room(adata: AnnData, source: str, studies: Sequence[str] | None) -> None:
    """Free the usual key for the sets of a `source`, or of some `studies` in it. They replace only their like."""

    def is_replaced(params: Mapping[str, Any]) -> bool:
        return _source(params) == source and (studies is None or set(params.get("studies", ())) <= set(studies))

    keys = keys_of(adata, "enrich")
    for key in keys:
        # A key that the user chose is never touched.
        if (params := params_of(adata, key)).get("set_aside") and is_replaced(params):
            remove_entry(adata, key)
    if USUAL_KEY in keys and not is_replaced(params := params_of(adata, USUAL_KEY)):
        stem = f"{USUAL_KEY}_{_source(params)}"
        names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        move_entry(adata, USUAL_KEY, next(name for name in names if name not in adata.uns), {"set_aside": True})


def key_of_sets(adata: AnnData, key: str) -> str:
    """Return where gene sets are stored, given that key or the one of the result that they tested."""
    keys = sorted(keys_of(adata, "enrich"), key=lambda stored: stored != USUAL_KEY)
    if key in keys:
        return key
    return next((stored for stored in keys if _source(params_of(adata, stored)) == key), key)


def _source(params: Mapping[str, Any]) -> str:
    return str(params.get("origin_key", params.get("de_key")))
