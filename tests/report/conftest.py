import anndata as ad
import pytest
from support import FIXTURES

import equichange as ec
from equichange._store.studies import read_studies, write_studies


@pytest.fixture(scope="session")
def every_result():
    """The released results as they were stored, and the others added."""
    adata = ad.read_h5ad(FIXTURES / "format_1.h5ad")
    for key in ("de", "by_type"):  # converted once, instead of at every read
        write_studies(adata, key, read_studies(adata, key))
    sets = {"changed": adata.var_names[:20], "other": adata.var_names[80:]}
    for method in (ec.tl.sharing, ec.tl.meta, ec.tl.holdout, ec.tl.impact):
        method(adata)
    ec.tl.rank_overlap(adata, ["a/logs", "table"], n_resamples=30)
    ec.tl.enrich(adata, sets, key="sharing", key_added="sets")
    ec.tl.ftest(adata, ["a/logs"])
    ec.tl.benchmark_dose(adata, "dose")
    ec.tl.point_of_departure(adata, sets, n_resamples=10)
    return adata
