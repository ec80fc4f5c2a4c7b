"""Store the studies of `tl.de` and `tl.de_ratios`."""

from collections.abc import Sequence
from functools import partial

from anndata import AnnData

from ..._fit.names import refuse_taken_name
from ..._store.records import Study
from ..._store.studies import write_studies


def add_studies(adata: AnnData, studies: Sequence[Study], *, key: str, are_named: bool) -> None:
    """Add studies under a key. Only a name that the user gave replaces the study of another contrast."""
    write_studies(adata, key, studies, guard=None if are_named else partial(refuse_taken_name, new=studies))
