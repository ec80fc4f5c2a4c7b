import numpy as np
import pandas as pd
import pytest
from support import fit, make_study, refused, saved_and_read

import equichange as ec


def with_counts_in_raw(adata):
    moved = adata.copy()
    moved.raw = adata[:, ::-1].copy()
    moved.X = np.zeros(adata.shape)
    return moved


def test_a_fit_reads_raw_and_so_does_its_resampling(tmp_path):
    plain = ec.pp.combine({name: make_study(seed=seed, counts=True) for seed, name in enumerate("ab")})
    moved = saved_and_read(fit(with_counts_in_raw(plain), use_raw=True), tmp_path)
    pd.testing.assert_frame_equal(ec.get.de(moved), ec.get.de(fit(plain)))
    for adata in (plain, moved):
        ec.tl.eci(adata, method="bca", n_resamples=50)
    pd.testing.assert_frame_equal(ec.get.eci(moved), ec.get.eci(plain))
    del moved.raw
    with refused(moved, "is gone"):
        ec.tl.eci(moved, method="bca")


def test_doses_and_scores_read_raw():
    plain = ec.datasets.simulate_dose_response(n_genes=60)
    moved = with_counts_in_raw(plain)
    for adata, options in ((plain, {}), (moved, {"use_raw": True})):
        ec.tl.benchmark_dose(adata, "dose", **options)
        ec.tl.score(adata, dict.fromkeys(plain.var_names[:9], 1.0), **options)
    pd.testing.assert_frame_equal(ec.get.benchmark_dose(moved), ec.get.benchmark_dose(plain))
    np.testing.assert_allclose(moved.obs["score"], plain.obs["score"])


@pytest.mark.parametrize(("options", "cause"), [({}, "no `.raw`"), ({"layer": "counts"}, "Pass one of them")])
def test_raw_must_be_there_and_alone(options, cause):
    adata = make_study()
    with refused(adata, cause):
        fit(adata, use_raw=True, **options)
