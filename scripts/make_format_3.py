"""How tests/fixtures/format_3.h5ad was made: with what format 2 lacks. Never run it again once that is released."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

import equichange as ec

rng = np.random.default_rng(0)
cells = ec.datasets.simulate_screen(n_perturbations=4, n_genes=60, n_cells=40, n_controls=200, cell_lines=["a/1", "b"])
genes = [f"g{number}" for number in range(cells.n_vars)]
targets = cells.obs["target"].cat.categories
cells.obs["target"] = cells.obs["target"].cat.rename_categories({name: name.replace("gene", "g") for name in targets})
cells.var_names, cells.uns = genes, {}

# The samples have TPM with zeros, a gene that only the cases have, and a response that follows a power of the dose.
dose = np.repeat([0, 1, 3, 10, 30], 4)
response = (dose[:, None] / 30) ** 0.5 * np.repeat([2, 0], [15, 45])
tpm = 2 ** (rng.uniform(2, 12, 60) + response + rng.normal(0, 0.2, (20, 60)))
tpm[dose == 0, 59] = 0
samples = ad.AnnData(tpm, pd.DataFrame({"dose": dose}).rename(index="s{}".format), pd.DataFrame(index=genes))
cells.X = cells.X.toarray()
adata = ad.concat([cells, samples], join="outer")
is_sample = adata.obs["dose"].notna()

screen = adata[~is_sample].copy()
ec.tl.screen(
    screen, "target", control="non-targeting", guide="guide", block="lane", study="cell_line", key_added="screen"
)
adata.uns, adata.varm = screen.uns, screen.varm
ec.tl.impact(adata, de_key="screen")
ec.tl.eci(adata, de_key="screen", n_resamples=0)
ec.tl.de(adata, "dose", case=[10, 30], control=0, scale="linear", mask_obs=is_sample)
ec.tl.replicability(adata)
ec.tl.enrich(adata, {"changed/set": genes[:15], "other": genes[30:45]}, key="replicability")
ec.tl.benchmark_dose(adata, "dose", scale="linear", mask_obs=is_sample)
adata[is_sample].copy().write_h5ad(Path(__file__).parents[1] / "tests" / "fixtures" / "format_3.h5ad")
