"""Remove studies."""

from collections.abc import Sequence

from anndata import AnnData

from .._checks.arguments import check_anndata
from .._checks.messages import listing, logger
from .._public import public
from .._store.slots import copy_of
from .._store.studies import remove_studies


@public
def drop_studies(
    adata: AnnData, names: Sequence[str] | str, *, de_key: str = "de", copy: bool = False
) -> AnnData | None:
    """Remove studies in all their groups, with every result that was made from them. The samples stay.

    Parameters
    ----------
    adata
        With studies.
    names
        The names of the studies to remove.

    Returns
    -------
    `None`, or the copy.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=[69, 93], control=0, block="subject")
    >>> ec.pp.drop_studies(adata, "93")
    >>> ec.get.studies(adata)["study"].tolist()
    ['69']
    """
    check_anndata(adata, writes=not copy)
    adata = copy_of(adata) if copy else adata
    if results := remove_studies(adata, de_key, names):
        logger.warning("The results %s were made from these studies, and are removed too.", listing(results))
    return adata if copy else None
