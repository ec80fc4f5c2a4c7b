"""Copies of a sample, and samples of one individual, known by their values."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import external, fit, make_study, refused, saved_and_read

import equichange as ec
from equichange._dependence.links import Links
from equichange._store.studies import read_studies


def links(adata):
    return Links(read_studies(adata, "de"))


def two_assays(n=12, *, same=True, seed=0):
    """No gene changes. Both assays have the same co-expression, and see the same individuals or strangers."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(3, 600))
    people = [rng.normal(size=(n, 3)) @ loadings * 0.5 + rng.normal(size=(n, 600)) for _ in range(2)]
    obs = pd.DataFrame({"group": ["case", "control"] * (n // 2), "patient": range(n)}).rename(index="s{}".format)
    return {
        name: ad.AnnData(8 + 0.3 * (people[number * (not same)] + rng.normal(size=(n, 600))), obs=obs.copy())
        for number, name in enumerate(["rna", "protein"])
    }


@pytest.mark.parametrize("renamed", [False, True])
def test_the_values_tell_individuals_from_strangers(renamed):
    for seed in range(4):
        for same in (True, False):
            assays = two_assays(same=same, seed=seed)
            if renamed:
                assays["rna"] = assays["rna"][::-1].copy()
                assays["rna"].obs_names = [f"r{number}" for number in range(12)]
            found = links(fit(ec.pp.combine(assays)))
            assert found.by_donors[0, 1] == same
            assert found.correlation[0, 1] == pytest.approx(0.6 * same, abs=0.12)


def test_two_against_two_are_recognised_by_their_names():
    assert links(fit(ec.pp.combine(two_assays(4)))).by_donors[0, 1]
    assert not links(fit(ec.pp.combine(two_assays(4, same=False)))).by_donors[0, 1]


@pytest.mark.parametrize("stated", [True, "patient", False])
def test_the_user_has_the_last_word(stated, tmp_path):
    assays = two_assays(same=not stated)
    if stated == "patient":
        assays["rna"].obs_names = [f"r{number}" for number in range(12)]
    adata = saved_and_read(ec.pp.combine(assays, same_donors=stated), tmp_path)
    assert links(fit(adata)).by_donors[0, 1] == bool(stated)


def test_same_donors_must_be_a_column():
    with pytest.raises(ValueError, match=r"`same_donors` must be.*'patient'"):
        ec.pp.combine(two_assays(), same_donors="donor")


@pytest.mark.parametrize("stated", [None, True])
def test_crossed_batches_do_not_hide_the_individuals(stated):
    assays = two_assays(24)
    assays["rna"].obs["batch"], assays["protein"].obs["batch"] = np.arange(24) // 8, np.arange(24) // 2 % 3
    assert links(fit(ec.pp.combine(assays, same_donors=stated), block="batch")).correlation[0, 1] > 0.4


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("n_shared", [1, 3])
def test_controls_that_were_rounded_or_thinned_are_shared(counts, n_shared):
    first, second = (make_study(6, 3, counts=counts, seed=seed) for seed in (0, 1))
    whole = make_study(12, 6, counts=counts).X
    first.X, second.X = whole[np.r_[:6, 12:15]], whole[np.r_[6:12, 15 - n_shared : 18 - n_shared]]
    exact = links(fit(ec.pp.combine({"a": first, "b": second})))
    second.X = np.random.default_rng(0).binomial(second.X, 0.8) if counts else second.X.round(2) + 0.3
    found = links(fit(ec.pp.combine({"a": first, "b": second})))
    assert found.shares_samples[0, 1]
    assert found.correlation[0, 1] == pytest.approx(exact.correlation[0, 1])


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("exact", [False, True])
def test_a_copy_is_no_replicate(counts, exact):
    adata, rng = make_study(3, 3, counts=counts), np.random.default_rng(0)
    originals = adata.X[[0, 3]]
    near = rng.binomial(originals, 0.8) if counts else originals + rng.normal(0, 0.02, originals.shape)
    adata.X[[2, 5]] = originals if exact else near
    pd.testing.assert_frame_equal(ec.get.de(fit(adata)), ec.get.de(fit(adata[[0, 1, 3, 4]].copy())))
    assert "left out 's2', 's5', whose values are those of 's0', 's3'" in ec.get.studies(adata)["notes"][0]
    if exact:
        with refused(pairs := adata[[0, 2, 3, 5]].copy(), "'s2', 's5' are those of 's0', 's3'"):
            fit(pairs)


@pytest.mark.parametrize("counts", [False, True])
def test_a_copy_in_the_other_group_is_refused(counts):
    adata = make_study(3, 3, counts=counts)
    adata.X[3] = adata.X[0]
    with refused(adata, "'s3' are those of 's0', but their conditions differ.*mask_obs"):
        fit(adata)
    assert len(ec.get.samples(fit(adata, mask_obs=adata.obs_names != "s3"))) == 5


def test_look_alikes_of_one_batch_are_no_copies():
    rng, adata = np.random.default_rng(0), make_study(8, 8)
    adata.X = 8 + rng.normal(size=(2, 200))[np.arange(16) % 2] + rng.normal(0, 0.15, adata.shape)
    adata.obs["half"] = np.arange(16) // 4 % 2
    assert not links(fit(adata, study="half")).shares_individuals.any()
    assert len(ec.get.samples(adata)) == 16


def test_rna_and_protein_of_the_same_patients_do_not_agree_by_chance():
    assays = {name: ad.read_h5ad(external(f"data/cptac/cptac_ucec_{name}.h5ad")) for name in ("rna", "protein")}
    rng, calls = np.random.default_rng(0), []
    for _ in range(10):
        rows = rng.permutation(np.flatnonzero(assays["rna"].obs["group"] == "tumour"))[:20]
        adata = ec.pp.combine({name: assay[rows] for name, assay in assays.items()})
        adata.obs["group"] = ["case", "control"] * 20
        calls.append(ec.get.similarity(fit(adata))["call"].item())
    assert calls.count("none") >= 8
