"""The level of tl.tost at its margin, and the calls of the two-study methods on real studies."""

import numpy as np
from common import external_study, publish
from simulations import in_gene_order, simulate

import equichange as ec

DESIGNS = ("plain", "unbalanced", "shared control", "unbalanced, shared control")


def tost(adata, **options):
    ec.tl.tost(adata, **options)
    return in_gene_order(ec.get.tost(adata))


def tost_level():
    """Half of the genes differ by the margin, and the others sum to it. The margin is wide: the worst case."""
    effects = np.array([np.full(200_000, 1.0), np.repeat([5.0, -5.0], 100_000)])
    rows = []
    for variant, method in [*((variant, "calibrated") for variant in DESIGNS), ("plain", "published")]:
        rows.append({"Data": variant, "Method": f"`{method}`"})
        for n in (3, 5, 10, 20):
            table = tost(
                simulate(effects, n, np.random.default_rng(n), variant, normalize="none"), margin=4, method=method
            )
            shares = (table["pval_equivalent"][:100_000] < 0.05).mean(), (table["pval_inverse"][100_000:] < 0.05).mean()
            rows[-1][f"n = {n}"] = "{:.1%} / {:.1%}".format(*shares)
    publish("tost", "tost-level", rows)


def prostate():
    adata = ec.pp.combine({name: external_study(f"data/prostate/{name}") for name in ("Welsh", "Yu", "Varambally")})
    ec.tl.de(adata, "group", case="case", control="control")
    rows = [{"Genes": "In all three lists (`get.overlap`)", "Number": len(ec.get.overlap(adata))}]
    for r in (3, 2):
        ec.tl.replicability(adata, min_studies=r)
        rows.append({"Genes": f"Replicated in {r} of 3", "Number": (ec.get.replicability(adata)["padj"] < 0.05).sum()})
    rows += call_counts(adata, ["Welsh", "Yu"], "Welsh against Yu, ")
    publish("replicability", "prostate", rows)


def mov10():
    adata = external_study("data/mov10/mov10")
    ec.tl.de(adata, "group", case=["MOV10_knockdown", "MOV10_overexpression"], control="control")
    publish("replicability", "mov10", call_counts(adata, None, ""))


def call_counts(adata, studies, prefix):
    ec.tl.eci(adata, studies)
    ec.tl.tost(adata, studies, margin=1)
    rows = [{"Genes": f"{prefix}`get.overlap`", "Number": len(ec.get.overlap(adata, studies=studies))}]
    for name, table in (("`tl.eci`", ec.get.eci(adata)), ("`tl.tost(margin=1)`", ec.get.tost(adata))):
        counts = table["call"].value_counts(sort=False).drop("none")
        rows.append({"Genes": prefix + name, "Number": ", ".join(f"{n} {call}" for call, n in counts.items())})
    return rows


if __name__ == "__main__":
    prostate()
    mov10()
    tost_level()
