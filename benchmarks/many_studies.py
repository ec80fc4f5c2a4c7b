"""Six studies of real noise with known patterns of effects, and mashr on their tables."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import real_noise
from common import EXTERNAL, rscript_with

import equichange as ec

N_STUDIES, N_GENES = 6, 2000
COHORTS = ["Welsh", "Yu", "Varambally", "Tomlins", "Lapointe", "Study7"]
DESIGNS = ["independent", "shared control", "shared donors"]

# The steps of mashr's introductory vignettes: strong genes, learnt and fixed patterns, estimated noise correlation.
MASHR = """
suppressMessages(library(mashr)); set.seed(1)
read <- function(name) as.matrix(read.table(name))
b <- read("b"); s <- read("s"); df <- read("df")
seconds <- system.time({
  data <- mash_set_data(b, s, df = df)
  data <- mash_update_data(data, V = estimate_null_correlation_simple(data))
  strong <- get_significant_results(mash_1by1(data), 0.05)
  if (length(strong) < 20) strong <- order(-apply(abs(b / s), 1, max))[1:20]
  learnt <- cov_ed(data, cov_pca(data, 5, subset = strong), subset = strong)
  fit <- mash(data, c(learnt, cov_canonical(data)), verbose = FALSE)
})[["user.self"]]
write.table(cbind(get_pm(fit), get_lfsr(fit)), "out", row.names = FALSE, col.names = FALSE)
writeLines(format(seconds), "seconds")
"""


def mashr(log_fc, se, df):
    """Return the posterior means, the local false sign rates, and the CPU seconds inside R."""
    with tempfile.TemporaryDirectory() as folder:
        # mashr takes a missing estimate as one with a huge standard error, and fails on an estimate of exactly 0.
        missing = np.isnan(se)
        log_fc = np.where(missing | (np.abs(log_fc) < 1e-6), 1e-4, log_fc)
        for name, values in {"b": log_fc, "s": np.where(missing, 1e3, se), "df": np.fmin(df, 1e6)}.items():
            np.savetxt(Path(folder, name), values)
        Path(folder, "run.R").write_text(MASHR)
        subprocess.run([rscript_with("mashr"), "run.R"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return *np.hsplit(np.loadtxt(Path(folder, "out")), 2), float(Path(folder, "seconds").read_text())


def cached_mashr(adata, arguments):
    """Run mashr on limma's tables of these samples. It is slow, so its answers are kept in the temporary folder."""
    name = hashlib.sha1(np.ascontiguousarray(adata.X).tobytes()).hexdigest()
    path = Path(tempfile.gettempdir(), "equichange-mashr", f"{name}.npy")
    if not path.exists():
        method = "voom" if (adata.X % 1 == 0).all() else "limma"
        table = ec.get.de(ec.tl.de(adata, **arguments, method=method, key_added="limma", copy=True), key="limma")
        path.parent.mkdir(exist_ok=True)
        np.save(path, mashr(*(wide(table, column) for column in ("log_fc", "se", "df")))[:2])
    return np.load(path)


def wide(table, column):
    """Return genes × studies, both in the order of their numbers."""
    table = table.astype({"gene": int, "study": int})
    return table.pivot(index="gene", columns="study", values=column).to_numpy(float)


def judged(truth, estimate, error_rate):
    """A call is false if the effect is zero or has the other sign."""
    called = error_rate < 0.05
    right = called & (estimate * truth > 0)
    false = (called.sum() - right.sum()) / max(called.sum(), 1)
    return {"false": false, "power": right.sum() / max(np.count_nonzero(truth), 1)}


def kang():
    """Interferon β in blood cells, with a study per cell type."""
    adata = ec.pp.pseudobulk(
        ad.read_h5ad(EXTERNAL / "data/kang2018/kang2018.h5ad"), ["donor", "condition", "cell_type"]
    )
    ec.tl.de(adata, "condition", case="stim", control="ctrl", groupby="cell_type", block="donor")
    return adata


def planted_effects(truth, n_genes, rng):
    """Studies × genes. A fifth of the genes change, and none does in the last study.

    "blocks": half of them alike in all, a quarter in the first three studies, a quarter in one. "scattered": each
    in a random set of studies, with sizes that vary by 30%, and one in ten reversed in the first study.
    """
    n_changed, n_active = n_genes // 5, N_STUDIES - 1
    if truth == "blocks":
        choices = np.vstack([np.ones(n_active), np.arange(n_active) < 3, np.eye(n_active)])
        pattern = rng.choice(choices, n_changed, p=[0.5, 0.25] + [0.25 / n_active] * n_active)
        size = rng.normal(0, 1, n_changed)
    else:
        pattern = rng.random((n_changed, n_active)) < rng.choice([0.2, 0.7, 1], (n_changed, 1))
        pattern = pattern * rng.normal(1, 0.3, pattern.shape)
        pattern[: n_changed // 10, 0] *= -1
        size = rng.choice([-1, 1], n_changed) * rng.uniform(0.3, 1.5, n_changed)
    effects = np.zeros((N_STUDIES, n_genes))
    effects[:n_active, :n_changed] = pattern.T * size
    return effects


def dealt_studies(source, design, effects, n, rng, **options):
    """Return the samples, and the arguments of `tl.de` that make a study of each row of effects."""
    if design == "shared control":
        adata = real_noise.shared_control(source, effects, n, rng, **options)
        return adata, {"case": [str(number) for number in range(len(effects))], "control": "control"}
    arguments = {"case": "case", "control": "control", "study": "study"}
    if design == "independent":
        return real_noise.independent_studies(source, effects, n, rng, **options), arguments
    # As with cell types: each donor is in every study, and brings along the noise of one more real sample.
    adata = real_noise.independent_studies(source, effects, n, rng, logs=True)
    available = real_noise.pool(source).to_numpy(float)
    if source != "Yu":
        available = np.log2((available + 0.5) / available.sum(axis=1, keepdims=True) * 1e6)
    donors = available[np.ix_(rng.permutation(len(available))[: 2 * n], rng.permutation(available.shape[1]))]
    donors = (donors - donors.mean(axis=0))[:, : adata.n_vars]
    # Each gene keeps its own variance, of which the donors have a third.
    spread = adata.X - np.repeat(np.stack([effects, 0 * effects], axis=1).reshape(-1, adata.n_vars), n, axis=0)
    adata.X = adata.X + np.tile(0.7 * donors * spread.std(axis=0) / donors.std(axis=0), (len(effects), 1))
    adata.obs["donor"] = np.tile(np.arange(2 * n), len(effects)).astype(str)
    return adata, arguments | {"donor": "donor"}
