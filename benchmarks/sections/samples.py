"""Simulated samples that are uneven or repeated, which real cohorts do not offer with a known truth."""

import anndata as ad
import numpy as np
import pandas as pd
import real_noise
import testbed
from simulations import N_GENES, call_signs, mixed_effects

import equichange as ec

N_DATA_SETS, N_NULL_DATA_SETS = 20, 100
CONTRAST = {"case": "case", "control": "control", "study": "study"}


def seeds(n=None):
    return (np.random.default_rng([7, seed]) for seed in range(n or N_DATA_SETS))


def study(name, effect, noise, is_case, **columns):
    obs = pd.DataFrame({"study": name, "group": np.where(is_case, "case", "control"), **columns})
    return ad.AnnData(8 + np.outer(is_case, effect) + noise, obs=obs.rename(index=lambda row: f"{name}-{row}"))


def gene_sds(rng):
    return 1 / np.sqrt(rng.chisquare(4, N_GENES))


def uneven(effects, rng, n_case, n_control, factor=1, share=1, n_noisy=None):
    """The first `n_noisy` cases, by default all, are `factor` times as noisy in a `share` of the genes."""
    sd, noisy, parts = gene_sds(rng), rng.random(N_GENES) < share, []
    for number, effect in enumerate(effects):
        noise = rng.normal(size=(n_case + n_control, N_GENES)) * sd
        noise[: n_noisy or n_case, noisy] *= factor
        parts.append(study(str(number), effect, noise, np.arange(len(noise)) < n_case))
    return ad.concat(parts)


def repeated(effects, rng, sizes, *, paired=False, correlation=0.5):
    """Donors with `sizes` samples per condition. The genes' correlations within a donor vary around the given one."""
    sd, parts = gene_sds(rng), []
    rho = rng.beta(4 * correlation, 4 - 4 * correlation, N_GENES) if correlation else 0
    for number, effect in enumerate(effects):
        unit = np.repeat(np.arange(len(sizes)), sizes)
        donor = unit % (len(sizes) // 2) if paired else unit
        noise = np.sqrt(rho) * rng.normal(size=(len(sizes), N_GENES))[unit]
        noise += np.sqrt(1 - rho) * rng.normal(size=noise.shape) + paired * rng.normal(size=noise.shape)[donor]
        donors = [f"{number}-{person}" for person in donor]
        parts.append(study(str(number), effect, noise * sd, unit < len(sizes) // 2, donor=donors))
    return ad.concat(parts)


def averaged(adata):
    means = adata.to_df().groupby([adata.obs[column] for column in ("study", "group", "donor")]).mean()
    return ad.AnnData(means.to_numpy(), obs=means.index.to_frame(index=False).rename(index=str))


def fitted(adata, **options):
    return ec.tl.de(adata, "group", **CONTRAST | options, copy=True)


def eci_signs(adata, **options):
    ec.tl.eci(adata, n_resamples=0, **options)
    return call_signs(ec.get.eci(adata))


def list_signs(adata):
    """The usual practice: the intersection of both lists at padj < 0.05."""
    log_fc, padj = (testbed.by_study(adata, column, N_GENES) for column in ("log_fc", "padj"))
    return np.nan_to_num(np.sign(log_fc) * (padj < 0.05)).prod(axis=0)


def compare(design, make, methods):
    outcomes = {name: [] for name in methods}
    for rng in seeds():
        effects = mixed_effects(rng)
        adata = make(effects, rng)
        for name, method in methods.items():
            called, truth = method(adata), np.sign(effects.prod(axis=0))
            false_shares, n_true = zip(*(testbed.score(called == way, truth == way) for way in (1, -1)), strict=True)
            outcomes[name].append([*false_shares, sum(n_true) / np.count_nonzero(truth)])
    cells = {name: "{:.3f}, {:.3f} / {:.2f}".format(*np.mean(found, axis=0)) for name, found in outcomes.items()}
    return {"Design": design} | cells


def uneven_samples():
    methods = {
        "Default": lambda adata: eci_signs(fitted(adata)),
        '`method="limma"`': lambda adata: eci_signs(fitted(adata, method="limma")),
        "Two limma lists": lambda adata: list_signs(fitted(adata, method="limma")),
    }
    designs = {
        "7 against 35, equally noisy": (7, 35),
        "7 against 35, the 7 twice as noisy": (7, 35, 2),
        "7 against 35, three times in a fifth of the genes": (7, 35, 3, 0.2),
        "3 against 12, the 3 twice as noisy": (3, 12, 2),
        "4 against 20, one sample five times as noisy": (4, 20, 5, 1, 1),
        "4 against 4, one sample five times as noisy": (4, 4, 5, 1, 1),
    }
    return [compare(name, lambda e, rng, how=how: uneven(e, rng, *how), methods) for name, how in designs.items()]


def repeated_samples():
    designs = {
        "5 + 5 donors, 3 samples each": {"sizes": [3] * 10},
        "5 + 5 donors, 1 to 6 samples each": {"sizes": [1, 1, 2, 1, 6, 6, 4, 1, 5, 6]},
        "5 paired donors, 3 samples each": {"sizes": [3] * 10, "paired": True},
        "5 paired donors, 1 to 6 samples each": {"sizes": [1, 1, 2, 1, 6, 6, 4, 1, 5, 6], "paired": True},
        "2 batches of 4 + 4 independent samples": {"sizes": [4] * 4, "paired": True, "correlation": 0},
    }
    rows = []
    for name, design in designs.items():
        block = {"block": "donor"} if design.get("paired") else {}

        def naive(adata, block=block):
            covariates = ["donor"] if block else []
            return fitted(adata, covariates=covariates, method="limma")

        methods = {
            "Default": lambda adata, block=block: eci_signs(fitted(adata, **block or {"donor": "donor"})),
            "Averaged first": lambda adata, block=block: eci_signs(fitted(averaged(adata), **block)),
            "Samples as replicates": lambda adata, naive=naive: eci_signs(naive(adata)),
            "Their two lists": lambda adata, naive=naive: list_signs(naive(adata)),
        }
        rows.append(compare(name, lambda e, rng, design=design: repeated(e, rng, **design), methods))
    return rows


def with_shared_control(source, effects, n, rng):
    if source == "Simulated":
        changes = np.vstack([effects, 0 * effects[0]]).repeat(n, axis=0)
        groups = np.repeat([*map(str, range(len(effects))), "control"], n)
        values = 8 + changes + rng.normal(size=changes.shape) * gene_sds(rng)
        adata = ad.AnnData(values, obs=pd.DataFrame({"group": groups}).rename(index=str))
    else:
        adata = real_noise.shared_control(source, effects, n, rng)
    return fitted(adata, case=list(map(str, range(len(effects)))), study=None)


def sdef_of_tables():
    rows = []
    for source in ("Simulated", *real_noise.SOURCES[:3]):
        rows.append({"Noise": source})
        for name, scale in (("No effect", 0), ("One table without effects", [[1], [0]]), ("Shared changes", 1)):
            significant = []
            for rng in seeds(N_NULL_DATA_SETS):
                tables = testbed.as_tables(with_shared_control(source, mixed_effects(rng) * scale, 4, rng))
                ec.tl.sdef(tables, step=0.05, n_resamples=200)
                significant.append(ec.get.sdef(tables)["verdict"].iloc[0] == "significant")
            rows[-1][name] = f"{np.mean(significant):.0%}"
    return rows


def resampling_tests():
    rows = []
    for name, design in {
        "7 against 35, the 7 twice as noisy": lambda e, rng: uneven(e, rng, 7, 35, 2),
        "7 against 35, three times in a fifth of the genes": lambda e, rng: uneven(e, rng, 7, 35, 3, 0.2),
        "4 against 20, one sample five times as noisy": lambda e, rng: uneven(e, rng, 4, 20, 5, 1, 1),
        "6 + 6 donors, 3 samples each": lambda e, rng: repeated(e, rng, [3] * 12),
        "8 paired donors, 3 samples each": lambda e, rng: repeated(e, rng, [3] * 16, paired=True),
    }.items():
        levels = []
        for rng in seeds(10):
            adata = design(np.zeros((1, N_GENES)), rng)
            adata = fitted(adata, donor="donor" if "donor" in adata.obs else None)
            ec.tl.rbm(adata, n_resamples=200)
            ec.tl.sam(adata, n_resamples=200)
            levels.append([np.mean(ec.get.de(adata, key=key)["pval"] < 0.05) for key in ("de", "rbm", "sam")])
        rows.append(
            {"Design": name} | dict(zip(("`tl.de`", "`tl.rbm`", "`tl.sam`"), np.mean(levels, axis=0), strict=True))
        )
    return rows


TABLES = {
    "uneven": uneven_samples,
    "repeated": repeated_samples,
    "sdef-tables": sdef_of_tables,
    "resampling": resampling_tests,
}
