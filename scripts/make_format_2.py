"""How tests/fixtures/format_2.h5ad was made. Never run it again: it stands for what users have stored."""

from pathlib import Path

import anndata as ad

import equichange as ec

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"

old = ad.read_h5ad(FIXTURES / "format_1.h5ad")
pair = ["a/logs", "b\\counts"]
inputs = {
    name: ad.AnnData(
        old.X[rows], obs=old.obs.loc[rows, ["dose", "group", "age", "cell_type", "swapped"]], var=old.var[[]]
    )
    for name in pair
    for rows in [(old.obs["study"] == name).to_numpy()]
}
table = ec.get.de(old).query("study == 'table'")[["gene", "log_fc", "se"]].dropna()
adata = ec.pp.combine(inputs | {"table": table})
adata.obs["donor"] = [f"donor {row % 5}" for row in range(adata.n_obs)]
adata.layers["ratios"] = adata.X - 8
logs = adata.obs["study"] == pair[0]
sets = {"changed/set": adata.var_names[:20], "other": adata.var_names[80:]}

ec.tl.de(adata, "group", case="IFN-β", control="none", covariates="age")
ec.tl.de(adata, "group", case="IFN-β", control="none", groupby="cell_type", key_added="by_type")
ec.tl.de(adata, "dose", control=0, mask_obs=logs, key_added="screen")
ec.tl.de(adata, "age", donor="donor", mask_obs=logs, key_added="slope")
ec.tl.de(adata, formula="~ group * cell_type", contrast={"B": "group[T.none]"}, mask_obs=logs, key_added="formula")
ec.tl.de_ratios(adata, dye_swap="swapped", layer="ratios", mask_obs=logs, key_added="ratios")
ec.tl.eci(adata, pair)
ec.tl.eci(adata, across="groups", de_key="by_type", key_added="eci_by_type")
ec.tl.tost(adata, pair, margin=1)
ec.tl.replicability(adata)
ec.tl.sharing(adata)
ec.tl.meta(adata)
ec.tl.holdout(adata)
ec.tl.sdef(adata, pair, step=0.05, thresholds=[0.01], n_resamples=100)
ec.tl.rank_overlap(adata, pair, step=20, n_resamples=100)
ec.tl.rbm(adata, pair[:1], n_resamples=100)
ec.tl.sam(adata, pair[:1], n_resamples=100)
ec.tl.enrich(adata, sets, key="eci")
ec.tl.power(adata, pair, n_samples=[5, 10], n_resamples=20)
ec.tl.dose_response(adata, "dose")
ec.tl.benchmark_dose(adata, "dose")
ec.tl.point_of_departure(adata, sets, n_resamples=100)
adata.write_h5ad(FIXTURES / "format_2.h5ad")
