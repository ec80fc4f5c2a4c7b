"""tl.sharing of two studies, tl.holdout, and an example on real data. Arguments name the parts to run."""

import sys
from itertools import product

import numpy as np
import pandas as pd
import real_noise
from common import external_study, publish
from many_studies import DESIGNS, N_GENES, dealt_studies, judged, planted_effects, wide

import equichange as ec

PAGE = "many_studies"


def two_studies():
    """Genes that change in both studies, among as many that change in one, with the sizes alike or unrelated."""
    rows = []
    for sizes, n in product(["alike", "unrelated"], [3, 8]):
        runs = []
        for seed in range(16):
            rng = np.random.default_rng(seed)
            where = np.repeat([[1, 1], [1, -1], [1, 0], [0, 1], [0, 0]], [160, 40, 100, 100, N_GENES - 400], axis=0)
            truth = where * rng.choice([-1, 1], (N_GENES, 1)) * rng.uniform(0.4, 1.6, (N_GENES, 1 + (sizes != "alike")))
            adata = real_noise.independent_studies(["Yu", "pickrell"][seed % 2], truth.T, n, rng)
            ec.tl.de(adata, "group", case="case", control="control", study="study")
            ec.tl.sharing(adata)
            ec.tl.eci(adata, n_resamples=0)
            table, eci = ec.get.sharing(adata), ec.get.eci(adata).set_index("gene").rename(int).sort_index()
            by_sharing = np.prod(np.sign(wide(table, "log_fc")) * (wide(table, "lfsr") < 0.05), axis=1)
            by_eci = (eci["call"] == "equivalent") * 1 - (eci["call"] == "inverse")
            both = np.sign(truth.prod(axis=1))[:, None]
            runs.append([judged(both, np.c_[own], 1 - np.abs(np.c_[own])) for own in (by_sharing, by_eci)])
        ours, eci = (pd.DataFrame(own).mean() for own in zip(*runs, strict=True))
        rates = {"sharing: false": ours["false"], "sharing: power": ours["power"]}
        rows.append({"sizes": sizes, "n": n} | rates | {"ECI: false": eci["false"], "ECI: power": eci["power"]})
    publish(PAGE, "sharing of two", rows)


def holdout():
    """The first study has its labels swapped, and the last has no effect."""
    rows = []
    for design, n in product(DESIGNS, [3, 5]):
        runs = []
        for seed in range(40):
            rng = np.random.default_rng(seed)
            effects = planted_effects("blocks", N_GENES, rng) * np.c_[[-1, 1, 1, 1, 1, 1]]
            adata, arguments = dealt_studies(["Yu", "pickrell"][seed % 2], design, effects, n, rng)
            ec.tl.de(adata, "group", **arguments)
            ec.tl.holdout(adata)
            ec.tl.replicability(adata)
            verdict, named = ec.get.holdout(adata)["verdict"], set(ec.get.replicability(adata).attrs["opposing"])
            runs.append(
                {
                    "inert: any verdict": verdict[5] != "unclear",
                    "alike: agrees": (verdict[1:5] == "agrees").mean(),
                    "swapped: opposes": verdict[0] == "opposes",
                    "swapped: named": "0" in named,
                    "another named": bool(named - {"0"}),
                }
            )
        rows.append({"design": design, "n": n} | pd.DataFrame(runs).mean().to_dict())
    publish(PAGE, "holdout", rows)


def real_data():
    adata = external_study("data/top2i/top2i")
    ec.tl.de(adata, "drug", control="Vehicle", block="donor", mask_obs=adata.obs["time"] == "24h")
    ec.tl.sharing(adata)
    publish(PAGE, "top2i", ec.get.sharing_pairs(adata).to_dict("records"))
    print(ec.get.sharing(adata).query("direction != 'none'")["study"].value_counts())


if __name__ == "__main__":
    for part in (two_studies, holdout, real_data):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
