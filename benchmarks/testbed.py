"""Real effects on real noise, with known truth.

Random effects flatter a method: real ones are many, small, and run along the co-expression of the noise. So a large
cohort's significant fold changes are the truth, and its samples without their groups' means are the noise. Studies
are dealt from those samples at random. Logs get their effects by addition, and counts by binomial thinning.

    effects = true_effects("Yu", "half reversed", rng)
    adata = fitted("Yu", effects, 6, rng, "shared control")

The studies are called "0", "1", …, and so are the genes.
"""

from dataclasses import dataclass
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
from common import EXTERNAL, external_study, textbook_fit

import equichange as ec

# The constants of a method are chosen on the first, and its figures come from the second.
TUNING = ["Golub", "Tomlins", "CPTAC protein", "yeast"]
REPORTING = ["Yu", "Lapointe", "CPTAC RNA", "Pickrell"]
SCENARIOS = ["all", "half", "half reversed", "few reversed", "none", "own halves", "disjoint", "no effects"]
DESIGNS = ["independent", "shared control", "treated disease", "shared donors", "uneven"]
MAX_GENES = 4000
FEW = 0.05


@dataclass(frozen=True)
class Cohort:
    noise: np.ndarray  # samples × genes, in which no gene differs between the cohort's groups
    effects: np.ndarray  # log2 fold changes; 0 where they are not significant
    genes: pd.Index
    is_counts: bool

    def logs(self):
        if not self.is_counts:
            return self.noise
        return np.log2((self.noise + 0.5) / self.noise.sum(axis=1, keepdims=True) * 1e6)


@cache
def cohort(name, max_genes=MAX_GENES):
    """Split a cohort into its effects and its noise. Pickrell's people, one group, get the effects of an infection."""
    rng, adata = np.random.default_rng(0), _two_groups(name)
    table = ec.get.de(textbook_fit(adata.copy())).set_index("gene")
    effects = table["log_fc"].where(table["padj"] < 0.05, 0).reindex(adata.var_names, fill_value=0)
    values, is_case, is_counts = adata.to_df(), (adata.obs["group"] == "case").to_numpy(), name in ("yeast", "Pickrell")
    if name == "Pickrell":
        values = external_study("data/replicates/pickrell").to_df()
        values = values.loc[:, values.columns.isin(effects.index)]
    elif is_counts:
        shares = values.div(values.sum(axis=1), axis=0).groupby(is_case).mean() + 1e-12
        kept = (shares.min() / shares).to_numpy()[is_case.astype(int)]
        values = pd.DataFrame(rng.binomial(values, kept), columns=values.columns)
    else:
        values = values - values.groupby(is_case).transform("mean") + values.mean()
    genes = values.columns[values.median() >= 20] if is_counts else values.columns
    genes = genes[np.sort(rng.permutation(len(genes))[:max_genes])]
    return Cohort(values[genes].to_numpy(float), effects[genes].to_numpy(), genes, is_counts)


def true_effects(name, scenario, rng, n_studies=2):
    """Return studies × genes. The scenario says what each study after the first gets of the cohort's effects.

    In "own halves" every study, the first too, gets a half of its own; in "disjoint" no gene changes twice.
    """
    effects = cohort(name).effects
    chance = rng.random((n_studies, len(effects)))
    is_first = np.arange(n_studies)[:, None] == 0
    factors = {
        "all": np.ones_like(chance),
        "half": is_first | (chance < 0.5),
        "half reversed": np.where(is_first, 1, -1 * (chance < 0.5)),
        "few reversed": np.where(is_first | (chance > FEW), 1, -1),
        "none": is_first,
        "own halves": chance < 0.5,
        "disjoint": chance == chance.max(axis=0),
        "no effects": np.zeros_like(chance),
    }
    return factors[scenario] * effects


def fits(name, n, design="independent", n_studies=2):
    """Has the cohort enough samples?"""
    groups = {"independent": 2 * n_studies, "shared donors": 2 * n_studies + 2, "uneven": 4 * n_studies}
    return groups.get(design, n_studies + 1) * n <= len(cohort(name).noise)


def samples(name, effects, n, rng, design="independent"):
    """Deal a study per row of `effects`, with `n` samples per group. Return them, and the arguments of `tl.de`.

    - "shared control": one control group serves all studies.
    - "treated disease": the cases of each study are the controls of the next.
    - "shared donors": all studies measure the same people, who make half of the variance. Always logs.
    - "uneven": `n` cases against three times as many controls, and the cases 1.5 times as noisy. Always logs.
    """
    source, n_studies = cohort(name), len(effects)
    names = [str(study) for study in range(n_studies)]
    order = rng.permutation(len(source.noise))
    if not fits(name, n, design, n_studies):
        raise ValueError(f"{name} has too few samples for {n_studies} studies of n = {n}, {design}.")
    if design in ("shared control", "treated disease"):
        steps = effects if design == "shared control" else effects.cumsum(axis=0)
        changes = np.vstack([0 * effects[0], steps]).repeat(n, axis=0)
        obs = pd.DataFrame({"group": np.repeat(["control", *names], n)})
        arguments = {"condition": "group", "case": names, "control": "control"}
        if design == "treated disease":
            obs["group"] = np.repeat([f"g{step}" for step in range(n_studies + 1)], n)
            contrast = {study: {f"group[g{k + 1}]": 1, f"group[g{k}]": -1} for k, study in enumerate(names)}
            arguments = {"formula": "~ 0 + group", "contrast": contrast}
    else:
        is_case = np.arange(4 * n if design == "uneven" else 2 * n) < n
        changes = np.vstack([np.outer(is_case, effect) for effect in effects])
        groups = np.tile(np.where(is_case, "case", "control"), n_studies)
        obs = pd.DataFrame({"study": np.repeat(names, len(is_case)), "group": groups})
        arguments = {"condition": "group", "case": "case", "control": "control", "study": "study"}
    dealt = order[: len(obs)]
    if design in ("shared donors", "uneven"):
        level = source.logs().mean(axis=0)
        residuals = source.logs() - level
        if design == "uneven":
            noise = residuals[dealt] * np.where(obs["group"] == "case", 1.5, 1)[:, None]
        else:
            donors = np.tile(order[-2 * n :], n_studies)
            noise = (residuals[dealt] + residuals[donors]) / np.sqrt(2)
            obs["donor"], arguments["donor"] = [f"d{donor}" for donor in donors], "donor"
        values = level + noise + changes
    elif source.is_counts:
        values = rng.binomial(source.noise[dealt].astype(int), 2 ** (changes - changes.max(axis=0))).astype(float)
    else:
        values = source.noise[dealt] + changes
    return ad.AnnData(values, obs=obs.rename(index=str)), arguments


def fitted(name, effects, n, rng, design="independent", **options):
    """Deal the studies as `samples` does, and fit them with the defaults of `tl.de` or these options."""
    adata, arguments = samples(name, effects, n, rng, design)
    ec.tl.de(adata, **arguments | options)
    return adata


def as_tables(adata):
    """The same studies as a user would import them, without their samples."""
    return ec.pp.combine(dict(list(ec.get.de(adata).groupby("study", observed=True))), complete=True)


def by_gene(table, column, n_genes):
    """A column of a result in the order of the genes, with NaN for those that it lacks."""
    return table.set_index(table["gene"].astype(int))[column].reindex(range(n_genes)).to_numpy()


def by_study(adata, column, n_genes):
    """A column of `get.de`, as studies × genes."""
    tables = dict(list(ec.get.de(adata).groupby("study", observed=True)))
    return np.array([by_gene(tables[str(study)], column, n_genes) for study in range(len(tables))], float)


def score(listed, is_true):
    """Return a list's false share and its number of true genes. A list without true genes is wholly false."""
    n_true = np.sum(listed & is_true)
    return (np.sum(listed) - n_true) / max(np.sum(listed), 1), n_true


def _two_groups(name):
    """Read a cohort, with `group` as "case" and "control"."""
    if name.startswith("CPTAC"):
        adata = ad.read_h5ad(EXTERNAL / f"data/cptac/cptac_ucec_{name.split()[1].lower()}.h5ad")
        adata.X, is_case = adata.X.astype(float), adata.obs["group"] == "tumour"
    elif name == "Golub":
        adata = external_study("reference/sam/golub")
        is_case = adata.obs["group"] == "AML"
    elif name == "yeast":
        adata = external_study("data/replicates/yeast48")
        adata = adata[~adata.obs["bad_replicate"]].copy()
        is_case = adata.obs["group"] == "Snf2"
    elif name == "Pickrell":
        adata = external_study("data/tb/tb_dc")
        adata = adata[adata.obs["kept_by_authors"]].copy()
        is_case = adata.obs["treatment"] == "infect"
    else:
        adata = external_study(f"data/prostate/{name}")
        is_case = adata.obs["group"] == "case"
    adata.obs["group"] = np.where(is_case, "case", "control")
    return adata
