"""How often tl.enrich calls a set that does not change."""

from itertools import product

import numpy as np
import testbed
from common import EXTERNAL

import equichange as ec

N_DATA_SETS = 20
COHORTS = ["Yu", "Lapointe", "CPTAC RNA"]
FILES = {"Hallmark": "h.all.v7.0.symbols.gmt", "Reactome": "ReactomePathways.gmt"}


def has_call(table):
    return (table["call"] != "none").any()


def without_effects():
    """The first study has the cohort's effects and the second has none, so that every joint call is false."""
    found = {}
    for n, name, number in product([2, 3, 10], COHORTS, range(N_DATA_SETS)):
        rng = np.random.default_rng([n, number])
        adata, arguments = testbed.samples(name, testbed.true_effects(name, "none", rng), n, rng)
        adata.var_names = testbed.cohort(name).genes
        ec.tl.de(adata, **arguments)
        for form, studies in (("samples", adata), ("tables", testbed.as_tables(adata))):
            ec.tl.eci(studies, n_resamples=0)
            for collection, file in FILES.items():
                ec.tl.enrich(studies, EXTERNAL / "data/gene_sets" / file)
                row, alone = found.setdefault((collection, n), {}), ec.get.enrich(studies, per_study=True)
                row.setdefault(f"Two studies, {form}", []).append(has_call(ec.get.enrich(studies)))
                row.setdefault(f"One study, {form}", []).append(has_call(alone[alone["study"] == "1"]))
        if number < N_DATA_SETS // 5:
            ec.tl.enrich(adata, EXTERNAL / "data/gene_sets" / FILES["Hallmark"], method="ecea")
            found["Hallmark", n].setdefault('`"ecea"`', []).append(has_call(ec.get.enrich(adata)))
    return [
        {"Sets": collection, "n": n}
        | {column: f"{np.mean(calls):.1%}" for column, calls in row.items()}
        | ({} if collection == "Hallmark" else {'`"ecea"`': ""})
        for (collection, n), row in found.items()
    ]


TABLES = {"enrich_null": without_effects}
